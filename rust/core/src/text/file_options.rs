//! The options for reading one corpus file, and the handling of its invalid records.

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;

use serde::Deserialize;

use super::Batch;
use super::stream::describe_read_error;
use crate::error::excerpt;
use crate::{Error, Job, Message, Parameter, Result, message};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileFormat {
    Lines,
    Jsonl,
    Csv,
    Tsv,
}

/// The `errors` option.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ErrorPolicy {
    /// Every invalid record is an error.
    Strict,
    /// Invalid bytes become U+FFFD. Other problems are still errors.
    Replace,
    /// An invalid record becomes [`super::Record::Skipped`].
    Skip,
}

/// A JSON field or a table column.
#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum Field {
    Name(String),
    /// The zero-based index of a column, in a table that has no header.
    Index(usize),
}

#[derive(Deserialize)]
pub struct FileOptions {
    pub format: FileFormat,
    /// The field that holds the text.
    pub field: Field,
    /// The field that holds the labels, or `None` to read no labels. For plain lines, its name is
    /// the prefix that marks a label.
    pub label: Option<Field>,
    pub encoding: Option<String>,
    pub errors: ErrorPolicy,
}

/// The file that a chunk was read from.
pub struct FileOrigin {
    pub path: PathBuf,
    pub options: FileOptions,
}

impl FileOrigin {
    /// Handles the invalid record on `line`. Under [`ErrorPolicy::Skip`], this counts the record
    /// and adds a placeholder to `batch`. Otherwise it fails with `problem`.
    pub(super) fn reject_record(
        &self,
        line: u64,
        problem: impl Into<Message>,
        batch: &mut Batch,
        job: &Job,
    ) -> Result<()> {
        if self.options.errors != ErrorPolicy::Skip {
            let skip = Parameter::with_value("errors", "skip");
            let problem = message![problem, "; ", skip, " skips such records"];
            return Err(Error::at_line(&self.path, line, problem));
        }
        job.record_input_error("bad records skipped", &self.path, line);
        batch.push_skipped();
        Ok(())
    }

    /// Decodes the UTF-8 on `line`. Invalid bytes are replaced under [`ErrorPolicy::Replace`], and
    /// are otherwise described in the `Err`.
    pub(super) fn decode_text<'a>(
        &self,
        bytes: &'a [u8],
        line: u64,
        job: &Job,
    ) -> Result<Cow<'a, str>, Message> {
        match simdutf8::compat::from_utf8(bytes) {
            Ok(text) => Ok(text.into()),
            Err(_) if self.options.errors == ErrorPolicy::Replace => {
                job.record_input_error("records with invalid bytes replaced", &self.path, line);
                Ok(String::from_utf8_lossy(bytes))
            }
            Err(error) => {
                let encoding = self.options.encoding.as_deref().unwrap_or("UTF-8");
                let invalid_bytes = excerpt(&bytes[error.valid_up_to()..]);
                Err(message![
                    "invalid {encoding} at {invalid_bytes}; name the file's encoding with ",
                    Parameter::new("encoding"),
                    ", or use ",
                    Parameter::with_value("errors", "replace"),
                ])
            }
        }
    }

    /// Handles a read that failed at `line`. It returns `Ok` if the compressed data is corrupt and
    /// the policy is [`ErrorPolicy::Skip`]; the caller then treats the file as ended.
    pub(super) fn handle_read_error(&self, error: io::Error, line: u64, job: &Job) -> Result<()> {
        let problem = describe_read_error(error, &self.path)?;
        if self.options.errors != ErrorPolicy::Skip {
            let problem = message![
                "{problem}; copy it again, or keep the records before this line with ",
                Parameter::with_value("errors", "skip"),
            ];
            return Err(Error::at_line(&self.path, line, problem));
        }
        job.record_input_error("corrupt compressed files read only in part", &self.path, line);
        Ok(())
    }
}
