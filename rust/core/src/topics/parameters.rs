//! The result of training: row-major tables with a column for each topic.

use super::topic_rows::{permute_columns, sum_columns};
use crate::collections::Array;

#[derive(Clone)]
pub struct TopicParameters {
    /// p(word | topic), which is (count + `beta`) / (size + word count * `beta`). For LSA, the right
    /// singular vectors.
    pub word_topic: Array<f32>,
    /// The number of tokens in each topic. For LSA, the singular values.
    pub topic_sizes: Array<f32>,
    pub alpha: Array<f32>,
    pub beta: f32,
    /// A row for each training document, or empty if the trainer leaves them to be inferred.
    pub doc_topic: Array<f32>,
    pub author_topic: Array<f32>,
    /// Consecutive pairs of an iteration and the log-likelihood per token at that iteration.
    pub trace: Array<f32>,
}

impl TopicParameters {
    /// Smooths and normalizes word-by-topic `counts`. Topic `order[i]` becomes topic `i`.
    pub(super) fn from_counts(
        mut counts: Vec<f32>,
        order: &[usize],
        alpha: &[f32],
        beta: f32,
    ) -> Self {
        let topic_count = order.len();
        let word_count = counts.len() / topic_count;
        let sizes = sum_columns(&counts, topic_count);
        let compute_scale =
            |size: &f64| (size + word_count as f64 * f64::from(beta)).max(1e-30).recip() as f32;
        let scales: Vec<f32> = sizes.iter().map(compute_scale).collect();
        for row in counts.chunks_exact_mut(topic_count) {
            row.iter_mut().zip(&scales).for_each(|(count, scale)| *count = (*count + beta) * scale);
        }
        let topic_sizes = order.iter().map(|&topic| sizes[topic] as f32).collect();
        let alpha = permute_columns(alpha.to_vec(), order).into();
        Self { alpha, beta, ..Self::from_factors(permute_columns(counts, order), topic_sizes) }
    }

    /// Creates parameters whose priors are zero and whose other tables are empty.
    pub fn from_factors(word_topic: Vec<f32>, topic_sizes: Vec<f32>) -> Self {
        Self {
            word_topic: word_topic.into(),
            alpha: vec![0.0; topic_sizes.len()].into(),
            topic_sizes: topic_sizes.into(),
            beta: 0.0,
            doc_topic: Vec::new().into(),
            author_topic: Vec::new().into(),
            trace: Vec::new().into(),
        }
    }

    /// Recovers the word-by-topic counts. This is the inverse of [`Self::from_counts`].
    pub(super) fn to_counts(&self) -> impl Iterator<Item = f32> {
        let beta_sum = (self.word_topic.len() / self.topic_sizes.len()) as f32 * self.beta;
        let entries = self.word_topic.iter().zip(self.topic_sizes.iter().cycle());
        entries
            .map(move |(probability, size)| (probability * (size + beta_sum) - self.beta).max(0.0))
    }
}
