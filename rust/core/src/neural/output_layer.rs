//! The softmax over a vocabulary. `scores` has one row per prediction, with as many values as
//! `bias`, and is overwritten.

use crate::math::simd::{dispatch, level};
use crate::math::softmax::{Normalizer, exponentiate_row};
use crate::math::top_k::select_top_k;

/// The parameters of the backward pass of [`cross_entropy`].
pub struct LossGradient<'a> {
    /// The weight of each row's loss.
    pub loss_weight: f32,
    /// The fraction of each target that is spread uniformly over all words (Szegedy et al. 2016).
    pub label_smoothing: f32,
    /// The gradient of the bias, which is added to.
    pub bias_gradient: &'a mut [f32],
}

/// Returns the log probability of each row's target under the softmax of `scores + bias`. With
/// `backward`, `scores` is replaced by its gradient.
pub fn cross_entropy(
    scores: &mut [f32],
    bias: &[f32],
    targets: &[u32],
    mut backward: Option<LossGradient>,
) -> Vec<f32> {
    let mut log_probs = Vec::with_capacity(targets.len());
    let rows = scores.chunks_exact_mut(bias.len()).zip(targets);
    dispatch!(level(), simd => for (row, &target) in rows {
        row.iter_mut().zip(bias).for_each(|(score, bias)| *score += bias);
        let target_score = row[target as usize];
        let Normalizer { max_score, sum } = exponentiate_row(simd, row, 1.0);
        log_probs.push(target_score - max_score - sum.ln());
        if let Some(LossGradient { loss_weight, label_smoothing, bias_gradient }) = &mut backward {
            row[target as usize] -= sum * (1.0 - *label_smoothing);
            let scale = *loss_weight / sum;
            let uniform_term = *loss_weight * *label_smoothing / bias.len() as f32;
            for (value, bias_gradient) in row.iter_mut().zip(&mut **bias_gradient) {
                *value = *value * scale - uniform_term;
                *bias_gradient += *value;
            }
        }
    });
    log_probs
}

/// The most probable words of each row, row after row.
#[derive(Default)]
pub struct TopPredictions {
    pub ids: Vec<u32>,
    pub log_probs: Vec<f32>,
}

/// Returns the `k` most probable words of each row under the softmax of `scores + bias`.
pub fn predict_top_k(scores: &mut [f32], bias: &[f32], k: usize) -> TopPredictions {
    let mut predictions = TopPredictions::default();
    dispatch!(level(), simd => for row in scores.chunks_exact_mut(bias.len()) {
        row.iter_mut().zip(bias).for_each(|(score, bias)| *score += bias);
        let sum = exponentiate_row(simd, row, 1.0).sum;
        let ids = select_top_k(row, k);
        predictions.log_probs.extend(ids.iter().map(|&id| (row[id as usize] / sum).ln()));
        predictions.ids.extend(ids);
    });
    predictions
}
