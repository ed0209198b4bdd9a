//! The storage of a lattice: the label scores of a batch of sequences that share one chain.

use std::ops::Range;
use std::sync::Arc;

use super::chain::{Chain, MAX_LABELS, NO_LABEL};
use super::matrix::LANES;
use crate::collections::Array;
use crate::math::simd::{AlignedF32x16, dispatch, level};
use crate::runtime::{map_ordered, prefetch};
use crate::{Error, Job, Result};

/// The number of steps in one parallel task.
pub(super) const STEPS_PER_TASK: usize = 4096;

#[derive(Clone)]
pub struct Lattice {
    pub chain: Arc<Chain>,
    /// Padded rows of label scores.
    table: Array<f32>,
    /// The row of `table` for each step. With `None`, the table has one row per step.
    row_ids: Option<Array<u32>>,
    /// The index of each sequence's first step, followed by the number of steps.
    pub offsets: Array<usize>,
    /// The total that was subtracted from each sequence's scores for numerical stability.
    score_shifts: Option<Array<f64>>,
    /// The only allowed label of each step, or [`NO_LABEL`] if the step is unconstrained.
    fixed_labels: Option<Array<u32>>,
}

impl Lattice {
    /// `row_ids` must be rows of `table`, and `offsets` must pass [`validate_offsets`].
    pub(in crate::tag) fn new(
        chain: Arc<Chain>,
        table: Array<f32>,
        row_ids: Option<Vec<u32>>,
        offsets: Vec<usize>,
    ) -> Self {
        Self {
            chain,
            table,
            row_ids: row_ids.map(Array::from),
            offsets: offsets.into(),
            score_shifts: None,
            fixed_labels: None,
        }
    }

    /// Concatenates the sequences of one or more `lattices` that the same model built.
    pub(in crate::tag) fn concatenate(lattices: &[Self]) -> Self {
        let mut offsets = vec![0];
        let mut row_ids = Vec::new();
        let mut table = Vec::new();
        for lattice in lattices {
            let first_step = offsets[offsets.len() - 1];
            offsets.extend(lattice.offsets[1..].iter().map(|end| first_step + end));
            match &lattice.row_ids {
                Some(ids) => row_ids.extend_from_slice(ids),
                None => table.extend_from_slice(&lattice.table),
            }
        }
        let first = &lattices[0];
        if first.row_ids.is_some() {
            Self::new(first.chain.clone(), first.table.clone(), Some(row_ids), offsets)
        } else {
            Self::new(first.chain.clone(), table.into(), None, offsets)
        }
    }

    /// Creates a lattice from a row-major matrix of `scores`, with a row per step and a column per
    /// label. Each row's maximum is subtracted before the conversion to `f32`.
    pub fn from_scores<T: Copy + Into<f64> + Sync>(
        chain: Arc<Chain>,
        scores: &[T],
        offsets: Vec<usize>,
        job: &Job,
    ) -> Result<Self> {
        let label_count = chain.label_count;
        let width = chain.row_width();
        validate_offsets(&offsets, scores.len() / label_count)?;
        let mut table = vec![0.0; scores.len() / label_count * width];
        let tasks = scores
            .chunks(STEPS_PER_TASK * label_count)
            .zip(table.chunks_mut(STEPS_PER_TASK * width));
        let step_shifts = map_ordered(job, tasks, |(scores, table)| {
            let mut shifts = Vec::with_capacity(STEPS_PER_TASK);
            for (scores, row) in scores.chunks(label_count).zip(table.chunks_mut(width)) {
                let scores = scores.iter().map(|&score| score.into());
                let (max, is_valid) = scores.clone().fold(
                    (f64::NEG_INFINITY, true),
                    |(max, is_valid), score: f64| {
                        (if score > max { score } else { max }, is_valid & (score < f64::INFINITY))
                    },
                );
                if !is_valid {
                    return Err(Error::invalid(
                        "scores must be finite or minus infinity, not NaN or infinity",
                    ));
                }
                let shift = if max.is_finite() { max } else { 0.0 };
                row.iter_mut()
                    .zip(scores)
                    .for_each(|(output, score)| *output = (score - shift) as f32);
                row[label_count..].fill(f32::NEG_INFINITY);
                shifts.push(shift);
            }
            Ok(shifts)
        })?
        .concat();
        let shifts: Vec<_> = offsets
            .array_windows()
            .map(|&[start, end]| step_shifts[start..end].iter().sum())
            .collect();
        Ok(Self {
            score_shifts: Some(shifts.into()),
            ..Self::new(chain, table.into(), None, offsets)
        })
    }

    /// Returns the lattice in which each step allows only its element of `labels`. [`NO_LABEL`]
    /// adds no constraint.
    pub fn with_fixed_labels(&self, mut labels: Vec<u32>) -> Result<Self> {
        if labels.len() != self.step_count() {
            return Err(Error::invalid(format!(
                "there are {} steps but {} fixed labels",
                self.step_count(),
                labels.len()
            )));
        }
        // Conflicting constraints select an out-of-range label, which forbids every label.
        for (label, &existing) in
            labels.iter_mut().zip(self.fixed_labels.as_deref().unwrap_or_default())
        {
            let is_compatible = *label == existing || (*label).max(existing) == NO_LABEL;
            *label = if is_compatible { (*label).min(existing) } else { MAX_LABELS as u32 };
        }
        Ok(Self { fixed_labels: Some(labels.into()), ..self.clone() })
    }

    pub fn sequence_count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn step_count(&self) -> usize {
        self.offsets[self.sequence_count()]
    }

    pub(in crate::tag) fn step_range(&self, sequence: usize) -> Range<usize> {
        self.offsets[sequence]..self.offsets[sequence + 1]
    }

    pub(super) fn score_shift(&self, sequence: usize) -> f64 {
        self.score_shifts.as_ref().map_or(0.0, |shifts| shifts[sequence])
    }

    /// Returns the row of the score table for `step`.
    #[inline(always)]
    pub(in crate::tag) fn row_id(&self, step: usize) -> usize {
        self.row_ids.as_ref().map_or(step, |row_ids| row_ids[step] as usize)
    }

    /// Replaces `rows` with the kernels' input for `sequence`: its label scores, with the start and
    /// end scores added and the fixed labels applied.
    pub(in crate::tag) fn gather_rows(&self, sequence: usize, rows: &mut Vec<AlignedF32x16>) {
        const PREFETCH_DISTANCE: usize = 24;
        let Chain { label_count, block_count, start, end, .. } = &*self.chain;
        let steps = self.step_range(sequence);
        let table = self.table.as_chunks::<LANES>().0;
        let last_step = self.step_count().saturating_sub(1);
        rows.clear();
        rows.reserve(steps.len() * block_count);
        dispatch!(level(), _ => for step in steps.clone() {
            let row_id = self.row_id(step);
            let prefetch_row_id = self.row_id(last_step.min(step + PREFETCH_DISTANCE));
            for block in 0..*block_count {
                prefetch(table, prefetch_row_id * block_count + block);
                rows.push(AlignedF32x16(table[row_id * block_count + block]));
            }
        });
        let rows = AlignedF32x16::as_floats_mut(rows);
        let width = self.chain.row_width();
        for (boundary_scores, offset) in [(start, 0), (end, rows.len().saturating_sub(width))] {
            rows[offset..].iter_mut().zip(boundary_scores).for_each(|(score, term)| *score += term);
        }
        let fixed_labels = self.fixed_labels.as_ref().map_or(&[][..], |labels| &labels[steps]);
        for (&fixed, row) in
            fixed_labels.iter().zip(rows.chunks_mut(width)).filter(|(fixed, _)| **fixed != NO_LABEL)
        {
            (0..*label_count)
                .filter(|&label| label != fixed as usize)
                .for_each(|label| row[label] = f32::NEG_INFINITY);
        }
    }

    /// Returns the score of `path` in `sequence`, summed in `f64`.
    pub(super) fn score_path(&self, sequence: usize, path: &[u32]) -> f64 {
        let (Some(&first), Some(&last)) = (path.first(), path.last()) else {
            return 0.0;
        };
        if first == NO_LABEL {
            return f64::NEG_INFINITY;
        }
        let chain = &*self.chain;
        let label_scores = self.step_range(sequence).zip(path).map(|(step, &label)| {
            self.table[self.row_id(step) * chain.row_width() + label as usize]
        });
        let transition_scores = path
            .array_windows()
            .map(|&[from, to]| chain.transitions[from as usize * chain.label_count + to as usize]);
        let boundary_score =
            f64::from(chain.start[first as usize]) + f64::from(chain.end[last as usize]);
        self.score_shift(sequence)
            + boundary_score
            + label_scores.map(f64::from).sum::<f64>()
            + transition_scores.map(f64::from).sum::<f64>()
    }
}

pub(in crate::tag) fn validate_offsets(offsets: &[usize], step_count: usize) -> Result<()> {
    if offsets.first() == Some(&0) && offsets.last() == Some(&step_count) && offsets.is_sorted() {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "offsets must increase from 0 to the number of steps, {step_count}"
    )))
}
