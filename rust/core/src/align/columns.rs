//! EM for one direction of a model that aligns words independently (Models 1 and 2, `fast_align`).
//!
//! The E-step iterates over generated words instead of sentences. All occurrences of one generated
//! word are processed together: its sparse column of the translation table is scattered into a dense
//! array over the conditioning words, accumulates its counts there, and is gathered again. So there
//! is no hashing, and no two threads write the same count. An iteration costs the sum over the pairs
//! of the product of their lengths.

use std::ops::Range;

use super::limits::MAX_LENGTH;
use super::numeric::{LikelihoodProduct, to_fixed_point};
use super::prior::{AlignmentPrior, WordPosition};
use super::sample::TrainingSample;
use super::smoothing::{CountTotal, MIN_PROBABILITY, Smoothing};
use crate::collections::{Ragged, chunk_rows};
use crate::math::simd::{Simd, dispatch, level};
use crate::runtime::{ObjectPool, for_each_ordered, prefetch};
use crate::{Job, Result};

/// How many occurrences ahead the conditioning sentence is prefetched.
const PREFETCH_DISTANCE: usize = 12;

/// One token of a generated word. The offset of its conditioning sentence in the sample is in the
/// high 34 bits, followed by the three fields of a [`WordPosition`] in 10 bits each.
#[derive(Clone, Copy, Default)]
struct Occurrence(u64);

impl Occurrence {
    #[inline(always)]
    fn new(sentence_offset: usize, position: WordPosition) -> Self {
        const _: () = assert!(MAX_LENGTH < 1 << 10);
        let WordPosition { index, conditioning_length, generated_length } = position;
        let bits = sentence_offset << 30 | conditioning_length << 20 | generated_length << 10;
        Self((bits | index) as u64)
    }

    #[inline(always)]
    fn sentence_offset(self) -> usize {
        self.0 as usize >> 30
    }

    #[inline(always)]
    fn position(self) -> WordPosition {
        let bits = self.0 as usize;
        WordPosition {
            conditioning_length: bits >> 20 & 1023,
            generated_length: bits >> 10 & 1023,
            index: bits & 1023,
        }
    }
}

/// The expected count of one conditioning word, or of NULL, in a generated word's column.
#[derive(Clone, Copy, Default)]
pub struct ColumnEntry {
    /// NULL has the id after the last word's.
    pub conditioning_word: u32,
    pub count: f32,
}

/// The sparse columns of a range of generated words. One task processes one block.
struct ColumnBlock {
    generated_words: Range<usize>,
    columns: Ragged<ColumnEntry>,
}

pub struct ColumnTrainer<'a> {
    sample: &'a TrainingSample,
    /// One row per generated word.
    occurrences: Ragged<Occurrence>,
    blocks: Vec<ColumnBlock>,
    /// By conditioning word, followed by NULL. It is empty before the first iteration.
    totals: Vec<CountTotal>,
    smoothing: Smoothing,
}

/// The results of an iteration, other than the counts of the translation table.
#[derive(Default)]
pub struct IterationStatistics {
    /// The mean log-likelihood of a generated word.
    pub log_likelihood: f64,
    /// The mean distance of a link from the diagonal.
    pub diagonal_distance: f64,
    /// The expected number of links that are not to NULL.
    link_count: f64,
    /// The fixed-point counts that the prior is estimated from.
    pub prior_counts: Vec<u64>,
}

/// An element of the dense form of the current generated word's column.
#[derive(Clone, Copy)]
struct DenseEntry {
    probability: f32,
    count: f64,
}

/// One thread's buffers.
struct ColumnWorkspace {
    /// By conditioning word, followed by NULL.
    dense_column: Vec<DenseEntry>,
    /// In the first iteration, the conditioning words that have a count in `dense_column`.
    nonzero_words: Vec<u32>,
    prior_counts: Vec<u64>,
}

impl<'a> ColumnTrainer<'a> {
    /// Groups the occurrences of the generated words of `direction`, by a counting sort.
    pub fn new(
        sample: &'a TrainingSample,
        direction: usize,
        smoothing: Smoothing,
        job: &Job,
    ) -> Result<Self> {
        let mut offsets = vec![0; sample.vocabulary.word_count() + 2];
        for &word in (0..sample.pair_count()).flat_map(|index| sample.pair(index)[1 - direction]) {
            offsets[word as usize + 2] += 1;
        }
        for word in 2..offsets.len() {
            offsets[word] += offsets[word - 1];
        }
        let mut values = vec![Occurrence::default(); offsets.pop().unwrap_or(0)];
        for (pair_index, lengths) in sample.lengths(direction).enumerate() {
            if pair_index % (1 << 14) == 0 {
                job.check_cancelled()?;
            }
            let [conditioning_length, generated_length] = lengths;
            let sentence_offset = sample.sentences.offsets[2 * pair_index + direction];
            for (index, &word) in sample.pair(pair_index)[1 - direction].iter().enumerate() {
                let position = WordPosition { index, conditioning_length, generated_length };
                let cursor = &mut offsets[word as usize + 1];
                values[*cursor] = Occurrence::new(sentence_offset, position);
                *cursor += 1;
            }
        }
        let cumulative_costs: Vec<_> = offsets.iter().map(|&offset| offset as u64).collect();
        let blocks = chunk_rows(&cumulative_costs, 1 << 13)
            .map(|generated_words| ColumnBlock { generated_words, columns: Ragged::default() });
        Ok(Self {
            sample,
            blocks: blocks.collect(),
            occurrences: Ragged { values, offsets },
            totals: Vec::new(),
            smoothing,
        })
    }

    /// Returns the number of distinct generated words.
    pub fn language_size(&self) -> usize {
        self.occurrences.rows().filter(|row| !row.is_empty()).count()
    }

    /// Returns [`Smoothing::compute_scale`] of each conditioning word, followed by that of NULL.
    pub fn compute_scales(&self) -> Vec<f32> {
        let language_size = self.language_size();
        self.totals
            .iter()
            .map(|&total| self.smoothing.compute_scale(total, language_size))
            .collect()
    }

    /// Returns every entry of the table, with its generated word.
    pub fn entries(&self) -> impl Iterator<Item = (u32, ColumnEntry)> {
        let columns = self
            .blocks
            .iter()
            .flat_map(|block| block.generated_words.clone().zip(block.columns.rows()));
        columns.flat_map(|(word, column)| column.iter().map(move |&entry| (word as u32, entry)))
    }

    /// Runs one EM iteration, which replaces the counts.
    pub fn run_iteration(
        &mut self,
        prior: &AlignmentPrior,
        job: &Job,
    ) -> Result<IterationStatistics> {
        let column_length = self.sample.vocabulary.word_count() + 1;
        let scales = self.compute_scales();
        let is_first = scales.is_empty();
        let probability = if is_first { 1.0 / self.language_size() as f32 } else { 0.0 };
        let create_workspace = || ColumnWorkspace {
            dense_column: vec![DenseEntry { probability, count: 0.0 }; column_length],
            nonzero_words: vec![0; if is_first { column_length + 1 } else { 0 }],
            prior_counts: vec![0; prior.parameter_count()],
        };
        let workspaces = ObjectPool::default();
        let mut blocks = std::mem::take(&mut self.blocks);
        let mut statistics = IterationStatistics::default();
        let mut totals = vec![CountTotal::default(); column_length];
        let process_block = |block: &'_ mut ColumnBlock| {
            workspaces.with(create_workspace, |workspace| {
                dispatch!(level(), simd => if is_first {
                    self.count_block::<_, true>(simd, block, &scales, prior, workspace, job)
                } else {
                    self.count_block::<_, false>(simd, block, &scales, prior, workspace, job)
                })
            })
        };
        for_each_ordered(
            job,
            blocks.iter_mut().map(Ok),
            |block| Ok((process_block(block)?, &*block)),
            |(sums, block): (IterationStatistics, &ColumnBlock)| {
                for entry in &block.columns.values {
                    totals[entry.conditioning_word as usize].add(entry.count.into());
                }
                let token_count = self.occurrences.values.len();
                statistics.log_likelihood += sums.log_likelihood / token_count as f64;
                statistics.diagonal_distance += sums.diagonal_distance;
                statistics.link_count += sums.link_count;
                Ok(())
            },
        )?;
        // Entries that were dropped still contribute a pseudocount to their conditioning word.
        for (total, previous) in totals.iter_mut().zip(&self.totals) {
            total.entry_count = previous.entry_count;
        }
        statistics.diagonal_distance /= statistics.link_count.max(f64::MIN_POSITIVE);
        statistics.prior_counts = vec![0; prior.parameter_count()];
        for workspace in workspaces.into_vec() {
            for (sum, count) in statistics.prior_counts.iter_mut().zip(workspace.prior_counts) {
                *sum += count;
            }
        }
        self.blocks = blocks;
        self.totals = totals;
        Ok(statistics)
    }

    /// Replaces the counts of `block`, and returns its statistics as sums rather than means.
    /// The first iteration (`IS_FIRST`) also determines which entries the columns have.
    #[inline(always)]
    fn count_block<S: Simd, const IS_FIRST: bool>(
        &self,
        simd: S,
        block: &mut ColumnBlock,
        scales: &[f32],
        prior: &AlignmentPrior,
        workspace: &mut ColumnWorkspace,
        job: &Job,
    ) -> Result<IterationStatistics> {
        let dense = &mut workspace.dense_column[..];
        let nonzero_words = &mut workspace.nonzero_words[..];
        let null_id = dense.len() - 1;
        let tokens = &self.sample.sentences.values;
        let occurrences = &self.occurrences;
        let is_diagonal = matches!(prior, AlignmentPrior::Diagonal(_));
        let mut statistics = IterationStatistics::default();
        let mut likelihood = LikelihoodProduct::ONE;
        let mut joint_buffer = [0.0f32; MAX_LENGTH + 17];
        let mut columns = Ragged::default();
        columns.values.reserve(block.columns.values.len());
        for (row, generated_word) in block.generated_words.clone().enumerate() {
            let previous_column = if IS_FIRST { &[][..] } else { block.columns.row(row) };
            for entry in previous_column {
                let word = entry.conditioning_word as usize;
                let probability = self.smoothing.smooth_count(entry.count) * scales[word];
                // Variational Bayes drives most entries to zero, and they never recover.
                let is_dropped = self.smoothing.is_variational
                    & (probability < MIN_PROBABILITY)
                    & (word != null_id);
                dense[word].probability =
                    if is_dropped { 0.0 } else { probability.max(MIN_PROBABILITY) };
            }
            let mut nonzero_count = 0;
            for index in
                occurrences.offsets[generated_word]..occurrences.offsets[generated_word + 1]
            {
                if (index + 1) % (1 << 14) == 0 {
                    job.check_cancelled()?;
                }
                let upcoming =
                    occurrences.values.get(index + PREFETCH_DISTANCE).copied().unwrap_or_default();
                prefetch(tokens, upcoming.sentence_offset());
                prefetch(
                    tokens,
                    upcoming.sentence_offset() + upcoming.position().conditioning_length,
                );
                let occurrence = occurrences.values[index];
                let position = occurrence.position();
                let sentence =
                    &tokens[occurrence.sentence_offset()..][..position.conditioning_length];
                // The joint probability of the generated word and of each link, with NULL first.
                let joints = &mut joint_buffer[..position.padded_length()];
                prior.write_probabilities(simd, position, joints);
                joints[0] *= dense[null_id].probability;
                let mut sum = joints[0].max(1e-30);
                for (joint, &word) in joints[1..].iter_mut().zip(sentence) {
                    *joint *= dense[word as usize].probability;
                    sum += *joint;
                }
                let scale = sum.recip();
                dense[null_id].count += f64::from(joints[0] * scale);
                for (joint, &word) in joints[1..].iter().zip(sentence) {
                    let count = &mut dense[word as usize].count;
                    if IS_FIRST {
                        nonzero_words[nonzero_count] = word;
                        nonzero_count += usize::from(*count == 0.0);
                    }
                    *count += f64::from(joint * scale);
                }
                if is_diagonal {
                    statistics.diagonal_distance +=
                        f64::from(position.sum_diagonal_distances(simd, joints) * scale);
                    statistics.link_count += f64::from(1.0 - joints[0] * scale);
                } else if let Some(offset) = prior.get_parameter_offset(position) {
                    let counts = workspace.prior_counts[offset..].iter_mut();
                    for (count, joint) in counts.zip(&joints[..=position.conditioning_length]) {
                        *count += to_fixed_point(joint * scale);
                    }
                }
                likelihood.multiply(sum);
            }
            let null_word = (nonzero_count > 0).then_some(null_id as u32);
            let new_words = nonzero_words[..nonzero_count].iter().copied().chain(null_word);
            for word in new_words.chain(previous_column.iter().map(|entry| entry.conditioning_word))
            {
                let DenseEntry { probability, count } = dense[word as usize];
                dense[word as usize] = DenseEntry {
                    probability: if IS_FIRST { probability } else { 0.0 },
                    count: 0.0,
                };
                // Pushing and truncating omits a dropped entry without a branch.
                columns.values.push(ColumnEntry { conditioning_word: word, count: count as f32 });
                columns.values.truncate(columns.values.len() - usize::from(probability == 0.0));
            }
            columns.end_row();
        }
        statistics.log_likelihood = likelihood.ln();
        columns.values.shrink_to_fit();
        block.columns = columns;
        Ok(statistics)
    }
}
