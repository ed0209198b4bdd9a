//! Approximates a linear mixture by one back-off model.
//!
//! Every n-gram of any component gets its exact mixed probability. The back-off weights are then
//! set so that each context sums to 1, which approximates the mixture for all other n-grams.

use super::prune::recompute_backoffs;
use crate::ngram::model::{BackoffModel, MODEL_TOP_STRIDE, PROBABILITY_CELL, Provenance, exp10};
use crate::ngram::score::score_ngrams;
use crate::ngram::trie::{NgramBlock, for_each_ngram_block, merge_tries};
use crate::ngram::vocabulary::{START, UNKNOWN, map_to_ids};
use crate::{Job, Result};

/// Mixes `models`, which have the same preprocessor, with `weights`, which sum to 1. A model
/// contributes 0 to a word that is only in the vocabularies of other models.
pub fn mix_models(models: &[&BackoffModel], weights: &[f64], job: &Job) -> Result<BackoffModel> {
    models.iter().try_for_each(|model| model.check_normalized())?;
    let tries: Vec<_> = models.iter().map(|model| &model.trie).collect();
    let mut trie = merge_tries(&tries, MODEL_TOP_STRIDE, job)?;
    // For each model, this maps the ids of the merged vocabulary to the model's ids.
    let id_maps: Vec<_> = models
        .iter()
        .map(|model| map_to_ids(trie.vocabulary.words(), model.vocabulary()))
        .collect();
    let mix_block = |block: NgramBlock| {
        let mut sums = vec![0.0; block.entries.len()];
        for ((model, weight), ids) in models.iter().zip(weights).zip(&id_maps) {
            let words: Vec<u32> = block.words.iter().map(|&word| ids[word as usize]).collect();
            let scores = score_ngrams(&model.trie, words.chunks_exact(block.order));
            for ((sum, ngram), scores) in sums.iter_mut().zip(block.ngrams()).zip(scores.rows()) {
                let word = ngram[block.order - 1];
                if word == UNKNOWN || ids[word as usize] != UNKNOWN {
                    *sum += weight * exp10(scores[block.order - 1]);
                }
            }
        }
        Ok((block.entries, sums))
    };
    job.start_stage("mixing", trie.ngram_count(), "n-grams");
    for depth in 0..trie.order() {
        let mut cells = trie.levels[depth].cells.to_vec();
        let stride = trie.levels[depth].stride;
        for_each_ngram_block(&trie, depth + 1, job, mix_block, |(entries, sums)| {
            for (entry, sum) in entries.iter().zip(sums) {
                let sum = if depth == 0 && entry.slot == START { 1.0 } else { sum.min(1.0) };
                cells[entry.slot as usize * stride + PROBABILITY_CELL] =
                    (sum.log10() as f32).to_bits();
            }
            Ok(())
        })?;
        trie.levels[depth].cells = cells.into();
    }
    recompute_backoffs(&mut trie, job)?;
    let provenance = Provenance {
        has_suffixes: models.iter().all(|model| model.provenance.has_suffixes),
        mixture_weights: weights.to_vec(),
        ..Provenance::default()
    };
    Ok(BackoffModel::new(trie, models[0].preprocessor.clone(), provenance))
}
