//! The start, transition and end scores of a linear-chain model, in the layouts of the kernels.

use super::matrix::{LANES, TiledMatrix};
use crate::math::simd::AlignedF32x16;

pub const MAX_LABELS: usize = 4096;
/// The label of every step of a sequence that has no valid path, and of an unconstrained step.
pub const NO_LABEL: u32 = u32::MAX;
/// A factor whose logarithm is below this value is treated as zero.
pub(super) const MIN_LOG_FACTOR: f32 = -40.0;
/// The number of steps between checks for cancellation.
pub(super) const CANCELLATION_INTERVAL: usize = 512;

/// The log scores for starting with a label, for each transition, and for ending with a label.
pub struct Chain {
    pub label_count: usize,
    /// The number of blocks in a padded row.
    pub block_count: usize,
    pub start: Vec<f32>,
    pub end: Vec<f32>,
    /// A row-major matrix, indexed by the source label and then the destination label.
    pub transitions: Vec<f32>,
    /// The largest finite transition score. It is subtracted from the scores in all fields below.
    pub(super) max_transition: f32,
    pub(super) scores: TiledMatrix,
    /// A padded row per destination label, with the scores of the transitions into it.
    pub(super) incoming_scores: Vec<AlignedF32x16>,
    /// The exponentials of the scores: row-major, tiled, and transposed and tiled.
    pub(super) factors: Vec<f32>,
    pub(super) forward_factors: TiledMatrix,
    pub(super) backward_factors: TiledMatrix,
}

impl Chain {
    /// `start` and `end` must have one score for each of 1 to [`MAX_LABELS`] labels.
    pub fn new(start: Vec<f32>, transitions: Vec<f32>, end: Vec<f32>) -> Self {
        let label_count = start.len();
        let block_count = label_count.div_ceil(LANES);
        let max_transition = transitions
            .iter()
            .copied()
            .filter(|score| score.is_finite())
            .reduce(f32::max)
            .unwrap_or(0.0);
        let get_score =
            |from: usize, to: usize| transitions[from * label_count + to] - max_transition;
        let to_factor = |&score: &f32| {
            let score = score - max_transition;
            if score > MIN_LOG_FACTOR { score.exp() } else { 0.0 }
        };
        let factors: Vec<_> = transitions.iter().map(to_factor).collect();
        let mut incoming_scores =
            vec![AlignedF32x16([f32::NEG_INFINITY; LANES]); label_count * block_count];
        for (to, row) in incoming_scores.chunks_mut(block_count).enumerate() {
            for from in 0..label_count {
                AlignedF32x16::as_floats_mut(row)[from] = get_score(from, to);
            }
        }
        Self {
            scores: TiledMatrix::new(label_count, f32::NEG_INFINITY, get_score),
            forward_factors: TiledMatrix::new(label_count, 0.0, |from, to| {
                factors[from * label_count + to]
            }),
            backward_factors: TiledMatrix::new(label_count, 0.0, |to, from| {
                factors[from * label_count + to]
            }),
            label_count,
            block_count,
            start,
            end,
            transitions,
            max_transition,
            incoming_scores,
            factors,
        }
    }

    /// Creates a chain whose start and end scores are zero.
    pub fn from_transitions(label_count: usize, transitions: Vec<f32>) -> Self {
        Self::new(vec![0.0; label_count], transitions, vec![0.0; label_count])
    }

    /// Updates a transition score only in the fields that [`Self::find_best_path`] reads.
    pub fn set_viterbi_transition(&mut self, from: usize, to: usize, score: f32) {
        let score = score - self.max_transition;
        self.scores.set(from, to, score);
        AlignedF32x16::as_floats_mut(&mut self.incoming_scores[to * self.block_count..])[from] =
            score;
    }

    /// Returns `transitions[index]` with the rounding that forward-backward applies to it. If a
    /// loss scored the gold path with the exact value, the rounding error times the corpus size
    /// would appear as noise in the loss.
    pub fn rounded_transition(&self, index: usize) -> f64 {
        match self.factors[index] {
            0.0 => self.transitions[index].into(),
            factor => f64::from(factor).ln() + f64::from(self.max_transition),
        }
    }

    /// Returns the number of floats in a padded row.
    pub fn row_width(&self) -> usize {
        LANES * self.block_count
    }

    /// Returns a row of zero scores. Its padding is negative infinity, as the kernels require.
    pub fn make_zero_row(&self) -> Vec<AlignedF32x16> {
        let mut row = vec![AlignedF32x16([f32::NEG_INFINITY; LANES]); self.block_count];
        AlignedF32x16::as_floats_mut(&mut row)[..self.label_count].fill(0.0);
        row
    }
}
