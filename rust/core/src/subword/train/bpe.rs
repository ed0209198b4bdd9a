//! Trains BPE (Sennrich et al. 2016) by repeatedly merging the most frequent pair of adjacent
//! symbols. `WordPiece` is trained with the same objective, and discards the merges.

use std::collections::HashSet;

use super::alphabet::select_alphabet;
use super::options::TrainOptions;
use super::pair_index::PairIndex;
use crate::collections::Interner;
use crate::subword::byte_level::{BYTE_TO_CHAR, format_fallback_token, parse_fallback_token};
use crate::subword::config::{Config, ModelConfig};
use crate::subword::models::ModelScratch;
use crate::subword::models::bpe::Merge;
use crate::subword::token::NONE;
use crate::subword::tokenizer::Tokenizer;
use crate::{Job, Result};

/// The markers of a token's position in its word. An empty string means no marker.
#[derive(Clone, Copy, Default)]
struct Affixes<'a> {
    /// Marks a token that does not start its word.
    prefix: &'a str,
    /// Marks a token that ends its word.
    suffix: &'a str,
}

impl<'a> Affixes<'a> {
    fn from_model(model: &'a ModelConfig) -> Self {
        match model {
            ModelConfig::Bpe(options) => Self {
                prefix: options.continuing_subword_prefix.as_deref().unwrap_or_default(),
                suffix: options.end_of_word_suffix.as_deref().unwrap_or_default(),
            },
            ModelConfig::WordPiece { continuing_subword_prefix, .. } => {
                Self { prefix: continuing_subword_prefix, suffix: "" }
            }
            ModelConfig::Unigram { .. } => Self::default(),
        }
    }

    fn strip_prefix(self, token: &[u8]) -> &[u8] {
        if self.prefix.is_empty() {
            return token;
        }
        token.strip_prefix(self.prefix.as_bytes()).unwrap_or(token)
    }

    /// Returns the number of characters of `token` without its affixes.
    fn count_stem_chars(self, token: &[u8]) -> usize {
        let token = self.strip_prefix(token);
        let stem = token.strip_suffix(self.suffix.as_bytes()).unwrap_or(token);
        stem.iter().filter(|&&byte| byte & 0xc0 != 0x80).count()
    }
}

/// Adds the learned tokens to `tokens`. Returns the merges for BPE, and none for `WordPiece`.
/// `words` has pairs of a word and its count.
pub fn train_bpe(
    words: &[(&str, u64)],
    config: &Config,
    base: Option<&Tokenizer>,
    options: &TrainOptions,
    tokens: &mut Interner,
    job: &Job,
) -> Result<Vec<Merge>> {
    let affixes = Affixes::from_model(&config.model);
    let mut pairs = PairIndex::with_capacity(words.iter().map(|(word, _)| word.len()).sum());
    if let Some(base) = base {
        add_words_as_base_tokens(words, base, &mut pairs, job)?;
    } else if config.is_byte_level() {
        add_words_as_bytes(words, tokens, &mut pairs);
    } else {
        if matches!(&config.model, ModelConfig::Bpe(bpe) if bpe.byte_fallback) {
            for byte in 0..=255 {
                tokens.intern(format_fallback_token(byte).as_bytes());
            }
        }
        // Characters get at most half of the free ids. Each can need two: plain and with an affix.
        let alphabet = select_alphabet(words, options.count_free_ids(tokens)? / 4, job);
        add_words_as_chars(words, alphabet, affixes, tokens, &mut pairs);
    }

    job.start_stage("merging", options.count_free_ids(tokens)?, "tokens");
    let mut merges = base.map_or_else(Vec::new, |base| base.merges().to_vec());
    let mut rank = merges.iter().map(|merge| merge.rank.saturating_add(1)).max().unwrap_or(0);
    // Added tokens and byte fallback tokens are never an input or the result of a merge.
    let reserved_flags: Vec<bool> = (0..tokens.word_count() as u32)
        .map(|id| {
            config.added_tokens.iter().any(|token| token.id == id)
                || parse_fallback_token(&String::from_utf8_lossy(tokens.word(id))).is_some()
        })
        .collect();
    let is_reserved = |id: u32| reserved_flags.get(id as usize) == Some(&true);
    pairs.count_pairs(job)?;
    while tokens.word_count() < options.vocab_size
        && let Some(candidate) = pairs.pop_most_frequent(options.min_frequency)
    {
        job.check_cancelled()?;
        let [left, right] = candidate.ids;
        let token = [tokens.word(left), affixes.strip_prefix(tokens.word(right))].concat();
        let exceeds_length = |max_length| affixes.count_stem_chars(&token) > max_length;
        if is_reserved(left)
            || is_reserved(right)
            || options.max_token_length.is_some_and(exceeds_length)
        {
            continue;
        }
        let merged_id = tokens.intern(&token);
        if !is_reserved(merged_id) {
            pairs.merge_pair(candidate, merged_id);
            merges.push(Merge { left, right, merged: merged_id, rank });
            rank = rank.saturating_add(1);
            job.advance(1);
        }
    }

    // If two merges produce the same token, a pair can be merged twice. Its first rank is kept.
    let is_bpe = matches!(config.model, ModelConfig::Bpe(_));
    let mut seen_pairs = HashSet::new();
    merges.retain(|merge| is_bpe && seen_pairs.insert([merge.left, merge.right]));
    Ok(merges)
}

fn add_words_as_base_tokens(
    words: &[(&str, u64)],
    base: &Tokenizer,
    pairs: &mut PairIndex,
    job: &Job,
) -> Result<()> {
    let mut scratch = ModelScratch::default();
    for &(word, count) in words {
        job.check_cancelled()?;
        let tokens = base.encoder.tokenize_word(word, &mut scratch)?;
        pairs.add_word(tokens.iter().map(|token| token.id), count);
    }
    Ok(())
}

/// Adds the byte-level alphabet to `tokens` in code point order, and `words` to `pairs`.
fn add_words_as_bytes(words: &[(&str, u64)], tokens: &mut Interner, pairs: &mut PairIndex) {
    let mut intern_char =
        |character: char| tokens.intern(character.encode_utf8(&mut [0; 4]).as_bytes());
    let mut sorted_chars = BYTE_TO_CHAR;
    sorted_chars.sort_unstable();
    for character in sorted_chars {
        intern_char(character);
    }
    let byte_ids = BYTE_TO_CHAR.map(intern_char);
    for &(word, count) in words {
        pairs.add_word(word.bytes().map(|byte| byte_ids[byte as usize]), count);
    }
}

/// Adds `alphabet` to `tokens` in code point order, and `words` to `pairs`. The affixed form of a
/// character becomes a token when it first occurs.
fn add_words_as_chars(
    words: &[(&str, u64)],
    mut alphabet: Vec<(char, u64)>,
    Affixes { prefix, suffix }: Affixes,
    tokens: &mut Interner,
    pairs: &mut PairIndex,
) {
    #[derive(Clone, Copy)]
    struct CharIds {
        plain: u32,
        affixed: u32,
    }
    alphabet.sort_unstable();
    let table_size = alphabet.last().map_or(0, |&(character, _)| character as usize + 1);
    let mut char_ids = vec![CharIds { plain: NONE, affixed: NONE }; table_size];
    for (character, _) in alphabet {
        char_ids[character as usize].plain = tokens.intern(character.to_string().as_bytes());
    }
    let has_affix = |word: &str, offset: usize, character: char| {
        if suffix.is_empty() { offset > 0 } else { offset + character.len_utf8() == word.len() }
    };
    for &(word, count) in words {
        let get_id = |(offset, character): (usize, char)| match char_ids.get_mut(character as usize)
        {
            None | Some(CharIds { plain: NONE, .. }) => NONE,
            Some(ids) if !has_affix(word, offset, character) => ids.plain,
            Some(ids) => {
                if ids.affixed == NONE {
                    ids.affixed = tokens.intern(format!("{prefix}{character}{suffix}").as_bytes());
                }
                ids.affixed
            }
        };
        pairs.add_word(word.char_indices().map(get_id), count);
    }
}
