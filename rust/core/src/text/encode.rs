//! Converts a corpus to word ids once, for trainers that make several passes over it.
//!
//! Each batch is interned separately, in a table that fits in the cache. Only the batch's distinct
//! words are then looked up in the table of the whole corpus.

use super::{Batch, Record, Source, Tokens, process_batches};
use crate::collections::Interner;
use crate::{Error, Job, Result};

const START_ID: u32 = 0;
const END_ID: u32 = 1;

pub struct EncodedCorpus {
    /// The two markers, followed by the words in order of first occurrence.
    pub words: Interner,
    /// The number of occurrences of each word.
    pub counts: Vec<u64>,
}

/// One batch, with ids that are local to it.
struct EncodedBatch {
    words: Interner,
    counts: Vec<u32>,
    ids: Vec<u32>,
    dropped_marker_count: u64,
}

fn create_interner(markers: [&[u8]; 2], capacity: usize) -> Interner {
    let mut words = Interner::with_capacity(capacity);
    for marker in markers {
        words.intern(marker);
    }
    words
}

fn encode_batch(
    batch: &Batch,
    split: impl Fn(&Record, &mut Tokens) -> Result<()>,
    markers: [&[u8]; 2],
    job: &Job,
) -> Result<EncodedBatch> {
    let mut words = create_interner(markers, (batch.bytes() / 32).min(1 << 15));
    let mut ids = Vec::with_capacity(batch.bytes() / 4);
    let mut dropped_marker_count = 0;
    let mut tokens = Tokens::default();
    let mut token_ids = Vec::new();
    let mut records =
        batch.records().filter(|record| !matches!(record, Record::Skipped)).peekable();
    while records.peek().is_some() {
        tokens.clear();
        token_ids.clear();
        while let Some(record) = records.next_if(|_| tokens.spans.values.len() < 1 << 11) {
            split(&record, &mut tokens)?;
        }
        for spans in tokens.spans.values.chunks(1 << 16) {
            job.check_cancelled()?;
            words.intern_spans(tokens.text(), spans, &mut token_ids);
        }
        // Unlike `any`, a fold without an early exit is vectorized.
        let has_markers = token_ids.iter().fold(false, |any, &id| any | (id <= END_ID));
        for bounds in tokens.spans.offsets.windows(2) {
            let record_ids = &token_ids[bounds[0]..bounds[1]];
            let record_start = ids.len();
            ids.push(START_ID);
            if has_markers {
                ids.extend(record_ids.iter().filter(|&&id| id > END_ID));
            } else {
                ids.extend_from_slice(record_ids);
            }
            ids.push(END_ID);
            dropped_marker_count += (record_start + record_ids.len() + 2 - ids.len()) as u64;
        }
    }
    let mut counts = vec![0u32; words.word_count()];
    for &id in &ids {
        counts[id as usize] += 1;
    }
    Ok(EncodedBatch { words, counts, ids, dropped_marker_count })
}

/// Reads all of `source`, and passes the ids of complete records to `sink`. Each record is enclosed
/// in the start and end `markers`. A marker that occurs in the text is dropped, with a notice.
pub fn encode_corpus(
    source: &mut dyn Source,
    split: impl Fn(&Record, &mut Tokens) -> Result<()> + Sync,
    markers: [&[u8]; 2],
    job: &Job,
    sink: impl FnMut(&[u32]) -> Result<()>,
) -> Result<EncodedCorpus> {
    encode_records(source, split, markers, false, job, sink)
}

/// Does what [`encode_corpus`] does. If `is_shard`, `source` is one part of a corpus, so it is not
/// an error that all of its records are blank.
pub fn encode_records(
    source: &mut dyn Source,
    split: impl Fn(&Record, &mut Tokens) -> Result<()> + Sync,
    markers: [&[u8]; 2],
    is_shard: bool,
    job: &Job,
    mut sink: impl FnMut(&[u32]) -> Result<()>,
) -> Result<EncodedCorpus> {
    let mut words = create_interner(markers, 1024);
    let mut counts = Vec::new();
    let mut dropped_marker_count = 0;
    let batch_bytes = (job.memory_budget() / 256).clamp(16 << 10, 1 << 20);
    let encode = |batch: &Batch| encode_batch(batch, &split, markers, job);
    process_batches(source, batch_bytes, job, encode, |mut batch| {
        let global_ids = words.merge(&batch.words)?;
        counts.resize(words.word_count(), 0);
        for (&id, count) in global_ids.iter().zip(batch.counts) {
            counts[id as usize] += u64::from(count);
        }
        dropped_marker_count += batch.dropped_marker_count;
        for id in &mut batch.ids {
            *id = global_ids[*id as usize];
        }
        sink(&batch.ids)
    })?;
    let has_records = counts.get(START_ID as usize) > Some(&0);
    if words.word_count() == markers.len() && !(is_shard && has_records) {
        return Err(Error::Empty("tokens to train on"));
    }
    if dropped_marker_count > 0 {
        let [start, end] = markers.map(String::from_utf8_lossy);
        job.add_notice(format!(
            "{start} and {end} tokens dropped from the text: {dropped_marker_count} (both are \
             added to every record)"
        ));
    }
    Ok(EncodedCorpus { words, counts })
}
