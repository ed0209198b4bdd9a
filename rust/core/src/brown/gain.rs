//! The SIMD kernel of clustering: the gain of pooling two counts.
//!
//! With F(x) = x log x, the gain of x and y is F(x + y) - F(x) - F(y). It is evaluated as
//! x log((x + y) / x) + y log((x + y) / y), which avoids the cancellation in that difference.

use fearless_simd::{f32x16, prelude::*, u32x16};

pub const LANES: usize = 16;

/// Approximates log((1 + s) / (1 - s)) by a polynomial, for `s` from 0 to 1/3.
#[inline(always)]
fn approximate_log_ratio<S: Simd>(s: f32x16<S>) -> f32x16<S> {
    let square = s * s;
    let high_terms = square.mul_add(square.mul_add(0.276_905_2, 0.280_634_3), 0.400_180_37);
    s * square.mul_add(square.mul_add(high_terms, 0.666_664_7), 2.0)
}

/// Returns `x_weight` log((x + y) / x) + `y_weight` log((x + y) / y), to six significant digits. A
/// count of 0 must have a weight of 0.
#[inline(always)]
pub fn compute_weighted_gain<S: Simd>(
    [x, y]: [f32x16<S>; 2],
    [x_weight, y_weight]: [f32x16<S>; 2],
) -> f32x16<S> {
    let (low, high) = (x.min(y).max(1e-15), x.max(y).max(1e-15));
    let log_over_high = approximate_log_ratio(low / (high + high + low));
    let bits = ((high + low) / low).bitcast::<u32x16<S>>();
    let mantissa: f32x16<S> = (bits & 0x7f_ffff | 0x3f80_0000).bitcast();
    // The biased exponent is placed in the low bits of the float 2^23; then 2^23 + 127 is removed.
    let exponent = (bits >> 23 | 0x4b00_0000).bitcast::<f32x16<S>>() - 8_388_735.0;
    let log_mantissa = approximate_log_ratio((mantissa - 1.0) / (mantissa + 1.0));
    let log_over_low = exponent.mul_add(std::f32::consts::LN_2, log_mantissa);
    let is_x_low = x.simd_lt(y);
    is_x_low
        .select(x_weight, y_weight)
        .mul_add(log_over_low, is_x_low.select(y_weight, x_weight) * log_over_high)
}

#[inline(always)]
pub fn compute_gain<S: Simd>(x: f32x16<S>, y: f32x16<S>) -> f32x16<S> {
    compute_weighted_gain([x, y], [x, y])
}

/// A change of a count between `base` and `base + increment`.
#[derive(Clone, Copy)]
pub struct CountChange {
    pub base: f32,
    pub increment: f32,
    /// 1 for an increase, and -1 for a decrease.
    pub sign: f32,
}

/// Adds `sign` x (gain(`base` + `increment`, y) - gain(`base`, y)) to each element of `sums`, where
/// y is the corresponding element of `counts`.
#[inline(always)]
pub fn add_gain_changes<S: Simd>(simd: S, sums: &mut [f64], counts: &[f32], change: CountChange) {
    let CountChange { base, increment, sign } = change;
    let increment = f32x16::splat(simd, increment);
    let base_gain = compute_gain(f32x16::splat(simd, base), increment);
    for (sums, counts) in sums.as_chunks_mut::<LANES>().0.iter_mut().zip(counts.as_chunks().0) {
        let pooled = f32x16::load_array_ref(simd, counts) + base;
        let changes = (compute_gain(pooled, increment) - base_gain) * sign;
        for lane in 0..LANES {
            sums[lane] += f64::from(changes[lane]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::simd::{dispatch, supported_levels};

    #[test]
    fn gain_has_six_significant_digits_at_every_simd_level() {
        let counts = || (0..300).map(|exponent| (1.1f32.powi(exponent) - 1.0).round());
        for (name, level) in supported_levels() {
            for (x, y) in counts().flat_map(|x| counts().map(move |y| (x, y))) {
                let actual = dispatch!(level, simd => {
                    compute_gain(f32x16::splat(simd, x), f32x16::splat(simd, y))[5]
                });
                let [x, y] = [x, y].map(|count| f64::from(count).max(1e-200));
                let expected = x * (y / x).ln_1p() + y * (x / y).ln_1p();
                let error = (f64::from(actual) - expected).abs();
                assert!(error <= 1e-6 * expected + 1e-12, "{name}: {x} {y}");
            }
        }
    }
}
