//! The expected count of each word in each topic. It is the sufficient statistic of EM and of
//! online training, so the counts of batches and shards can be summed.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::e_step::EStep;
use super::model::{DocumentInput, TopicModel};
use super::parameters::TopicParameters;
use super::topic_rows::iter_unpadded_rows;
use crate::collections::{Array, SparseBuffer};
use crate::io::ModelArchive;
use crate::{Error, Job, Result};

#[derive(Clone, Copy, Serialize, Deserialize)]
struct CountTotals {
    /// Identifies the model under which the counts were computed.
    #[serde(rename = "model")]
    model_hash: u64,
    #[serde(rename = "documents")]
    document_count: u64,
    #[serde(rename = "tokens")]
    token_count: f64,
    log_likelihood: f64,
}

pub struct ExpectedCounts {
    totals: CountTotals,
    word_topic: Array<f32>,
}

impl ExpectedCounts {
    fn check_model(&self, model_hash: u64, table_size: usize) -> Result<()> {
        if self.totals.model_hash == model_hash && self.word_topic.len() == table_size {
            return Ok(());
        }
        Err(Error::invalid(
            "the counts come from different models; compute them all with the same model",
        ))
    }

    pub fn merge(&self, other: &Self) -> Result<Self> {
        self.check_model(other.totals.model_hash, other.word_topic.len())?;
        let totals = CountTotals {
            model_hash: self.totals.model_hash,
            document_count: self.totals.document_count.saturating_add(other.totals.document_count),
            token_count: self.totals.token_count + other.totals.token_count,
            log_likelihood: self.totals.log_likelihood + other.totals.log_likelihood,
        };
        let sums: Vec<f32> = self
            .word_topic
            .iter()
            .zip(&*other.word_topic)
            .map(|(left, right)| left + right)
            .collect();
        Ok(Self { totals, word_topic: sums.into() })
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new("topic-counts", self.totals);
        archive.put("sums", &self.word_topic);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        Ok(Self { totals: archive.options()?, word_topic: archive.get("sums")? })
    }
}

impl TopicModel {
    fn compute_hash(&self) -> u64 {
        xxh3_64(&self.parameters.word_topic.bytes())
    }

    /// Runs one E step over `input`, a batch at a time.
    pub fn compute_expected_counts(
        &self,
        input: DocumentInput,
        job: &Job,
    ) -> Result<ExpectedCounts> {
        let TopicParameters { word_topic, alpha, .. } = &self.parameters;
        let topic_count = self.topic_count();
        job.check_memory_budget(20 * word_topic.len(), "counting each word in each topic")?;
        let e_step = EStep {
            method: self.inference_method(),
            alpha,
            word_topic,
            scales: &vec![1.0; topic_count],
            offsets: &vec![0.0; topic_count],
        };
        let mut totals = CountTotals {
            model_hash: self.compute_hash(),
            document_count: 0,
            token_count: 0.0,
            log_likelihood: 0.0,
        };
        let mut sums = vec![0.0f64; word_topic.len()];
        let mut add_batch = |batch: SparseBuffer| {
            totals.document_count += batch.offsets.len() as u64 - 1;
            totals.token_count += batch.values.iter().map(|&count| f64::from(count)).sum::<f64>();
            let expected = e_step.compute_counts(batch, job)?;
            totals.log_likelihood += expected.log_likelihood;
            let rows = iter_unpadded_rows(&expected.counts, topic_count);
            for (&word, counts) in expected.words.iter().zip(rows) {
                for (sum, &count) in sums[word as usize * topic_count..].iter_mut().zip(counts) {
                    *sum += f64::from(count);
                }
            }
            Ok(())
        };
        let mut batch = SparseBuffer::default();
        self.map_batches(input, job, &Ok, &mut |rows| {
            batch.append(&rows);
            let is_full = batch.columns.len().max(batch.offsets.len() * topic_count / 8) > 1 << 18;
            if is_full { add_batch(std::mem::take(&mut batch)) } else { Ok(()) }
        })?;
        add_batch(batch)?;
        let sums: Vec<f32> = sums.into_iter().map(|sum| sum as f32).collect();
        Ok(ExpectedCounts { totals, word_topic: sums.into() })
    }

    /// The M step. Returns a model whose counts have moved toward `counts` by the fraction `rate`.
    /// If `rate` is below 1, `counts` are first scaled to the model's total.
    pub fn apply_counts(&self, counts: &ExpectedCounts, rate: f32) -> Result<Self> {
        let parameters = &self.parameters;
        counts.check_model(self.compute_hash(), parameters.word_topic.len())?;
        if counts.totals.token_count <= 0.0 {
            return Err(Error::invalid("the counts are empty: their texts have no known word"));
        }
        let scale = if rate < 1.0 {
            rate * parameters.topic_sizes.iter().sum::<f32>() / counts.totals.token_count as f32
        } else {
            1.0
        };
        let interpolated = parameters
            .to_counts()
            .zip(&*counts.word_topic)
            .map(|(old, new)| (1.0 - rate) * old + scale * new)
            .collect();
        let order: Vec<usize> = (0..self.topic_count()).collect();
        let mut model = self.clone();
        model.parameters = TopicParameters {
            author_topic: parameters.author_topic.clone(),
            ..TopicParameters::from_counts(interpolated, &order, &parameters.alpha, parameters.beta)
        };
        Ok(model)
    }
}
