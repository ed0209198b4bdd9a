//! Depth-first traversal of a trie. Each level is read sequentially through a small buffer, so the
//! trie can be on disk.

use std::borrow::Cow;
use std::ops::Range;

use super::blocks::split_into_blocks;
use super::levels::{Trie, TrieLevel, corrupt_trie};
use super::rows::{END_CELL, get_row_value, is_gap};
use crate::runtime::for_each_ordered;
use crate::{Job, Result};

const BUFFER_ROWS: usize = 2048;
/// The target number of word ids in an [`NgramBlock`].
const BLOCK_WORDS: usize = 1 << 15;

#[derive(Clone, Copy)]
pub struct TrieNode {
    pub depth: usize,
    pub slot: u32,
    pub word: u32,
    pub value: u64,
}

/// Visits n-grams depth first. It returns an error if the structure of the trie is corrupt.
pub struct TrieWalker<'a> {
    cursors: Vec<LevelCursor<'a>>,
    depth: usize,
    word_count: u32,
}

struct LevelCursor<'a> {
    level: &'a TrieLevel,
    slot_count: usize,
    buffer: Cow<'a, [u32]>,
    /// The index in `buffer` of the first cell of row `slot`.
    buffer_offset: usize,
    slot: usize,
    siblings_end: usize,
}

impl<'a> TrieWalker<'a> {
    /// Creates a walker over the n-grams of up to `order` words.
    pub fn new(trie: &'a Trie, order: usize) -> Self {
        let make_cursor = |level: &'a TrieLevel| LevelCursor {
            level,
            slot_count: level.slot_count(),
            buffer: Cow::default(),
            buffer_offset: 0,
            slot: 0,
            siblings_end: 0,
        };
        let mut cursors: Vec<_> = trie.levels[..order].iter().map(make_cursor).collect();
        cursors[0].siblings_end = cursors[0].slot_count;
        Self { cursors, depth: 0, word_count: trie.vocabulary.word_count() as u32 }
    }

    /// Creates a walker that starts with the ancestors of `slot` in `order`, which it finds by
    /// binary search.
    fn from_slot(trie: &'a Trie, order: usize, mut slot: usize) -> Result<Self> {
        let mut walker = Self::new(trie, order);
        walker.cursors[order - 1].slot = slot;
        for cursor in walker.cursors.iter_mut().rev().skip(1) {
            let (mut low, mut high) = (0, cursor.slot_count);
            while low < high {
                let middle = low.midpoint(high);
                if cursor.level.read_rows(middle..middle + 1)?[END_CELL] as usize <= slot {
                    low = middle + 1;
                } else {
                    high = middle;
                }
            }
            slot = low;
            cursor.slot = slot;
        }
        Ok(walker)
    }

    #[inline(always)]
    pub fn next_node(&mut self) -> Result<Option<TrieNode>> {
        loop {
            let depth = self.depth;
            let cursor = &mut self.cursors[depth];
            if cursor.slot >= cursor.siblings_end {
                let Some(parent_depth) = depth.checked_sub(1) else { return Ok(None) };
                self.depth = parent_depth;
                continue;
            }
            if cursor.buffer_offset == cursor.buffer.len() {
                cursor.refill_buffer()?;
            }
            let offset = cursor.buffer_offset;
            let row = &cursor.buffer[offset..offset + cursor.level.stride];
            let key = row[0];
            let value = get_row_value(row);
            let node = TrieNode { depth, slot: cursor.slot as u32, word: key >> 1, value };
            let children_end = row.get(END_CELL).copied().unwrap_or(0);
            cursor.buffer_offset += row.len();
            cursor.slot += 1;
            if is_gap(key) {
                continue;
            }
            if node.word >= self.word_count {
                return Err(corrupt_trie());
            }
            if let Some(child_cursor) = self.cursors.get_mut(depth + 1) {
                child_cursor.siblings_end = children_end as usize;
                self.depth += 1;
            }
            return Ok(Some(node));
        }
    }
}

impl LevelCursor<'_> {
    #[cold]
    fn refill_buffer(&mut self) -> Result<()> {
        if self.slot == self.slot_count {
            return Err(corrupt_trie());
        }
        let end = self.slot_count.min(self.slot + BUFFER_ROWS);
        self.buffer = self.level.read_rows(self.slot..end)?;
        self.buffer_offset = 0;
        Ok(())
    }
}

/// Consecutive n-grams of one order, with all their word ids. The children of a context are never
/// split between blocks.
pub struct NgramBlock {
    pub order: usize,
    /// `order` ids for each entry.
    pub words: Vec<u32>,
    pub entries: Vec<NgramEntry>,
}

#[derive(Clone, Copy)]
pub struct NgramEntry {
    pub slot: u32,
    /// The slot of the context, or 0 for a unigram.
    pub parent: u32,
    pub value: u64,
}

impl NgramBlock {
    /// Reads the n-grams in the range `slots` of `order`.
    fn read(trie: &Trie, order: usize, slots: Range<usize>) -> Result<Self> {
        let mut walker = TrieWalker::from_slot(trie, order, slots.start)?;
        let mut path = vec![0; order];
        let mut parent = 0;
        let mut words = Vec::with_capacity(slots.len() * order);
        let mut entries = Vec::with_capacity(slots.len());
        while walker.cursors[order - 1].slot < slots.end
            && let Some(TrieNode { depth, slot, word, value }) = walker.next_node()?
        {
            path[depth] = word;
            if depth + 1 < order {
                parent = slot;
            } else if (slot as usize) < slots.end {
                words.extend_from_slice(&path);
                entries.push(NgramEntry { slot, parent, value });
            }
        }
        Ok(Self { order, words, entries })
    }

    pub fn ngrams(&self) -> std::slice::ChunksExact<'_, u32> {
        self.words.chunks_exact(self.order)
    }

    /// Returns the slot of each n-gram without its first word, or `MISSING`. `order` must exceed 1.
    pub fn find_suffix_slots(&self, trie: &Trie) -> Vec<u32> {
        trie.find_slots(self.order - 1, self.ngrams().map(|ngram| &ngram[1..]))
    }
}

/// Returns the non-empty slot ranges of the blocks of `order`.
fn compute_block_ranges(trie: &Trie, order: usize, job: &Job) -> Result<Vec<Range<usize>>> {
    let mut ranges: Vec<_> = if order == 1 {
        std::iter::once(0..trie.levels[0].slot_count()).collect()
    } else {
        let (parents, children) = (&trie.levels[order - 2], &trie.levels[order - 1]);
        let blocks = split_into_blocks(parents, children, BLOCK_WORDS / order, job)?;
        blocks.into_iter().map(|block| block.children).collect()
    };
    ranges.retain(|range| !range.is_empty());
    Ok(ranges)
}

/// Runs `process` in parallel over blocks of all n-grams of `order`. `sink` gets the results in
/// order.
pub fn for_each_ngram_block<R: Send>(
    trie: &Trie,
    order: usize,
    job: &Job,
    process: impl Fn(NgramBlock) -> Result<R> + Sync,
    sink: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let process_range = |slots: Range<usize>| {
        let block = NgramBlock::read(trie, order, slots)?;
        job.advance(block.entries.len());
        process(block)
    };
    let ranges = compute_block_ranges(trie, order, job)?;
    for_each_ordered(job, ranges.into_iter().map(Ok), process_range, sink)
}
