//! The training rows of a model, as a CSR matrix that spills to disk.
//!
//! Row offsets stay in memory, at 8 bytes per row. Columns and values take 8 bytes per entry, and
//! move to temporary files when each exceeds a twelfth of the memory budget.

use std::ops::Range;

use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::collections::{Array, ArrayWriter, SparseBuffer, SparseView};
use crate::runtime::chunk_ranges;
use crate::{Job, Result};

/// Shuffling reads runs of this many consecutive rows, to limit the number of disk reads.
const ROWS_PER_RUN: usize = 8;
/// The rows of this many runs are in memory at once, and are shuffled together.
const RUNS_PER_WINDOW: usize = 512;

pub struct FeatureMatrix {
    pub offsets: Vec<u64>,
    pub columns: Array<u32>,
    pub values: Array<f32>,
}

pub(crate) struct FeatureMatrixWriter {
    offsets: Vec<u64>,
    columns: ArrayWriter<u32>,
    values: ArrayWriter<f32>,
}

impl FeatureMatrixWriter {
    pub fn new(job: &Job) -> Self {
        let max_resident_bytes = job.memory_budget() / 12;
        Self {
            offsets: vec![0],
            columns: ArrayWriter::new(job, max_resident_bytes),
            values: ArrayWriter::new(job, max_resident_bytes),
        }
    }

    pub fn push(&mut self, rows: &SparseBuffer) -> Result<()> {
        let start = self.columns.position() as u64;
        self.offsets.extend(rows.offsets[1..].iter().map(|end| start + end));
        self.columns.extend(&rows.columns)?;
        self.values.extend(&rows.values)
    }

    pub fn finish(self) -> Result<FeatureMatrix> {
        Ok(FeatureMatrix {
            offsets: self.offsets,
            columns: self.columns.finish()?,
            values: self.values.finish()?,
        })
    }
}

impl FeatureMatrix {
    pub fn row_count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub(crate) fn as_sparse(&self, column_count: usize) -> SparseView<'_> {
        SparseView {
            offsets: &self.offsets,
            columns: &self.columns,
            values: &self.values,
            column_count,
        }
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.columns.resident_bytes() < size_of_val(&*self.columns)
    }

    /// Returns the indices in `columns` and `values` of the entries of `rows`.
    fn entry_range(&self, rows: &Range<usize>) -> Range<usize> {
        self.offsets[rows.start] as usize..self.offsets[rows.end] as usize
    }

    pub(crate) fn read_rows(&self, rows: Range<usize>) -> Result<SparseBuffer> {
        let entries = self.entry_range(&rows);
        let offsets = &self.offsets[rows.start..=rows.end];
        Ok(SparseBuffer {
            offsets: offsets.iter().map(|offset| offset - offsets[0]).collect(),
            columns: self.columns.read(entries.clone())?.into_owned(),
            values: self.values.read(entries)?.into_owned(),
        })
    }

    /// Calls `visit` with the index, columns and values of each row, in a random order that is the
    /// same in memory and on disk.
    pub(crate) fn for_each_shuffled(
        &self,
        rng: &mut Xoshiro256PlusPlus,
        job: &Job,
        mut visit: impl FnMut(usize, &[u32], &[f32]) -> Result<()>,
    ) -> Result<()> {
        let mut runs: Vec<_> = chunk_ranges(0..self.row_count(), ROWS_PER_RUN).collect();
        runs.shuffle(rng);
        for window in runs.chunks(RUNS_PER_WINDOW) {
            let read_run = |run: &Range<usize>| {
                let entries = self.entry_range(run);
                Ok((entries.start, self.columns.read(entries.clone())?, self.values.read(entries)?))
            };
            let loaded_runs = window.iter().map(read_run).collect::<Result<Vec<_>>>()?;
            let mut rows: Vec<_> = window
                .iter()
                .zip(&loaded_runs)
                .flat_map(|(run, loaded_run)| run.clone().map(move |row| (row, loaded_run)))
                .collect();
            rows.shuffle(rng);
            for (row, (first_entry, columns, values)) in rows {
                let start = self.offsets[row] as usize - first_entry;
                let end = self.offsets[row + 1] as usize - first_entry;
                visit(row, &columns[start..end], &values[start..end])?;
                if row.is_multiple_of(32) {
                    job.check_cancelled()?;
                }
            }
            job.advance(window.iter().map(ExactSizeIterator::len).sum());
        }
        Ok(())
    }
}
