//! Expected counts: the E-step that computes them, and the M-step that consumes them.
//!
//! The counts are fixed-point integers, so their sums do not depend on the number of threads.

use fearless_simd::{i32x16, prelude::*};
use serde::{Deserialize, Serialize};

use super::model::{Hmm, HmmWeights};
use crate::collections::Array;
use crate::io::ModelArchive;
use crate::math::simd::{AlignedF32x16, dispatch, level};
use crate::runtime::{ObjectPool, for_each_ordered, prefetch_slice};
use crate::tag::lattice::{ForwardBackward, LANES};
use crate::tag::{Lattice, SentenceBatches, Tagger};
use crate::{Error, Job, Result};

const KIND: &str = "hmm-counts";
/// The fixed-point representation of one occurrence.
const FIXED_POINT_ONE: f32 = (1u32 << 30) as f32;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct CountsMetadata {
    #[serde(rename = "states")]
    state_count: usize,
    /// A hash of the model's vocabulary and labels.
    fingerprint: u64,
    #[serde(rename = "tokens")]
    token_count: u64,
    log_likelihood: f64,
}

pub struct HmmCounts {
    metadata: CountsMetadata,
    /// Padded rows: the start counts, the transitions from each state, and each word's emissions.
    counts: Array<u64>,
}

impl HmmCounts {
    pub fn merge(parts: &[&Self]) -> Result<Self> {
        let (first, remaining) =
            parts.split_first().ok_or_else(|| Error::invalid("there are no counts to merge"))?;
        let mut metadata = first.metadata;
        let mut counts = first.counts.to_vec();
        for part in remaining {
            part.check_compatible(metadata.fingerprint, counts.len())?;
            add_counts(&mut counts, &part.counts);
            metadata.token_count = metadata.token_count.saturating_add(part.metadata.token_count);
            metadata.log_likelihood += part.metadata.log_likelihood;
        }
        Ok(Self { metadata, counts: counts.into() })
    }

    fn check_compatible(&self, fingerprint: u64, length: usize) -> Result<()> {
        if self.metadata.fingerprint == fingerprint && self.counts.len() == length {
            return Ok(());
        }
        Err(Error::invalid("these counts come from a model with other words or states"))
    }

    pub(super) fn token_count(&self) -> u64 {
        self.metadata.token_count
    }

    /// Returns the mean log-likelihood per token.
    pub fn mean_log_likelihood(&self) -> f64 {
        self.metadata.log_likelihood / self.metadata.token_count as f64
    }

    /// Returns the counts plus `prior` times `initial`. If `prior` is 0, a distribution without any
    /// counts keeps its weights from `initial`.
    pub(super) fn to_weights(&self, initial: &HmmWeights, prior: f32) -> HmmWeights {
        let state_count = initial.start.len();
        let width = state_count.next_multiple_of(LANES);
        let (chain_counts, emission_counts) = self.counts.split_at((state_count + 1) * width);
        let update_row = |(counts, weights): (&[u64], &[f32])| {
            let prior =
                if prior == 0.0 && counts.iter().all(|&count| count == 0) { 1.0 } else { prior };
            counts
                .iter()
                .zip(weights)
                .map(|(&count, weight)| count as f32 / FIXED_POINT_ONE + prior * weight)
                .collect::<Vec<_>>()
        };
        let mut priors = vec![prior; width];
        if prior == 0.0 {
            for (state, prior) in priors.iter_mut().enumerate().take(state_count) {
                let mut column = emission_counts.iter().skip(state).step_by(width);
                *prior = f32::from(column.all(|&count| count == 0));
            }
        }
        let mut emissions = initial.emissions.clone();
        let rows = emissions.chunks_exact_mut(width).zip(emission_counts.chunks_exact(width));
        dispatch!(level(), _ => for (row, counts) in rows {
            for ((weight, &count), prior) in row.iter_mut().zip(counts).zip(&priors) {
                *weight = count as f32 / FIXED_POINT_ONE + prior * *weight;
            }
        });
        let transitions = chain_counts[width..]
            .chunks(width)
            .zip(initial.transitions.chunks(state_count))
            .flat_map(update_row)
            .collect();
        HmmWeights {
            start: update_row((&chain_counts[..width], &initial.start)),
            transitions,
            emissions,
        }
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(KIND, self.metadata);
        archive.put("counts", &self.counts);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        Ok(Self { metadata: archive.options()?, counts: archive.get("counts")? })
    }
}

fn add_counts(sums: &mut [u64], terms: &[u64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = sum.saturating_add(*term));
}

#[derive(Default)]
struct BatchStatistics {
    log_likelihood: f64,
    token_count: u64,
    /// The number of sentences with probability 0. They contribute to no other statistic.
    skipped_count: u64,
}

/// Adds the expected counts of `lattice` to `counts`, which has the layout of [`HmmCounts`].
fn accumulate_counts(lattice: &Lattice, counts: &mut [u64], job: &Job) -> Result<BatchStatistics> {
    let chain = &*lattice.chain;
    let width = chain.row_width();
    let (start, counts) = counts.split_at_mut(width);
    let (transitions, emissions) = counts.split_at_mut(chain.label_count * width);
    let mut forward_backward = ForwardBackward::with_transition_counts(chain);
    let mut rows = Vec::new();
    let mut statistics = BatchStatistics::default();
    for sentence in 0..lattice.sequence_count() {
        let steps = lattice.step_range(sentence);
        steps
            .clone()
            .take(64)
            .for_each(|step| prefetch_slice(&emissions[lattice.row_id(step) * width..][..width]));
        lattice.gather_rows(sentence, &mut rows);
        let (log_partition, marginals) = forward_backward.run(chain, &rows, job)?;
        if !log_partition.is_finite() {
            statistics.skipped_count += 1;
            continue;
        }
        statistics.log_likelihood += log_partition;
        statistics.token_count += steps.len() as u64;
        dispatch!(level(), simd => {
            for (step, row) in steps.zip(marginals.chunks_exact(chain.block_count)) {
                let word_counts = &mut emissions[lattice.row_id(step) * width..];
                for (sums, block) in word_counts.as_chunks_mut::<LANES>().0.iter_mut().zip(row) {
                    let terms: i32x16<_> = block.load(simd).mul_add(FIXED_POINT_ONE, 0.5).to_int();
                    for lane in 0..LANES {
                        sums[lane] = sums[lane].wrapping_add(u64::from(terms[lane] as u32));
                    }
                }
            }
        });
        for (sum, probability) in start.iter_mut().zip(AlignedF32x16::as_floats(marginals)) {
            *sum += u64::from((probability * FIXED_POINT_ONE + 0.5) as u32);
        }
    }
    let transition_counts = forward_backward.into_transition_counts(chain);
    for (sums, row) in
        transitions.chunks_mut(width).zip(transition_counts.chunks(chain.label_count))
    {
        for (sum, count) in sums.iter_mut().zip(row) {
            *sum = sum.saturating_add((count * f64::from(FIXED_POINT_ONE) + 0.5) as u64);
        }
    }
    Ok(statistics)
}

pub(super) fn report_skipped_sentences(skipped_count: u64, job: &Job) {
    if skipped_count > 0 {
        job.add_notice(format!(
            "sentences skipped because the model gives them a probability of 0: {skipped_count}"
        ));
    }
}

impl Hmm {
    /// Returns the length of the array of this model's [`HmmCounts`].
    fn counts_length(&self) -> usize {
        self.emissions.len() + (self.base.chain.label_count + 1) * self.base.chain.row_width()
    }

    fn compute_fingerprint(&self) -> u64 {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        for name in self.vocabulary.words().chain(self.base.labels.iter().map(String::as_bytes)) {
            hasher.update(name);
            hasher.update(b"\xfe");
        }
        hasher.digest()
    }

    /// Returns the expected counts of the lattices of `tasks`, without a fingerprint, and the
    /// number of sentences that were skipped because their probability is 0.
    pub(super) fn run_e_step<T: Send>(
        &self,
        tasks: impl Iterator<Item = Result<T>>,
        build_lattice: impl Fn(T) -> Result<Lattice> + Sync,
        job: &Job,
    ) -> Result<(HmmCounts, u64)> {
        job.check_memory_budget(
            8 * self.counts_length() * (job.thread_count() + 2),
            "counting each word by each state",
        )?;
        let accumulators = ObjectPool::default();
        let new_accumulator = || vec![0; self.counts_length()];
        let mut metadata =
            CountsMetadata { state_count: self.base.labels.len(), ..CountsMetadata::default() };
        let mut skipped_count = 0;
        let run_task = |task| {
            accumulators.with(new_accumulator, |counts| {
                accumulate_counts(&build_lattice(task)?, counts, job)
            })
        };
        for_each_ordered(job, tasks, run_task, |statistics| {
            metadata.log_likelihood += statistics.log_likelihood;
            metadata.token_count += statistics.token_count;
            skipped_count += statistics.skipped_count;
            Ok(())
        })?;
        let mut partial_counts = accumulators.into_vec();
        let mut counts = partial_counts.pop().unwrap_or_else(new_accumulator);
        for partial in &partial_counts {
            add_counts(&mut counts, partial);
        }
        Ok((HmmCounts { metadata, counts: counts.into() }, skipped_count))
    }

    /// Runs the E-step on `batches`.
    pub fn compute_expected_counts(
        &self,
        batches: SentenceBatches,
        job: &Job,
    ) -> Result<HmmCounts> {
        let (mut counts, skipped_count) =
            self.run_e_step(batches, |batch| self.build_lattice(&batch, job), job)?;
        counts.metadata.fingerprint = self.compute_fingerprint();
        report_skipped_sentences(skipped_count, job);
        Ok(counts)
    }

    /// Returns the model estimated from `counts` plus `prior` times this model's counts.
    pub fn run_m_step(&self, counts: &HmmCounts, prior: f32) -> Result<Self> {
        counts.check_compatible(self.compute_fingerprint(), self.counts_length())?;
        Ok(self.to_structure().into_model(counts.to_weights(&self.to_weights(), prior)))
    }
}
