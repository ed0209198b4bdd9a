//! The operations that all native classifiers share.

use std::sync::Arc;

use fastnlp_core::classify::{self, PredictionBatch, Rule, RuleClassifier, argmax};
use fastnlp_core::text::Record;
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::convert::{
    Options, PyJob, PySource, as_short_text, to_py_error, with_record, wrap_py_error,
};

/// Converts `labels` once, so that a prediction allocates no Python string.
pub(super) fn to_py_strings(py: Python, labels: &[String]) -> Vec<Py<PyString>> {
    labels.iter().map(|label| PyString::new(py, label).unbind()).collect()
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct Classifier {
    pub model: Arc<dyn classify::Classifier>,
    #[pyo3(get)]
    labels: Vec<Py<PyString>>,
}

impl Classifier {
    pub(super) fn from_model(py: Python, model: Arc<dyn classify::Classifier>) -> Self {
        Self { labels: to_py_strings(py, model.labels()), model }
    }
}

#[pymethods]
impl Classifier {
    #[staticmethod]
    fn from_rules(
        py: Python,
        labels: Vec<String>,
        default_label: usize,
        lowercase: bool,
        rules: Options<Vec<Rule>>,
    ) -> PyResult<Self> {
        let model =
            RuleClassifier::new(labels, default_label, lowercase, rules.0).map_err(to_py_error)?;
        Ok(Self::from_model(py, Arc::new(model)))
    }

    /// The fast path for one call per text. Returns the label of a short `str`, or `None` for any
    /// other input and on any error, which the batch path then reports.
    fn predict_short_text(&self, text: &Bound<PyAny>) -> Option<&Py<PyString>> {
        let mut probabilities = vec![0.0; self.labels.len()];
        self.model.predict(&Record::Text(as_short_text(text)?), &mut probabilities).ok()?;
        self.labels.get(argmax(&probabilities)?)
    }

    /// Calls `callback` with each batch's flat probabilities, and with the labels in its file if
    /// `with_labels` is set.
    fn predict_batches(
        &self,
        sources: &Bound<PyAny>,
        with_labels: bool,
        callback: Py<PyAny>,
        job: PyJob,
    ) -> PyResult<()> {
        let mut source = PySource::new(sources, &job)?;
        let mut on_batch = |batch: PredictionBatch| {
            Python::attach(|py| {
                let labels = with_labels.then_some(batch.true_labels);
                callback.call1(py, (batch.probabilities.into_pyarray(py), labels)).map(drop)
            })
            .map_err(wrap_py_error)
        };
        job.run(sources.py(), |job| self.model.predict_batches(&mut source, job, &mut on_batch))
    }

    /// `labels` are the indices of the label to explain and of the label to compare it with.
    fn explain(&self, text: &Bound<PyAny>, labels: [usize; 2]) -> PyResult<Vec<(String, f32)>> {
        let [label, other_label] = labels.map(|label| label % self.labels.len());
        with_record(text, |record| self.model.explain(record, label, other_label))?
            .map_err(to_py_error)
    }
}
