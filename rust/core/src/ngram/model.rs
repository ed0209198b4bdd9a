//! A back-off language model: a trie whose two value cells are a log10 probability and a log10
//! back-off weight.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::estimate::{Discounts, Estimator, Smoothing};
use super::trie::{MISSING, Trie, is_gap};
use super::vocabulary::START;
use crate::collections::Vocabulary;
use crate::io::ModelArchive;
use crate::math::lbfgs::LbfgsOptions;
use crate::preprocessor::Preprocessor;
use crate::{Error, Parameter, Result, message};

/// The cells in a row of the top order: a key and a probability.
pub const MODEL_TOP_STRIDE: usize = 2;
pub const PROBABILITY_CELL: usize = 1;
pub const BACKOFF_CELL: usize = 2;

/// Extracts the log10 probability from the 64-bit `value` of a row.
pub fn get_log10_probability(value: u64) -> f32 {
    f32::from_bits(value as u32)
}

/// Extracts the log10 back-off weight from the 64-bit `value` of a row.
pub fn get_log10_backoff(value: u64) -> f32 {
    f32::from_bits((value >> 32) as u32)
}

pub fn exp10(log10: f32) -> f64 {
    (f64::from(log10) * std::f64::consts::LN_10).exp()
}

/// How a model was produced. A model that was read from ARPA has the default values.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Provenance {
    #[serde(flatten)]
    pub estimator: Option<Estimator>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub discounts: Vec<Discounts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entropy_threshold: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mixture_weights: Vec<f64>,
    /// The optimizer options of a log-linear model, and its loss per token after each iteration.
    /// The model file stores them as a pair.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loglinear: Option<(LbfgsOptions, Vec<f64>)>,
    /// Whether the suffix of every n-gram is known to be in the trie, which makes scoring faster.
    pub has_suffixes: bool,
}

#[derive(Clone)]
pub struct BackoffModel {
    pub(super) trie: Trie,
    pub preprocessor: Preprocessor,
    pub(super) provenance: Provenance,
    unigram_probabilities: OnceLock<Vec<f32>>,
}

/// A suffix of a history that is in the trie.
struct MatchedContext {
    length: usize,
    slot: u32,
    /// The product of the back-off weights of all longer contexts.
    weight: f64,
}

impl BackoffModel {
    pub const KIND: &str = "ngram-lm";

    pub(super) fn new(trie: Trie, preprocessor: Preprocessor, provenance: Provenance) -> Self {
        Self { trie, preprocessor, provenance, unigram_probabilities: OnceLock::new() }
    }

    pub fn vocabulary(&self) -> &Vocabulary {
        &self.trie.vocabulary
    }

    /// Returns the number of n-grams of each order.
    pub fn sizes(&self) -> Vec<u64> {
        self.trie.sizes()
    }

    /// Fails if the scores of the model are not probabilities.
    pub fn check_normalized(&self) -> Result<()> {
        if let Some(Estimator { smoothing: Smoothing::StupidBackoff { .. }, .. }) =
            self.provenance.estimator
        {
            return Err(Error::invalid(message![
                "this operation needs probabilities, but stupid back-off gives unnormalized \
                scores; train with another ",
                Parameter::new("smoothing")
            ]));
        }
        Ok(())
    }

    /// Returns the probability of each word of the vocabulary after `history`, with 0 for `<s>`.
    pub(super) fn compute_probabilities(&self, history: &[u32]) -> Vec<f32> {
        let trie = &self.trie;
        let get_probability = |depth: usize, slot: u32| {
            exp10(f32::from_bits(trie.rows(depth).cell(slot, PROBABILITY_CELL)))
        };
        let mut contexts = Vec::new();
        let mut weight = 1.0;
        for length in (1..trie.order().min(history.len() + 1)).rev() {
            let slot = trie.find_slot(&history[history.len() - length..]);
            if slot != MISSING {
                contexts.push(MatchedContext { length, slot, weight });
                weight *= exp10(f32::from_bits(trie.rows(length - 1).cell(slot, BACKOFF_CELL)));
            }
        }
        let unigrams = self.unigram_probabilities.get_or_init(|| {
            (0..trie.vocabulary.word_count() as u32)
                .map(|word| get_probability(0, word) as f32)
                .collect()
        });
        let mut distribution: Vec<f32> =
            unigrams.iter().map(|unigram| unigram * weight as f32).collect();
        // The children of each longer context overwrite those of the shorter ones.
        for &MatchedContext { length, slot, weight } in contexts.iter().rev() {
            let children = trie.rows(length - 1).make_probe(slot, 0);
            let rows = trie.rows(length);
            for child in children.start..children.end.min(trie.levels[length].slot_count() as u32) {
                let key = rows.cell(child, 0);
                if let Some(probability) =
                    distribution.get_mut(key as usize >> 1).filter(|_| !is_gap(key))
                {
                    *probability = (weight * get_probability(length, child)) as f32;
                }
            }
        }
        distribution[START as usize] = 0.0;
        distribution
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(Self::KIND, &self.provenance);
        archive.header.options["order"] = self.trie.order().into();
        self.preprocessor.store(&mut archive);
        self.trie.store(&mut archive);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        Ok(Self::new(
            Trie::restore(archive, MODEL_TOP_STRIDE)?,
            Preprocessor::restore(archive)?,
            archive.options()?,
        ))
    }
}
