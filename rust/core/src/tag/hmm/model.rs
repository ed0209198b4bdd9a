//! The model, its construction from unnormalized weights, and its file format.

use std::f32::consts::LN_10;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::unknown_words::visit_word_classes;
use crate::collections::{Array, Vocabulary};
use crate::error::excerpt;
use crate::io::ModelArchive;
use crate::math::simd::log10_in_place;
use crate::preprocessor::Preprocessor;
use crate::tag::lattice::{LANES, validate_offsets};
use crate::tag::{Chain, ColumnLayout, Lattice, SentenceBatch, Tagger, TaggerBase};
use crate::{Error, Job, Result};

const KIND: &str = "hmm";
const UNKNOWN_WORD: u32 = u32::MAX;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct HmmMetadata {
    /// The number of emission rows that belong to words rather than to classes.
    #[serde(rename = "words")]
    pub word_count: usize,
    /// The number of tokens from which each state's distributions were estimated.
    #[serde(rename = "mass")]
    pub state_counts: Vec<f32>,
    /// The mean log-likelihood per token at the start of each Baum-Welch iteration.
    pub history: Vec<f64>,
}

#[derive(Clone)]
pub struct Hmm {
    pub(super) base: TaggerBase,
    pub(super) metadata: HmmMetadata,
    /// The words, followed by the keys of the unknown-word classes.
    pub(super) vocabulary: Vocabulary,
    pub(super) emissions: Array<f32>,
}

/// The parts of a model other than its probabilities.
#[derive(Clone)]
pub(super) struct HmmStructure {
    pub labels: Vec<String>,
    pub layout: ColumnLayout,
    pub preprocessor: Preprocessor,
    pub vocabulary: Vocabulary,
    pub word_count: usize,
}

/// Unnormalized probabilities. `emissions` has a padded row per vocabulary entry.
#[derive(Clone)]
pub(super) struct HmmWeights {
    pub start: Vec<f32>,
    pub transitions: Vec<f32>,
    pub emissions: Vec<f32>,
}

/// The row-major, unpadded probabilities that define a model.
#[derive(Clone, Copy)]
pub struct ProbabilityTables<'a> {
    pub start: &'a [f32],
    pub transitions: &'a [f32],
    /// A row per word and a column per state.
    pub emissions: &'a [f32],
}

pub(super) fn sum_columns(rows: &[f32], width: usize) -> Vec<f64> {
    let mut sums = vec![0.0; width];
    for row in rows.chunks_exact(width) {
        sums.iter_mut().zip(row).for_each(|(sum, &weight)| *sum += f64::from(weight));
    }
    sums
}

fn to_log_probabilities(weights: &[f32]) -> impl Iterator<Item = f32> {
    let sum: f64 = weights.iter().copied().map(f64::from).sum();
    weights.iter().map(move |&weight| (f64::from(weight) / sum).ln() as f32)
}

impl HmmStructure {
    /// Normalizes `weights` into a model. Each state must have a positive transition weight and a
    /// positive emission weight.
    pub fn into_model(self, weights: HmmWeights) -> Hmm {
        let Self { labels, layout, preprocessor, vocabulary, word_count } = self;
        let HmmWeights { start, transitions, mut emissions } = weights;
        let transitions = transitions.chunks(labels.len()).flat_map(to_log_probabilities).collect();
        let chain = Chain::new(
            to_log_probabilities(&start).collect(),
            transitions,
            vec![0.0; labels.len()],
        );
        let sums = sum_columns(&emissions, chain.row_width());
        let scales: Vec<_> =
            sums.iter().map(|&sum| if sum > 0.0 { sum.recip() as f32 } else { 0.0 }).collect();
        for rows in emissions.chunks_mut(256 * chain.row_width()) {
            for row in rows.chunks_exact_mut(chain.row_width()) {
                row.iter_mut().zip(&scales).for_each(|(weight, scale)| *weight *= scale);
            }
            log10_in_place(rows);
            for score in rows {
                *score *= LN_10;
            }
        }
        let state_counts = sums[..labels.len()].iter().map(|&sum| sum as f32).collect();
        Hmm {
            base: TaggerBase { labels, layout, preprocessor, chain: Arc::new(chain) },
            metadata: HmmMetadata { word_count, state_counts, history: Vec::new() },
            vocabulary,
            emissions: emissions.into(),
        }
    }
}

impl Hmm {
    /// Creates a model from `tables`. It maps unknown words to `<unk>` if `words` contains that.
    pub fn from_tables(
        labels: Vec<String>,
        words: &[&[u8]],
        preprocessor: Preprocessor,
        tables: ProbabilityTables,
    ) -> Self {
        let width = labels.len().next_multiple_of(LANES);
        let mut emissions = vec![0.0; words.len() * width];
        for (padded_row, row) in
            emissions.chunks_mut(width).zip(tables.emissions.chunks(labels.len()))
        {
            padded_row[..row.len()].copy_from_slice(row);
        }
        let structure = HmmStructure {
            labels,
            layout: ColumnLayout::default(),
            preprocessor,
            vocabulary: Vocabulary::new(words),
            word_count: words.len(),
        };
        structure.into_model(HmmWeights {
            start: tables.start.into(),
            transitions: tables.transitions.into(),
            emissions,
        })
    }

    pub(super) fn to_structure(&self) -> HmmStructure {
        let TaggerBase { labels, layout, preprocessor, .. } = self.base.clone();
        HmmStructure {
            labels,
            layout,
            preprocessor,
            vocabulary: self.vocabulary.clone(),
            word_count: self.metadata.word_count,
        }
    }

    /// Converts the probabilities back to the counts that they were estimated from.
    pub(super) fn to_weights(&self) -> HmmWeights {
        /// The model does not store its sentence count, so this is used to approximate it.
        const MEAN_SENTENCE_LENGTH: f32 = 20.0;
        let chain = &self.base.chain;
        let state_counts = &self.metadata.state_counts;
        let sentence_count = (state_counts.iter().sum::<f32>() / MEAN_SENTENCE_LENGTH).max(1.0);
        let transitions = chain
            .transitions
            .chunks(chain.label_count)
            .zip(state_counts)
            .flat_map(|(row, count)| row.iter().map(move |score| count * score.exp()));
        let padded_counts = state_counts
            .iter()
            .copied()
            .chain(std::iter::repeat(0.0))
            .take(chain.row_width())
            .cycle();
        HmmWeights {
            start: chain.start.iter().map(|score| sentence_count * score.exp()).collect(),
            transitions: transitions.collect(),
            emissions: self
                .emissions
                .iter()
                .zip(padded_counts)
                .map(|(score, count)| count * score.exp())
                .collect(),
        }
    }

    pub fn words(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.vocabulary.words().take(self.metadata.word_count)
    }

    /// Returns the log probabilities: a padded row per word, and then per unknown-word class.
    pub fn emissions(&self) -> &Array<f32> {
        &self.emissions
    }

    /// Returns the emission row for an unknown `word`: its most specific class, or else `<unk>`.
    pub(super) fn find_fallback_row(&self, word: &[u8]) -> Result<u32> {
        let mut row_id = None;
        visit_word_classes(word, |key| {
            self.vocabulary.id(key).inspect(|&id| row_id = Some(id)).is_some()
        });
        row_id.or_else(|| self.vocabulary.id(b"<unk>")).ok_or_else(|| {
            Error::invalid(format!(
                "{} is not among the model's words, and the vocabulary has no \"<unk>\"",
                excerpt(word)
            ))
        })
    }

    /// Builds the lattice of `word_ids`, which `offsets` divides into sentences.
    pub fn build_lattice_from_ids(
        &self,
        word_ids: Vec<u32>,
        offsets: Vec<usize>,
    ) -> Result<Lattice> {
        validate_offsets(&offsets, word_ids.len())?;
        let word_count = self.metadata.word_count;
        if let Some(id) = word_ids.iter().max().filter(|&&id| id as usize >= word_count) {
            return Err(Error::invalid(format!(
                "word ids must be from 0 to {}, not {id}",
                word_count.saturating_sub(1)
            )));
        }
        Ok(self.build_lattice_from_rows(word_ids, offsets))
    }

    pub(super) fn build_lattice_from_rows(
        &self,
        row_ids: Vec<u32>,
        offsets: Vec<usize>,
    ) -> Lattice {
        Lattice::new(self.base.chain.clone(), self.emissions.clone(), Some(row_ids), offsets)
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = self.base.to_archive(KIND, &self.metadata);
        self.vocabulary.store(&mut archive);
        archive.put("emissions", &self.emissions);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let base = TaggerBase::from_archive(archive)?;
        let metadata = archive.options::<HmmMetadata>()?;
        let vocabulary = Vocabulary::restore(archive)?;
        let emissions = archive.get::<f32>("emissions")?;
        if emissions.len() != vocabulary.word_count() * base.chain.row_width()
            || metadata.word_count > vocabulary.word_count()
            || metadata.state_counts.len() != base.labels.len()
        {
            return Err(Error::corrupt_model("the vocabulary and the emissions are inconsistent"));
        }
        Ok(Self { base, metadata, vocabulary, emissions })
    }
}

impl Tagger for Hmm {
    fn base(&self) -> &TaggerBase {
        &self.base
    }

    fn build_lattice(&self, batch: &SentenceBatch, _: &Job) -> Result<Lattice> {
        batch.check_column_count(1)?;
        let batch = batch.normalize_case(&self.base.preprocessor);
        let mut row_ids = Vec::with_capacity(batch.token_count());
        self.vocabulary.lookup(batch.padded_text(), &batch.fields, UNKNOWN_WORD, &mut row_ids);
        for (token, row_id) in row_ids.iter_mut().enumerate().filter(|(_, id)| **id == UNKNOWN_WORD)
        {
            *row_id = self.find_fallback_row(batch.word(token))?;
        }
        Ok(self.build_lattice_from_rows(row_ids, batch.sentence_offsets.clone()))
    }

    fn is_known_word(&self, word: &[u8]) -> Option<bool> {
        Some(self.vocabulary.id(word).is_some())
    }
}
