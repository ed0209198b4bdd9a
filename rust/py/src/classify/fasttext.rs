//! Bindings for fastText models.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use fastnlp_core::classify::{self, FastTextOptions, PretrainedVectors};
use fastnlp_core::text::{Batch, process_batches};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};

use super::classifier::{Classifier, to_py_strings};
use super::targets::PyTargets;
use crate::convert::{
    ModelArchive, NumpyVector, Options, PyJob, PySource, list_words, to_py_error, wrap_py_error,
};
use crate::preprocessor::PyPreprocessor;

/// For a text up to this size, releasing the GIL costs more than it saves.
const MAX_BYTES_WITH_GIL: usize = 2000;

/// Extracted from a `fastnlp.classify.fasttext.PretrainedVectors`.
#[derive(FromPyObject)]
struct PyPretrainedVectors<'py> {
    words: Vec<String>,
    matrix: PyReadonlyArray1<'py, f32>,
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct FastText {
    model: Arc<classify::FastText>,
    #[pyo3(get)]
    prefixed_labels: Vec<Py<PyString>>,
}

impl FastText {
    fn from_model(py: Python, model: classify::FastText) -> Self {
        Self { prefixed_labels: to_py_strings(py, &model.prefixed_labels), model: Arc::new(model) }
    }

    fn get_labels(&self, top_k: &[(u32, f32)]) -> impl ExactSizeIterator<Item = &Py<PyString>> {
        top_k.iter().map(|&(label, _)| &self.prefixed_labels[label as usize])
    }
}

#[pymethods]
impl FastText {
    #[new]
    fn new(py: Python, archive: &ModelArchive) -> PyResult<Self> {
        let model = py.detach(|| classify::FastText::from_archive(&archive.0));
        Ok(Self::from_model(py, model.map_err(to_py_error)?))
    }

    #[staticmethod]
    fn open(py: Python, path: PathBuf) -> PyResult<Self> {
        let model = py.detach(|| classify::FastText::open(&path));
        Ok(Self::from_model(py, model.map_err(to_py_error)?))
    }

    #[staticmethod]
    fn train(
        sources: &Bound<PyAny>,
        preprocessor: PyPreprocessor,
        targets: PyTargets,
        mut vectors: Option<PyPretrainedVectors>,
        options: Options<FastTextOptions>,
        job: PyJob,
    ) -> PyResult<Self> {
        let py = sources.py();
        let mut source = PySource::new(sources, &job)?;
        let targets = targets.into_builder()?;
        let vectors = match &mut vectors {
            Some(PyPretrainedVectors { words, matrix }) => {
                Some(PretrainedVectors { words: std::mem::take(words), matrix: matrix.as_slice()? })
            }
            None => None,
        };
        let model = job.run(py, |job| {
            classify::FastText::train(&mut source, preprocessor.0, targets, vectors, options.0, job)
        })?;
        Ok(Self::from_model(py, model))
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.model.to_archive())
    }

    fn to_classifier(&self, py: Python) -> Classifier {
        Classifier::from_model(py, self.model.clone())
    }

    #[getter]
    fn word_count(&self) -> usize {
        self.model.words().word_count()
    }

    #[getter]
    fn dim(&self) -> usize {
        self.model.dim()
    }

    #[getter]
    fn is_quantized(&self) -> bool {
        self.model.is_quantized
    }

    fn list_words(&self) -> Vec<Cow<'_, str>> {
        list_words(self.model.words())
    }

    fn embed_word<'py>(&self, py: Python<'py>, word: &str) -> NumpyVector<'py, f32> {
        self.model.embed_word(word).into_pyarray(py)
    }

    fn embed_text<'py>(
        &self,
        py: Python<'py>,
        text: &str,
        emulate_original: bool,
    ) -> PyResult<NumpyVector<'py, f32>> {
        Ok(self.model.embed_text(text, emulate_original).map_err(to_py_error)?.into_pyarray(py))
    }

    fn embed_source<'py>(
        &self,
        sources: &Bound<'py, PyAny>,
        job: PyJob,
    ) -> PyResult<NumpyVector<'py, f32>> {
        let py = sources.py();
        let mut source = PySource::new(sources, &job)?;
        Ok(job.run(py, |job| self.model.embed_source(&mut source, job))?.into_pyarray(py))
    }

    fn export(&self, py: Python, path: PathBuf, job: PyJob) -> PyResult<()> {
        job.run(py, |job| self.model.export(&path, job))
    }

    /// Returns what fastText's `predict` returns for one text: labels and probabilities.
    fn predict_top_k<'py>(
        &self,
        py: Python<'py>,
        text: &str,
        k: usize,
        threshold: f32,
    ) -> PyResult<(Bound<'py, PyTuple>, NumpyVector<'py, f64>)> {
        let predict = || self.model.predict_top_k(text, k, threshold);
        let top_k = if text.len() > MAX_BYTES_WITH_GIL { py.detach(predict) } else { predict() }
            .map_err(to_py_error)?;
        let probabilities = top_k.iter().map(|&(_, probability)| probability.into());
        Ok((PyTuple::new(py, self.get_labels(&top_k))?, PyArray1::from_iter(py, probabilities)))
    }

    /// Returns what fastText's `predict` returns for a list of texts: a list of labels and a list
    /// of probabilities, each with one item per text.
    fn predict_top_k_batch(
        &self,
        sources: &Bound<PyAny>,
        k: usize,
        threshold: f32,
        job: PyJob,
    ) -> PyResult<(Py<PyList>, Py<PyList>)> {
        let py = sources.py();
        let mut source = PySource::new(sources, &job)?;
        let label_lists = PyList::empty(py).unbind();
        let probability_arrays = PyList::empty(py).unbind();
        let predict_batch = |batch: &Batch| {
            batch
                .records()
                .map(|record| self.model.predict_top_k(&record.text(), k, threshold))
                .collect()
        };
        let append_results = |results: Vec<Vec<(u32, f32)>>| {
            Python::attach(|py| {
                results.iter().try_for_each(|top_k| {
                    let probabilities = top_k.iter().map(|&(_, probability)| probability);
                    label_lists.bind(py).append(PyList::new(py, self.get_labels(top_k))?)?;
                    probability_arrays.bind(py).append(PyArray1::from_iter(py, probabilities))
                })
            })
            .map_err(wrap_py_error)
        };
        job.run(py, |job| {
            process_batches(&mut source, 256 << 10, job, predict_batch, append_results)
        })?;
        Ok((label_lists, probability_arrays))
    }
}
