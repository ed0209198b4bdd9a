//! `WordPiece` as BERT applies it: greedy longest-match-first, with one unknown token for a word
//! that cannot be matched completely.
//!
//! A batch of words is matched in rounds. In each round, every unfinished word looks up one
//! candidate token, so that the cache misses of the lookups overlap.

use crate::collections::Span;
use crate::subword::lexicon::Lexicon;
use crate::subword::token::NONE;
use crate::{Job, Result};

pub struct WordPiece {
    unknown_id: u32,
    /// The prefix of the tokens that continue a word, such as `##`.
    continuation_prefix: Vec<u8>,
    max_word_chars: usize,
    /// For each value of [`hash_token_start`], the maximum length in bytes of a token with that
    /// hash, without the continuation prefix. `u16::MAX` means no limit.
    max_token_lengths: Vec<u16>,
}

/// A word that is not completely matched. The offsets are into [`WordPieceScratch::text`].
#[derive(Clone, Copy)]
struct PendingWord {
    start: u32,
    /// The start of the current candidate, without its continuation prefix.
    unmatched_start: u32,
    end: u32,
    /// The index of the word's first slot in the output ids.
    output_start: u32,
}

/// A batch of words, and the scratch space for matching them.
#[derive(Default)]
pub struct WordPieceScratch {
    /// The words, each after padding of the continuation prefix's length. To form a candidate, the
    /// prefix is written over the bytes that are already matched.
    text: Vec<u8>,
    words: Vec<PendingWord>,
    /// The current candidate of each word, and the result of its lookup.
    candidates: Vec<Span>,
    candidate_ids: Vec<u32>,
}

/// Hashes the first three bytes of `text` and `is_continuation` to 15 bits.
fn hash_token_start(text: &[u8], is_continuation: bool) -> usize {
    let get_byte = |index: usize| u32::from(text.get(index).copied().unwrap_or(0));
    let key = get_byte(0) | get_byte(1) << 8 | get_byte(2) << 16 | u32::from(is_continuation) << 24;
    (key.wrapping_mul(0x9e37_79b1) >> 17) as usize
}

impl WordPiece {
    pub fn new(lexicon: &Lexicon, unknown_id: u32, prefix: &str, max_word_chars: usize) -> Self {
        let mut max_token_lengths = vec![2; 1 << 15];
        for token in lexicon.vocabulary.words() {
            let continuation = token.strip_prefix(prefix.as_bytes()).unwrap_or_default();
            for (text, is_continuation) in [(token, false), (continuation, true)] {
                let max_length = &mut max_token_lengths[hash_token_start(text, is_continuation)];
                *max_length = text.len().try_into().unwrap_or(u16::MAX).max(*max_length);
            }
        }
        Self { unknown_id, continuation_prefix: prefix.into(), max_word_chars, max_token_lengths }
    }

    /// Returns an upper bound on the length of a token that `text` starts with.
    #[inline]
    fn bound_token_length(&self, text: &[u8], is_continuation: bool) -> usize {
        match self.max_token_lengths[hash_token_start(text, is_continuation)] {
            u16::MAX => text.len(),
            max_length => text.len().min(max_length.into()),
        }
    }

    /// Adds `word` to the batch in `scratch`, and appends a `NONE` to `ids` for each of its bytes.
    #[inline]
    pub fn push_word(&self, word: &str, scratch: &mut WordPieceScratch, ids: &mut Vec<u32>) {
        let output_start = ids.len();
        ids.resize(output_start + word.len(), NONE);
        if word.len() > self.max_word_chars && word.chars().count() > self.max_word_chars {
            ids[output_start] = self.unknown_id;
        } else if !word.is_empty() {
            let start = scratch.text.len() + self.continuation_prefix.len();
            scratch.text.resize(start, 0);
            scratch.text.extend_from_slice(word.as_bytes());
            let length = self.bound_token_length(word.as_bytes(), false);
            scratch.candidates.push(Span::new(start, length));
            scratch.words.push(PendingWord {
                start: start as u32,
                unmatched_start: start as u32,
                end: (start + word.len()) as u32,
                output_start: output_start as u32,
            });
        }
    }

    /// Matches and drains the batch in `scratch`. The id of each token is written to the slot of its
    /// first byte in `ids`.
    pub fn match_words(
        &self,
        lexicon: &Lexicon,
        scratch: &mut WordPieceScratch,
        ids: &mut [u32],
        job: Option<&Job>,
    ) -> Result<()> {
        let WordPieceScratch { text, words, candidates, candidate_ids } = scratch;
        text.extend_from_slice(&[0; 16]);
        let mut round = 0u64;
        while !words.is_empty() {
            round += 1;
            job.filter(|_| round.is_multiple_of(1024)).map_or(Ok(()), Job::check_cancelled)?;
            candidate_ids.clear();
            lexicon.vocabulary.lookup(text, candidates, NONE, candidate_ids);
            let mut pending_count = 0;
            for (index, &id) in candidate_ids.iter().enumerate() {
                let mut word = words[index];
                let mut candidate = candidates[index];
                let candidate_end = candidate.start + candidate.length;
                let word_ids = &mut ids[word.output_start as usize..];
                candidate.length -= 1;
                if id != NONE && !lexicon.is_special(id) {
                    word_ids[(word.unmatched_start - word.start) as usize] = id;
                    if candidate_end == word.end {
                        continue;
                    }
                    let next_start = candidate_end as usize;
                    let prefix_start = next_start - self.continuation_prefix.len();
                    let length =
                        self.bound_token_length(&text[next_start..word.end as usize], true);
                    text[prefix_start..next_start]
                        .iter_mut()
                        .zip(&self.continuation_prefix)
                        .for_each(|(target, &byte)| *target = byte);
                    word.unmatched_start = candidate_end;
                    candidate = Span::new(prefix_start, next_start - prefix_start + length);
                } else if candidate_end == word.unmatched_start + 1 {
                    word_ids[..(word.end - word.start) as usize].fill(NONE);
                    word_ids[0] = self.unknown_id;
                    continue;
                }
                words[pending_count] = word;
                candidates[pending_count] = candidate;
                pending_count += 1;
            }
            words.truncate(pending_count);
            candidates.truncate(pending_count);
        }
        text.clear();
        Ok(())
    }
}
