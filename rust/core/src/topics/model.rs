//! A trained topic model of any kind: a weight for each word in each topic, stored by word.

use serde_json::Value;

use super::documents::{Documents, Lexicon};
use super::inference::{BagOfWords, InferenceMethod, TopicInferencer};
use super::parameters::TopicParameters;
use super::topic_rows::{MIN_WEIGHT, count_blocks};
use crate::collections::{Array, ArrayWriter, SparseBuffer, SparseView, Vocabulary, chunk_rows};
use crate::features::FeatureMatrix;
use crate::io::ModelArchive;
use crate::math::simd::{AlignedF32x8, Simd, dispatch, level};
use crate::math::sparse_product::sum_weighted_rows;
use crate::runtime::for_each_ordered;
use crate::text::{Source, process_batches};
use crate::{Error, Job, Result};

/// The documents that a model is applied to.
pub enum DocumentInput<'a> {
    Text(&'a mut (dyn Source + Send)),
    /// Unweighted counts from the user.
    Counts(SparseView<'a>),
    /// Rows from the model's own vectorizer.
    Vectorized(&'a FeatureMatrix),
}

#[derive(Clone)]
pub struct TopicModel {
    kind: String,
    options: Value,
    pub lexicon: Lexicon,
    /// The number of tokens of each word in the training corpus.
    pub word_totals: Array<f32>,
    pub authors: Vocabulary,
    pub parameters: TopicParameters,
}

/// Computes the topics of one document at a time, and reuses its buffers.
pub(super) struct DocumentTransformer<'a> {
    model: &'a TopicModel,
    inferencer: TopicInferencer,
    /// Contiguous, padded copies of the rows of the document's words.
    word_rows: Vec<AlignedF32x8>,
    /// 0, 1, 2 and so on: the indices of `word_rows`.
    row_indices: Vec<u32>,
}

impl<'a> DocumentTransformer<'a> {
    pub fn new(model: &'a TopicModel) -> Self {
        let inferencer = TopicInferencer::new(model.inference_method(), &model.parameters.alpha);
        Self { model, inferencer, word_rows: Vec::new(), row_indices: Vec::new() }
    }

    /// Writes the topic proportions of `bag` to `output`, or for LSA its projection.
    #[inline(always)]
    pub fn transform_document<S: Simd>(
        &mut self,
        simd: S,
        BagOfWords { words, counts }: BagOfWords,
        output: &mut [f32],
        job: &Job,
    ) -> Result<()> {
        let model = self.model;
        if model.is_lsa() {
            sum_weighted_rows(simd, words, counts, &model.parameters.word_topic, output);
            return Ok(());
        }
        let block_count = count_blocks(output.len());
        self.word_rows.resize(words.len() * block_count, AlignedF32x8::default());
        self.row_indices.extend(self.row_indices.len() as u32..words.len() as u32);
        for (&word, row) in words.iter().zip(self.word_rows.chunks_exact_mut(block_count)) {
            let row = AlignedF32x8::as_floats_mut(row);
            for (weight, probability) in row.iter_mut().zip(model.word_row(word)) {
                *weight = probability.max(MIN_WEIGHT);
            }
        }
        let bag = BagOfWords { words: &self.row_indices[..words.len()], counts };
        self.inferencer.infer_topics(simd, bag, &self.word_rows, job)?;
        self.inferencer.write_proportions(output);
        Ok(())
    }
}

impl TopicModel {
    /// `options` must be a JSON object. It is stored, and not interpreted.
    pub fn new(
        kind: &str,
        options: Value,
        documents: &Documents,
        authors: &[String],
        parameters: TopicParameters,
    ) -> Result<Self> {
        let word_totals: Vec<f32> =
            documents.word_totals.iter().map(|&total| total as f32).collect();
        let model = Self {
            kind: kind.into(),
            options,
            lexicon: documents.lexicon.clone(),
            word_totals: word_totals.into(),
            authors: Vocabulary::new(&authors.iter().map(String::as_bytes).collect::<Vec<_>>()),
            parameters,
        };
        model.validate_shapes()?;
        Ok(model)
    }

    /// Infers `doc_topic` from the training `documents`, unless the trainer has provided it.
    pub fn with_document_topics(mut self, documents: &Documents, job: &Job) -> Result<Self> {
        if self.parameters.doc_topic.is_empty() {
            let mut writer = ArrayWriter::new(job, job.memory_budget() / 8);
            job.start_stage("inferring topics", documents.document_count(), "documents");
            let input = DocumentInput::Vectorized(&documents.matrix);
            self.transform(input, job, &mut |rows| writer.extend(&rows))?;
            self.parameters.doc_topic = writer.finish()?;
        }
        Ok(self)
    }

    fn validate_shapes(&self) -> Result<()> {
        let parameters = &self.parameters;
        let topic_count = self.topic_count();
        let word_count = self.lexicon.words().word_count();
        let is_consistent = topic_count > 0
            && parameters.word_topic.len() == word_count * topic_count
            && parameters.alpha.len() == topic_count
            && self.word_totals.len() == word_count
            && parameters.doc_topic.len().is_multiple_of(topic_count)
            && parameters.author_topic.len() == self.authors.word_count() * topic_count
            && parameters.trace.len().is_multiple_of(2);
        is_consistent
            .then_some(())
            .ok_or_else(|| Error::corrupt_model("the topic tables have inconsistent shapes"))
    }

    pub fn topic_count(&self) -> usize {
        self.parameters.topic_sizes.len()
    }

    #[inline(always)]
    pub(super) fn is_lsa(&self) -> bool {
        self.kind == "lsa"
    }

    #[inline(always)]
    pub(super) fn word_row(&self, word: u32) -> &[f32] {
        &self.parameters.word_topic[word as usize * self.topic_count()..][..self.topic_count()]
    }

    pub(super) fn inference_method(&self) -> InferenceMethod {
        if self.kind == "plsa" { InferenceMethod::Em } else { InferenceMethod::Cvb0 }
    }

    /// Calls `process` on batches of weighted rows in parallel, and `consume` on its results in order.
    pub(super) fn map_batches<R: Send>(
        &self,
        input: DocumentInput,
        job: &Job,
        process: &(dyn Fn(SparseBuffer) -> Result<R> + Sync),
        consume: &mut dyn FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let vectorizer = &self.lexicon.vectorizer;
        let batch_entries = ((1 << 20) / self.topic_count()).clamp(256, 8192);
        match input {
            DocumentInput::Text(source) => process_batches(
                source,
                8 * batch_entries,
                job,
                |batch| process(vectorizer.transform_batch(batch, job)?),
                consume,
            ),
            DocumentInput::Counts(matrix) if matrix.column_count != vectorizer.column_count() => {
                Err(Error::invalid(format!(
                    "the matrix has {} columns, but the model has {} words",
                    matrix.column_count,
                    vectorizer.column_count()
                )))
            }
            DocumentInput::Counts(matrix) => for_each_ordered(
                job,
                chunk_rows(matrix.offsets, batch_entries).map(Ok),
                |rows| process(vectorizer.apply_weighting(matrix.copy_rows(rows))),
                consume,
            ),
            DocumentInput::Vectorized(matrix) => {
                let tasks = chunk_rows(&matrix.offsets, batch_entries)
                    .inspect(|rows| job.advance(rows.len()));
                for_each_ordered(
                    job,
                    tasks.map(Ok),
                    |rows| process(matrix.read_rows(rows)?),
                    consume,
                )
            }
        }
    }

    /// Calls `callback` with a row-major document-by-topic matrix for each batch, in order.
    pub fn transform(
        &self,
        input: DocumentInput,
        job: &Job,
        callback: &mut dyn FnMut(Vec<f32>) -> Result<()>,
    ) -> Result<()> {
        let transform_batch = |batch: SparseBuffer| {
            let documents = SparseView::from_buffer(&batch, self.word_totals.len());
            let mut transformer = DocumentTransformer::new(self);
            let mut doc_topic = vec![0.0; documents.row_count() * self.topic_count()];
            dispatch!(level(), simd => {
                for (row, output) in doc_topic.chunks_exact_mut(self.topic_count()).enumerate() {
                    let bag = BagOfWords::from_row(documents, row);
                    transformer.transform_document(simd, bag, output, job)?;
                }
                Ok::<_, Error>(())
            })?;
            Ok(doc_topic)
        };
        self.map_batches(input, job, &transform_batch, callback)
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(&self.kind, &self.options);
        let parameters = &self.parameters;
        self.lexicon.store(&mut archive);
        self.authors.store_as("authors", &mut archive);
        for (name, values) in [
            ("frequencies", &self.word_totals),
            ("word_topic", &parameters.word_topic),
            ("sizes", &parameters.topic_sizes),
            ("alpha", &parameters.alpha),
            ("beta", &vec![parameters.beta].into()),
            ("doc_topic", &parameters.doc_topic),
            ("author_topic", &parameters.author_topic),
            ("trace", &parameters.trace),
        ] {
            archive.put(name, values);
        }
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let parameters = TopicParameters {
            word_topic: archive.get("word_topic")?,
            topic_sizes: archive.get("sizes")?,
            alpha: archive.get("alpha")?,
            beta: archive.get::<f32>("beta")?.iter().sum(),
            doc_topic: archive.get("doc_topic")?,
            author_topic: archive.get("author_topic")?,
            trace: archive.get("trace")?,
        };
        let model = Self {
            kind: archive.header.kind.clone(),
            options: archive.header.options.clone(),
            lexicon: Lexicon::restore(archive)?,
            authors: Vocabulary::restore_as("authors", archive)?,
            word_totals: archive.get("frequencies")?,
            parameters,
        };
        model.validate_shapes()?;
        Ok(model)
    }
}
