//! Adam with decoupled weight decay (Kingma and Ba 2015; Loshchilov and Hutter 2019).

use crate::math::simd::{dispatch, level};

const BETA1: f32 = 0.9;
const BETA2: f32 = 0.99;
const EPSILON: f32 = 1e-8;

/// The hyperparameters of one update.
pub struct AdamStep {
    pub learning_rate: f32,
    pub weight_decay: f32,
    /// The factor that clips the gradient.
    pub gradient_scale: f32,
    /// The number of this step, from 1.
    pub step: i32,
}

impl AdamStep {
    pub fn update_weights(
        &self,
        gradient: &[f32],
        weights: &mut [f32],
        first_moments: &mut [f32],
        second_moments: &mut [f32],
    ) {
        let step_size = self.learning_rate / (1.0 - BETA1.powi(self.step));
        let decay_factor = 1.0 - self.learning_rate * self.weight_decay;
        let gradient_scale = self.gradient_scale;
        let bias_correction = (1.0 - BETA2.powi(self.step)).recip();
        let moments = first_moments.iter_mut().zip(second_moments);
        let elements = weights.iter_mut().zip(gradient).zip(moments);
        dispatch!(level(), _ => for ((weight, gradient), (first, second)) in elements {
            let clipped = gradient * gradient_scale;
            // The thresholds keep the moments of unused weights out of the slow subnormal range.
            *first = if first.abs() < 1e-20 { 0.0 } else { BETA1 * *first } + (1.0 - BETA1) * clipped;
            *second = (BETA2 * *second + (1.0 - BETA2) * clipped * clipped).max(1e-30);
            let denominator = (*second * bias_correction).sqrt() + EPSILON;
            *weight = *weight * decay_factor - step_size * *first / denominator;
        });
    }
}
