//! A log-linear model with one indicator feature for each n-gram of a corpus, trained by L-BFGS
//! with the exact softmax.
//!
//! The features are nested: where an n-gram's feature is active, so are those of its suffixes. The
//! normalizer of a context therefore differs from that of its suffix only by the words that follow
//! it in the corpus, and one pass costs one step for each n-gram (Wu and Khudanpur 2000). For the
//! same reason, the result is exactly a back-off model.
//!
//! Features are indexed in order of length. Index 0 is the empty n-gram.

use crate::math::lbfgs::{BYTES_PER_WEIGHT, LbfgsOptions, minimize_loss};
use crate::ngram::count::NgramCounts;
use crate::ngram::model::{
    BACKOFF_CELL, BackoffModel, MODEL_TOP_STRIDE, PROBABILITY_CELL, Provenance,
};
use crate::ngram::trie::{NgramBlock, Trie, for_each_ngram_block, merge_tries};
use crate::ngram::vocabulary::START;
use crate::{Error, Job, Parameter, Result, message};

/// The index of the unigram `<s>`, which is never predicted.
const START_FEATURE: usize = 1 + START as usize;
/// The number of features between two cancellation checks.
const POLL_INTERVAL: usize = 1 << 20;

#[derive(Clone, Copy, Default)]
struct NgramFeature {
    /// The index of the n-gram without its last word.
    context: u32,
    /// The index of the n-gram without its first word.
    suffix: u32,
    count: f32,
    /// The number of tokens whose entire history is this n-gram.
    history_count: f32,
}

/// The negative log likelihood. Each vector has one entry for each feature.
struct Objective {
    features: Vec<NgramFeature>,
    /// The exponential of the sum of the weights of the n-gram and of all its suffixes.
    potentials: Vec<f64>,
    /// The softmax denominator of the n-gram as a context.
    normalizers: Vec<f64>,
    /// The sum of `history_count / normalizer` over all histories that end with the n-gram.
    history_masses: Vec<f64>,
    expected_counts: Vec<f64>,
}

impl Objective {
    fn new(features: Vec<NgramFeature>) -> Self {
        let make_column = || vec![1.0; features.len()];
        Self {
            potentials: make_column(),
            normalizers: make_column(),
            history_masses: make_column(),
            expected_counts: make_column(),
            features,
        }
    }

    /// Sets `potentials` and `normalizers` from `weights`.
    fn compute_normalizers(&mut self, weights: &[f32], job: &Job) -> Result<()> {
        let Self { features, potentials, normalizers, .. } = self;
        normalizers.fill(0.0);
        for (index, feature) in features.iter().enumerate().skip(1) {
            let suffix_potential = potentials[feature.suffix as usize];
            potentials[index] = if index == START_FEATURE {
                0.0
            } else {
                suffix_potential * f64::from(weights[index].exp())
            };
            normalizers[feature.context as usize] +=
                potentials[index] - if feature.suffix == 0 { 0.0 } else { suffix_potential };
            if index.is_multiple_of(POLL_INTERVAL) {
                job.check_cancelled()?;
            }
        }
        for (index, feature) in features.iter().enumerate().skip(1) {
            normalizers[index] += normalizers[feature.suffix as usize];
        }
        Ok(())
    }

    /// Returns the loss at `weights`, and writes its `gradient`.
    fn compute_loss(&mut self, weights: &[f32], gradient: &mut [f32], job: &Job) -> Result<f64> {
        self.compute_normalizers(weights, job)?;
        let Self { features, potentials, normalizers, history_masses, expected_counts } = self;
        let mut loss = 0.0;
        history_masses.fill(0.0);
        expected_counts.fill(0.0);
        for (index, feature) in features.iter().enumerate().rev() {
            if feature.history_count > 0.0 {
                loss += f64::from(feature.history_count) * normalizers[index].ln();
                history_masses[index] += f64::from(feature.history_count) / normalizers[index];
            }
            history_masses[feature.suffix as usize] +=
                if index == 0 { 0.0 } else { history_masses[index] };
        }
        for (index, feature) in features.iter().enumerate().skip(1).rev() {
            let mass = history_masses[feature.context as usize];
            let suffix = feature.suffix as usize;
            let expected_count = expected_counts[index] + potentials[index] * mass;
            // In these histories, the last word has this n-gram's potential instead of the
            // suffix's.
            expected_counts[suffix] += expected_count - potentials[suffix] * mass;
            gradient[index] = (expected_count - f64::from(feature.count)) as f32;
            loss -= f64::from(feature.count) * f64::from(weights[index]);
            if index.is_multiple_of(POLL_INTERVAL) {
                job.check_cancelled()?;
            }
        }
        Ok(loss)
    }

    /// Overwrites the values in `trie` with probabilities and back-off weights.
    /// `feature_indices[depth][slot]` is the feature of a row, or 0 for a gap.
    fn write_probabilities(&self, trie: &mut Trie, feature_indices: Vec<Vec<u32>>) {
        let Self { features, potentials, normalizers, .. } = self;
        let order = trie.order();
        for (depth, (level, indices)) in trie.levels.iter_mut().zip(feature_indices).enumerate() {
            let mut cells = level.cells.to_vec();
            let rows = cells.chunks_exact_mut(level.stride).zip(indices);
            for (row, index) in rows.filter(|&(_, index)| index > 0) {
                let index = index as usize;
                let NgramFeature { context, suffix, .. } = features[index];
                let probability = if index == START_FEATURE {
                    1.0
                } else {
                    potentials[index] / normalizers[context as usize]
                };
                row[PROBABILITY_CELL] = (probability.min(1.0).log10() as f32).to_bits();
                if depth + 1 < order {
                    let backoff = normalizers[suffix as usize] / normalizers[index];
                    row[BACKOFF_CELL] = (backoff.log10() as f32).to_bits();
                }
            }
            level.cells = cells.into();
        }
    }
}

/// Returns the features of the counts in `trie`, and the feature index of each slot of each order.
fn collect_features(trie: &Trie, job: &Job) -> Result<(Vec<NgramFeature>, Vec<Vec<u32>>)> {
    let mut features = vec![NgramFeature::default()];
    let mut feature_indices: Vec<Vec<u32>> = Vec::new();
    for depth in 0..trie.order() {
        let mut level_indices = vec![0; trie.levels[depth].slot_count()];
        let lower_indices = feature_indices.last().map_or(&[][..], Vec::as_slice);
        let get_lower_index = |slot: u32| lower_indices.get(slot as usize).copied().unwrap_or(0);
        let find_suffixes = |block: NgramBlock| {
            Ok((if depth == 0 { Vec::new() } else { block.find_suffix_slots(trie) }, block))
        };
        for_each_ngram_block(trie, depth + 1, job, find_suffixes, |(suffix_slots, block)| {
            for (index, (entry, words)) in block.entries.iter().zip(block.ngrams()).enumerate() {
                let context = get_lower_index(entry.parent);
                let suffix = suffix_slots.get(index).map_or(0, |&slot| get_lower_index(slot));
                let count = if words == [START] { 0.0 } else { entry.value as f32 };
                if depth + 1 == trie.order() || words[0] == START {
                    features[context as usize].history_count += count;
                }
                level_indices[entry.slot as usize] = features.len() as u32;
                features.push(NgramFeature { context, suffix, count, history_count: 0.0 });
            }
            Ok(())
        })?;
        feature_indices.push(level_indices);
    }
    Ok((features, feature_indices))
}

/// Returns the initial weights and the number of tokens. An n-gram that is less frequent than its
/// suffix predicts starts at the log of that ratio, because a step along its large gradient would
/// overshoot.
fn initialize_weights(features: &[NgramFeature]) -> (Vec<f32>, f64) {
    let mut context_totals = vec![0.0; features.len()];
    for feature in features {
        context_totals[feature.context as usize] += f64::from(feature.count);
    }
    let get_frequency = |feature: &NgramFeature| {
        f64::from(feature.count) / context_totals[feature.context as usize]
    };
    let compute_weight = |feature: &NgramFeature| match feature.suffix {
        0 => feature.count.max(1.0).ln(),
        suffix => {
            let ratio = get_frequency(feature) / get_frequency(&features[suffix as usize]);
            ratio.min(1.0).ln() as f32
        }
    };
    (features.iter().map(compute_weight).collect(), context_totals[0])
}

pub fn fit_loglinear(
    counts: &NgramCounts,
    options: LbfgsOptions,
    job: &Job,
) -> Result<BackoffModel> {
    let feature_count = 1 + counts.trie.ngram_count();
    job.check_memory_budget(feature_count * (BYTES_PER_WEIGHT + 80), "a weight for each n-gram")?;
    if feature_count > u32::MAX as usize {
        return Err(Error::invalid(message![
            "there are {feature_count} n-grams, and the limit is about 4 billion; lower ",
            Parameter::new("order")
        ]));
    }
    let (features, feature_indices) = collect_features(&counts.trie, job)?;
    let (mut weights, token_count) = initialize_weights(&features);
    let preconditioner: Vec<_> =
        features.iter().map(|feature| (feature.count + 2.0 * options.l2 + 0.1).recip()).collect();
    let mut objective = Objective::new(features);
    let losses =
        minimize_loss(&mut weights, &preconditioner, &options, 0, job, |weights, gradient| {
            objective.compute_loss(weights, gradient, job)
        })?;
    objective.compute_normalizers(&weights, job)?;

    // Merging a single trie copies it with a new top stride, and keeps every n-gram in its slot.
    let mut trie = merge_tries(&[&counts.trie], MODEL_TOP_STRIDE, job)?;
    objective.write_probabilities(&mut trie, feature_indices);
    let loglinear = Some((options, losses.into_iter().map(|loss| loss / token_count).collect()));
    let provenance = Provenance { loglinear, has_suffixes: true, ..Provenance::default() };
    Ok(BackoffModel::new(trie, counts.preprocessor.clone(), provenance))
}
