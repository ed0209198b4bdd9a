//! Sampling from a categorical distribution whose weights were summed in SIMD lanes. A draw first
//! selects a lane from the lanes' totals, and then a block from that lane's running sums.

use fearless_simd::{f32x8, i32x8, prelude::*};
use rand::Rng;

use crate::math::sampling::SeededRng;
use crate::math::simd::AlignedF32x8;
use crate::topics::topic_rows::LANES;

/// Draws `N` uniform numbers in [0, 1), of 24 bits each.
#[inline(always)]
pub fn draw_uniforms<const N: usize>(rng: &mut SeededRng) -> [f32; N] {
    let mut bits = 0;
    std::array::from_fn(|index| {
        bits = if index % 2 == 0 { rng.next_u64() } else { bits << 24 };
        (bits >> 40) as i32 as f32 / (1 << 24) as f32
    })
}

/// For each of `N` independent draws, the inclusive prefix sums of its lanes' totals.
pub struct LanePrefixSums<S: Simd, const N: usize> {
    sums: [f32x8<S>; N],
}

impl<S: Simd, const N: usize> LanePrefixSums<S, N> {
    #[inline(always)]
    pub fn new(mut lane_totals: [f32x8<S>; N]) -> Self {
        for sums in &mut lane_totals {
            *sums += sums.shift_elements_right::<1>(0.0);
            *sums += sums.shift_elements_right::<2>(0.0);
            *sums += sums.shift_elements_right::<4>(0.0);
        }
        Self { sums: lane_totals }
    }

    #[inline(always)]
    pub fn total(&self, draw: usize) -> f32 {
        self.sums[draw][LANES - 1]
    }

    /// For each draw, returns the index of the weight that its target falls in. `running_sums` has
    /// the lanes' sums after each block. Once in many millions of draws, rounding selects an index
    /// whose weight is 0.
    #[inline(always)]
    pub fn find_indices(
        &self,
        simd: S,
        running_sums: &[[AlignedF32x8; N]],
        targets: [f32; N],
    ) -> [usize; N] {
        let mut lane_targets = self.sums;
        let mut blocks_passed = [i32x8::splat(simd, 0); N];
        let mut indices = [0; N];
        for draw in 0..N {
            let sums = self.sums[draw];
            lane_targets[draw] =
                f32x8::splat(simd, targets[draw]) - sums.shift_elements_right::<1>(0.0);
            indices[draw] = (sums.simd_le(targets[draw]).to_bitmask() & 0x7f).count_ones() as usize;
        }
        for sums in &running_sums[..running_sums.len() - 1] {
            for draw in 0..N {
                // A true lane of a mask is -1.
                blocks_passed[draw] -=
                    sums[draw].load(simd).simd_le(lane_targets[draw]).to_vector();
            }
        }
        for draw in 0..N {
            indices[draw] += blocks_passed[draw][indices[draw] % LANES] as usize * LANES;
        }
        indices
    }
}
