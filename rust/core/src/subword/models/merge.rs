//! Applies BPE merges to many words at once.
//!
//! Each merge needs two hash table lookups, and the next merge of the same word depends on them. To
//! hide that latency, the symbols of all words are stored in flat arrays, and each round applies one
//! merge to every word. The lookups of a round overlap, and the only branches are the loops. A merge
//! leaves a hole in the slot of its right symbol.
//!
//! A run of more than [`MAX_RUN_LENGTH`] symbols, and any run under dropout, uses a binary heap and
//! a linked list instead, which costs O(n log n).

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::{mask32x16, prelude::*, u32x16};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::collections::{PairProbe, PairTable};
use crate::math::simd::{dispatch, level};
use crate::subword::token::NONE;
use crate::{Job, Result};

/// A value of the merge table: `[merged_id, rank]`, or `[NONE, NONE]` if the pair has no merge.
pub type MergeLookup = [u32; 2];
/// The merged id of a pair that no merge can ever span. Its first symbol ends a run.
pub const RUN_END: u32 = NONE - 1;

/// The number of ranks in one SIMD vector.
const LANES: usize = 16;
/// The maximum number of symbols in a run that is merged in rounds.
const MAX_RUN_LENGTH: usize = 64;

/// BPE-dropout (Provilkov et al. 2020), which skips each merge with a fixed probability.
pub struct Dropout {
    pub probability: f64,
    pub rng_state: u64,
}

impl Dropout {
    fn should_skip(&mut self) -> bool {
        self.rng_state = xxh3_64_with_seed(&[0], self.rng_state);
        ((self.rng_state >> 11) as f64) < self.probability * (1u64 << 53) as f64
    }
}

/// Consecutive symbols that no merge can join to a symbol outside them.
#[derive(Clone, Copy, Default)]
struct Run {
    /// Bit `i` is set unless the symbol at `start + i` is a hole.
    live_mask: u64,
    start: u32,
    /// The offset from `start` of the left symbol of the next merge.
    best_offset: u32,
}

/// A pending lookup of a pair that passed the merge table's filter.
#[derive(Clone, Copy, Default)]
struct PairQuery {
    probe: PairProbe,
    /// The index of the pair's left symbol.
    index: u32,
}

/// The neighbors of a symbol in the linked list of a long run.
#[derive(Clone, Copy)]
struct Link {
    previous: u32,
    next: u32,
}

/// The symbols of a batch of words, and the scratch space for merging them.
#[derive(Default)]
pub struct SymbolBuffer {
    /// The id of each symbol, or `NONE` for a hole.
    pub ids: Vec<u32>,
    /// The result and the rank of merging each symbol with the next live symbol.
    merged_ids: Vec<u32>,
    ranks: Vec<u32>,
    word_ends: Vec<usize>,
    run_ends: Vec<u32>,
    /// The runs of at most `LANES` symbols.
    short_runs: Vec<Run>,
    /// The other runs of at most `MAX_RUN_LENGTH` symbols.
    long_runs: Vec<Run>,
    queries: Vec<PairQuery>,
}

impl SymbolBuffer {
    pub fn clear(&mut self) {
        self.ids.clear();
        self.word_ends.clear();
    }

    /// Appends the initial symbols of a word.
    #[inline]
    pub fn push_word(&mut self, ids: impl Iterator<Item = u32>) {
        self.ids.extend(ids);
        self.word_ends.push(self.ids.len());
    }

    /// Records the merge of each symbol with the next one. `look_up` gets both symbols, and may
    /// modify the first.
    #[inline(always)]
    pub fn look_up_pairs(&mut self, look_up: impl Fn(&mut u32, u32) -> MergeLookup) {
        let symbol_count = self.ids.len();
        self.ids.push(NONE);
        self.merged_ids.resize(symbol_count, 0);
        self.ranks.resize(symbol_count, 0);
        let ids = &mut self.ids[..=symbol_count];
        for (index, (merged, rank)) in self.merged_ids.iter_mut().zip(&mut self.ranks).enumerate() {
            let next = ids[index + 1];
            [*merged, *rank] = look_up(&mut ids[index], next);
        }
        self.ids.pop();
        for last in self.word_ends.iter().filter_map(|end| end.checked_sub(1)) {
            self.merged_ids[last] = RUN_END;
            self.ranks[last] = NONE;
        }
    }

    /// Applies merges, by lowest rank and then leftmost first, until none applies.
    pub fn apply_merges(
        &mut self,
        table: &PairTable,
        mut dropout: Option<&mut Dropout>,
        job: Option<&Job>,
    ) -> Result<()> {
        let symbol_count = self.ids.len();
        self.ids.extend_from_slice(&[NONE; MAX_RUN_LENGTH]);
        self.ranks.extend_from_slice(&[NONE; MAX_RUN_LENGTH]);

        let mut run_ends = std::mem::take(&mut self.run_ends);
        let mut run_count = 0;
        run_ends.resize(symbol_count + 1, 0);
        for (end, &merged) in (1..).zip(&self.merged_ids) {
            run_ends[run_count] = end;
            run_count += usize::from(merged == RUN_END);
        }

        let mut short_runs = std::mem::take(&mut self.short_runs);
        let mut long_runs = std::mem::take(&mut self.long_runs);
        let mut start = 0;
        let mut short_count = 0;
        short_runs.resize(run_count, Run::default());
        for &end in &run_ends[..run_count] {
            let length = (end - start) as usize;
            let live_mask = u64::MAX >> MAX_RUN_LENGTH.saturating_sub(length);
            let run = Run { live_mask, start, best_offset: 0 };
            if length > MAX_RUN_LENGTH || dropout.is_some() {
                let range = start as usize..end as usize;
                self.merge_with_heap(table, range, dropout.as_deref_mut(), job)?;
            } else if length > LANES {
                long_runs.push(run);
            } else {
                short_runs[short_count] = run;
                short_count += usize::from(length > 1);
            }
            start = end;
        }
        short_runs.truncate(short_count);

        table.prefetch_filter(symbol_count);
        dispatch!(level(), simd => {
            self.merge_in_rounds::<_, 1>(simd, table, &mut short_runs);
            self.merge_in_rounds::<_, { MAX_RUN_LENGTH / LANES }>(simd, table, &mut long_runs);
        });
        self.ids.truncate(symbol_count);
        self.run_ends = run_ends;
        self.short_runs = short_runs;
        self.long_runs = long_runs;
        Ok(())
    }

    /// Merges and drains `runs`, each of which has at most `VECTORS * LANES` symbols.
    #[inline(always)]
    fn merge_in_rounds<S: Simd, const VECTORS: usize>(
        &mut self,
        simd: S,
        table: &PairTable,
        runs: &mut Vec<Run>,
    ) {
        let ids = &mut self.ids[..];
        let merged_ids = &mut self.merged_ids[..];
        let ranks = &mut self.ranks[..];
        self.queries.resize(self.queries.len().max(2 * runs.len()), PairQuery::default());
        let queries = &mut self.queries[..];
        let no_ranks = u32x16::splat(simd, NONE);
        while !runs.is_empty() {
            // Find the leftmost pair of lowest rank in each run, and drop the runs that have none.
            let mut active_count = 0;
            for run_index in 0..runs.len() {
                let run = runs[run_index];
                let window = &ranks[run.start as usize..][..LANES * VECTORS];
                let mut vectors = [no_ranks; VECTORS];
                let mut min_ranks = no_ranks;
                for (vector_index, vector) in vectors.iter_mut().enumerate() {
                    let offset = LANES * vector_index;
                    let is_live = mask32x16::from_bitmask(simd, run.live_mask >> offset);
                    let vector_ranks = u32x16::from_slice(simd, &window[offset..][..LANES]);
                    *vector = is_live.select(vector_ranks, no_ranks);
                    min_ranks = min_ranks.min(*vector);
                }
                let min_rank = min_ranks.reduce_min();
                let mut min_mask = 0;
                for (vector_index, vector) in vectors.iter().enumerate() {
                    min_mask |= vector.simd_eq(min_rank).to_bitmask() << (LANES * vector_index);
                }
                runs[active_count] = Run { best_offset: min_mask.trailing_zeros(), ..run };
                active_count += usize::from(min_rank != NONE);
            }
            runs.truncate(active_count);

            // Apply each run's merge, and queue lookups of the two pairs that it creates. With few
            // runs, nothing else hides the latency of the filter, so buckets are prefetched at once.
            let prefetch_early = runs.len() < 16;
            let mut query_count = 0;
            for run in runs.iter_mut() {
                let start = run.start as usize;
                let best_offset = run.best_offset as usize % MAX_RUN_LENGTH;
                let before_left = run.live_mask & ((1 << best_offset) - 1);
                let after_left = run.live_mask & (!1 << best_offset);
                let after_right = after_left & after_left.wrapping_sub(1);
                run.live_mask ^= after_left ^ after_right;
                let left = start + best_offset;
                let right = start + after_left.trailing_zeros() as usize;
                // The new hole at `right` substitutes for a missing neighbor, as it has no merges.
                let previous = select_unpredictable(
                    before_left == 0,
                    right,
                    start + (before_left | 1).ilog2() as usize,
                );
                let next = select_unpredictable(
                    after_right == 0,
                    right,
                    start + after_right.trailing_zeros() as usize,
                );
                let id = merged_ids[left];
                ids[left] = id;
                ids[right] = NONE;
                let new_pairs = [(previous, ids[previous], id), (left, id, ids[next])];
                for (index, first_id, second_id) in new_pairs {
                    let (probe, may_exist) = table.probe(first_id, second_id);
                    if prefetch_early {
                        table.prefetch(probe);
                    }
                    ranks[index] = NONE;
                    queries[query_count] = PairQuery { probe, index: index as u32 };
                    query_count += usize::from(may_exist);
                }
            }

            for query in &queries[..query_count] {
                table.prefetch(query.probe);
            }
            for query in &queries[..query_count] {
                let index = query.index as usize;
                (_, [merged_ids[index], ranks[index]]) = table.find(query.probe);
            }
        }
    }

    /// Merges the symbols in `run`. A heap entry is stale if the rank at its index has changed.
    fn merge_with_heap(
        &mut self,
        table: &PairTable,
        run: Range<usize>,
        mut dropout: Option<&mut Dropout>,
        job: Option<&Job>,
    ) -> Result<()> {
        let ids = &mut self.ids[run.clone()];
        let merged_ids = &mut self.merged_ids[run.clone()];
        let ranks = &mut self.ranks[run];
        let mut links: Vec<_> = (0..ids.len() as u32)
            .map(|index| Link { previous: index.wrapping_sub(1), next: index + 1 })
            .collect();
        let make_entry = |rank: u32, index: usize| {
            (rank != NONE).then_some(Reverse(u64::from(rank) << 32 | index as u64))
        };
        let mut heap: BinaryHeap<_> =
            ranks.iter().enumerate().filter_map(|(index, &rank)| make_entry(rank, index)).collect();
        let mut skipped_entries = Vec::new();
        let mut step_count = 0u64;
        while let Some(entry @ Reverse(key)) = heap.pop() {
            step_count += 1;
            if let Some(job) = job.filter(|_| step_count.is_multiple_of(1 << 14)) {
                job.check_cancelled()?;
            }
            let left = key as u32 as usize;
            if make_entry(ranks[left], left) != Some(entry) {
                continue;
            }
            if dropout.as_mut().is_some_and(|dropout| dropout.should_skip()) {
                skipped_entries.push(entry);
                continue;
            }
            heap.extend(skipped_entries.drain(..));
            let previous = links[left].previous as usize;
            let right = links[left].next as usize;
            ids[left] = merged_ids[left];
            ids[right] = NONE;
            ranks[right] = NONE;
            links[left].next = links[right].next;
            let next = links[left].next as usize;
            if let Some(link) = links.get_mut(next) {
                link.previous = left as u32;
            }
            for (first, second) in [(previous, left), (left, next)] {
                if first < ids.len() {
                    let second_id = ids.get(second).copied().unwrap_or(NONE);
                    [merged_ids[first], ranks[first]] = table.get(ids[first], second_id);
                    heap.extend(make_entry(ranks[first], first));
                }
            }
        }
        Ok(())
    }
}
