//! GELU (Hendrycks and Gimpel 2016), computed as `x * sigmoid(x * p(x^2))` for a polynomial `p`.

use fearless_simd::{f32x16, prelude::*};

use crate::math::simd::slices::{load, store, vector_offsets};
use crate::math::simd::{dispatch, level, one_minus, sigmoid};

/// The coefficients of `p`, from the constant term, for the tanh approximation of GELU.
const TANH_COEFFICIENTS: [f32; 6] = [1.595_769_2, 0.071_354_816, 0.0, 0.0, 0.0, 0.0];
/// A minimax fit that is within 1e-6 of the exact GELU.
const EXACT_COEFFICIENTS: [f32; 6] =
    [1.595_756_6, 0.072_713_64, -1.071_556_5e-4, -9.623_826e-5, 5.741_166e-6, -1.174_544_5e-7];
/// For a larger `x^2`, the sigmoid saturates at 0 or 1.
const MAX_SQUARE: f32 = 30.0;

/// Returns `p(x^2)` by Horner's method.
#[inline(always)]
fn evaluate_polynomial<S: Simd>(x: f32x16<S>, coefficients: [f32; 6]) -> f32x16<S> {
    let square = (x * x).min(MAX_SQUARE);
    let mut sum = square.mul_add(coefficients[5], coefficients[4]);
    for coefficient in [coefficients[3], coefficients[2], coefficients[1], coefficients[0]] {
        sum = sum.mul_add(square, coefficient);
    }
    sum
}

/// Computes the exact GELU if `is_exact`, or else its tanh approximation.
pub fn gelu(input: &[f32], is_exact: bool, output: &mut [f32]) {
    let coefficients = if is_exact { EXACT_COEFFICIENTS } else { TANH_COEFFICIENTS };
    dispatch!(level(), simd => for offset in vector_offsets(input.len()) {
        let x = load(simd, input, offset);
        store(output, offset, x * sigmoid(x * evaluate_polynomial(x, coefficients)));
    });
}

/// Multiplies `gradient` in place by the derivative of [`gelu`] at `input`.
pub fn gelu_backward(input: &[f32], is_exact: bool, gradient: &mut [f32]) {
    let coefficients = if is_exact { EXACT_COEFFICIENTS } else { TANH_COEFFICIENTS };
    let derivative_coefficients =
        std::array::from_fn(|degree| coefficients[degree] * (2 * degree + 1) as f32);
    dispatch!(level(), simd => for offset in vector_offsets(input.len()) {
        let x = load(simd, input, offset);
        let gate = sigmoid(x * evaluate_polynomial(x, coefficients));
        let derivative =
            (x * one_minus(gate) * evaluate_polynomial(x, derivative_coefficients) + 1.0) * gate;
        store(gradient, offset, load(simd, gradient, offset) * derivative);
    });
}
