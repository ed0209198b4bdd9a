//! Builds a vocabulary and merges from token strings, as the text formats list them.

use crate::collections::Vocabulary;
use crate::subword::config::{Config, ModelConfig};
use crate::subword::models::bpe::Merge;
use crate::subword::token::MAX_TOKENS;
use crate::subword::tokenizer::Tokenizer;
use crate::{Error, Result};

impl Tokenizer {
    /// Creates a BPE or `WordPiece` tokenizer from pairs of a token and its id, and from the left
    /// and right tokens of its merges in order of rank.
    pub fn from_vocabulary(
        config: Config,
        token_ids: &[(&str, u32)],
        merged_pairs: &[(&str, &str)],
    ) -> Result<Self> {
        let vocabulary = build_vocabulary(token_ids.iter().copied())?;
        let merges = resolve_merges(merged_pairs.iter().copied(), &config, &vocabulary)?;
        Self::from_parts(config, vocabulary, merges, Vec::new())
    }
}

/// Builds a vocabulary from pairs of a token and its id. An unused id gets the empty string.
pub fn build_vocabulary<'a>(token_ids: impl Iterator<Item = (&'a str, u32)>) -> Result<Vocabulary> {
    let mut tokens: Vec<&[u8]> = Vec::new();
    for (token, id) in token_ids {
        if id as usize >= MAX_TOKENS {
            return Err(Error::format(format!("the id {id} is above the limit of {MAX_TOKENS}")));
        }
        tokens.resize(tokens.len().max(id as usize + 1), &[]);
        if !std::mem::replace(&mut tokens[id as usize], token.as_bytes()).is_empty() {
            return Err(Error::format(format!("two tokens have the id {id}")));
        }
    }
    Ok(Vocabulary::new(&tokens))
}

/// Converts the left and right tokens of each merge to ids. The rank of a merge is its index.
pub fn resolve_merges<'a>(
    merged_pairs: impl Iterator<Item = (&'a str, &'a str)>,
    config: &Config,
    vocabulary: &Vocabulary,
) -> Result<Vec<Merge>> {
    let continuation_prefix = match &config.model {
        ModelConfig::Bpe(options) => options.continuing_subword_prefix.as_deref(),
        _ => None,
    };
    let continuation_prefix = continuation_prefix.filter(|prefix| !prefix.is_empty());
    let find_id = |token: &str| vocabulary.id(token.as_bytes()).filter(|_| !token.is_empty());
    let mut merged_token = String::new();
    let resolve_merge = |(rank, (left, right)): (u32, (&str, &str))| {
        let right_stem = continuation_prefix.and_then(|prefix| right.strip_prefix(prefix));
        merged_token.clear();
        merged_token.extend([left, right_stem.unwrap_or(right)]);
        match [left, right, &merged_token].map(find_id) {
            [Some(left), Some(right), Some(merged)] => Ok(Merge { left, right, merged, rank }),
            _ => Err(Error::format(format!(
                "merge {} ({left:?} {right:?}) has a token that is not in the vocabulary",
                rank + 1
            ))),
        }
    };
    (0..).zip(merged_pairs).map(resolve_merge).collect()
}
