//! Entropy pruning (Stolcke 1998), and the recomputation of back-off weights that makes every
//! context of a modified model sum to 1. Both need a constant number of passes over each order.

use crate::ngram::model::{BACKOFF_CELL, BackoffModel, Provenance, exp10, get_log10_probability};
use crate::ngram::score::score_ngrams;
use crate::ngram::trie::{NgramBlock, NgramEntry, STRIDE, Trie, filter_trie, for_each_ngram_block};
use crate::ngram::vocabulary::{END, START};
use crate::{Job, Result};

/// A smaller probability mass is within the rounding error of 32-bit logarithms.
const MIN_MASS: f64 = 1e-9;

struct ScoredNgram {
    entry: NgramEntry,
    probability: f64,
    /// The probability of the last word after the context without its first word.
    lower_probability: f64,
}

/// The probability mass of the words that are not children of a context. The context's back-off
/// weight is `mass / lower_mass`.
struct UnlistedMass {
    /// After the context.
    mass: f64,
    /// After the context without its first word.
    lower_mass: f64,
}

impl UnlistedMass {
    fn from_siblings(siblings: &[ScoredNgram]) -> Self {
        let complement = |listed_mass: f64| (1.0 - listed_mass).max(MIN_MASS);
        Self {
            mass: complement(siblings.iter().map(|ngram| ngram.probability).sum()),
            lower_mass: complement(siblings.iter().map(|ngram| ngram.lower_probability).sum()),
        }
    }
}

fn score_block(trie: &Trie, block: &NgramBlock) -> Vec<ScoredNgram> {
    let suffix_scores = score_ngrams(trie, block.ngrams().map(|ngram| &ngram[1..]));
    let make_ngram = |(&entry, scores): (&NgramEntry, &[f32])| ScoredNgram {
        entry,
        probability: exp10(get_log10_probability(entry.value)),
        lower_probability: exp10(scores[scores.len() - 1]),
    };
    block.entries.iter().zip(suffix_scores.rows()).map(make_ngram).collect()
}

fn group_by_context(ngrams: &[ScoredNgram]) -> impl Iterator<Item = &[ScoredNgram]> {
    ngrams.chunk_by(|left, right| left.entry.parent == right.entry.parent)
}

fn count_higher_order_ngrams(trie: &Trie) -> usize {
    trie.sizes()[1..].iter().sum::<u64>() as usize
}

/// Sets every back-off weight of `trie` from its probabilities.
pub fn recompute_backoffs(trie: &mut Trie, job: &Job) -> Result<()> {
    job.start_stage("normalizing", count_higher_order_ngrams(trie), "n-grams");
    for order in 2..=trie.order() {
        let mut cells = trie.levels[order - 2].cells.to_vec();
        cells.as_chunks_mut::<STRIDE>().0.iter_mut().for_each(|row| row[BACKOFF_CELL] = 0);
        let compute_backoffs = |block: NgramBlock| {
            let compute_backoff = |siblings: &[ScoredNgram]| {
                let UnlistedMass { mass, lower_mass } = UnlistedMass::from_siblings(siblings);
                (siblings[0].entry.parent as usize, (mass / lower_mass).log10() as f32)
            };
            let ngrams = score_block(trie, &block);
            Ok(group_by_context(&ngrams).map(compute_backoff).collect::<Vec<_>>())
        };
        for_each_ngram_block(trie, order, job, compute_backoffs, |backoffs| {
            for (slot, backoff) in backoffs {
                cells[slot * STRIDE + BACKOFF_CELL] = backoff.to_bits();
            }
            Ok(())
        })?;
        trie.levels[order - 2].cells = cells.into();
    }
    Ok(())
}

/// Returns, for each n-gram of `block`, the relative increase in perplexity if only it is removed.
fn compute_removal_costs(trie: &Trie, block: &NgramBlock) -> Vec<f64> {
    let ngrams = score_block(trie, block);
    let mut siblings_end = 0;
    let contexts = group_by_context(&ngrams).map(|siblings| {
        siblings_end += siblings.len();
        &block.words[(siblings_end - 1) * block.order..][..block.order - 1]
    });
    let contexts: Vec<_> = contexts.collect();
    let context_scores = score_ngrams(trie, contexts.iter().copied().chain([&[END][..]]));
    // `<s>` occurs as often as `</s>`, so it gets the unigram probability of `</s>`.
    let start_score = context_scores.row(contexts.len())[0];
    let mut costs = Vec::with_capacity(ngrams.len());
    for ((siblings, context), scores) in
        group_by_context(&ngrams).zip(contexts).zip(context_scores.rows())
    {
        let first_score = if context[0] == START { start_score } else { scores[0] };
        let context_probability = exp10(first_score + scores[1..].iter().sum::<f32>());
        let UnlistedMass { mass, lower_mass } = UnlistedMass::from_siblings(siblings);
        costs.extend(siblings.iter().map(
            |&ScoredNgram { probability, lower_probability, .. }| {
                let new_backoff = (mass + probability) / (lower_mass + lower_probability);
                let log_likelihood_change = probability
                    * (lower_probability * new_backoff / probability).ln()
                    + mass * (new_backoff * lower_mass / mass).ln();
                (-context_probability * log_likelihood_change).exp_m1()
            },
        ));
    }
    costs
}

impl BackoffModel {
    /// Drops each n-gram whose removal increases the model's perplexity on its own distribution by
    /// a fraction below `threshold`. Unigrams are kept, and so are the context and the suffix of
    /// every n-gram that is kept.
    pub fn prune(&self, threshold: f64, job: &Job) -> Result<Self> {
        self.check_normalized()?;
        let trie = &self.trie;
        job.start_stage("ranking", count_higher_order_ngrams(trie), "n-grams");
        let mut is_kept: Vec<_> =
            trie.levels.iter().map(|level| vec![false; level.slot_count()]).collect();
        for order in (2..=trie.order()).rev() {
            let is_required = is_kept[order - 1].clone();
            let select_ngrams = |block: NgramBlock| {
                let costs = compute_removal_costs(trie, &block);
                let selected =
                    block.ngrams().zip(&block.entries).zip(costs).filter(|((_, entry), cost)| {
                        is_required[entry.slot as usize] || *cost >= threshold
                    });
                let (suffixes, entries): (Vec<_>, Vec<NgramEntry>) =
                    selected.map(|((ngram, entry), _)| (&ngram[1..], *entry)).unzip();
                Ok((entries, trie.find_slots(order - 1, suffixes.iter().copied())))
            };
            for_each_ngram_block(trie, order, job, select_ngrams, |(entries, suffix_slots)| {
                for (entry, suffix_slot) in entries.iter().zip(suffix_slots) {
                    is_kept[order - 1][entry.slot as usize] = true;
                    is_kept[order - 2][entry.parent as usize] = true;
                    if let Some(is_kept) = is_kept[order - 2].get_mut(suffix_slot as usize) {
                        *is_kept = true;
                    }
                }
                Ok(())
            })?;
        }
        let mut trie = filter_trie(
            trie,
            &trie.vocabulary,
            |node| node.depth == 0 || is_kept[node.depth][node.slot as usize],
            job,
        )?;
        recompute_backoffs(&mut trie, job)?;
        let provenance =
            Provenance { entropy_threshold: Some(threshold), ..self.provenance.clone() };
        Ok(Self::new(trie, self.preprocessor.clone(), provenance))
    }
}
