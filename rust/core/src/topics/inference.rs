//! Infers the topics of one document, given the topics' word distributions ("folding in").
//!
//! Both methods repeat a pass that distributes each word over the topics, at a cost of distinct
//! words times topics. EM weights the topics by their counts in the document (Hofmann 1999).
//! Collapsed variational Bayes (CVB0) first subtracts the token's own contribution from those counts
//! (Asuncion, Welling, Smyth and Teh 2009), and converges near the mean of Gibbs sampling.

use fearless_simd::{f32x8, prelude::*};

use super::topic_rows::{MIN_WEIGHT, count_blocks, normalize_sum};
use crate::collections::SparseView;
use crate::math::simd::{AlignedF32x8, log10_in_place};
use crate::math::sparse_product::sum_weighted_rows;
use crate::runtime::prefetch_slice;
use crate::{Job, Result};

/// Inference stops when a pass moves at most this fraction of the tokens between topics.
const TOLERANCE: f32 = 3e-3;
const MAX_PASSES: usize = 50;
const PREFETCH_DISTANCE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum InferenceMethod {
    Em,
    Cvb0,
}

#[derive(Clone, Copy)]
pub struct BagOfWords<'a> {
    /// Row indices of a word-by-topic table.
    pub words: &'a [u32],
    pub counts: &'a [f32],
}

impl<'a> BagOfWords<'a> {
    #[inline(always)]
    pub fn from_row(matrix: SparseView<'a>, row: usize) -> Self {
        let (words, counts) = matrix.row(row);
        Self { words, counts }
    }
}

/// Sets `ratios[i]` to the count of word `i`, divided by the dot product of its row of `table` with
/// `topic_weights`.
#[inline(always)]
pub fn compute_ratios<S: Simd>(
    simd: S,
    topic_weights: &[AlignedF32x8],
    BagOfWords { words, counts }: BagOfWords,
    table: &[AlignedF32x8],
    ratios: &mut [f32],
) {
    let get_row = |word: u32| &table[word as usize * topic_weights.len()..][..topic_weights.len()];
    for (index, (&word, ratio)) in words.iter().zip(&mut *ratios).enumerate() {
        if let Some(&upcoming) = words.get(index + PREFETCH_DISTANCE) {
            prefetch_slice(get_row(upcoming));
        }
        let mut sums = f32x8::splat(simd, 0.0);
        for (probabilities, weights) in get_row(word).iter().zip(topic_weights) {
            sums = probabilities.load(simd).mul_add(weights.load(simd), sums);
        }
        *ratio = sums.reduce_sum();
    }
    for (ratio, count) in ratios.iter_mut().zip(counts) {
        *ratio = count / ratio.max(MIN_WEIGHT);
    }
}

/// Returns the log-likelihood of words with these `counts`, from the result of [`compute_ratios`].
/// It overwrites `ratios`.
pub fn compute_log_likelihood(counts: &[f32], ratios: &mut [f32]) -> f64 {
    for (ratio, &count) in ratios.iter_mut().zip(counts) {
        *ratio = if count > 0.0 { count / *ratio } else { 1.0 };
    }
    log10_in_place(ratios);
    let terms = counts.iter().zip(ratios).map(|(&count, log)| f64::from(count * *log));
    terms.sum::<f64>() * std::f64::consts::LN_10
}

/// The state of inference, which is reused between documents. Its rows are padded.
pub struct TopicInferencer {
    method: InferenceMethod,
    topic_count: usize,
    alpha: Vec<AlignedF32x8>,
    /// The expected number of the document's tokens in each topic.
    topic_counts: Vec<AlignedF32x8>,
    previous_counts: Vec<AlignedF32x8>,
    /// For CVB0, p(topic | token) for each word of the document.
    responsibilities: Vec<AlignedF32x8>,
    /// The topic proportions that the last EM pass used. A CVB0 pass uses it as scratch space.
    pub topic_weights: Vec<AlignedF32x8>,
    /// The result of [`compute_ratios`] in the last EM pass.
    pub ratios: Vec<f32>,
}

impl TopicInferencer {
    pub fn new(method: InferenceMethod, alpha: &[f32]) -> Self {
        let create_row = || AlignedF32x8::zeroed_vec(count_blocks(alpha.len()));
        Self {
            method,
            topic_count: alpha.len(),
            alpha: AlignedF32x8::from_padded(alpha),
            topic_counts: create_row(),
            previous_counts: create_row(),
            responsibilities: Vec::new(),
            topic_weights: create_row(),
            ratios: Vec::new(),
        }
    }

    /// Runs passes over `bag` until they converge. `table` has p(word | topic).
    #[inline(always)]
    pub fn infer_topics<S: Simd>(
        &mut self,
        simd: S,
        bag: BagOfWords,
        table: &[AlignedF32x8],
        job: &Job,
    ) -> Result<()> {
        let token_count: f32 = bag.counts.iter().sum();
        self.ratios.resize(bag.words.len(), 0.0);
        AlignedF32x8::as_floats_mut(&mut self.topic_counts)[..self.topic_count]
            .fill(token_count / self.topic_count as f32);
        if self.method == InferenceMethod::Cvb0 {
            self.initialize_responsibilities(simd, bag, table);
        }
        for pass in 0..MAX_PASSES {
            if pass == 0 || bag.words.len() * self.alpha.len() > 1 << 16 {
                job.check_cancelled()?;
            }
            self.previous_counts.copy_from_slice(&self.topic_counts);
            if self.method == InferenceMethod::Cvb0 {
                self.run_cvb0_pass(simd, bag, table);
            } else {
                self.run_em_pass(simd, bag, table);
            }
            let mut changes = f32x8::splat(simd, 0.0);
            for (current, previous) in self.topic_counts.iter().zip(&self.previous_counts) {
                changes += (current.load(simd) - previous.load(simd)).abs();
            }
            if changes.reduce_sum() <= 2.0 * TOLERANCE * token_count {
                break;
            }
        }
        Ok(())
    }

    /// Redistributes all the words with the same topic weights.
    #[inline(always)]
    pub fn run_em_pass<S: Simd>(&mut self, simd: S, bag: BagOfWords, table: &[AlignedF32x8]) {
        let terms = self.topic_counts.iter().zip(&self.alpha);
        for (weights, (counts, alpha)) in self.topic_weights.iter_mut().zip(terms) {
            weights.store(counts.load(simd).max(0.0) + alpha.load(simd));
        }
        normalize_sum(AlignedF32x8::as_floats_mut(&mut self.topic_weights));
        compute_ratios(simd, &self.topic_weights, bag, table, &mut self.ratios);
        let sums = AlignedF32x8::as_floats_mut(&mut self.topic_counts);
        sum_weighted_rows(simd, bag.words, &self.ratios, AlignedF32x8::as_floats(table), sums);
        for (counts, weights) in self.topic_counts.iter_mut().zip(&self.topic_weights) {
            counts.store(counts.load(simd) * weights.load(simd));
        }
    }

    /// Distributes each word in proportion to its row of `table`.
    #[inline(always)]
    fn initialize_responsibilities<S: Simd>(
        &mut self,
        simd: S,
        bag: BagOfWords,
        table: &[AlignedF32x8],
    ) {
        let block_count = self.alpha.len();
        self.responsibilities.clear();
        self.topic_counts.fill(AlignedF32x8::default());
        for (&word, &count) in bag.words.iter().zip(bag.counts) {
            let start = self.responsibilities.len();
            self.responsibilities
                .extend_from_slice(&table[word as usize * block_count..][..block_count]);
            let row = &mut self.responsibilities[start..];
            normalize_sum(AlignedF32x8::as_floats_mut(row));
            for (counts, responsibilities) in self.topic_counts.iter_mut().zip(&*row) {
                counts.store(responsibilities.load(simd).mul_add(count, counts.load(simd)));
            }
        }
    }

    /// Redistributes the words one at a time, and updates the topic counts after each.
    #[inline(always)]
    fn run_cvb0_pass<S: Simd>(&mut self, simd: S, bag: BagOfWords, table: &[AlignedF32x8]) {
        let block_count = self.alpha.len();
        let topic_counts = &mut self.topic_counts[..block_count];
        let unnormalized = &mut self.topic_weights[..block_count];
        let alpha = &self.alpha[..block_count];
        let rows = self.responsibilities.chunks_exact_mut(block_count);
        for ((&word, &count), responsibilities) in bag.words.iter().zip(bag.counts).zip(rows) {
            let probabilities = &table[word as usize * block_count..][..block_count];
            let mut totals = f32x8::splat(simd, 0.0);
            for block in 0..block_count {
                let other_counts = responsibilities[block]
                    .load(simd)
                    .mul_add(-count.min(1.0), topic_counts[block].load(simd));
                let weights = (other_counts.max(0.0) + alpha[block].load(simd))
                    * probabilities[block].load(simd);
                unnormalized[block].store(weights);
                totals += weights;
            }
            let scale = totals.reduce_sum().max(f32::MIN_POSITIVE).recip();
            for block in 0..block_count {
                let updated = unnormalized[block].load(simd) * scale;
                let change = updated - responsibilities[block].load(simd);
                let counts = change.mul_add(count, topic_counts[block].load(simd));
                topic_counts[block].store(counts);
                responsibilities[block].store(updated);
            }
        }
    }

    /// Writes the posterior mean of the last document's topic proportions.
    #[inline(always)]
    pub fn write_proportions(&self, proportions: &mut [f32]) {
        let counts = AlignedF32x8::as_floats(&self.topic_counts);
        let alpha = AlignedF32x8::as_floats(&self.alpha);
        for ((proportion, count), alpha) in proportions.iter_mut().zip(counts).zip(alpha) {
            *proportion = count.max(0.0) + alpha;
        }
        normalize_sum(proportions);
    }
}
