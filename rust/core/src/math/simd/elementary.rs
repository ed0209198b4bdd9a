//! Branch-free approximations of elementary functions.

use fearless_simd::{dispatch, f32x16, prelude::*};

use super::detection::level;

/// 1.5 * 2^23. Adding it to a small float leaves the nearest integer in the low mantissa bits.
pub(in crate::math) const ROUNDING_BIAS: f32 = 12_582_912.0;

/// Returns e to the power of each lane, to about six digits. `powers` are clamped to -40..=40.
#[inline(always)]
pub fn exp<S: Simd, V: SimdFloat<S, Element = f32>>(powers: V) -> V {
    let powers = powers.max(-40.0).min(40.0);
    let shifted = powers.mul_add(std::f32::consts::LOG2_E, ROUNDING_BIAS);
    let reduced = (shifted - ROUNDING_BIAS).mul_add(-std::f32::consts::LN_2, powers);
    // The coefficients from the quadratic term on are a least-squares fit.
    let square = reduced * reduced;
    let low = reduced.mul_add(0.166_668_86, 0.499_991_4);
    let high = square.mul_add(reduced.mul_add(0.008_333_885, 0.041_898_78), low);
    V::from_bits(square.mul_add(high, reduced + 1.0).to_bits() + (shifted.to_bits() << 23))
}

#[inline(always)]
pub fn one_minus<S: Simd>(values: f32x16<S>) -> f32x16<S> {
    -values + 1.0
}

#[inline(always)]
pub fn sigmoid<S: Simd>(values: f32x16<S>) -> f32x16<S> {
    (exp(-values) + 1.0).recip()
}

#[inline(always)]
pub fn tanh<S: Simd>(values: f32x16<S>) -> f32x16<S> {
    sigmoid(values * 2.0).mul_add(2.0, -1.0)
}

/// Replaces each non-negative value by its log10, within one ulp. NaN stays NaN.
pub fn log10_in_place(values: &mut [f32]) {
    dispatch!(level(), _ => for value in &mut *values { *value = log10(*value); });
}

#[inline(always)]
fn log10(value: f32) -> f32 {
    use std::f64::consts::{FRAC_1_SQRT_2, LOG10_2, LOG10_E};
    // value = 2^exponent * mantissa, with the mantissa near 1, and ln(mantissa) = 2 atanh(ratio).
    let bits = f64::from(value).to_bits();
    let exponent = (bits.wrapping_sub(FRAC_1_SQRT_2.to_bits()) >> 32) as i32 >> 20;
    let mantissa = f64::from_bits(bits.wrapping_sub((exponent as u64) << 52));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let square = ratio * ratio;
    let series = 2.0
        + square * (2.0 / 3.0 + square * (2.0 / 5.0 + square * (2.0 / 7.0 + square * (2.0 / 9.0))));
    let result = (f64::from(exponent) * LOG10_2 + ratio * series * LOG10_E) as f32;
    match value {
        0.0 => f32::NEG_INFINITY,
        _ if value.is_finite() => result,
        _ => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::simd::supported_levels;

    #[test]
    fn exp_is_accurate_to_five_digits_at_every_level() {
        for (name, level) in supported_levels() {
            for power in (-4000..4000).map(|step| step as f32 / 100.0) {
                let actual =
                    dispatch!(level, simd => exp(fearless_simd::f32x8::splat(simd, power))[3]);
                assert!((actual / power.exp() - 1.0).abs() < 1e-5, "{name}: {power}");
            }
        }
    }

    #[test]
    fn log10_is_within_one_ulp() {
        let values: Vec<f32> = (1..0x7f80_0000).step_by(9973).map(f32::from_bits).collect();
        let mut logarithms = values.clone();
        log10_in_place(&mut logarithms);
        for (value, actual) in values.iter().zip(logarithms) {
            let expected = f64::from(*value).log10() as f32;
            assert!(actual.to_bits().abs_diff(expected.to_bits()) <= 1, "{value}");
        }
        assert_eq!(
            [log10(1.0), log10(0.0)].map(f32::to_bits),
            [0.0, f32::NEG_INFINITY].map(f32::to_bits)
        );
        assert!(log10(f32::NAN).is_nan());
    }
}
