//! Bindings for hidden Markov models and their expected counts.

use std::borrow::Cow;
use std::sync::Arc;

use fastnlp_core::tag::{self, BaumWelchOptions, DistributedEStep, ProbabilityTables, Tagger as _};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::input::SentenceInput;
use super::lattice::Lattice;
use super::tagger::Tagger;
use crate::convert::{
    ArrayView, ModelArchive, Options, PyJob, PySource, to_py_error, wrap_py_error,
};
use crate::preprocessor::PyPreprocessor;

/// The fields of [`ProbabilityTables`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PyProbabilityTables<'py> {
    start: PyReadonlyArray1<'py, f32>,
    transitions: PyReadonlyArray1<'py, f32>,
    emissions: PyReadonlyArray1<'py, f32>,
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct Hmm(Arc<tag::Hmm>);

impl From<tag::Hmm> for Hmm {
    fn from(model: tag::Hmm) -> Self {
        Self(Arc::new(model))
    }
}

#[pymethods]
impl Hmm {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        tag::Hmm::from_archive(&archive.0).map(Self::from).map_err(to_py_error)
    }

    #[staticmethod]
    fn from_tables(
        labels: Vec<String>,
        words: Vec<String>,
        preprocessor: PyPreprocessor,
        tables: PyProbabilityTables,
    ) -> PyResult<Self> {
        let words: Vec<_> = words.iter().map(String::as_bytes).collect();
        let tables = ProbabilityTables {
            start: tables.start.as_slice()?,
            transitions: tables.transitions.as_slice()?,
            emissions: tables.emissions.as_slice()?,
        };
        Ok(tag::Hmm::from_tables(labels, &words, preprocessor.0, tables).into())
    }

    #[staticmethod]
    fn train(
        py: Python,
        sentences: SentenceInput,
        preprocessor: PyPreprocessor,
        smoothing: f32,
        job: PyJob,
    ) -> PyResult<Self> {
        let layout = sentences.layout().clone();
        let mut batches = sentences.open(&preprocessor.0, &job)?;
        job.run(py, |job| tag::Hmm::train(&mut batches, layout, preprocessor.0, smoothing, job))
            .map(Self::from)
    }

    /// `distributed_e_step` maps the archive of a model to the archive of its expected counts.
    #[staticmethod]
    fn train_unsupervised(
        sources: &Bound<PyAny>,
        preprocessor: PyPreprocessor,
        base_model: Option<&Self>,
        options: Options<BaumWelchOptions>,
        distributed_e_step: Option<Py<PyAny>>,
        job: PyJob,
    ) -> PyResult<Self> {
        let run_e_step = distributed_e_step.map(|callback| {
            move |model: &tag::Hmm| {
                let archive = Python::attach(|py| -> PyResult<_> {
                    let result = callback.bind(py).call1((ModelArchive(model.to_archive()),))?;
                    Ok(result.cast::<ModelArchive>()?.get().0.clone())
                });
                tag::HmmCounts::from_archive(&archive.map_err(wrap_py_error)?)
            }
        });
        let mut source = PySource::new(sources, &job)?;
        let base_model = base_model.map(|model| &*model.0);
        job.run(sources.py(), |job| {
            let run_e_step = run_e_step.as_ref().map(|callback| callback as DistributedEStep);
            tag::Hmm::train_unsupervised(
                &mut source,
                preprocessor.0,
                base_model,
                &options.0,
                run_e_step,
                job,
            )
        })
        .map(Self::from)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    fn to_tagger(&self, py: Python) -> Tagger {
        Tagger::new(py, self.0.clone(), false)
    }

    fn get_words(&self) -> Vec<Cow<'_, str>> {
        self.0.words().map(String::from_utf8_lossy).collect()
    }

    fn get_emissions(&self) -> ArrayView {
        ArrayView::new(self.0.emissions())
    }

    fn build_lattice_from_ids(
        &self,
        word_ids: PyReadonlyArray1<u32>,
        offsets: PyReadonlyArray1<usize>,
    ) -> PyResult<Lattice> {
        self.0
            .build_lattice_from_ids(word_ids.as_slice()?.to_vec(), offsets.as_slice()?.to_vec())
            .map(Lattice)
            .map_err(to_py_error)
    }

    fn compute_expected_counts(
        &self,
        py: Python,
        sentences: SentenceInput,
        job: PyJob,
    ) -> PyResult<HmmCounts> {
        let mut batches = sentences.open(&self.0.base().preprocessor, &job)?;
        job.run(py, |job| self.0.compute_expected_counts(&mut batches, job)).map(HmmCounts)
    }

    fn run_m_step(&self, py: Python, counts: &HmmCounts, prior: f32) -> PyResult<Self> {
        py.detach(|| self.0.run_m_step(&counts.0, prior)).map(Self::from).map_err(to_py_error)
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct HmmCounts(tag::HmmCounts);

#[pymethods]
impl HmmCounts {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        tag::HmmCounts::from_archive(&archive.0).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn merge(py: Python, parts: Vec<Bound<Self>>) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|part| &part.get().0).collect();
        py.detach(|| tag::HmmCounts::merge(&parts)).map(Self).map_err(to_py_error)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    #[getter]
    fn mean_log_likelihood(&self) -> f64 {
        self.0.mean_log_likelihood()
    }
}
