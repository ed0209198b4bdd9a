//! The `i16` product. An x86 instruction multiplies twice as many `i16` values as `f32` values.
//!
//! Both operands are quantized by segment ([`super::quantization`]). The dot product of two segments
//! is exact, and the segments' results are added in `f32`. The error is about 1e-4 of a typical
//! output value. Blocks are ordered by the inner dimension, and then by their columns.

use std::ops::Range;

use fearless_simd::{f32x16, i16x32, i32x16, prelude::*};

use super::quantization::{
    GROUP_SIZE, GROUPS_PER_SEGMENT, OperandVectors, PAIRS_PER_SEGMENT, PackedPairs, SEGMENT_SIZE,
};
use super::tile::{
    BLOCK_COLUMNS, BlockTask, MatrixShape, Microkernel, StridedOutput, TILE_ROWS, Tile,
    multiply_block, select_panel_width,
};
use crate::math::simd::slices::{LANES, load, store};
use crate::math::simd::{dispatch, level};
use crate::runtime::{chunk_ranges, prefetch, prefetch_for_write};

const SEGMENTS_PER_BLOCK: usize = 8;
/// The maximum extent of a block along the inner dimension.
const BLOCK_DEPTH: usize = SEGMENTS_PER_BLOCK * SEGMENT_SIZE;
/// A full segment of 16 columns is one line of scales and then its lines of pairs.
const LINES_PER_SEGMENT: usize = 1 + PAIRS_PER_SEGMENT;
/// The number of rows of the left operand that are quantized together.
const STRIP_ROWS: usize = 16 * TILE_ROWS;

/// One pair of values, or the bits of one `f32` scale, for each of 16 columns.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct QuantizedLine(PackedPairs);

/// Up to `BLOCK_DEPTH` values of one row of the left operand.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct QuantizedRow {
    segments: [[PackedPairs; GROUPS_PER_SEGMENT]; SEGMENTS_PER_BLOCK],
    scales: [f32; SEGMENTS_PER_BLOCK],
}

/// A right operand, quantized and packed into blocks of `i16` panels.
pub struct QuantizedMatrix {
    lines: Vec<QuantizedLine>,
    pub shape: MatrixShape,
    /// In vectors.
    panel_width: usize,
}

/// Returns the number of lines that hold `row_count` rows of 16 columns.
fn count_lines(row_count: usize) -> usize {
    row_count.div_ceil(SEGMENT_SIZE) + row_count.div_ceil(GROUP_SIZE) * LANES
}

impl QuantizedMatrix {
    /// Quantizes a matrix of `shape`. `values` is row-major, or column-major if `is_transposed`.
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
        let right = OperandVectors {
            values,
            count: column_count,
            length: row_count,
            are_contiguous: is_transposed,
        };
        let vectors_per_row = column_count.next_multiple_of(BLOCK_COLUMNS) / LANES;
        let mut lines = vec![QuantizedLine([0; LANES]); count_lines(row_count) * vectors_per_row];
        let mut pairs = [[0; LANES]; PAIRS_PER_SEGMENT];
        let mut groups = [[0; LANES]; GROUPS_PER_SEGMENT];
        dispatch!(level(), simd => for segment_start in (0..row_count).step_by(SEGMENT_SIZE) {
            let block_start = segment_start / BLOCK_DEPTH * BLOCK_DEPTH;
            let panel_length = count_lines((row_count - block_start).min(BLOCK_DEPTH));
            for (vector, columns) in chunk_ranges(0..column_count, LANES).enumerate() {
                let mut scales = [0.0; LANES];
                if right.are_contiguous {
                    for (lane, column) in columns.enumerate().take(LANES) {
                        scales[lane] =
                            right.quantize_contiguous(simd, column, segment_start, &mut groups);
                        for (line, &pair) in pairs.iter_mut().zip(groups.as_flattened()) {
                            line[lane] = pair;
                        }
                    }
                } else {
                    scales =
                        right.quantize_interleaved(simd, columns.start, segment_start, &mut pairs);
                }
                let panel_offset = count_lines(block_start) * vectors_per_row
                    + vector / panel_width * panel_width * panel_length;
                let segment_offset = count_lines(segment_start - block_start) * panel_width;
                let segment = &mut lines[panel_offset + segment_offset + vector % panel_width..];
                segment[0] = QuantizedLine(bytemuck::cast(scales));
                let pair_count = right.count_groups(segment_start) * LANES;
                for (index, line) in pairs[..pair_count].iter().enumerate() {
                    segment[(index + 1) * panel_width] = QuantizedLine(*line);
                }
            }
        });
        Self { lines, shape, panel_width }
    }

    /// Writes `left` times the columns in `column_range`, plus `bias` unless it is empty.
    /// `column_range` starts at a multiple of [`BLOCK_COLUMNS`], and `strip` is a scratch buffer.
    pub(super) fn multiply(
        &self,
        left: OperandVectors,
        column_range: &Range<usize>,
        bias: &[f32],
        StridedOutput { values: output, row_stride }: StridedOutput,
        strip: &mut Vec<QuantizedRow>,
    ) {
        let required_rows =
            if left.are_contiguous { left.count.next_multiple_of(TILE_ROWS) } else { STRIP_ROWS };
        strip.resize(required_rows.min(STRIP_ROWS).max(strip.len()), QuantizedRow::default());
        let vectors_per_row = self.shape.column_count.next_multiple_of(BLOCK_COLUMNS) / LANES;
        dispatch!(level(), simd => for rows in chunk_ranges(0..left.count, STRIP_ROWS) {
            for inner_range in chunk_ranges(0..left.length, BLOCK_DEPTH) {
                quantize_strip(simd, left, &rows, &inner_range, strip);
                let panel_length = count_lines(inner_range.len());
                let first_line = count_lines(inner_range.start) * vectors_per_row
                    + column_range.start / LANES * panel_length;
                let product = StripProduct {
                    kernel: IntegerKernel { strip },
                    lines: &self.lines[first_line..],
                    panel_length,
                    shape: MatrixShape { row_count: rows.len(), column_count: column_range.len() },
                    bias: (inner_range.start == 0).then_some(bias),
                };
                let output = &mut output[rows.start * row_stride..];
                if self.panel_width == 1 {
                    product.compute::<_, 1>(simd, output, row_stride);
                } else {
                    product.compute::<_, 4>(simd, output, row_stride);
                }
            }
        });
    }
}

/// Quantizes `inner_range` of the `rows` of `left` into `strip`.
#[inline(always)]
fn quantize_strip<S: Simd>(
    simd: S,
    left: OperandVectors,
    rows: &Range<usize>,
    inner_range: &Range<usize>,
    strip: &mut [QuantizedRow],
) {
    let segment_starts = inner_range.clone().step_by(SEGMENT_SIZE).enumerate();
    if left.are_contiguous {
        for (row_index, row) in rows.clone().zip(strip) {
            for (segment, start) in segment_starts.clone() {
                row.scales[segment] =
                    left.quantize_contiguous(simd, row_index, start, &mut row.segments[segment]);
            }
        }
        return;
    }
    let mut pairs = [[0; LANES]; PAIRS_PER_SEGMENT];
    for (segment, start) in segment_starts {
        for (first_row, rows) in rows.clone().step_by(LANES).zip(strip.as_chunks_mut::<LANES>().0) {
            let scales = left.quantize_interleaved(simd, first_row, start, &mut pairs);
            for (lane, row) in rows.iter_mut().enumerate().take(LANES) {
                row.scales[segment] = scales[lane];
                let row_pairs = row.segments[segment].as_flattened_mut();
                for (pair, line) in row_pairs.iter_mut().zip(&pairs) {
                    *pair = line[lane];
                }
            }
        }
    }
}

/// The product of one strip with the blocks of one range of the inner dimension.
struct StripProduct<'a> {
    kernel: IntegerKernel<'a>,
    /// The right operand, from the first of those blocks.
    lines: &'a [QuantizedLine],
    panel_length: usize,
    /// The shape of the output.
    shape: MatrixShape,
    /// See [`BlockTask::bias`].
    bias: Option<&'a [f32]>,
}

impl StripProduct<'_> {
    #[inline(always)]
    fn compute<S: Simd, const WIDTH: usize>(&self, simd: S, output: &mut [f32], stride: usize) {
        let mut lines = self.lines;
        for columns in chunk_ranges(0..self.shape.column_count, BLOCK_COLUMNS) {
            let task = BlockTask {
                row_count: self.shape.row_count,
                columns,
                panel_length: self.panel_length,
                bias: self.bias,
            };
            multiply_block::<S, _, WIDTH>(simd, &self.kernel, &mut lines, task, output, stride);
        }
    }
}

struct IntegerKernel<'a> {
    strip: &'a [QuantizedRow],
}

impl Microkernel for IntegerKernel<'_> {
    type Line = QuantizedLine;

    const ROWS_PER_PREFETCH: usize = 1;

    #[inline(always)]
    fn compute_tile<S: Simd, const WIDTH: usize, const ROWS: usize>(
        &self,
        simd: S,
        tile: &Tile<QuantizedLine, WIDTH>,
        MatrixShape { row_count, column_count }: MatrixShape,
        output: &mut [f32],
    ) {
        let rows: &[QuantizedRow; ROWS] =
            self.strip[tile.first_row..].first_chunk().expect("the strip is padded to full tiles");
        for row in 0..row_count {
            for vector in 0..WIDTH {
                prefetch_for_write(output, row * tile.output_stride + vector * LANES + LANES - 1);
            }
        }
        let mut totals = [[f32x16::splat(simd, 0.0); WIDTH]; ROWS];
        let segments = tile.panel.chunks(LINES_PER_SEGMENT);
        for (segment, lines) in segments.enumerate().take(SEGMENTS_PER_BLOCK) {
            let (scales, lines) = lines.split_first().expect("a segment starts with its scales");
            let mut sums = [[i32x16::splat(simd, 0); WIDTH]; ROWS];
            // Do not unroll this loop: the compiler would reassociate the sums and spill registers.
            for (index, lines) in lines.iter().enumerate().take(PAIRS_PER_SEGMENT) {
                prefetch(tile.prefetch_lines, segment * LINES_PER_SEGMENT + index);
                for (sums, row) in sums.iter_mut().zip(rows) {
                    let pair = row.segments[segment].as_flattened()[index];
                    let left: i16x32<S> = i32x16::splat(simd, pair).bitcast();
                    for (sum, line) in sums.iter_mut().zip(lines) {
                        let right: i16x32<S> = i32x16::load_array_ref(simd, &line.0).bitcast();
                        *sum += right.pairwise_dot_product(left);
                    }
                }
            }
            for ((totals, sums), row) in totals.iter_mut().zip(sums).zip(rows) {
                for ((total, sum), scales) in totals.iter_mut().zip(sums).zip(scales) {
                    let scales: f32x16<S> = i32x16::load_array_ref(simd, &scales.0).bitcast();
                    *total =
                        (f32x16::float_from(sum) * scales).mul_add(row.scales[segment], *total);
                }
            }
        }
        for (row, totals) in totals.into_iter().enumerate() {
            for (vector, total) in totals.into_iter().enumerate() {
                if row < row_count && vector * LANES < column_count {
                    let output_row = &mut output[row * tile.output_stride..][..column_count];
                    let initial_row = &tile.initial_row.unwrap_or(output_row)[..column_count];
                    let initial = load(simd, initial_row, vector * LANES);
                    store(output_row, vector * LANES, initial + total);
                }
            }
        }
    }
}
