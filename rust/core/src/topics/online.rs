//! Online variational Bayes for LDA (Hoffman, Blei and Bach 2010). Each shuffled batch moves the
//! topics' counts a decreasing step toward its own expected counts, scaled up to the corpus. Only
//! one batch is in memory. This is the collapsed form (Foulds et al. 2013), which weights topics by
//! their counts instead of exp(digamma(count)), and so does not lock a rare word into one topic.
//!
//! Training starts from a short run of the Gibbs sampler on a sample, which also estimates alpha.
//! All counts decay through one shared factor, so a step updates only the rows of its own words.

use serde::Deserialize;

use super::documents::Documents;
use super::e_step::EStep;
use super::gibbs::{GibbsTrainer, WARM_START_SWEEPS};
use super::inference::InferenceMethod;
use super::parameters::TopicParameters;
use super::topic_rows::{iter_unpadded_rows, sort_topics_by_size};
use crate::collections::SparseBuffer;
use crate::math::sampling::create_rng;
use crate::{Job, Result};

/// Step t has the size (`STEP_OFFSET` + t) to the power -`STEP_DECAY`.
const STEP_OFFSET: f32 = 4.0;
const STEP_DECAY: f32 = 0.55;
const DEFAULT_BETA: f32 = 0.05;
const TRACE_POINTS: usize = 50;

#[derive(Deserialize)]
pub struct OnlineTrainer {
    #[serde(rename = "topics")]
    topic_count: usize,
    pub epochs: usize,
    batch_size: usize,
    alpha: Option<f32>,
    beta: Option<f32>,
    seed: u64,
}

/// Sums over the batches since the last point of the trace.
#[derive(Default)]
struct TraceInterval {
    token_count: f64,
    log_likelihood: f64,
}

struct OnlineState<'a> {
    trainer: &'a OnlineTrainer,
    documents: &'a Documents,
    alpha: Vec<f32>,
    beta: f32,
    /// The count of each word in each topic, divided by `decay`.
    scaled_counts: Vec<f32>,
    decay: f32,
    topic_sizes: Vec<f32>,
    step_count: usize,
    corpus_tokens: f64,
    processed_tokens: f64,
    interval: TraceInterval,
    trace: Vec<f32>,
}

impl<'a> OnlineState<'a> {
    fn new(trainer: &'a OnlineTrainer, documents: &'a Documents, job: &Job) -> Result<Self> {
        let OnlineTrainer { topic_count, alpha, beta, seed, .. } = *trainer;
        let initial =
            GibbsTrainer { topic_count, iterations: WARM_START_SWEEPS, alpha, beta, seed }
                .train_on_sample(documents, job)?;
        Ok(Self {
            trainer,
            documents,
            alpha: initial.alpha.to_vec(),
            beta: beta.unwrap_or(DEFAULT_BETA),
            scaled_counts: initial.to_counts().collect(),
            decay: 1.0,
            topic_sizes: initial.topic_sizes.to_vec(),
            step_count: 0,
            corpus_tokens: documents.token_count(),
            processed_tokens: 0.0,
            interval: TraceInterval::default(),
            trace: Vec::new(),
        })
    }

    fn train_batch(&mut self, batch: SparseBuffer, job: &Job) -> Result<()> {
        let OnlineTrainer { topic_count, batch_size, .. } = *self.trainer;
        let batch_tokens: f64 = batch.values.iter().map(|&count| f64::from(count)).sum();
        if batch_tokens <= 0.0 {
            return Ok(());
        }
        let beta_sum = self.documents.word_count() as f32 * self.beta;
        let inverse_sizes = self.topic_sizes.iter().map(|size| (size + beta_sum).recip());
        let e_step = EStep {
            method: InferenceMethod::Cvb0,
            alpha: &self.alpha,
            word_topic: &self.scaled_counts,
            scales: &inverse_sizes.clone().map(|inverse| self.decay * inverse).collect::<Vec<_>>(),
            offsets: &inverse_sizes.map(|inverse| self.beta * inverse).collect::<Vec<_>>(),
        };
        let expected = e_step.compute_counts(batch, job)?;

        // A batch with few tokens, such as the last of an epoch, takes a proportionally small step.
        let batch_fraction = (batch_size as f64 / self.documents.document_count() as f64).min(1.0);
        let mean_batch_tokens = self.corpus_tokens * batch_fraction;
        let step_size = (STEP_OFFSET + self.step_count as f32).powf(-STEP_DECAY)
            * (batch_tokens / mean_batch_tokens).min(1.0) as f32;
        let count_scale = step_size * (self.corpus_tokens / batch_tokens) as f32;
        self.decay *= 1.0 - step_size;
        self.topic_sizes.iter_mut().for_each(|size| *size *= 1.0 - step_size);
        let undecayed_scale = count_scale / self.decay;
        let rows = iter_unpadded_rows(&expected.counts, topic_count);
        for (&word, counts) in expected.words.iter().zip(rows) {
            let row = self.scaled_counts[word as usize * topic_count..].iter_mut();
            for ((scaled_count, size), count) in row.zip(&mut self.topic_sizes).zip(counts) {
                *scaled_count += undecayed_scale * count;
                *size += count_scale * count;
            }
        }
        if self.decay < 1e-10 {
            self.apply_decay();
        }
        self.step_count += 1;
        self.update_trace(batch_tokens, expected.log_likelihood);
        Ok(())
    }

    fn update_trace(&mut self, batch_tokens: f64, log_likelihood: f64) {
        self.processed_tokens += batch_tokens;
        self.interval.token_count += batch_tokens;
        self.interval.log_likelihood += log_likelihood;
        let total_tokens = self.trainer.epochs as f64 * self.corpus_tokens;
        if self.interval.token_count * TRACE_POINTS as f64 >= total_tokens {
            let interval = std::mem::take(&mut self.interval);
            let epoch = self.processed_tokens / self.corpus_tokens;
            self.trace
                .extend([epoch as f32, (interval.log_likelihood / interval.token_count) as f32]);
        }
    }

    /// Multiplies `decay` into `scaled_counts`, and flushes tiny counts to zero.
    fn apply_decay(&mut self) {
        let decay = std::mem::replace(&mut self.decay, 1.0);
        for count in &mut self.scaled_counts {
            *count = if *count * decay < 1e-10 { 0.0 } else { *count * decay };
        }
    }
}

impl OnlineTrainer {
    pub fn train(&self, documents: &Documents, job: &Job) -> Result<TopicParameters> {
        let table_bytes = 16 * documents.word_count() * self.topic_count;
        job.check_memory_budget(table_bytes, "the word-by-topic table")?;
        let mut state = OnlineState::new(self, documents, job)?;
        let mut batch = SparseBuffer::default();
        job.start_stage("training", self.epochs * documents.document_count(), "documents");
        for epoch in 0..self.epochs {
            let mut rng = create_rng(self.seed, epoch, 1);
            documents.matrix.for_each_shuffled(&mut rng, job, |_, words, counts| {
                batch.columns.extend_from_slice(words);
                batch.values.extend_from_slice(counts);
                batch.offsets.push(batch.columns.len() as u64);
                if batch.offsets.len() > self.batch_size {
                    state.train_batch(std::mem::take(&mut batch), job)?;
                }
                Ok(())
            })?;
            state.train_batch(std::mem::take(&mut batch), job)?;
        }
        state.apply_decay();
        let order = sort_topics_by_size(&state.scaled_counts, self.topic_count);
        Ok(TopicParameters {
            trace: state.trace.into(),
            ..TopicParameters::from_counts(state.scaled_counts, &order, &state.alpha, state.beta)
        })
    }
}
