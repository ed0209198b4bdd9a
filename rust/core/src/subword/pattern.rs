//! The string and regular expression patterns of `tokenizer.json`.
//!
//! That format's patterns are written for Oniguruma, and are run here with `fancy_regex`.

use std::ops::Range;

use fancy_regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::error::excerpt;
use crate::{Error, Result};

/// The pre-tokenization pattern of GPT-2.
pub const GPT2_PATTERN: &str =
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";

/// The pre-tokenization pattern of GPT-4, in a form that means the same in every regex engine.
pub const GPT4_PATTERN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Pattern {
    String(String),
    Regex(String),
}

impl Pattern {
    pub fn compile(&self) -> Result<Regex> {
        let (source, original) = match self {
            Self::String(text) => (fancy_regex::escape(text).into_owned(), text),
            // In Oniguruma, `^` and `$` match at every line.
            Self::Regex(pattern) => (format!("(?m){pattern}"), pattern),
        };
        RegexBuilder::new(&source).backtrack_limit(1 << 30).build().map_err(|error| {
            Error::invalid(format!("the pattern {original:?} is not supported: {error}"))
        })
    }
}

/// Rejects a `pattern` that has a different meaning in Oniguruma. That engine reads `{1,3}+` as a
/// nested repetition instead of a possessive one, and cannot restrict `$` to the end of the text,
/// which `(?-m)` does here.
pub fn validate_portable_pattern(pattern: &str) -> Result<(), String> {
    let ends_repetition = |(offset, _): (usize, &str)| {
        pattern[..offset].ends_with(|last: char| last.is_ascii_digit() || last == ',')
    };
    if pattern.starts_with("(?-m)") || pattern.match_indices("}+").any(ends_repetition) {
        return Err(format!(
            "the pattern {pattern:?} has a different meaning in tokenizer.json; \
             write it without $ and {{n,m}}+"
        ));
    }
    Ok(())
}

/// Returns the byte ranges of the matches of `regex` in `text`.
pub fn find_matches(regex: &Regex, text: &str) -> Result<Vec<Range<usize>>> {
    let ranges: Result<_, _> =
        regex.find_iter(text).map(|result| result.map(|matched| matched.range())).collect();
    ranges.map_err(|error| {
        let text = excerpt(text.as_bytes());
        Error::invalid(format!("the tokenizer's pattern failed on {text}: {error}"))
    })
}
