//! The forward-backward algorithm: the log-partition, label marginals and expected transitions.
//!
//! Both recursions multiply `f32` factors, with separate scaling. They are interleaved in one loop,
//! so that each hides the other's latency. A small floor is added to every value to bound whatever
//! underflowed. The dot product of the forward and backward rows of a step shows whether the floors
//! contributed significant probability mass. If they did, the sequence is recomputed in `f64` log
//! space.

use fearless_simd::{f32x16, prelude::*};

use super::chain::{CANCELLATION_INTERVAL, Chain, MIN_LOG_FACTOR};
use super::matrix::{LANES, dispatch_tiled, reduce_row};
use crate::math::simd::{AlignedF32x16, exp};
use crate::runtime::chunk_ranges;
use crate::{Job, Result};

/// Greater than `exp(MIN_LOG_FACTOR)`, and so than any factor that is treated as zero.
const FLOOR: f32 = 5e-18;
/// A step whose forward and backward rows have a smaller dot product triggers the log-space pass.
const MIN_NORMALIZER: f32 = 1e-9;
/// The number of steps over which transitions are summed in `f32` before they are added in `f64`.
const FLUSH_INTERVAL: usize = 1024;

/// Reusable buffers, and the expected transition counts of the sequences that were processed.
#[derive(Default)]
pub struct ForwardBackward {
    /// The exponentials of the label scores; later, the multipliers for counting transitions.
    factors: Vec<AlignedF32x16>,
    forward: Vec<AlignedF32x16>,
    /// The backward rows, which are then overwritten with the marginals.
    backward: Vec<AlignedF32x16>,
    /// The sum of each forward row.
    forward_sums: Vec<f32>,
    /// The expected transitions since the last flush, not yet multiplied by the chain's factors.
    pending_counts: Vec<AlignedF32x16>,
    pending_step_count: usize,
    /// Empty unless transitions are counted.
    transition_counts: Vec<f64>,
}

impl ForwardBackward {
    /// Creates an instance that also accumulates the expected transition counts.
    pub fn with_transition_counts(chain: &Chain) -> Self {
        Self {
            pending_counts: vec![
                AlignedF32x16([0.0; LANES]);
                chain.label_count.next_multiple_of(4) * chain.block_count
            ],
            transition_counts: vec![0.0; chain.label_count * chain.label_count],
            ..Self::default()
        }
    }

    /// Returns the log-partition of one sequence, and a padded row of marginals per step.
    ///
    /// `rows` must include the start and end scores. A sequence without a valid path has a
    /// log-partition of negative infinity, and marginals of zero.
    pub fn run(
        &mut self,
        chain: &Chain,
        rows: &[AlignedF32x16],
        job: &Job,
    ) -> Result<(f64, &[AlignedF32x16])> {
        if rows.is_empty() {
            return Ok((0.0, &[]));
        }
        let buffer_length = rows.len() + 2 * chain.block_count;
        if self.factors.len() < buffer_length {
            for buffer in [&mut self.factors, &mut self.forward, &mut self.backward] {
                buffer.resize(buffer_length, AlignedF32x16([0.0; LANES]));
            }
        }
        self.forward_sums.resize(rows.len() / chain.block_count, 0.0);
        let scaled_result = dispatch_tiled!(chain.block_count, |simd, TILE, block_count| {
            self.run_scaled::<_, TILE>(simd, chain, block_count, rows, job)
        })?;
        let log_partition = match scaled_result {
            Some(log_partition) => log_partition,
            None => self.run_in_log_space(chain, AlignedF32x16::as_floats(rows), job)?,
        };
        Ok((log_partition, &self.backward[..rows.len()]))
    }

    /// Returns the expected count of each transition, in the layout of `chain.transitions`.
    pub fn into_transition_counts(mut self, chain: &Chain) -> Vec<f64> {
        self.flush_pending_counts(chain);
        self.transition_counts
    }

    fn flush_pending_counts(&mut self, chain: &Chain) {
        let rows = self
            .transition_counts
            .chunks_mut(chain.label_count)
            .zip(chain.factors.chunks(chain.label_count));
        let pending_rows = AlignedF32x16::as_floats(&self.pending_counts).chunks(chain.row_width());
        for ((totals, factors), pending_row) in rows.zip(pending_rows) {
            for ((total, &factor), &pending) in totals.iter_mut().zip(factors).zip(pending_row) {
                *total += f64::from(factor) * f64::from(pending);
            }
        }
        AlignedF32x16::as_floats_mut(&mut self.pending_counts).fill(0.0);
        self.pending_step_count = 0;
    }

    /// Returns the log-partition, or `None` if underflow may have affected the result.
    #[inline(always)]
    fn run_scaled<S: Simd, const TILE: usize>(
        &mut self,
        simd: S,
        chain: &Chain,
        block_count: usize,
        rows: &[AlignedF32x16],
        job: &Job,
    ) -> Result<Option<f64>> {
        let length = rows.len() / block_count;
        let zero = f32x16::splat(simd, 0.0);
        let factors = &mut self.factors[..rows.len()];
        let sums = &mut self.forward_sums[..length];
        let mut log_partition = f64::from(chain.max_transition) * (length - 1) as f64;
        for (row, factors) in
            rows.chunks_exact(block_count).zip(factors.chunks_exact_mut(block_count))
        {
            let max_score = reduce_row::<S, true>(simd, row);
            log_partition += f64::from(max_score);
            for (scores, factors) in row.iter().zip(factors) {
                let scores = scores.load(simd) - max_score;
                factors.store(scores.simd_gt(MIN_LOG_FACTOR).select(exp(scores), zero));
            }
        }

        // A forward row includes the factors of its step, and a backward row does not. `message` is
        // the latest backward row multiplied by those factors.
        let forward = &mut self.forward[..rows.len()];
        let (backward, messages) =
            self.backward[..rows.len() + 2 * block_count].split_at_mut(rows.len());
        let (mut message, mut next_message) = messages.split_at_mut(block_count);
        for block in 0..block_count {
            let last = rows.len() - block_count + block;
            forward[block].store(factors[block].load(simd) + FLOOR);
            message[block].store(factors[last].load(simd) + FLOOR);
            backward[last].store(f32x16::splat(simd, 1.0));
        }
        for step in 1..length {
            let (previous_row, forward_row) =
                forward[(step - 1) * block_count..][..2 * block_count].split_at_mut(block_count);
            let forward_factors = &factors[step * block_count..][..block_count];
            let backward_offset = (length - 1 - step) * block_count;
            let backward_row = &mut backward[backward_offset..][..block_count];
            let backward_factors = &factors[backward_offset..][..block_count];
            sums[step - 1] = reduce_row::<S, false>(simd, previous_row);
            let forward_scale = 1.0 / sums[step - 1];
            let backward_scale = 1.0 / reduce_row::<S, false>(simd, message);
            for tile in 0..block_count / TILE {
                let incoming =
                    chain.forward_factors.multiply_tile::<S, TILE, false>(simd, previous_row, tile);
                let outgoing =
                    chain.backward_factors.multiply_tile::<S, TILE, false>(simd, message, tile);
                for block in 0..TILE {
                    let index = tile * TILE + block;
                    let outgoing = outgoing[block] * backward_scale;
                    let incoming = incoming[block] * forward_scale;
                    forward_row[index]
                        .store(incoming.mul_add(forward_factors[index].load(simd), FLOOR));
                    next_message[index]
                        .store(outgoing.mul_add(backward_factors[index].load(simd), FLOOR));
                    backward_row[index].store(outgoing);
                }
            }
            std::mem::swap(&mut message, &mut next_message);
            if step.is_multiple_of(CANCELLATION_INTERVAL) {
                job.check_cancelled()?;
            }
        }
        sums[length - 1] = reduce_row::<S, false>(simd, &forward[rows.len() - block_count..]);

        // Normalize the product of each step's forward and backward rows to get its marginals.
        let mut previous_sum = 1.0;
        let steps = forward.chunks_exact(block_count).zip(backward.chunks_exact_mut(block_count));
        for ((forward, backward), (factors, &sum)) in
            steps.zip(factors.chunks_exact_mut(block_count).zip(&*sums))
        {
            let mut products = zero;
            for block in 0..block_count {
                products = (forward[block].load(simd) - FLOOR)
                    .mul_add(backward[block].load(simd), products);
            }
            let normalizer = products.reduce_sum();
            if normalizer.is_nan() || normalizer < MIN_NORMALIZER {
                return Ok(None);
            }
            for block in 0..block_count {
                let scaled_backward = backward[block].load(simd) * (1.0 / normalizer);
                // The multiplier of the previous forward row, for the transitions into this step.
                let multiplier = factors[block].load(simd) * scaled_backward * (1.0 / previous_sum);
                factors[block].store(multiplier);
                backward[block].store((forward[block].load(simd) - FLOOR) * scaled_backward);
            }
            previous_sum = sum;
        }
        for sums in sums.chunks(32) {
            log_partition += sums.iter().map(|&sum| f64::from(sum)).product::<f64>().ln();
        }
        if !self.transition_counts.is_empty() {
            self.count_transitions::<S, TILE>(simd, chain, block_count, length);
        }
        Ok(Some(log_partition))
    }

    /// Adds the outer product of each forward row and the next step's multipliers to
    /// `pending_counts`, four source labels at a time.
    #[inline(always)]
    fn count_transitions<S: Simd, const TILE: usize>(
        &mut self,
        simd: S,
        chain: &Chain,
        block_count: usize,
        length: usize,
    ) {
        for steps in chunk_ranges(0..length - 1, FLUSH_INTERVAL) {
            let forward = &self.forward[steps.start * block_count..steps.end * block_count];
            let multipliers = &self.factors[(steps.start + 1) * block_count..];
            for (row_group, counts) in
                self.pending_counts.chunks_exact_mut(4 * block_count).enumerate()
            {
                for tile in 0..block_count / TILE {
                    let mut sums = [[f32x16::splat(simd, 0.0); TILE]; 4];
                    for (from, to) in
                        forward.chunks_exact(block_count).zip(multipliers.chunks_exact(block_count))
                    {
                        let from = AlignedF32x16::as_floats(from).as_chunks::<4>().0[row_group];
                        let to = &to[tile * TILE..][..TILE];
                        for row in 0..4 {
                            for block in 0..TILE {
                                sums[row][block] =
                                    to[block].load(simd).mul_add(from[row], sums[row][block]);
                            }
                        }
                    }
                    for (row, sums) in counts.chunks_exact_mut(block_count).zip(sums) {
                        for (block, sum) in row[tile * TILE..].iter_mut().zip(sums) {
                            block.store(block.load(simd) + sum);
                        }
                    }
                }
            }
            self.pending_step_count += steps.len();
            if self.pending_step_count >= FLUSH_INTERVAL {
                self.flush_pending_counts(chain);
            }
        }
    }

    /// The scalar fallback of [`Self::run_scaled`], which does not underflow.
    #[cold]
    fn run_in_log_space(&mut self, chain: &Chain, rows: &[f32], job: &Job) -> Result<f64> {
        let label_count = chain.label_count;
        let width = chain.row_width();
        let get_transition =
            |from: usize, to: usize| f64::from(chain.transitions[from * label_count + to]);
        let marginals = &mut AlignedF32x16::as_floats_mut(&mut self.backward)[..rows.len()];
        marginals.fill(0.0);
        // Each forward row is normalized, so that long sequences lose no precision.
        let mut forward = Vec::with_capacity(rows.len());
        let mut log_normalizers = Vec::new();
        for (step, row) in rows.chunks(width).enumerate() {
            job.check_cancelled()?;
            for (to, &score) in row[..label_count].iter().enumerate() {
                let sum_incoming = |previous: usize| {
                    log_sum_exp((0..label_count).map(|from| {
                        forward[previous * label_count + from] + get_transition(from, to)
                    }))
                };
                forward.push(f64::from(score) + step.checked_sub(1).map_or(0.0, sum_incoming));
            }
            let row = &mut forward[step * label_count..];
            let log_normalizer = log_sum_exp(row.iter().copied());
            if !log_normalizer.is_finite() {
                return Ok(f64::NEG_INFINITY);
            }
            for value in row {
                *value -= log_normalizer;
            }
            log_normalizers.push(log_normalizer);
        }
        let mut backward = vec![0.0; label_count];
        for (step, log_normalizer) in log_normalizers.iter().enumerate().rev() {
            job.check_cancelled()?;
            for label in 0..label_count {
                marginals[step * width + label] =
                    (forward[step * label_count + label] + backward[label]).exp() as f32;
                backward[label] += f64::from(rows[step * width + label]) - log_normalizer;
            }
            let Some(previous) = step.checked_sub(1) else { break };
            for (index, count) in self.transition_counts.iter_mut().enumerate() {
                let (from, to) = (index / label_count, index % label_count);
                let log_prob = forward[previous * label_count + from]
                    + get_transition(from, to)
                    + backward[to];
                *count += if log_prob > f64::from(MIN_LOG_FACTOR) { log_prob.exp() } else { 0.0 };
            }
            let sum_outgoing = |from| {
                log_sum_exp((0..label_count).map(|to| get_transition(from, to) + backward[to]))
            };
            backward = (0..label_count).map(sum_outgoing).collect();
        }
        Ok(log_normalizers.iter().sum())
    }
}

fn log_sum_exp(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let max = terms.clone().fold(f64::NEG_INFINITY, f64::max);
    let shifted = terms.map(|term| term - max).filter(|&term| term > f64::from(MIN_LOG_FACTOR));
    max + shifted.map(f64::exp).sum::<f64>().ln()
}
