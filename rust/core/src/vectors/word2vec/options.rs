//! The options of word2vec, as they are stored in a model file.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::io::ModelArchive;
use crate::vectors::corpus::ContextOptions;

pub const KIND: &str = "word2vec";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    Skipgram,
    Cbow,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    Negative,
    Hierarchical,
    Softmax,
}

#[derive(Serialize, Deserialize)]
pub struct TrainingOptions {
    #[serde(rename = "model")]
    pub(super) architecture: Architecture,
    pub(super) loss: Loss,
    pub(super) dim: usize,
    /// The number of negative samples for each prediction.
    #[serde(rename = "negative")]
    pub(super) negative_count: usize,
    pub(super) noise_exponent: f64,
    pub(super) epochs: usize,
    pub(super) learning_rate: f64,
    pub(super) min_learning_rate: f64,
    #[serde(rename = "lanes")]
    pub(super) partition_count: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Word2VecOptions {
    #[serde(flatten)]
    pub context: ContextOptions,
    #[serde(flatten)]
    pub training: TrainingOptions,
}

/// Checks that `archive` has every option, if it holds a word2vec model.
pub fn validate_word2vec_options(archive: &ModelArchive) -> Result<()> {
    if archive.header.kind == KIND {
        archive.options::<Word2VecOptions>()?;
    }
    Ok(())
}
