//! Model files and other safetensors files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fastnlp_core::collections::Array;
use fastnlp_core::io;
use numpy::{PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::errors::to_py_error;
use super::job::PyJob;
use super::numpy::ArrayView;
use super::options::{Options, to_py_value};

#[pyclass(frozen, module = "fastnlp._core")]
pub struct ModelArchive(pub io::ModelArchive);

#[pymethods]
impl ModelArchive {
    /// Creates an archive that has no tensors and nests the named `parts`.
    #[new]
    fn new(
        kind: &str,
        options: Options<serde_json::Map<String, serde_json::Value>>,
        parts: Vec<(String, Bound<Self>)>,
    ) -> Self {
        let mut archive = io::ModelArchive::new(kind, options.0);
        for (name, part) in parts {
            archive.put_part(&name, &part.get().0);
        }
        Self(archive)
    }

    #[staticmethod]
    fn open(path: PathBuf) -> PyResult<Self> {
        io::ModelArchive::open(&path).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn from_bytes(data: &[u8]) -> PyResult<Self> {
        io::ModelArchive::parse(Array::copy_aligned(data)).map(Self).map_err(to_py_error)
    }

    fn to_bytes<'py>(&self, py: Python<'py>, job: PyJob) -> PyResult<Bound<'py, PyBytes>> {
        let mut bytes = Vec::new();
        job.run(py, |job| {
            self.0.serialize(job, |chunk| {
                bytes.extend_from_slice(chunk);
                Ok(())
            })
        })?;
        Ok(PyBytes::new(py, &bytes))
    }

    #[getter]
    fn kind(&self) -> &str {
        &self.0.header.kind
    }

    #[getter]
    fn format_version(&self) -> u32 {
        self.0.header.format_version
    }

    /// Returns a new `dict` of the stored options.
    fn get_options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_py_value(py, &self.0.header.options)
    }

    /// Returns a copy whose header names another `kind`.
    fn with_kind(&self, kind: String) -> Self {
        let mut archive = self.0.clone();
        archive.header.kind = kind;
        Self(archive)
    }

    fn get_part(&self, name: &str) -> PyResult<Self> {
        self.0.part(name).map(Self).map_err(to_py_error)
    }

    /// Returns a copy with `tensors` added.
    fn with_floats(&self, tensors: BTreeMap<String, PyReadonlyArray1<f32>>) -> PyResult<Self> {
        let mut archive = self.0.clone();
        for (name, values) in tensors {
            archive.put(&name, &values.as_slice()?.to_vec().into());
        }
        Ok(Self(archive))
    }

    fn get_floats(&self, name: &str) -> PyResult<ArrayView> {
        self.0.get::<f32>(name).map(|values| ArrayView::new(&values)).map_err(to_py_error)
    }

    /// Returns the checksum that the archive's file records, or `None` if it has no file.
    fn checksum(&self) -> Option<u64> {
        self.0.checksum()
    }

    /// Returns the recorded checksum, or else the one that the archive's file would have.
    fn compute_checksum(&self, py: Python, job: PyJob) -> PyResult<u64> {
        self.0.checksum().map_or_else(|| job.run(py, |job| self.0.compute_checksum(job)), Ok)
    }

    fn save(&self, py: Python, path: PathBuf, job: PyJob) -> PyResult<()> {
        job.run(py, |job| self.0.save(&path, job))
    }

    fn verify(&self, py: Python, job: PyJob) -> PyResult<()> {
        job.run(py, |job| self.0.verify(job))
    }
}

/// Memory-maps another tool's safetensors file. Returns each tensor as a
/// `fastnlp._internal.specs.StoredTensor`, by name.
#[pyfunction]
pub fn read_safetensors(
    py: Python<'_>,
    path: PathBuf,
) -> PyResult<BTreeMap<String, Bound<'_, PyAny>>> {
    let tensor_class = py.import("fastnlp._internal.specs")?.getattr("StoredTensor")?;
    let tensors = io::read_safetensors(&path).map_err(to_py_error)?.into_iter();
    let entries = tensors.map(|io::StoredTensor { name, dtype, shape, bytes }| {
        Ok((name, tensor_class.call1((dtype.to_string(), shape, ArrayView::new(&bytes)))?))
    });
    entries.collect()
}

/// Writes C-contiguous `tensors` to a safetensors file that transformers can read.
#[pyfunction]
pub fn write_safetensors(
    py: Python,
    path: PathBuf,
    tensors: BTreeMap<String, PyReadonlyArrayDyn<f32>>,
) -> PyResult<()> {
    let views = tensors.iter().map(|(name, array)| {
        Ok(io::FloatTensor { name, shape: array.shape(), values: array.as_slice()? })
    });
    let views = views.collect::<PyResult<Vec<_>>>()?;
    py.detach(|| io::write_safetensors(&path, &views)).map_err(to_py_error)
}
