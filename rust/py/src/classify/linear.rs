//! Bindings for naive Bayes and logistic regression.

use std::sync::Arc;

use fastnlp_core::classify::{
    self, LogisticOptions, NaiveBayesOptions, TargetsBuilder, TrainingInput,
};
use fastnlp_core::{Job, Result};
use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::classifier::Classifier;
use super::targets::PyTargets;
use crate::convert::{
    ArrayView, ModelArchive, NumpyVector, Options, PyJob, PySource, SparseInput, to_py_error,
    view_sparse,
};
use crate::features::{PyFeatureExtractor, Vectorizer};

/// Extracted from a `fastnlp.classify.linear.TextInput` or `MatrixInput`.
#[derive(FromPyObject)]
enum PyTrainingInput<'py> {
    Texts { sources: Bound<'py, PyAny>, extractor: PyFeatureExtractor },
    Matrix { matrix: SparseInput<'py> },
}

impl PyTrainingInput<'_> {
    /// Opens the input and calls `train` without the GIL.
    fn run_training<T: Send>(
        self,
        py: Python,
        targets: PyTargets,
        job: &PyJob,
        train: impl FnOnce(TrainingInput, TargetsBuilder, &Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let targets = targets.into_builder()?;
        let mut source;
        let input = match self {
            Self::Texts { sources, extractor } => {
                source = PySource::new(&sources, job)?;
                TrainingInput::Texts { source: &mut source, extractor: extractor.into() }
            }
            Self::Matrix { ref matrix } => TrainingInput::Matrix(view_sparse(matrix)?),
        };
        job.run(py, |job| train(input, targets, job))
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct LabelCounts(classify::LabelCounts);

#[pymethods]
impl LabelCounts {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        classify::LabelCounts::from_archive(&archive.0).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn train(
        py: Python,
        input: PyTrainingInput,
        targets: PyTargets,
        binary: bool,
        job: PyJob,
    ) -> PyResult<Self> {
        input.run_training(py, targets, &job, |input, targets, job| {
            classify::LabelCounts::train(input, targets, binary, job).map(Self)
        })
    }

    #[staticmethod]
    fn merge(py: Python, parts: Vec<Bound<Self>>, job: PyJob) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|part| &part.get().0).collect();
        job.run(py, |job| classify::LabelCounts::merge(&parts, job)).map(Self)
    }

    fn estimate(
        &self,
        py: Python,
        options: Options<NaiveBayesOptions>,
        job: PyJob,
    ) -> PyResult<LinearClassifier> {
        job.run(py, |job| self.0.estimate(&options.0, job)).map(Arc::new).map(LinearClassifier)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    #[getter]
    fn feature_count(&self) -> usize {
        self.0.feature_count()
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct LinearClassifier(Arc<classify::LinearClassifier>);

#[pymethods]
impl LinearClassifier {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        let model = classify::LinearClassifier::from_archive(&archive.0).map_err(to_py_error)?;
        Ok(Self(Arc::new(model)))
    }

    #[staticmethod]
    fn train_logistic(
        py: Python,
        input: PyTrainingInput,
        targets: PyTargets,
        options: Options<LogisticOptions>,
        job: PyJob,
    ) -> PyResult<Self> {
        let model = input.run_training(py, targets, &job, |input, targets, job| {
            classify::LinearClassifier::train_logistic(input, targets, options.0, job)
        })?;
        Ok(Self(Arc::new(model)))
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    fn to_classifier(&self, py: Python) -> Classifier {
        Classifier::from_model(py, self.0.clone())
    }

    #[getter]
    fn vectorizer(&self) -> Option<Vectorizer> {
        self.0.vectorizer.clone().map(Vectorizer)
    }

    #[getter]
    fn bias(&self) -> ArrayView {
        ArrayView::new(&self.0.bias)
    }

    #[getter]
    fn weights(&self) -> ArrayView {
        ArrayView::new(&self.0.weights)
    }

    fn predict_matrix<'py>(
        &self,
        py: Python<'py>,
        matrix: SparseInput,
        job: PyJob,
    ) -> PyResult<NumpyVector<'py, f32>> {
        let matrix = view_sparse(&matrix)?;
        Ok(job.run(py, |job| self.0.predict_matrix(matrix, job))?.into_pyarray(py))
    }
}
