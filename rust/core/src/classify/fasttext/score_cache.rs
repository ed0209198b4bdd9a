//! Caches the label scores of each input row, for a model with far fewer labels than dimensions,
//! such as a quality filter.
//!
//! The scores of a mean of rows are the mean of the rows' scores. Those take a few bytes where a
//! row takes hundreds, so most stay in the CPU cache. They are computed on first use, so the other
//! rows of a mapped file are never read.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::matrix::WeightMatrix;
use crate::math::simd::dot;
use crate::runtime::prefetch;

const MAX_LABELS: usize = 8;
/// The number of rows whose scores are prefetched together.
const ROWS_PER_GROUP: usize = 64;

pub struct RowScoreCache {
    /// Rows x labels, as `f32` bits. 0 means not computed yet, so a zero score is stored as -0.0.
    score_bits: Vec<AtomicU32>,
}

impl RowScoreCache {
    /// Returns `None` unless the cache would be much smaller than `input`.
    pub fn new(input: &WeightMatrix, label_count: usize) -> Option<Self> {
        let is_worthwhile = label_count <= MAX_LABELS && 12 * label_count <= input.dim;
        is_worthwhile
            .then(|| Self { score_bits: bytemuck::zeroed_vec(input.row_count * label_count) })
    }

    /// Sets `scores` to the sum of the scores of `rows`, divided by `divisor`. `output_weights` has
    /// a row for each label, and `buffer` is scratch space.
    #[inline(always)]
    pub fn compute_mean_scores(
        &self,
        input: &WeightMatrix,
        output_weights: &[f32],
        rows: &[u32],
        divisor: usize,
        buffer: &mut Vec<f32>,
        scores: &mut [f32],
    ) {
        let label_count = scores.len();
        let mut sums = [0.0f64; MAX_LABELS];
        let get_slots = |row: u32| &self.score_bits[row as usize * label_count..][..label_count];
        let is_missing = |row: u32| get_slots(row).iter().any(|slot| slot.load(Relaxed) == 0);
        for group in rows.chunks(ROWS_PER_GROUP) {
            for &row in group {
                prefetch(&self.score_bits, row as usize * label_count);
            }
            group.iter().filter(|&&row| is_missing(row)).for_each(|&row| input.prefetch_row(row));
            for &row in group {
                if is_missing(row) {
                    buffer.clear();
                    buffer.resize(input.dim, 0.0);
                    input.add_row(row, buffer);
                    for (slot, weights) in
                        get_slots(row).iter().zip(output_weights.chunks(input.dim))
                    {
                        let bits = (dot(buffer, weights) as f32).to_bits();
                        slot.store(if bits == 0 { (-0.0f32).to_bits() } else { bits }, Relaxed);
                    }
                }
                for (sum, slot) in sums.iter_mut().zip(get_slots(row)) {
                    *sum += f64::from(f32::from_bits(slot.load(Relaxed)));
                }
            }
        }
        for (score, sum) in scores.iter_mut().zip(sums) {
            *score = (sum / divisor.max(1) as f64) as f32;
        }
    }
}
