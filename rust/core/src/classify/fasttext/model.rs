//! Loading a fastText model, and prediction with it.
//!
//! Where a function takes `emulate_original`, setting it reproduces fastText exactly: a literal
//! `</s>` ends the text, and [`LOG_EPSILON`] is added to probabilities.

use std::cell::RefCell;
use std::fs::File;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::file::{FastTextFile, FileHeader, NO_ROW};
use super::hashing::hash_word;
use super::input::InputLayer;
use super::options::FastTextOptions;
use super::output::{LOG_EPSILON, OutputLayer};
use super::score_cache::RowScoreCache;
use super::word_cache::WordSumCache;
use super::words::{LABEL_PREFIX, split_words};
use crate::classify::classifier::Classifier;
use crate::collections::{Array, Span, Vocabulary};
use crate::io::ModelArchive;
use crate::math::simd::{dispatch, dot, level};
use crate::preprocessor::Preprocessor;
use crate::runtime::ObjectPool;
use crate::text::{Record, Source, Tokens, collect_batches};
use crate::{Error, Job, Result};

const KIND: &str = "fasttext";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct FastTextMetadata {
    /// `None` for a model that was loaded from fastText's file.
    pub training: Option<FastTextOptions>,
    /// The mean loss of each epoch.
    pub history: Vec<f64>,
}

pub struct FastText {
    /// The model in fastText's file format.
    pub(super) file_bytes: Array<u8>,
    metadata: FastTextMetadata,
    preprocessor: Preprocessor,
    /// The labels as the file has them, usually with [`LABEL_PREFIX`].
    pub prefixed_labels: Vec<String>,
    labels: Vec<String>,
    pub(super) input: InputLayer,
    pub(super) output: OutputLayer,
    /// Whether the input matrix in the file is quantized.
    pub is_quantized: bool,
    word_caches: ObjectPool<Box<WordSumCache>>,
    score_cache: Option<RowScoreCache>,
}

#[derive(Default)]
struct PredictionScratch {
    tokens: Tokens,
    word_spans: Vec<Span>,
    word_hashes: Vec<u32>,
    buckets: Vec<u32>,
    rows: Vec<u32>,
    hidden: Vec<f32>,
    tree_buffer: Vec<f32>,
}

/// Calls `operation` with this thread's buffers. They are freed if a long text made them large.
fn with_scratch<R>(operation: impl FnOnce(&mut PredictionScratch) -> R) -> R {
    thread_local!(static SCRATCH: RefCell<Box<PredictionScratch>> = RefCell::default());
    SCRATCH.with_borrow_mut(|scratch| {
        let result = operation(scratch);
        if scratch.word_spans.capacity() > 1 << 20 {
            **scratch = PredictionScratch::default();
        }
        result
    })
}

impl FastText {
    /// The error describes what is wrong with `file_bytes`.
    pub(super) fn new(
        file_bytes: Array<u8>,
        metadata: FastTextMetadata,
        preprocessor: Preprocessor,
    ) -> Result<Self, &'static str> {
        let FastTextFile { header, bucket_rows, input, output } = FastTextFile::parse(&file_bytes)?;
        let FileHeader { loss, hasher, words, labels, .. } = header;
        let label_counts: Vec<_> = labels.iter().map(|label| label.count).collect();
        let prefixed_labels: Vec<_> =
            labels.iter().map(|label| String::from_utf8_lossy(label.text).into_owned()).collect();
        Ok(Self {
            preprocessor,
            score_cache: RowScoreCache::new(&input, labels.len())
                .filter(|_| !hasher.has_subwords()),
            word_caches: ObjectPool::default(),
            labels: prefixed_labels
                .iter()
                .map(|label| label.strip_prefix(LABEL_PREFIX).unwrap_or(label).into())
                .collect(),
            prefixed_labels,
            is_quantized: input.is_quantized(),
            input: InputLayer {
                words: Vocabulary::new(&words.iter().map(|word| word.text).collect::<Vec<_>>()),
                hasher,
                bucket_rows,
                counts_pruned_buckets: metadata.training.is_some(),
                matrix: input.dequantize_if_small(),
            },
            output: OutputLayer::new(loss, output.to_floats(), &label_counts),
            metadata,
            file_bytes,
        })
    }

    /// Memory-maps a `.bin` or `.ftz` file.
    pub fn open(path: &Path) -> Result<Self> {
        let file_bytes = Array::map(File::open(path).map_err(Error::io(path))?, path)?;
        Self::new(file_bytes, FastTextMetadata::default(), Preprocessor::default())
            .map_err(|problem| Error::in_file(path, problem))
    }

    pub fn dim(&self) -> usize {
        self.input.matrix.dim
    }

    pub fn words(&self) -> &Vocabulary {
        &self.input.words
    }

    /// Fills the tokens, word spans and word hashes of `scratch`.
    fn tokenize(
        &self,
        record: &Record,
        emulate_original: bool,
        scratch: &mut PredictionScratch,
    ) -> Result<()> {
        let PredictionScratch { tokens, word_spans, word_hashes, .. } = scratch;
        split_words(record, &self.preprocessor, emulate_original, tokens, word_spans)?;
        word_hashes.clear();
        if self.input.hasher.max_ngram_size > 1 {
            word_hashes.extend(word_spans.iter().map(|&span| hash_word(tokens.bytes(span))));
        }
        Ok(())
    }

    /// Sets `scratch.rows` to the rows of the word n-grams and, unless the model has subwords, of
    /// the words. Returns how many count toward the mean.
    #[inline(always)]
    fn find_rows(&self, scratch: &mut PredictionScratch) -> usize {
        let PredictionScratch { tokens, word_spans, word_hashes, buckets, rows, .. } = scratch;
        rows.clear();
        if !self.input.hasher.has_subwords() {
            self.input.words.lookup(tokens.text(), word_spans, NO_ROW, rows);
            rows.retain(|&row| row != NO_ROW);
        }
        self.input.hasher.for_each_word_ngram(word_hashes, |bucket, _| buckets.push(bucket));
        let row_count = rows.len() + self.input.map_buckets_to_rows(buckets);
        rows.append(buckets);
        row_count
    }

    /// Sets `scratch.hidden` to the mean of the text's rows, and returns their number.
    #[inline(always)]
    fn compute_hidden(&self, scratch: &mut PredictionScratch) -> Result<usize> {
        let mut row_count = self.find_rows(scratch);
        let PredictionScratch { tokens, word_spans, rows, hidden, .. } = scratch;
        hidden.clear();
        hidden.resize(self.dim(), 0.0);
        if self.input.hasher.has_subwords() {
            row_count += self.word_caches.with_nonblocking(
                #[inline(always)]
                |cache| Ok(cache.add_words(&self.input, tokens, word_spans, hidden)),
            )?;
        }
        self.input.matrix.add_rows(rows, hidden);
        let scale = (row_count.max(1) as f32).recip();
        for value in hidden {
            *value *= scale;
        }
        Ok(row_count)
    }

    /// Overwrites `probabilities`, and returns whether `record` has any rows.
    fn compute_probabilities(
        &self,
        record: &Record,
        emulate_original: bool,
        probabilities: &mut [f32],
    ) -> Result<bool> {
        with_scratch(|scratch| {
            self.tokenize(record, emulate_original, scratch)?;
            let epsilon = if emulate_original { LOG_EPSILON } else { 0.0 };
            dispatch!(level(), simd => {
                let row_count;
                if let Some(cache) = &self.score_cache {
                    row_count = self.find_rows(scratch);
                    cache.compute_mean_scores(
                        &self.input.matrix,
                        &self.output.weights,
                        &scratch.rows,
                        row_count,
                        &mut scratch.hidden,
                        probabilities,
                    );
                } else {
                    row_count = self.compute_hidden(scratch)?;
                    self.output.compute_scores(simd, &scratch.hidden, probabilities);
                }
                let buffer = &mut scratch.tree_buffer;
                self.output.convert_to_probabilities(simd, epsilon, probabilities, buffer);
                Ok(row_count > 0)
            })
        })
    }

    /// Returns the label indices and probabilities that fastText's `predict` would return.
    pub fn predict_top_k(&self, text: &str, k: usize, threshold: f32) -> Result<Vec<(u32, f32)>> {
        let mut probabilities = vec![0.0; self.labels.len()];
        let has_rows = self.compute_probabilities(&Record::Text(text), true, &mut probabilities)?;
        let candidates = (0..)
            .zip(probabilities)
            .filter(|&(_, probability)| has_rows && probability >= threshold + LOG_EPSILON);
        let compare = |(left_label, left): &(u32, f32), (right_label, right): &(u32, f32)| {
            right.total_cmp(left).then(right_label.cmp(left_label))
        };
        let mut predictions: Vec<_> = if k == 1 {
            candidates.min_by(compare).into_iter().collect()
        } else {
            candidates.collect()
        };
        predictions.sort_unstable_by(compare);
        predictions.truncate(k);
        Ok(predictions)
    }

    /// Returns the mean of the rows of `word` and of its subwords.
    pub fn embed_word(&self, word: &str) -> Vec<f32> {
        let (sums, row_count) = self.input.sum_word_rows(word.as_bytes());
        sums.iter().map(|sum| sum / row_count.max(1) as f32).collect()
    }

    /// Returns the hidden vector of `text`.
    pub fn embed_text(&self, text: &str, emulate_original: bool) -> Result<Vec<f32>> {
        let mut vector = Vec::new();
        self.append_hidden(&Record::Text(text), emulate_original, &mut vector).map(|()| vector)
    }

    /// Returns the hidden vectors of `source`, as records x `dim`. A skipped record's is NaN.
    pub fn embed_source(&self, source: &mut dyn Source, job: &Job) -> Result<Vec<f32>> {
        collect_batches(source, job, |batch, vectors| {
            batch.records().try_for_each(|record| self.append_hidden(&record, false, vectors))
        })
    }

    fn append_hidden(
        &self,
        record: &Record,
        emulate_original: bool,
        vectors: &mut Vec<f32>,
    ) -> Result<()> {
        with_scratch(|scratch| {
            self.tokenize(record, emulate_original, scratch)?;
            dispatch!(level(), _ => self.compute_hidden(scratch))?;
            let is_skipped = matches!(record, Record::Skipped);
            vectors.extend(
                scratch.hidden.iter().map(|&value| if is_skipped { f32::NAN } else { value }),
            );
            Ok(())
        })
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(KIND, &self.metadata);
        self.preprocessor.store(&mut archive);
        archive.put("image", &self.file_bytes);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        Self::new(archive.get("image")?, archive.options()?, Preprocessor::restore(archive)?)
            .map_err(Error::corrupt_model)
    }
}

impl Classifier for FastText {
    fn labels(&self) -> &[String] {
        &self.labels
    }

    fn predict(&self, record: &Record, probabilities: &mut [f32]) -> Result<()> {
        self.compute_probabilities(record, false, probabilities).map(drop)
    }

    fn predict_as_original(&self, text: &str, probabilities: &mut [f32]) -> Result<()> {
        self.compute_probabilities(&Record::Text(text), true, probabilities).map(drop)
    }

    fn explain(
        &self,
        record: &Record,
        label: usize,
        other_label: usize,
    ) -> Result<Vec<(String, f32)>> {
        let direction = self.output.compute_direction(label, other_label);
        let mut scratch = PredictionScratch::default();
        self.tokenize(record, false, &mut scratch)?;
        let get_word = |index: usize| scratch.tokens.bytes(scratch.word_spans[index]);
        let mut contributions = Vec::new();
        let mut add_contribution = |name: &[u8], sums: &[f32]| {
            let name = String::from_utf8_lossy(name).into_owned();
            contributions.push((name, dot(sums, &direction) as f32));
        };
        for word in (0..scratch.word_spans.len()).map(get_word) {
            let (sums, _) = self.input.sum_word_rows(word);
            add_contribution(word, &sums);
        }
        self.input.hasher.for_each_word_ngram(&scratch.word_hashes, |bucket, word_indices| {
            let mut rows = vec![bucket];
            self.input.map_buckets_to_rows(&mut rows);
            let name = word_indices.map(get_word).collect::<Vec<_>>().join(&b' ');
            add_contribution(&name, &self.input.sum_rows(&rows));
        });
        let row_count = self.compute_hidden(&mut scratch)?.max(1) as f32;
        Ok(contributions.into_iter().map(|(name, score)| (name, score / row_count)).collect())
    }
}
