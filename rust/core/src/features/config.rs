//! The options that define the features of a text. They are stored in model files.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::{Error, Job, Parameter, Result, message};

/// How the count of a feature in a text becomes its value.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Weighting {
    Counts,
    Binary,
    /// `(1 + ln count) * (1 + ln((1 + documents) / (1 + document frequency)))`, with each row
    /// scaled to an L2 norm of 1.
    Tfidf,
}

/// An inclusive range of n-gram sizes, stored as `[min, max]`. Both are 0 if it is empty.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "[usize; 2]", into = "[usize; 2]")]
pub(crate) struct SizeRange {
    pub min: usize,
    pub max: usize,
}

impl From<[usize; 2]> for SizeRange {
    fn from([min, max]: [usize; 2]) -> Self {
        Self { min, max }
    }
}

impl From<SizeRange> for [usize; 2] {
    fn from(range: SizeRange) -> Self {
        [range.min, range.max]
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct FeatureConfig {
    /// The sizes of word n-grams, in words.
    pub(crate) ngrams: SizeRange,
    /// The sizes of character n-grams, in characters.
    pub(crate) char_ngrams: SizeRange,
    /// If set, features are hashed into this many columns and their names are not stored.
    pub(crate) buckets: Option<u32>,
    pub(crate) weighting: Weighting,
    /// The minimum document frequency of a feature.
    pub(crate) min_count: u64,
    pub(crate) max_features: Option<usize>,
}

impl FeatureConfig {
    pub(crate) fn is_hashed(&self) -> bool {
        self.buckets.is_some()
    }

    /// Returns the number of columns: `buckets` if features are hashed, or else `name_count`.
    pub(crate) fn column_count(&self, name_count: usize) -> usize {
        self.buckets.map_or(name_count, |buckets| buckets as usize)
    }

    /// Returns the ids of the features that satisfy `min_count` and `max_features`, ascending.
    pub(crate) fn select_features(&self, document_frequencies: &[u64]) -> Result<Vec<u32>> {
        if document_frequencies.is_empty() {
            return Err(Error::Empty("tokens to train on"));
        }
        let mut ids: Vec<_> = (0..document_frequencies.len() as u32).collect();
        if !self.is_hashed() {
            ids.retain(|&id| document_frequencies[id as usize] >= self.min_count);
            if let Some(limit) = self.max_features.filter(|&limit| limit < ids.len()) {
                ids.select_nth_unstable_by_key(limit, |&id| {
                    (Reverse(document_frequencies[id as usize]), id)
                });
                ids.truncate(limit);
                ids.sort_unstable();
            }
        }
        if ids.is_empty() {
            return Err(Error::invalid(message![
                format!("no feature is in {} texts; lower ", self.min_count),
                Parameter::new("min_count"),
            ]));
        }
        Ok(ids)
    }
}

/// Fails if the per-thread arrays with one entry per bucket exceed the memory budget.
pub(crate) fn check_bucket_memory(bucket_count: u32, job: &Job) -> Result<()> {
    // This many buckets fit in the fixed allowance of a thread, which is outside the budget.
    const UNBUDGETED_BUCKETS: u32 = 1 << 22;
    let budgeted_buckets = bucket_count.saturating_sub(UNBUDGETED_BUCKETS) as usize;
    job.check_memory_budget(
        (16 + 5 * job.thread_count()) * budgeted_buckets,
        message!["hashing into {bucket_count} ", Parameter::new("buckets")],
    )
}
