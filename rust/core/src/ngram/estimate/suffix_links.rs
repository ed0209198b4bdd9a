//! Links each n-gram to its suffix, which is the n-gram without its first word.
//!
//! The suffix of `a b c` is the child `c` of the suffix of `a b`, so the links are found one order
//! at a time with one lookup each. The number of links to an n-gram is its number of distinct left
//! extensions, which is the continuation count (adjusted count) of Kneser-Ney smoothing.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};

use super::join::{PartitionedTable, join_blocks};
use crate::collections::{Array, ArrayWriter};
use crate::ngram::trie::{
    BlockRows, ContextBlock, LevelRows, MISSING, Probe, STRIDE, SlotPredictor, Trie, TrieLevel,
    coalesce_blocks, is_gap,
};
use crate::runtime::prefetch;
use crate::{Job, Result};

const PREFETCH_DISTANCE: usize = 32;

/// The memory limits of estimation.
#[derive(Clone, Copy)]
pub struct MemoryLimits {
    /// An output array spills to disk above this size.
    pub array_bytes: usize,
    /// The maximum size of one partition of a join's table.
    pub table_bytes: usize,
}

/// Two columns with one entry for each slot of an order.
pub struct SuffixLinks {
    /// The slot of the suffix, or `MISSING` for a gap. Empty for unigrams.
    pub suffix_slots: Array<u32>,
    /// The number of distinct words that precede the n-gram. Empty for the top order.
    pub continuation_counts: Array<u32>,
}

/// The slots of the children of an n-gram's suffix.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ChildRange {
    start: u32,
    end: u32,
}

/// The result that overwrites a [`Probe`] in the join.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SuffixMatch {
    slot: u32,
    children: ChildRange,
}

/// Partitions the order at `depth` for a join whose table needs `row_bytes` for each slot.
/// `blocks[depth]` pairs that order with the previous one.
pub fn partition_level(
    trie: &Trie,
    blocks: &[Vec<ContextBlock>],
    depth: usize,
    row_bytes: usize,
    limits: MemoryLimits,
) -> Vec<Range<usize>> {
    let all_slots = 0..trie.levels[depth].slot_count();
    if depth == 0 || blocks[depth].is_empty() || all_slots.len() * row_bytes <= limits.table_bytes {
        vec![all_slots]
    } else {
        coalesce_blocks(&blocks[depth], limits.table_bytes / row_bytes)
    }
}

/// Returns the links of each order of `trie`.
pub fn link_suffixes(
    trie: &Trie,
    blocks: &[Vec<ContextBlock>],
    limits: MemoryLimits,
    job: &Job,
) -> Result<Vec<SuffixLinks>> {
    let make_links =
        |suffix_slots| SuffixLinks { suffix_slots, continuation_counts: Vec::new().into() };
    let mut links = vec![make_links(Vec::new().into())];
    // This has one entry for each slot of the previous order.
    let mut child_ranges: Array<ChildRange> = Vec::new().into();
    for depth in 1..trie.order() {
        let (parents, children) = (&trie.levels[depth - 1], &trie.levels[depth]);
        let make_queries = |block: &ContextBlock| {
            let rows = BlockRows::read(parents, children, block)?;
            if depth == 1 {
                let make_unigram_probe =
                    |key: u32| make_probe(ChildRange { start: key >> 1, end: (key >> 1) + 1 }, key);
                return Ok(rows.child_keys().map(make_unigram_probe).collect());
            }
            let child_ranges = child_ranges.read(block.parents.clone())?;
            let parents_and_keys = rows.compute_parent_indices().into_iter().zip(rows.child_keys());
            Ok(parents_and_keys
                .map(|(parent, key)| make_probe(child_ranges[parent as usize], key))
                .collect())
        };
        let is_top = depth + 1 == trie.order();
        let split_columns = |_: &ContextBlock, results: Vec<Probe>| {
            let matches: &[SuffixMatch] = bytemuck::cast_slice(&results);
            let ranges = if is_top {
                Vec::new()
            } else {
                matches.iter().map(|suffix| suffix.children).collect()
            };
            Ok((matches.iter().map(|suffix| suffix.slot).collect::<Vec<_>>(), ranges))
        };
        let mut suffix_slots = ArrayWriter::new(job, limits.array_bytes);
        let mut next_child_ranges = ArrayWriter::new(job, limits.array_bytes);
        let continuation_counts = ArrayWriter::new(job, limits.array_bytes);
        let mut table = SuffixTable::new(parents, trie.slot_predictor, continuation_counts);
        // A slot needs a counter, and also a copy of its row if the level is on disk.
        let row_bytes = if parents.cells.resident_bytes() > 0 { 4 } else { 4 + 4 * STRIDE };
        join_blocks(
            job,
            &mut table,
            &partition_level(trie, blocks, depth - 1, row_bytes, limits),
            &blocks[depth],
            make_queries,
            split_columns,
            |(slots, ranges)| {
                job.advance(slots.len());
                next_child_ranges.extend(&ranges)?;
                suffix_slots.extend(&slots)
            },
        )?;
        links[depth - 1].continuation_counts = table.continuation_counts.finish()?;
        links.push(make_links(suffix_slots.finish()?));
        child_ranges = next_child_ranges.finish()?;
    }
    Ok(links)
}

/// Returns the query for the word of `key`. A gap gets an empty range, which matches nothing.
#[inline(always)]
fn make_probe(ChildRange { start, end }: ChildRange, key: u32) -> Probe {
    Probe { start, end: if is_gap(key) { start } else { end }, word: key >> 1 }
}

/// Resolves each [`Probe`] to a [`SuffixMatch`], and counts the matches of each slot.
struct SuffixTable<'a> {
    level: &'a TrieLevel,
    slot_predictor: SlotPredictor,
    /// The loaded partition, after the previous row, whose `end` is the start of its first
    /// children.
    cells: Cow<'a, [u32]>,
    /// The slot of the first row in `cells`.
    first_slot: usize,
    /// The number of rows in `cells` that precede the partition: 0 or 1.
    leading_rows: usize,
    match_counts: Vec<AtomicU32>,
    continuation_counts: ArrayWriter<u32>,
}

impl<'a> SuffixTable<'a> {
    fn new(
        level: &'a TrieLevel,
        slot_predictor: SlotPredictor,
        continuation_counts: ArrayWriter<u32>,
    ) -> Self {
        Self {
            level,
            slot_predictor,
            cells: Cow::default(),
            first_slot: 0,
            leading_rows: 0,
            match_counts: Vec::new(),
            continuation_counts,
        }
    }
}

impl PartitionedTable for SuffixTable<'_> {
    type Item = Probe;

    fn get_query_row(query: &Probe) -> usize {
        query.start as usize
    }

    fn load_partition(&mut self, partition: Range<usize>) -> Result<()> {
        self.leading_rows = partition.start.min(1);
        self.first_slot = partition.start - self.leading_rows;
        self.cells = self.level.read_rows(self.first_slot..partition.end)?;
        self.match_counts = bytemuck::zeroed_vec(partition.end - self.first_slot);
        Ok(())
    }

    fn resolve_queries(&self, items: &mut [Probe]) {
        let rows = LevelRows::new(&self.cells, STRIDE, self.slot_predictor);
        let first_slot = self.first_slot as u32;
        let make_relative = |&Probe { start, end, word }: &Probe| Probe {
            start: start.wrapping_sub(first_slot),
            end: end.wrapping_sub(first_slot),
            word,
        };
        let probes: Vec<Probe> = items.iter().map(make_relative).collect();
        let matches: &mut [SuffixMatch] = bytemuck::cast_slice_mut(items);
        rows.find_rows(&probes, |index, row| {
            let children = if row.slot == MISSING {
                ChildRange::zeroed()
            } else {
                ChildRange { start: row.children_start, end: row.children_end }
            };
            matches[index] = SuffixMatch { slot: row.slot, children };
        });
        for index in 0..matches.len() {
            let upcoming = matches.get(index + PREFETCH_DISTANCE);
            prefetch(&self.match_counts, upcoming.map_or(0, |suffix| suffix.slot as usize));
            let slot = &mut matches[index].slot;
            if let Some(count) = self.match_counts.get(*slot as usize) {
                count.fetch_add(1, Relaxed);
            }
            *slot = if *slot == MISSING { MISSING } else { *slot + first_slot };
        }
    }

    fn unload_partition(&mut self) -> Result<()> {
        self.cells = Cow::default();
        for counts in std::mem::take(&mut self.match_counts)[self.leading_rows..].chunks(1 << 16) {
            self.continuation_counts.buffer.extend(counts.iter().map(|count| count.load(Relaxed)));
            self.continuation_counts.spill_if_full()?;
        }
        Ok(())
    }
}
