//! Numerically stable softmax of one row, in place. The maximum score is subtracted first.

use fearless_simd::{f32x16, prelude::*};

use super::simd::exp;
use super::simd::slices::{load_padded, scale_row, store, vector_offsets};

/// The normalizer of a row: the log of the sum of its exponentials is `max_score + sum.ln()`.
pub struct Normalizer {
    pub max_score: f32,
    pub sum: f32,
}

/// Replaces each score in `row` by `exp((score - max_score) * scale)`.
#[inline(always)]
pub fn exponentiate_row<S: Simd>(simd: S, row: &mut [f32], scale: f32) -> Normalizer {
    let mut maxima = f32x16::splat(simd, f32::MIN);
    let mut sums = f32x16::splat(simd, 0.0);
    for offset in vector_offsets(row.len()) {
        maxima = maxima.max(load_padded(simd, row, offset, f32::MIN));
    }
    let max_score = maxima.reduce_max();
    for offset in vector_offsets(row.len()) {
        let weights = exp((load_padded(simd, row, offset, f32::MIN) - max_score) * scale);
        store(row, offset, weights);
        sums += weights;
    }
    Normalizer { max_score, sum: sums.reduce_sum() }
}

/// Replaces `row` by the softmax of `row * scale`.
#[inline(always)]
pub fn softmax<S: Simd>(simd: S, row: &mut [f32], scale: f32) {
    let sum = exponentiate_row(simd, row, scale).sum;
    scale_row(simd, row, sum.recip());
}
