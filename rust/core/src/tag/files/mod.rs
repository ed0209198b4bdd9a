//! Streaming readers for files of sentences: `CoNLL` columns, CoNLL-U, `word/TAG` and plain text.

mod detection;
mod options;
mod parser;
mod reader;
mod table;

pub use options::{FileFormat, FileOptions};
pub use reader::SentenceFiles;
