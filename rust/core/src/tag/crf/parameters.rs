//! Selection of the weights to train, with their initial values and curvature estimates.
//!
//! During training, one vector holds the transitions followed by the feature weights.

use super::examples::ExampleBatch;
use super::model::Crf;
use super::options::CrfOptions;
use super::sparsity::SparsityPattern;
use crate::message::Parameter;
use crate::tag::NO_LABEL;
use crate::{Error, Job, Result, message};

/// The curvature that marks a weight which must stay 0.
pub const FROZEN_CURVATURE: f32 = -1.0;

/// A label that occurred with a feature.
#[derive(Clone, Copy)]
struct LabelNode {
    label: u32,
    /// The index of the feature's next node, or 0 at the end of the list.
    next: u32,
    /// The sum of the feature's squared values at tokens with this label.
    squared_sum: f32,
}

/// A linked list of labels per feature, whose head is at the feature's id. Most features occur with
/// one label, and need no further node.
struct ObservedLabels(Vec<LabelNode>);

impl ObservedLabels {
    fn new(feature_count: usize) -> Self {
        Self(vec![LabelNode { label: NO_LABEL, next: 0, squared_sum: 0.0 }; feature_count])
    }

    #[inline]
    fn record(&mut self, feature: u32, label: u32, squared_value: f32) {
        let nodes = &mut self.0;
        let mut index = feature as usize;
        while nodes[index].label != label && nodes[index].label != NO_LABEL {
            if nodes[index].next == 0 {
                nodes[index].next = nodes.len() as u32;
                nodes.push(LabelNode { label, next: 0, squared_sum: 0.0 });
            }
            index = nodes[index].next as usize;
        }
        nodes[index].label = label;
        nodes[index].squared_sum += squared_value;
    }

    fn iter_feature(&self, feature: usize) -> impl Iterator<Item = LabelNode> {
        std::iter::successors(Some(self.0[feature]), |node| {
            (node.next != 0).then(|| self.0[node.next as usize])
        })
        .filter(|node| node.label != NO_LABEL)
    }
}

/// Estimates a diagonal element of the Hessian from the sum of a feature's squared values at the
/// weight's label, and at all labels. The constants minimized the number of iterations on chunking,
/// part-of-speech tagging and named-entity recognition.
fn estimate_curvature(label_sum: f32, total_sum: f32) -> f32 {
    0.12 * (label_sum + total_sum).powf(0.55)
}

/// The weights that a corpus requires.
pub struct ParameterLayout {
    pub pattern: SparsityPattern,
    /// The number of occurrences of each feature.
    pub feature_counts: Vec<u32>,
    /// The estimated curvature of the loss along each weight, or [`FROZEN_CURVATURE`].
    pub curvatures: Vec<f32>,
}

impl ParameterLayout {
    /// Selects the weights for `batches`. Every feature weight of `base_model` is included.
    pub fn new(
        batches: &[ExampleBatch],
        feature_count: usize,
        label_count: usize,
        base_model: Option<&Crf>,
        options: &CrfOptions,
        job: &Job,
    ) -> Result<Self> {
        let mut feature_counts = vec![0u32; feature_count];
        let mut transition_counts = vec![0.0f32; label_count * label_count];
        let mut observed = ObservedLabels::new(feature_count);
        for examples in batches {
            job.check_cancelled()?;
            for (token, &label) in examples.gold_labels.iter().enumerate() {
                for (feature, value) in examples.token_features(token) {
                    let count = &mut feature_counts[feature as usize];
                    *count = count.saturating_add(1);
                    observed.record(feature, label, value * value);
                }
            }
            for [from, to] in examples.gold_transitions() {
                transition_counts[from * label_count + to] += 1.0;
            }
        }
        let inherited_count =
            base_model.map_or(0, |model| model.feature_count().min(feature_count));
        if let Some(Crf { pattern, .. }) = base_model {
            for feature in 0..inherited_count as u32 {
                let labels = pattern.labels[pattern.weight_range(feature)].iter();
                for &label in labels.filter(|&&label| (label as usize) < label_count) {
                    observed.record(feature, label, 0.0);
                }
            }
        }
        let is_trainable = |count: f32| options.full_count.is_some() || count > 0.0;
        let mut curvatures: Vec<_> = transition_counts
            .into_iter()
            .map(|count| {
                if is_trainable(count) {
                    estimate_curvature(count, count)
                } else {
                    FROZEN_CURVATURE
                }
            })
            .collect();
        let mut offsets = vec![0];
        let mut labels = Vec::new();
        let mut nodes = Vec::new();
        for (feature, &count) in feature_counts.iter().enumerate() {
            nodes.clear();
            if count >= options.min_count || feature < inherited_count {
                nodes.extend(observed.iter_feature(feature));
                if options.full_count.is_some_and(|full_count| count >= full_count) {
                    nodes.extend((0..label_count as u32).map(|label| LabelNode {
                        label,
                        next: 0,
                        squared_sum: 0.0,
                    }));
                }
                // The sort is stable, so deduplication keeps the observed node of each label.
                nodes.sort_by_key(|node| node.label);
                nodes.dedup_by_key(|node| node.label);
            }
            let total_sum = nodes.iter().map(|node| node.squared_sum).sum();
            labels.extend(nodes.iter().map(|node| node.label));
            curvatures
                .extend(nodes.iter().map(|node| estimate_curvature(node.squared_sum, total_sum)));
            if labels.len() >= 1 << 31 {
                return Err(Error::invalid(message![
                    "the model would have more than 2 billion weights; raise ",
                    Parameter::new("min_count")
                ]));
            }
            offsets.push(labels.len() as u32);
        }
        let pattern = SparsityPattern { offsets: offsets.into(), labels: labels.into() };
        Ok(Self { pattern, feature_counts, curvatures })
    }

    /// Returns the initial weights: those of `base_model` where it has them, and zero elsewhere.
    pub fn initialize_weights(&self, label_count: usize, base_model: Option<&Crf>) -> Vec<f32> {
        let mut weights = vec![0.0; self.curvatures.len()];
        let Some(model) = base_model else { return weights };
        let (transitions, feature_weights) = weights.split_at_mut(label_count * label_count);
        let base_rows = model.base.chain.transitions.chunks(model.base.chain.label_count);
        for (row, base_row) in transitions.chunks_mut(label_count).zip(base_rows) {
            row.iter_mut().zip(base_row).for_each(|(weight, base_weight)| *weight = *base_weight);
        }
        for feature in 0..model.feature_count() as u32 {
            for base_index in model.pattern.weight_range(feature) {
                if let Some(index) =
                    self.pattern.find_weight(feature, model.pattern.labels[base_index])
                {
                    feature_weights[index] = model.weights[base_index];
                }
            }
        }
        weights
    }
}
