//! Inverted dropout (Srivastava et al. 2014), whose mask is a hash of the seed and the index.

use crate::math::simd::{dispatch, level};

/// Zeroes a fraction `rate` of `input` and divides the other values by `1 - rate`. The mask depends
/// only on `seed`, so the backward pass is the same call on the gradient.
pub fn dropout(input: &[f32], rate: f32, seed: u32, output: &mut [f32]) {
    let threshold = (f64::from(rate) * f64::from(u32::MAX)) as u32;
    let scale = (1.0 - rate).recip();
    dispatch!(level(), _ => for (index, (result, value)) in output.iter_mut().zip(input).enumerate() {
        let mut hash = (index as u32).wrapping_mul(0x9e37_79b9) ^ seed;
        for multiplier in [0x85eb_ca6b_u32, 0xc2b2_ae35] {
            hash = (hash ^ hash >> 15).wrapping_mul(multiplier);
        }
        *result = value * f32::from_bits(scale.to_bits() * u32::from(hash >= threshold));
    });
}
