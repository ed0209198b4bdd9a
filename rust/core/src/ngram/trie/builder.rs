//! Writes a trie sequentially from n-grams in depth-first order.
//!
//! Only the siblings along the current path are buffered, so the levels can spill to disk.

use super::levels::{Trie, TrieLevel};
use super::rows::{
    END_CELL, MAX_DENSE_SIBLINGS, MISSING, Row, STRIDE, SlotPredictor, get_row_value,
};
use crate::collections::{ArrayWriter, Vocabulary};
use crate::{Error, Job, Parameter, Result, message};

#[inline(always)]
fn append_row(cells: &mut Vec<u32>, row: &Row, stride: usize) {
    // A copy of fixed size is one instruction.
    cells.extend_from_slice(row);
    cells.truncate(cells.len() - (STRIDE - stride));
}

/// Appends the sorted children of one context to `cells`, and returns the number of slots used.
/// `previous_end` is the `end` cell of the row before them.
#[inline(always)]
pub fn append_siblings(
    siblings: &[Row],
    slot_predictor: SlotPredictor,
    stride: usize,
    previous_end: u32,
    cells: &mut Vec<u32>,
) -> usize {
    if siblings.len() > MAX_DENSE_SIBLINGS {
        return append_siblings_with_gaps(siblings, slot_predictor, stride, previous_end, cells);
    }
    for row in siblings {
        append_row(cells, row, stride);
    }
    siblings.len()
}

fn append_siblings_with_gaps(
    siblings: &[Row],
    slot_predictor: SlotPredictor,
    stride: usize,
    mut previous_end: u32,
    cells: &mut Vec<u32>,
) -> usize {
    let sibling_count = siblings.len();
    let slot_count = sibling_count + sibling_count / 2;
    let gap_count = slot_count - sibling_count;
    // Shifting colliding rows to the right gives one layout, and shifting them to the left gives
    // another. Their mean is closer to the predicted slots than either. A layout is represented by
    // the total number of gaps before each row.
    let get_ideal_gaps = |index: usize| {
        slot_predictor.predict_offset(siblings[index][0] >> 1, slot_count) as i64 - index as i64
    };
    let mut left_shifted_gaps = vec![0; sibling_count];
    let mut min_gaps = i64::MAX;
    for index in (0..sibling_count).rev() {
        min_gaps = min_gaps.min(get_ideal_gaps(index));
        left_shifted_gaps[index] = min_gaps;
    }
    let mut right_shifted_gaps = i64::MIN;
    let mut written_gaps = 0;
    for (index, row) in siblings.iter().enumerate() {
        right_shifted_gaps = right_shifted_gaps.max(get_ideal_gaps(index));
        let gaps_before =
            i64::midpoint(left_shifted_gaps[index], right_shifted_gaps).clamp(0, gap_count as i64);
        for _ in std::mem::replace(&mut written_gaps, gaps_before)..gaps_before {
            append_row(cells, &[row[0].wrapping_sub(1), 0, 0, previous_end], stride);
        }
        append_row(cells, row, stride);
        previous_end = row[END_CELL];
    }
    for _ in written_gaps as usize..gap_count {
        append_row(cells, &[siblings[sibling_count - 1][0] + 1, 0, 0, previous_end], stride);
    }
    slot_count
}

/// Fails if the `slot_count` rows of `order` cannot be indexed with 32 bits.
pub fn check_slot_count(slot_count: usize, order: usize) -> Result<()> {
    if slot_count < MISSING as usize { Ok(()) } else { Err(too_many_ngrams(order)) }
}

#[cold]
fn too_many_ngrams(order: usize) -> Error {
    Error::invalid(message![
        "too many distinct {order}-grams: the limit is {MISSING} rows for each order; lower ",
        Parameter::new("order"),
        " or ",
        Parameter::new("vocab_size")
    ])
}

/// Accepts n-grams in depth-first order: each one after its context and its smaller siblings.
pub struct TrieBuilder {
    levels: Vec<LevelBuilder>,
    /// The length of the last n-gram that was pushed.
    path_length: usize,
    vocabulary: Vocabulary,
    slot_predictor: SlotPredictor,
}

struct LevelBuilder {
    /// The children of the current context that have been pushed.
    siblings: Vec<Row>,
    writer: ArrayWriter<u32>,
    stride: usize,
    slot_count: usize,
    ngram_count: u64,
    /// The `end` cell of the last row that was written.
    previous_end: u32,
}

impl TrieBuilder {
    pub fn new(
        vocabulary: &Vocabulary,
        order: usize,
        top_stride: usize,
        on_disk: bool,
        job: &Job,
    ) -> Self {
        let make_level = |depth| LevelBuilder {
            siblings: Vec::new(),
            writer: ArrayWriter::new(job, if on_disk { 0 } else { usize::MAX }),
            stride: if depth + 1 == order { top_stride } else { STRIDE },
            slot_count: 0,
            ngram_count: 0,
            previous_end: 0,
        };
        Self {
            levels: (0..order).map(make_level).collect(),
            path_length: 0,
            vocabulary: vocabulary.clone(),
            slot_predictor: SlotPredictor::new(vocabulary.word_count()),
        }
    }

    /// Adds the n-gram that consists of the first `depth` words of the last one, and `word`.
    #[inline(always)]
    pub fn push(&mut self, depth: usize, word: u32, value: u64) -> Result<()> {
        self.flush_children(depth)?;
        self.levels[depth].siblings.push([word << 1, value as u32, (value >> 32) as u32, 0]);
        self.path_length = depth + 1;
        Ok(())
    }

    /// Adds `amount` to the values of the first `prefix_count` prefixes of the last n-gram.
    #[inline(always)]
    pub fn add_to_prefixes(&mut self, prefix_count: usize, amount: u64) {
        let levels = self.levels[..prefix_count].iter_mut();
        for row in levels.filter_map(|level| level.siblings.last_mut()) {
            let sum = get_row_value(row) + amount;
            (row[1], row[2]) = (sum as u32, (sum >> 32) as u32);
        }
    }

    /// Writes the children of the n-grams on the current path at `depth` and deeper.
    #[inline(always)]
    fn flush_children(&mut self, depth: usize) -> Result<()> {
        for child_depth in (depth + 1..=self.path_length.min(self.levels.len() - 1)).rev() {
            let level = &mut self.levels[child_depth];
            level.slot_count += append_siblings(
                &level.siblings,
                self.slot_predictor,
                level.stride,
                level.previous_end,
                &mut level.writer.buffer,
            );
            level.ngram_count += level.siblings.len() as u64;
            level.previous_end =
                level.siblings.last().map_or(level.previous_end, |row| row[END_CELL]);
            level.siblings.clear();
            level.writer.spill_if_full()?;
            let children_end = level.slot_count;
            check_slot_count(children_end, child_depth + 1)?;
            if let Some(parent) = self.levels[child_depth - 1].siblings.last_mut() {
                parent[END_CELL] = children_end as u32;
            }
        }
        Ok(())
    }

    /// Returns the trie. A word that was never pushed as a unigram gets the value 0.
    pub fn finish(mut self) -> Result<Trie> {
        self.flush_children(0)?;
        let unigrams = &mut self.levels[0];
        let mut pushed_rows = unigrams.siblings.iter().peekable();
        for key in (0..self.vocabulary.word_count() as u32).map(|word| word << 1) {
            let empty_row = [key, 0, 0, unigrams.previous_end];
            let row = pushed_rows.next_if(|row| row[0] == key).copied().unwrap_or(empty_row);
            unigrams.previous_end = row[END_CELL];
            unigrams.writer.extend(&row[..unigrams.stride])?;
        }
        unigrams.ngram_count = self.vocabulary.word_count() as u64;
        let finish_level = |LevelBuilder { writer, stride, ngram_count, .. }| {
            Ok(TrieLevel { cells: writer.finish()?, stride, ngram_count })
        };
        let levels = self.levels.into_iter().map(finish_level).collect::<Result<_>>()?;
        Ok(Trie::new(self.vocabulary, levels))
    }
}
