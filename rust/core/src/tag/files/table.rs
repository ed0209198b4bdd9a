//! The schema of a `CoNLL` or CoNLL-U file, and the output format of its rows.

use super::options::FileOptions;
use crate::Message;
use crate::tag::columns::{CONLLU_COLUMNS, Column, ColumnIndices, ColumnLayout, WORD_COLUMN_NAMES};
use crate::tag::sentences::SentenceBatch;

/// The header names that identify a column of tags.
const TAG_COLUMN_NAMES: [&str; 12] = [
    "tag", "tags", "label", "labels", "pos", "upos", "xpos", "ner", "chunk", "entity", "ner_tags",
    "pos_tags",
];

/// The properties of a file of columns that its first row determines.
pub struct TableSchema {
    pub column_count: usize,
    pub indices: ColumnIndices,
    /// Whether the first row names the columns.
    pub has_header: bool,
    is_conllu: bool,
    separator: char,
    /// The CoNLL-U column that predicted tags replace. With `None`, they are added to MISC.
    output_column: Option<usize>,
}

/// Returns whether a row of the lowercase `names` is a header.
fn is_header(names: &[String], ColumnLayout { columns, target }: &ColumnLayout) -> bool {
    let contains_any = |candidates: &[&str]| names.iter().any(|name| candidates.contains(&&**name));
    let is_named = |column: &Column| match column {
        Column::Name(name) => contains_any(&[&name.to_ascii_lowercase()]),
        Column::Index(_) => false,
    };
    let has_word_column =
        contains_any(&WORD_COLUMN_NAMES) || columns.iter().flatten().any(is_named);
    names.len() > 1
        && has_word_column
        && (contains_any(&TAG_COLUMN_NAMES)
            || target.iter().any(is_named)
            || columns
                .as_ref()
                .is_some_and(|inputs| inputs.len() > 1 && inputs.iter().all(is_named)))
}

impl TableSchema {
    /// Infers the schema from the first row, `line`, which consists of `fields`.
    pub fn infer(
        line: &str,
        fields: &[&str],
        is_conllu: bool,
        options: &FileOptions,
    ) -> Result<Self, Message> {
        let names: Vec<_> = if is_conllu { &CONLLU_COLUMNS } else { fields }
            .iter()
            .map(|name| name.to_ascii_lowercase())
            .collect();
        let has_header = !is_conllu && is_header(&names, &options.layout);
        let header = (is_conllu || has_header).then_some(&*names);
        let output_column = match &options.layout.target {
            Some(Column::Name(name)) => {
                CONLLU_COLUMNS.iter().position(|column| column.eq_ignore_ascii_case(name))
            }
            _ => None,
        };
        Ok(Self {
            column_count: names.len(),
            indices: options.layout.resolve(names.len(), header, options.purpose)?,
            has_header,
            is_conllu,
            separator: if line.contains('\t') { '\t' } else { ' ' },
            output_column,
        })
    }

    /// Returns `layout` with the columns identified by name, if the file is CoNLL-U with tags.
    pub fn to_named_layout(&self, layout: &ColumnLayout) -> Option<ColumnLayout> {
        let target = self.indices.target.filter(|_| self.is_conllu)?;
        let to_name = |&index: &usize| Column::Name(CONLLU_COLUMNS[index].into());
        let columns =
            layout.columns.as_ref().map(|_| self.indices.inputs.iter().map(to_name).collect());
        Some(ColumnLayout { columns, target: Some(to_name(&target)) })
    }

    /// Appends a token's row to the output template of `batch`. The tag's slot is a new last
    /// column, or in CoNLL-U either `output_column` or a `Tag=` entry of MISC.
    pub fn push_output_row(&self, line: &str, fields: &[&str], batch: &mut SentenceBatch) {
        let template = &mut batch.output_template;
        let tag_column = self.output_column.unwrap_or(CONLLU_COLUMNS.len() - 1);
        if self.is_conllu {
            template.extend(fields[..tag_column].iter().flat_map(|field| [field, "\t"]));
            if self.output_column.is_none() {
                let misc_entries = fields[tag_column]
                    .split('|')
                    .filter(|entry| *entry != "_" && !entry.starts_with("Tag="));
                template.extend(misc_entries.flat_map(|entry| [entry, "|"]).chain(["Tag="]));
            }
        } else {
            template.push_str(line.trim_ascii_end());
            template.push(self.separator);
        }
        batch.tag_slots.push(template.len());
        if self.is_conllu {
            template.extend(fields[tag_column + 1..].iter().flat_map(|field| ["\t", field]));
        }
        template.push('\n');
    }
}
