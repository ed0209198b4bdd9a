//! Loads and stores of 16-lane vectors on `f32` slices of any length. The last vector of a slice
//! may be partial.

use fearless_simd::{f32x16, prelude::*};

pub const LANES: usize = 16;

/// Returns the offset of each vector in a slice of `length` values.
#[inline(always)]
pub fn vector_offsets(length: usize) -> impl Iterator<Item = usize> {
    (0..length.div_ceil(LANES)).map(|vector| vector * LANES)
}

/// Loads the vector at `offset`. Lanes past the end of `row` are `padding`.
#[inline(always)]
pub fn load_padded<S: Simd>(simd: S, row: &[f32], offset: usize, padding: f32) -> f32x16<S> {
    if let Some(chunk) = row[offset..].first_chunk() {
        return f32x16::load_array_ref(simd, chunk);
    }
    let mut lanes = [padding; LANES];
    lanes[..row.len() - offset].copy_from_slice(&row[offset..]);
    f32x16::load_array(simd, lanes)
}

/// Loads the vector at `offset`. Lanes past the end of `row` are 0.
#[inline(always)]
pub fn load<S: Simd>(simd: S, row: &[f32], offset: usize) -> f32x16<S> {
    load_padded(simd, row, offset, 0.0)
}

/// Stores `vector` at `offset`. Lanes past the end of `row` are discarded.
#[inline(always)]
pub fn store<S: Simd>(row: &mut [f32], offset: usize, vector: f32x16<S>) {
    let remaining = row.len() - offset;
    match row[offset..].first_chunk_mut() {
        Some(chunk) => vector.store_array(chunk),
        None => row[offset..].copy_from_slice(&vector.to_array()[..remaining]),
    }
}

/// Multiplies `row` by `factor` in place.
#[inline(always)]
pub fn scale_row<S: Simd>(simd: S, row: &mut [f32], factor: f32) {
    for offset in vector_offsets(row.len()) {
        store(row, offset, load(simd, row, offset) * factor);
    }
}

/// Returns the dot product, accumulated with fused multiply-add in one vector.
#[inline(always)]
pub fn dot_fused<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    let mut sums = f32x16::splat(simd, 0.0);
    for offset in vector_offsets(left.len()) {
        sums = load(simd, left, offset).mul_add(load(simd, right, offset), sums);
    }
    sums.reduce_sum()
}
