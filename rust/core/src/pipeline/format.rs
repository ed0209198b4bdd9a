//! What the runner needs from the file format of a shard.

use std::borrow::Cow;
use std::io::Write;

use serde::Deserialize;
use serde_json::{Value, json};

use super::outputs::OutputBuffers;
use crate::error::excerpt;
use crate::text::{Field, FileFormat};
use crate::{Error, Message, Parameter, Result, message};

/// How to read a shard.
#[derive(Deserialize)]
pub struct ShardOptions {
    pub(super) format: FileFormat,
    /// The fields that the steps read. In a plain line, "source" and "target" are its two sides.
    pub(super) fields: Vec<Field>,
    pub(super) encoding: Option<String>,
    /// The encoding of the second file, if the shard is two parallel files.
    pub(super) target_encoding: Option<String>,
    /// Whether invalid bytes become U+FFFD instead of making a record malformed.
    pub(super) replace_invalid: bool,
}

/// The text of each of a record's fields, or the reason why the record is malformed.
pub(super) type RecordTexts<'a> = Result<Vec<Cow<'a, str>>, Message>;

/// The name and value of each field that the steps add to a record.
pub(super) type NewFields<'a> = &'a [(&'a str, Value)];

pub(super) struct ParsedRecord<'a, R> {
    pub line_number: u64,
    pub record: R,
    pub texts: RecordTexts<'a>,
}

/// Splits a shard into blocks of complete records. It runs on the calling thread.
pub(super) trait BlockReader {
    type Block;

    /// Returns a block of about `size` bytes, or `None` at the end of the shard.
    fn read_block(&mut self, size: usize) -> Result<Option<Self::Block>>;
}

/// Parses blocks and writes records. It runs on the worker threads.
pub(super) trait ShardFormat: Sync {
    type Block: Send;
    type Record<'a>;

    /// Returns the bytes with which the file of kept records starts.
    fn format_header(&self) -> Vec<u8> {
        Vec::new()
    }

    fn count_records(&self, block: &Self::Block) -> usize;

    fn parse_block<'a>(
        &self,
        block: &'a Self::Block,
    ) -> Result<Vec<ParsedRecord<'a, Self::Record<'a>>>>;

    /// Returns `record` as the shard has it.
    fn format_raw<'a>(&self, record: &Self::Record<'a>) -> Cow<'a, str>;

    fn write_kept(&self, record: &Self::Record<'_>, fields: NewFields, outputs: &mut OutputBuffers);

    /// Writes `record` as a JSON object without the closing brace; see [`close_json_object`].
    fn open_json_object(&self, record: &Self::Record<'_>, output: &mut Vec<u8>);
}

impl ShardOptions {
    /// Returns the text of `bytes` and, if they make their record malformed, the reason.
    pub(super) fn decode_utf8<'a>(&self, bytes: &'a [u8]) -> (Cow<'a, str>, Option<Message>) {
        match simdutf8::compat::from_utf8(bytes) {
            Ok(text) => (text.into(), None),
            Err(error) => {
                let problem = (!self.replace_invalid).then(|| {
                    let invalid_text = excerpt(&bytes[error.valid_up_to()..]);
                    message![
                        "invalid text at {invalid_text}; name the file's encoding with ",
                        Parameter::new("encoding"),
                    ]
                });
                (String::from_utf8_lossy(bytes), problem)
            }
        }
    }
}

/// Fails if the records already have one of the fields that the steps add.
pub(super) fn check_field_conflicts(
    new_names: &[String],
    has_field: impl Fn(&str) -> bool,
) -> Result<()> {
    match new_names.iter().find(|name| has_field(name)) {
        Some(name) => Err(Error::invalid(message![
            "the records have a field {name:?} already; give the step another ",
            Parameter::new("name"),
        ])),
        None => Ok(()),
    }
}

/// Appends `fields` and the closing brace to the JSON object that is open in `output`.
pub(super) fn close_json_object(fields: NewFields, output: &mut Vec<u8>) {
    for (name, value) in fields {
        let separator = if output.ends_with(b"{") { "" } else { ", " };
        let _ = write!(output, "{separator}{}: {value}", json!(name));
    }
    output.push(b'}');
}

/// Appends `fields` to `output` as one line of JSON.
pub(super) fn write_json_line(fields: NewFields, output: &mut Vec<u8>) {
    output.push(b'{');
    close_json_object(fields, output);
    output.push(b'\n');
}
