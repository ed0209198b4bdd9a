//! Trains logistic regression by L-BFGS or by SGD.
//!
//! The objective is the weighted negative log-likelihood plus `l2 * |w|^2 + l1 * |w|`. The bias is
//! not regularized. Two labels share a single output. L-BFGS keeps the feature matrix and its
//! transpose in memory, and SGD can stream the rows from disk. An iteration or an epoch costs
//! matrix entries x outputs.

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::linear::{LinearClassifier, TrainingInput};
use super::probabilities::softmax;
use super::targets::{LabelOrder, Targets, TargetsBuilder};
use crate::collections::SparseView;
use crate::features::{FeatureMatrix, Vectorizer};
use crate::io::ModelArchive;
use crate::math::lbfgs::{BYTES_PER_WEIGHT, LbfgsOptions, WEIGHTS_PER_BLOCK, minimize_loss};
use crate::math::simd::{dispatch, level};
use crate::math::sparse_product::sum_weighted_rows;
use crate::runtime::map_ordered;
use crate::{Error, Job, Result};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Algorithm {
    /// L-BFGS if it fits in the memory budget, or else SGD.
    Auto,
    Lbfgs,
    Sgd,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogisticOptions {
    algorithm: Algorithm,
    /// SGD uses its `l1` and `l2` too.
    #[serde(flatten)]
    lbfgs: LbfgsOptions,
    epochs: usize,
    seed: u64,
}

struct TrainingSet {
    rows: FeatureMatrix,
    feature_count: usize,
    targets: Targets,
    output_count: usize,
}

struct Solution {
    bias: Vec<f32>,
    weights: Vec<f32>,
    loss_history: Vec<f64>,
}

/// The per-feature state of `AdaGrad`.
struct FeatureState {
    /// The fraction of the feature's penalty that one record applies.
    inverse_frequency: f32,
    squared_gradient_sum: f32,
}

/// Returns the weighted loss of `record`, and replaces its `scores` by the gradient of that loss.
#[inline(always)]
fn compute_loss(scores: &mut [f32], bias: &[f32], targets: &Targets, record: usize) -> f64 {
    let label = targets.label_ids.row(record).first().map_or(0, |&label| label as usize);
    let weight = targets.weights[record];
    scores.iter_mut().zip(bias).for_each(|(score, bias)| *score += bias);
    if let [score] = scores {
        let sign = if label == 1 { -1.0 } else { 1.0 };
        let negative_margin = sign * *score;
        let odds = (-score.abs()).exp();
        *score = weight * sign * if negative_margin > 0.0 { 1.0 } else { odds } / (1.0 + odds);
        return f64::from(weight * (negative_margin.max(0.0) + odds.ln_1p()));
    }
    let label_score = scores[label];
    let loss = softmax(scores) - label_score;
    scores[label] -= 1.0;
    for score in scores {
        *score *= weight;
    }
    f64::from(weight * loss)
}

fn solve_by_lbfgs(data: &TrainingSet, options: &LbfgsOptions, job: &Job) -> Result<Solution> {
    let TrainingSet { ref rows, feature_count, ref targets, output_count } = *data;
    let rows = SparseView::new(&rows.offsets, &rows.columns, &rows.values, feature_count)?;
    let transposed = rows.transpose(job)?;
    let columns = SparseView::from_buffer(&transposed, rows.row_count());
    // The parameters are the bias, padded to unregularized blocks, and then the weights.
    let weights_start = output_count.next_multiple_of(WEIGHTS_PER_BLOCK);

    // The preconditioner approximates the inverse of the Hessian's diagonal.
    let invert_curvature = |curvature: f32| {
        (0.1 / output_count as f32 * curvature + (2.0 * options.l2).max(1e-4)).recip()
    };
    let mut preconditioner = vec![invert_curvature(targets.weights.iter().sum()); output_count];
    preconditioner.resize(weights_start, 0.0);
    for (records, values) in (0..feature_count).map(|column| columns.row(column)) {
        let curvature = records
            .iter()
            .zip(values)
            .map(|(&record, value)| targets.weights[record as usize] * value * value)
            .sum();
        preconditioner.extend(std::iter::repeat_n(invert_curvature(curvature), output_count));
    }

    let mut parameters = vec![0.0; preconditioner.len()];
    // Holds the scores of all records, and then the gradient with respect to them.
    let mut scores = vec![0.0; rows.row_count() * output_count];
    let records_per_task = (1 << 14) / output_count + 1;
    let compute_objective = |parameters: &[f32], gradient: &mut [f32]| {
        rows.multiply_into(&parameters[weights_start..], output_count, &mut scores, job)?;
        let tasks = scores.chunks_mut(records_per_task * output_count).enumerate();
        let partial_sums = map_ordered(job, tasks, |(task, scores)| {
            let mut loss = 0.0;
            let mut bias_gradient = vec![0.0; output_count];
            let records = task * records_per_task..;
            for (record, scores) in records.zip(scores.chunks_exact_mut(output_count)) {
                loss += compute_loss(scores, &parameters[..output_count], targets, record);
                bias_gradient
                    .iter_mut()
                    .zip(scores)
                    .for_each(|(sum, error)| *sum += f64::from(*error));
            }
            Ok((loss, bias_gradient))
        })?;
        for (output, gradient) in gradient[..output_count].iter_mut().enumerate() {
            *gradient = partial_sums.iter().map(|(_, sums)| sums[output]).sum::<f64>() as f32;
        }
        columns.multiply_into(&scores, output_count, &mut gradient[weights_start..], job)?;
        Ok(partial_sums.iter().map(|(loss, _)| loss).sum())
    };
    let loss_history = minimize_loss(
        &mut parameters,
        &preconditioner,
        options,
        weights_start / WEIGHTS_PER_BLOCK,
        job,
        compute_objective,
    )?;
    let bias = parameters[..output_count].into();
    Ok(Solution { bias, weights: parameters.split_off(weights_start), loss_history })
}

/// `AdaGrad` with one step size per feature, a linear decay, and proximal steps for the penalties.
/// The penalty of a feature is divided among the records that contain it.
fn solve_by_sgd(data: &TrainingSet, options: &LogisticOptions, job: &Job) -> Result<Solution> {
    let TrainingSet { ref rows, feature_count, ref targets, output_count } = *data;
    let LogisticOptions { lbfgs: LbfgsOptions { l1, l2, .. }, epochs, seed, .. } = *options;
    let record_count = targets.weights.len();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    job.start_stage("training", (epochs + 1) * record_count, "texts");

    let mut document_frequencies = vec![0.0f64; feature_count];
    let mut squared_sum = 0.0;
    rows.for_each_shuffled(&mut rng, job, |_, columns, values| {
        for &column in columns {
            document_frequencies[column as usize] += 1.0;
        }
        squared_sum += values.iter().map(|&value| f64::from(value * value)).sum::<f64>();
        Ok(())
    })?;
    let rms_row_norm = ((squared_sum / record_count as f64).sqrt() as f32).max(1e-10);
    let mut states: Vec<_> = document_frequencies
        .into_iter()
        .map(|frequency| FeatureState {
            inverse_frequency: frequency.recip() as f32,
            squared_gradient_sum: 1e-3 * rms_row_norm * rms_row_norm,
        })
        .collect();

    let mut weights = vec![0.0; feature_count * output_count];
    let mut bias = vec![0.0; output_count];
    let mut bias_squared_gradient_sum = 1.0;
    let mut scores = vec![0.0; output_count];
    let mut update_count = 0.0;
    let mut loss_history = Vec::new();
    for _ in 0..epochs {
        let mut loss = 0.0;
        rows.for_each_shuffled(&mut rng, job, |record, columns, values| {
            dispatch!(level(), simd => {
                update_count += 1.0;
                let decay = (1.0 - update_count / (epochs * record_count + 1) as f64) as f32;
                sum_weighted_rows(simd, columns, values, &weights, &mut scores);
                loss += compute_loss(&mut scores, &bias, targets, record);
                let squared_error: f32 = scores.iter().map(|error| error * error).sum();
                bias_squared_gradient_sum += squared_error;
                for (bias, error) in bias.iter_mut().zip(&scores) {
                    *bias -= decay * error / bias_squared_gradient_sum.sqrt();
                }
                for (&column, &value) in columns.iter().zip(values) {
                    let state = &mut states[column as usize];
                    state.squared_gradient_sum += squared_error * value * value;
                    let step = decay / (rms_row_norm * state.squared_gradient_sum.sqrt());
                    let l2_factor = (1.0 + 2.0 * step * state.inverse_frequency * l2).recip();
                    let l1_threshold = step * state.inverse_frequency * l1;
                    let row = &mut weights[column as usize * output_count..];
                    for (weight, error) in row.iter_mut().zip(&scores) {
                        let updated = *weight - step * value * error;
                        let magnitude = (updated.abs() - l1_threshold).max(0.0);
                        *weight = magnitude.copysign(updated) * l2_factor;
                    }
                }
                Ok(())
            })
        })?;
        let penalties =
            weights.iter().map(|&weight| f64::from(l2 * weight * weight + l1 * weight.abs()));
        loss_history.push(loss + penalties.sum::<f64>());
    }
    if !loss_history.iter().all(|loss| loss.is_finite()) {
        return Err(Error::invalid("the loss is not finite; scale the feature values down"));
    }
    Ok(Solution { bias, weights, loss_history })
}

impl TrainingSet {
    /// Also returns the vectorizer, if `input` is text.
    fn read(
        input: TrainingInput,
        mut builder: TargetsBuilder,
        job: &Job,
    ) -> Result<(Self, Option<Vectorizer>)> {
        let (rows, feature_count, vectorizer) = match input {
            TrainingInput::Texts { source, extractor } => {
                let (vectorizer, rows) =
                    Vectorizer::train(source, extractor, true, job, &mut |labels| {
                        builder.add_records(labels)
                    })?;
                (rows, vectorizer.column_count(), Some(vectorizer))
            }
            TrainingInput::Matrix(matrix) => {
                builder.add_records(&vec![Some(String::new()); matrix.row_count()])?;
                let rows = FeatureMatrix {
                    offsets: matrix.offsets.into(),
                    columns: matrix.columns.to_vec().into(),
                    values: matrix.values.to_vec().into(),
                };
                (rows, matrix.column_count, None)
            }
        };
        let targets = builder.finish(LabelOrder::Name)?;
        let output_count = if targets.labels.len() == 2 { 1 } else { targets.labels.len() };
        Ok((Self { rows, feature_count, targets, output_count }, vectorizer))
    }

    fn estimate_lbfgs_bytes(&self) -> usize {
        16 * self.rows.columns.len()
            + (BYTES_PER_WEIGHT + 8) * self.feature_count * self.output_count
            + 4 * self.output_count * self.targets.weights.len()
    }
}

impl LinearClassifier {
    pub fn train_logistic(
        input: TrainingInput,
        targets: TargetsBuilder,
        mut options: LogisticOptions,
        job: &Job,
    ) -> Result<Self> {
        let (data, vectorizer) = TrainingSet::read(input, targets, job)?;
        let lbfgs_bytes = data.estimate_lbfgs_bytes();
        if options.algorithm == Algorithm::Auto {
            let fits_in_memory = lbfgs_bytes <= job.memory_budget() && !data.rows.is_on_disk();
            options.algorithm = if fits_in_memory { Algorithm::Lbfgs } else { Algorithm::Sgd };
            if !fits_in_memory {
                job.add_notice(
                    "L-BFGS would exceed the memory budget, so the model was trained by SGD",
                );
            }
        }
        let solution = if options.algorithm == Algorithm::Lbfgs {
            job.check_memory_budget(lbfgs_bytes, "L-BFGS on these features")?;
            solve_by_lbfgs(&data, &options.lbfgs, job)?
        } else {
            let sgd_bytes = 4 * data.feature_count * (data.output_count + 4);
            job.check_memory_budget(sgd_bytes, "a weight for each feature and label")?;
            solve_by_sgd(&data, &options, job)?
        };
        let mut header = ModelArchive::new("logistic-regression", &options).header;
        header.options["history"] = json!(solution.loss_history);
        Ok(Self {
            header,
            labels: data.targets.labels,
            vectorizer,
            is_binary: false,
            bias: solution.bias.into(),
            weights: solution.weights.into(),
        })
    }
}
