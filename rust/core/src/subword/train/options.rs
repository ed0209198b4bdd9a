//! The options that all trainers share.

use crate::collections::Interner;
use crate::{Error, Parameter, Result, message};

#[derive(serde::Deserialize)]
pub struct TrainOptions {
    /// The number of ids, including special tokens.
    pub vocab_size: usize,
    /// The minimum count of a token of more than one character.
    pub min_frequency: u64,
    /// In bytes for byte-level BPE, and in characters otherwise.
    pub max_token_length: Option<usize>,
    /// Those that the base tokenizer does not have get the ids after its last id.
    pub special_tokens: Vec<String>,
}

impl TrainOptions {
    /// Returns how many tokens can be added to `tokens` before it has `vocab_size` entries.
    pub(super) fn count_free_ids(&self, tokens: &Interner) -> Result<usize> {
        let vocab_size = self.vocab_size;
        let token_count = tokens.word_count();
        vocab_size.checked_sub(token_count).ok_or_else(|| {
            Error::invalid(message![
                Parameter::new("vocab_size"),
                " is {vocab_size}, but this tokenizer starts with {token_count} tokens"
            ])
        })
    }
}
