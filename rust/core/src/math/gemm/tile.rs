//! The loop over the tiles of one block, which the `f32` and the `i16` products share.

use std::ops::Range;

use fearless_simd::Simd;

use crate::math::simd::level_name;
use crate::math::simd::slices::LANES;
use crate::runtime::chunk_ranges;

pub const BLOCK_COLUMNS: usize = 64;
pub const TILE_ROWS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub struct MatrixShape {
    pub row_count: usize,
    pub column_count: usize,
}

/// A row-major destination whose rows start `row_stride` values apart.
pub struct StridedOutput<'a> {
    pub values: &'a mut [f32],
    pub row_stride: usize,
}

/// Returns the width of a panel in vectors: the widest whose tile fits in the registers.
pub fn select_panel_width() -> usize {
    if level_name() == "avx512" { 4 } else { 1 }
}

/// The operands of one tile, whose panel is `WIDTH` lines wide.
pub struct Tile<'a, Line, const WIDTH: usize> {
    /// The index of the tile's first row within the strip.
    pub first_row: usize,
    pub panel: &'a [[Line; WIDTH]],
    /// The initial value of every output row, or `None` to add to the output.
    pub initial_row: Option<&'a [f32]>,
    pub output_stride: usize,
    /// The lines to prefetch while this tile is computed.
    pub prefetch_lines: &'a [Line],
}

/// The innermost loop of a product. It holds a strip of the left operand.
pub trait Microkernel {
    type Line;

    /// The kernel prefetches one line for this many rows of a panel.
    const ROWS_PER_PREFETCH: usize;

    /// Computes a tile of `shape`, which is at most `ROWS` by `WIDTH * LANES`, at the start of
    /// `output`. Implementations must be `#[inline(always)]`.
    fn compute_tile<S: Simd, const WIDTH: usize, const ROWS: usize>(
        &self,
        simd: S,
        tile: &Tile<Self::Line, WIDTH>,
        shape: MatrixShape,
        output: &mut [f32],
    );
}

/// The part of a strip's output that one block contributes to.
pub struct BlockTask<'a> {
    /// The number of rows in the strip.
    pub row_count: usize,
    /// Up to [`BLOCK_COLUMNS`] columns of the output.
    pub columns: Range<usize>,
    /// The number of lines that the block has for each 16 columns.
    pub panel_length: usize,
    /// The initial value of every output row, where an empty slice means zeros. `None` adds to the
    /// output.
    pub bias: Option<&'a [f32]>,
}

/// Multiplies the strip in `kernel` by the first block in `lines`, and advances `lines` past it.
#[inline(always)]
pub fn multiply_block<S: Simd, Kernel: Microkernel, const WIDTH: usize>(
    simd: S,
    kernel: &Kernel,
    lines: &mut &[Kernel::Line],
    task: BlockTask,
    output: &mut [f32],
    output_stride: usize,
) {
    let block_length = task.panel_length * BLOCK_COLUMNS / LANES;
    let block = lines.split_off(..block_length).expect("the matrix is padded to full blocks");
    // Successive tiles prefetch successive parts of the next block.
    let mut next_block = lines.get(..block.len()).unwrap_or(lines);
    for rows in chunk_ranges(0..task.row_count, TILE_ROWS) {
        let mut panels = block.as_chunks::<WIDTH>().0;
        for columns in chunk_ranges(task.columns.clone(), WIDTH * LANES) {
            let tile = Tile {
                first_row: rows.start,
                panel: panels.split_off(..task.panel_length).expect("a block has full panels"),
                initial_row: task
                    .bias
                    .map(|bias| bias.get(columns.clone()).unwrap_or(&[0.0; BLOCK_COLUMNS])),
                output_stride,
                prefetch_lines: if next_block.is_empty() { block } else { next_block },
            };
            let output = &mut output[rows.start * output_stride + columns.start..];
            let shape = MatrixShape { row_count: rows.len(), column_count: columns.len() };
            let full_shape = MatrixShape { row_count: TILE_ROWS, column_count: WIDTH * LANES };
            match shape.row_count {
                // With a constant shape, the compiler removes the edge handling from a full tile.
                _ if shape == full_shape => {
                    kernel.compute_tile::<S, WIDTH, TILE_ROWS>(simd, &tile, full_shape, output);
                }
                ..=2 => kernel.compute_tile::<S, WIDTH, 2>(simd, &tile, shape, output),
                3..=4 => kernel.compute_tile::<S, WIDTH, 4>(simd, &tile, shape, output),
                _ => kernel.compute_tile::<S, WIDTH, TILE_ROWS>(simd, &tile, shape, output),
            }
            let prefetched_count = task.panel_length / Kernel::ROWS_PER_PREFETCH;
            next_block = next_block.get(prefetched_count..).unwrap_or_default();
        }
    }
}
