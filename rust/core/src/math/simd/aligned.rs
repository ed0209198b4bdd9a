//! Blocks of floats with the size and alignment of a SIMD vector, so that a load never crosses a
//! cache line. Tables whose rows are padded to whole vectors are slices of these.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x8, f32x16, prelude::*};

macro_rules! define_aligned_block {
    ($name:ident, $vector:ident, $lanes:literal, $bytes:literal) => {
        #[doc = concat!("A block of ", $lanes, " floats, aligned to ", $bytes, " bytes.")]
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(C, align($bytes))]
        pub struct $name(pub [f32; $lanes]);

        impl $name {
            pub const LANES: usize = $lanes;

            #[inline(always)]
            pub fn load<S: Simd>(&self, simd: S) -> $vector<S> {
                $vector::load_array_ref(simd, &self.0)
            }

            #[inline(always)]
            pub fn store<S: Simd>(&mut self, vector: $vector<S>) {
                vector.store_array(&mut self.0);
            }

            /// Allocates `block_count` blocks of zeros.
            pub fn zeroed_vec(block_count: usize) -> Vec<Self> {
                bytemuck::zeroed_vec(block_count)
            }

            /// Copies `values` into blocks, and pads the last block with zeros.
            pub fn from_padded(values: &[f32]) -> Vec<Self> {
                let mut blocks = Self::zeroed_vec(values.len().div_ceil($lanes));
                Self::as_floats_mut(&mut blocks)[..values.len()].copy_from_slice(values);
                blocks
            }

            #[inline(always)]
            pub fn as_floats(blocks: &[Self]) -> &[f32] {
                bytemuck::cast_slice(blocks)
            }

            #[inline(always)]
            pub fn as_floats_mut(blocks: &mut [Self]) -> &mut [f32] {
                bytemuck::cast_slice_mut(blocks)
            }
        }
    };
}

define_aligned_block!(AlignedF32x8, f32x8, 8, 32);
define_aligned_block!(AlignedF32x16, f32x16, 16, 64);
