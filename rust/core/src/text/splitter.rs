//! The built-in tokenizers.

use serde::{Deserialize, Serialize};

use super::Tokens;
use crate::collections::Span;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Splitter {
    /// Splits at ASCII whitespace.
    #[default]
    Whitespace,
    /// Keeps the words of Unicode's UAX #29, and drops the punctuation between them.
    Words,
    /// Splits into code points. ASCII whitespace is replaced by names, so that text formats can
    /// store the tokens.
    Chars,
}

/// Each ASCII whitespace character, and its token under [`Splitter::Chars`].
const WHITESPACE_NAMES: [(char, &str); 6] = [
    (' ', "<space>"),
    ('\t', "<tab>"),
    ('\n', "<lf>"),
    ('\x0b', "<vt>"),
    ('\x0c', "<ff>"),
    ('\r', "<cr>"),
];

impl Splitter {
    /// Adds the tokens of `text` to `tokens` as one row.
    #[inline]
    pub fn split(self, text: &str, tokens: &mut Tokens) {
        match self {
            Self::Whitespace => return tokens.push_whitespace_split(text.as_bytes()),
            Self::Words => tokens.push_words(text),
            Self::Chars => push_chars(text, tokens),
        }
        tokens.spans.end_row();
    }

    /// Returns a text that splits into `tokens`.
    pub fn join(self, tokens: &[String]) -> String {
        if self != Self::Chars {
            return tokens.join(" ");
        }
        let restore_whitespace = |token: &String| {
            let entry = WHITESPACE_NAMES.iter().find(|(_, name)| name == token);
            entry.map_or_else(|| token.clone(), |&(whitespace, _)| whitespace.into())
        };
        tokens.iter().map(restore_whitespace).collect()
    }
}

/// Adds each code point of `text` to the current row of `tokens`.
#[inline]
fn push_chars(text: &str, tokens: &mut Tokens) {
    let text_start = tokens.append_text(text.as_bytes());
    // Each name is appended to the buffer once, at its first use.
    let mut name_spans = [None; WHITESPACE_NAMES.len()];
    for (offset, character) in text.char_indices() {
        let name_index = (character <= ' ')
            .then(|| WHITESPACE_NAMES.iter().position(|&(whitespace, _)| whitespace == character));
        let span = match name_index.flatten() {
            Some(index) => *name_spans[index].get_or_insert_with(|| {
                let (_, name) = WHITESPACE_NAMES[index];
                Span::new(tokens.append_text(name.as_bytes()), name.len())
            }),
            None => Span::new(text_start + offset, character.len_utf8()),
        };
        tokens.spans.values.push(span);
    }
}
