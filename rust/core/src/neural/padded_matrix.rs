//! The small matrices of one attention head. Their products are too small to pay for a BLAS call
//! or for the packing in [`crate::math::gemm`], so the left operand is read in place.

use fearless_simd::{f32x16, prelude::*};

use crate::math::simd::slices::{LANES, load, store, vector_offsets};

/// The number of output rows that are accumulated in registers.
pub const TILE_ROWS: usize = 6;

/// A matrix whose elements are `values[row * row_stride + column * column_stride]`.
#[derive(Clone, Copy)]
pub struct StridedView<'a> {
    pub values: &'a [f32],
    row_stride: usize,
    column_stride: usize,
}

impl<'a> StridedView<'a> {
    pub fn from_rows(values: &'a [f32], row_stride: usize) -> Self {
        Self { values, row_stride, column_stride: 1 }
    }

    pub fn transpose(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }
}

/// Copies a row that is too short to pay for a call to `memcpy`.
#[inline(always)]
fn copy_row<S: Simd>(simd: S, source: &[f32], destination: &mut [f32]) {
    for offset in vector_offsets(source.len()) {
        store(destination, offset, load(simd, source, offset));
    }
}

/// A reusable row-major buffer whose rows are padded to full SIMD vectors.
#[derive(Default)]
pub struct PaddedMatrix {
    values: Vec<f32>,
    pub row_stride: usize,
}

impl PaddedMatrix {
    /// Resizes the matrix and fills it with zeros.
    #[inline(always)]
    pub fn reset(&mut self, row_count: usize, column_count: usize) {
        self.row_stride = column_count.next_multiple_of(LANES);
        self.values.clear();
        self.values.resize(row_count * self.row_stride, 0.0);
    }

    /// Resizes the matrix and copies `source`, whose rows or columns must be contiguous.
    #[inline(always)]
    pub fn copy_from<S: Simd>(
        &mut self,
        simd: S,
        StridedView { values: source, row_stride, column_stride }: StridedView,
        row_count: usize,
        column_count: usize,
    ) {
        self.reset(row_count, column_count);
        if column_stride == 1 {
            for (index, row) in self.rows_mut(row_count, column_count).enumerate() {
                copy_row(simd, &source[index * row_stride..][..column_count], row);
            }
            return;
        }
        // With four columns at a time, the store to each row is one instruction.
        for first_column in (0..column_count).step_by(4) {
            let [a, b, c, d] = std::array::from_fn(|offset| {
                let column = (first_column + offset).min(column_count - 1);
                &source[column * column_stride..][..row_count]
            });
            for (index, row) in (0..row_count).zip(self.values.chunks_exact_mut(self.row_stride)) {
                row[first_column..first_column + 4]
                    .copy_from_slice(&[a[index], b[index], c[index], d[index]]);
            }
        }
    }

    /// Adds the product of `left`, which is `row_count` by `inner_size`, and the first
    /// `column_count` columns of `right`.
    #[inline(always)]
    pub fn add_product<S: Simd>(
        &mut self,
        simd: S,
        StridedView { values: left, row_stride, column_stride }: StridedView,
        right: &Self,
        row_count: usize,
        inner_size: usize,
        column_count: usize,
    ) {
        for first_row in (0..row_count).step_by(TILE_ROWS) {
            let left_rows: [&[f32]; TILE_ROWS] = std::array::from_fn(|offset| {
                let row = (first_row + offset).min(row_count - 1);
                &left[row * row_stride..][..=(inner_size - 1) * column_stride]
            });
            for column in vector_offsets(column_count) {
                let mut sums = [f32x16::splat(simd, 0.0); TILE_ROWS];
                let left_indices = (0..left_rows[0].len()).step_by(column_stride);
                let right_rows = right.values.chunks_exact(right.row_stride);
                for (left_index, right_row) in left_indices.zip(right_rows) {
                    let vector = f32x16::from_slice(simd, &right_row[column..column + LANES]);
                    for row in 0..TILE_ROWS {
                        sums[row] = vector.mul_add(left_rows[row][left_index], sums[row]);
                    }
                }
                for row in (0..TILE_ROWS).filter(|row| first_row + row < row_count) {
                    let start = (first_row + row) * self.row_stride + column;
                    let output = &mut self.values[start..][..LANES];
                    store(output, 0, load(simd, output, 0) + sums[row]);
                }
            }
        }
    }

    #[inline(always)]
    pub fn rows_mut(
        &mut self,
        row_count: usize,
        column_count: usize,
    ) -> impl Iterator<Item = &mut [f32]> {
        let rows = self.values.chunks_exact_mut(self.row_stride).take(row_count);
        rows.map(move |row| &mut row[..column_count])
    }

    pub fn as_view(&self) -> StridedView<'_> {
        StridedView::from_rows(&self.values, self.row_stride)
    }

    /// Copies the matrix to `output`, whose rows start `output_stride` values apart.
    #[inline(always)]
    pub fn copy_to<S: Simd>(
        &mut self,
        simd: S,
        row_count: usize,
        column_count: usize,
        output: &mut [f32],
        output_stride: usize,
    ) {
        let rows = self.rows_mut(row_count, column_count);
        for (row, output) in rows.zip(output.chunks_mut(output_stride)) {
            copy_row(simd, row, &mut output[..column_count]);
        }
    }
}
