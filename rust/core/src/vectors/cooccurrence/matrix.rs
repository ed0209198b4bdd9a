//! The sparse matrix of co-occurrence weights, which is built a row at a time on several threads.

use std::ops::Range;

use crate::collections::{Array, ArrayWriter, Ragged, chunk_rows};
use crate::runtime::{ObjectPool, for_each_ordered};
use crate::{Job, Result};

/// A symmetric matrix in compressed sparse row (CSR) form. Each row is sorted by column.
#[derive(Clone)]
pub struct CountMatrix {
    pub offsets: Array<u64>,
    pub columns: Array<u32>,
    pub weights: Array<u64>,
}

/// Sums one sparse row in a dense array.
pub struct RowAccumulator {
    /// Indexed by column.
    weights: Vec<u64>,
    /// The first `nonzero_count` entries are the columns whose weight is not zero. One spare entry
    /// lets `add` write without a branch.
    columns: Vec<u32>,
    nonzero_count: usize,
}

impl RowAccumulator {
    fn new(column_count: usize) -> Self {
        Self {
            weights: vec![0; column_count],
            columns: vec![0; column_count + 1],
            nonzero_count: 0,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, column: u32, weight: u64) {
        let sum = &mut self.weights[column as usize];
        self.columns[self.nonzero_count] = column;
        self.nonzero_count += usize::from((*sum == 0) & (weight > 0));
        *sum = sum.saturating_add(weight);
    }

    /// Appends the row to `chunk` in column order, and resets the accumulator.
    fn drain_into(&mut self, chunk: &mut RowChunk) {
        let columns = &mut self.columns[..std::mem::take(&mut self.nonzero_count)];
        columns.sort_unstable();
        let take_weight = |&column: &u32| std::mem::take(&mut self.weights[column as usize]);
        chunk.weights.extend(columns.iter().map(take_weight));
        chunk.columns.values.extend_from_slice(columns);
        chunk.columns.end_row();
    }
}

/// The consecutive rows that one task produces.
#[derive(Default)]
struct RowChunk {
    columns: Ragged<u32>,
    weights: Vec<u64>,
}

impl CountMatrix {
    pub fn zeros(row_count: usize) -> Self {
        Self {
            offsets: vec![0; row_count + 1].into(),
            columns: Vec::new().into(),
            weights: Vec::new().into(),
        }
    }

    /// Returns the indices of the entries of `row` in `columns` and `weights`.
    pub fn entry_range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// Adds the entries of `row` to `accumulator`, at the columns that `map_column` returns.
    pub fn accumulate_row(
        &self,
        row: usize,
        map_column: impl Fn(u32) -> u32,
        accumulator: &mut RowAccumulator,
    ) -> Result<()> {
        let columns = self.columns.read(self.entry_range(row))?;
        let weights = self.weights.read(self.entry_range(row))?;
        for (&column, &weight) in columns.iter().zip(&*weights) {
            accumulator.add(map_column(column), weight);
        }
        Ok(())
    }

    /// Builds a square matrix by calling `fill_row` for each row. `cumulative_costs` has the prefix
    /// sums of the rows' estimated costs, which balance the tasks.
    pub fn build(
        cumulative_costs: &[u64],
        job: &Job,
        fill_row: &(dyn Fn(usize, &mut RowAccumulator) -> Result<()> + Sync),
    ) -> Result<Self> {
        let row_count = cumulative_costs.len() - 1;
        let accumulators = ObjectPool::default();
        let build_chunk = |rows: Range<usize>, accumulator: &mut RowAccumulator| {
            let mut chunk = RowChunk::default();
            for row in rows {
                fill_row(row, accumulator)?;
                accumulator.drain_into(&mut chunk);
            }
            Ok(chunk)
        };
        let create_accumulator = || RowAccumulator::new(row_count);
        let mut offsets = vec![0];
        let mut columns = ArrayWriter::new(job, job.memory_budget() / 24);
        let mut weights = ArrayWriter::new(job, job.memory_budget() / 12);
        for_each_ordered(
            job,
            chunk_rows(cumulative_costs, 1 << 14).map(Ok),
            |rows| {
                accumulators.with(create_accumulator, |accumulator| build_chunk(rows, accumulator))
            },
            |chunk: RowChunk| {
                let row_ends = &chunk.columns.offsets[1..];
                offsets.extend(row_ends.iter().map(|end| (columns.position() + end) as u64));
                columns.extend(&chunk.columns.values)?;
                weights.extend(&chunk.weights)
            },
        )?;
        Ok(Self { offsets: offsets.into(), columns: columns.finish()?, weights: weights.finish()? })
    }
}
