//! Converts the training texts to sparse rows, once and on all threads.
//!
//! The first pass reads the source, counts its words and stores their ids. The second maps each text
//! to its distinct input rows, with the fraction of the text's features that each accounts for.
//! Only buckets that occur get a row. Both results spill to disk.

use std::cmp::Reverse;
use std::ops::Range;

use super::file::NO_ROW;
use super::hashing::{NgramHasher, hash_word};
use super::options::FastTextOptions;
use super::words::{END_OF_TEXT, split_words};
use crate::classify::targets::TargetsBuilder;
use crate::collections::{Array, ArrayWriter, Interner, Ragged, SparseBuffer, chunk_rows};
use crate::features::{
    FeatureMatrix, FeatureMatrixWriter, RecordLabels, check_bucket_memory, read_record_labels,
    with_scratch,
};
use crate::preprocessor::Preprocessor;
use crate::runtime::{for_each_ordered, prefetch};
use crate::text::{Batch, Source, Tokens, process_batches};
use crate::{Job, Result};

const PREFETCH_DISTANCE: usize = 32;

pub struct TrainingCorpus {
    /// The words that have a row, with their counts, in descending order of count.
    pub words: Vec<(Vec<u8>, u64)>,
    /// The buckets that have a row, in row order. Their rows follow those of the words.
    pub kept_buckets: Vec<u32>,
    /// For each input row, the number of texts that use it.
    pub document_frequencies: Vec<u32>,
    /// Texts x input rows.
    pub texts: FeatureMatrix,
}

struct TokenizedBatch {
    words: Interner,
    /// For each text, ids in `words`.
    word_ids: Ragged<u32>,
    labels: RecordLabels,
}

/// The result of the first pass.
struct TokenizedCorpus {
    words: Interner,
    word_counts: Vec<u64>,
    word_ids: Array<u32>,
    /// The start of each text in `word_ids`, and the end of the last.
    offsets: Vec<u64>,
}

impl TokenizedCorpus {
    fn read(
        source: &mut dyn Source,
        preprocessor: &Preprocessor,
        targets: &mut TargetsBuilder,
        job: &Job,
    ) -> Result<Self> {
        let tokenize_batch = |batch: &Batch| {
            let mut words = Interner::with_capacity((batch.bytes() / 32).min(1 << 15));
            let mut word_ids = Ragged::default();
            let mut tokens = Tokens::default();
            let mut spans = Vec::new();
            for record in batch.records() {
                split_words(&record, preprocessor, false, &mut tokens, &mut spans)?;
                words.intern_spans(tokens.text(), &spans, &mut word_ids.values);
                word_ids.end_row();
            }
            Ok(TokenizedBatch { words, word_ids, labels: read_record_labels(batch) })
        };
        let mut words = Interner::with_capacity(1 << 14);
        let mut word_counts = Vec::new();
        let mut writer = ArrayWriter::new(job, job.memory_budget() / 12);
        let mut offsets = vec![0];
        let merge_batch = |mut batch: TokenizedBatch| {
            let global_ids = words.merge(&batch.words)?;
            word_counts.resize(words.word_count(), 0u64);
            for id in &mut batch.word_ids.values {
                *id = global_ids[*id as usize];
                word_counts[*id as usize] += 1;
            }
            let ends = &batch.word_ids.offsets[1..];
            offsets.extend(ends.iter().map(|end| (writer.position() + end) as u64));
            targets.add_records(&batch.labels)?;
            writer.extend(&batch.word_ids.values)
        };
        let batch_bytes = (job.memory_budget() / 512).clamp(16 << 10, 1 << 20);
        process_batches(source, batch_bytes, job, tokenize_batch, merge_batch)?;
        Ok(Self { words, word_counts, word_ids: writer.finish()?, offsets })
    }

    /// Returns the ids of the words that get a row, in descending order of count. Those are
    /// `required_words`, [`END_OF_TEXT`], and the words with at least `min_count` occurrences.
    fn select_words(&mut self, required_words: &[String], min_count: u64) -> Vec<u32> {
        let Self { words, word_counts, .. } = self;
        let required_words =
            required_words.iter().map(String::as_bytes).filter(|word| !word.contains(&0));
        for word in required_words.chain([END_OF_TEXT]) {
            let id = words.intern(word) as usize;
            word_counts.resize(words.word_count(), 0);
            word_counts[id] = word_counts[id].max(min_count);
        }
        let mut ids: Vec<_> = (0..words.word_count() as u32)
            .filter(|&id| word_counts[id as usize] >= min_count)
            .collect();
        ids.sort_by_key(|&id| Reverse(word_counts[id as usize]));
        ids
    }

    /// Returns the features of each word: its row if it is in `selected_ids`, then the buckets of
    /// its subwords, offset by the number of word rows.
    fn list_word_features(&self, selected_ids: &[u32], hasher: NgramHasher) -> Ragged<u32> {
        let word_row_count = selected_ids.len() as u32;
        let mut word_rows = vec![NO_ROW; self.words.word_count()];
        (0..).zip(selected_ids).for_each(|(row, &id)| word_rows[id as usize] = row);
        let mut features = Ragged::default();
        let mut padded = Vec::new();
        for (word, row) in self.words.words().zip(word_rows) {
            features.values.extend((row != NO_ROW).then_some(row));
            hasher.for_each_subword(word, &mut padded, |bucket| {
                features.values.push(word_row_count + bucket);
            });
            features.end_row();
        }
        features
    }
}

impl TrainingCorpus {
    /// Adds the labels of `source` to `targets`. `required_words` get a row even if they are rare.
    pub fn read(
        source: &mut dyn Source,
        preprocessor: &Preprocessor,
        targets: &mut TargetsBuilder,
        required_words: &[String],
        options: &FastTextOptions,
        job: &Job,
    ) -> Result<Self> {
        let hasher = options.to_hasher();
        check_bucket_memory(hasher.bucket_count, job)?;
        let mut corpus = TokenizedCorpus::read(source, preprocessor, targets, job)?;
        let selected_ids = corpus.select_words(required_words, options.min_count);
        let word_row_count = selected_ids.len() as u32;
        let word_features = corpus.list_word_features(&selected_ids, hasher);
        let word_hashes: Vec<_> = corpus.words.words().map(hash_word).collect();

        let count_features = |texts: Range<usize>| {
            with_scratch(|scratch| {
                let offsets = &corpus.offsets[texts.start..=texts.end];
                let base = offsets[0];
                let word_ids =
                    corpus.word_ids.read(base as usize..offsets[texts.len()] as usize)?;
                let mut rows = SparseBuffer::default();
                let mut text_hashes = Vec::new();
                for &[start, end] in offsets.array_windows() {
                    scratch.ids.clear();
                    text_hashes.clear();
                    for &id in &word_ids[(start - base) as usize..(end - base) as usize] {
                        scratch.ids.extend(word_features.row(id as usize).iter().copied());
                        text_hashes.push(word_hashes[id as usize]);
                    }
                    hasher.for_each_word_ngram(&text_hashes, |bucket, _| {
                        scratch.ids.push(word_row_count + bucket);
                    });
                    scratch.count_ids(word_row_count as usize + hasher.bucket_count as usize);
                    let total = scratch.ids.len() as f32;
                    scratch.values.iter_mut().for_each(|count| *count /= total);
                    scratch.append_row_to(&mut rows);
                }
                Ok(rows)
            })
        };

        // 0 marks a bucket without a row, since row 0 belongs to a word.
        let mut bucket_rows = vec![0; hasher.bucket_count as usize];
        let mut kept_buckets = Vec::new();
        let mut document_frequencies = vec![0u32; word_row_count as usize];
        let mut writer = FeatureMatrixWriter::new(job);
        let assign_bucket_rows = |mut rows: SparseBuffer| {
            for index in 0..rows.columns.len() {
                let upcoming = rows.columns.get(index + PREFETCH_DISTANCE);
                let upcoming_bucket = upcoming.map_or(0, |id| id.saturating_sub(word_row_count));
                prefetch(&bucket_rows, upcoming_bucket as usize);
                if let Some(bucket) = rows.columns[index].checked_sub(word_row_count) {
                    if bucket_rows[bucket as usize] == 0 {
                        bucket_rows[bucket as usize] = document_frequencies.len() as u32;
                        kept_buckets.push(bucket);
                        document_frequencies.push(0);
                    }
                    rows.columns[index] = bucket_rows[bucket as usize];
                }
            }
            for &row in &rows.columns {
                let frequency = &mut document_frequencies[row as usize];
                *frequency = frequency.saturating_add(1);
            }
            writer.push(&rows)
        };
        let text_ranges = chunk_rows(&corpus.offsets, 1 << 15).map(Ok);
        for_each_ordered(job, text_ranges, count_features, assign_bucket_rows)?;

        let words = selected_ids
            .iter()
            .map(|&id| (corpus.words.word(id).into(), corpus.word_counts[id as usize]))
            .collect();
        Ok(Self { words, kept_buckets, document_frequencies, texts: writer.finish()? })
    }
}
