//! A plan: everything about a block of training that does not depend on the weights. It has the
//! windows, the rows that each window scores, and the private copies of contended rows.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::atomic::AtomicU64;

use super::weights::{RowCopy, RowMerge, WeightLayout};
use crate::collections::Ragged;

/// Losses are summed in fixed point, which is independent of order, with this many units per nat.
pub const LOSS_SCALE: f64 = 65_536.0;

/// The positions `start..end` of a word and its neighbors. The word is at `center`.
#[derive(Clone, Copy)]
pub struct Window {
    pub start: u32,
    pub center: u32,
    pub end: u32,
}

/// The prediction of one word from its window. Every number is an index into [`Plan::rows`].
#[derive(Clone, Copy)]
pub struct SgdStep {
    /// The input vectors.
    pub window: Window,
    /// The context vector of the center word. The hierarchical softmax does not use it.
    pub positive: u32,
    /// The context vectors of the negative samples, of the word's Huffman path, or of all words.
    pub outputs_start: u32,
    pub outputs_end: u32,
}

/// The work of one task in the SGD phase of a round, as ranges of the vectors of [`Plan`].
pub struct Partition {
    pub steps: Range<usize>,
    pub copies: Range<usize>,
    pub rows: Range<usize>,
    pub learning_rate: f32,
}

#[derive(Default)]
pub struct Plan {
    /// The partitions of the first round, then those of the second round, and so on.
    pub partitions: Vec<Partition>,
    pub steps: Vec<SgdStep>,
    /// Rows of the weights. Each is a row of the model, or a partition's private copy of one.
    pub rows: Vec<u32>,
    /// For each entry of `rows` on a Huffman path, the sign that its score should have.
    pub path_signs: Vec<i8>,
    /// The copies that partitions make before their first step.
    pub copies: Vec<RowCopy>,
    /// For each round, the rows that have copies.
    merges: Ragged<RowMerge>,
    /// The maximum number of inputs of a window that are updated from the same scores.
    pub max_batch_inputs: usize,
    pub prediction_count: u64,
    /// The sum of the losses so far, times `LOSS_SCALE`.
    pub scaled_loss: AtomicU64,
}

/// The state of one row of the model during [`Plan::finish_round`].
#[derive(Clone, Copy, Default)]
pub struct RowUsage {
    /// A bit for each partition that accesses the row and has not been assigned a location yet.
    /// It is zero between rounds.
    pending_partitions: u32,
    /// The location that was assigned last, or 0 if there is none.
    last_location: u32,
}

impl Plan {
    pub fn round_count(&self) -> usize {
        self.merges.len()
    }

    fn partitions_per_round(&self) -> usize {
        self.partitions.len() / self.round_count()
    }

    pub fn partition(&self, round: usize, partition: usize) -> &Partition {
        &self.partitions[round * self.partitions_per_round() + partition]
    }

    /// Returns the rows that `partition` merges in the second phase of `round`.
    pub fn merges(&self, round: usize, partition: usize) -> &[RowMerge] {
        let merges = self.merges.row(round);
        let partition_count = self.partitions_per_round();
        let start = merges.len() * partition / partition_count;
        let end = merges.len() * (partition + 1) / partition_count;
        &merges[start..end]
    }

    /// Empties the plan and keeps its allocations.
    pub fn clear(&mut self) {
        self.partitions.clear();
        self.steps.clear();
        self.rows.clear();
        self.path_signs.clear();
        self.copies.clear();
        self.merges.clear();
        self.prediction_count = 0;
        self.scaled_loss = 0.into();
    }

    /// Ends the round of the partitions from `first_partition` on. Each row that several of them
    /// access is replaced with a private copy for each. `usages` has an entry for each model row.
    #[inline(always)]
    pub fn finish_round(
        &mut self,
        first_partition: usize,
        layout: WeightLayout,
        usages: &mut [RowUsage],
    ) {
        let Self { partitions, rows, copies, merges, .. } = self;
        for (index, partition) in partitions[first_partition..].iter().enumerate() {
            for &row in &rows[partition.rows.clone()] {
                let pending_partitions = usages[row as usize].pending_partitions | 1 << index;
                usages[row as usize] = RowUsage { pending_partitions, last_location: 0 };
            }
        }
        let mut next_free_row = layout.first_copy_row() as u32;
        let mut merge_count = merges.values.len();
        let mut copy_count = copies.len();
        // The loop has no branches: it always writes, and advances the counts conditionally.
        let max_new_copies = rows.len() - partitions[first_partition].rows.start + 1;
        merges.values.resize(merge_count + max_new_copies / 2 + 1, RowMerge::default());
        copies.resize(copy_count + max_new_copies, RowCopy::default());
        let merge_slots = &mut merges.values[..];
        let copy_slots = &mut copies[..];
        for (index, partition) in partitions[first_partition..].iter_mut().enumerate() {
            partition.copies.start = copy_count;
            for location in &mut rows[partition.rows.clone()] {
                let row = *location;
                let RowUsage { pending_partitions, last_location } = usages[row as usize];
                let pending_count = pending_partitions.count_ones();
                let is_first_access = pending_partitions >> index & 1;
                // The first partition to reach a contended row reserves consecutive rows for all.
                let reserves_copies = (last_location == 0) & (pending_count > 1);
                *location = select_unpredictable(
                    last_location == 0,
                    select_unpredictable(reserves_copies, next_free_row, row),
                    last_location + is_first_access,
                );
                usages[row as usize] = RowUsage {
                    pending_partitions: pending_partitions & !(1 << index),
                    last_location: *location,
                };
                merge_slots[merge_count] =
                    RowMerge { row, first_copy: next_free_row, copy_count: pending_count };
                copy_slots[copy_count] = RowCopy { source: row, destination: *location };
                merge_count += usize::from(reserves_copies);
                copy_count += (is_first_access & u32::from(*location != row)) as usize;
                next_free_row += select_unpredictable(reserves_copies, pending_count, 0);
            }
            partition.copies.end = copy_count;
        }
        copies.truncate(copy_count);
        merges.values.truncate(merge_count);
        merges.end_row();
    }
}
