//! Converts counts to probabilities, as in Heafield et al. (2013): links the suffixes, estimates
//! the discounts, and then interpolates one order at a time from the unigrams up.
//!
//! Every pass is linear in the number of n-grams. The rows keep their slots, so each level of the
//! trie of counts is replaced by the same level of the model.

use std::borrow::Cow;
use std::ops::Range;

use super::join::{PartitionedTable, join_blocks};
use super::smoothing::{CountHistogram, CountPair, Estimator, OrderSmoother, Smoothing};
use super::suffix_links::{MemoryLimits, SuffixLinks, link_suffixes, partition_level};
use crate::collections::{Array, ArrayWriter};
use crate::math::simd::log10_in_place;
use crate::ngram::count::NgramCounts;
use crate::ngram::model::{BackoffModel, MODEL_TOP_STRIDE, Provenance, get_log10_probability};
use crate::ngram::trie::{
    BlockRows, ContextBlock, END_CELL, STRIDE, Trie, TrieLevel, filter_trie, is_gap,
    split_into_blocks,
};
use crate::ngram::vocabulary::{MARKERS, START, build_vocabulary};
use crate::runtime::{chunk_ranges, map_ordered, prefetch};
use crate::{Job, Result};

const PREFETCH_DISTANCE: usize = 48;

/// Estimates a model. `counts` is consumed so that, unless it is shared, each order is freed as
/// soon as it has been used.
pub fn estimate_model(
    counts: NgramCounts,
    estimator: &Estimator,
    job: &Job,
) -> Result<BackoffModel> {
    let NgramCounts { mut trie, preprocessor } = counts;
    let limits = choose_memory_limits(&trie, job);
    let higher_order_slots = trie.levels[1..].iter().map(TrieLevel::slot_count).sum::<usize>();
    job.start_stage("estimating", 2 * higher_order_slots, "n-grams");

    let mut blocks = vec![Vec::new()];
    for pair in trie.levels.windows(2) {
        blocks.push(split_into_blocks(&pair[0], &pair[1], 1 << 14, job)?);
    }
    let links = link_suffixes(&trie, &blocks, limits, job)?;
    let smoothing = estimator.smoothing;
    let histograms = (0..trie.order())
        .map(|depth| compute_histogram(&trie, depth, &links[depth], smoothing, job))
        .collect::<Result<Vec<_>>>()?;
    let discounts = smoothing.choose_discounts(&histograms, job);

    let unigram_counts = read_unigram_counts(&trie.levels[0], &links[0], smoothing)?;
    let unigram_threshold = estimator.get_prune_threshold(0);
    let is_kept = |counts: &&CountPair| counts.raw == 0 || counts.raw > unigram_threshold;
    let word_count = unigram_counts.iter().filter(is_kept).count() - 1;
    let top_depth = trie.order() - 1;
    let make_smoother = |depth| OrderSmoother {
        smoothing,
        discounts: discounts[depth],
        prune_threshold: estimator.get_prune_threshold(depth),
        orders_above: top_depth - depth,
        word_count,
    };
    let mut probabilities = vec![(word_count as f32).recip(); unigram_counts.len()];
    make_smoother(0).smooth_context(&unigram_counts, false, &mut probabilities);
    probabilities[START as usize] = 1.0;
    drop(unigram_counts);

    if top_depth == 0 {
        let keys = (0..probabilities.len() as u32).map(|word| word << 1);
        let cells = make_top_rows(keys, probabilities.clone()).into();
        trie.levels[0] = TrieLevel { cells, stride: MODEL_TOP_STRIDE, ..trie.levels[0] };
    }
    let mut probabilities = Array::from(probabilities);
    for (depth, links) in links.into_iter().enumerate().skip(1) {
        let partitions = partition_level(&trie, &blocks, depth - 1, size_of::<f32>(), limits);
        let interpolator = OrderInterpolator {
            trie: &trie,
            depth,
            links,
            smoother: make_smoother(depth),
            lower_probabilities: &probabilities,
        };
        let InterpolatedCells { parents, children } =
            interpolator.interpolate_order(&blocks[depth], &partitions, limits, job)?;
        trie.levels[depth - 1].cells = parents;
        if depth == top_depth {
            trie.levels[depth] =
                TrieLevel { cells: children, stride: MODEL_TOP_STRIDE, ..trie.levels[depth] };
        } else {
            probabilities = children.view(0..children.len()).expect("floats are as wide as cells");
        }
    }
    drop(probabilities);

    if estimator.get_prune_threshold(top_depth) > 0 {
        trie = remove_pruned_ngrams(&trie, job)?;
    }
    let provenance = Provenance {
        estimator: Some(estimator.clone()),
        discounts,
        has_suffixes: true,
        ..Provenance::default()
    };
    Ok(BackoffModel::new(trie, preprocessor, provenance))
}

fn choose_memory_limits(trie: &Trie, job: &Job) -> MemoryLimits {
    let resident_bytes = trie.resident_bytes() + trie.vocabulary.resident_bytes();
    let free_bytes = job.memory_budget().saturating_sub(resident_bytes);
    if 2 * trie.row_bytes() < free_bytes {
        MemoryLimits { array_bytes: usize::MAX, table_bytes: usize::MAX }
    } else {
        MemoryLimits { array_bytes: 0, table_bytes: free_bytes / 3 * 2 }
    }
}

/// Returns the counts of `slots` in `level`, whose suffix links are `links`.
fn read_counts(
    level: &TrieLevel,
    links: &SuffixLinks,
    slots: Range<usize>,
    smoothing: Smoothing,
) -> Result<Vec<CountPair>> {
    let cells = level.read_rows(slots.clone())?;
    Ok(smoothing.compute_counts(&cells, level.stride, &read_continuation_counts(links, slots)?))
}

/// Returns the continuation counts of `slots`, or an empty slice for the top order.
fn read_continuation_counts(links: &SuffixLinks, slots: Range<usize>) -> Result<Cow<'_, [u32]>> {
    let counts = &links.continuation_counts;
    counts.read(if counts.is_empty() { 0..0 } else { slots })
}

fn read_unigram_counts(
    unigrams: &TrieLevel,
    links: &SuffixLinks,
    smoothing: Smoothing,
) -> Result<Vec<CountPair>> {
    let mut counts = read_counts(unigrams, links, 0..unigrams.slot_count(), smoothing)?;
    // A raw count of 0 exempts the markers from pruning.
    for marker in &mut counts[..MARKERS.len()] {
        marker.raw = 0;
    }
    counts[START as usize] = CountPair::default();
    Ok(counts)
}

fn compute_histogram(
    trie: &Trie,
    depth: usize,
    links: &SuffixLinks,
    smoothing: Smoothing,
    job: &Job,
) -> Result<CountHistogram> {
    let level = &trie.levels[depth];
    let parts = map_ordered(job, chunk_ranges(0..level.slot_count(), 1 << 15), |slots| {
        let mut counts = read_counts(level, links, slots.clone(), smoothing)?;
        if depth == 0 && slots.start == 0 {
            counts[START as usize] = CountPair::default();
        }
        // Six 10-bit counters are packed into one register.
        let mut histogram = CountHistogram::default();
        for counts in counts.chunks(1023) {
            let packed: u64 = counts.iter().map(|counts| 1 << (10 * counts.adjusted.min(5))).sum();
            histogram =
                std::array::from_fn(|count| histogram[count] + (packed >> (10 * count) & 1023));
        }
        Ok(histogram)
    })?;
    Ok(std::array::from_fn(|count| parts.iter().map(|part| part[count]).sum()))
}

/// Returns the cells of rows of the top order.
fn make_top_rows(keys: impl Iterator<Item = u32>, mut probabilities: Vec<f32>) -> Vec<u32> {
    log10_in_place(&mut probabilities);
    keys.zip(probabilities)
        .map(|(key, log10)| [key, log10.to_bits()])
        .collect::<Vec<_>>()
        .into_flattened()
}

/// Returns `trie` without the n-grams and the words whose probability is NaN.
fn remove_pruned_ngrams(trie: &Trie, job: &Job) -> Result<Trie> {
    let is_kept = |value: u64| !get_log10_probability(value).is_nan();
    let unigrams = trie.levels[0].read_rows(0..trie.levels[0].slot_count())?;
    let rows = unigrams.chunks_exact(trie.levels[0].stride).zip(trie.vocabulary.words());
    let kept_words = rows.filter(|(row, _)| is_kept(row[1].into())).map(|(_, word)| word);
    filter_trie(trie, &build_vocabulary(kept_words, job)?, |node| is_kept(node.value), job)
}

/// The output of interpolating one order or one block.
struct InterpolatedCells<Cells> {
    /// The finished rows of the previous order.
    parents: Cells,
    /// The finished rows of the top order, or else the bits of each slot's probability.
    children: Cells,
}

/// Computes the probabilities of one order, and the back-off weights of the previous order.
struct OrderInterpolator<'a> {
    trie: &'a Trie,
    depth: usize,
    links: SuffixLinks,
    smoother: OrderSmoother,
    /// The probability of each slot of the previous order.
    lower_probabilities: &'a Array<f32>,
}

impl OrderInterpolator<'_> {
    fn interpolate_order(
        self,
        blocks: &[ContextBlock],
        partitions: &[Range<usize>],
        limits: MemoryLimits,
        job: &Job,
    ) -> Result<InterpolatedCells<Array<u32>>> {
        let mut parents = ArrayWriter::new(job, limits.array_bytes);
        let mut children = ArrayWriter::new(job, limits.array_bytes);
        let mut table = ProbabilityTable {
            probabilities: self.lower_probabilities,
            partition: Cow::default(),
            first_slot: 0,
        };
        let make_queries = |block: &ContextBlock| {
            Ok(self.links.suffix_slots.read(block.children.clone())?.into_owned())
        };
        let interpolate = |block: &ContextBlock, suffix_probability_bits| {
            job.advance(block.children.len());
            self.interpolate_block(block, bytemuck::cast_vec(suffix_probability_bits))
        };
        join_blocks(job, &mut table, partitions, blocks, make_queries, interpolate, |cells| {
            parents.extend(&cells.parents)?;
            children.extend(&cells.children)
        })?;
        Ok(InterpolatedCells { parents: parents.finish()?, children: children.finish()? })
    }

    /// `probabilities` holds the probability of the suffix of each child in `block`.
    fn interpolate_block(
        &self,
        block: &ContextBlock,
        mut probabilities: Vec<f32>,
    ) -> Result<InterpolatedCells<Vec<u32>>> {
        let levels = &self.trie.levels;
        let rows = BlockRows::read(&levels[self.depth - 1], &levels[self.depth], block)?;
        let smoothing = self.smoother.smoothing;
        let continuation_counts = read_continuation_counts(&self.links, block.children.clone())?;
        let counts =
            smoothing.compute_counts(&rows.children, rows.child_stride, &continuation_counts);
        let distinguishes_sentence_start =
            matches!(smoothing, Smoothing::AddK { .. } | Smoothing::StupidBackoff { .. });
        // No word precedes an n-gram that begins with `<s>`.
        let has_no_left_word =
            |child: usize| continuation_counts.get(child).is_none_or(|&count| count == 0);
        let backoffs = rows.child_ranges().map(|range| {
            let starts_sentence =
                distinguishes_sentence_start && range.clone().all(has_no_left_word);
            let counts = &counts[range.clone()];
            self.smoother.smooth_context(counts, starts_sentence, &mut probabilities[range])
        });
        let mut backoffs: Vec<f32> = backoffs.collect();
        let mut parent_probabilities =
            self.lower_probabilities.read(block.parents.clone())?.into_owned();
        log10_in_place(&mut backoffs);
        log10_in_place(&mut parent_probabilities);
        let count_rows = rows.parents.as_chunks::<STRIDE>().0.iter();
        let model_rows = count_rows.zip(parent_probabilities).zip(backoffs).map(
            |((row, probability), backoff)| {
                let probability_bits = if is_gap(row[0]) { 0 } else { probability.to_bits() };
                [row[0], probability_bits, backoff.to_bits(), row[END_CELL]]
            },
        );
        let children = if self.smoother.orders_above == 0 {
            make_top_rows(rows.child_keys(), probabilities)
        } else {
            bytemuck::cast_vec(probabilities)
        };
        Ok(InterpolatedCells { parents: model_rows.collect::<Vec<_>>().into_flattened(), children })
    }
}

/// Resolves a slot to the bits of its probability, or to 0 if the slot is `MISSING`.
struct ProbabilityTable<'a> {
    probabilities: &'a Array<f32>,
    partition: Cow<'a, [f32]>,
    first_slot: usize,
}

impl PartitionedTable for ProbabilityTable<'_> {
    type Item = u32;

    fn get_query_row(slot: &u32) -> usize {
        *slot as usize
    }

    fn load_partition(&mut self, partition: Range<usize>) -> Result<()> {
        self.first_slot = partition.start;
        self.partition = self.probabilities.read(partition)?;
        Ok(())
    }

    fn resolve_queries(&self, items: &mut [u32]) {
        let values = &*self.partition;
        let first_slot = self.first_slot;
        for index in 0..items.len() {
            let upcoming = items.get(index + PREFETCH_DISTANCE);
            prefetch(
                values,
                upcoming.map_or(0, |&slot| (slot as usize - first_slot).min(values.len())),
            );
            items[index] =
                values.get(items[index] as usize - first_slot).map_or(0, |value| value.to_bits());
        }
    }

    fn unload_partition(&mut self) -> Result<()> {
        self.partition = Cow::default();
        Ok(())
    }
}
