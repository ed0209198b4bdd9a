//! The training options, which are stored in model files.

use serde::{Deserialize, Serialize};

use super::hashing::NgramHasher;
use crate::features::SizeRange;

/// The discriminants are those of fastText's file format.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Loss {
    #[serde(rename = "hs")]
    HierarchicalSoftmax = 1,
    #[serde(rename = "ns")]
    NegativeSampling,
    #[serde(rename = "softmax")]
    Softmax,
    #[serde(rename = "ova")]
    OneVsAll,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FastTextOptions {
    /// By default, the number of labels rounded up to a multiple of 16, and at most 112.
    pub(super) dim: Option<usize>,
    /// By default, enough for 100,000 updates, and from 5 to 50.
    pub(super) epochs: Option<usize>,
    /// If set, updates are fastText's plain SGD. Otherwise they are adaptive.
    pub(super) learning_rate: Option<f32>,
    ngrams: usize,
    char_ngrams: SizeRange,
    buckets: u32,
    pub(super) loss: Loss,
    pub(super) min_count: u64,
    pub(super) seed: u64,
}

impl FastTextOptions {
    pub(super) fn to_hasher(&self) -> NgramHasher {
        let needs_buckets = self.ngrams > 1 || self.char_ngrams.max > 0;
        NgramHasher {
            max_ngram_size: self.ngrams,
            subword_sizes: self.char_ngrams,
            bucket_count: if needs_buckets { self.buckets } else { 0 },
        }
    }
}
