//! Runtime SIMD dispatch, and the small kernels that several families share.
//!
//! Wrap an outer loop in `dispatch!(level(), simd => ...)` and mark the functions that it calls
//! `#[inline(always)]`, so that the loop is compiled once for each instruction set. The kernels
//! give bit-identical results at every level, except those that use fused multiply-add: [`exp`],
//! [`sigmoid`], [`tanh`] and [`slices::dot_fused`].

mod aligned;
mod bitmask;
mod detection;
mod dot_product;
mod elementary;
pub mod slices;

pub use aligned::{AlignedF32x8, AlignedF32x16};
pub use bitmask::{decode_bit_positions, mask_in_bounds, match_byte, match_whitespace};
pub use detection::{level, level_name, supported_levels};
pub use dot_product::dot;
pub(in crate::math) use elementary::ROUNDING_BIAS;
pub use elementary::{exp, log10_in_place, one_minus, sigmoid, tanh};
pub use fearless_simd::{Level, Simd, dispatch};
