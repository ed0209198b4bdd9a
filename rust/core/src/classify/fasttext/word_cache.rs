//! Caches the sum of the subword rows of each word that a thread has seen.
//!
//! A cached word costs one row read instead of about a dozen, and the rows of frequent words are
//! adjacent in memory.

use super::input::InputLayer;
use super::matrix::add_floats;
use crate::collections::{Interner, Ragged, Span};
use crate::runtime::prefetch_slice;
use crate::text::Tokens;

/// The cache is cleared when it exceeds this size.
const MAX_BYTES: usize = 32 << 20;
/// The number of words whose rows are prefetched together.
const WORDS_PER_GROUP: usize = 128;
/// In subword rows.
const PREFETCH_DISTANCE: usize = 32;

pub struct WordSumCache {
    words: Interner,
    /// Row-major, with a row for each of `words`.
    sums: Vec<f32>,
    /// For each of `words`, how many rows count toward the mean.
    row_counts: Vec<u32>,
    // The remaining fields are scratch space.
    word_ids: Vec<u32>,
    /// The input rows of each new word.
    new_rows: Ragged<u32>,
    buckets: Vec<u32>,
    padded: Vec<u8>,
}

impl Default for WordSumCache {
    fn default() -> Self {
        Self {
            words: Interner::with_capacity(1 << 10),
            sums: Vec::new(),
            row_counts: Vec::new(),
            word_ids: Vec::new(),
            new_rows: Ragged::default(),
            buckets: Vec::new(),
            padded: Vec::new(),
        }
    }
}

impl WordSumCache {
    /// Adds the sums of the words at `spans` to `total`, and returns how many rows they count as.
    #[inline(always)]
    pub fn add_words(
        &mut self,
        input: &InputLayer,
        tokens: &Tokens,
        spans: &[Span],
        total: &mut [f32],
    ) -> usize {
        let dim = total.len();
        let mut row_count = 0;
        for spans in spans.chunks(WORDS_PER_GROUP) {
            if self.words.memory_bytes() + size_of_val(&*self.sums) > MAX_BYTES {
                *self = Self::default();
            }
            let Self { words, sums, row_counts, word_ids, new_rows, buckets, padded } = self;
            word_ids.clear();
            words.intern_spans(tokens.text(), spans, word_ids);
            sums.resize(words.word_count() * dim, 0.0);
            for &id in &*word_ids {
                prefetch_slice(&sums[id as usize * dim..][..dim.min(64)]);
            }
            // Each stage handles all the new words, so that their cache misses overlap.
            let new_ids = row_counts.len() as u32..words.word_count() as u32;
            new_ids.clone().for_each(|id| input.words.prefetch_word(words.word(id)));
            new_rows.clear();
            for id in new_ids.clone() {
                let count =
                    input.append_word_rows(words.word(id), &mut new_rows.values, buckets, padded);
                row_counts.push(count as u32);
                new_rows.end_row();
            }
            let mut upcoming_rows = new_rows.values.iter();
            for &row in upcoming_rows.by_ref().take(PREFETCH_DISTANCE) {
                input.matrix.prefetch_row(row);
            }
            let new_sums = sums[new_ids.start as usize * dim..].chunks_mut(dim);
            for (rows, sums) in new_rows.rows().zip(new_sums) {
                for &row in rows {
                    if let Some(&upcoming_row) = upcoming_rows.next() {
                        input.matrix.prefetch_row(upcoming_row);
                    }
                    input.matrix.add_row(row, sums);
                }
            }
            for &id in &*word_ids {
                add_floats(total, bytemuck::cast_slice(&sums[id as usize * dim..][..dim]));
                row_count += row_counts[id as usize] as usize;
            }
        }
        row_count
    }
}
