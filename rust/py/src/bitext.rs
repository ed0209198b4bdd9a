//! Parallel text as a core source.

use fastnlp_core::align::{Bitext, BitextLayout};
use pyo3::prelude::*;

use crate::convert::{Options, PyJob, PyNamedSources, Reader};

/// Read from `fastnlp.bitext.BitextSpec`.
#[derive(FromPyObject)]
pub struct PyBitext<'py> {
    layout: Options<BitextLayout>,
    inputs: PyNamedSources<'py>,
}

impl PyBitext<'_> {
    pub fn open(&self, job: &PyJob) -> PyResult<Bitext> {
        Ok(Bitext::new(self.inputs.open(job)?, self.layout.0, &job.job))
    }
}

/// Returns a reader in which each source sentence is followed by its target.
#[pyfunction]
pub fn read_bitext(bitext: PyBitext, job: PyJob) -> PyResult<Reader> {
    Ok(Reader::from_source(Box::new(bitext.open(&job)?), job))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(read_bitext, module)?)?;
    Ok(())
}
