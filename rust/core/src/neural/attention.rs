//! Multi-head attention (Vaswani et al. 2017) over sequences of any lengths, without padding.
//!
//! Each head processes a block of queries at a time. The backward pass recomputes the attention
//! weights, so memory is linear in the sequence length and time is quadratic.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x16, prelude::*};

use super::padded_matrix::{PaddedMatrix, StridedView, TILE_ROWS};
use crate::math::simd::slices::{dot_fused, load, store, vector_offsets};
use crate::math::simd::{dispatch, level};
use crate::math::softmax::softmax;
use crate::runtime::chunk_ranges;

/// The number of queries whose attention weights are in memory at once.
const QUERY_BLOCK_SIZE: usize = 8 * TILE_ROWS;

/// The rows of one sequence in [`Attention::queries`] and [`Attention::memory`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SequenceSpan {
    first_query: u32,
    query_count: u32,
    first_key: u32,
    key_count: u32,
}

impl SequenceSpan {
    /// Reinterprets a row-major matrix whose four columns are the fields of this struct.
    pub fn from_matrix(values: &[u32]) -> &[Self] {
        bytemuck::cast_slice(values)
    }
}

/// The inputs of one attention layer. In self-attention, `queries` and `memory` are one matrix.
pub struct Attention<'a> {
    /// Each row starts with a query.
    pub queries: &'a [f32],
    pub query_stride: usize,
    /// Each row ends with a key and then a value.
    pub memory: &'a [f32],
    pub memory_stride: usize,
    /// The size of a query, a key, a value and an output row.
    pub dim: usize,
    pub head_count: usize,
    pub sequences: &'a [SequenceSpan],
    /// Whether the queries belong to the last keys of their sequence, and attend to no later key.
    pub is_causal: bool,
}

/// A field of a memory row. The discriminant is its distance from the row's end, in units of `dim`.
#[derive(Clone, Copy)]
enum MemoryField {
    Key = 2,
    Value = 1,
}

/// One head of one sequence.
struct Head<'a> {
    attention: &'a Attention<'a>,
    size: usize,
    first_column: usize,
    queries: Range<usize>,
    keys: Range<usize>,
}

impl Head<'_> {
    /// Returns the offset in the memory of this head's part of `field` in `row`.
    fn locate_field(&self, row: usize, field: MemoryField) -> usize {
        let Attention { memory_stride, dim, .. } = *self.attention;
        (row + 1) * memory_stride - field as usize * dim + self.first_column
    }

    fn view_memory(&self, field: MemoryField) -> StridedView<'_> {
        let start = self.locate_field(self.keys.start, field);
        StridedView::from_rows(&self.attention.memory[start..], self.attention.memory_stride)
    }

    /// Returns this head's columns of `matrix`, from `first_row`.
    fn view_rows<'a>(&self, matrix: &'a [f32], stride: usize, first_row: usize) -> StridedView<'a> {
        StridedView::from_rows(&matrix[first_row * stride + self.first_column..], stride)
    }

    fn view_queries(&self, first_query: usize) -> StridedView<'_> {
        self.view_rows(self.attention.queries, self.attention.query_stride, first_query)
    }

    fn count_visible_keys(&self, query: usize) -> usize {
        self.keys.len() - usize::from(self.attention.is_causal) * (self.queries.end - 1 - query)
    }

    fn score_scale(&self) -> f32 {
        (self.size as f32).sqrt().recip()
    }

    /// Writes the attention weights of the queries in `block`, and returns their column count.
    #[inline(always)]
    fn compute_weights<S: Simd>(
        &self,
        simd: S,
        block: &Range<usize>,
        transposed_keys: &PaddedMatrix,
        weights: &mut PaddedMatrix,
    ) -> usize {
        let key_count = self.count_visible_keys(block.end - 1);
        let queries = self.view_queries(block.start);
        weights.reset(block.len(), key_count);
        weights.add_product(simd, queries, transposed_keys, block.len(), self.size, key_count);
        // The softmax includes the padding, because full vectors are faster. A masked score gets a
        // weight of e^-40, which is lost in rounding.
        for (query, row) in block.clone().zip(weights.rows_mut(block.len(), weights.row_stride)) {
            row[self.count_visible_keys(query)..].fill(-1e30);
            softmax(simd, row, self.score_scale());
        }
        key_count
    }
}

impl Attention<'_> {
    fn iter_heads(&self) -> impl Iterator<Item = Head<'_>> {
        let size = self.dim / self.head_count;
        let to_range = |first: u32, count: u32| first as usize..(first + count) as usize;
        self.sequences.iter().flat_map(move |sequence| {
            (0..self.dim).step_by(size).map(move |first_column| Head {
                attention: self,
                size,
                first_column,
                queries: to_range(sequence.first_query, sequence.query_count),
                keys: to_range(sequence.first_key, sequence.key_count),
            })
        })
    }

    /// Writes one row of `output` for each query. Appends the attention weights to `saved_weights`,
    /// ordered by sequence, head, query and key; that order holds only if not `is_causal`.
    pub fn forward(&self, output: &mut [f32], mut saved_weights: Option<&mut Vec<f32>>) {
        let [mut transposed_keys, mut values, mut weights, mut context] =
            <[PaddedMatrix; 4]>::default();
        dispatch!(level(), simd => for head in self.iter_heads() {
            let size = head.size;
            let length = head.keys.len();
            let keys = head.view_memory(MemoryField::Key);
            transposed_keys.copy_from(simd, keys.transpose(), size, length);
            values.copy_from(simd, head.view_memory(MemoryField::Value), length, size);
            for block in chunk_ranges(head.queries.clone(), QUERY_BLOCK_SIZE) {
                let query_count = block.len();
                let key_count = head.compute_weights(simd, &block, &transposed_keys, &mut weights);
                context.reset(query_count, size);
                context.add_product(simd, weights.as_view(), &values, query_count, key_count, size);
                let output = &mut output[block.start * self.dim + head.first_column..];
                context.copy_to(simd, query_count, size, output, self.dim);
                if let Some(saved_weights) = &mut saved_weights {
                    let rows = weights.rows_mut(query_count, key_count);
                    rows.for_each(|row| saved_weights.extend_from_slice(row));
                }
            }
        });
    }

    /// Computes one decoding step, with one query per sequence. A sequence's key range indexes
    /// `memory_rows`, so that beam hypotheses share the memory rows of a common prefix.
    pub fn forward_step(&self, memory_rows: &[u32], output: &mut [f32]) {
        let mut weights = Vec::new();
        dispatch!(level(), simd => for head in self.iter_heads() {
            let size = head.size;
            let rows = &memory_rows[head.keys.clone()];
            let query = &head.view_queries(head.queries.start).values[..size];
            let get_field =
                |row: u32, field| &self.memory[head.locate_field(row as usize, field)..][..size];
            weights.clear();
            for &row in rows {
                weights.push(dot_fused(simd, query, get_field(row, MemoryField::Key)));
            }
            softmax(simd, &mut weights, head.score_scale());
            let output = &mut output[head.queries.start * self.dim + head.first_column..][..size];
            for offset in vector_offsets(size) {
                let mut sum = f32x16::splat(simd, 0.0);
                for (&row, &weight) in rows.iter().zip(&weights) {
                    sum = load(simd, get_field(row, MemoryField::Value), offset).mul_add(weight, sum);
                }
                store(output, offset, sum);
            }
        });
    }

    /// Writes the gradients of `queries` and `memory`. In self-attention, `memory_gradient` is
    /// `None` and both go to `query_gradient`. No two sequences may share a key.
    pub fn backward(
        &self,
        output_gradient: &[f32],
        query_gradient: &mut [f32],
        mut memory_gradient: Option<&mut [f32]>,
    ) {
        let [mut keys, mut transposed_keys, mut transposed_values, mut weights] =
            <[PaddedMatrix; 4]>::default();
        let [mut key_gradient, mut value_gradient, mut score_gradient, mut scratch] =
            <[PaddedMatrix; 4]>::default();
        dispatch!(level(), simd => for head in self.iter_heads() {
            let size = head.size;
            let length = head.keys.len();
            keys.copy_from(simd, head.view_memory(MemoryField::Key), length, size);
            let key_columns = head.view_memory(MemoryField::Key).transpose();
            transposed_keys.copy_from(simd, key_columns, size, length);
            let value_columns = head.view_memory(MemoryField::Value).transpose();
            transposed_values.copy_from(simd, value_columns, size, length);
            key_gradient.reset(length, size);
            value_gradient.reset(length, size);
            for block in chunk_ranges(head.queries.clone(), QUERY_BLOCK_SIZE) {
                let row_count = block.len();
                let key_count = head.compute_weights(simd, &block, &transposed_keys, &mut weights);
                let upstream = head.view_rows(output_gradient, self.dim, block.start);

                // value_gradient += weights^T upstream
                scratch.copy_from(simd, upstream, row_count, size);
                let left = weights.as_view().transpose();
                value_gradient.add_product(simd, left, &scratch, key_count, row_count, size);

                // score_gradient = upstream values^T, backpropagated through the softmax
                score_gradient.reset(row_count, key_count);
                score_gradient.add_product(simd, upstream, &transposed_values, row_count, size, key_count);
                let stride = weights.row_stride;
                let rows = score_gradient.rows_mut(row_count, stride);
                for (row, weights) in rows.zip(weights.rows_mut(row_count, stride)) {
                    let mean = dot_fused(simd, row, weights);
                    let scale = head.score_scale();
                    for (value, weight) in row.iter_mut().zip(weights) {
                        *value = (*value - mean) * *weight * scale;
                    }
                }

                // key_gradient += score_gradient^T queries
                scratch.copy_from(simd, head.view_queries(block.start), row_count, size);
                let left = score_gradient.as_view().transpose();
                key_gradient.add_product(simd, left, &scratch, key_count, row_count, size);

                // query_gradient = score_gradient keys
                scratch.reset(row_count, size);
                scratch.add_product(simd, score_gradient.as_view(), &keys, row_count, key_count, size);
                let output = &mut query_gradient[block.start * self.query_stride + head.first_column..];
                scratch.copy_to(simd, row_count, size, output, self.query_stride);
            }
            let output = memory_gradient.as_deref_mut().unwrap_or(query_gradient);
            for (field, gradient) in
                [(MemoryField::Key, &mut key_gradient), (MemoryField::Value, &mut value_gradient)]
            {
                let start = head.locate_field(head.keys.start, field);
                gradient.copy_to(simd, length, size, &mut output[start..], self.memory_stride);
            }
        });
    }
}
