//! The labels and weights of training records.

use fastnlp_core::classify::{self, ClassWeight, TargetsBuilder};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::convert::{Options, to_py_error};

/// Extracted from a `fastnlp._internal.labels.Targets`.
#[derive(FromPyObject)]
pub struct PyTargets<'py> {
    /// `None` if the source supplies the labels.
    labels: Option<Vec<String>>,
    weights: Option<PyReadonlyArray1<'py, f32>>,
    class_weight: Options<ClassWeight>,
}

impl PyTargets<'_> {
    pub fn into_builder(self) -> PyResult<TargetsBuilder> {
        let weights = self.weights.map(|array| array.as_slice().map(<[_]>::to_vec)).transpose()?;
        Ok(TargetsBuilder::new(self.labels, weights, self.class_weight.0))
    }
}

#[derive(IntoPyObject)]
pub struct EncodedLabels {
    labels: Vec<String>,
    ids: Vec<u32>,
}

/// Validates and numbers the labels of records. `None` marks a skipped record.
#[pyfunction]
pub fn encode_labels(labels: Vec<Option<String>>) -> PyResult<EncodedLabels> {
    let encoded = classify::encode_labels(&labels).map_err(to_py_error)?;
    Ok(EncodedLabels { labels: encoded.labels, ids: encoded.ids })
}
