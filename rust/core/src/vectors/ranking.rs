//! The top-k words for each of many queries, from blocks of dot products that BLAS computed.
//!
//! A query has a few *terms*, each a row of the block, that are added and subtracted (3CosAdd) or
//! multiplied and divided (3CosMul; Levy and Goldberg 2014). Queries with a common term share its
//! row. Scores are compared with the query's k-th best 16 at a time, so few words are ever sorted.

use fearless_simd::{f32x16, prelude::*};

use crate::collections::Ragged;
use crate::math::simd::{dispatch, level, mask_in_bounds};

/// Keeps 3CosMul from dividing by zero.
const EPSILON: f32 = 1e-6;

#[derive(Clone, Copy)]
pub struct ScoredWord {
    pub score: f32,
    pub word: u32,
}

/// The words that may be in the top k of one query.
struct Candidates {
    words: Vec<ScoredWord>,
    /// The score that a further word must exceed.
    threshold: f32,
}

impl Candidates {
    /// Sorts by descending score and keeps `k` words. Of equal scores, the lower word id is first.
    fn keep_top_k(&mut self, k: usize) {
        self.words.sort_by(|left, right| right.score.total_cmp(&left.score));
        self.words.truncate(k);
        self.threshold = self.words.get(k - 1).map_or(self.threshold, |last| last.score);
    }
}

pub struct Ranking {
    /// For each query, its terms. A term is twice its row, plus 1 if it is subtracted or divides.
    terms: Ragged<u32>,
    /// For each query, the words that must not be in its result.
    excluded: Ragged<u32>,
    candidates: Vec<Candidates>,
    k: usize,
    /// Selects 3CosMul instead of 3CosAdd.
    is_multiplicative: bool,
}

impl Ranking {
    /// `k` must be at least 1.
    pub fn new(
        terms: Ragged<u32>,
        excluded: Ragged<u32>,
        k: usize,
        is_multiplicative: bool,
    ) -> Self {
        let candidates = terms
            .rows()
            .map(|_| Candidates { words: Vec::new(), threshold: f32::NEG_INFINITY })
            .collect();
        Self { terms, excluded, candidates, k, is_multiplicative }
    }

    /// Scores the words from `first_word` on. `products` has a row for each term and a column for
    /// each word. Multiplying a column by its entry in `inverse_norms` gives cosines.
    pub fn add_block(&mut self, products: &[f32], inverse_norms: &[f32], first_word: u32) {
        let word_count = inverse_norms.len();
        let k = self.k;
        dispatch!(level(), simd => {
            let queries = self.terms.rows().zip(self.excluded.rows());
            for (candidates, (terms, excluded)) in self.candidates.iter_mut().zip(queries) {
                for start in (0..word_count).step_by(16) {
                    let scores =
                        score_words(simd, terms, products, inverse_norms, start, self.is_multiplicative);
                    let mut lane_mask = scores.simd_gt(candidates.threshold).to_bitmask()
                        & mask_in_bounds(word_count, start);
                    while lane_mask != 0 {
                        let lane = lane_mask.trailing_zeros() as usize;
                        lane_mask &= lane_mask - 1;
                        let word = first_word + (start + lane) as u32;
                        let entry = ScoredWord { score: scores[lane], word };
                        candidates.words.extend((!excluded.contains(&word)).then_some(entry));
                        if candidates.words.len() >= 2 * k {
                            candidates.keep_top_k(k);
                        }
                    }
                }
            }
        });
    }

    /// Returns the top k words of each query, by descending score.
    pub fn finish(&mut self) -> impl Iterator<Item = &[ScoredWord]> {
        self.candidates.iter_mut().map(|candidates| {
            candidates.keep_top_k(self.k);
            &candidates.words[..]
        })
    }
}

/// Loads 16 values from index `start`, padded with zeros past the end of `values`.
#[inline(always)]
fn load_padded<S: Simd>(simd: S, values: &[f32], start: usize) -> f32x16<S> {
    if let Some(block) = values.get(start..start + 16) {
        return f32x16::from_slice(simd, block);
    }
    let mut padded = [0.0; 16];
    padded[..values.len() - start].copy_from_slice(&values[start..]);
    f32x16::from_slice(simd, &padded)
}

/// Scores the 16 words from column `start` for the query with these `terms`.
#[inline(always)]
fn score_words<S: Simd>(
    simd: S,
    terms: &[u32],
    products: &[f32],
    inverse_norms: &[f32],
    start: usize,
    is_multiplicative: bool,
) -> f32x16<S> {
    let scale = load_padded(simd, inverse_norms, start);
    let one = f32x16::splat(simd, 1.0);
    let mut sum = f32x16::splat(simd, 0.0);
    let (mut numerator, mut denominator) = (one, one);
    for &term in terms {
        let product = load_padded(simd, products, term as usize / 2 * inverse_norms.len() + start);
        match (is_multiplicative, term % 2) {
            (false, 0) => sum += product,
            (false, _) => sum -= product,
            (true, 0) => numerator *= product.mul_add(scale, one) * 0.5,
            (true, _) => denominator *= product.mul_add(scale, one) * 0.5,
        }
    }
    if is_multiplicative { numerator / (denominator + EPSILON) } else { sum * scale }
}
