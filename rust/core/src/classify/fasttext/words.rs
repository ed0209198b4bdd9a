//! Splits a record into the words that fastText would read.

use crate::Result;
use crate::collections::Span;
use crate::preprocessor::Preprocessor;
use crate::text::{Record, Tokens};

/// The word that is appended to every text.
pub const END_OF_TEXT: &[u8] = b"</s>";
/// A token with this prefix is a label, not a word.
pub const LABEL_PREFIX: &str = "__label__";

/// Sets `spans` to the words of `record` in `tokens`, followed by [`END_OF_TEXT`].
///
/// If `emulate_original` is set, the text also ends at a literal [`END_OF_TEXT`].
pub fn split_words(
    record: &Record,
    preprocessor: &Preprocessor,
    emulate_original: bool,
    tokens: &mut Tokens,
    spans: &mut Vec<Span>,
) -> Result<()> {
    tokens.clear();
    // NUL terminates a word in the file format, so no word may contain it.
    match record {
        Record::Text(text) if memchr::memchr(0, text.as_bytes()).is_some() => {
            preprocessor.split(&Record::Text(&text.replace('\0', " ")), tokens)?;
        }
        _ => preprocessor.split(record, tokens)?,
    }
    tokens.push_whitespace_split(END_OF_TEXT);
    spans.clear();
    for &span in &tokens.spans.values {
        let word = tokens.bytes(span);
        let has_nul = matches!(record, Record::Tokens { .. }) && word.contains(&0);
        spans.extend((!word.starts_with(LABEL_PREFIX.as_bytes()) && !has_nul).then_some(span));
        if emulate_original && word == END_OF_TEXT {
            break;
        }
    }
    Ok(())
}
