//! The backward pass of an embedding lookup.

use crate::math::simd::{dispatch, level};

/// Adds row `i` of `values` to row `row_indices[i]` of `table`. Rows have `row_size` values.
pub fn scatter_add(table: &mut [f32], row_indices: &[u32], values: &[f32], row_size: usize) {
    dispatch!(level(), _ => for (&row, values) in row_indices.iter().zip(values.chunks_exact(row_size)) {
        let sums = &mut table[row as usize * row_size..][..row_size];
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
    });
}
