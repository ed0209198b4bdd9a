//! Selection of the columns that a model reads, and of the column that holds the tag.

use serde::{Deserialize, Serialize};

use crate::message;
use crate::message::{Message, Parameter};

/// The names of the columns of CoNLL-U.
pub(super) const CONLLU_COLUMNS: [&str; 10] =
    ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"];
/// The header names that identify the word's column, in order of preference.
pub(super) const WORD_COLUMN_NAMES: [&str; 6] =
    ["form", "word", "token", "words", "tokens", "text"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Column {
    /// A zero-based index. A negative index counts from the end of the row.
    Index(i64),
    Name(String),
}

/// The columns that the user selected. The field names are keys of the model file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ColumnLayout {
    /// The input columns, starting with the word. `None` selects only the word.
    pub columns: Option<Vec<Column>>,
    /// The tag's column. `None` selects the last column, or UPOS in CoNLL-U.
    pub target: Option<Column>,
}

/// The operation for which sentences are read.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReadPurpose {
    Train,
    Evaluate,
    Tag,
    /// Tag the sentences, and write the input back with the predicted tags.
    Write,
}

impl ReadPurpose {
    pub fn needs_tags(self) -> bool {
        matches!(self, Self::Train | Self::Evaluate)
    }
}

/// A [`ColumnLayout`] resolved to indices into a row.
pub struct ColumnIndices {
    pub inputs: Vec<usize>,
    pub target: Option<usize>,
}

fn find_name(names: Option<&[String]>, name: &str) -> Option<usize> {
    names?.iter().position(|candidate| candidate.eq_ignore_ascii_case(name))
}

impl Column {
    /// Returns the index in rows of `column_count` columns. An error refers to `parameter`.
    fn resolve(
        &self,
        column_count: usize,
        names: Option<&[String]>,
        parameter: &'static str,
    ) -> Result<usize, Message> {
        let parameter = Parameter::new(parameter);
        match (self, names) {
            (&Self::Index(index), _) => {
                usize::try_from(if index < 0 { column_count as i64 + index } else { index })
                    .ok()
                    .filter(|&index| index < column_count)
                    .ok_or_else(|| {
                        message![
                            "column {index} is needed, counting from 0, but rows have \
                             {column_count}; see ",
                            parameter
                        ]
                    })
            }
            (Self::Name(name), Some(header)) => find_name(names, name).ok_or_else(|| {
                message!["no column {name:?} among ", header.join(", "), "; see ", parameter]
            }),
            (Self::Name(name), None) => Err(message![
                "column {name:?} is needed, but these rows have no names; set ",
                parameter,
                " by zero-based index"
            ]),
        }
    }
}

impl ColumnLayout {
    pub fn input_count(&self) -> usize {
        self.columns.as_ref().map_or(1, Vec::len)
    }

    /// Resolves the layout for rows of `column_count` columns, whose header has the lowercase
    /// `names`.
    ///
    /// Except in training, this also accepts minimal rows: rows without a header that hold only the
    /// model's inputs, in order, followed by the tag if `purpose` needs it.
    pub fn resolve(
        &self,
        column_count: usize,
        names: Option<&[String]>,
        purpose: ReadPurpose,
    ) -> Result<ColumnIndices, Message> {
        let input_count = self.input_count();
        let is_minimal = purpose != ReadPurpose::Train
            && names.is_none()
            && column_count == input_count + usize::from(purpose.needs_tags());
        let is_conllu = names.is_some_and(|names| names == CONLLU_COLUMNS);
        let inputs = match &self.columns {
            None => vec![
                WORD_COLUMN_NAMES.into_iter().find_map(|name| find_name(names, name)).unwrap_or(0),
            ],
            Some(columns) => {
                let resolved: Result<Vec<_>, _> = columns
                    .iter()
                    .map(|column| column.resolve(column_count, names, "columns"))
                    .collect();
                match resolved {
                    Ok(inputs)
                        if !is_minimal || inputs.iter().all(|&input| input < input_count) =>
                    {
                        inputs
                    }
                    Err(problem) if !is_minimal => return Err(problem),
                    _ => (0..input_count).collect(),
                }
            }
        };
        if is_conllu && inputs[0] == 0 {
            return Err(message![
                "column 0 of CoNLL-U is the id, not the word; set ",
                Parameter::new("columns"),
                " by name, such as form"
            ]);
        }
        let target = match &self.target {
            _ if !purpose.needs_tags() => None,
            None if is_conllu => find_name(names, "upos"),
            Some(Column::Name(_)) if names.is_none() && purpose == ReadPurpose::Evaluate => {
                Some(column_count - 1)
            }
            Some(target) if !is_minimal => Some(target.resolve(column_count, names, "target")?),
            _ => Some(column_count - 1),
        };
        if target.is_some_and(|target| inputs.contains(&target)) {
            return Err(if column_count == 1 {
                message![
                    "rows have one column, and so no tag; the file may start with a title, or \
                     contain untagged text"
                ]
            } else {
                message![
                    "rows have {column_count} columns, and the tag's column is also an input; see ",
                    Parameter::new("columns"),
                    " and ",
                    Parameter::new("target")
                ]
            });
        }
        Ok(ColumnIndices { inputs, target })
    }
}
