//! Lookups among the rows of one order, by interpolation and one vector comparison.
//!
//! A lookup has three steps, so that callers can overlap the cache misses of many lookups:
//! [`LevelRows::predict_window`], [`LevelRows::prefetch_window`] and [`LevelRows::find_row`].

use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{prelude::*, u32x16};

use crate::math::simd::{dispatch, level};
use crate::ngram::vocabulary::NO_CONTEXT;
use crate::runtime::prefetch;

/// The number of cells in a row below the top order.
pub const STRIDE: usize = 4;
/// The cell of a row that holds the end of its children.
pub const END_CELL: usize = 3;
/// Up to this many siblings are stored without gaps.
pub const MAX_DENSE_SIBLINGS: usize = 4;
/// The slot of an n-gram that is not in the trie.
pub const MISSING: u32 = u32::MAX;
/// The number of cells that one comparison covers.
const WINDOW_CELLS: usize = 16;
/// The number of lookups that are prefetched together.
const PREFETCH_BATCH: usize = 16;

const _: () = assert!(NO_CONTEXT == MISSING, "`find_ngram_slots` uses a first word as its slot");

/// `[key, value, value, end]`
pub type Row = [u32; STRIDE];

/// A query for `word` among the sibling slots `start..end`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Probe {
    pub start: u32,
    pub end: u32,
    pub word: u32,
}

/// The result of a lookup. If `slot` is [`MISSING`], the other fields are unspecified, and so are
/// the cells that a row of the top order lacks.
#[derive(Clone, Copy)]
pub struct RowMatch {
    pub slot: u32,
    pub values: [u32; 2],
    pub children_start: u32,
    pub children_end: u32,
}

#[inline(always)]
pub fn is_gap(key: u32) -> bool {
    key & 1 == 1
}

/// Returns the value cells of `row` as one number. If it has one value cell, the high half is 0.
#[inline(always)]
pub fn get_row_value(row: &[u32]) -> u64 {
    u64::from(row[1]) | u64::from(row.get(2).copied().unwrap_or(0)) << 32
}

/// Predicts the position of a word among its siblings. The formula is part of the file format.
#[derive(Clone, Copy)]
pub struct SlotPredictor {
    scale: u32,
}

impl SlotPredictor {
    pub fn new(vocabulary_size: usize) -> Self {
        Self { scale: u32::MAX / vocabulary_size as u32 }
    }

    /// Returns the ideal offset of `word` among `row_count` sibling rows.
    #[inline(always)]
    pub fn predict_offset(self, word: u32, row_count: usize) -> usize {
        (word.wrapping_mul(self.scale) as usize * row_count) >> 32
    }
}

/// A view of the rows of one order. No method panics, whatever `cells` contains.
#[derive(Clone, Copy)]
pub struct LevelRows<'a> {
    pub cells: &'a [u32],
    pub stride: usize,
    slot_predictor: SlotPredictor,
    /// The number of rows that one comparison covers.
    window_rows: usize,
    /// One bit for each cell of a window that is a key.
    key_mask: u64,
}

impl<'a> LevelRows<'a> {
    #[inline(always)]
    pub fn new(cells: &'a [u32], stride: usize, slot_predictor: SlotPredictor) -> Self {
        let (window_rows, key_mask) = match stride {
            2 => (8, 0x5555),
            3 => (5, 0x1249),
            _ => (4, 0x1111),
        };
        Self { cells, stride, slot_predictor, window_rows, key_mask }
    }

    /// Returns one cell of a row, or 0 if `slot` is out of range.
    #[inline(always)]
    pub fn cell(&self, slot: u32, cell: usize) -> u32 {
        self.cells.get(slot as usize * self.stride + cell).copied().unwrap_or(0)
    }

    /// Returns the query for `word` among the children of `slot`. If `slot` is [`MISSING`], the
    /// query matches nothing.
    #[inline(always)]
    pub fn make_probe(&self, slot: u32, word: u32) -> Probe {
        Probe {
            start: self.cell(slot.wrapping_sub(1), END_CELL),
            end: self.cell(slot, END_CELL),
            word,
        }
    }

    /// Returns the first slot of the window that is expected to contain the word.
    #[inline(always)]
    pub fn predict_window(&self, Probe { start, end, word }: Probe) -> u32 {
        let sibling_rows = end.wrapping_sub(start);
        let window_rows = self.window_rows as u32;
        let offset = (self.slot_predictor.predict_offset(word, sibling_rows as usize) as u32)
            .saturating_sub((window_rows - 1) / 2);
        start.wrapping_add(offset.min(sibling_rows.saturating_sub(window_rows)))
    }

    /// Prefetches the window at `window_start`. Call this in a loop that does nothing else: a
    /// prefetch that misses the TLB stalls the instructions after it, so only adjacent prefetches
    /// overlap.
    #[inline(always)]
    pub fn prefetch_window(&self, window_start: u32) {
        prefetch(self.cells, (window_start as usize * self.stride).wrapping_sub(1));
        prefetch(self.cells, window_start as usize * self.stride + WINDOW_CELLS - 1);
    }

    /// Completes a lookup, starting with the window at `window_start`.
    #[inline(always)]
    pub fn find_row<S: Simd>(&self, simd: S, probe: Probe, window_start: u32) -> RowMatch {
        let Probe { start, end, word } = probe;
        let Self { window_rows, key_mask, .. } = *self;
        let key = word << 1;
        // The cell before the window is read too, since it is the start of the first row's
        // children.
        let first_cell = (window_start as usize * self.stride).wrapping_sub(1);
        if let Some(cells) =
            self.cells.get(first_cell..).and_then(<[u32]>::first_chunk::<{ WINDOW_CELLS + 1 }>)
        {
            let remaining_rows = end.wrapping_sub(window_start) as usize;
            let last_key_cell = (window_rows - 1) * self.stride;
            let matches =
                u32x16::from_slice(simd, &cells[1..]).simd_eq(key).to_bitmask() & key_mask;
            let is_before = (window_start != start) & (key < cells[1]);
            let is_after = (remaining_rows > window_rows) & (key > cells[1 + last_key_cell]);
            if !(is_before | is_after) {
                let key_cell =
                    ((matches | 1 << last_key_cell).trailing_zeros() as usize).min(last_key_cell);
                let get_cell = |index: usize| cells.get(key_cell + index).copied().unwrap_or(0);
                let row = key_cell / self.stride;
                let is_missing = (matches == 0) | (row >= remaining_rows);
                let slot = window_start.wrapping_add(row as u32);
                return RowMatch {
                    slot: select_unpredictable(is_missing, MISSING, slot),
                    values: [get_cell(2), get_cell(3)],
                    children_start: get_cell(0),
                    children_end: get_cell(1 + END_CELL),
                };
            }
        }
        let siblings = start as usize..end as usize;
        self.get_row(scan_for_key(self.cells, self.stride, key, window_start as usize, siblings))
    }

    #[inline(always)]
    pub fn get_row(&self, slot: u32) -> RowMatch {
        let Probe { start, end, .. } = self.make_probe(slot, 0);
        let values = [self.cell(slot, 1), self.cell(slot, 2)];
        RowMatch { slot, values, children_start: start, children_end: end }
    }

    /// Calls `visit` with the index and the result of each of `probes`.
    #[inline(always)]
    pub fn find_rows(&self, probes: &[Probe], mut visit: impl FnMut(usize, RowMatch)) {
        // Both branches are equivalent. With a constant stride, the common case needs less code.
        dispatch!(level(), simd => if self.stride == STRIDE {
            LevelRows::new(self.cells, STRIDE, self.slot_predictor)
                .find_rows_pipelined(simd, probes, &mut visit);
        } else {
            self.find_rows_pipelined(simd, probes, &mut visit);
        });
    }

    #[inline(always)]
    fn find_rows_pipelined<S: Simd>(
        self,
        simd: S,
        probes: &[Probe],
        visit: &mut impl FnMut(usize, RowMatch),
    ) {
        // While one batch is completed, the next two are being prefetched. This is a ring buffer.
        let mut window_starts = [0; 4 * PREFETCH_BATCH];
        let mut prefetched_count = 0;
        for (batch, offset) in probes.chunks(PREFETCH_BATCH).zip((0..).step_by(PREFETCH_BATCH)) {
            let prefetch_end = probes.len().min(offset + 3 * PREFETCH_BATCH);
            let upcoming = std::mem::replace(&mut prefetched_count, prefetch_end)..prefetch_end;
            for index in upcoming.clone() {
                window_starts[index % window_starts.len()] = self.predict_window(probes[index]);
            }
            for index in upcoming {
                self.prefetch_window(window_starts[index % window_starts.len()]);
            }
            for (index, &probe) in (offset..).zip(batch) {
                visit(
                    index,
                    self.find_row(simd, probe, window_starts[index % window_starts.len()]),
                );
            }
        }
    }
}

/// Finds `key` among the slots of `range` by a linear scan from `slot`.
#[inline(never)]
fn scan_for_key(
    cells: &[u32],
    stride: usize,
    key: u32,
    mut slot: usize,
    range: Range<usize>,
) -> u32 {
    let get_key = |slot: usize| cells.get(slot * stride).copied().unwrap_or(MISSING);
    if !range.contains(&slot) || slot * stride >= cells.len() {
        return MISSING;
    }
    while get_key(slot) < key && slot + 1 < range.end {
        slot += 1;
    }
    while get_key(slot) > key && slot > range.start {
        slot -= 1;
    }
    if get_key(slot) == key { slot as u32 } else { MISSING }
}

/// Returns the slot of the first `levels.len()` words of each of `ngrams`, or [`MISSING`].
pub fn find_ngram_slots<'a>(
    levels: &[LevelRows],
    ngrams: impl Iterator<Item = &'a [u32]> + Clone,
) -> Vec<u32> {
    let mut slots: Vec<u32> = ngrams.clone().map(|ngram| ngram[0]).collect();
    for &word in &slots {
        prefetch(levels[0].cells, word as usize * levels[0].stride);
    }
    let mut probes: Vec<Probe> = slots.iter().map(|&word| levels[0].make_probe(word, 0)).collect();
    let mut next_probes = probes.clone();
    for (depth, rows) in levels.iter().enumerate().skip(1) {
        probes.iter_mut().zip(ngrams.clone()).for_each(|(probe, ngram)| probe.word = ngram[depth]);
        rows.find_rows(&probes, |index, row| {
            let start = row.children_start;
            let end = select_unpredictable(row.slot == MISSING, start, row.children_end);
            slots[index] = row.slot;
            next_probes[index] = Probe { start, end, word: 0 };
        });
        std::mem::swap(&mut probes, &mut next_probes);
    }
    slots
}
