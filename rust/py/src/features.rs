//! Bindings for feature extraction, which classifiers and topic models share.

use fastnlp_core::features::{self, FeatureConfig, FeatureExtractor};
use pyo3::prelude::*;

use crate::convert::{
    ModelArchive, Options, PyJob, PySource, SparseOutput, sparse_to_numpy, to_py_error,
};
use crate::preprocessor::PyPreprocessor;

/// Extracted from a `fastnlp.features.FeatureExtractor`.
#[derive(FromPyObject)]
pub struct PyFeatureExtractor {
    config: Options<FeatureConfig>,
    preprocessor: PyPreprocessor,
}

impl From<PyFeatureExtractor> for FeatureExtractor {
    fn from(extractor: PyFeatureExtractor) -> Self {
        Self { config: extractor.config.0, preprocessor: extractor.preprocessor.0 }
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct Vectorizer(pub features::Vectorizer);

#[pymethods]
impl Vectorizer {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        features::Vectorizer::from_archive(&archive.0).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn train(sources: &Bound<PyAny>, extractor: PyFeatureExtractor, job: PyJob) -> PyResult<Self> {
        let mut source = PySource::new(sources, &job)?;
        let (vectorizer, _) = job.run(sources.py(), |job| {
            features::Vectorizer::train(&mut source, extractor.into(), false, job, &mut |_| Ok(()))
        })?;
        Ok(Self(vectorizer))
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    #[getter]
    fn column_count(&self) -> usize {
        self.0.column_count()
    }

    fn get_column_names(&self, columns: Vec<u32>) -> Vec<String> {
        columns.into_iter().map(|column| self.0.format_column_name(column)).collect()
    }

    fn transform<'py>(
        &self,
        sources: &Bound<'py, PyAny>,
        job: PyJob,
    ) -> PyResult<SparseOutput<'py>> {
        let py = sources.py();
        let mut source = PySource::new(sources, &job)?;
        Ok(sparse_to_numpy(py, job.run(py, |job| self.0.transform(&mut source, job))?))
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Vectorizer>()
}
