//! Estimates a naive Bayes model from [`LabelCounts`], in time linear in features x labels.
//!
//! The complement model is that of Rennie et al. (2003), without their weight normalization.

use std::f32::consts::LN_10;

use serde::{Deserialize, Serialize};

use super::label_counts::{CountsMetadata, LabelCounts};
use super::linear::LinearClassifier;
use super::targets::{ClassWeight, check_label_count};
use crate::collections::Vocabulary;
use crate::features::Vectorizer;
use crate::io::ModelArchive;
use crate::math::simd::log10_in_place;
use crate::runtime::map_ordered;
use crate::{Error, Job, Parameter, Result, message};

const FEATURES_PER_TASK: usize = 1024;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum EventModel {
    Multinomial,
    Bernoulli,
    Complement,
}

#[derive(Serialize, Deserialize)]
pub struct NaiveBayesOptions {
    model: EventModel,
    /// The pseudocount that is added to each count.
    smoothing: f64,
    #[serde(skip_serializing)]
    class_weight: ClassWeight,
}

impl LabelCounts {
    /// Applies `min_count` and `max_features`. Returns the ids of the remaining features, and a
    /// vectorizer that has only those.
    fn select_features(&self) -> Result<(Vec<u32>, Option<Vectorizer>)> {
        let Some(mut vectorizer) = self.vectorizer.clone() else {
            return Ok(((0..self.feature_count() as u32).collect(), None));
        };
        let ids = vectorizer.extractor.config.select_features(&self.document_frequencies)?;
        if ids.len() < self.feature_count() {
            let names: Vec<_> = ids.iter().map(|&id| vectorizer.features.word(id)).collect();
            vectorizer.features = Vocabulary::new(&names);
        }
        Ok((ids, Some(vectorizer)))
    }

    pub fn estimate(&self, options: &NaiveBayesOptions, job: &Job) -> Result<LinearClassifier> {
        let CountsMetadata { labels, label_weights, binary } = &self.metadata;
        let NaiveBayesOptions { model, smoothing: alpha, .. } = *options;
        check_label_count(labels)?;
        if model == EventModel::Bernoulli && !binary {
            return Err(Error::invalid(message![
                "the Bernoulli model needs counts that were made with ",
                Parameter::new("binary"),
                " set to True",
            ]));
        }
        let label_count = labels.len();
        let factors = options.class_weight.compute_factors(labels, label_weights)?;
        let (feature_ids, vectorizer) = self.select_features()?;
        let get_count = |label: usize, id: u32| {
            factors[label] * f64::from_bits(self.feature_sums[label][id as usize])
        };
        let label_totals = map_ordered(job, 0..label_count, |label| {
            Ok(feature_ids.iter().map(|&id| get_count(label, id)).sum::<f64>())
        })?;
        let total = label_totals.iter().sum::<f64>();
        let total_alpha = alpha * feature_ids.len() as f64;
        let label_weights: Vec<_> =
            label_weights.iter().zip(&factors).map(|(weight, factor)| weight * factor).collect();

        // Fills the weights of some features. Returns, for each label, the log probability that
        // all of them are absent, which only the Bernoulli model adds to its bias.
        let estimate_chunk = |(ids, weights): (&[u32], &mut [f32])| {
            let mut log_absences = vec![0.0; label_count];
            let mut counts = vec![0.0; label_count];
            for (&id, row) in ids.iter().zip(weights.chunks_exact_mut(label_count)) {
                (0..label_count).for_each(|label| counts[label] = get_count(label, id));
                let feature_total: f64 = counts.iter().sum();
                for (label, (weight, &count)) in row.iter_mut().zip(&counts).enumerate() {
                    *weight = match model {
                        EventModel::Multinomial => {
                            (count + alpha) / (label_totals[label] + total_alpha)
                        }
                        EventModel::Complement => {
                            (total - label_totals[label] + total_alpha)
                                / ((feature_total - count).max(0.0) + alpha)
                        }
                        EventModel::Bernoulli => {
                            let absent_count = (label_weights[label] - count).max(0.0) + alpha;
                            log_absences[label] +=
                                (absent_count / (label_weights[label] + 2.0 * alpha)).ln();
                            (count + alpha) / absent_count
                        }
                    } as f32;
                }
            }
            convert_to_centered_logs(weights, label_count);
            Ok(log_absences)
        };
        let mut weights = vec![0.0; feature_ids.len() * label_count];
        let chunks = feature_ids
            .chunks(FEATURES_PER_TASK)
            .zip(weights.chunks_mut(FEATURES_PER_TASK * label_count));
        let log_absences = map_ordered(job, chunks, estimate_chunk)?;

        let compute_bias = |label: usize| {
            let log_prior =
                if model == EventModel::Complement { 0.0 } else { label_weights[label].ln() };
            log_prior + log_absences.iter().map(|chunk| chunk[label]).sum::<f64>()
        };
        let bias: Vec<_> = (0..label_count).map(compute_bias).collect();
        let max_bias = bias.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let bias: Vec<_> = bias.iter().map(|bias| (bias - max_bias) as f32).collect();
        Ok(LinearClassifier {
            header: ModelArchive::new("naive-bayes", options).header,
            labels: labels.clone(),
            vectorizer,
            is_binary: *binary,
            bias: bias.into(),
            weights: weights.into(),
        })
    }
}

/// Replaces each value by its natural logarithm, minus the mean of its row. The softmax depends
/// only on differences, and small values accumulate less rounding error.
fn convert_to_centered_logs(values: &mut [f32], row_length: usize) {
    log10_in_place(values);
    for row in values.chunks_exact_mut(row_length) {
        let mean = row.iter().sum::<f32>() / row_length as f32;
        for value in row {
            *value = (*value - mean) * LN_10;
        }
    }
}
