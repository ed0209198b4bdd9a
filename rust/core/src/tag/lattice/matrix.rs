//! The vector-matrix product that each step of a lattice algorithm computes.
//!
//! A row over the labels is padded to a multiple of [`LANES`] floats, which make one block. A
//! matrix is divided into tiles of one to three blocks in width, so that the accumulators of a tile
//! stay in registers during the loop over its rows.
//!
//! The const parameter `MAX_PLUS` selects the semiring: maxima of sums for Viterbi if it is true,
//! and sums of products for forward-backward otherwise.

use fearless_simd::{f32x16, prelude::*};

use crate::math::simd::AlignedF32x16;

pub const LANES: usize = AlignedF32x16::LANES;

/// Returns the width of a tile, in blocks, for rows of `block_count` blocks.
const fn choose_tile_blocks(block_count: usize) -> usize {
    if block_count.is_multiple_of(3) { 3 } else { 2 - block_count % 2 }
}

/// Evaluates `$body` for rows of `$size` blocks, with `$simd` bound to the best SIMD level, the
/// constant `$tile` to the blocks per tile, and `$blocks` to the blocks per row. `$blocks` is a
/// compile-time constant for up to 48 labels.
macro_rules! dispatch_tiled {
    ($size:expr, |$simd:ident, $tile:ident, $blocks:ident| $body:expr) => {
        $crate::math::simd::dispatch!($crate::math::simd::level(), $simd => match $size {
            1 => { const $tile: usize = 1; let $blocks = 1; $body }
            2 => { const $tile: usize = 2; let $blocks = 2; $body }
            3 => { const $tile: usize = 3; let $blocks = 3; $body }
            $blocks if $blocks % 3 == 0 => { const $tile: usize = 3; $body }
            $blocks if $blocks % 2 == 0 => { const $tile: usize = 2; $body }
            $blocks => { const $tile: usize = 1; $body }
        })
    };
}
pub(crate) use dispatch_tiled;

/// A square matrix that is stored tile by tile. Its row count is padded to a multiple of four.
pub(super) struct TiledMatrix {
    blocks: Vec<AlignedF32x16>,
    /// The number of groups of four rows.
    row_group_count: usize,
    /// The width of a tile, in floats.
    tile_width: usize,
}

impl TiledMatrix {
    /// Creates a `size` x `size` matrix of `get_element(row, column)`, padded with `padding`.
    pub fn new(size: usize, padding: f32, get_element: impl Fn(usize, usize) -> f32) -> Self {
        let block_count = size.div_ceil(LANES);
        let row_count = size.next_multiple_of(4);
        let mut matrix = Self {
            blocks: vec![AlignedF32x16([padding; LANES]); row_count * block_count],
            row_group_count: row_count / 4,
            tile_width: LANES * choose_tile_blocks(block_count),
        };
        for row in 0..size {
            (0..size).for_each(|column| matrix.set(row, column, get_element(row, column)));
        }
        matrix
    }

    pub fn set(&mut self, row: usize, column: usize, value: f32) {
        let (tile, column) = (column / self.tile_width, column % self.tile_width);
        let index = (4 * self.row_group_count * tile + row) * self.tile_width + column;
        AlignedF32x16::as_floats_mut(&mut self.blocks)[index] = value;
    }

    /// Returns the columns of `tile` in the product of `vector` and the matrix.
    #[inline(always)]
    pub fn multiply_tile<S: Simd, const TILE: usize, const MAX_PLUS: bool>(
        &self,
        simd: S,
        vector: &[AlignedF32x16],
        tile: usize,
    ) -> [f32x16<S>; TILE] {
        let row_groups = self.blocks.as_chunks::<TILE>().0.as_chunks::<4>().0;
        let row_groups = &row_groups[tile * self.row_group_count..][..self.row_group_count];
        // Independent accumulators hide the latency of each operation.
        let accumulator_count = if TILE == 1 { 4 } else { 2 };
        let identity = f32x16::splat(simd, if MAX_PLUS { f32::NEG_INFINITY } else { 0.0 });
        let mut sums = [[identity; TILE]; 4];
        for (values, rows) in
            AlignedF32x16::as_floats(vector).as_chunks::<4>().0.iter().zip(row_groups)
        {
            for row in 0..4 {
                let value = f32x16::splat(simd, values[row]);
                for (sum, block) in sums[row % accumulator_count].iter_mut().zip(&rows[row]) {
                    let elements = block.load(simd);
                    *sum = if MAX_PLUS {
                        sum.max(value + elements)
                    } else {
                        value.mul_add(elements, *sum)
                    };
                }
            }
        }
        let [mut first, mut second, third, fourth] = sums;
        for block in 0..TILE {
            if TILE == 1 {
                first[0] = combine::<S, MAX_PLUS>(first[0], third[0]);
                second[0] = combine::<S, MAX_PLUS>(second[0], fourth[0]);
            }
            first[block] = combine::<S, MAX_PLUS>(first[block], second[block]);
        }
        first
    }
}

/// The addition of the semiring.
#[inline(always)]
fn combine<S: Simd, const MAX_PLUS: bool>(left: f32x16<S>, right: f32x16<S>) -> f32x16<S> {
    if MAX_PLUS { left.max(right) } else { left + right }
}

/// Returns the maximum of `row` if `MAX_PLUS`, and its sum otherwise.
#[inline(always)]
pub(super) fn reduce_row<S: Simd, const MAX_PLUS: bool>(simd: S, row: &[AlignedF32x16]) -> f32 {
    let mut result = row[0].load(simd);
    for block in &row[1..] {
        result = combine::<S, MAX_PLUS>(result, block.load(simd));
    }
    if MAX_PLUS { result.reduce_max() } else { result.reduce_sum() }
}
