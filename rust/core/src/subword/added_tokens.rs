//! Matching of added tokens, which are split from the text before the model runs. The matcher is a
//! leftmost-longest Aho-Corasick automaton.

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};

use super::config::AddedToken;
use super::normalize::{NormalizerStep, with_normalized};
use super::traced::TracedStr;
use crate::{Error, Result};

#[derive(Default)]
pub struct AddedTokenMatcher {
    automaton: Option<AhoCorasick>,
    /// The token of each pattern of `automaton`.
    tokens: Vec<AddedToken>,
}

impl AddedTokenMatcher {
    /// Creates a matcher for `added_tokens` in text to which `normalizers` have been applied.
    pub fn new<'a>(
        added_tokens: impl Iterator<Item = &'a AddedToken>,
        normalizers: &[NormalizerStep],
    ) -> Result<Self> {
        let mut tokens = Vec::new();
        for token in added_tokens {
            let input = TracedStr::untraced(&token.content);
            let content = with_normalized(normalizers, input, |output| Ok(output.text.to_owned()))?;
            if !content.is_empty() {
                tokens.push(AddedToken { content, ..token.clone() });
            }
        }
        if tokens.is_empty() {
            return Ok(Self::default());
        }
        let automaton = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(tokens.iter().map(|token| &token.content))
            .map_err(|error| Error::format(error.to_string()))?;
        Ok(Self { automaton: Some(automaton), tokens })
    }

    pub fn is_empty(&self) -> bool {
        self.automaton.is_none()
    }

    /// Calls `emit` with the range of each segment of `text`, and with its id if it is an added
    /// token.
    #[inline]
    pub fn split(
        &self,
        text: &str,
        mut emit: impl FnMut(Range<usize>, Option<u32>) -> Result<()>,
    ) -> Result<()> {
        let is_word =
            |character: Option<char>| character.is_some_and(regex_syntax::is_word_character);
        let mut emitted_end = 0;
        for token_match in self.automaton.iter().flat_map(|automaton| automaton.find_iter(text)) {
            let token = &self.tokens[token_match.pattern()];
            let before = &text[..token_match.start()];
            let after = &text[token_match.end()..];
            if token.single_word
                && (is_word(before.chars().next_back()) || is_word(after.chars().next()))
            {
                continue;
            }
            let start =
                if token.lstrip { before.trim_end().len().max(emitted_end) } else { before.len() };
            let end = text.len() - if token.rstrip { after.trim_start() } else { after }.len();
            if emitted_end < start {
                emit(emitted_end..start, None)?;
            }
            emit(start.min(end)..end, Some(token.id))?;
            emitted_end = end;
        }
        if emitted_end < text.len() { emit(emitted_end..text.len(), None) } else { Ok(()) }
    }
}

/// The matchers for the two stages at which added tokens are split from the text.
pub struct AddedTokenMatchers {
    /// Runs on the input text.
    pub raw: AddedTokenMatcher,
    /// Runs on the normalized text between the matches of `raw`.
    pub normalized: AddedTokenMatcher,
}

impl AddedTokenMatchers {
    pub fn new(
        added_tokens: &[AddedToken],
        normalizers: &[NormalizerStep],
        include_special: bool,
    ) -> Result<Self> {
        let select_tokens = |normalized| {
            added_tokens.iter().filter(move |token| {
                token.normalized == normalized && (include_special || !token.special)
            })
        };
        Ok(Self {
            raw: AddedTokenMatcher::new(select_tokens(false), &[])?,
            normalized: AddedTokenMatcher::new(select_tokens(true), normalizers)?,
        })
    }
}
