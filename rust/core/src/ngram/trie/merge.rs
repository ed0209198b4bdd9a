//! The union of tries and the subset of a trie. Both are one depth-first pass over their inputs.

use super::builder::TrieBuilder;
use super::levels::{MAX_ORDER, Trie};
use super::walk::{TrieNode, TrieWalker};
use crate::collections::Vocabulary;
use crate::ngram::vocabulary::{build_vocabulary, map_to_ids};
use crate::{Job, Result};

/// The number of n-grams between two progress reports and cancellation checks.
const POLL_INTERVAL: usize = 1 << 16;

/// Whether a trie of `output_bytes` should be built on disk while `resident_bytes` are in use.
fn needs_disk(output_bytes: usize, resident_bytes: usize, job: &Job) -> bool {
    output_bytes + resident_bytes > job.memory_budget() / 2
}

/// Returns a trie of every n-gram in `tries`, with the sum of its values.
pub fn merge_tries(tries: &[&Trie], top_stride: usize, job: &Job) -> Result<Trie> {
    let first = &tries[0].vocabulary;
    let vocabulary = if tries.iter().all(|trie| trie.vocabulary.words().eq(first.words())) {
        first.clone()
    } else {
        build_vocabulary(tries.iter().flat_map(|trie| trie.vocabulary.words()), job)?
    };
    let order = tries.iter().map(|trie| trie.order()).max().unwrap_or(1);
    let output_bytes = tries.iter().map(|trie| trie.row_bytes()).sum();
    let resident_bytes = tries.iter().map(|trie| trie.resident_bytes()).sum();
    let on_disk = needs_disk(output_bytes, resident_bytes, job);
    let mut builder = TrieBuilder::new(&vocabulary, order, top_stride, on_disk, job);
    job.start_stage(
        "merging",
        tries.iter().map(|trie| trie.ngram_count()).sum::<usize>(),
        "n-grams",
    );

    let mut inputs: Vec<_> = tries.iter().map(|trie| MergeInput::new(trie, &vocabulary)).collect();
    let mut keys = inputs.iter_mut().map(MergeInput::next_key).collect::<Result<Vec<_>>>()?;
    let mut unreported_count = 0;
    while let Some(min_key) = keys.iter().copied().min().filter(|&key| key != MergeInput::END_KEY) {
        let mut sum = 0u64;
        for (key, input) in keys.iter_mut().zip(&mut inputs).filter(|(key, _)| **key == min_key) {
            sum = sum.saturating_add(input.value);
            *key = input.next_key()?;
            unreported_count += 1;
        }
        builder.push(MAX_ORDER - (min_key >> 32) as usize, min_key as u32, sum)?;
        if unreported_count >= POLL_INTERVAL {
            job.advance(std::mem::take(&mut unreported_count));
            job.check_cancelled()?;
        }
    }
    builder.finish()
}

struct MergeInput<'a> {
    walker: TrieWalker<'a>,
    /// The id in the merged vocabulary of each word, or `None` if the ids are unchanged.
    merged_ids: Option<Vec<u32>>,
    /// The value of the current n-gram.
    value: u64,
}

impl<'a> MergeInput<'a> {
    /// The sort key of an exhausted input.
    const END_KEY: u64 = u64::MAX;

    fn new(trie: &'a Trie, vocabulary: &Vocabulary) -> Self {
        let merged_ids = (trie.vocabulary.word_count() != vocabulary.word_count())
            .then(|| map_to_ids(trie.vocabulary.words(), vocabulary));
        Self { walker: TrieWalker::new(trie, trie.order()), merged_ids, value: 0 }
    }

    /// Moves to the next n-gram and returns its sort key. The context of every input's n-gram is on
    /// the path that was written last, so the deepest n-gram is first, and then the smallest word.
    #[inline(always)]
    fn next_key(&mut self) -> Result<u64> {
        let Some(node) = self.walker.next_node()? else { return Ok(Self::END_KEY) };
        self.value = node.value;
        let word = self.merged_ids.as_ref().map_or(node.word, |ids| ids[node.word as usize]);
        Ok(((MAX_ORDER - node.depth) as u64) << 32 | u64::from(word))
    }
}

/// Returns a trie of the n-grams for which `is_kept` accepts the n-gram and all its prefixes.
/// `vocabulary` is a subset of the vocabulary of `trie`.
pub fn filter_trie(
    trie: &Trie,
    vocabulary: &Vocabulary,
    is_kept: impl Fn(&TrieNode) -> bool,
    job: &Job,
) -> Result<Trie> {
    let new_ids = map_to_ids(trie.vocabulary.words(), vocabulary);
    let on_disk = needs_disk(trie.row_bytes(), trie.resident_bytes(), job);
    let top_stride = trie.levels[trie.order() - 1].stride;
    let mut builder = TrieBuilder::new(vocabulary, trie.order(), top_stride, on_disk, job);
    job.start_stage("pruning", trie.ngram_count(), "n-grams");
    let mut walker = TrieWalker::new(trie, trie.order());
    // The length of the longest prefix of the current path that is kept.
    let mut kept_length = 0;
    let mut unreported_count = 0;
    while let Some(node) = walker.next_node()? {
        if node.depth <= kept_length {
            kept_length = node.depth;
            if is_kept(&node) {
                builder.push(node.depth, new_ids[node.word as usize], node.value)?;
                kept_length += 1;
            }
        }
        unreported_count += 1;
        if unreported_count == POLL_INTERVAL {
            job.advance(std::mem::take(&mut unreported_count));
            job.check_cancelled()?;
        }
    }
    builder.finish()
}
