//! Chooses a kernel and a grid size, runs the chain, and averages its last states.

use std::sync::Mutex;

use serde::Deserialize;

use super::chain::MarkovChain;
use super::count_table::{CountTable, lock};
use super::dense::{CoauthorKernel, DenseKernel};
use super::grid::{GibbsCorpus, Grouping, TokenGrid};
use super::kernel::SamplingKernel;
use super::priors::{CountHistograms, Priors};
use super::sparse::SparseKernel;
use crate::collections::{Ragged, SparseBuffer, SparseView};
use crate::math::sampling::create_rng;
use crate::message::Parameter;
use crate::topics::documents::Documents;
use crate::topics::parameters::TopicParameters;
use crate::topics::topic_rows::{normalize_sum, permute_columns, sort_topics_by_size};
use crate::{Error, Job, Result, message};

/// After each round, the priors, the trace and the estimate are updated from the counts.
const SWEEPS_PER_ROUND: usize = 10;
/// The number of sweeps that initialize another trainer.
pub const WARM_START_SWEEPS: usize = 100;
/// With more topics than this, the sparse kernel is faster.
const MAX_DENSE_TOPICS: usize = 256;
/// A corpus with fewer tokens is one cell, which is sampled exactly, with no stale counts.
const MIN_PARALLEL_TOKENS: usize = 30_000;

#[derive(Deserialize)]
pub struct GibbsTrainer {
    #[serde(rename = "topics")]
    pub(crate) topic_count: usize,
    pub(crate) iterations: usize,
    /// A prior that is `None` is learned.
    pub(crate) alpha: Option<f32>,
    pub(crate) beta: Option<f32>,
    pub(crate) seed: u64,
}

impl GibbsTrainer {
    /// Returns the approximate peak bytes of training on `counts`, which has `token_count` tokens.
    pub fn estimate_memory(&self, counts: SparseView, token_count: f64) -> usize {
        let (bytes_per_token, bytes_per_count) = if self.is_sparse() { (40, 4) } else { (20, 8) };
        let table_bytes =
            (counts.row_count() + counts.column_count) * self.topic_count * bytes_per_count;
        (token_count as usize).saturating_mul(bytes_per_token).saturating_add(table_bytes)
    }

    fn is_sparse(&self) -> bool {
        self.topic_count > MAX_DENSE_TOPICS
    }

    /// `authors` has at least one author for each document. Its ids start at 0 and have no gaps.
    pub fn train(
        &self,
        counts: SparseView,
        authors: Option<&Ragged<u32>>,
        job: &Job,
    ) -> Result<TopicParameters> {
        let corpus = GibbsCorpus { counts, authors };
        let token_count: f64 = counts.values.iter().map(|&count| f64::from(count)).sum();
        validate_corpus(corpus, token_count)?;
        job.check_memory_budget(self.estimate_memory(counts, token_count), "Gibbs sampling")?;
        let group_count = self.choose_group_count(token_count as usize, counts.column_count);
        let mut parameters = match authors {
            Some(authors) if authors.values.len() > authors.len() => {
                self.run_chain(CoauthorKernel { authors, counts, job }, corpus, 1, job)
            }
            _ if self.is_sparse() => self.run_chain(SparseKernel, corpus, group_count, job),
            _ => {
                self.run_chain(DenseKernel { is_exact: group_count == 1 }, corpus, group_count, job)
            }
        }?;
        if authors.is_some() {
            parameters.author_topic =
                std::mem::replace(&mut parameters.doc_topic, Vec::new().into());
        }
        Ok(parameters)
    }

    /// Trains on evenly spaced documents with about 2,000 tokens for each topic, to initialize
    /// another trainer.
    pub(crate) fn train_on_sample(
        &self,
        documents: &Documents,
        job: &Job,
    ) -> Result<TopicParameters> {
        let matrix = &documents.matrix;
        let target_tokens = (2000 * self.topic_count)
            .clamp(100_000, 1_000_000)
            .min(job.memory_budget() / (128 + self.topic_count));
        let stride = (documents.token_count() / target_tokens as f64).ceil().max(1.0) as usize;
        let is_nonempty = |&row: &usize| matrix.offsets[row] < matrix.offsets[row + 1];
        let mut sample = SparseBuffer::default();
        for row in (0..matrix.row_count()).filter(is_nonempty).step_by(stride) {
            sample.append(&matrix.read_rows(row..row + 1)?);
        }
        for count in &mut sample.values {
            *count = count.ceil().min(1000.0);
        }
        self.train(SparseView::from_buffer(&sample, documents.word_count()), None, job)
    }

    /// Returns P, the side of the grid. Cells have at least 10,000 tokens, or as few as 1,000 if that
    /// makes the counts of a group of words fit in the cache.
    fn choose_group_count(&self, token_count: usize, word_count: usize) -> usize {
        if token_count < MIN_PARALLEL_TOKENS {
            return 1;
        }
        let word_table_bytes = if self.is_sparse() { 0 } else { 4 * word_count * self.topic_count };
        let groups_for_cache = (word_table_bytes >> 18).min((token_count / 1000).isqrt());
        let group_count = (token_count / 10_000).isqrt().max(groups_for_cache);
        1 << group_count.clamp(2, 128).ilog2()
    }

    pub(super) fn create_chain<K: SamplingKernel>(
        &self,
        kernel: K,
        corpus: GibbsCorpus,
        group_count: usize,
        job: &Job,
    ) -> Result<MarkovChain<K>> {
        let rng = create_rng(self.seed, 0, 0);
        let grid = TokenGrid::new(corpus, group_count, self.topic_count, K::TOKEN_ORDER, rng, job)?;
        let alpha = self.alpha.unwrap_or((10.0 / self.topic_count as f32).min(0.1));
        let beta = self.beta.unwrap_or(0.01);
        let priors = Priors::new(&vec![alpha; self.topic_count], beta, corpus.counts.column_count);
        MarkovChain::new(kernel, grid, priors, self.seed, job)
    }

    /// The estimate is the mean of the states after the last fifth of the rounds. Its `doc_topic`
    /// has a row for each owner.
    fn run_chain<K: SamplingKernel>(
        &self,
        kernel: K,
        corpus: GibbsCorpus,
        group_count: usize,
        job: &Job,
    ) -> Result<TopicParameters> {
        let mut chain = self.create_chain(kernel, corpus, group_count, job)?;
        let topic_count = self.topic_count;
        let round_count = self.iterations.div_ceil(SWEEPS_PER_ROUND);
        let sample_count = round_count.div_ceil(5);
        let mut owner_means = MeanCounts::new(&chain.grid.owners, topic_count, sample_count);
        let mut word_means = MeanCounts::new(&chain.grid.words, topic_count, sample_count);
        let mut trace = Vec::new();
        let mut completed_sweeps = 0;
        job.start_stage("sampling", self.iterations, "iterations");
        for round in 0..round_count {
            let sweep_count = SWEEPS_PER_ROUND.min(self.iterations - completed_sweeps);
            chain.run_sweeps(sweep_count, job)?;
            completed_sweeps += sweep_count;
            job.advance(sweep_count);
            let histograms =
                CountHistograms::new(&chain.owner_counts, &chain.word_counts, topic_count, job)?;
            if self.alpha.is_none() {
                chain.priors.update_alpha(&histograms.owners);
            }
            if self.beta.is_none() {
                chain.priors.update_beta(&histograms.words);
            }
            let log_likelihood = chain.priors.compute_log_likelihood(&histograms);
            trace.extend([completed_sweeps as f32, log_likelihood as f32]);
            if round + sample_count >= round_count {
                owner_means.add_sample(&chain.owner_counts, &chain.grid.owners, job)?;
                word_means.add_sample(&chain.word_counts, &chain.grid.words, job)?;
            }
        }
        let alpha = chain.priors.alpha();
        let mut owner_topic = owner_means.values;
        for row in owner_topic.chunks_exact_mut(topic_count) {
            row.iter_mut().zip(alpha).for_each(|(count, alpha)| *count += alpha);
            normalize_sum(row);
        }
        job.check_cancelled()?;
        let order = sort_topics_by_size(&word_means.values, topic_count);
        let parameters =
            TopicParameters::from_counts(word_means.values, &order, alpha, chain.priors.beta);
        Ok(TopicParameters {
            doc_topic: permute_columns(owner_topic, &order).into(),
            trace: trace.into(),
            ..parameters
        })
    }
}

fn validate_corpus(GibbsCorpus { counts, authors }: GibbsCorpus, token_count: f64) -> Result<()> {
    let online_method = Parameter::with_value("method", "online");
    if let Some(count) = counts.values.iter().find(|count| count.fract() != 0.0) {
        return Err(Error::invalid(message![
            "Gibbs sampling needs integer counts, but the matrix has {count}; use ",
            online_method,
        ]));
    }
    if token_count > f64::from(i32::MAX) {
        return Err(Error::invalid(message![
            "Gibbs sampling supports at most 2^31 tokens, but there are {token_count}; use ",
            online_method,
        ]));
    }
    let document_count = counts.row_count();
    if let Some(entry_count) = authors.map(Ragged::len).filter(|&count| count != document_count) {
        return Err(Error::invalid(message![
            "there are {document_count} documents, but ",
            Parameter::new("authors"),
            " has {entry_count} entries",
        ]));
    }
    Ok(())
}

/// The mean of `sample_count` states of the counts, with an unpadded row for each owner or word.
struct MeanCounts {
    values: Vec<f32>,
    topic_count: usize,
    sample_count: usize,
}

impl MeanCounts {
    fn new(grouping: &Grouping, topic_count: usize, sample_count: usize) -> Self {
        Self {
            values: vec![0.0; grouping.locations.len() * topic_count],
            topic_count,
            sample_count,
        }
    }

    fn add_sample(
        &mut self,
        tables: &[Mutex<impl CountTable>],
        grouping: &Grouping,
        job: &Job,
    ) -> Result<()> {
        let Self { ref mut values, topic_count, sample_count } = *self;
        for (table, ids) in tables.iter().zip(&grouping.members) {
            job.check_cancelled()?;
            lock(table).for_each_nonzero(|row, topic, count| {
                values[ids[row] as usize * topic_count + topic] +=
                    count as f32 / sample_count as f32;
            });
        }
        Ok(())
    }
}
