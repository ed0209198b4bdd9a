//! tiktoken's rank files. Each line has the bytes of a token in base64 and its id, which is also its
//! rank.
//!
//! In tiktoken, any two adjacent tokens whose concatenation is a token can merge, and a word that is
//! in the vocabulary becomes one token without merging.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::vocabulary::build_vocabulary;
use crate::error::excerpt;
use crate::subword::byte_level::{decode_byte_level, encode_byte_level};
use crate::subword::config::Config;
use crate::subword::models::ModelScratch;
use crate::subword::models::bpe::derive_merges;
use crate::subword::tokenizer::Tokenizer;
use crate::{Error, Result};

/// Returns the token of `line`, in the byte-level alphabet, and its rank.
fn parse_line(line: &str) -> Option<(String, u32)> {
    let (token, rank) = line.trim().split_once([' ', '\t'])?;
    Some((encode_byte_level(&BASE64_STANDARD.decode(token).ok()?), rank.trim().parse().ok()?))
}

impl Tokenizer {
    /// Parses the file contents `ranks`. The pattern and the special tokens come from `config`,
    /// because the file has neither.
    pub fn from_tiktoken(ranks: &str, config: Config) -> Result<Self> {
        let mut entries = Vec::new();
        for (line_number, line) in (1usize..).zip(ranks.lines()) {
            if !line.trim().is_empty() {
                entries.push(parse_line(line).ok_or_else(|| {
                    Error::format(format!(
                        "line {line_number}: expected base64 and a rank, but found {}",
                        excerpt(line.as_bytes())
                    ))
                })?);
            }
        }
        let token_ids = entries.iter().map(|(token, id)| (&**token, *id));
        let special_ids = config.added_tokens.iter().map(|token| (&*token.content, token.id));
        let vocabulary = build_vocabulary(token_ids.chain(special_ids))?;
        let ranked_ids: Vec<_> = entries.iter().map(|&(_, id)| (id, id)).collect();
        let merges = derive_merges(&vocabulary, &ranked_ids, |_| true);
        Self::from_parts(config, vocabulary, merges, Vec::new())
    }

    /// Returns the contents of a rank file, unless tiktoken would compute different ids from it.
    pub fn to_tiktoken(&self) -> Result<String> {
        let reject = |reason: &str| {
            Err(Error::invalid(format!("tiktoken would give different ids: {reason}")))
        };
        if !self.config.is_byte_level()
            || self.config.normalizer.is_some()
            || self.encoder.splitter.adds_prefix_space()
        {
            return reject(
                "it supports only byte-level BPE without a normalizer or a prefix space",
            );
        }
        if self.config.added_tokens.iter().any(|token| !token.special) {
            return reject("it supports no added tokens other than special tokens");
        }
        if !self.merges().is_sorted_by_key(|merge| merge.merged) {
            return reject("it merges in the order of the ids, and this tokenizer does not");
        }
        let mut contents = String::new();
        let mut bytes = Vec::new();
        let mut scratch = ModelScratch::default();
        for id in 0..self.size() as u32 {
            if self.encoder.lexicon.is_special(id) || self.token(id).is_empty() {
                continue;
            }
            bytes.clear();
            decode_byte_level(self.token(id), &mut bytes);
            if let Ok(word) = str::from_utf8(&bytes)
                && self.encoder.tokenize_word(word, &mut scratch)?.len() != 1
            {
                return reject(&format!(
                    "it encodes {word:?} as one token, which this tokenizer's merges never produce"
                ));
            }
            let _ = writeln!(contents, "{} {id}", BASE64_STANDARD.encode(&bytes));
        }
        Ok(contents)
    }
}
