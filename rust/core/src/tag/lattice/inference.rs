//! Decoding and marginals for all sequences of a lattice, in parallel.

use std::cell::RefCell;
use std::ops::Range;

use super::chain::{Chain, NO_LABEL};
use super::forward_backward::ForwardBackward;
use super::matrix::LANES;
use super::scores::{Lattice, STEPS_PER_TASK};
use super::viterbi::find_best_label;
use crate::math::simd::{AlignedF32x16, dispatch, level};
use crate::runtime::map_ordered;
use crate::{Job, Result};

pub struct ScoredPath {
    pub labels: Vec<u32>,
    pub score: f64,
}

/// The result of an algorithm over all sequences.
pub struct LatticeOutput<T> {
    /// A fixed number of values per step.
    pub step_values: Vec<T>,
    pub sequence_scores: Vec<f64>,
}

/// Buffers that each thread reuses between calls.
#[derive(Default)]
struct InferenceBuffers {
    rows: Vec<AlignedF32x16>,
    forward_backward: ForwardBackward,
}

fn with_buffers<R>(callback: impl FnOnce(&mut InferenceBuffers) -> R) -> R {
    const MAX_RETAINED_BLOCKS: usize = 1 << 14;
    thread_local! {
        static BUFFERS: RefCell<Option<Box<InferenceBuffers>>> = const { RefCell::new(None) };
    }
    // The buffers are moved out, since the job's progress callback can reenter this function.
    let mut buffers = BUFFERS.take().unwrap_or_default();
    let result = callback(&mut buffers);
    BUFFERS.set((buffers.rows.capacity() < MAX_RETAINED_BLOCKS).then_some(buffers));
    result
}

/// A range of sequences, and its part of a [`LatticeOutput`].
struct InferenceTask<'a, T> {
    sequences: Range<usize>,
    step_values: &'a mut [T],
    sequence_scores: &'a mut [f64],
}

impl Lattice {
    /// Partitions the sequences into ranges of about [`STEPS_PER_TASK`] steps.
    fn partition_sequences(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = end;
            end += self.offsets[start..self.sequence_count()]
                .partition_point(|&offset| offset < self.offsets[start] + STEPS_PER_TASK);
            (end > start).then_some(start..end)
        })
    }

    /// Calls `callback` with each sequence's index, buffers that hold its rows, and an output slice
    /// of `values_per_step` values per step. `callback` returns the sequence's score.
    fn map_sequences<T: Send + Clone + Default>(
        &self,
        values_per_step: usize,
        job: &Job,
        callback: impl Fn(usize, &mut InferenceBuffers, &mut [T]) -> Result<f64> + Sync,
    ) -> Result<LatticeOutput<T>> {
        let mut step_values = vec![T::default(); self.step_count() * values_per_step];
        let mut sequence_scores = vec![0.0; self.sequence_count()];
        let mut remaining_values = &mut step_values[..];
        let mut remaining_scores = &mut sequence_scores[..];
        let tasks = self.partition_sequences().map_while(|sequences| {
            let step_count = self.offsets[sequences.end] - self.offsets[sequences.start];
            Some(InferenceTask {
                step_values: remaining_values.split_off_mut(..step_count * values_per_step)?,
                sequence_scores: remaining_scores.split_off_mut(..sequences.len())?,
                sequences,
            })
        });
        let run_task =
            |InferenceTask { sequences, mut step_values, sequence_scores }: InferenceTask<T>| {
                with_buffers(|buffers| {
                    for (sequence, score) in sequences.zip(sequence_scores) {
                        self.gather_rows(sequence, &mut buffers.rows);
                        let value_count = self.step_range(sequence).len() * values_per_step;
                        let output = step_values.split_off_mut(..value_count).unwrap_or_default();
                        *score = callback(sequence, buffers, output)?;
                    }
                    Ok(())
                })
            };
        // A small lattice stays on the calling thread: a tagger's batch is already a parallel task.
        if self.step_count() <= 2 * STEPS_PER_TASK {
            tasks.into_iter().try_for_each(run_task)?;
        } else {
            drop(map_ordered(job, tasks, run_task)?);
        }
        Ok(LatticeOutput { step_values, sequence_scores })
    }

    /// Returns the best path of each sequence. Its score is 0 unless `with_scores` is set.
    pub fn decode_viterbi(&self, with_scores: bool, job: &Job) -> Result<LatticeOutput<u32>> {
        self.map_sequences(1, job, |sequence, buffers, path| {
            self.chain.find_best_path(&mut buffers.rows, path, job)?;
            Ok(if with_scores { self.score_path(sequence, path) } else { 0.0 })
        })
    }

    /// Returns up to `k` paths for each sequence, by descending score.
    pub fn decode_k_best(&self, k: usize, job: &Job) -> Result<Vec<Vec<ScoredPath>>> {
        let results = map_ordered(job, self.partition_sequences(), |sequences| {
            let mut rows = Vec::new();
            let decode_sequence = |sequence| {
                self.gather_rows(sequence, &mut rows);
                let add_score = |labels: Vec<u32>| ScoredPath {
                    score: self.score_path(sequence, &labels),
                    labels,
                };
                let mut paths: Vec<_> = self
                    .chain
                    .find_k_best_paths(&mut rows, k, job)?
                    .into_iter()
                    .map(add_score)
                    .collect();
                paths.sort_by(|left, right| right.score.total_cmp(&left.score));
                Ok(paths)
            };
            sequences.map(decode_sequence).collect::<Result<Vec<_>>>()
        })?;
        Ok(results.into_iter().flatten().collect())
    }

    /// Returns each sequence's log-partition, and if `with_marginals` is set, the probability of
    /// each label at each step.
    pub fn run_forward_backward(
        &self,
        with_marginals: bool,
        job: &Job,
    ) -> Result<LatticeOutput<f32>> {
        let Chain { label_count, block_count, .. } = *self.chain;
        let values_per_step = if with_marginals { label_count } else { 0 };
        self.map_sequences(values_per_step, job, |sequence, buffers, output| {
            let (log_partition, marginals) =
                buffers.forward_backward.run(&self.chain, &buffers.rows, job)?;
            let rows = marginals.chunks_exact(block_count).take(output.len() / label_count);
            dispatch!(level(), _ => for (step, row) in rows.enumerate() {
                // Full blocks copy faster, and the next row overwrites the padding.
                let tail = &mut output[step * label_count..];
                if tail.len() >= block_count * LANES {
                    for (chunk, block) in tail.as_chunks_mut().0.iter_mut().zip(row) {
                        *chunk = block.0;
                    }
                } else {
                    let row = AlignedF32x16::as_floats(row);
                    tail[..label_count].copy_from_slice(&row[..label_count]);
                }
            });
            Ok(log_partition + self.score_shift(sequence))
        })
    }

    /// Returns the label with the highest marginal at each step, and each sequence's log-partition.
    pub fn decode_posterior(&self, job: &Job) -> Result<LatticeOutput<u32>> {
        self.map_sequences(1, job, |sequence, buffers, path| {
            let (log_partition, marginals) =
                buffers.forward_backward.run(&self.chain, &buffers.rows, job)?;
            let rows = marginals.chunks_exact(self.chain.block_count);
            dispatch!(level(), simd => for (label, row) in path.iter_mut().zip(rows) {
                let best = find_best_label(simd, row, None).min(self.chain.label_count - 1);
                *label = if log_partition.is_finite() { best as u32 } else { NO_LABEL };
            });
            Ok(log_partition + self.score_shift(sequence))
        })
    }
}
