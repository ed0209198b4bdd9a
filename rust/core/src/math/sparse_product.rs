//! Products of a sparse (CSR) matrix and a dense row-major matrix.
//!
//! Each row of the product is a weighted sum of dense rows. It is accumulated in SIMD registers, in
//! tiles of up to 64 columns.

use std::ops::Range;

use fearless_simd::{f32x16, prelude::*};

use super::simd::{dispatch, level};
use crate::collections::{SparseView, chunk_rows};
use crate::runtime::{for_each_ordered, prefetch};
use crate::{Error, Job, Result};

impl SparseView<'_> {
    /// Returns `self` times `dense`, which has `width` columns and a row for each column of `self`.
    pub fn multiply(self, dense: &[f32], width: usize, job: &Job) -> Result<Vec<f32>> {
        if width == 0 || dense.len() != self.column_count * width {
            return Err(Error::invalid(format!(
                "the dense matrix must have {} rows",
                self.column_count
            )));
        }
        let mut product = vec![0.0; self.row_count() * width];
        self.multiply_into(dense, width, &mut product, job)?;
        Ok(product)
    }

    /// Overwrites `product` with the result of [`Self::multiply`].
    pub fn multiply_into(
        self,
        dense: &[f32],
        width: usize,
        mut product: &mut [f32],
        job: &Job,
    ) -> Result<()> {
        let tasks = chunk_rows(self.offsets, 1 << 15).map(|rows| {
            let output = product.split_off_mut(..rows.len() * width).unwrap_or_default();
            Ok((rows, output))
        });
        let multiply_rows = |(rows, output): (Range<usize>, &mut [f32])| {
            let rows = rows.zip(output.chunks_exact_mut(width));
            dispatch!(level(), simd => for (row, sums) in rows {
                let start = self.offsets[row] as usize;
                let (_, weights) = self.row(row);
                sum_weighted_rows(simd, &self.columns[start..], weights, dense, sums);
            });
            Ok(())
        };
        for_each_ordered(job, tasks, multiply_rows, Ok)
    }
}

/// Overwrites `sums` with the sum of `weights[i]` times row `rows[i]` of `dense`, whose width is
/// `sums.len()`. Elements of `rows` beyond `weights.len()` are used only for prefetching.
#[inline(always)]
pub fn sum_weighted_rows<S: Simd>(
    simd: S,
    rows: &[u32],
    weights: &[f32],
    dense: &[f32],
    sums: &mut [f32],
) {
    match sums.len() {
        1 => {
            let mut lanes = [0.0; 4];
            let (row_chunks, row_remainder) = rows[..weights.len()].as_chunks::<4>();
            let (weight_chunks, weight_remainder) = weights.as_chunks::<4>();
            for (rows, weights) in row_chunks.iter().zip(weight_chunks) {
                for lane in 0..4 {
                    lanes[lane] += dense[rows[lane] as usize] * weights[lane];
                }
            }
            let remainder = row_remainder.iter().zip(weight_remainder);
            let remainder_terms = remainder.map(|(&row, weight)| dense[row as usize] * weight);
            sums[0] = lanes.into_iter().chain(remainder_terms).sum();
        }
        stride => {
            for (sums, first_column) in sums.chunks_mut(64).zip((0..).step_by(64)) {
                let dense = dense.get(first_column..).unwrap_or_default();
                match sums.len() {
                    0..=16 => sum_tile::<S, 1>(simd, rows, weights, dense, stride, sums),
                    17..=32 => sum_tile::<S, 2>(simd, rows, weights, dense, stride, sums),
                    _ => sum_tile::<S, 4>(simd, rows, weights, dense, stride, sums),
                }
            }
        }
    }
}

/// Computes up to `16 * VECTOR_COUNT` columns of the weighted sum. It loads full vectors, even past
/// the end of a row, and discards the excess lanes.
#[inline(always)]
fn sum_tile<S: Simd, const VECTOR_COUNT: usize>(
    simd: S,
    rows: &[u32],
    weights: &[f32],
    dense: &[f32],
    stride: usize,
    sums: &mut [f32],
) {
    const PREFETCH_DISTANCE: usize = 12;
    let mut accumulators = [f32x16::splat(simd, 0.0); VECTOR_COUNT];
    for (index, (&row, &weight)) in rows.iter().zip(weights).enumerate() {
        let prefetch_offset =
            rows.get(index + PREFETCH_DISTANCE).map_or(0, |&row| row as usize * stride);
        prefetch(dense, prefetch_offset + sums.len() - 1);
        let values = &dense[row as usize * stride..];
        // Near the end of `dense`, the values are copied to a zero-padded buffer.
        let mut padded = None;
        let vectors: &[[f32; 16]; VECTOR_COUNT] =
            values.as_chunks().0.first_chunk().unwrap_or_else(|| {
                let padded = padded.insert([[0.0; 16]; VECTOR_COUNT]);
                padded.as_flattened_mut()[..values.len()].copy_from_slice(values);
                padded
            });
        for vector in 0..VECTOR_COUNT {
            prefetch(dense, prefetch_offset + 16 * vector);
            accumulators[vector] = f32x16::load_array_ref(simd, &vectors[vector])
                .mul_add(weight, accumulators[vector]);
        }
    }
    let totals = accumulators.map(f32x16::to_array);
    sums.copy_from_slice(&totals.as_flattened()[..sums.len()]);
}
