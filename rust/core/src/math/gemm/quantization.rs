//! Quantization of `f32` vectors to `i16`, with one scale for each segment of 128 values.
//!
//! A segment is scaled to an L2 norm just below the square root of 2^31. By the Cauchy-Schwarz
//! inequality, the dot product of two segments then fits in an `i32` for any input. That leaves
//! about 13 bits for a typical value. Each `i32` packs two values whose indices differ by 16, so
//! packing needs no shuffle.

use fearless_simd::{f32x16, i32x16, prelude::*};

use crate::math::simd::ROUNDING_BIAS;
use crate::math::simd::slices::{LANES, load};
use crate::runtime::prefetch;

/// The number of values that share a scale.
pub const SEGMENT_SIZE: usize = 128;
/// The number of values in one [`PackedPairs`].
pub const GROUP_SIZE: usize = 2 * LANES;
pub const GROUPS_PER_SEGMENT: usize = SEGMENT_SIZE / GROUP_SIZE;
pub const PAIRS_PER_SEGMENT: usize = SEGMENT_SIZE / 2;
/// This has a margin for rounding, which adds at most `sqrt(SEGMENT_SIZE) / 2` to the norm.
const MAX_NORM: f32 = 46_300.0;
const MAX_MAGNITUDE: f32 = 32_760.0;
/// The initial sum of squares, which gives a nonzero scale to a segment of zeros or tiny values.
const NORM_EPSILON: f32 = 1e-32;

/// A SIMD vector with two `i16` values in each lane.
pub type PackedPairs = [i32; LANES];

/// An operand as vectors along the inner dimension: the rows of the left operand, or the columns
/// of the right one.
#[derive(Clone, Copy)]
pub struct OperandVectors<'a> {
    pub values: &'a [f32],
    pub count: usize,
    pub length: usize,
    /// Whether each vector is contiguous. Otherwise they are interleaved, with a stride of `count`.
    pub are_contiguous: bool,
}

/// Returns the value of one integer step. It is finite only if the entire segment is.
#[inline(always)]
fn compute_scale<S: Simd>(squared_norm: f32x16<S>, max_magnitude: f32x16<S>) -> f32x16<S> {
    let norm_scale = squared_norm.sqrt() * (1.0 / MAX_NORM);
    let magnitude_scale = max_magnitude * (1.0 / MAX_MAGNITUDE);
    magnitude_scale.simd_gt(norm_scale).select(magnitude_scale, norm_scale)
}

#[inline(always)]
fn pack_pairs<S: Simd>(low: f32x16<S>, high: f32x16<S>, inverse_scale: f32x16<S>) -> PackedPairs {
    let low: i32x16<S> = low.mul_add(inverse_scale, ROUNDING_BIAS).bitcast();
    let high: i32x16<S> = high.mul_add(inverse_scale, ROUNDING_BIAS).bitcast();
    ((low & 0xffff) | high << 16).to_array()
}

impl OperandVectors<'_> {
    /// Returns the number of groups in the segment at `segment_start`.
    #[inline(always)]
    pub fn count_groups(&self, segment_start: usize) -> usize {
        (self.length - segment_start).min(SEGMENT_SIZE).div_ceil(GROUP_SIZE)
    }

    /// Quantizes the segment at `segment_start` of one contiguous vector into `groups`, and returns
    /// its scale.
    #[inline(always)]
    pub fn quantize_contiguous<S: Simd>(
        &self,
        simd: S,
        vector_index: usize,
        segment_start: usize,
        groups: &mut [PackedPairs; GROUPS_PER_SEGMENT],
    ) -> f32 {
        let suffix = &self.values[vector_index * self.length..][segment_start..self.length];
        let mut padded;
        let segment: &[f32; SEGMENT_SIZE] = if let Some(chunk) = suffix.first_chunk() {
            chunk
        } else {
            padded = [0.0; SEGMENT_SIZE];
            padded[..suffix.len()].copy_from_slice(suffix);
            &padded
        };
        let mut squares = f32x16::splat(simd, NORM_EPSILON);
        let mut magnitudes = f32x16::splat(simd, 0.0);
        for index in 0..SEGMENT_SIZE / LANES {
            let values = load(simd, segment, index * LANES);
            squares = values.mul_add(values, squares);
            magnitudes = magnitudes.max(values.abs());
        }
        let scales = compute_scale(
            f32x16::splat(simd, squares.reduce_sum()),
            f32x16::splat(simd, magnitudes.reduce_max()),
        );
        let inverse_scale = f32x16::splat(simd, 1.0 / scales[0]);
        for (index, group) in groups.iter_mut().enumerate() {
            let low = load(simd, segment, index * GROUP_SIZE);
            let high = load(simd, segment, index * GROUP_SIZE + LANES);
            *group = pack_pairs(low, high, inverse_scale);
        }
        scales[0]
    }

    /// Quantizes the segments at `segment_start` of up to 16 interleaved vectors from
    /// `first_vector`, and returns their scales. Each vector is one lane of `pairs`.
    #[inline(always)]
    pub fn quantize_interleaved<S: Simd>(
        &self,
        simd: S,
        first_vector: usize,
        segment_start: usize,
        pairs: &mut [PackedPairs; PAIRS_PER_SEGMENT],
    ) -> [f32; LANES] {
        let mut squares = f32x16::splat(simd, NORM_EPSILON);
        let mut magnitudes = f32x16::splat(simd, 0.0);
        let mut segment = [magnitudes; SEGMENT_SIZE];
        let rows = self.values[segment_start * self.count..].chunks_exact(self.count);
        for (values, row) in segment.iter_mut().zip(rows) {
            prefetch(row, first_vector + 2 * LANES);
            *values = load(simd, row, first_vector);
            squares = values.mul_add(*values, squares);
            magnitudes = magnitudes.max(values.abs());
        }
        let scales = compute_scale(squares, magnitudes);
        let inverse_scales = f32x16::splat(simd, 1.0) / scales;
        let groups = segment.as_chunks::<GROUP_SIZE>().0;
        for (group_pairs, group) in pairs.as_chunks_mut::<LANES>().0.iter_mut().zip(groups) {
            for (index, pair) in group_pairs.iter_mut().enumerate() {
                *pair = pack_pairs(group[index], group[index + LANES], inverse_scales);
            }
        }
        scales.to_array()
    }
}
