//! Bindings for topic models.

use std::borrow::Cow;

use fastnlp_core::collections::Ragged;
use fastnlp_core::topics::{
    self, DocumentInput, GibbsTrainer, OnlineTrainer, PlsaIteration, PlsaTrainer, TopicParameters,
    WordFilter,
};
use fastnlp_core::{Job, Result};
use numpy::{IntoPyArray, PyArrayMethods, PyReadonlyArray1, ToPyArray};
use pyo3::prelude::*;
use serde_json::Value;

use crate::convert::{
    ArrayView, ModelArchive, NumpyVector, Options, PyJob, PySource, SparseInput, list_words,
    to_py_error, view_sparse, wrap_py_error,
};
use crate::features::{PyFeatureExtractor, Vectorizer};

/// Extracted from a `fastnlp.topics.lda.AuthorIndex`.
#[derive(FromPyObject)]
struct AuthorIndex {
    names: Vec<String>,
    /// For each document, indices into `names`.
    document_authors: Vec<Vec<u32>>,
}

/// Extracted from a `fastnlp.topics.documents.DocumentInput`.
#[derive(FromPyObject)]
struct PyDocumentInput<'py> {
    matrix: Option<SparseInput<'py>>,
    /// Used only if there is no `matrix`.
    sources: Bound<'py, PyAny>,
}

impl PyDocumentInput<'_> {
    fn run_job<T: Send>(
        &self,
        job: &PyJob,
        work: impl FnOnce(DocumentInput, &Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let mut source = None;
        let input = match &self.matrix {
            Some(matrix) => DocumentInput::Counts(view_sparse(matrix)?),
            None => DocumentInput::Text(source.insert(PySource::new(&self.sources, job)?)),
        };
        job.run(self.sources.py(), |job| work(input, job))
    }
}

/// A [`PlsaIteration`] as a dict, which a worker process can pickle.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct PyPlsaIteration<'py> {
    word_counts: NumpyVector<'py, f32>,
    log_likelihood: f64,
    doc_topic: NumpyVector<'py, f32>,
}

/// A [`topics::Evaluation`] as a dict.
#[derive(IntoPyObject)]
struct PyEvaluation<'py> {
    document_count: u64,
    token_count: f64,
    log_likelihood: f64,
    unigram_log_likelihood: f64,
    cooccurrences: NumpyVector<'py, u64>,
}

/// In its training methods, `metadata` is stored as the model's options.
#[pyclass(frozen, module = "fastnlp._core")]
pub struct Documents(topics::Documents);

#[pymethods]
impl Documents {
    #[staticmethod]
    fn from_sources(
        sources: &Bound<PyAny>,
        extractor: PyFeatureExtractor,
        word_filter: Options<WordFilter>,
        job: PyJob,
    ) -> PyResult<Self> {
        let mut source = PySource::new(sources, &job)?;
        job.run(sources.py(), |job| {
            topics::Documents::from_source(&mut source, extractor.into(), &word_filter.0, job)
        })
        .map(Self)
    }

    #[staticmethod]
    fn from_matrix(
        py: Python,
        matrix: SparseInput,
        words: Vec<String>,
        extractor: PyFeatureExtractor,
        job: PyJob,
    ) -> PyResult<Self> {
        let matrix = view_sparse(&matrix)?;
        job.run(py, |job| topics::Documents::from_matrix(matrix, &words, extractor.into(), job))
            .map(Self)
    }

    #[getter]
    fn offsets<'py>(&self, py: Python<'py>) -> NumpyVector<'py, u64> {
        self.0.matrix.offsets.to_pyarray(py)
    }

    #[getter]
    fn columns(&self) -> ArrayView {
        ArrayView::new(&self.0.matrix.columns)
    }

    #[getter]
    fn values(&self) -> ArrayView {
        ArrayView::new(&self.0.matrix.values)
    }

    #[getter]
    fn vectorizer(&self) -> Vectorizer {
        Vectorizer(self.0.lexicon.vectorizer.clone())
    }

    #[getter]
    fn document_count(&self) -> usize {
        self.0.document_count()
    }

    #[getter]
    fn word_count(&self) -> usize {
        self.0.word_count()
    }

    #[getter]
    fn token_count(&self) -> f64 {
        self.0.token_count()
    }

    fn estimate_gibbs_memory(&self, options: Options<GibbsTrainer>) -> usize {
        options.0.estimate_memory(self.0.as_sparse(), self.0.token_count())
    }

    /// Trains LDA, or the author-topic model if there are `authors`.
    fn train_gibbs(
        &self,
        py: Python,
        options: Options<GibbsTrainer>,
        metadata: Options<Value>,
        authors: Option<AuthorIndex>,
        job: PyJob,
    ) -> PyResult<TopicModel> {
        let kind = if authors.is_some() { "author-topics" } else { "lda" };
        let names = authors.as_ref().map_or(&[][..], |authors| &authors.names);
        let author_ids: Option<Ragged<u32>> = authors
            .as_ref()
            .map(|authors| authors.document_authors.iter().map(Vec::as_slice).collect());
        job.run(py, |job| {
            let parameters = options.0.train(self.0.as_sparse(), author_ids.as_ref(), job)?;
            topics::TopicModel::new(kind, metadata.0, &self.0, names, parameters)?
                .with_document_topics(&self.0, job)
        })
        .map(TopicModel)
    }

    /// With zero epochs, the result only initializes distributed training, and has no `doc_topic`.
    fn train_online(
        &self,
        py: Python,
        options: Options<OnlineTrainer>,
        metadata: Options<Value>,
        job: PyJob,
    ) -> PyResult<TopicModel> {
        job.run(py, |job| {
            let parameters = options.0.train(&self.0, job)?;
            let model = topics::TopicModel::new("lda", metadata.0, &self.0, &[], parameters)?;
            if options.0.epochs == 0 { Ok(model) } else { model.with_document_topics(&self.0, job) }
        })
        .map(TopicModel)
    }

    /// `run_iteration`, if there is one, is called as a [`topics::DistributedIteration`].
    fn train_plsa(
        &self,
        py: Python,
        options: Options<PlsaTrainer>,
        metadata: Options<Value>,
        run_iteration: Option<Py<PyAny>>,
        job: PyJob,
    ) -> PyResult<TopicModel> {
        let distributed = run_iteration.map(|callback| {
            move |word_topic: &[f32], is_last: bool| {
                Python::attach(|py| {
                    let arguments = (word_topic.to_pyarray(py), is_last);
                    let result: PyPlsaIteration = callback.bind(py).call1(arguments)?.extract()?;
                    Ok(PlsaIteration {
                        word_counts: result.word_counts.to_vec()?,
                        log_likelihood: result.log_likelihood,
                        doc_topic: result.doc_topic.to_vec()?,
                    })
                })
                .map_err(wrap_py_error)
            }
        });
        job.run(py, |job| {
            let distributed = distributed.as_ref().map(|callback| callback as _);
            let parameters = options.0.train(&self.0, distributed, job)?;
            topics::TopicModel::new("plsa", metadata.0, &self.0, &[], parameters)?
                .with_document_topics(&self.0, job)
        })
        .map(TopicModel)
    }

    /// `right_vectors` is a row-major word-by-topic matrix.
    fn create_lsa(
        &self,
        py: Python,
        right_vectors: PyReadonlyArray1<f32>,
        singular_values: PyReadonlyArray1<f32>,
        metadata: Options<Value>,
        job: PyJob,
    ) -> PyResult<TopicModel> {
        let parameters =
            TopicParameters::from_factors(right_vectors.to_vec()?, singular_values.to_vec()?);
        job.run(py, |job| {
            topics::TopicModel::new("lsa", metadata.0, &self.0, &[], parameters)?
                .with_document_topics(&self.0, job)
        })
        .map(TopicModel)
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct TopicModel(topics::TopicModel);

#[pymethods]
impl TopicModel {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        topics::TopicModel::from_archive(&archive.0).map(Self).map_err(to_py_error)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    fn list_words(&self) -> Vec<Cow<'_, str>> {
        list_words(self.0.lexicon.words())
    }

    fn list_authors(&self) -> Vec<Cow<'_, str>> {
        list_words(&self.0.authors)
    }

    fn list_removed_words(&self) -> Vec<Cow<'_, str>> {
        list_words(&self.0.lexicon.removed_words)
    }

    #[getter]
    fn removal_reasons(&self) -> ArrayView {
        ArrayView::new(&self.0.lexicon.removal_reasons)
    }

    fn transform(
        &self,
        documents: PyDocumentInput,
        callback: Py<PyAny>,
        job: PyJob,
    ) -> PyResult<()> {
        let mut emit_rows = |rows: Vec<f32>| {
            Python::attach(|py| callback.call1(py, (rows.into_pyarray(py),)).map(drop))
                .map_err(wrap_py_error)
        };
        documents.run_job(&job, |input, job| self.0.transform(input, job, &mut emit_rows))
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        documents: PyDocumentInput,
        top_words: Vec<u32>,
        job: PyJob,
    ) -> PyResult<PyEvaluation<'py>> {
        let result =
            documents.run_job(&job, |input, job| self.0.evaluate(input, &top_words, job))?;
        Ok(PyEvaluation {
            document_count: result.document_count,
            token_count: result.completion.token_count,
            log_likelihood: result.completion.log_likelihood,
            unigram_log_likelihood: result.completion.unigram_log_likelihood,
            cooccurrences: result.cooccurrences.into_pyarray(py),
        })
    }

    fn compute_expected_counts(
        &self,
        documents: PyDocumentInput,
        job: PyJob,
    ) -> PyResult<TopicCounts> {
        documents
            .run_job(&job, |input, job| self.0.compute_expected_counts(input, job))
            .map(TopicCounts)
    }

    fn with_document_topics(
        &self,
        py: Python,
        documents: &Documents,
        job: PyJob,
    ) -> PyResult<Self> {
        job.run(py, |job| self.0.clone().with_document_topics(&documents.0, job)).map(Self)
    }

    fn apply_counts(&self, py: Python, counts: &TopicCounts, rate: f32) -> PyResult<Self> {
        py.detach(|| self.0.apply_counts(&counts.0, rate)).map(Self).map_err(to_py_error)
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct TopicCounts(topics::ExpectedCounts);

#[pymethods]
impl TopicCounts {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        topics::ExpectedCounts::from_archive(&archive.0).map(Self).map_err(to_py_error)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    fn merge(&self, other: &Self) -> PyResult<Self> {
        self.0.merge(&other.0).map(Self).map_err(to_py_error)
    }
}

/// Runs one PLSA iteration on one shard; see [`topics::run_shard_iteration`].
#[pyfunction]
fn run_plsa_iteration<'py>(
    py: Python<'py>,
    matrix: SparseInput,
    word_topic: PyReadonlyArray1<f32>,
    topic_count: usize,
    doc_topic: Option<PyReadonlyArray1<f32>>,
    job: PyJob,
) -> PyResult<PyPlsaIteration<'py>> {
    let matrix = view_sparse(&matrix)?;
    let word_topic = word_topic.as_slice()?;
    let doc_topic = doc_topic.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
    let result = job.run(py, |job| {
        topics::run_shard_iteration(matrix, word_topic, topic_count, doc_topic, job)
    })?;
    Ok(PyPlsaIteration {
        word_counts: result.word_counts.into_pyarray(py),
        log_likelihood: result.log_likelihood,
        doc_topic: result.doc_topic.into_pyarray(py),
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Documents>()?;
    module.add_class::<TopicCounts>()?;
    module.add_class::<TopicModel>()?;
    module.add_function(wrap_pyfunction!(run_plsa_iteration, module)?)?;
    module.add("MAX_TOPICS", topics::MAX_TOPICS)?;
    Ok(())
}
