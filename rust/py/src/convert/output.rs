//! Atomic writes of files and directories from Python.

use std::path::PathBuf;

use fastnlp_core::io;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::errors::to_py_error;

/// Writes a file atomically, with the compression that the extension of `path` selects.
#[pyfunction]
pub fn write_atomically(py: Python, path: PathBuf, contents: &[u8]) -> PyResult<()> {
    py.detach(|| io::write_bytes_atomically(&path, contents)).map_err(to_py_error)
}

/// A temporary file or directory that Python writes, and that `commit` renames to its target.
#[pyclass(module = "fastnlp._core")]
pub struct StagedOutput {
    #[pyo3(get)]
    temp_path: PathBuf,
    /// `None` after `commit` or `discard`.
    output: Option<io::StagedOutput>,
}

#[pymethods]
impl StagedOutput {
    #[new]
    #[pyo3(signature = (path, *, is_directory))]
    fn new(path: PathBuf, is_directory: bool) -> PyResult<Self> {
        let output = if is_directory {
            io::StagedOutput::create_directory(&path)
        } else {
            io::StagedOutput::create_file(&path)
        };
        let output = output.map_err(to_py_error)?;
        Ok(Self { temp_path: output.temp_path(), output: Some(output) })
    }

    fn commit(&mut self, py: Python) -> PyResult<()> {
        let output = (self.output.take())
            .ok_or_else(|| PyValueError::new_err("the output is already committed or discarded"))?;
        py.detach(|| output.commit()).map_err(to_py_error)
    }

    /// Deletes the temporary file or directory. After `commit`, it does nothing.
    fn discard(&mut self, py: Python) {
        let output = self.output.take();
        py.detach(|| drop(output));
    }
}
