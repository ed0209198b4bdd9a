//! The vocabulary of a model, with its special tokens and byte fallback tokens.

use std::ops::Range;

use super::byte_level::format_fallback_token;
use super::config::AddedToken;
use super::token::{MAX_TOKENS, NONE, Token};
use crate::collections::Vocabulary;
use crate::{Error, Result};

/// The tokens of a model. The model never matches a special token against text.
pub struct Lexicon {
    /// An unused id maps to the empty string.
    pub vocabulary: Vocabulary,
    /// Whether each id is special. It covers added tokens that are not in `vocabulary` too.
    special_flags: Vec<bool>,
    /// The id of the `<0x..>` token of each byte, or `NONE`.
    fallback_ids: [u32; 256],
}

impl Lexicon {
    pub fn new(vocabulary: Vocabulary, added_tokens: &[AddedToken]) -> Result<Self> {
        let added_ends = added_tokens.iter().map(|token| token.id as usize + 1);
        let size = added_ends.fold(vocabulary.word_count(), usize::max);
        if size > MAX_TOKENS {
            return Err(Error::format(format!(
                "the tokenizer has {size} ids, and the limit is {MAX_TOKENS}"
            )));
        }
        let mut special_flags = vec![false; size];
        for token in added_tokens {
            special_flags[token.id as usize] = token.special;
        }
        let fallback_ids = std::array::from_fn(|byte| {
            vocabulary.id(format_fallback_token(byte as u8).as_bytes()).unwrap_or(NONE)
        });
        Ok(Self { vocabulary, special_flags, fallback_ids })
    }

    /// Returns the highest id plus one.
    pub fn size(&self) -> usize {
        self.special_flags.len()
    }

    pub fn is_special(&self, id: u32) -> bool {
        self.special_flags.get(id as usize) == Some(&true)
    }

    /// Returns the id of `token`, unless it is missing or special.
    #[inline]
    pub fn id(&self, token: &[u8]) -> Option<u32> {
        self.vocabulary.id(token).filter(|&id| !self.is_special(id))
    }

    /// Returns the id of a token that the configuration names, which may be special.
    pub fn require_id(&self, token: &str) -> Result<u32> {
        self.vocabulary
            .id(token.as_bytes())
            .ok_or_else(|| Error::format(format!("the token {token:?} is not in the vocabulary")))
    }

    /// Appends a `<0x..>` token that covers `range` for each byte of `text`. Returns `false` and
    /// appends nothing if any of those tokens is missing.
    pub fn push_fallback_tokens(
        &self,
        text: &str,
        range: Range<usize>,
        tokens: &mut Vec<Token>,
    ) -> bool {
        let ids = text.bytes().map(|byte| self.fallback_ids[byte as usize]);
        let has_all_ids = ids.clone().all(|id| id != NONE);
        tokens.extend(ids.filter(|_| has_all_ids).map(|id| Token::new(id, range.clone())));
        has_all_ids
    }
}
