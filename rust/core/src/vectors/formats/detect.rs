//! Detecting the format of a vector file from its first lines.

use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::text::open_stream;
use crate::{Job, Result};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VectorFormat {
    Word2vec,
    Word2vecBinary,
    Glove,
}

/// The first line of a word2vec file.
pub struct Word2VecHeader {
    pub word_count: usize,
    pub dim: usize,
}

fn split_fields(line: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty())
}

/// Returns `None` unless `line` is exactly two non-negative integers.
pub fn parse_header(line: &[u8]) -> Option<Word2VecHeader> {
    let numbers = split_fields(line).map(|field| str::from_utf8(field).ok()?.parse().ok());
    let [word_count, dim] = numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?;
    Some(Word2VecHeader { word_count, dim })
}

/// Counts the numeric fields at the end of `line`. The first field is always the word.
pub fn count_values(line: &[u8]) -> usize {
    let is_number = |field: &&[u8]| fast_float2::parse::<f32, _>(field).is_ok();
    let number_count = split_fields(line).rev().take_while(is_number).count();
    number_count.min(split_fields(line).count().saturating_sub(1))
}

/// Splits `text` after its first line feed, or at its end.
pub fn split_first_line(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1))
}

/// Returns the format of the file at `path`, or `None` if it does not start like a vector file.
pub fn detect_format(
    path: &Path,
    encoding: Option<&str>,
    job: &Job,
) -> Result<Option<VectorFormat>> {
    let mut head = Vec::new();
    // A read error is ignored here, because the reader of the file reports it.
    let _ = open_stream(path, encoding, job)?.take(64 << 10).read_to_end(&mut head);
    let (first_line, body) = split_first_line(head.trim_ascii_start());
    let Some(header) = parse_header(first_line) else {
        let is_arpa = memchr::memmem::find(&head, b"\\data\\").is_some();
        return Ok((count_values(first_line) > 0 && !is_arpa).then_some(VectorFormat::Glove));
    };
    let (second_line, _) = split_first_line(body);
    let is_text = count_values(second_line) >= header.dim
        || body.iter().take(4096).all(|&byte| byte >= b' ' || byte.is_ascii_whitespace())
            && (body.len() > 256 || body.is_ascii());
    Ok(Some(if is_text { VectorFormat::Word2vec } else { VectorFormat::Word2vecBinary }))
}
