//! Thread-local buffers for converting one text to a row without allocating.

use std::cell::RefCell;

use crate::collections::{Span, SparseBuffer};
use crate::text::Tokens;

#[derive(Default)]
pub(crate) struct FeatureScratch {
    pub tokens: Tokens,
    /// The concatenated keys that await a lookup, and the span of each.
    pub(super) keys: Vec<u8>,
    pub(super) key_spans: Vec<Span>,
    /// The id of each feature occurrence in the text.
    pub ids: Vec<u32>,
    /// A counter for each column. All are zero between calls of `count_ids`.
    counts: Vec<u32>,
    /// The resulting row.
    pub columns: Vec<u32>,
    pub values: Vec<f32>,
}

/// Calls `operation` with this thread's buffers. They are freed if a long text made them large.
pub(crate) fn with_scratch<R>(operation: impl FnOnce(&mut FeatureScratch) -> R) -> R {
    thread_local! {
        static SCRATCH: RefCell<Option<Box<FeatureScratch>>> = const { RefCell::new(None) };
    }
    let mut scratch = SCRATCH.take().unwrap_or_default();
    let result = operation(&mut scratch);
    SCRATCH.set((scratch.ids.capacity() < 1 << 20).then_some(scratch));
    result
}

impl FeatureScratch {
    /// Sets `columns` to the distinct `ids` below `column_count`, in order of first occurrence, and
    /// `values` to their counts.
    pub fn count_ids(&mut self, column_count: usize) {
        let Self { ids, counts, columns, values, .. } = self;
        if counts.len() <= column_count {
            *counts = vec![0; column_count + column_count / 4 + 1];
        }
        columns.resize(ids.len() + 1, 0);
        // Unknown ids are clamped to a sentinel counter. It starts at 1, so that the branch-free
        // loop never treats them as a new column.
        let mut distinct_count = 0;
        counts[column_count] = 1;
        for id in ids.iter().map(|&id| (id as usize).min(column_count)) {
            let is_new = counts[id] == 0;
            columns[distinct_count] = id as u32;
            distinct_count += usize::from(is_new);
            counts[id] = counts[id].saturating_add(1);
        }
        counts[column_count] = 0;
        columns.truncate(distinct_count);
        values.clear();
        values.extend(columns.iter().map(|&id| std::mem::take(&mut counts[id as usize]) as f32));
    }

    /// Appends `columns` and `values` to `matrix` as a row.
    pub fn append_row_to(&self, matrix: &mut SparseBuffer) {
        matrix.columns.extend_from_slice(&self.columns);
        matrix.values.extend_from_slice(&self.values);
        matrix.offsets.push(matrix.columns.len() as u64);
    }
}
