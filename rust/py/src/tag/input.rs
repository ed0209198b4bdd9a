//! The sentences that Python passes, either files or iterators, as batches for the core.

use fastnlp_core::preprocessor::Preprocessor;
use fastnlp_core::tag::{
    ColumnLayout, FileFormat, FileOptions, ReadPurpose, SentenceBatch, SentenceFiles,
};
use fastnlp_core::{Job, Result};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use serde::Deserialize;

use super::converter::SentenceConverter;
use crate::convert::{Options, PyJob, PyNamedSources, wrap_py_error};

type BoxedBatches = Box<dyn Iterator<Item = Result<SentenceBatch>> + Send>;

#[derive(Deserialize)]
struct ReadOptions {
    layout: ColumnLayout,
    purpose: ReadPurpose,
    format: Option<FileFormat>,
    /// Whether each token is a set of precomputed features.
    has_features: bool,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct SentenceInput<'py> {
    options: Options<ReadOptions>,
    /// If there are files, `sentences` and `tags` are not read.
    files: Option<PyNamedSources<'py>>,
    sentences: Bound<'py, PyIterator>,
    /// The tags of each sentence, if they are not part of its tokens.
    tags: Option<Bound<'py, PyIterator>>,
}

impl SentenceInput<'_> {
    pub fn layout(&self) -> &ColumnLayout {
        &self.options.0.layout
    }

    /// Returns the batches. `preprocessor` tokenizes the sentences that are plain text.
    pub fn open(self, preprocessor: &Preprocessor, job: &PyJob) -> PyResult<BoxedBatches> {
        let ReadOptions { layout, purpose, format, has_features } = self.options.0;
        let preprocessor = preprocessor.clone();
        if let Some(files) = self.files {
            let options = FileOptions { format, layout, purpose, preprocessor };
            return Ok(Box::new(SentenceFiles::new(files.open(job)?, options, &job.job)));
        }
        // If the tags are passed separately, the tokens are parsed as untagged.
        let purpose = if self.tags.is_some() { ReadPurpose::Tag } else { purpose };
        job.job.start_stage("reading", 0, "tokens");
        Ok(Box::new(PySentenceBatches {
            sentences: self.sentences.unbind(),
            tags: self.tags.map(Bound::unbind),
            converter: SentenceConverter::new(layout, purpose, has_features, preprocessor),
            is_exhausted: false,
            job: job.job.clone(),
        }))
    }
}

/// Batches that are read from Python iterators. The GIL is acquired once per batch.
struct PySentenceBatches {
    sentences: Py<PyIterator>,
    tags: Option<Py<PyIterator>>,
    converter: SentenceConverter,
    is_exhausted: bool,
    job: Job,
}

impl PySentenceBatches {
    fn fill_batch(&mut self, py: Python, batch: &mut SentenceBatch) -> PyResult<()> {
        let mut sentences = self.sentences.bind(py).clone();
        let mut tag_lists = self.tags.as_ref().map(|tags| tags.bind(py).clone());
        while !self.is_exhausted && !batch.is_full() {
            let sentence = sentences.next().transpose()?;
            let tags = tag_lists.as_mut().and_then(Iterator::next).transpose()?;
            if tag_lists.is_some() && sentence.is_some() != tags.is_some() {
                return Err(PyValueError::new_err(format!(
                    "only one of the sentences and the tags ends after {}",
                    self.converter.sentence_count()
                )));
            }
            match sentence {
                Some(sentence) => self.converter.push_sentence(&sentence, tags.as_ref(), batch)?,
                None => self.is_exhausted = true,
            }
        }
        Ok(())
    }
}

impl Iterator for PySentenceBatches {
    type Item = Result<SentenceBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut batch = SentenceBatch::with_capacity(None);
        let result = Python::attach(|py| self.fill_batch(py, &mut batch));
        self.job.advance(batch.token_count());
        result.map(|()| (!batch.is_empty()).then_some(batch)).map_err(wrap_py_error).transpose()
    }
}
