//! The weights during training: one array of rows, each padded to whole cache lines of 16 floats.
//!
//! The array has the word vectors, the context vectors, the scratch rows of each partition, and the
//! private copies of the current round, in that order.
//!
//! Threads update it without locks. They share a [`SharedWeights`], which gives no access by
//! itself, and each task makes a single-threaded [`WeightView`] with an `unsafe fn`.
#![allow(unsafe_code)]

use std::cell::Cell;

use fearless_simd::{f32x16, prelude::*};

use crate::collections::Array;
use crate::math::simd::{AlignedF32x16, dispatch, level};
use crate::message::Parameter;
use crate::runtime::{prefetch, prefetch_for_write};
use crate::{Error, Job, Result, message};

/// The number of scratch rows of each partition.
pub const SCRATCH_ROWS: usize = 17;
/// The number of rows between a prefetch and its use, in copying and merging.
const PREFETCH_DISTANCE: usize = 4;
/// A weight of this magnitude means that training has diverged.
const MAX_WEIGHT: f32 = 1e6;

#[derive(Clone, Copy)]
pub struct WeightLayout {
    pub word_count: usize,
    pub dim: usize,
    pub partition_count: usize,
    /// The maximum number of private copies in a round.
    pub max_copies: usize,
}

impl WeightLayout {
    pub fn lines_per_row(self) -> usize {
        self.dim.div_ceil(16)
    }

    pub fn first_scratch_row(self, partition: usize) -> usize {
        2 * self.word_count + SCRATCH_ROWS * partition
    }

    pub fn first_copy_row(self) -> usize {
        self.first_scratch_row(self.partition_count)
    }

    pub fn row_count(self) -> usize {
        self.first_copy_row() + self.max_copies
    }
}

/// A partition's private copy of a row of the model.
#[derive(Clone, Copy, Default)]
pub struct RowCopy {
    pub source: u32,
    pub destination: u32,
}

/// A row of the model whose private copies are the `copy_count` rows from `first_copy` on.
#[derive(Clone, Copy, Default)]
pub struct RowMerge {
    pub row: u32,
    pub first_copy: u32,
    pub copy_count: u32,
}

pub struct Weights {
    lines: Vec<AlignedF32x16>,
    pub layout: WeightLayout,
}

/// Row-major matrices without padding.
pub struct TrainedMatrices {
    pub word_matrix: Array<f32>,
    pub context_matrix: Array<f32>,
}

impl Weights {
    /// Allocates weights of zeros.
    pub fn new(layout: WeightLayout, job: &Job) -> Result<Self> {
        let word_count = layout.word_count;
        let model_bytes = 2 * word_count * layout.lines_per_row() * size_of::<AlignedF32x16>();
        let make_error = || {
            let model_mb = model_bytes.div_ceil(1 << 20);
            Error::invalid(message![
                "the vectors of {word_count} words need {model_mb} MB; raise ",
                Parameter::new("min_count"),
                " or ",
                Parameter::new("memory"),
                ", or lower ",
                Parameter::new("dim"),
            ])
        };
        if model_bytes > job.memory_budget() {
            return Err(make_error());
        }
        let line_count = layout.row_count() * layout.lines_per_row();
        let lines = bytemuck::try_zeroed_vec(line_count).map_err(|()| make_error())?;
        Ok(Self { lines, layout })
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        let lines = &mut self.lines[row * self.layout.lines_per_row()..];
        &mut AlignedF32x16::as_floats_mut(lines)[..self.layout.dim]
    }

    pub fn share(&mut self) -> SharedWeights<'_> {
        let lines = Cell::from_mut(&mut self.lines[..]).as_slice_of_cells();
        SharedWeights { view: WeightView { lines, layout: self.layout } }
    }

    /// Removes the padding in place. Returns `None` if a weight is NaN or reaches `MAX_WEIGHT`.
    pub fn into_matrices(mut self) -> Option<TrainedMatrices> {
        let WeightLayout { word_count, dim, .. } = self.layout;
        let stride = 16 * self.layout.lines_per_row();
        let values = AlignedF32x16::as_floats_mut(&mut self.lines);
        for row in 0..2 * word_count {
            values.copy_within(row * stride..row * stride + dim, row * dim);
            let row_values = values[row * dim..][..dim].iter();
            row_values.fold(true, |all, value| all & (value.abs() < MAX_WEIGHT)).then_some(())?;
        }
        self.lines.truncate((2 * word_count * dim).div_ceil(16));
        let bytes = Array::from(self.lines).bytes();
        let matrix_bytes = word_count * dim * size_of::<f32>();
        Some(TrainedMatrices {
            word_matrix: bytes.view(0..matrix_bytes)?,
            context_matrix: bytes.view(matrix_bytes..2 * matrix_bytes)?,
        })
    }
}

/// A handle to the weights that threads can share.
pub struct SharedWeights<'a> {
    view: WeightView<'a>,
}

// SAFETY: the only access to the cells is through `view`, whose caller rules out data races.
unsafe impl Sync for SharedWeights<'_> {}

impl SharedWeights<'_> {
    /// Returns a view that can read and write any row on the current thread.
    ///
    /// # Safety
    ///
    /// A row that is written through the returned view, or through a copy or a [`RowView`] of it,
    /// must not be read or written through a view on another thread, unless synchronization orders
    /// the two accesses. Any number of threads may read a row that none writes. A prefetch does not
    /// count as an access.
    pub unsafe fn view(&self) -> WeightView<'_> {
        self.view
    }
}

/// One thread's access to the weights. It borrows `Cell`s, so it is neither `Send` nor `Sync`.
#[derive(Clone, Copy)]
pub struct WeightView<'a> {
    lines: &'a [Cell<AlignedF32x16>],
    pub layout: WeightLayout,
}

/// Consecutive cache lines of one row.
#[derive(Clone, Copy)]
pub struct RowView<'a> {
    lines: &'a [Cell<AlignedF32x16>],
}

impl RowView<'_> {
    #[inline(always)]
    pub fn load_line<S: Simd>(self, simd: S, line: usize) -> f32x16<S> {
        f32x16::from_slice(simd, &self.lines[line].get().0)
    }

    #[inline(always)]
    pub fn store_line<S: Simd>(self, line: usize, values: f32x16<S>) {
        self.lines[line].set(AlignedF32x16(values.into()));
    }

    /// Loads one native SIMD register from float `offset` of `line`.
    #[inline(always)]
    pub fn load_register<S: Simd>(self, simd: S, line: usize, offset: usize) -> S::f32s {
        // SAFETY: the reference ends with this call, in which this thread makes no other access to
        // the cell. The contract of `SharedWeights::view` excludes conflicts with other threads.
        let line = unsafe { &*self.lines[line].as_ptr() };
        S::f32s::from_slice(simd, &line.0[offset..][..S::f32s::LEN])
    }

    #[inline(always)]
    pub fn store_register<S: Simd>(self, line: usize, offset: usize, values: S::f32s) {
        // SAFETY: as in `load_register`.
        let line = unsafe { &mut *self.lines[line].as_ptr() };
        values.store_slice(&mut line.0[offset..][..S::f32s::LEN]);
    }
}

/// Splits `$line_count` lines into chunks of at most 8, and runs `$body` for each chunk of `$size`
/// lines from `$first_line`. `$size` is a constant, so that a chunk's loop is unrolled and its sums
/// stay in registers.
macro_rules! for_each_line_chunk {
    ($line_count:expr, $first_line:ident, $size:ident, $body:block) => {
        for_each_line_chunk!($line_count, $first_line, $size, $body, 1 2 3 4 5 6 7)
    };
    ($line_count:expr, $first_line:ident, $size:ident, $body:block, $($remainder:literal)*) => {{
        let line_count = $line_count;
        let mut $first_line = 0;
        while $first_line + 8 <= line_count {
            const $size: usize = 8;
            $body
            $first_line += 8;
        }
        match line_count - $first_line {
            $($remainder => {
                const $size: usize = $remainder;
                $body
            })*
            _ => {}
        }
    }};
}

impl<'a> WeightView<'a> {
    #[inline(always)]
    pub fn row(self, row: u32) -> RowView<'a> {
        let line_count = self.layout.lines_per_row();
        RowView { lines: &self.lines[row as usize * line_count..][..line_count] }
    }

    #[inline(always)]
    fn row_chunk<const SIZE: usize>(self, row: u32, first_line: usize) -> RowView<'a> {
        let start = row as usize * self.layout.lines_per_row() + first_line;
        RowView { lines: &self.lines[start..][..SIZE] }
    }

    /// Sets row `destination` to the mean of rows `get_row(0)` to `get_row(row_count - 1)`.
    #[inline(always)]
    pub fn average_rows<S: Simd>(
        self,
        simd: S,
        row_count: usize,
        get_row: impl Fn(usize) -> u32,
        destination: u32,
    ) {
        let scale = 1.0 / row_count as f32;
        for_each_line_chunk!(self.layout.lines_per_row(), first_line, SIZE, {
            let mut sums = [f32x16::splat(simd, 0.0); SIZE];
            for index in 0..row_count {
                let chunk = self.row_chunk::<SIZE>(get_row(index), first_line);
                for (line, sum) in sums.iter_mut().enumerate() {
                    *sum += chunk.load_line(simd, line);
                }
            }
            let chunk = self.row_chunk::<SIZE>(destination, first_line);
            for (line, sum) in sums.into_iter().enumerate() {
                chunk.store_line(line, sum * scale);
            }
        });
    }

    /// Adds row `source` to each of rows `get_row(0)` to `get_row(row_count - 1)`.
    #[inline(always)]
    pub fn add_to_rows<S: Simd>(
        self,
        simd: S,
        source: u32,
        row_count: usize,
        get_row: impl Fn(usize) -> u32,
    ) {
        for_each_line_chunk!(self.layout.lines_per_row(), first_line, SIZE, {
            let mut deltas = [f32x16::splat(simd, 0.0); SIZE];
            let chunk = self.row_chunk::<SIZE>(source, first_line);
            for (line, delta) in deltas.iter_mut().enumerate() {
                *delta = chunk.load_line(simd, line);
            }
            for index in 0..row_count {
                let chunk = self.row_chunk::<SIZE>(get_row(index), first_line);
                for (line, &delta) in deltas.iter().enumerate() {
                    chunk.store_line(line, chunk.load_line(simd, line) + delta);
                }
            }
        });
    }

    #[inline(always)]
    pub fn prefetch_row<const FOR_WRITE: bool>(self, row: u32) {
        let start = row as usize * self.layout.lines_per_row();
        for_each_line_chunk!(self.layout.lines_per_row(), first_line, SIZE, {
            for line in 0..SIZE {
                if FOR_WRITE {
                    prefetch_for_write(self.lines, start + first_line + line);
                } else {
                    prefetch(self.lines, start + first_line + line);
                }
            }
        });
    }

    #[inline(always)]
    pub fn copy_rows<S: Simd>(self, simd: S, copies: &[RowCopy]) {
        for index in 0..copies.len() + PREFETCH_DISTANCE {
            if let Some(&RowCopy { source, destination }) = copies.get(index) {
                self.prefetch_row::<false>(source);
                self.prefetch_row::<true>(destination);
            }
            if let Some(index) = index.checked_sub(PREFETCH_DISTANCE) {
                self.copy_row(simd, copies[index].source, copies[index].destination);
            }
        }
    }

    #[inline(always)]
    pub fn copy_row<S: Simd>(self, simd: S, source: u32, destination: u32) {
        let (source, destination) = (self.row(source), self.row(destination));
        for line in 0..self.layout.lines_per_row() {
            destination.store_line(line, source.load_line(simd, line));
        }
    }

    /// Adds to each row of `merges` the deltas of its copies, using a scratch row of `partition`.
    ///
    /// Correlated deltas would overshoot, because each partition computed its delta independently.
    /// So if the squared norm of their sum exceeds twice the sum of their squared norms, the sum is
    /// scaled down by the excess: any number of equal deltas count as two. A row that every
    /// partition used may have converged in each, so there the factor is 1.25.
    pub fn merge_copies(self, merges: &[RowMerge], partition: usize) {
        let delta_sum = self.row(self.layout.first_scratch_row(partition) as u32);
        dispatch!(level(), simd => for index in 0..merges.len() + PREFETCH_DISTANCE {
            if let Some(&RowMerge { row, first_copy, copy_count }) = merges.get(index) {
                self.prefetch_row::<true>(row);
                for copy in first_copy..first_copy + copy_count {
                    self.prefetch_row::<false>(copy);
                }
            }
            if let Some(index) = index.checked_sub(PREFETCH_DISTANCE) {
                self.merge_row(simd, merges[index], delta_sum);
            }
        });
    }

    #[inline(always)]
    fn merge_row<S: Simd>(self, simd: S, merge: RowMerge, delta_sum: RowView) {
        let RowMerge { row, first_copy, copy_count } = merge;
        let row = self.row(row);
        let zero = f32x16::splat(simd, 0.0);
        let mut sum_of_squares = zero;
        let mut square_of_sum = zero;
        for line in 0..self.layout.lines_per_row() {
            let original = row.load_line(simd, line);
            let mut sum = zero;
            for copy in first_copy..first_copy + copy_count {
                let delta = self.row(copy).load_line(simd, line) - original;
                sum += delta;
                sum_of_squares = delta.mul_add(delta, sum_of_squares);
            }
            square_of_sum = sum.mul_add(sum, square_of_sum);
            delta_sum.store_line(line, sum);
        }
        let max_ratio = if copy_count as usize == self.layout.partition_count { 1.25 } else { 2.0 };
        let limit = sum_of_squares.reduce_sum() * max_ratio;
        let square_of_sum = square_of_sum.reduce_sum();
        let scale = if square_of_sum > limit { limit / square_of_sum } else { 1.0 };
        for line in 0..self.layout.lines_per_row() {
            let merged = delta_sum.load_line(simd, line).mul_add(scale, row.load_line(simd, line));
            row.store_line(line, merged);
        }
    }
}
