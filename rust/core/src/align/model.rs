//! A trained aligner: one translation table for both directions, and each direction's other
//! parameters.

use super::fertility::FertilityModel;
use super::hmm::JumpModel;
use super::options::AlignerOptions;
use super::prior::AlignmentPrior;
use super::smoothing::{CountTotal, MIN_PROBABILITY, Smoothing};
use crate::collections::{Array, PairTable, PairValues, Vocabulary};
use crate::preprocessor::Preprocessor;

/// A key and a value of [`Aligner::table`].
pub type TableEntry = ([u32; 2], PairValues);

/// The model of the positions that words link to.
#[derive(Clone)]
pub enum Distortion {
    Independent(AlignmentPrior),
    Jumps(JumpModel),
}

/// One direction's parameters, other than the translation table. Arrays have one entry per word,
/// followed by one for the unknown word.
#[derive(Clone)]
pub struct DirectionModel {
    /// The probability that NULL generates the word.
    pub null_translations: Array<f32>,
    /// The probability that the word generates any one word that the table does not pair with it.
    pub floors: Array<f32>,
    pub distortion: Distortion,
    /// The parameters of Models 3 to 5, which use `distortion` only for their initial alignment.
    pub fertility: Option<FertilityModel>,
    /// The number of distinct words of the generated language.
    pub language_size: usize,
}

impl DirectionModel {
    /// `null_counts` has each word's expected links to NULL. `scales` has each conditioning word's
    /// [`Smoothing::compute_scale`], followed by that of NULL.
    pub(super) fn new(
        null_counts: &[f32],
        scales: &[f32],
        smoothing: Smoothing,
        language_size: usize,
        distortion: Distortion,
    ) -> Self {
        let (null_scale, scales) = scales.split_last().unwrap_or((&0.0, &[]));
        let to_probability =
            |count: f32, scale: f32| (smoothing.smooth_count(count) * scale).max(MIN_PROBABILITY);
        let null_translations =
            null_counts.iter().chain([&0.0]).map(|&count| to_probability(count, *null_scale));
        let unknown_scale = smoothing.compute_scale(CountTotal::default(), language_size);
        let floors = scales.iter().chain([&unknown_scale]).map(|&scale| to_probability(0.0, scale));
        Self {
            null_translations: null_translations.collect::<Vec<_>>().into(),
            floors: floors.collect::<Vec<_>>().into(),
            distortion,
            fertility: None,
            language_size,
        }
    }
}

#[derive(Clone)]
pub struct Aligner {
    pub options: AlignerOptions,
    pub preprocessor: Preprocessor,
    pub vocabulary: Vocabulary,
    /// Maps a source and a target word to the bits of p(target | source) and of p(source | target).
    pub(super) table: PairTable,
    pub(super) directions: [DirectionModel; 2],
}

/// p(`generated_word` | `conditioning_word`).
pub struct LexiconEntry {
    pub conditioning_word: u32,
    pub generated_word: u32,
    pub probability: f32,
}

impl Aligner {
    /// Returns the entries of `direction` that have at least `min_probability`, sorted by
    /// conditioning word and then by decreasing probability. If `conditioning_word` is set, only
    /// its entries are returned.
    pub fn extract_lexicon(
        &self,
        direction: usize,
        min_probability: f32,
        conditioning_word: Option<u32>,
    ) -> Vec<LexiconEntry> {
        let entries = self.table.entries().map(|(_, words, bits)| LexiconEntry {
            conditioning_word: words[direction],
            generated_word: words[1 - direction],
            probability: f32::from_bits(bits[direction]),
        });
        let is_selected = |entry: &LexiconEntry| {
            entry.probability > 0.0
                && entry.probability >= min_probability
                && conditioning_word.is_none_or(|word| word == entry.conditioning_word)
        };
        let mut entries: Vec<_> = entries.filter(is_selected).collect();
        entries.sort_unstable_by_key(|entry| {
            (entry.conditioning_word, !entry.probability.to_bits(), entry.generated_word)
        });
        entries
    }

    /// Returns the probability that NULL generates each word in `direction`.
    pub fn null_translations(&self, direction: usize) -> &Array<f32> {
        &self.directions[direction].null_translations
    }

    /// Returns `None` unless this is one of Models 3 to 5.
    pub fn fertility_model(&self, direction: usize) -> Option<&FertilityModel> {
        self.directions[direction].fertility.as_ref()
    }

    /// Returns the number of word pairs in the translation table.
    pub fn count_word_pairs(&self) -> usize {
        self.table.entries().count()
    }
}
