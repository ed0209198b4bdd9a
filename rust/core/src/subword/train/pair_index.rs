//! The counts of adjacent symbol pairs, updated incrementally as pairs are merged.
//!
//! The symbols of all words form doubly linked lists in one array. Each symbol refers to the pair
//! that it starts, and each pair lists the positions at which it has occurred. The cost of a merge is
//! therefore proportional to its occurrences, whatever the length of the words. A merge needs no
//! hashing: every pair that it creates contains the new symbol, so an array that is indexed by the
//! other symbol finds it. The heap is lazy: a stale count is corrected when it reaches the top.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;

use crate::runtime::prefetch;
use crate::subword::token::NONE;
use crate::{Job, Result};

/// The number of occurrences that are prefetched together.
const PREFETCH_BATCH: usize = 32;

#[derive(Clone, Copy)]
struct Symbol {
    /// The index of the pair that starts here, or `NONE` at the end of a word. Before
    /// [`PairIndex::count_pairs`], it is the symbol's token id. Afterwards, only pairs store ids.
    pair: u32,
    /// `NONE` at the start of a word.
    previous: u32,
    next: u32,
    word_index: u32,
}

struct SymbolPair {
    count: u64,
    /// The left and the right token id.
    ids: [u32; 2],
    /// The pair's range in `PairIndex::positions`. Those positions ascend, and some may be stale.
    positions_start: u32,
    position_count: u32,
}

/// Ordered by highest count, and then by lowest ids.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HeapEntry {
    /// The count of the pair when the entry was pushed.
    count: u64,
    ids: Reverse<[u32; 2]>,
    pair: u32,
}

impl HeapEntry {
    fn new(index: u32, pair: &SymbolPair) -> Self {
        Self { count: pair.count, ids: Reverse(pair.ids), pair: index }
    }
}

/// A pair that was removed from the heap, and can be passed to [`PairIndex::merge_pair`].
pub struct MergeCandidate {
    /// The left and the right token id.
    pub ids: [u32; 2],
    pair: u32,
    positions: Range<usize>,
}

/// The side of a merged symbol on which a neighbor is.
#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
}

#[derive(Default)]
pub struct PairIndex {
    symbols: Vec<Symbol>,
    word_counts: Vec<u64>,
    pairs: Vec<SymbolPair>,
    /// Indices into `symbols`, grouped by pair.
    positions: Vec<u32>,
    heap: BinaryHeap<HeapEntry>,
    /// Pairs with a lower count are left out of the heap, because most of them are never merged.
    min_heap_count: u64,
    /// For each token id and `Side`, the most recent pair that has this token on that side of a
    /// merged symbol.
    neighbor_pairs: Vec<[u32; 2]>,
    /// The positions of the pairs that the current merge has created.
    new_positions: Vec<u32>,
}

impl PairIndex {
    pub fn with_capacity(symbol_count: usize) -> Self {
        Self { symbols: Vec::with_capacity(symbol_count), ..Self::default() }
    }

    /// Adds a word that occurs `count` times. An id of `NONE` is a character without a token, which
    /// is not part of any pair.
    pub fn add_word(&mut self, ids: impl Iterator<Item = u32>, count: u64) {
        let word_index = self.word_counts.len() as u32;
        let mut previous = NONE;
        self.word_counts.push(count);
        for id in ids {
            let position = self.symbols.len() as u32;
            if id != NONE {
                self.symbols.push(Symbol { pair: id, previous, next: position + 1, word_index });
            }
            previous = if id == NONE { NONE } else { position };
        }
    }

    /// Counts the initial pairs. It must be called once, after the last word is added.
    pub fn count_pairs(&mut self, job: &Job) -> Result<()> {
        // In most vocabularies the initial ids are below 512, so their pairs need no hashing.
        let mut dense_pairs = vec![NONE; 1 << 18];
        let mut sparse_pairs = HashMap::<_, _, foldhash::fast::RandomState>::default();
        for position in 0..self.symbols.len() {
            if position % (1 << 20) == 0 {
                job.check_cancelled()?;
            }
            let left = std::mem::replace(&mut self.symbols[position].pair, NONE);
            let next_in_word = self.symbols.get(position + 1).filter(|next| next.previous != NONE);
            if let Some(right) = next_in_word.map(|next| next.pair) {
                let pair = if left | right < 512 {
                    &mut dense_pairs[(left << 9 | right) as usize]
                } else {
                    sparse_pairs.entry([left, right]).or_insert(NONE)
                };
                if *pair == NONE {
                    *pair = self.create_pair([left, right]);
                }
                self.set_pair(position, *pair);
            }
        }
        self.min_heap_count = u64::MAX;
        self.index_new_pairs(0, 0..self.symbols.len() as u32);
        Ok(())
    }

    fn create_pair(&mut self, ids: [u32; 2]) -> u32 {
        self.pairs.push(SymbolPair { count: 0, ids, positions_start: 0, position_count: 0 });
        self.pairs.len() as u32 - 1
    }

    /// Sets the pair that starts at `position` to `pair`, which may be `NONE`, and updates the counts.
    #[inline(always)]
    fn set_pair(&mut self, position: usize, pair: u32) {
        let symbol = &mut self.symbols[position];
        let count = self.word_counts[symbol.word_index as usize];
        let old_pair = std::mem::replace(&mut symbol.pair, pair);
        if let Some(old_pair) = self.pairs.get_mut(old_pair as usize) {
            old_pair.count -= count;
        }
        if let Some(new_pair) = self.pairs.get_mut(pair as usize) {
            new_pair.count += count;
            new_pair.position_count += 1;
        }
    }

    /// Builds the position lists of the pairs from `first_new_pair` on, whose occurrences are the
    /// ascending `positions`, and pushes the frequent ones onto the heap.
    fn index_new_pairs(&mut self, first_new_pair: usize, positions: impl Iterator<Item = u32>) {
        let mut end = self.positions.len() as u32;
        let new_pairs = self.pairs.iter_mut().enumerate().skip(first_new_pair);
        for (index, pair) in new_pairs.filter(|(_, pair)| pair.count > 0) {
            pair.positions_start = end;
            end += std::mem::take(&mut pair.position_count);
            if pair.count >= self.min_heap_count {
                self.heap.push(HeapEntry::new(index as u32, pair));
            }
        }
        self.positions.resize(end as usize, 0);
        for position in positions {
            let pair = self.pairs.get_mut(self.symbols[position as usize].pair as usize);
            if let Some(pair) = pair.filter(|pair| pair.count > 0) {
                self.positions[(pair.positions_start + pair.position_count) as usize] = position;
                pair.position_count += 1;
            }
        }
    }

    /// Removes and returns the most frequent pair. Returns `None` if its count is below `min_count`
    /// or no pair remains.
    pub fn pop_most_frequent(&mut self, min_count: u64) -> Option<MergeCandidate> {
        loop {
            let Some(entry) = self.heap.pop() else {
                self.refill_heap()?;
                continue;
            };
            let pair = &mut self.pairs[entry.pair as usize];
            if pair.count == entry.count {
                // A pair without positions is never returned again, whether or not it is merged.
                let start = pair.positions_start;
                let end = start + std::mem::take(&mut pair.position_count);
                let positions = start as usize..end as usize;
                let candidate = MergeCandidate { ids: pair.ids, pair: entry.pair, positions };
                return (pair.count >= min_count).then_some(candidate);
            }
            if pair.count >= self.min_heap_count {
                self.heap.push(HeapEntry { count: pair.count, ..entry });
            }
        }
    }

    /// Fills the empty heap with the pairs that have at least an eighth of the highest count.
    /// Returns `None` if no pair remains.
    fn refill_heap(&mut self) -> Option<()> {
        let remaining_pairs = (0..).zip(&self.pairs).filter(|(_, pair)| pair.position_count > 0);
        let max_count = remaining_pairs.clone().map(|(_, pair)| pair.count).max();
        self.min_heap_count = max_count.filter(|&count| count > 0)?.div_ceil(8);
        self.heap = remaining_pairs
            .filter(|(_, pair)| pair.count >= self.min_heap_count)
            .map(|(index, pair)| HeapEntry::new(index, pair))
            .collect();
        Some(())
    }

    /// Replaces each occurrence of `candidate`, from left to right, with the token `merged_id`.
    pub fn merge_pair(&mut self, candidate: MergeCandidate, merged_id: u32) {
        let MergeCandidate { pair, positions, .. } = candidate;
        let first_new_pair = self.pairs.len();
        let mut new_positions = std::mem::take(&mut self.new_positions);
        for index in positions.clone() {
            if (index - positions.start) % PREFETCH_BATCH == 0 {
                self.prefetch_occurrences(index..positions.end, index == positions.start);
            }
            let left = self.positions[index] as usize;
            let Symbol { previous, next: right, .. } = self.symbols[left];
            if self.symbols[left].pair != pair {
                continue;
            }
            let Symbol { pair: following_pair, next, .. } = self.symbols[right as usize];
            self.set_pair(right as usize, NONE);
            self.symbols[left].next = next;
            if previous != NONE {
                let [previous_id, _] =
                    self.pairs[self.symbols[previous as usize].pair as usize].ids;
                let new_pair =
                    self.get_or_create_pair(previous_id, Side::Left, merged_id, first_new_pair);
                self.set_pair(previous as usize, new_pair);
                if new_positions.last() != Some(&previous) {
                    new_positions.push(previous);
                }
            }
            let mut new_pair = NONE;
            if following_pair != NONE {
                self.symbols[next as usize].previous = left as u32;
                let [_, next_id] = self.pairs[following_pair as usize].ids;
                new_pair = self.get_or_create_pair(next_id, Side::Right, merged_id, first_new_pair);
                new_positions.push(left as u32);
            }
            self.set_pair(left, new_pair);
        }
        self.index_new_pairs(first_new_pair, new_positions.drain(..));
        self.new_positions = new_positions;
    }

    /// Prefetches the word counts and neighboring pairs of the first batch of `range`, and the
    /// symbols of the second batch. If `is_first_batch`, it prefetches the symbols of both.
    #[inline]
    fn prefetch_occurrences(&self, range: Range<usize>, is_first_batch: bool) {
        let positions = &self.positions[range];
        let prefetched_count = if is_first_batch { 0 } else { PREFETCH_BATCH };
        for &position in positions.iter().take(2 * PREFETCH_BATCH).skip(prefetched_count) {
            prefetch(&self.symbols, (position as usize).wrapping_sub(2));
            prefetch(&self.symbols, position as usize + 2);
        }
        for &position in positions.iter().take(PREFETCH_BATCH) {
            let Symbol { previous, next, word_index, .. } = self.symbols[position as usize];
            prefetch(&self.word_counts, word_index as usize);
            for neighbor in [previous.min(position), next] {
                let symbol = self.symbols.get(neighbor as usize);
                prefetch(&self.pairs, symbol.map_or(0, |symbol| symbol.pair as usize));
            }
        }
    }

    /// Returns the pair that has `neighbor_id` on `side` of `merged_id`. The pairs of the current
    /// merge start at `first_new_pair`, so a lower entry of `neighbor_pairs` is stale.
    #[inline(always)]
    fn get_or_create_pair(
        &mut self,
        neighbor_id: u32,
        side: Side,
        merged_id: u32,
        first_new_pair: usize,
    ) -> u32 {
        if self.neighbor_pairs.len() <= neighbor_id as usize {
            self.neighbor_pairs.resize(neighbor_id as usize + 1024, [NONE; 2]);
        }
        let recent_pair = self.neighbor_pairs[neighbor_id as usize][side as usize];
        if recent_pair != NONE && recent_pair as usize >= first_new_pair {
            return recent_pair;
        }
        let pair = self.create_pair(match side {
            Side::Left => [neighbor_id, merged_id],
            Side::Right => [merged_id, neighbor_id],
        });
        self.neighbor_pairs[neighbor_id as usize][side as usize] = pair;
        pair
    }
}
