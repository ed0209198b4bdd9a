//! One step of stochastic gradient descent.
//!
//! Plain updates are fastText's. In adaptive updates, a rare row has a higher learning rate than a
//! frequent one, as under tf-idf, and the step is normalized so that the hidden vector moves equally
//! far for any text length.

use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::huffman::{Decision, build_tree, compute_paths};
use super::options::Loss;
use crate::classify::probabilities::softmax;
use crate::classify::targets::Targets;
use crate::math::simd::{Simd, dot};
use crate::math::sparse_product::sum_weighted_rows;

#[derive(Clone, Copy)]
pub struct LearningRates {
    pub input: f32,
    pub output: f32,
}

impl LearningRates {
    pub fn scale(self, factor: f32) -> Self {
        Self { input: self.input * factor, output: self.output * factor }
    }
}

/// Both matrices are row-major, with `dim` columns.
pub struct Weights {
    pub dim: usize,
    pub input: Vec<f32>,
    pub output: Vec<f32>,
}

pub struct SgdTrainer<'a> {
    pub weights: Weights,
    loss: Loss,
    targets: &'a Targets,
    /// For each label, its path in the Huffman tree. Only the hierarchical softmax has them.
    paths: Vec<Vec<Decision>>,
    /// The relative learning rate of each input row. Empty for plain updates.
    row_rates: Vec<f32>,
    // The remaining fields are scratch space.
    hidden: Vec<f32>,
    hidden_gradient: Vec<f32>,
    scores: Vec<f32>,
    row_steps: Vec<f32>,
}

impl<'a> SgdTrainer<'a> {
    pub fn new(weights: Weights, loss: Loss, targets: &'a Targets, row_rates: Vec<f32>) -> Self {
        let paths = match loss {
            Loss::HierarchicalSoftmax => compute_paths(&build_tree(&targets.counts)),
            _ => Vec::new(),
        };
        Self {
            hidden: vec![0.0; weights.dim],
            hidden_gradient: vec![0.0; weights.dim],
            scores: Vec::new(),
            row_steps: Vec::new(),
            weights,
            loss,
            targets,
            paths,
            row_rates,
        }
    }

    /// Updates the weights for the text with index `text`, whose hidden vector is the sum of the
    /// input `rows` times `values`. Returns its weighted loss.
    #[inline(always)]
    pub fn update_weights<S: Simd>(
        &mut self,
        simd: S,
        text: usize,
        rows: &[u32],
        values: &[f32],
        rates: LearningRates,
        rng: &mut Xoshiro256PlusPlus,
    ) -> f32 {
        let Self { hidden, hidden_gradient, scores, row_steps, row_rates, .. } = self;
        let Weights { input, output, .. } = &mut self.weights;
        let labels = self.targets.label_ids.row(text);
        let text_weight = self.targets.weights[text];
        let dim = hidden.len();
        if labels.is_empty() || rows.is_empty() {
            return 0.0;
        }

        // Forward pass. The softmax losses learn one of the text's labels, chosen at random.
        sum_weighted_rows(simd, rows, values, input, hidden);
        let label = labels[rng.random_range(0..labels.len())] as usize;
        let is_hierarchical = self.loss == Loss::HierarchicalSoftmax;
        let get_decision = |index: usize| {
            if is_hierarchical {
                self.paths[label][index]
            } else {
                Decision { row: index, is_positive: labels.contains(&(index as u32)) }
            }
        };
        scores.resize(
            if is_hierarchical { self.paths[label].len() } else { output.len() / dim },
            0.0,
        );
        for (index, score) in scores.iter_mut().enumerate() {
            let output_row = &output[get_decision(index).row * dim..][..dim];
            let mut lanes = [0.0; 16];
            for (hidden, weights) in hidden.chunks(16).zip(output_row.chunks(16)) {
                lanes
                    .iter_mut()
                    .zip(hidden)
                    .zip(weights)
                    .for_each(|((lane, hidden), weight)| *lane += hidden * weight);
            }
            *score = lanes.iter().sum();
        }

        // The loss. Each score is replaced by the derivative of the loss with respect to it.
        let mut loss = 0.0;
        if self.loss == Loss::Softmax {
            loss = -scores[label];
            loss += softmax(scores);
            scores[label] -= 1.0;
        } else {
            for (index, score) in scores.iter_mut().enumerate() {
                let sign = if get_decision(index).is_positive { -1.0 } else { 1.0 };
                loss += (sign * *score).max(0.0) + (-score.abs()).exp().ln_1p();
                *score = sign / (1.0 + (-sign * *score).exp());
            }
        }

        // Backward pass through the output layer.
        hidden_gradient.fill(0.0);
        for (index, error) in scores.iter().map(|error| text_weight * error).enumerate() {
            let output_row = &mut output[get_decision(index).row * dim..];
            for ((weight, gradient), hidden) in
                output_row.iter_mut().zip(&mut *hidden_gradient).zip(&*hidden)
            {
                *gradient += error * *weight;
                *weight -= rates.output * error * hidden;
            }
        }

        // The input rows. Adaptive updates skip a negligible gradient.
        let is_plain = row_rates.is_empty();
        if is_plain || hidden_gradient.iter().any(|gradient| gradient.abs() > 1e-4) {
            row_steps.clear();
            row_steps.extend(
                rows.iter()
                    .zip(values)
                    .map(|(&row, value)| value * row_rates.get(row as usize).unwrap_or(&1.0)),
            );
            let normalizer = if is_plain { 1.0 } else { dot(row_steps, values) as f32 };
            for (&row, row_step) in rows.iter().zip(&*row_steps) {
                let step = rates.input / normalizer * row_step;
                subtract_scaled(&mut input[row as usize * dim..][..dim], step, hidden_gradient);
            }
        }
        text_weight * loss
    }
}

/// Subtracts `step * gradient` from `weights`, in explicit blocks of 16.
#[inline(always)]
fn subtract_scaled(weights: &mut [f32], step: f32, gradient: &[f32]) {
    let (weight_blocks, weight_tail) = weights.as_chunks_mut::<16>();
    let (gradient_blocks, gradient_tail) = gradient.as_chunks::<16>();
    for (weights, gradient) in weight_blocks.iter_mut().zip(gradient_blocks) {
        *weights = std::array::from_fn(|lane| weights[lane] - step * gradient[lane]);
    }
    weight_tail
        .iter_mut()
        .zip(gradient_tail)
        .for_each(|(weight, gradient)| *weight -= step * gradient);
}
