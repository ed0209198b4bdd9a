//! Parsing of the lines of one file into sentences.

use std::path::PathBuf;

use super::detection::{FileDialect, split_fields, split_tag};
use super::options::{FileFormat, FileOptions};
use super::table::TableSchema;
use crate::error::excerpt;
use crate::message::Parameter;
use crate::tag::columns::ReadPurpose;
use crate::tag::sentences::SentenceBatch;
use crate::text::{Record, Tokens};
use crate::{Error, Message, Result, message};

fn is_integer(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns whether a CoNLL-U `id` denotes a multiword token (`1-2`) or an empty node (`1.1`).
fn is_auxiliary_id(id: &str) -> bool {
    id.split_once(['-', '.']).is_some_and(|(left, right)| is_integer(left) && is_integer(right))
}

/// Appends a line that is not a token to the output template, with `extra_field` if there is one.
fn push_output_line(line: &str, extra_field: Option<&str>, batch: &mut SentenceBatch) {
    batch.output_template.push_str(line.trim_ascii_end());
    if let Some(field) = extra_field {
        batch.output_template.extend([if line.contains('\t') { "\t" } else { " " }, field]);
    }
    batch.output_template.push('\n');
}

pub struct LineParser {
    path: PathBuf,
    /// The one-based number of the current line.
    line_number: u64,
    dialect: FileDialect,
    /// `None` before the first row of a file of columns.
    schema: Option<TableSchema>,
    /// A buffer for tokenizing plain text.
    tokens: Tokens,
}

impl LineParser {
    pub fn new(path: PathBuf, dialect: FileDialect) -> Self {
        Self { path, line_number: 0, dialect, schema: None, tokens: Tokens::default() }
    }

    /// Parses the next line of the file into `batch`. `fields` is a reusable buffer.
    pub fn parse_record<'a>(
        &mut self,
        record: &Record<'a>,
        fields: &mut Vec<&'a str>,
        batch: &mut SentenceBatch,
        options: &FileOptions,
    ) -> Result<()> {
        self.line_number += 1;
        match (self.dialect.format, record) {
            (FileFormat::Conll | FileFormat::Conllu, Record::Text(line)) => {
                match self.dialect.convert_csv_row(line) {
                    Some(line) => self.parse_row(&line, &mut Vec::new(), batch, options),
                    None => self.parse_row(line, fields, batch, options),
                }
            }
            (FileFormat::Conll | FileFormat::Conllu, _) => Err(self.make_error(message![
                "an invalid row cannot be skipped, since its sentence needs it; use ",
                Parameter::with_value("errors", "replace")
            ])),
            _ => self.parse_sentence_line(record, batch, options),
        }
    }

    /// Ends the last sentence of the file. It needs no blank line in the input, but in the output
    /// one must separate it from the first sentence of the next file.
    pub fn finish(&mut self, batch: &mut SentenceBatch, options: &FileOptions) -> Result<()> {
        if batch.has_open_sentence() {
            self.parse_row("", &mut Vec::new(), batch, options)?;
        }
        Ok(())
    }

    fn make_error(&self, problem: impl Into<Message>) -> Error {
        Error::at_line(&self.path, self.line_number, problem)
    }

    /// Parses a line of plain text or of `word/TAG` tokens.
    fn parse_sentence_line(
        &mut self,
        record: &Record,
        batch: &mut SentenceBatch,
        options: &FileOptions,
    ) -> Result<()> {
        let first_token = batch.token_count();
        let is_text = self.dialect.format == FileFormat::Text;
        if options.layout.input_count() > 1 || (is_text && options.purpose.needs_tags()) {
            return Err(self.make_error(message![
                "the file has a sentence on each line, without the columns that are needed; if it \
                 has columns, pass ",
                Parameter::with_value("format", "conll")
            ]));
        }
        if is_text {
            batch.push_words(record, &options.preprocessor, &mut self.tokens)?;
        } else {
            for token in record.text().split_ascii_whitespace() {
                let (word, tag) = split_tag(token).ok_or_else(|| {
                    self.make_error(message![
                        excerpt(token.as_bytes()),
                        " is not word/TAG, unlike the other tokens; for another format, pass ",
                        Parameter::with_value("format", "conll"),
                        " or ",
                        Parameter::with_value("format", "text")
                    ])
                })?;
                batch.push_field(word.as_bytes());
                batch.end_token();
                if options.purpose.needs_tags() {
                    batch.push_tag(tag);
                }
            }
        }
        if options.purpose == ReadPurpose::Write {
            let mut template = std::mem::take(&mut batch.output_template);
            for token in first_token..batch.token_count() {
                let separator = if token == first_token { "" } else { " " };
                template.extend([separator, &String::from_utf8_lossy(batch.word(token)), "/"]);
                batch.tag_slots.push(template.len());
            }
            batch.output_template = template + "\n";
        }
        batch.end_sentence()
    }

    /// Parses a line of a file of columns.
    fn parse_row<'a>(
        &mut self,
        line: &'a str,
        fields: &mut Vec<&'a str>,
        batch: &mut SentenceBatch,
        options: &FileOptions,
    ) -> Result<()> {
        split_fields(line, fields);
        let is_conllu = self.dialect.format == FileFormat::Conllu;
        let is_in_sentence = batch.has_open_sentence();
        let column_count =
            self.schema.as_ref().map(|schema| schema.column_count).or(self.dialect.column_count);
        let is_break = fields.first().is_none_or(|first| *first == "-DOCSTART-");
        // `#` is a word in some corpora.
        let is_comment = line.starts_with('#')
            && (is_conllu
                || (!is_in_sentence
                    && (Some(fields.len()) != column_count || line.contains(" = "))));
        let is_auxiliary = is_conllu && fields.first().is_some_and(|id| is_auxiliary_id(id));
        if is_break && is_in_sentence {
            batch.end_sentence()?;
        }
        let is_data = !(is_break || is_comment || is_auxiliary);
        let mut is_header = false;
        if is_data && self.schema.is_none() {
            let schema = TableSchema::infer(line, fields, is_conllu, options)
                .map_err(|problem| self.make_error(problem))?;
            if batch.named_layout.is_none() {
                batch.named_layout = schema.to_named_layout(&options.layout);
            }
            is_header = schema.has_header;
            self.schema = Some(schema);
        }
        if let Some(schema) = self.schema.as_ref().filter(|_| is_data && !is_header) {
            return self.push_token(schema, line, fields, batch, options.purpose);
        }
        if options.purpose == ReadPurpose::Write {
            // conlleval requires the same number of columns in every row.
            let extra_field = if is_header {
                Some("predicted")
            } else {
                (is_break && fields.len() > 1).then_some("O")
            };
            push_output_line(line, extra_field, batch);
        }
        Ok(())
    }

    /// Validates a token's row against `schema`, and appends the token to `batch`.
    fn push_token(
        &self,
        schema: &TableSchema,
        line: &str,
        fields: &[&str],
        batch: &mut SentenceBatch,
        purpose: ReadPurpose,
    ) -> Result<()> {
        let is_conllu = self.dialect.format == FileFormat::Conllu;
        if fields.len() != schema.column_count || (is_conllu && !is_integer(fields[0])) {
            let expected = if is_conllu {
                "CoNLL-U has a numeric id and 9 more".into()
            } else {
                format!("the first row has {}", schema.column_count)
            };
            return Err(self.make_error(format!(
                "{} has {} columns, but {expected}",
                excerpt(line.as_bytes()),
                fields.len()
            )));
        }
        for &input in &schema.indices.inputs {
            batch.push_field(fields[input].as_bytes());
        }
        batch.end_token();
        match schema.indices.target.map(|target| fields[target]) {
            Some("") => return Err(self.make_error("the tag is empty")),
            Some(tag) => batch.push_tag(tag),
            None if purpose == ReadPurpose::Write => schema.push_output_row(line, fields, batch),
            None => {}
        }
        Ok(())
    }
}
