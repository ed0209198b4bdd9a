//! Converts texts to the rows of a sparse matrix, for classifiers and topic models.
//!
//! A [`FeatureExtractor`] finds the word and character n-grams of a text. [`FeatureCounts`] holds
//! their statistics over a corpus. Selecting features from it gives a [`Vectorizer`], which maps
//! new texts to weighted rows, and the [`FeatureMatrix`] of the corpus.

mod config;
mod counts;
mod extractor;
mod keys;
mod matrix;
mod scratch;
mod vectorizer;

pub use config::FeatureConfig;
pub(crate) use config::{SizeRange, Weighting, check_bucket_memory};
pub(crate) use counts::FeatureCounts;
pub use extractor::FeatureExtractor;
pub(crate) use extractor::{RecordLabels, read_record_labels};
pub(crate) use keys::format_key;
pub use matrix::FeatureMatrix;
pub(crate) use matrix::FeatureMatrixWriter;
pub(crate) use scratch::with_scratch;
pub use vectorizer::Vectorizer;
