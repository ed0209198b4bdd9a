//! The output layer, which maps a hidden vector to label probabilities.

use fearless_simd::{f32x16, prelude::*};

use super::huffman::{InnerNode, build_tree, compute_paths};
use super::options::Loss;
use crate::classify::probabilities::softmax;
use crate::math::simd::exp;
use crate::math::sparse_product::sum_weighted_rows;

/// fastText adds this to a probability before it takes the logarithm.
pub const LOG_EPSILON: f32 = 1e-5;

pub struct OutputLayer {
    loss: Loss,
    /// Row-major, with a row for each label or inner node.
    pub weights: Vec<f32>,
    /// The transpose of `weights`, padded for SIMD loads.
    transposed_weights: Vec<f32>,
    /// `0..dim`, the rows of `transposed_weights` that a dense product adds.
    dimensions: Vec<u32>,
    /// Empty unless the loss is the hierarchical softmax.
    tree: Vec<InnerNode>,
}

impl OutputLayer {
    pub fn new(loss: Loss, weights: Vec<f32>, label_counts: &[u64]) -> Self {
        let row_count = label_counts.len();
        let dim = weights.len() / row_count;
        let mut transposed_weights: Vec<_> = (0..weights.len())
            .map(|index| weights[index % row_count * dim + index / row_count])
            .collect();
        transposed_weights.extend([0.0; 64]);
        let tree =
            if loss == Loss::HierarchicalSoftmax { build_tree(label_counts) } else { Vec::new() };
        Self { loss, weights, transposed_weights, dimensions: (0..dim as u32).collect(), tree }
    }

    /// Sets `scores` to the dot product of `hidden` with each row.
    #[inline(always)]
    pub fn compute_scores<S: Simd>(&self, simd: S, hidden: &[f32], scores: &mut [f32]) {
        sum_weighted_rows(simd, &self.dimensions, hidden, &self.transposed_weights, scores);
    }

    /// Replaces `scores` by probabilities. `epsilon` is 0, or [`LOG_EPSILON`] for the values that
    /// fastText reports. `buffer` is scratch space.
    #[inline(always)]
    pub fn convert_to_probabilities<S: Simd>(
        &self,
        simd: S,
        epsilon: f32,
        scores: &mut [f32],
        buffer: &mut Vec<f32>,
    ) {
        match self.loss {
            Loss::Softmax => _ = softmax(scores),
            // Reproduces fastText's sigmoid table, because users tuned thresholds on its values.
            Loss::OneVsAll | Loss::NegativeSampling => {
                for score in &mut *scores {
                    let quantized = ((*score + 8.0) * 32.0).floor() / 32.0 - 8.0;
                    *score = if score.abs() > 8.0 {
                        f32::from(*score > 0.0)
                    } else {
                        (1.0 + (-quantized).exp()).recip()
                    };
                }
            }
            Loss::HierarchicalSoftmax => {
                // `buffer` holds the sigmoid of each inner node, then the probability of each node.
                let label_count = scores.len();
                let padded_count = label_count.next_multiple_of(16);
                buffer.clear();
                buffer.extend_from_slice(scores);
                buffer.resize(padded_count + 2 * label_count - 1, 1.0);
                let (sigmoids, probabilities) = buffer.split_at_mut(padded_count);
                for block in sigmoids.as_chunks_mut().0 {
                    (f32x16::splat(simd, 1.0) / (exp(-f32x16::load_array_ref(simd, block)) + 1.0))
                        .store_array(block);
                }
                for (row, node) in self.tree.iter().enumerate().rev() {
                    let probability = probabilities[label_count + row];
                    probabilities[node.left] = probability * (1.0 - sigmoids[row] + epsilon);
                    probabilities[node.right] = probability * (sigmoids[row] + epsilon);
                }
                return scores.copy_from_slice(&probabilities[..label_count]);
            }
        }
        for score in scores {
            *score += epsilon;
        }
    }

    /// Returns the direction in which a hidden vector favors `label` over `other_label`. For the
    /// hierarchical softmax, it is the gradient of their log odds at the origin.
    pub fn compute_direction(&self, label: usize, other_label: usize) -> Vec<f32> {
        let dim = self.dimensions.len();
        let mut direction = vec![0.0; dim];
        let mut add_row = |row: usize, factor: f32| {
            let weights = &self.weights[row * dim..];
            direction.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += factor * weight);
        };
        let paths = compute_paths(&self.tree);
        for (label, sign) in [(label, 1.0), (other_label, -1.0)] {
            if self.loss == Loss::HierarchicalSoftmax {
                for decision in &paths[label] {
                    add_row(decision.row, sign * if decision.is_positive { 0.5 } else { -0.5 });
                }
            } else {
                add_row(label, sign);
            }
        }
        direction
    }
}
