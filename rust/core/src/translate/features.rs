//! The features of a translation's score, and the options of the decoder.

use serde::Deserialize;

pub const FEATURE_COUNT: usize = 9;
/// Feature values or their weights. The order is: the language model's log probability; the four
/// scores of the phrase table; and the numbers of target words, of phrases, of source words jumped
/// over, and of unknown words.
pub type FeatureVector = [f32; FEATURE_COUNT];

/// Indices in a [`FeatureVector`].
pub const LANGUAGE_MODEL: usize = 0;
pub const DISTORTION: usize = 7;

#[derive(Deserialize)]
pub struct DecoderOptions {
    pub(super) weights: FeatureVector,
    /// The number of hypotheses that are scored per stack.
    pub(super) beam_size: usize,
    /// The maximum jump in source words, less than 64. It also limits how far a phrase may end past
    /// the first uncovered word.
    pub(super) distortion_limit: usize,
    /// The maximum number of translations that are considered per source phrase.
    pub(super) table_limit: usize,
}
