//! Layer normalization (Ba, Kiros and Hinton 2016). Each row has as many values as `gains`.

use fearless_simd::{f32x16, prelude::*};

use crate::math::simd::slices::{dot_fused, load, scale_row, store, vector_offsets};
use crate::math::simd::{dispatch, level};

/// Writes `row` with mean 0 and variance 1 to `output`, and returns the inverse standard deviation.
#[inline(always)]
fn standardize_row<S: Simd>(simd: S, row: &[f32], epsilon: f32, output: &mut [f32]) -> f32 {
    let mut sums = f32x16::splat(simd, 0.0);
    for offset in vector_offsets(row.len()) {
        sums += load(simd, row, offset);
    }
    let mean = sums.reduce_sum() / row.len() as f32;
    output.iter_mut().zip(row).for_each(|(centered, value)| *centered = value - mean);
    let inverse_std = (dot_fused(simd, output, output) / row.len() as f32 + epsilon).sqrt().recip();
    scale_row(simd, output, inverse_std);
    inverse_std
}

pub fn layer_norm(input: &[f32], gains: &[f32], biases: &[f32], epsilon: f32, output: &mut [f32]) {
    let rows = input.chunks_exact(gains.len()).zip(output.chunks_exact_mut(gains.len()));
    dispatch!(level(), simd => for (row, output) in rows {
        standardize_row(simd, row, epsilon, output);
        for (value, (gain, bias)) in output.iter_mut().zip(gains.iter().zip(biases)) {
            *value = *value * gain + bias;
        }
    });
}

/// Replaces `gradient` by the gradient of `input`, and adds to `gain_gradient` and `bias_gradient`.
pub fn layer_norm_backward(
    input: &[f32],
    gains: &[f32],
    epsilon: f32,
    gradient: &mut [f32],
    gain_gradient: &mut [f32],
    bias_gradient: &mut [f32],
) {
    let row_size = gains.len();
    let mut standardized = vec![0.0; row_size];
    let rows = input.chunks_exact(row_size).zip(gradient.chunks_exact_mut(row_size));
    dispatch!(level(), simd => for (row, gradient) in rows {
        let inverse_std = standardize_row(simd, row, epsilon, &mut standardized);
        let mean = dot_fused(simd, gradient, gains) / row_size as f32;
        for offset in vector_offsets(row_size) {
            let upstream = load(simd, gradient, offset);
            let values = load(simd, &standardized, offset);
            store(gain_gradient, offset, upstream.mul_add(values, load(simd, gain_gradient, offset)));
            store(bias_gradient, offset, upstream + load(simd, bias_gradient, offset));
            store(gradient, offset, upstream * load(simd, gains, offset));
        }
        let projection = dot_fused(simd, gradient, &standardized) / row_size as f32;
        for (gradient, value) in gradient.iter_mut().zip(&standardized) {
            *gradient = (*gradient - mean - value * projection) * inverse_std;
        }
    });
}
