//! Reads the n-grams of a forward trie in the form that both binary layouts need: each n-gram with
//! a link to its suffix, and with its values in the conventions of `KenLM`.

use std::collections::BTreeSet;

use super::encoding::NO_EXTENSION;
use crate::ngram::model::{
    BackoffModel, MODEL_TOP_STRIDE, get_log10_backoff, get_log10_probability,
};
use crate::ngram::score::score_ngrams;
use crate::ngram::trie::{
    MISSING, NgramBlock, Trie, TrieBuilder, TrieWalker, corrupt_trie, for_each_ngram_block,
};
use crate::{Error, Job, Result};

/// The value that represents the logarithm of 0, as in ARPA.
const LOG10_ZERO: f32 = -99.0;

#[derive(Clone, Copy)]
pub struct LinkedNgram {
    pub slot: u32,
    /// The slot of the n-gram without its first word, or 0 for a unigram.
    pub suffix: u32,
    pub first_word: u32,
    pub log10_probability: f32,
    pub log10_backoff: f32,
}

pub struct LinkedBlock {
    block: NgramBlock,
    pub ngrams: Vec<LinkedNgram>,
}

impl LinkedBlock {
    fn new(trie: &Trie, block: NgramBlock) -> Result<Self> {
        let depth = block.order - 1;
        let is_top = block.order == trie.order();
        let suffixes =
            if depth > 0 { block.find_suffix_slots(trie) } else { vec![0; block.entries.len()] };
        let lower_slot_count = trie.levels[depth.saturating_sub(1)].slot_count();
        if suffixes.iter().any(|&slot| slot as usize >= lower_slot_count) {
            return Err(corrupt_trie());
        }
        let ngrams =
            block.ngrams().zip(&block.entries).zip(suffixes).map(|((words, entry), suffix)| {
                let children = trie.rows(depth).make_probe(entry.slot, 0);
                let backoff = get_log10_backoff(entry.value);
                let log10_backoff = if is_top || (backoff == 0.0 && children.start == children.end)
                {
                    f32::from_bits(NO_EXTENSION)
                } else {
                    // Adding 0.0 turns -0.0, which would mean `NO_EXTENSION`, into 0.0.
                    backoff.max(LOG10_ZERO) + 0.0
                };
                let log10 = get_log10_probability(entry.value);
                LinkedNgram {
                    slot: entry.slot,
                    suffix,
                    first_word: words[0],
                    log10_probability: if log10.is_finite() { log10.min(0.0) } else { LOG10_ZERO },
                    log10_backoff,
                }
            });
        let ngrams = ngrams.collect();
        Ok(Self { block, ngrams })
    }

    /// Yields the word ids of each n-gram.
    pub fn words(&self) -> impl Iterator<Item = &[u32]> {
        self.block.ngrams()
    }
}

/// Runs `process` in parallel over blocks of the n-grams at `depth`. `sink` gets the results in
/// order, and never for more n-grams than the level declares.
pub fn for_each_linked_block<R: Send>(
    trie: &Trie,
    depth: usize,
    job: &Job,
    process: impl Fn(LinkedBlock) -> Result<R> + Sync,
    mut sink: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let declared_count = trie.levels[depth].ngram_count;
    let mut actual_count = 0;
    let process_block =
        |block: NgramBlock| Ok((block.entries.len(), process(LinkedBlock::new(trie, block)?)?));
    for_each_ngram_block(trie, depth + 1, job, process_block, |(ngram_count, result)| {
        actual_count += ngram_count as u64;
        if actual_count > declared_count { Err(corrupt_trie()) } else { sink(result) }
    })?;
    if actual_count == declared_count { Ok(()) } else { Err(corrupt_trie()) }
}

/// Returns the suffixes, of any length, that `trie` lacks.
fn find_missing_suffixes(trie: &Trie, job: &Job) -> Result<BTreeSet<Vec<u32>>> {
    let mut missing = BTreeSet::new();
    for order in (3..=trie.order()).rev() {
        let search_block = |block: NgramBlock| {
            let ngrams = block.ngrams().zip(block.find_suffix_slots(trie));
            let unlinked = ngrams.filter(|&(_, suffix_slot)| suffix_slot == MISSING);
            Ok(unlinked.map(|(ngram, _)| ngram[1..].to_vec()).collect::<Vec<_>>())
        };
        for_each_ngram_block(trie, order, job, search_block, |suffixes| {
            for suffix in &suffixes {
                let candidates = (0..order - 2).map(|start| &suffix[start..]);
                let is_missing = |ngram: &&[u32]| trie.find_slot(ngram) == MISSING;
                missing.extend(candidates.take_while(is_missing).map(<[u32]>::to_vec));
            }
            Ok(())
        })?;
    }
    Ok(missing)
}

/// Returns the trie of `model` with the suffix of every n-gram. A suffix that was pruned is
/// reinserted with its backed-off probability, so no score changes.
pub fn add_missing_suffixes(model: &BackoffModel, job: &Job) -> Result<Trie> {
    let trie = &model.trie;
    if trie.order() < 2 {
        return Err(Error::invalid("this layout needs an order of 2 or more, but the model has 1"));
    }
    if model.provenance.has_suffixes {
        return Ok(trie.clone());
    }
    let missing = find_missing_suffixes(trie, job)?;
    if missing.is_empty() {
        return Ok(trie.clone());
    }
    let scores = score_ngrams(trie, missing.iter().map(Vec::as_slice));
    // Lexicographic order is depth-first order, so this is a merge of two sorted sequences.
    let mut missing = missing.iter().zip(scores.rows()).peekable();
    let mut builder =
        TrieBuilder::new(&trie.vocabulary, trie.order(), MODEL_TOP_STRIDE, false, job);
    let mut walker = TrieWalker::new(trie, trie.order());
    let mut path = Vec::new();
    loop {
        let node = walker.next_node()?;
        if let Some(node) = node {
            job.check_cancelled()?;
            path.truncate(node.depth);
            path.push(node.word);
        }
        while let Some((ngram, scores)) =
            missing.next_if(|&(ngram, _)| node.is_none() || *ngram < path)
        {
            let depth = ngram.len() - 1;
            builder.push(depth, ngram[depth], scores[depth].to_bits().into())?;
        }
        let Some(node) = node else { return builder.finish() };
        builder.push(node.depth, node.word, node.value)?;
    }
}
