//! Bindings for word vectors, co-occurrence counts and nearest-neighbor search.

use std::borrow::Cow;
use std::path::PathBuf;

use fastnlp_core::collections::{Ragged, Vocabulary};
use fastnlp_core::text::Record;
use fastnlp_core::vectors::{
    self, ContextOptions, ReadOptions, ScoredWord, TrainingOptions, VectorFormat, Word2VecOptions,
};
use numpy::{IntoPyArray, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::convert::{
    ArrayView, ModelArchive, NumpyVector, Options, PyJob, PySource, SparseOutput, as_short_text,
    list_words, sparse_to_numpy, to_py_error,
};
use crate::preprocessor::PyPreprocessor;

#[pyclass(frozen, module = "fastnlp._core")]
pub struct Vectors(vectors::Vectors);

#[pymethods]
impl Vectors {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        vectors::validate_word2vec_options(&archive.0).map_err(to_py_error)?;
        vectors::Vectors::from_archive(&archive.0).map(Self).map_err(to_py_error)
    }

    /// Copies row-major matrices. `context_matrix` and `word_counts` may be empty. `metadata` is
    /// stored as the model's options.
    #[staticmethod]
    fn from_arrays(
        kind: &str,
        words: Vec<PyBackedStr>,
        matrix: PyReadonlyArray1<f32>,
        context_matrix: PyReadonlyArray1<f32>,
        word_counts: Vec<u64>,
        preprocessor: PyPreprocessor,
        metadata: Options<serde_json::Value>,
    ) -> PyResult<Self> {
        let words: Vec<_> = words.iter().map(|word| word.as_bytes()).collect();
        let matrix = matrix.to_vec()?.into();
        let vectors = vectors::Vectors::new(
            kind,
            Vocabulary::new(&words),
            matrix,
            preprocessor.0,
            metadata.0,
        )
        .map_err(to_py_error)?;
        Ok(Self(vectors.with_training_state(context_matrix.to_vec()?.into(), word_counts.into())))
    }

    #[staticmethod]
    fn train_word2vec(
        sources: &Bound<PyAny>,
        preprocessor: PyPreprocessor,
        context: Options<ContextOptions>,
        training: Options<TrainingOptions>,
        base: Option<&Self>,
        job: PyJob,
    ) -> PyResult<Self> {
        let mut source = PySource::new(sources, &job)?;
        let options = Word2VecOptions { context: context.0, training: training.0 };
        let base = base.map(|base| &base.0);
        job.run(sources.py(), |job| {
            vectors::train_word2vec(&mut source, preprocessor.0, &options, base, job)
        })
        .map(Self)
    }

    /// Returns the name of the file's format, or `None`.
    #[staticmethod]
    fn detect_format(
        py: Python,
        path: PathBuf,
        encoding: Option<&str>,
        job: PyJob,
    ) -> PyResult<Option<String>> {
        let format = job.run(py, |job| vectors::detect_format(&path, encoding, job))?;
        Ok(serde_json::json!(format).as_str().map(str::to_owned))
    }

    #[staticmethod]
    fn read(
        py: Python,
        path: PathBuf,
        options: Options<ReadOptions>,
        preprocessor: PyPreprocessor,
        job: PyJob,
    ) -> PyResult<Self> {
        job.run(py, |job| vectors::read_vectors(&path, &options.0, preprocessor.0, job)).map(Self)
    }

    fn export(
        &self,
        py: Python,
        path: PathBuf,
        format: Options<VectorFormat>,
        job: PyJob,
    ) -> PyResult<()> {
        job.run(py, |job| self.0.export(&path, format.0, job))
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    #[getter]
    fn word_count(&self) -> usize {
        self.0.vocabulary.word_count()
    }

    #[getter]
    fn token_count(&self) -> u64 {
        self.0.word_counts.iter().sum()
    }

    #[getter]
    fn dim(&self) -> usize {
        self.0.dim
    }

    #[getter]
    fn matrix(&self) -> ArrayView {
        ArrayView::new(&self.0.matrix)
    }

    #[getter]
    fn context_matrix(&self) -> ArrayView {
        ArrayView::new(&self.0.context_matrix)
    }

    #[getter]
    fn word_counts(&self) -> ArrayView {
        ArrayView::new(&self.0.word_counts)
    }

    fn list_words(&self) -> Vec<Cow<'_, str>> {
        list_words(&self.0.vocabulary)
    }

    fn get_word(&self, id: u32) -> Cow<'_, str> {
        String::from_utf8_lossy(self.0.vocabulary.word(id))
    }

    /// Returns `None` for an unknown word, and for anything that is not a valid string.
    fn find_word(&self, word: &Bound<PyAny>) -> Option<u32> {
        self.0.find_word(&word.extract::<PyBackedStr>().ok()?)
    }

    /// The fast path for one text per call. Returns `None` for a long text or another source.
    fn embed_short_text<'py>(
        &self,
        text: &Bound<'py, PyAny>,
    ) -> PyResult<Option<NumpyVector<'py, f32>>> {
        let py = text.py();
        let Some(text) = as_short_text(text) else { return Ok(None) };
        let mut mean = Vec::new();
        self.0
            .embed_records(std::iter::once(Record::Text(text)), &mut mean)
            .map_err(to_py_error)?;
        Ok(Some(mean.into_pyarray(py)))
    }

    fn embed_sources<'py>(
        &self,
        sources: &Bound<'py, PyAny>,
        job: PyJob,
    ) -> PyResult<NumpyVector<'py, f32>> {
        let py = sources.py();
        let mut source = PySource::new(sources, &job)?;
        Ok(job.run(py, |job| self.0.embed_source(&mut source, job))?.into_pyarray(py))
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct QuantizedIndex(vectors::QuantizedIndex);

#[pymethods]
impl QuantizedIndex {
    #[new]
    fn new(py: Python, matrix: PyReadonlyArray1<f32>, dim: usize) -> PyResult<Self> {
        let matrix = matrix.as_slice()?;
        Ok(Self(py.detach(|| vectors::QuantizedIndex::new(matrix, dim))))
    }

    fn find_candidates<'py>(
        &self,
        py: Python<'py>,
        query: PyReadonlyArray1<'py, f32>,
        k: usize,
        word_count: usize,
    ) -> PyResult<NumpyVector<'py, u32>> {
        let query = query.as_slice()?;
        Ok(py.detach(|| self.0.find_candidates(query, k, word_count)).into_pyarray(py))
    }
}

#[pyclass(module = "fastnlp._core")]
pub struct Ranking(vectors::Ranking);

#[pymethods]
impl Ranking {
    #[new]
    fn new(
        terms: Vec<Vec<u32>>,
        excluded: Vec<Vec<u32>>,
        k: usize,
        is_multiplicative: bool,
    ) -> Self {
        let to_ragged = |rows: Vec<Vec<u32>>| rows.iter().map(Vec::as_slice).collect::<Ragged<_>>();
        Self(vectors::Ranking::new(to_ragged(terms), to_ragged(excluded), k, is_multiplicative))
    }

    fn add_block(
        &mut self,
        py: Python,
        products: PyReadonlyArray1<f32>,
        inverse_norms: PyReadonlyArray1<f32>,
        first_word: u32,
    ) -> PyResult<()> {
        let products = products.as_slice()?;
        let inverse_norms = inverse_norms.as_slice()?;
        py.detach(|| self.0.add_block(products, inverse_norms, first_word));
        Ok(())
    }

    /// Returns a list of (word id, score) pairs for each query.
    fn finish(&mut self) -> Vec<Vec<(u32, f32)>> {
        let to_pair = |&ScoredWord { word, score }| (word, score);
        self.0.finish().map(|words| words.iter().map(to_pair).collect()).collect()
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct Cooccurrences(vectors::Cooccurrences);

#[pymethods]
impl Cooccurrences {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        vectors::Cooccurrences::from_archive(&archive.0).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn train(
        sources: &Bound<PyAny>,
        preprocessor: PyPreprocessor,
        options: Options<ContextOptions>,
        job: PyJob,
    ) -> PyResult<Self> {
        let mut source = PySource::new(sources, &job)?;
        job.run(sources.py(), |job| {
            vectors::Cooccurrences::train(&mut source, preprocessor.0, options.0, job)
        })
        .map(Self)
    }

    #[staticmethod]
    fn merge(py: Python, parts: Vec<Bound<Self>>, job: PyJob) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|part| &part.get().0).collect();
        job.run(py, |job| vectors::Cooccurrences::merge(&parts, job)).map(Self)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    fn list_words(&self) -> Vec<Cow<'_, str>> {
        list_words(&self.0.vocabulary)
    }

    fn find_word(&self, word: &str) -> Option<u32> {
        self.0.vocabulary.id(self.0.preprocessor.normalize_token(word).as_bytes())
    }

    #[getter]
    fn word_counts(&self) -> ArrayView {
        ArrayView::new(&self.0.word_counts)
    }

    #[getter]
    fn offsets(&self) -> ArrayView {
        ArrayView::new(&self.0.matrix.offsets)
    }

    #[getter]
    fn columns(&self) -> ArrayView {
        ArrayView::new(&self.0.matrix.columns)
    }

    #[getter]
    fn weights(&self) -> ArrayView {
        ArrayView::new(&self.0.matrix.weights)
    }

    fn compute_ppmi<'py>(
        &self,
        py: Python<'py>,
        shift: f64,
        exponent: f64,
        job: PyJob,
    ) -> PyResult<SparseOutput<'py>> {
        Ok(sparse_to_numpy(py, job.run(py, |job| self.0.compute_ppmi(shift, exponent, job))?))
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Cooccurrences>()?;
    module.add_class::<QuantizedIndex>()?;
    module.add_class::<Ranking>()?;
    module.add_class::<Vectors>()?;
    Ok(())
}
