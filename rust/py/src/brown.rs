//! Bindings for Brown clusters and the class bigram language model.

use std::borrow::Cow;
use std::sync::Arc;

use fastnlp_core::brown::{self, BrownOptions, ClusterRow};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::convert::{ArrayView, ModelArchive, Options, PyJob, PySource, list_words, to_py_error};
use crate::ngram::Predictor;
use crate::preprocessor::PyPreprocessor;

/// A line of a `paths` file.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PyClusterRow {
    path: PyBackedStr,
    word: PyBackedStr,
    count: u64,
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct Clusters(pub brown::Clusters);

#[pymethods]
impl Clusters {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        brown::Clusters::from_archive(&archive.0).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn train(
        sources: &Bound<PyAny>,
        preprocessor: PyPreprocessor,
        options: Options<BrownOptions>,
        job: PyJob,
    ) -> PyResult<Self> {
        let mut source = PySource::new(sources, &job)?;
        job.run(sources.py(), |job| {
            brown::Clusters::train(&mut source, preprocessor.0, options.0, job)
        })
        .map(Self)
    }

    #[staticmethod]
    fn from_rows(rows: Vec<PyClusterRow>, preprocessor: PyPreprocessor) -> Self {
        let rows = rows.iter().map(|row| ClusterRow {
            path: &row.path,
            word: &row.word,
            count: row.count,
        });
        Self(brown::Clusters::from_rows(rows.collect(), preprocessor.0))
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    fn get_vocabulary(&self) -> Vec<Cow<'_, str>> {
        list_words(&self.0.vocabulary)
    }

    fn get_paths(&self) -> Vec<Cow<'_, str>> {
        list_words(&self.0.paths)
    }

    fn find_leaf(&self, word: &str) -> Option<u32> {
        self.0.find_leaf(self.0.preprocessor.normalize_token(word).as_bytes())
    }

    fn get_counts(&self) -> ArrayView {
        ArrayView::new(&self.0.counts)
    }

    fn get_leaves(&self) -> ArrayView {
        ArrayView::new(&self.0.leaves)
    }

    fn get_splits(&self) -> ArrayView {
        ArrayView::new(&self.0.splits)
    }

    fn get_merges(&self) -> ArrayView {
        ArrayView::new(&self.0.merges)
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct ClassLm(Arc<brown::ClassLm>);

#[pymethods]
impl ClassLm {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        brown::ClassLm::from_archive(&archive.0).map(Arc::new).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn train(sources: &Bound<PyAny>, clusters: &Clusters, job: PyJob) -> PyResult<Self> {
        let mut source = PySource::new(sources, &job)?;
        job.run(sources.py(), |job| brown::ClassLm::train(&mut source, &clusters.0, job))
            .map(Arc::new)
            .map(Self)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    fn to_predictor(&self) -> Predictor {
        Predictor(self.0.clone())
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<ClassLm>()?;
    module.add_class::<Clusters>()?;
    module.add("MAX_CLUSTERS", brown::MAX_CLUSTERS)?;
    Ok(())
}
