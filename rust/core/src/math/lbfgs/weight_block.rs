//! The optimizer's vector operations on one block of weights.

use super::LbfgsOptions;
use super::curvature::{DirectionCoefficients, HISTORY_SIZE, HistoryProducts, VectorProducts};
use crate::math::simd::dot;

/// The number of weights in every block but the last.
pub const WEIGHTS_PER_BLOCK: usize = 1024;
/// The memory that the optimizer allocates for each weight.
pub const BYTES_PER_WEIGHT: usize = 4 * (HISTORY_SIZE + 4);

type BlockBuffer = [f32; WEIGHTS_PER_BLOCK];

/// The optimizer's state for a contiguous range of the weights.
pub(super) struct WeightBlock<'a> {
    pub options: LbfgsOptions,
    /// The estimate of the diagonal of the inverse Hessian.
    pub diagonal: &'a [f32],
    /// The last accepted point.
    pub origin: &'a mut [f32],
    /// The gradient at `origin`, with the L2 term but without the L1 term.
    pub gradient: &'a mut [f32],
    pub direction: &'a mut [f32],
    /// For each slot, the step and then the change in the gradient, as bfloat16.
    pub history: &'a mut [u16],
}

/// The terms of the line search for a trial point.
#[derive(Default)]
pub(super) struct TrialTerms {
    pub penalty: f64,
    /// The decrease of the penalized loss that its linear approximation predicts.
    pub predicted_decrease: f64,
}

/// Returns the subgradient of minimum magnitude, since the L1 term is not differentiable at zero.
#[inline(always)]
fn compute_pseudo_derivative(weight: f32, derivative: f32, l1: f32) -> f32 {
    derivative + if weight == 0.0 { (-derivative).max(-l1).min(l1) } else { l1.copysign(weight) }
}

#[inline(always)]
fn to_bfloat16(value: f32) -> u16 {
    (value.to_bits().wrapping_add(0x8000) >> 16) as u16
}

#[inline(always)]
fn from_bfloat16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

#[inline(always)]
fn decode_bfloat16<'a>(encoded: &[u16], buffer: &'a mut BlockBuffer) -> &'a [f32] {
    for (value, &bits) in buffer.iter_mut().zip(encoded) {
        *value = from_bfloat16(bits);
    }
    &buffer[..encoded.len()]
}

#[inline(always)]
fn add_scaled(sums: &mut [f32], factor: f32, terms: &[u16]) {
    for (sum, &term) in sums.iter_mut().zip(terms) {
        *sum += factor * from_bfloat16(term);
    }
}

impl WeightBlock<'_> {
    /// Writes the pseudo-gradient at `origin` to `buffer`.
    #[inline(always)]
    pub fn compute_pseudo_gradient<'b>(&self, buffer: &'b mut BlockBuffer) -> &'b [f32] {
        let l1 = self.options.l1;
        for ((result, &weight), &derivative) in
            buffer.iter_mut().zip(&*self.origin).zip(&*self.gradient)
        {
            *result = compute_pseudo_derivative(weight, derivative, l1);
        }
        &buffer[..self.origin.len()]
    }

    #[inline(always)]
    pub fn update_direction(
        &mut self,
        coefficients: &DirectionCoefficients,
        pseudo_gradient: &[f32],
    ) {
        let size = self.origin.len();
        for (direction, derivative) in self.direction.iter_mut().zip(pseudo_gradient) {
            *direction = coefficients.gradient * derivative;
        }
        for term in &coefficients.slots {
            add_scaled(self.direction, term.change, &self.history[(2 * term.slot + 1) * size..]);
        }
        for (direction, scale) in self.direction.iter_mut().zip(self.diagonal) {
            *direction *= scale;
        }
        for term in &coefficients.slots {
            add_scaled(self.direction, term.step, &self.history[2 * term.slot * size..]);
        }
        if self.options.l1 > 0.0 {
            // A zero weight may move only in a descent direction.
            for ((direction, derivative), weight) in
                self.direction.iter_mut().zip(pseudo_gradient).zip(&*self.origin)
            {
                let is_blocked = (*weight == 0.0) & (*direction * derivative >= 0.0);
                *direction = if is_blocked { 0.0 } else { *direction };
            }
        }
    }

    /// Sets `weights` to `origin + step_size * direction`. With an L1 penalty, a weight that would
    /// change its sign is set to zero.
    #[inline(always)]
    pub fn try_step(
        &self,
        weights: &mut [f32],
        step_size: f32,
        pseudo_gradient: &[f32],
    ) -> TrialTerms {
        let LbfgsOptions { l1, l2, .. } = self.options;
        let size = weights.len().min(WEIGHTS_PER_BLOCK);
        let origin = &self.origin[..size];
        let direction = &self.direction[..size];
        let mut negated_step = [0.0; WEIGHTS_PER_BLOCK];
        let mut penalty_factors = [0.0; WEIGHTS_PER_BLOCK];
        for index in 0..size {
            let moved = origin[index] + step_size * direction[index];
            weights[index] = if (l1 > 0.0) & (moved * origin[index] < 0.0) { 0.0 } else { moved };
            negated_step[index] = origin[index] - weights[index];
            penalty_factors[index] = l2 * weights[index] + l1.copysign(weights[index]);
        }
        TrialTerms {
            penalty: dot(weights, &penalty_factors[..size]),
            predicted_decrease: dot(pseudo_gradient, &negated_step[..size]),
        }
    }

    /// Makes `weights` the origin, and stores the step and the change in the gradient in `slot`.
    /// `loss_gradient` has no penalty terms. Returns this block's terms of the dot products.
    #[inline(always)]
    pub fn accept_step(
        &mut self,
        weights: &[f32],
        loss_gradient: &[f32],
        slot: usize,
    ) -> HistoryProducts {
        let l2 = self.options.l2;
        let size = weights.len();
        let (step, change) = self.history[2 * slot * size..][..2 * size].split_at_mut(size);
        let origin = &mut self.origin[..size];
        let gradient = &mut self.gradient[..size];
        let loss_gradient = &loss_gradient[..size];
        for index in 0..size {
            let derivative = loss_gradient[index] + 2.0 * l2 * weights[index];
            step[index] = to_bfloat16(weights[index] - origin[index]);
            // A weight that the L1 penalty holds at zero gives no information on the curvature.
            change[index] = if (weights[index] == 0.0) & (origin[index] == 0.0) {
                0
            } else {
                to_bfloat16(derivative - gradient[index])
            };
            origin[index] = weights[index];
            gradient[index] = derivative;
        }

        let [change_buffer, gradient_buffer, history_buffer] = &mut [[0.0; WEIGHTS_PER_BLOCK]; 3];
        let newest_change = decode_bfloat16(change, change_buffer);
        let pseudo_gradient = self.compute_pseudo_gradient(gradient_buffer);
        let mut scaled_vectors = [[0.0; WEIGHTS_PER_BLOCK]; 2];
        for (scaled, vector) in scaled_vectors.iter_mut().zip([newest_change, pseudo_gradient]) {
            for ((result, value), scale) in scaled.iter_mut().zip(vector).zip(self.diagonal) {
                *result = value * scale;
            }
        }
        let [scaled_change, scaled_gradient] = &scaled_vectors;
        let mut products = HistoryProducts::default();
        for (products, vectors) in products.iter_mut().zip(self.history.chunks_exact(2 * size)) {
            let step = decode_bfloat16(&vectors[..size], history_buffer);
            products.step = VectorProducts {
                with_newest_change: dot(step, newest_change),
                with_gradient: dot(step, pseudo_gradient),
            };
            let change = decode_bfloat16(&vectors[size..], history_buffer);
            products.change = VectorProducts {
                with_newest_change: dot(change, &scaled_change[..size]),
                with_gradient: dot(change, &scaled_gradient[..size]),
            };
        }
        products
    }
}
