//! Extracts the word and character n-grams of texts, and counts them over a corpus.
//!
//! The n-grams that start at one position are prefixes of the longest, so they share its bytes.
//! Keys are looked up a few kilobytes at a time, so that the cache misses overlap. Over a corpus,
//! each batch is counted with a local vocabulary, and those are merged in batch order. Feature ids
//! therefore do not depend on the thread count.

use super::config::{FeatureConfig, check_bucket_memory};
use super::keys::{CHAR_NGRAM_MARKER, hash_key};
use super::scratch::{FeatureScratch, with_scratch};
use crate::collections::{Interner, Span, SparseBuffer};
use crate::preprocessor::Preprocessor;
use crate::text::{Batch, Record, Source, process_batches};
use crate::{Job, Parameter, Result, message};

/// Pending keys are looked up once they take this many bytes.
const LOOKUP_BATCH_BYTES: usize = 8 << 10;

/// For each record of a batch, the label that its file has for it, or `None` if it was skipped.
pub(crate) type RecordLabels = Vec<Option<String>>;

pub(crate) fn read_record_labels(batch: &Batch) -> RecordLabels {
    batch
        .records()
        .enumerate()
        .map(|(index, record)| {
            (!matches!(record, Record::Skipped)).then(|| batch.label(index).into())
        })
        .collect()
}

/// Everything that determines the feature keys of a text.
#[derive(Clone, PartialEq)]
pub struct FeatureExtractor {
    pub config: FeatureConfig,
    pub preprocessor: Preprocessor,
}

struct BatchCounts {
    /// Unless features are hashed, the columns are ids in `names`.
    rows: SparseBuffer,
    names: Interner,
    labels: RecordLabels,
}

impl FeatureExtractor {
    /// Sets `scratch.ids` to the id of each feature occurrence in `record`.
    ///
    /// `append_ids` receives a padded buffer and the spans of keys in it, and appends their ids.
    pub(super) fn extract_ids(
        &self,
        record: &Record,
        scratch: &mut FeatureScratch,
        mut append_ids: impl FnMut(&[u8], &[Span], &mut Vec<u32>),
    ) -> Result<()> {
        let FeatureScratch { tokens, keys, key_spans, ids, .. } = scratch;
        let FeatureConfig { ngrams, char_ngrams, .. } = self.config;
        tokens.clear();
        ids.clear();
        self.preprocessor.split(record, tokens)?;
        let words = &tokens.spans.values;
        if ngrams.min == 1 {
            append_ids(tokens.text(), words, ids);
        }
        let mut padded_word = Vec::new();
        let mut char_offsets = Vec::new();
        let mut flush_keys = |keys: &mut Vec<u8>, key_spans: &mut Vec<Span>, min_bytes: usize| {
            if keys.len() >= min_bytes {
                keys.extend_from_slice(&[0; 16]);
                append_ids(keys, key_spans, ids);
                keys.clear();
                key_spans.clear();
            }
        };
        for word_index in (0..words.len()).take_while(|_| ngrams.max > 1 || char_ngrams.max > 0) {
            let key_start = keys.len();
            for (size, &word) in (1..=ngrams.max).zip(&words[word_index..]) {
                keys.extend((size > 1).then_some(b' '));
                keys.extend_from_slice(tokens.bytes(word));
                let span = Span::new(key_start, keys.len() - key_start);
                key_spans.extend((size >= ngrams.min.max(2)).then_some(span));
            }
            if char_ngrams.max > 0 {
                let word = tokens.bytes(words[word_index]);
                padded_word.clear();
                padded_word.extend([b" ", word, b" "].into_iter().flatten());
                char_offsets.clear();
                // The offsets of all bytes but UTF-8 continuation bytes, and of the end.
                char_offsets.extend((0..=padded_word.len()).filter(|&offset| {
                    padded_word.get(offset).is_none_or(|byte| byte & 0xc0 != 0x80)
                }));
            }
            for char_index in 0..char_offsets.len() {
                let key_start = keys.len();
                let end_index = char_index + char_ngrams.max.saturating_add(1);
                let bounds = &char_offsets[char_index..char_offsets.len().min(end_index)];
                keys.push(CHAR_NGRAM_MARKER);
                keys.extend_from_slice(&padded_word[bounds[0]..bounds[bounds.len() - 1]]);
                let ends = bounds.iter().skip(char_ngrams.min.max(1));
                key_spans.extend(ends.map(|end| Span::new(key_start, 1 + end - bounds[0])));
                flush_keys(keys, key_spans, LOOKUP_BATCH_BYTES);
            }
            flush_keys(keys, key_spans, LOOKUP_BATCH_BYTES);
        }
        flush_keys(keys, key_spans, 1);
        Ok(())
    }

    fn count_batch(&self, batch: &Batch, job: &Job) -> Result<BatchCounts> {
        with_scratch(|scratch| {
            let mut names = Interner::with_capacity((batch.bytes() / 32).min(1 << 15));
            let capacity = batch.bytes() / 8;
            let mut rows = SparseBuffer {
                offsets: vec![0],
                columns: Vec::with_capacity(capacity),
                values: Vec::with_capacity(capacity),
            };
            for record in batch.records() {
                job.check_cancelled()?;
                self.extract_ids(&record, scratch, |text, keys, ids| match self.config.buckets {
                    Some(buckets) => {
                        ids.extend(keys.iter().map(|key| hash_key(&text[key.range()], buckets)));
                    }
                    None => names.intern_spans(text, keys, ids),
                })?;
                scratch.count_ids(self.config.column_count(names.word_count()));
                scratch.append_row_to(&mut rows);
            }
            Ok(BatchCounts { rows, names, labels: read_record_labels(batch) })
        })
    }

    /// Calls `on_batch` with each batch's rows of counts, its labels, and the column count so far.
    ///
    /// Returns the keys in order of first occurrence. There are none if features are hashed.
    pub(crate) fn count_corpus(
        &self,
        source: &mut dyn Source,
        job: &Job,
        on_batch: &mut dyn FnMut(SparseBuffer, &RecordLabels, usize) -> Result<()>,
    ) -> Result<Interner> {
        check_bucket_memory(self.config.buckets.unwrap_or(0), job)?;
        let mut names = Interner::with_capacity(1 << 14);
        let batch_bytes = (job.memory_budget() / 512).clamp(16 << 10, 1 << 20);
        let merge_batch = |mut batch: BatchCounts| {
            if !self.config.is_hashed() {
                let global_ids = names.merge(&batch.names)?;
                for column in &mut batch.rows.columns {
                    *column = global_ids[*column as usize];
                }
                job.check_memory_budget(
                    2 * names.memory_bytes(),
                    message!["storing the feature names, without ", Parameter::new("buckets"), ","],
                )?;
            }
            on_batch(batch.rows, &batch.labels, self.config.column_count(names.word_count()))
        };
        process_batches(
            source,
            batch_bytes,
            job,
            |batch| self.count_batch(batch, job),
            merge_batch,
        )?;
        Ok(names)
    }
}
