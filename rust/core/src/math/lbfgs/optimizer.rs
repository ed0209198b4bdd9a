//! The iteration loop and the backtracking line search.

use super::LbfgsOptions;
use super::curvature::{Curvature, DirectionCoefficients, HISTORY_SIZE, HistoryProducts};
use super::weight_block::{TrialTerms, WEIGHTS_PER_BLOCK, WeightBlock};
use crate::math::simd::{dispatch, level};
use crate::runtime::map_ordered;
use crate::{Error, Job, Result};

const BLOCKS_PER_TASK: usize = 32;
/// The number of iterations over which the decrease of the loss is compared with the tolerance.
const CONVERGENCE_WINDOW: usize = 10;
/// The fraction of the predicted decrease that a step must achieve (the Armijo condition).
const SUFFICIENT_DECREASE: f64 = 1e-4;
const MAX_TRIALS: usize = 40;
/// The number of trials that may be rejected without evaluating the loss.
const MAX_UNEVALUATED_TRIALS: usize = 5;

/// Returns the loss at the weights in its first argument, and overwrites its second argument with
/// the gradient.
type LossFunction<'a> = &'a mut dyn FnMut(&[f32], &mut [f32]) -> Result<f64>;

struct Optimizer<'a> {
    blocks: Vec<WeightBlock<'a>>,
    /// The current trial point.
    weights: &'a mut [f32],
    /// The gradient of the loss at the last evaluated point.
    loss_gradient: Vec<f32>,
    curvature: Curvature,
    job: &'a Job,
}

/// Runs `process` in parallel on the index, the state and the weights of each block. Returns the
/// results in order.
fn map_blocks<R: Send>(
    blocks: &mut [WeightBlock],
    weights: &mut [f32],
    job: &Job,
    process: impl Fn(usize, &mut WeightBlock, &mut [f32]) -> R + Sync,
) -> Result<impl Iterator<Item = R>> {
    let task_weights = weights.chunks_mut(BLOCKS_PER_TASK * WEIGHTS_PER_BLOCK);
    let tasks = blocks.chunks_mut(BLOCKS_PER_TASK).zip(task_weights).enumerate();
    let results = map_ordered(job, tasks, |(task_index, (blocks, weights))| {
        let blocks = blocks.iter_mut().zip(weights.chunks_mut(WEIGHTS_PER_BLOCK));
        let results = (task_index * BLOCKS_PER_TASK..)
            .zip(blocks)
            .map(|(index, (block, weights))| process(index, block, weights));
        Ok(results.collect::<Vec<_>>())
    })?;
    Ok(results.into_iter().flatten())
}

impl Optimizer<'_> {
    /// Moves the weights to `step_size` along the search direction. If `coefficients` are given,
    /// the same pass first computes that direction.
    fn try_step(
        &mut self,
        step_size: f64,
        coefficients: Option<&DirectionCoefficients>,
    ) -> Result<TrialTerms> {
        let block_terms =
            map_blocks(&mut self.blocks, self.weights, self.job, |_, block, weights| {
                dispatch!(level(), _ => {
                    let mut buffer = [0.0; WEIGHTS_PER_BLOCK];
                    let pseudo_gradient = block.compute_pseudo_gradient(&mut buffer);
                    if let Some(coefficients) = coefficients {
                        block.update_direction(coefficients, pseudo_gradient);
                    }
                    block.try_step(weights, step_size as f32, pseudo_gradient)
                })
            })?;
        Ok(block_terms.fold(TrialTerms::default(), |sums, terms| TrialTerms {
            penalty: sums.penalty + terms.penalty,
            predicted_decrease: sums.predicted_decrease + terms.predicted_decrease,
        }))
    }

    /// Returns the penalized loss at the initial weights.
    fn evaluate_initial_loss(&mut self, compute_loss: LossFunction) -> Result<f64> {
        // The direction is still zero, so this step only computes the penalty.
        let penalty = self.try_step(1.0, None)?.penalty;
        Ok(penalty + compute_loss(self.weights, &mut self.loss_gradient)?)
    }

    /// Searches along the next direction for a sufficient decrease from `previous_loss`. Returns
    /// the penalized loss at the new weights, or `None` if the search fails.
    fn search_line(
        &mut self,
        previous_loss: f64,
        compute_loss: LossFunction,
    ) -> Result<Option<f64>> {
        let coefficients = self.curvature.compute_coefficients();
        let mut step_size = 1.0;
        for trial in 0..MAX_TRIALS {
            let TrialTerms { penalty, predicted_decrease } =
                self.try_step(step_size, (trial == 0).then_some(&coefficients))?;
            if predicted_decrease > 2.0 * previous_loss && trial < MAX_UNEVALUATED_TRIALS {
                // The loss cannot be negative, so this step is too long to be worth evaluating.
                step_size = step_size * previous_loss / predicted_decrease;
                continue;
            }
            let loss = penalty + compute_loss(self.weights, &mut self.loss_gradient)?;
            if loss < previous_loss - SUFFICIENT_DECREASE * predicted_decrease.max(0.0) {
                return Ok(Some(loss));
            }
            if predicted_decrease.abs() <= 1e-8 * previous_loss.abs() {
                break;
            }
            // Move to the minimum of the interpolating parabola, within safeguards.
            let fraction = predicted_decrease / (2.0 * (loss - previous_loss + predicted_decrease));
            step_size *= if fraction > 0.1 { fraction.min(0.5) } else { 0.1 };
        }
        Ok(None)
    }

    /// Resets the weights to the last accepted point.
    fn restore_origin(&mut self) -> Result<()> {
        map_blocks(&mut self.blocks, self.weights, self.job, |_, block, weights| {
            weights.copy_from_slice(block.origin);
        })
        .map(drop)
    }

    /// Accepts the current weights, and adds the step to the history.
    fn accept_step(&mut self) -> Result<()> {
        let slot = self.curvature.allocate_slot();
        let loss_gradient = &self.loss_gradient;
        let block_products =
            map_blocks(&mut self.blocks, self.weights, self.job, |index, block, weights| {
                let loss_gradient = &loss_gradient[index * WEIGHTS_PER_BLOCK..];
                dispatch!(level(), _ => block.accept_step(weights, loss_gradient, slot))
            })?;
        let mut sums = HistoryProducts::default();
        for products in block_products {
            for (sum, term) in sums.iter_mut().zip(products) {
                sum.step.accumulate(term.step);
                sum.change.accumulate(term.change);
            }
        }
        self.curvature.record_step(slot, sums);
        Ok(())
    }

    fn run(mut self, options: &LbfgsOptions, compute_loss: LossFunction) -> Result<Vec<f64>> {
        let mut losses = Vec::new();
        self.job.start_stage("training", 0, "iterations");
        while losses.len() <= options.iterations {
            let loss = match losses.last() {
                None => Some(self.evaluate_initial_loss(compute_loss)?),
                Some(&previous_loss) => self.search_line(previous_loss, compute_loss)?,
            };
            let Some(loss) = loss else {
                // Restart without a history, unless the failed search already had none.
                self.restore_origin()?;
                if std::mem::take(&mut self.curvature).is_empty() {
                    break;
                }
                continue;
            };
            if !loss.is_finite() {
                return Err(Error::invalid(
                    "the loss is not finite; scale the feature values down",
                ));
            }
            self.accept_step()?;
            losses.push(loss);
            self.job.advance(1);
            if let Some(window_start) = losses.len().checked_sub(CONVERGENCE_WINDOW + 1)
                && losses[window_start] - loss <= options.tolerance * loss.abs().max(1.0)
            {
                break;
            }
        }
        Ok(losses)
    }
}

/// Minimizes the penalized loss, starting from and updating `weights`. Returns the penalized loss
/// at the start and after each iteration.
///
/// `diagonal` estimates the diagonal of the inverse Hessian; a weight whose entry is 0 is frozen.
/// The first `unpenalized_block_count` blocks of [`WEIGHTS_PER_BLOCK`] weights have no penalty.
/// `compute_loss` returns the loss at its first argument, and overwrites its second argument with
/// the gradient.
pub fn minimize_loss(
    weights: &mut [f32],
    diagonal: &[f32],
    options: &LbfgsOptions,
    unpenalized_block_count: usize,
    job: &Job,
    mut compute_loss: impl FnMut(&[f32], &mut [f32]) -> Result<f64>,
) -> Result<Vec<f64>> {
    let loss_gradient = vec![0.0; weights.len()];
    // Each block's origin, gradient and direction are adjacent in memory.
    let mut vectors = vec![0.0; 3 * weights.len()];
    let mut history = vec![0; 2 * HISTORY_SIZE * weights.len()];
    let buffers = (vectors.chunks_mut(3 * WEIGHTS_PER_BLOCK))
        .zip(history.chunks_mut(2 * HISTORY_SIZE * WEIGHTS_PER_BLOCK));
    let inputs = diagonal.chunks(WEIGHTS_PER_BLOCK).zip(weights.chunks(WEIGHTS_PER_BLOCK));
    let mut blocks = Vec::new();
    for ((vectors, history), (diagonal, weights)) in buffers.zip(inputs) {
        let (origin, vectors) = vectors.split_at_mut(weights.len());
        let (gradient, direction) = vectors.split_at_mut(weights.len());
        origin.copy_from_slice(weights);
        let options = if blocks.len() < unpenalized_block_count {
            LbfgsOptions { l1: 0.0, l2: 0.0, ..*options }
        } else {
            *options
        };
        blocks.push(WeightBlock { options, diagonal, origin, gradient, direction, history });
    }
    Optimizer { blocks, weights, loss_gradient, curvature: Curvature::default(), job }
        .run(options, &mut compute_loss)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        /// The penalized minimum of a sum of parabolas `scale * (w - center)^2` has a closed form.
        #[test]
        fn converges_to_the_soft_thresholded_minimum(
            parabolas in prop::collection::vec((0.1..30f32, -3.0..3f32), 1..40),
            l1 in prop::sample::select(vec![0.0, 2.0f32]),
            l2 in 0.0..2f32,
        ) {
            let mut weights = vec![0.5; parabolas.len()];
            let diagonal = vec![1.0; parabolas.len()];
            let options = LbfgsOptions { l1, l2, iterations: 500, tolerance: 0.0 };
            let compute_loss = |weights: &[f32], gradient: &mut [f32]| {
                let mut loss = 0.0;
                for (index, &(scale, center)) in parabolas.iter().enumerate() {
                    gradient[index] = 2.0 * scale * (weights[index] - center);
                    loss += f64::from(scale) * f64::from(weights[index] - center).powi(2);
                }
                Ok(loss)
            };
            let job = Job::default();
            let losses = minimize_loss(&mut weights, &diagonal, &options, 0, &job, compute_loss);
            prop_assert!(losses.unwrap().is_sorted_by(|before, after| before > after));
            for (actual, (scale, center)) in weights.iter().zip(parabolas) {
                let thresholded = ((scale * center).abs() - l1 / 2.0).max(0.0).copysign(center);
                let expected = thresholded / (scale + l2);
                prop_assert!((actual - expected).abs() < 0.02, "{actual} {expected}");
            }
        }
    }
}
