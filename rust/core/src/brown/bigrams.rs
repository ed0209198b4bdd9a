//! Word and bigram counts, computed in one pass without storing the text.
//!
//! Bigrams are buffered as 64-bit keys, and periodically sorted and merged into the counts.

use crate::collections::sort_cancellable;
use crate::ngram::MARKERS;
use crate::preprocessor::Preprocessor;
use crate::runtime::map_ordered;
use crate::text::{EncodedCorpus, Source, encode_corpus};
use crate::{Job, Result};

/// The ids 0 and 1 are `<s>` and `</s>`.
pub const FIRST_WORD_ID: usize = 2;
const SENTENCE_START_ID: u32 = 0;

#[derive(Clone, Copy)]
struct BigramEntry {
    /// The left id in the high half, and the right id in the low half.
    key: u64,
    count: u64,
}

pub struct BigramCounts {
    pub unigrams: EncodedCorpus,
    /// Sorted by key.
    entries: Vec<BigramEntry>,
}

impl BigramCounts {
    /// Counts `source`. Unless `with_boundaries` is set, the records are concatenated, and `<s>`
    /// and `</s>` occur in no bigram.
    pub fn count(
        source: &mut dyn Source,
        preprocessor: &Preprocessor,
        with_boundaries: bool,
        job: &Job,
    ) -> Result<Self> {
        let mut entries = Vec::new();
        let mut pending_keys = Vec::new();
        let mut previous_id = None;
        let markers = [MARKERS[1], MARKERS[2]].map(str::as_bytes);
        let count_ids = |ids: &[u32]| {
            for &id in ids.iter().filter(|&&id| with_boundaries || id as usize >= FIRST_WORD_ID) {
                // No bigram ends in `<s>`.
                if let Some(left) = previous_id.replace(id).filter(|_| id != SENTENCE_START_ID) {
                    pending_keys.push(u64::from(left) << 32 | u64::from(id));
                }
            }
            if pending_keys.len() > entries.len().max(1 << 18) {
                merge_pending_keys(&mut entries, &mut pending_keys, job)?;
            }
            Ok(())
        };
        let unigrams = encode_corpus(
            source,
            |record, tokens| preprocessor.split(record, tokens),
            markers,
            job,
            count_ids,
        )?;
        merge_pending_keys(&mut entries, &mut pending_keys, job)?;
        Ok(Self { unigrams, entries })
    }

    pub fn distinct_count(&self) -> usize {
        self.entries.len()
    }

    /// Returns the two word ids and the count of each distinct bigram.
    pub fn iter(&self) -> impl Iterator<Item = ([usize; 2], u64)> + Clone {
        self.entries
            .iter()
            .map(|&BigramEntry { key, count }| ([(key >> 32) as usize, key as u32 as usize], count))
    }
}

/// Counts `pending_keys` into `entries`, and clears it.
fn merge_pending_keys(
    entries: &mut Vec<BigramEntry>,
    pending_keys: &mut Vec<u64>,
    job: &Job,
) -> Result<()> {
    // The budget includes the temporary buffer of the merge sort.
    job.check_memory_budget(
        2 * size_of_val(&**entries) + 3 * size_of_val(&**pending_keys),
        "counting pairs of words",
    )?;
    let chunk_length = pending_keys.len().div_ceil(job.thread_count()).max(1 << 14);
    map_ordered(job, pending_keys.chunks_mut(chunk_length), |keys| {
        sort_cancellable(job, keys, |&key| key)
    })?;
    entries.extend(
        pending_keys
            .chunk_by(u64::eq)
            .map(|run| BigramEntry { key: run[0], count: run.len() as u64 }),
    );
    pending_keys.clear();
    // The stable sort detects the sorted runs and merges them.
    entries.sort_by_key(|entry| entry.key);
    entries.dedup_by(|entry, previous| {
        previous.count += if entry.key == previous.key { entry.count } else { 0 };
        entry.key == previous.key
    });
    Ok(())
}
