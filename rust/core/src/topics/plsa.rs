//! Probabilistic latent semantic analysis (Hofmann 1999), by EM on one table at a time: first the
//! documents' topic proportions, and then the topics' word distributions.
//!
//! Each update raises the likelihood. Both are the same pass, over the rows of the count matrix or
//! of its transpose, so threads write disjoint rows. An iteration costs O(nonzero counts x topics).

use fearless_simd::prelude::*;
use rand::RngExt;
use serde::Deserialize;

use super::documents::Documents;
use super::gibbs::{GibbsTrainer, WARM_START_SWEEPS};
use super::inference::{BagOfWords, compute_log_likelihood, compute_ratios};
use super::parameters::TopicParameters;
use super::topic_rows::{
    LANES, MIN_WEIGHT, count_blocks, iter_unpadded_rows, normalize_sum, permute_columns,
    sort_topics_by_size, sum_columns,
};
use crate::collections::{SparseBuffer, SparseView, chunk_rows};
use crate::math::sampling::create_rng;
use crate::math::simd::{AlignedF32x8, dispatch, level};
use crate::math::sparse_product::sum_weighted_rows;
use crate::runtime::map_ordered;
use crate::{Error, Job, Result};

#[derive(Deserialize)]
pub struct PlsaTrainer {
    #[serde(rename = "topics")]
    topic_count: usize,
    iterations: usize,
    /// Smooths the topic counts of new documents. EM does not use it.
    alpha: f32,
    /// Smooths the word counts of the topics after EM has ended.
    beta: f32,
    seed: u64,
}

/// The result of one iteration over one or more shards.
pub struct PlsaIteration {
    /// The expected count of each word in each topic, in padded rows.
    pub word_counts: Vec<f32>,
    pub log_likelihood: f64,
    /// The updated topic proportions, in unpadded rows.
    pub doc_topic: Vec<f32>,
}

/// Runs one iteration over all shards. Its arguments are p(word | topic) in padded rows, and whether
/// this is the last iteration. Only the last needs to return `doc_topic`.
pub type DistributedIteration<'a> = &'a dyn Fn(&[f32], bool) -> Result<PlsaIteration>;

#[derive(Clone, Copy, PartialEq)]
enum RowKind {
    Documents,
    Words,
}

/// Replaces each row of `row_factors` with the expected topic counts of that row of `matrix`. For
/// documents, it normalizes each row and returns the log-likelihood before the update.
fn update_factors(
    matrix: SparseView,
    mut row_factors: &mut [AlignedF32x8],
    column_factors: &[AlignedF32x8],
    topic_count: usize,
    row_kind: RowKind,
    job: &Job,
) -> Result<f64> {
    let block_count = count_blocks(topic_count);
    let tasks = chunk_rows(matrix.offsets, (1 << 18) / block_count + 1).map(|rows| {
        (row_factors.split_off_mut(..rows.len() * block_count).unwrap_or_default(), rows)
    });
    let log_likelihoods = map_ordered(job, tasks, |(factors, rows)| {
        let mut ratios = Vec::new();
        let mut sums = AlignedF32x8::zeroed_vec(block_count);
        let mut log_likelihood = 0.0;
        dispatch!(level(), simd => for (row, weights) in rows.zip(factors.chunks_exact_mut(block_count)) {
            let bag = BagOfWords::from_row(matrix, row);
            ratios.resize(bag.words.len(), 0.0);
            compute_ratios(simd, weights, bag, column_factors, &mut ratios);
            let table = AlignedF32x8::as_floats(column_factors);
            sum_weighted_rows(simd, bag.words, &ratios, table, AlignedF32x8::as_floats_mut(&mut sums));
            for (weights, sums) in weights.iter_mut().zip(&sums) {
                weights.store(weights.load(simd) * sums.load(simd));
            }
            if row_kind == RowKind::Documents {
                log_likelihood += compute_log_likelihood(bag.counts, &mut ratios);
                let proportions = AlignedF32x8::as_floats_mut(weights);
                normalize_sum(proportions);
                for proportion in &mut proportions[..topic_count] {
                    *proportion = proportion.max(MIN_WEIGHT);
                }
            }
        });
        Ok(log_likelihood)
    })?;
    Ok(log_likelihoods.iter().sum())
}

/// Scales each column of `word_topic` to a sum of 1.
fn normalize_topics(word_topic: &mut [AlignedF32x8], topic_count: usize) {
    let sums = sum_columns(AlignedF32x8::as_floats(word_topic), LANES * count_blocks(topic_count));
    let scales: Vec<_> =
        sums[..topic_count].iter().map(|sum| sum.max(1e-30).recip() as f32).collect();
    let scales = AlignedF32x8::from_padded(&scales);
    dispatch!(level(), simd => for row in word_topic.chunks_exact_mut(scales.len()) {
        for (block, scales) in row.iter_mut().zip(&scales) {
            block.store((block.load(simd) * scales.load(simd)).max(MIN_WEIGHT));
        }
    });
}

fn remove_padding(table: &[AlignedF32x8], topic_count: usize) -> Vec<f32> {
    iter_unpadded_rows(table, topic_count).collect::<Vec<_>>().concat()
}

impl PlsaTrainer {
    /// Returns the topics of a short Gibbs run, with noise added so that EM can still change them.
    /// EM reaches a higher likelihood from these than from random topics.
    fn initialize_topics(&self, documents: &Documents, job: &Job) -> Result<Vec<AlignedF32x8>> {
        let Self { topic_count, seed, .. } = *self;
        let sampler = GibbsTrainer {
            topic_count,
            iterations: WARM_START_SWEEPS,
            alpha: None,
            beta: None,
            seed,
        };
        let initial = sampler.train_on_sample(documents, job)?;
        let block_count = count_blocks(topic_count);
        let mut word_topic = AlignedF32x8::zeroed_vec(documents.word_count() * block_count);
        let mut rng = create_rng(seed, 0, 1);
        let token_count = documents.token_count();
        let rows =
            word_topic.chunks_exact_mut(block_count).zip(initial.word_topic.chunks(topic_count));
        for ((row, probabilities), word_total) in rows.zip(&documents.word_totals) {
            let max_noise = 20.0 * (word_total / token_count) as f32;
            for (weight, probability) in
                AlignedF32x8::as_floats_mut(row).iter_mut().zip(probabilities)
            {
                *weight = probability + max_noise * rng.random::<f32>();
            }
        }
        Ok(word_topic)
    }

    /// With `distributed`, the iterations run there, and `documents` only initialize the topics.
    pub fn train(
        &self,
        documents: &Documents,
        distributed: Option<DistributedIteration>,
        job: &Job,
    ) -> Result<TopicParameters> {
        let topic_count = self.topic_count;
        let mut word_topic = self.initialize_topics(documents, job)?;
        let mut trace = Vec::new();
        let mut record_iteration = |iteration: usize, log_likelihood: f64| {
            trace.extend([iteration as f32, (log_likelihood / documents.token_count()) as f32]);
        };
        let mut doc_topic = Vec::new();
        if let Some(run_iteration) = distributed {
            for iteration in 0..self.iterations {
                normalize_topics(&mut word_topic, topic_count);
                let values = AlignedF32x8::as_floats_mut(&mut word_topic);
                let result = run_iteration(values, iteration + 1 == self.iterations)?;
                values.copy_from_slice(&result.word_counts);
                doc_topic = result.doc_topic;
                record_iteration(iteration, result.log_likelihood);
            }
        } else {
            let matrix = documents.as_sparse();
            let row_bytes = count_blocks(topic_count) * size_of::<AlignedF32x8>();
            let table_bytes = 2 * (matrix.row_count() + matrix.column_count) * row_bytes;
            let required_bytes = 16 * matrix.values.len() + table_bytes;
            job.check_memory_budget(required_bytes, "PLSA, unless it is trained in shards,")?;
            let mut shard = PlsaShard::new(matrix, topic_count, None, job)?;
            job.start_stage("training", self.iterations, "iterations");
            for iteration in 0..self.iterations {
                normalize_topics(&mut word_topic, topic_count);
                record_iteration(iteration, shard.run_iteration(&mut word_topic, job)?);
                job.advance(1);
            }
            doc_topic = remove_padding(&shard.doc_topic, topic_count);
        }
        // Every proportion of an empty document is `MIN_WEIGHT`, so its row becomes uniform.
        doc_topic.chunks_exact_mut(topic_count).for_each(normalize_sum);
        let counts = remove_padding(&word_topic, topic_count);
        let order = sort_topics_by_size(&counts, topic_count);
        Ok(TopicParameters {
            doc_topic: permute_columns(doc_topic, &order).into(),
            trace: trace.into(),
            ..TopicParameters::from_counts(
                counts,
                &order,
                &vec![self.alpha; topic_count],
                self.beta,
            )
        })
    }
}

/// Documents with their current topic proportions.
struct PlsaShard<'a> {
    matrix: SparseView<'a>,
    transposed: SparseBuffer,
    topic_count: usize,
    doc_topic: Vec<AlignedF32x8>,
}

impl<'a> PlsaShard<'a> {
    /// Without `doc_topic`, the proportions start uniform.
    fn new(
        matrix: SparseView<'a>,
        topic_count: usize,
        doc_topic: Option<&[f32]>,
        job: &Job,
    ) -> Result<Self> {
        let doc_topic = match doc_topic {
            Some(rows) => rows.chunks(topic_count).flat_map(AlignedF32x8::from_padded).collect(),
            None => AlignedF32x8::from_padded(&vec![1.0 / topic_count as f32; topic_count])
                .repeat(matrix.row_count()),
        };
        Ok(Self { matrix, transposed: matrix.transpose(job)?, topic_count, doc_topic })
    }

    /// Updates `doc_topic`, and then replaces the probabilities in `word_topic` with expected
    /// counts. Returns the log-likelihood before the update.
    fn run_iteration(&mut self, word_topic: &mut [AlignedF32x8], job: &Job) -> Result<f64> {
        let Self { matrix, ref transposed, topic_count, ref mut doc_topic } = *self;
        let log_likelihood =
            update_factors(matrix, doc_topic, word_topic, topic_count, RowKind::Documents, job)?;
        let transposed = SparseView::from_buffer(transposed, matrix.row_count());
        update_factors(transposed, word_topic, doc_topic, topic_count, RowKind::Words, job)?;
        Ok(log_likelihood)
    }
}

/// Runs one iteration on the counts of one shard. `word_topic` has p(word | topic) in padded rows,
/// and `doc_topic` is the shard's result from the previous iteration.
pub fn run_shard_iteration(
    matrix: SparseView,
    word_topic: &[f32],
    topic_count: usize,
    doc_topic: Option<&[f32]>,
    job: &Job,
) -> Result<PlsaIteration> {
    if word_topic.len() != matrix.column_count * count_blocks(topic_count) * LANES
        || doc_topic.is_some_and(|rows| rows.len() != matrix.row_count() * topic_count)
    {
        return Err(Error::invalid("a shard changed during training"));
    }
    let mut table = AlignedF32x8::from_padded(word_topic);
    let mut shard = PlsaShard::new(matrix, topic_count, doc_topic, job)?;
    let log_likelihood = shard.run_iteration(&mut table, job)?;
    Ok(PlsaIteration {
        word_counts: AlignedF32x8::as_floats(&table).to_vec(),
        log_likelihood,
        doc_topic: remove_padding(&shard.doc_topic, topic_count),
    })
}
