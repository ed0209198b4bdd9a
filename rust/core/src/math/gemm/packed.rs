//! The `f32` product. Blocks are ordered by their columns, and then by the inner dimension.

use std::ops::Range;

use fearless_simd::{f32x16, prelude::*};

use super::tile::{
    BLOCK_COLUMNS, BlockTask, MatrixShape, Microkernel, StridedOutput, TILE_ROWS, Tile,
    multiply_block, select_panel_width,
};
use crate::math::simd::slices::{LANES, load, store};
use crate::math::simd::{AlignedF32x16, dispatch, level};
use crate::runtime::{chunk_ranges, prefetch};

/// The maximum extent of a block along the inner dimension.
const BLOCK_DEPTH: usize = 768;
const STRIP_ROWS: usize = 32 * TILE_ROWS;
/// The unroll factor of the inner loop, which prefetches one line per iteration.
const UNROLL_FACTOR: usize = 3;

/// A right operand, packed into blocks of `f32` panels.
pub struct PackedMatrix {
    lines: Vec<AlignedF32x16>,
    pub shape: MatrixShape,
    /// In vectors.
    panel_width: usize,
}

impl PackedMatrix {
    /// Packs a matrix of `shape`. `values` is row-major, or column-major if `is_transposed`.
    pub fn new(values: &[f32], shape: MatrixShape, is_transposed: bool) -> Self {
        Self::with_panel_width(values, shape, is_transposed, select_panel_width())
    }

    pub(super) fn with_panel_width(
        values: &[f32],
        shape: MatrixShape,
        is_transposed: bool,
        panel_width: usize,
    ) -> Self {
        let MatrixShape { row_count, column_count } = shape;
        let line_count = row_count * column_count.next_multiple_of(BLOCK_COLUMNS) / LANES;
        let mut lines = vec![AlignedF32x16::default(); line_count];
        let mut unfilled_lines = &mut lines[..];
        for block_columns in chunk_ranges(0..column_count, BLOCK_COLUMNS) {
            for rows in chunk_ranges(0..row_count, BLOCK_DEPTH) {
                let block = unfilled_lines
                    .split_off_mut(..rows.len() * BLOCK_COLUMNS / LANES)
                    .expect("the matrix is padded to full blocks");
                for (vector, columns) in chunk_ranges(block_columns.clone(), LANES).enumerate() {
                    let start =
                        vector / panel_width * panel_width * rows.len() + vector % panel_width;
                    let column_lines = block[start..].iter_mut().step_by(panel_width);
                    for (row, AlignedF32x16(line)) in rows.clone().zip(column_lines) {
                        if is_transposed {
                            for (value, column) in line.iter_mut().zip(columns.clone()) {
                                *value = values[column * row_count + row];
                            }
                        } else if let Some(chunk) = values[row * column_count + columns.start..]
                            .first_chunk()
                            .filter(|_| columns.len() == LANES)
                        {
                            *line = *chunk;
                        } else {
                            line[..columns.len()]
                                .copy_from_slice(&values[row * column_count..][columns.clone()]);
                        }
                    }
                }
            }
        }
        Self { lines, shape, panel_width }
    }

    /// Writes `left` times the columns in `column_range`, plus `bias` unless it is empty. `left` is
    /// row-major, and `column_range` starts at a multiple of [`BLOCK_COLUMNS`].
    pub(super) fn multiply(
        &self,
        left: &[f32],
        column_range: &Range<usize>,
        bias: &[f32],
        StridedOutput { values: output, row_stride }: StridedOutput,
    ) {
        let left_strips = left.chunks(STRIP_ROWS * self.shape.row_count);
        let strips = left_strips.zip(output.chunks_mut(STRIP_ROWS * row_stride));
        dispatch!(level(), simd => for (left, output) in strips {
            if self.panel_width == 1 {
                self.multiply_strip::<_, 1>(simd, left, column_range, bias, output, row_stride);
            } else {
                self.multiply_strip::<_, 4>(simd, left, column_range, bias, output, row_stride);
            }
        });
    }

    #[inline(always)]
    fn multiply_strip<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        left: &[f32],
        column_range: &Range<usize>,
        bias: &[f32],
        output: &mut [f32],
        output_stride: usize,
    ) {
        let inner_size = self.shape.row_count;
        let row_count = left.len() / inner_size;
        let mut lines = &self.lines[column_range.start / LANES * inner_size..];
        for columns in chunk_ranges(0..column_range.len(), BLOCK_COLUMNS) {
            for inner_range in chunk_ranges(0..inner_size, BLOCK_DEPTH) {
                let kernel =
                    FloatKernel { left: &left[inner_range.start..], left_stride: inner_size };
                let task = BlockTask {
                    row_count,
                    columns: columns.clone(),
                    panel_length: inner_range.len(),
                    bias: (inner_range.start == 0).then_some(bias),
                };
                multiply_block::<S, _, WIDTH>(
                    simd,
                    &kernel,
                    &mut lines,
                    task,
                    output,
                    output_stride,
                );
            }
        }
    }
}

struct FloatKernel<'a> {
    /// A strip of the left operand, from the block's first inner index.
    left: &'a [f32],
    left_stride: usize,
}

impl Microkernel for FloatKernel<'_> {
    type Line = AlignedF32x16;

    const ROWS_PER_PREFETCH: usize = UNROLL_FACTOR;

    #[inline(always)]
    fn compute_tile<S: Simd, const WIDTH: usize, const ROWS: usize>(
        &self,
        simd: S,
        tile: &Tile<AlignedF32x16, WIDTH>,
        MatrixShape { row_count, column_count }: MatrixShape,
        output: &mut [f32],
    ) {
        let left = &self.left[tile.first_row * self.left_stride..];
        let (groups, remainder) = tile.panel.as_chunks::<UNROLL_FACTOR>();
        let mut sums = [[f32x16::splat(simd, 0.0); WIDTH]; ROWS];
        let mut left_rows = [&[][..]; ROWS];
        let mut left_groups = [&[][..]; ROWS];
        for row in 0..ROWS {
            // Rows past `row_count` repeat the last row, and are not stored.
            let source_row = row.min(row_count - 1);
            left_rows[row] = &left[source_row * self.left_stride..][..tile.panel.len()];
            left_groups[row] = &left_rows[row].as_chunks::<UNROLL_FACTOR>().0[..groups.len()];
            let output_row = &output[source_row * tile.output_stride..];
            let initial_row = &tile.initial_row.unwrap_or(output_row)[..column_count];
            for (vector, sum) in sums[row].iter_mut().enumerate() {
                if vector * LANES < column_count {
                    *sum = load(simd, initial_row, vector * LANES);
                }
            }
        }
        for (group_index, group) in groups.iter().enumerate() {
            prefetch(tile.prefetch_lines, group_index);
            for (offset, lines) in group.iter().enumerate() {
                add_outer_product(simd, &mut sums, lines, |row| {
                    left_groups[row][group_index][offset]
                });
            }
        }
        for (index, lines) in (groups.len() * UNROLL_FACTOR..).zip(remainder) {
            add_outer_product(simd, &mut sums, lines, |row| left_rows[row][index]);
        }
        for (row, sums) in sums.into_iter().enumerate() {
            for (vector, sum) in sums.into_iter().enumerate() {
                if row < row_count && vector * LANES < column_count {
                    let output_row = &mut output[row * tile.output_stride..][..column_count];
                    store(output_row, vector * LANES, sum);
                }
            }
        }
    }
}

/// Adds `get_left_value(row) * lines` to each row of `sums`.
#[inline(always)]
fn add_outer_product<S: Simd, const ROWS: usize, const WIDTH: usize>(
    simd: S,
    sums: &mut [[f32x16<S>; WIDTH]; ROWS],
    lines: &[AlignedF32x16; WIDTH],
    get_left_value: impl Fn(usize) -> f32,
) {
    for (row, sums) in sums.iter_mut().enumerate() {
        for (sum, line) in sums.iter_mut().zip(lines) {
            *sum = line.load(simd).mul_add(get_left_value(row), *sum);
        }
    }
}
