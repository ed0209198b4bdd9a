//! n-gram counts, and back-off models that are stored as a forward trie.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use fastnlp_core::math::lbfgs::LbfgsOptions;
use fastnlp_core::ngram::{self, BackoffModel, CountOptions, Estimator};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::options::EstimatorOptions;
use super::predictor::Predictor;
use crate::convert::{
    ModelArchive, Options, PyJob, PySource, list_words, to_py_error, with_record,
};
use crate::preprocessor::PyPreprocessor;

/// Two columns that are indexed by the count in the training corpus.
#[derive(IntoPyObject)]
struct HeldOutColumns {
    ngram_counts: Vec<u64>,
    held_out_counts: Vec<u64>,
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct NgramCounts(ngram::NgramCounts);

#[pymethods]
impl NgramCounts {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        ngram::NgramCounts::from_archive(&archive.0).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn train(
        py: Python,
        source_specs: &Bound<PyAny>,
        preprocessor: PyPreprocessor,
        options: Options<CountOptions>,
        job: PyJob,
    ) -> PyResult<Self> {
        let mut source = PySource::new(source_specs, &job)?;
        job.run(py, |job| ngram::NgramCounts::train(&mut source, preprocessor.0, &options.0, job))
            .map(Self)
    }

    #[staticmethod]
    fn merge(py: Python, parts: Vec<Bound<Self>>, job: PyJob) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|part| &part.get().0).collect();
        job.run(py, |job| ngram::NgramCounts::merge(&parts, job)).map(Self)
    }

    fn fit_loglinear(
        &self,
        py: Python,
        options: Options<LbfgsOptions>,
        job: PyJob,
    ) -> PyResult<NgramModel> {
        job.run(py, |job| ngram::fit_loglinear(&self.0, options.0, job)).map(NgramModel)
    }

    fn estimate_model(
        &self,
        py: Python,
        options: Options<EstimatorOptions>,
        job: PyJob,
    ) -> PyResult<NgramModel> {
        let estimator = Estimator::from(options.0);
        job.run(py, |job| ngram::estimate_model(self.0.clone(), &estimator, job)).map(NgramModel)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    fn get_sizes(&self) -> Vec<u64> {
        self.0.sizes()
    }

    fn list_words(&self) -> Vec<Cow<'_, str>> {
        list_words(self.0.vocabulary())
    }

    fn get_count(&self, ngram: &Bound<PyAny>) -> PyResult<u64> {
        with_record(ngram, |record| self.0.get_count(record))?.map_err(to_py_error)
    }

    /// Returns pairs of word ids and a count.
    fn find_most_common(
        &self,
        py: Python,
        order: usize,
        k: usize,
        job: PyJob,
    ) -> PyResult<Vec<(Vec<u32>, u64)>> {
        job.run(py, |job| self.0.find_most_common(order, k, job))
    }

    fn compute_held_out_table(
        &self,
        source_specs: &Bound<PyAny>,
        order: usize,
        max_count: usize,
        job: PyJob,
    ) -> PyResult<HeldOutColumns> {
        let mut source = PySource::new(source_specs, &job)?;
        let rows = job.run(source_specs.py(), |job| {
            self.0.compute_held_out_table(&mut source, order, max_count, job)
        })?;
        Ok(HeldOutColumns {
            ngram_counts: rows.iter().map(|row| row.ngram_count).collect(),
            held_out_counts: rows.iter().map(|row| row.held_out_count).collect(),
        })
    }

    fn write_tsv(&self, py: Python, path: PathBuf, job: PyJob) -> PyResult<()> {
        job.run(py, |job| self.0.write_tsv(&path, job))
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct NgramModel(pub BackoffModel);

#[pymethods]
impl NgramModel {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        BackoffModel::from_archive(&archive.0).map(Self).map_err(to_py_error)
    }

    /// Counts and estimates in one call, which frees each order of the counts after its use.
    #[staticmethod]
    fn train(
        py: Python,
        source_specs: &Bound<PyAny>,
        preprocessor: PyPreprocessor,
        count_options: Options<CountOptions>,
        estimator_options: Options<EstimatorOptions>,
        job: PyJob,
    ) -> PyResult<Self> {
        let mut source = PySource::new(source_specs, &job)?;
        let estimator = Estimator::from(estimator_options.0);
        job.run(py, |job| {
            let counts =
                ngram::NgramCounts::train(&mut source, preprocessor.0, &count_options.0, job)?;
            ngram::estimate_model(counts, &estimator, job)
        })
        .map(Self)
    }

    #[staticmethod]
    fn read_arpa(
        py: Python,
        path: PathBuf,
        encoding: Option<&str>,
        preprocessor: PyPreprocessor,
        job: PyJob,
    ) -> PyResult<Self> {
        job.run(py, |job| ngram::read_arpa(&path, encoding, preprocessor.0, job)).map(Self)
    }

    #[staticmethod]
    fn mix(py: Python, models: Vec<Bound<Self>>, weights: Vec<f64>, job: PyJob) -> PyResult<Self> {
        if models.is_empty() || models.len() != weights.len() {
            return Err(PyValueError::new_err("expected one or more models, each with a weight"));
        }
        let models: Vec<_> = models.iter().map(|model| &model.get().0).collect();
        job.run(py, |job| ngram::mix_models(&models, &weights, job)).map(Self)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    fn write_arpa(&self, py: Python, path: PathBuf, job: PyJob) -> PyResult<()> {
        job.run(py, |job| self.0.write_arpa(&path, job))
    }

    fn prune(&self, py: Python, threshold: f64, job: PyJob) -> PyResult<Self> {
        job.run(py, |job| self.0.prune(threshold, job)).map(Self)
    }

    fn check_normalized(&self) -> PyResult<()> {
        self.0.check_normalized().map_err(to_py_error)
    }

    fn get_sizes(&self) -> Vec<u64> {
        self.0.sizes()
    }

    fn to_predictor(&self) -> Predictor {
        Predictor(Arc::new(self.0.clone()))
    }
}
