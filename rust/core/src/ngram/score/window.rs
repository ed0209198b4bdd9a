//! The kernel that scores a window of word ids with a trie.
//!
//! A window is scored one order at a time. Every n-gram that matches becomes the context of one
//! lookup in the next order. The lookups of an order are independent, so their cache misses
//! overlap, even within one sentence. The back-off weight of each matched context is added to a
//! token's score, and the probability of each matched n-gram replaces that score. Everything except
//! reading the rows is vectorized across the tokens.

use std::hint::select_unpredictable;

use bytemuck::Zeroable;
use fearless_simd::{f32x16, prelude::*, u32x16};

use super::results::TokenScore;
use crate::math::simd::{Simd, decode_bit_positions};
use crate::ngram::model::MODEL_TOP_STRIDE;
use crate::ngram::trie::{END_CELL, LevelRows, MISSING, Probe, RowMatch, STRIDE, Trie};
use crate::ngram::vocabulary::{NO_CONTEXT, START, UNKNOWN};
use crate::runtime::prefetch;

/// The number of tokens that are scored together. Their columns fit in the L1 cache.
pub const WINDOW_TOKENS: usize = 512;
const LANES: usize = 16;
/// The number of lookups between a prefetch and the read of its rows.
const PREFETCH_DISTANCE: usize = 24;

/// One number for each token of a window, padded so that a vector can extend past the last token.
type Column = [u32; WINDOW_TOKENS + LANES];

/// The result of the last lookup for each token. It is stored at the position of the next token,
/// whose context it is.
#[derive(Zeroable)]
struct MatchColumns {
    /// The order of the n-gram, or 0 if it is not in the trie.
    orders: Column,
    probability_bits: Column,
    backoff_bits: Column,
    children_starts: Column,
    children_ends: Column,
}

impl MatchColumns {
    #[inline(always)]
    fn set_match(&mut self, position: usize, order: u32, row: RowMatch) {
        let next = position + 1;
        self.orders[next] = select_unpredictable(row.slot == MISSING, 0, order);
        [self.probability_bits[next], self.backoff_bits[next]] = row.values;
        self.children_starts[next] = row.children_start;
        self.children_ends[next] = row.children_end;
    }
}

#[derive(Zeroable)]
pub struct TrieWindow {
    ids: Column,
    matches: MatchColumns,
    /// The current log10 probability of each token.
    score_bits: Column,
    /// The order of the longest n-gram that has matched for each token.
    orders: Column,
    /// The predicted first slot of each token's lookup.
    window_starts: Column,
    /// The positions of the tokens that need a lookup in the next order.
    lookup_positions: Column,
}

#[inline(always)]
fn load_lanes<S: Simd>(simd: S, column: &Column, position: usize) -> u32x16<S> {
    u32x16::from_slice(simd, &column[position..position + LANES])
}

/// Positions are always below `WINDOW_TOKENS`. Reducing them modulo that size removes bounds
/// checks.
impl TrieWindow {
    #[inline(always)]
    pub fn score_ids<S: Simd>(&mut self, simd: S, trie: &Trie, has_suffixes: bool, ids: &[u32]) {
        let unigrams = trie.rows(0);
        for &id in ids {
            prefetch(unigrams.cells, (id as usize * unigrams.stride).wrapping_sub(1));
            prefetch(unigrams.cells, id as usize * unigrams.stride + END_CELL);
        }
        for (position, &id) in ids.iter().enumerate().take(WINDOW_TOKENS) {
            self.ids[position] = id;
            self.matches.set_match(position, 1, unigrams.get_row(id));
        }
        self.ids[ids.len()..][..LANES].fill(NO_CONTEXT);
        // Each branch below is compiled with a constant stride.
        let make_rows = |depth: usize, stride| {
            LevelRows::new(&trie.levels[depth].cells, stride, trie.slot_predictor)
        };
        for order in 1..trie.order() {
            if order + 1 == trie.order() {
                let rows = make_rows(order, MODEL_TOP_STRIDE);
                self.extend_matches(simd, ids.len(), order as u32, has_suffixes, rows);
            } else {
                let rows = make_rows(order, STRIDE);
                self.extend_matches(simd, ids.len(), order as u32, has_suffixes, rows);
            }
        }
        for position in (0..ids.len()).step_by(LANES) {
            self.apply_matches(simd, position % WINDOW_TOKENS, trie.order() as u32)
                .store_slice(&mut self.score_bits[position..position + LANES]);
        }
    }

    /// Appends the results for `ids`, except for the first `skip_count`, to `scores`.
    #[inline(always)]
    pub fn append_scores(&self, ids: &[u32], skip_count: usize, scores: &mut Vec<TokenScore>) {
        let results = ids.iter().zip(&self.score_bits).zip(&self.orders).skip(skip_count);
        scores.extend(results.map(|((&id, &score_bits), &order)| TokenScore {
            log10: f32::from_bits(score_bits),
            order: order as u8,
            unknown: id == UNKNOWN,
        }));
    }

    /// Returns the scores of one vector of tokens from `position`, where each n-gram of `order`
    /// that matched replaces the previous score. It also updates `orders`.
    #[inline(always)]
    fn apply_matches<S: Simd>(&mut self, simd: S, position: usize, order: u32) -> u32x16<S> {
        let is_match = load_lanes(simd, &self.matches.orders, position + 1).simd_eq(order);
        let orders =
            is_match.select(u32x16::splat(simd, order), load_lanes(simd, &self.orders, position));
        orders.store_slice(&mut self.orders[position..position + LANES]);
        is_match.select(
            load_lanes(simd, &self.matches.probability_bits, position + 1),
            load_lanes(simd, &self.score_bits, position),
        )
    }

    /// Extends the matched n-grams of `order` by one word. `rows` are those of the next order.
    #[inline(always)]
    fn extend_matches<S: Simd>(
        &mut self,
        simd: S,
        token_count: usize,
        order: u32,
        has_suffixes: bool,
        rows: LevelRows,
    ) {
        let mut lookup_count = 0;
        for position in (0..token_count).step_by(LANES).map(|position| position % WINDOW_TOKENS) {
            let scores: f32x16<S> = self.apply_matches(simd, position, order).bitcast();
            let Self { ids, matches, .. } = self;
            let has_context = load_lanes(simd, &matches.orders, position).simd_eq(order);
            let backoffs: f32x16<S> = load_lanes(simd, &matches.backoff_bits, position).bitcast();
            let scores: u32x16<S> = has_context.select(scores + backoffs, scores).bitcast();
            scores.store_slice(&mut self.score_bits[position..position + LANES]);
            let words = load_lanes(simd, ids, position);
            let starts = load_lanes(simd, &matches.children_starts, position);
            let ends = load_lanes(simd, &matches.children_ends, position);
            let mut needs_lookup = has_context
                & starts.simd_lt(ends)
                & !(words.simd_eq(START) | words.simd_eq(NO_CONTEXT));
            if has_suffixes {
                needs_lookup &= load_lanes(simd, &matches.orders, position + 1).simd_eq(order);
            }
            let (starts, ends) = (starts.to_array(), ends.to_array());
            let words = words.to_array();
            let window_starts = &mut self.window_starts[position..position + LANES];
            for (lane, window_start) in window_starts.iter_mut().enumerate() {
                let probe = Probe { start: starts[lane], end: ends[lane], word: words[lane] };
                *window_start = rows.predict_window(probe);
            }
            let mask_bytes = (needs_lookup.to_bitmask() as u16).to_le_bytes();
            for (mask, position) in mask_bytes.into_iter().zip([position, position + 8]) {
                self.lookup_positions[lookup_count % WINDOW_TOKENS..][..8]
                    .copy_from_slice(&decode_bit_positions(mask, position as u32));
                lookup_count += mask.count_ones() as usize;
            }
        }
        // The lookups run backward, because each result overwrites the context of the next token.
        let Self { ids, matches, window_starts, lookup_positions, .. } = self;
        let positions = lookup_positions[..lookup_count].iter().rev();
        let positions = positions.map(|&position| position as usize % WINDOW_TOKENS);
        let mut upcoming = positions.clone();
        upcoming
            .by_ref()
            .take(PREFETCH_DISTANCE)
            .for_each(|position| rows.prefetch_window(window_starts[position]));
        for position in positions {
            if let Some(upcoming_position) = upcoming.next() {
                rows.prefetch_window(window_starts[upcoming_position]);
            }
            let probe = Probe {
                start: matches.children_starts[position],
                end: matches.children_ends[position],
                word: ids[position],
            };
            let row = rows.find_row(simd, probe, window_starts[position]);
            matches.set_match(position, order + 1, row);
        }
    }
}
