//! Unit vectors quantized to 8 bits, which prune most words from a single nearest-neighbor query.
//! Such a search is bound by memory bandwidth, and this index is a quarter of the matrix's size.
//!
//! Quantization changes a cosine by at most the norm of the vector's rounding error. A word is
//! pruned only if the upper bound of its cosine is below the lower bounds of `k` other words, so
//! rescoring the candidates gives the exact result.

use fearless_simd::{f32x16, prelude::*};

use crate::math::simd::{dispatch, dot, level};
use crate::runtime::chunk_ranges;

/// The number of words whose values are interleaved.
const BLOCK_WORDS: usize = 64;
/// Covers floating-point rounding, both here and in the exact cosines.
const ROUNDING_TOLERANCE: f32 = 1e-4;

pub struct QuantizedIndex {
    /// For each block of words, a row for each dimension.
    rows: Vec<[i8; BLOCK_WORDS]>,
    /// For each word, the factor from its integers to its unit vector.
    scales: Vec<[f32; BLOCK_WORDS]>,
    /// For each word, the maximum error of its cosines.
    error_bounds: Vec<[f32; BLOCK_WORDS]>,
}

struct Quantization {
    scale: f32,
    error_bound: f32,
}

/// A word with the bounds of its cosine.
struct Candidate {
    word: u32,
    lower_bound: f32,
    upper_bound: f32,
}

/// Writes `vector` to column `lane` of `rows`.
#[inline(always)]
fn quantize_vector(vector: &[f32], rows: &mut [[i8; BLOCK_WORDS]], lane: usize) -> Quantization {
    let norm = dot(vector, vector).sqrt() as f32;
    let max_magnitude_bits = vector.iter().map(|value| value.abs().to_bits()).max().unwrap_or(0);
    let step = f32::from_bits(max_magnitude_bits) / 127.0;
    if !(step.is_normal() && norm.is_normal()) {
        // The vector could have any cosine, so it is never pruned.
        return Quantization { scale: 0.0, error_bound: 2.0 };
    }
    let mut squared_error = 0.0;
    for (value, row) in vector.iter().zip(rows) {
        row[lane] = (value / step).round_ties_even() as i8;
        squared_error += (value / step - f32::from(row[lane])).powi(2);
    }
    Quantization {
        scale: step / norm,
        error_bound: squared_error.sqrt() * step / norm + ROUNDING_TOLERANCE,
    }
}

impl QuantizedIndex {
    pub fn new(matrix: &[f32], dim: usize) -> Self {
        let block_count = matrix.len().div_ceil(dim * BLOCK_WORDS);
        let mut rows = vec![[0; BLOCK_WORDS]; block_count * dim];
        let mut scales = vec![[0.0; BLOCK_WORDS]; block_count];
        let mut error_bounds = vec![[0.0; BLOCK_WORDS]; block_count];
        dispatch!(level(), _ => for (word, vector) in matrix.chunks(dim).enumerate() {
            let (block, lane) = (word / BLOCK_WORDS, word % BLOCK_WORDS);
            let quantization = quantize_vector(vector, &mut rows[block * dim..], lane);
            scales[block][lane] = quantization.scale;
            error_bounds[block][lane] = quantization.error_bound;
        });
        Self { rows, scales, error_bounds }
    }

    /// Returns, in ascending order, the ids below `word_count` that may be among the `k` nearest
    /// neighbors of the unit vector `query`.
    pub fn find_candidates(&self, query: &[f32], k: usize, word_count: usize) -> Vec<u32> {
        let mut candidates = Vec::new();
        let mut threshold = f32::NEG_INFINITY;
        let mut max_candidates = 4 * k;
        let blocks = chunk_ranges(0..word_count, BLOCK_WORDS)
            .zip(self.rows.chunks_exact(query.len()))
            .zip(self.scales.iter().zip(&self.error_bounds));
        dispatch!(level(), simd => for ((words, rows), (scales, error_bounds)) in blocks {
            let mut sums = [f32x16::splat(simd, 0.0); BLOCK_WORDS / 16];
            for (row, &factor) in rows.iter().zip(query) {
                for (sum, bytes) in sums.iter_mut().zip(row.as_chunks::<16>().0) {
                    *sum = f32x16::load_array(simd, bytes.map(f32::from)).mul_add(factor, *sum);
                }
            }
            let sums: [f32; BLOCK_WORDS] = bytemuck::cast(sums.map(SimdBase::to_array));
            let upper_bounds: [f32; BLOCK_WORDS] =
                std::array::from_fn(|lane| sums[lane] * scales[lane] + error_bounds[lane]);
            if upper_bounds.iter().fold(false, |any, &bound| any | (bound >= threshold)) {
                let survivors = words
                    .zip(upper_bounds)
                    .zip(error_bounds)
                    .filter(|((_, upper_bound), _)| *upper_bound >= threshold);
                candidates.extend(survivors.map(|((word, upper_bound), error_bound)| Candidate {
                    word: word as u32,
                    lower_bound: upper_bound - 2.0 * error_bound,
                    upper_bound,
                }));
                if candidates.len() >= max_candidates {
                    threshold = prune_candidates(&mut candidates, k);
                    max_candidates = max_candidates.max(2 * candidates.len());
                }
            }
        });
        if candidates.len() > k {
            prune_candidates(&mut candidates, k);
        }
        candidates.sort_unstable_by_key(|candidate| candidate.word);
        candidates.into_iter().map(|candidate| candidate.word).collect()
    }
}

/// Removes the candidates whose upper bound is below the `k`-th highest lower bound, and returns
/// that lower bound.
#[inline(never)]
fn prune_candidates(candidates: &mut Vec<Candidate>, k: usize) -> f32 {
    let (_, kth_best, _) = candidates.select_nth_unstable_by(k - 1, |left, right| {
        right.lower_bound.total_cmp(&left.lower_bound)
    });
    let threshold = kth_best.lower_bound;
    candidates.retain(|candidate| candidate.upper_bound >= threshold);
    threshold
}
