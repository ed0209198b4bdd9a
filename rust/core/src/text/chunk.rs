//! The unit of work that a source passes to a worker thread.

use std::sync::Arc;

use super::lines::{check_line_ends, line_ranges};
use super::{Batch, Field, FileFormat, FileOrigin, jsonl, labeled_lines};
use crate::{Job, Result};

/// Consecutive records, which may still need decoding.
pub enum Chunk {
    /// Records that are already decoded.
    Ready(Arc<Batch>),
    /// Complete lines of a plain or JSONL file. `first_line` is one-based.
    Lines { origin: Arc<FileOrigin>, first_line: u64, bytes: Vec<u8> },
}

impl From<Batch> for Chunk {
    fn from(batch: Batch) -> Self {
        Self::Ready(Arc::new(batch))
    }
}

impl Chunk {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Ready(batch) => batch.bytes(),
            Self::Lines { bytes, .. } => bytes.len(),
        }
    }

    /// Validates the UTF-8 and parses the records, if that has not been done.
    pub fn decode(self, job: &Job) -> Result<Arc<Batch>> {
        match self {
            Self::Ready(batch) => Ok(batch),
            Self::Lines { origin, first_line, bytes } => {
                decode_lines(&origin, first_line, &bytes, job).map(Arc::new)
            }
        }
    }
}

fn decode_lines(origin: &FileOrigin, first_line: u64, bytes: &[u8], job: &Job) -> Result<Batch> {
    if first_line == 1 {
        check_line_ends(bytes, &origin.path)?;
    }
    let is_plain = origin.options.format == FileFormat::Lines;
    if is_plain
        && origin.options.label.is_none()
        && let Ok(text) = simdutf8::basic::from_utf8(bytes)
    {
        return Ok(Batch::from_lines(text.to_owned()));
    }
    let mut batch = Batch::default();
    for (line, range) in (first_line..).zip(line_ranges(bytes)) {
        match origin.decode_text(&bytes[range], line, job) {
            Ok(text) if is_plain => match &origin.options.label {
                Some(Field::Name(prefix)) => {
                    labeled_lines::push_record(&text, prefix, line, origin, &mut batch, job)?;
                }
                _ => batch.push_text(&text)?,
            },
            Ok(text) => jsonl::push_record(&text, line, origin, &mut batch, job)?,
            Err(problem) => origin.reject_record(line, problem, &mut batch, job)?,
        }
    }
    Ok(batch)
}
