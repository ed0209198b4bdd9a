//! Python's inputs as a core source.
//!
//! `fastnlp._internal.sources` converts what users pass to an iterable of the `SourceSpec`s of
//! `fastnlp._internal.specs`. They are opened and read in order, on the calling thread.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use fastnlp_core::text::{Batch, Chunk, FileOptions, FileSource, NamedSource, Source};
use fastnlp_core::{Job, Result};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyIterator, PyList};

use super::arrow::ArrowSource;
use super::errors::{to_py_error, wrap_py_error};
use super::job::PyJob;
use super::list_prefetch::prefetch_list_items;
use super::options::Options;
use super::records::{Batches, push_record};

#[derive(FromPyObject)]
struct FileSpec {
    path: PathBuf,
    options: Options<FileOptions>,
}

/// The concatenation of the sources that an iterable of `SourceSpec`s describes.
pub struct PySource {
    remaining_specs: Py<PyIterator>,
    current_source: Option<Box<dyn Source + Send>>,
    job: Job,
}

impl PySource {
    pub fn new(specs: &Bound<PyAny>, job: &PyJob) -> PyResult<Self> {
        let remaining_specs = specs.try_iter()?.unbind();
        Ok(Self { remaining_specs, current_source: None, job: job.job.clone() })
    }

    fn open_next_source(&self, py: Python) -> PyResult<Option<Box<dyn Source + Send>>> {
        let Some(spec) = self.remaining_specs.bind(py).clone().next().transpose()? else {
            return Ok(None);
        };
        let job = &self.job;
        Ok(Some(match &*spec.getattr(intern!(py, "kind"))?.extract::<PyBackedStr>()? {
            "file" => {
                let FileSpec { path, options: Options(options) } = spec.extract()?;
                Box::new(py.detach(|| FileSource::open(path, options, job)).map_err(to_py_error)?)
            }
            "arrow" => Box::new(ArrowSource::open(spec.extract()?, job)?),
            "batches" => {
                let batches = spec.getattr(intern!(py, "batches"))?;
                let Batches(batches) = batches.cast::<Batches>()?.get();
                Box::new(DecodedSource(batches.iter().cloned().collect()))
            }
            _ => Box::new(IterableSource::new(spec.getattr(intern!(py, "items"))?, job)?),
        }))
    }
}

impl Source for PySource {
    fn next_chunk(&mut self, target_bytes: usize) -> Result<Option<Chunk>> {
        loop {
            if let Some(source) = &mut self.current_source
                && let Some(chunk) = source.next_chunk(target_bytes)?
            {
                return Ok(Some(chunk));
            }
            self.current_source =
                Python::attach(|py| self.open_next_source(py)).map_err(wrap_py_error)?;
            if self.current_source.is_none() {
                return Ok(None);
            }
        }
    }
}

/// Several sources. Each is a pair of its name in error messages and its `SourceSpec`s.
#[derive(FromPyObject)]
pub struct PyNamedSources<'py>(pub Vec<(PathBuf, Bound<'py, PyAny>)>);

impl PyNamedSources<'_> {
    pub fn open(&self, job: &PyJob) -> PyResult<Vec<NamedSource>> {
        let open_source = |(name, specs): &(PathBuf, _)| {
            Ok(NamedSource { name: name.clone(), source: Box::new(PySource::new(specs, job)?) })
        };
        self.0.iter().map(open_source).collect()
    }
}

/// A Python iterable of texts or token lists.
struct IterableSource {
    /// `None` once the iterator has ended.
    iterator: Option<Py<PyIterator>>,
    /// The iterable if it is a list, whose items can be prefetched.
    list: Option<Py<PyList>>,
    next_index: usize,
    job: Job,
}

impl IterableSource {
    fn new(items: Bound<PyAny>, job: &Job) -> PyResult<Self> {
        job.start_stage("reading", items.len().unwrap_or(0), "records");
        Ok(Self {
            iterator: Some(items.try_iter()?.unbind()),
            list: items.cast_into_exact().ok().map(Bound::unbind),
            next_index: 0,
            job: job.clone(),
        })
    }

    fn read_batch(&mut self, py: Python, target_bytes: usize) -> PyResult<Batch> {
        let mut batch = Batch::default();
        let first_index = self.next_index;
        let Some(iterator) = self.iterator.take() else { return Ok(batch) };
        for item in iterator.bind(py) {
            let index = self.next_index;
            if let Some(list) = self.list.as_ref().filter(|_| index.is_multiple_of(8)) {
                prefetch_list_items(list.bind(py), index + 8..index + 16, 192);
            }
            push_record(&item?, index, &mut batch)?;
            self.next_index += 1;
            if batch.bytes() >= target_bytes {
                self.iterator = Some(iterator.clone_ref(py));
                break;
            }
        }
        self.job.advance(self.next_index - first_index);
        Ok(batch)
    }
}

impl Source for IterableSource {
    fn next_chunk(&mut self, target_bytes: usize) -> Result<Option<Chunk>> {
        let batch =
            Python::attach(|py| self.read_batch(py, target_bytes)).map_err(wrap_py_error)?;
        Ok((!batch.is_empty()).then(|| batch.into()))
    }
}

/// Batches that a `Reader` has already decoded.
struct DecodedSource(VecDeque<Arc<Batch>>);

impl Source for DecodedSource {
    fn next_chunk(&mut self, _target_bytes: usize) -> Result<Option<Chunk>> {
        Ok(self.0.pop_front().map(Chunk::Ready))
    }
}
