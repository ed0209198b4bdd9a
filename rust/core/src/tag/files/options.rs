//! The options for reading files of sentences.

use serde::Deserialize;

use crate::preprocessor::Preprocessor;
use crate::tag::columns::{ColumnLayout, ReadPurpose};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileFormat {
    /// One token per line, in columns, with a blank line after each sentence.
    Conll,
    Conllu,
    /// One sentence per line, as `word/TAG` tokens.
    Slash,
    /// One untagged sentence per line.
    Text,
}

pub struct FileOptions {
    /// `None` detects the format of each file from its first lines.
    pub format: Option<FileFormat>,
    pub layout: ColumnLayout,
    pub purpose: ReadPurpose,
    /// Tokenizes plain text.
    pub preprocessor: Preprocessor,
}
