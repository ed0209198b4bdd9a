//! The Viterbi algorithm, and its extension to the k best paths.
//!
//! The forward pass stores no back-pointers, which would double its cost. It overwrites each score
//! with the best score of a prefix that ends in that label, minus a per-step constant that keeps
//! the values small. The backward pass recomputes each argmax.

use std::collections::BTreeSet;

use fearless_simd::{f32x16, prelude::*};

use super::chain::{CANCELLATION_INTERVAL, Chain, NO_LABEL};
use super::matrix::{LANES, dispatch_tiled, reduce_row};
use crate::math::simd::AlignedF32x16;
use crate::{Job, Result};

/// Returns the lowest label that maximizes `row`, plus `transitions` if there are any.
#[inline(always)]
pub(super) fn find_best_label<S: Simd>(
    simd: S,
    row: &[AlignedF32x16],
    transitions: Option<&[AlignedF32x16]>,
) -> usize {
    let mut maxima = f32x16::splat(simd, f32::NEG_INFINITY);
    for (index, block) in row.iter().enumerate() {
        maxima = maxima.max(if let Some(transitions) = transitions {
            block.load(simd) + transitions[index].load(simd)
        } else {
            block.load(simd)
        });
    }
    let max_score = maxima.reduce_max();
    let mut label = 0;
    for (index, block) in row.iter().enumerate().rev() {
        let scores = if let Some(transitions) = transitions {
            block.load(simd) + transitions[index].load(simd)
        } else {
            block.load(simd)
        };
        let mask = scores.simd_eq(max_score).to_bitmask();
        label = std::hint::select_unpredictable(
            mask == 0,
            label,
            LANES * index + mask.trailing_zeros() as usize,
        );
    }
    label
}

/// A candidate path. It equals the path `parent` after `step`, has `label` at `step`, and has the
/// best prefix before it. The field order is the sort order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Deviation {
    /// The bits of the non-negative `f64` by which its score is below the best path's. They sort
    /// like the number.
    loss_bits: u64,
    parent: usize,
    step: usize,
    label: u32,
}

impl Chain {
    /// Writes the best path of one sequence to `path`, and returns `true`. If there is no valid
    /// path, fills `path` with [`NO_LABEL`] and returns `false`.
    ///
    /// `rows` must include the start and end scores, and is overwritten. Ties select the lower
    /// label.
    pub fn find_best_path(
        &self,
        rows: &mut [AlignedF32x16],
        path: &mut [u32],
        job: &Job,
    ) -> Result<bool> {
        let has_path = path.is_empty()
            || dispatch_tiled!(self.block_count, |simd, TILE, block_count| {
                self.run_viterbi::<_, TILE>(simd, block_count, rows, path, job)
            })?;
        if !has_path {
            path.fill(NO_LABEL);
        }
        Ok(has_path)
    }

    #[inline(always)]
    fn run_viterbi<S: Simd, const TILE: usize>(
        &self,
        simd: S,
        block_count: usize,
        rows: &mut [AlignedF32x16],
        path: &mut [u32],
        job: &Job,
    ) -> Result<bool> {
        let mut steps = rows.chunks_exact_mut(block_count);
        let mut previous = steps.next().expect("the sequence is not empty");
        for (step, row) in (1usize..).zip(steps) {
            // The maximum costs more than the step itself, so only every fourth step subtracts it.
            let shift =
                if step.is_multiple_of(4) { reduce_row::<S, true>(simd, previous) } else { 0.0 };
            if shift == f32::NEG_INFINITY {
                return Ok(false);
            }
            for (tile, scores) in row.as_chunks_mut::<TILE>().0.iter_mut().enumerate() {
                let incoming = self.scores.multiply_tile::<S, TILE, true>(simd, previous, tile);
                for block in 0..TILE {
                    scores[block].store(incoming[block] - shift + scores[block].load(simd));
                }
            }
            if step.is_multiple_of(CANCELLATION_INTERVAL) {
                job.check_cancelled()?;
            }
            previous = row;
        }
        if !reduce_row::<S, true>(simd, previous).is_finite() {
            return Ok(false);
        }
        let mut transitions = None;
        for (row, output) in rows.chunks_exact(block_count).zip(path).rev() {
            let label = find_best_label(simd, row, transitions).min(self.label_count - 1);
            *output = label as u32;
            transitions = Some(&self.incoming_scores[label * block_count..][..block_count]);
        }
        Ok(true)
    }

    /// Returns up to `k` paths, best first. `rows` is as for [`Self::find_best_path`].
    ///
    /// Every path after the first is a [`Deviation`] from an earlier one. The score that its one
    /// suboptimal choice loses is exactly the difference between the two paths' scores.
    pub fn find_k_best_paths(
        &self,
        rows: &mut [AlignedF32x16],
        k: usize,
        job: &Job,
    ) -> Result<Vec<Vec<u32>>> {
        let length = rows.len() / self.block_count;
        let width = self.row_width();
        let mut paths = vec![vec![0; length]];
        if !self.find_best_path(rows, &mut paths[0], job)? {
            return Ok(Vec::new());
        }
        let prefix_scores = AlignedF32x16::as_floats(rows);
        let incoming_scores = AlignedF32x16::as_floats(&self.incoming_scores);
        // Yields the score of each label at `step`, given the label of `path` at the next step.
        let score_labels = |path: &[u32], step: usize| {
            let transitions =
                path.get(step + 1).map(|&next| &incoming_scores[next as usize * width..]);
            let row = prefix_scores[step * width..][..self.label_count].iter().enumerate();
            row.map(move |(label, score)| score + transitions.map_or(0.0, |scores| scores[label]))
        };
        let mut candidates = BTreeSet::<Deviation>::new();
        // The latest path's loss, and the length of its prefix in which children can deviate.
        let mut parent_loss = 0.0;
        let mut prefix_length = length;
        while paths.len() < k {
            let parent = paths.len() - 1;
            let capacity = k - paths.len();
            let path = &paths[parent];
            for step in 0..prefix_length {
                let max_score = score_labels(path, step).fold(f32::NEG_INFINITY, f32::max);
                for (label, score) in (0..).zip(score_labels(path, step)) {
                    let loss_bits = (parent_loss + f64::from(max_score - score)).to_bits();
                    let candidate = Deviation { loss_bits, parent, step, label };
                    let is_competitive = candidates.len() < capacity
                        || candidates.last().is_some_and(|worst| candidate < *worst);
                    if is_competitive && label != path[step] && score.is_finite() {
                        candidates.insert(candidate);
                        if candidates.len() > capacity {
                            candidates.pop_last();
                        }
                    }
                }
                if step.is_multiple_of(CANCELLATION_INTERVAL) {
                    job.check_cancelled()?;
                }
            }
            let Some(deviation) = candidates.pop_first() else { break };
            parent_loss = f64::from_bits(deviation.loss_bits);
            prefix_length = deviation.step;
            let mut path = paths[deviation.parent].clone();
            path[deviation.step] = deviation.label;
            for step in (0..deviation.step).rev() {
                let best = (0..)
                    .zip(score_labels(&path, step))
                    .reduce(|best, next| if next.1 > best.1 { next } else { best });
                path[step] = best.map_or(0, |(label, _)| label);
            }
            paths.push(path);
        }
        Ok(paths)
    }
}
