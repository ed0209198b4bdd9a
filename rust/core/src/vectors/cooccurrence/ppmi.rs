//! Shifted positive pointwise mutual information (PPMI) of co-occurrence counts.

use std::ops::Range;

use super::counts::Cooccurrences;
use super::matrix::CountMatrix;
use crate::collections::{Ragged, SparseBuffer, chunk_rows};
use crate::message::Parameter;
use crate::runtime::for_each_ordered;
use crate::{Error, Job, Result, message};

const ENTRIES_PER_TASK: usize = 1 << 16;

fn sum_rows(matrix: &CountMatrix, job: &Job) -> Result<Vec<f64>> {
    let sum_row = |row| {
        let weights = matrix.weights.read(matrix.entry_range(row))?;
        Ok(weights.iter().map(|&weight| weight as f64).sum::<f64>())
    };
    let mut row_sums = Vec::new();
    for_each_ordered(
        job,
        chunk_rows(&matrix.offsets, ENTRIES_PER_TASK).map(Ok),
        |rows| rows.map(sum_row).collect(),
        |sums: Vec<_>| {
            row_sums.extend(sums);
            Ok(())
        },
    )?;
    Ok(row_sums)
}

impl Cooccurrences {
    /// Computes max(0, PMI - ln `shift`), with context counts raised to the power `exponent`.
    pub fn compute_ppmi(&self, shift: f64, exponent: f64, job: &Job) -> Result<SparseBuffer> {
        self.validate_matrix()?;
        let matrix = &self.matrix;
        // The matrix is symmetric, so the row sums are also the column sums.
        let row_sums = sum_rows(matrix, job)?;
        let context_weights: Vec<f64> = row_sums.iter().map(|sum| sum.powf(exponent)).collect();
        let total_context_weight: f64 = context_weights.iter().sum();
        let compute_rows = |rows: Range<usize>| {
            let mut columns = Ragged::default();
            let mut values = Vec::new();
            for row in rows {
                let factor = total_context_weight / (row_sums[row] * shift);
                let row_columns = matrix.columns.read(matrix.entry_range(row))?;
                let row_weights = matrix.weights.read(matrix.entry_range(row))?;
                for (&column, &weight) in row_columns.iter().zip(&*row_weights) {
                    let ratio = weight as f64 * factor / context_weights[column as usize];
                    if ratio > 1.0 {
                        columns.values.push(column);
                        values.push(ratio.ln() as f32);
                    }
                }
                columns.end_row();
            }
            Ok((columns, values))
        };
        let mut columns = Ragged::default();
        let mut values = Vec::new();
        let tasks = chunk_rows(&matrix.offsets, ENTRIES_PER_TASK).map(Ok);
        for_each_ordered(job, tasks, compute_rows, |(chunk_columns, chunk_values)| {
            columns.append(&chunk_columns);
            values.extend(chunk_values);
            if 16 * values.len() <= job.memory_budget() {
                return Ok(());
            }
            let budget_mb = job.memory_budget() >> 20;
            Err(Error::invalid(message![
                "the PMI matrix does not fit in {budget_mb} MB; raise ",
                Parameter::new("memory"),
                ", ",
                Parameter::new("min_count"),
                " or ",
                Parameter::new("shift"),
            ]))
        })?;
        Ok(SparseBuffer {
            offsets: columns.offsets.into_iter().map(|end| end as u64).collect(),
            columns: columns.values,
            values,
        })
    }
}
