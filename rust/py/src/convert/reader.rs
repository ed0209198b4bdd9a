//! Reading of sources from Python.

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::sync::Mutex;

use fastnlp_core::Result;
use fastnlp_core::runtime::map_ordered;
use fastnlp_core::text::{Source, open_stream};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::job::PyJob;
use super::records::Batches;
use super::sources::PySource;

const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_PER_ITEM: usize = 64;

/// Returns the first line of a text file and up to 64 KiB after it, as UTF-8. A read error only
/// shortens the result; the pass that reads the whole file reports it.
#[pyfunction]
pub fn read_head(
    py: Python,
    path: PathBuf,
    encoding: Option<&str>,
    job: PyJob,
) -> PyResult<Vec<u8>> {
    const MAX_HEAD_BYTES: u64 = 64 << 20;
    job.run(py, |job| {
        let mut head = Vec::new();
        let mut stream = BufReader::new(open_stream(&path, encoding, job)?.take(MAX_HEAD_BYTES));
        let _ = stream.read_until(b'\n', &mut head);
        let _ = stream.take(64 << 10).read_to_end(&mut head);
        Ok(head)
    })
}

/// An iterator that yields the records of a source as `Batches`.
#[pyclass(frozen, module = "fastnlp._core")]
pub struct Reader {
    source: Mutex<Box<dyn Source + Send>>,
    job: PyJob,
}

impl Reader {
    pub fn from_source(source: Box<dyn Source + Send>, job: PyJob) -> Self {
        Self { source: Mutex::new(source), job }
    }
}

#[pymethods]
impl Reader {
    #[new]
    fn new(specs: &Bound<PyAny>, job: PyJob) -> PyResult<Self> {
        Ok(Self::from_source(Box::new(PySource::new(specs, &job)?), job))
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(&self, py: Python) -> PyResult<Option<Batches>> {
        let mut source = self
            .source
            .try_lock()
            .map_err(|_| PyValueError::new_err("the reader is already in use"))?;
        let source = &mut *source;
        let batches = self.job.run_step(py, |job| {
            let chunks = std::iter::from_fn(|| source.next_chunk(CHUNK_BYTES).transpose());
            let chunks = chunks.take(CHUNKS_PER_ITEM).collect::<Result<Vec<_>>>()?;
            map_ordered(job, chunks, |chunk| chunk.decode(job))
        })?;
        if batches.is_empty() {
            self.job.finish(py)?;
        }
        Ok((!batches.is_empty()).then_some(Batches(batches)))
    }
}
