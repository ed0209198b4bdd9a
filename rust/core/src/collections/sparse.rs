//! Sparse matrices in compressed sparse row (CSR) format. Products are in `math::sparse_product`.

use std::ops::Range;

use crate::{Error, Job, Result};

/// A borrowed CSR matrix. The entries of row `i` are at `offsets[i]..offsets[i + 1]` of `columns`
/// and `values`.
#[derive(Clone, Copy)]
pub struct SparseView<'a> {
    pub(crate) offsets: &'a [u64],
    pub(crate) columns: &'a [u32],
    pub(crate) values: &'a [f32],
    pub(crate) column_count: usize,
}

/// The owned arrays of a matrix in the layout of [`SparseView`]. The default has no rows.
#[derive(Clone, Debug, PartialEq)]
pub struct SparseBuffer {
    pub offsets: Vec<u64>,
    pub columns: Vec<u32>,
    pub values: Vec<f32>,
}

impl Default for SparseBuffer {
    fn default() -> Self {
        Self { offsets: vec![0], columns: Vec::new(), values: Vec::new() }
    }
}

impl SparseBuffer {
    /// Appends the rows of `other`.
    pub fn append(&mut self, other: &Self) {
        self.offsets.extend(other.offsets[1..].iter().map(|end| self.columns.len() as u64 + end));
        self.columns.extend_from_slice(&other.columns);
        self.values.extend_from_slice(&other.values);
    }
}

/// Whether `offsets` are sorted from 0 to `columns.len()`, and all `columns` are below
/// `column_count`.
pub fn is_valid_csr(offsets: &[u64], columns: &[u32], column_count: usize) -> bool {
    offsets.first() == Some(&0)
        && offsets.is_sorted()
        && offsets.last() == Some(&(columns.len() as u64))
        && columns
            .iter()
            .copied()
            .max()
            .is_none_or(|max_column| (max_column as usize) < column_count)
}

/// Splits the rows into ranges of at most `chunk_size` entries and at most `chunk_size` rows. A row
/// with more entries is a range by itself.
pub fn chunk_rows(offsets: &[u64], chunk_size: usize) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end;
        let row_ends = offsets.get(start + 1..).filter(|row_ends| !row_ends.is_empty())?;
        let row_count = row_ends[..chunk_size.min(row_ends.len())]
            .partition_point(|&offset| offset - offsets[start] <= chunk_size as u64);
        end += row_count.max(1);
        Some(start..end)
    })
}

impl<'a> SparseView<'a> {
    pub fn new(
        offsets: &'a [u64],
        columns: &'a [u32],
        values: &'a [f32],
        column_count: usize,
    ) -> Result<Self> {
        if columns.len() != values.len() || !is_valid_csr(offsets, columns, column_count) {
            return Err(Error::invalid("the arrays of the sparse matrix disagree"));
        }
        Ok(Self { offsets, columns, values, column_count })
    }

    /// Borrows a buffer that the core built, without validating it.
    pub(crate) fn from_buffer(
        SparseBuffer { offsets, columns, values }: &'a SparseBuffer,
        column_count: usize,
    ) -> Self {
        Self { offsets, columns, values, column_count }
    }

    pub fn transpose(self, job: &Job) -> Result<SparseBuffer> {
        // `offsets[column + 1]` is the column's cursor while filling, and its end afterwards.
        let mut offsets = vec![0; self.column_count + 2];
        for columns in self.columns.chunks(1 << 20) {
            job.check_cancelled()?;
            for &column in columns {
                offsets[column as usize + 2] += 1;
            }
        }
        for column in 2..offsets.len() {
            offsets[column] += offsets[column - 1];
        }
        let mut rows = vec![0; self.columns.len()];
        let mut values = vec![0.0; self.values.len()];
        for row_range in chunk_rows(self.offsets, 1 << 18) {
            job.check_cancelled()?;
            for row in row_range {
                for index in self.offsets[row] as usize..self.offsets[row + 1] as usize {
                    let cursor = &mut offsets[self.columns[index] as usize + 1];
                    rows[*cursor as usize] = row as u32;
                    values[*cursor as usize] = self.values[index];
                    *cursor += 1;
                }
            }
        }
        offsets.pop();
        Ok(SparseBuffer { offsets, columns: rows, values })
    }

    pub fn row_count(self) -> usize {
        self.offsets.len() - 1
    }

    /// Returns the column indices and the values of `row`.
    #[inline(always)]
    pub fn row(self, row: usize) -> (&'a [u32], &'a [f32]) {
        let entry_range = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        (&self.columns[entry_range.clone()], &self.values[entry_range])
    }

    /// Returns a copy of `rows`.
    pub(crate) fn copy_rows(self, rows: Range<usize>) -> SparseBuffer {
        let offsets = &self.offsets[rows.start..=rows.end];
        let entry_range = offsets[0] as usize..offsets[rows.len()] as usize;
        let offsets = offsets.iter().map(|offset| offset - offsets[0]).collect();
        SparseBuffer {
            offsets,
            columns: self.columns[entry_range.clone()].to_vec(),
            values: self.values[entry_range].to_vec(),
        }
    }
}
