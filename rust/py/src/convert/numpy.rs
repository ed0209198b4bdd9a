//! Conversion of arrays between the core and `NumPy`, and the shared kernels that take arrays.

use std::borrow::Cow;

use fastnlp_core::collections::{Array, SparseBuffer, SparseView, Vocabulary};
use fastnlp_core::io::TensorElement;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::errors::to_py_error;
use super::job::PyJob;

pub type NumpyVector<'py, T> = Bound<'py, PyArray1<T>>;

pub fn list_words(vocabulary: &Vocabulary) -> Vec<Cow<'_, str>> {
    vocabulary.words().map(String::from_utf8_lossy).collect()
}

/// An array of a model. `numpy.asarray` wraps it without a copy, as read-only, and keeps it alive.
#[pyclass(frozen, module = "fastnlp._core")]
pub struct ArrayView {
    bytes: Array<u8>,
    /// The `typestr` of the array interface, such as `<f4`.
    type_string: String,
    length: usize,
}

impl ArrayView {
    pub fn new<T: TensorElement>(values: &Array<T>) -> Self {
        let kind_code = T::DTYPE.to_string().to_lowercase().remove(0);
        Self {
            bytes: values.bytes(),
            type_string: format!("<{kind_code}{}", size_of::<T>()),
            length: values.len(),
        }
    }
}

#[pymethods]
impl ArrayView {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("shape", (self.length,))?;
        interface.set_item("typestr", &self.type_string)?;
        interface.set_item("data", (self.bytes.as_ptr().expose_provenance(), true))?;
        Ok(interface)
    }
}

/// The row offsets, column indices and values of a CSR matrix.
pub type SparseOutput<'py> = (NumpyVector<'py, u64>, NumpyVector<'py, u32>, NumpyVector<'py, f32>);

/// A CSR matrix that is extracted from a `fastnlp._internal.specs.CsrArrays`.
#[derive(FromPyObject)]
pub struct SparseInput<'py> {
    offsets: PyReadonlyArray1<'py, u64>,
    columns: PyReadonlyArray1<'py, u32>,
    values: PyReadonlyArray1<'py, f32>,
    column_count: usize,
}

pub fn sparse_to_numpy(
    py: Python<'_>,
    SparseBuffer { offsets, columns, values }: SparseBuffer,
) -> SparseOutput<'_> {
    (offsets.into_pyarray(py), columns.into_pyarray(py), values.into_pyarray(py))
}

/// Validates the structure of `matrix` and borrows its arrays.
pub fn view_sparse<'a>(matrix: &'a SparseInput) -> PyResult<SparseView<'a>> {
    let SparseInput { offsets, columns, values, column_count } = matrix;
    SparseView::new(offsets.as_slice()?, columns.as_slice()?, values.as_slice()?, *column_count)
        .map_err(to_py_error)
}

#[pyfunction]
pub fn transpose_sparse<'py>(
    py: Python<'py>,
    matrix: SparseInput,
    job: PyJob,
) -> PyResult<SparseOutput<'py>> {
    let matrix = view_sparse(&matrix)?;
    Ok(sparse_to_numpy(py, job.run(py, |job| matrix.transpose(job))?))
}

#[pyfunction]
pub fn multiply_sparse<'py>(
    py: Python<'py>,
    matrix: SparseInput,
    dense: PyReadonlyArray1<f32>,
    width: usize,
    job: PyJob,
) -> PyResult<NumpyVector<'py, f32>> {
    let matrix = view_sparse(&matrix)?;
    let dense = dense.as_slice()?;
    Ok(job.run(py, |job| matrix.multiply(dense, width, job))?.into_pyarray(py))
}

#[pyfunction]
pub fn select_top_k(weights: PyReadonlyArray1<f32>, k: usize) -> PyResult<Vec<u32>> {
    Ok(fastnlp_core::math::top_k::select_top_k(weights.as_slice()?, k))
}

#[pyfunction]
pub fn sample_index(
    weights: PyReadonlyArray1<f32>,
    temperature: f32,
    top_k: Option<usize>,
    uniform: f64,
) -> PyResult<Option<usize>> {
    Ok(fastnlp_core::math::sampling::sample_index(weights.as_slice()?, temperature, top_k, uniform))
}
