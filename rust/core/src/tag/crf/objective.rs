//! The negative log-likelihood of the training corpus, and its gradient.
//!
//! Shards are evaluated in parallel and summed in order, so the result does not depend on the
//! number of threads.

use super::examples::ExampleBatch;
use super::shard::{NO_DENSE_ROW, PartialGradient, Shard, ShardWeights};
use super::sparsity::SparsityPattern;
use crate::math::simd::{AlignedF32x16, dispatch, level};
use crate::runtime::{ObjectPool, for_each_ordered, map_ordered};
use crate::tag::Chain;
use crate::tag::lattice::LANES;
use crate::{Job, Result};

pub struct CrfObjective<'a> {
    label_count: usize,
    pattern: &'a SparsityPattern,
    shards: Vec<Shard>,
    /// The negated count of each transition in the gold paths.
    negated_gold_transitions: Vec<f64>,
    /// The dense features, and a padded row of weights and of gradient for each.
    dense_features: Vec<u32>,
    dense_weights: Vec<AlignedF32x16>,
    dense_gradient: Vec<AlignedF32x16>,
    score_buffers: ObjectPool<Vec<AlignedF32x16>>,
    gradient_buffers: ObjectPool<PartialGradient>,
}

impl<'a> CrfObjective<'a> {
    /// `feature_counts` has the number of occurrences of each feature.
    pub fn new(
        batches: Vec<ExampleBatch>,
        label_count: usize,
        pattern: &'a SparsityPattern,
        feature_counts: Vec<u32>,
        job: &Job,
    ) -> Result<Self> {
        let block_count = label_count.div_ceil(LANES);
        let mut dense_features = Vec::new();
        // Each count is overwritten with the feature's dense row.
        let mut dense_rows = feature_counts;
        for (feature, entry) in (0..).zip(&mut dense_rows) {
            // In units of one sparse entry, a block costs 1/4 per occurrence and 8 per iteration.
            let count = *entry as usize;
            let is_dense =
                count * pattern.weight_range(feature).len() > block_count * (count / 4 + 8);
            *entry = if is_dense { dense_features.len() as u32 } else { NO_DENSE_ROW };
            dense_features.extend(is_dense.then_some(feature));
        }
        let mut negated_gold_transitions = vec![0.0; label_count * label_count];
        for [from, to] in batches.iter().flat_map(ExampleBatch::gold_transitions) {
            negated_gold_transitions[from * label_count + to] -= 1.0;
        }
        let shards = map_ordered(job, batches, |examples| {
            Shard::new(examples, pattern, &dense_rows, block_count * LANES)
        })?;
        let dense_weights = vec![AlignedF32x16([0.0; LANES]); dense_features.len() * block_count];
        Ok(Self {
            label_count,
            pattern,
            shards,
            negated_gold_transitions,
            dense_features,
            dense_gradient: dense_weights.clone(),
            dense_weights,
            score_buffers: ObjectPool::default(),
            gradient_buffers: ObjectPool::default(),
        })
    }

    /// Returns the unregularized loss at `weights`, and overwrites `gradient`. Both hold the
    /// transitions followed by the feature weights.
    pub fn evaluate(&mut self, weights: &[f32], gradient: &mut [f32], job: &Job) -> Result<f64> {
        let Self { label_count, pattern, dense_features, dense_weights, dense_gradient, .. } = self;
        let (transitions, weights) = weights.split_at(*label_count * *label_count);
        let chain = Chain::from_transitions(*label_count, transitions.into());
        let mut transition_sums = self.negated_gold_transitions.clone();
        let mut loss = transition_sums
            .iter()
            .enumerate()
            .map(|(index, count)| count * chain.rounded_transition(index))
            .sum();
        let weight_rows =
            AlignedF32x16::as_floats_mut(dense_weights).chunks_exact_mut(chain.row_width());
        for (&feature, row) in dense_features.iter().zip(weight_rows) {
            pattern
                .weight_range(feature)
                .for_each(|index| row[pattern.labels[index] as usize] = weights[index]);
        }
        gradient.fill(0.0);
        let (transition_gradient, gradient) = gradient.split_at_mut(transitions.len());
        let weights = ShardWeights { dense: dense_weights, sparse: weights };
        let evaluate_shard = |shard| {
            let mut partial = self.gradient_buffers.take().unwrap_or_default();
            self.score_buffers.with(Vec::new, |scores| {
                Shard::compute_gradient(shard, &chain, weights, scores, &mut partial, job)
            })?;
            Ok((shard, partial))
        };
        for_each_ordered(job, self.shards.iter().map(Ok), evaluate_shard, |(shard, partial)| {
            loss += partial.loss;
            transition_sums
                .iter_mut()
                .zip(&partial.expected_transitions)
                .for_each(|(sum, term)| *sum += term);
            dispatch!(level(), simd => {
                shard.add_gradient(simd, chain.block_count, &partial, dense_gradient, gradient);
            });
            self.gradient_buffers.put(partial);
            Ok(())
        })?;
        transition_gradient
            .iter_mut()
            .zip(transition_sums)
            .for_each(|(output, sum)| *output = sum as f32);
        let gradient_rows =
            AlignedF32x16::as_floats_mut(dense_gradient).chunks_exact_mut(chain.row_width());
        for (&feature, row) in dense_features.iter().zip(gradient_rows) {
            pattern
                .weight_range(feature)
                .for_each(|index| gradient[index] = row[pattern.labels[index] as usize]);
            row.fill(0.0);
        }
        Ok(loss)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        /// Feature 0 has every label and is usually dense. Features 1 and 2 are sparse.
        #[test]
        fn gradient_matches_finite_differences(
            label_count in prop::sample::select(vec![3usize, 18]),
            tokens in prop::collection::vec((0..3u32, 0..3u32, -2.0..2f32), 2..30),
            seed in 0..1000usize,
        ) {
            let labels: Vec<u32> = (0..label_count as u32).chain([0, 2, 1]).collect();
            let offsets = [0, label_count, label_count + 2, label_count + 3].map(|end| end as u32);
            let pattern =
                SparsityPattern { offsets: offsets.to_vec().into(), labels: labels.into() };
            let examples = ExampleBatch {
                sentence_offsets: vec![0, 1, 1, tokens.len()],
                token_offsets: (0..=tokens.len() as u32).map(|token| 2 * token).collect(),
                features: tokens.iter().flat_map(|&(feature, _, _)| [0, feature]).collect(),
                values: tokens.iter().flat_map(|&(_, _, value)| [1.0, value]).collect(),
                gold_labels: tokens.iter().map(|&(_, label, _)| label).collect(),
            };
            let job = Job::default();
            let counts = vec![tokens.len() as u32, 1, 1];
            let mut objective =
                CrfObjective::new(vec![examples], label_count, &pattern, counts, &job).unwrap();
            let weight_count = label_count * label_count + label_count + 3;
            let weights: Vec<_> =
                (0..weight_count).map(|index| ((index * index + seed) as f32).sin()).collect();
            let mut gradient = weights.clone();
            let mut unused_gradient = weights.clone();
            objective.evaluate(&weights, &mut gradient, &job).unwrap();
            for index in (0..3).chain(label_count * label_count - 1..weight_count) {
                let [below, above] = [-0.01, 0.01].map(|delta| {
                    let mut perturbed = weights.clone();
                    perturbed[index] += delta;
                    objective.evaluate(&perturbed, &mut unused_gradient, &job).unwrap()
                });
                prop_assert!(((above - below) / 0.02 - f64::from(gradient[index])).abs() < 5e-3);
            }
        }
    }
}
