//! Bindings for the operations that all taggers share.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use fastnlp_core::Job;
use fastnlp_core::runtime::{Limits, for_each_ordered};
use fastnlp_core::tag::{
    self, ColumnLayout, Decoding, ExternalTagger, ReadPurpose, SentenceBatch, SentenceWords,
    TaggedWords,
};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};

use super::converter::SentenceConverter;
use super::input::SentenceInput;
use super::lattice::Lattice;
use crate::convert::{NumpyVector, Options, PyJob, to_py_error, to_py_value, wrap_py_error};
use crate::preprocessor::PyPreprocessor;

/// A sentence is tagged without releasing the GIL if its token count times the squared number of
/// blocks per row is at most this.
const MAX_INLINE_COST: usize = 20_000;

/// The fields of [`tag::TagComparison`].
#[derive(IntoPyObject)]
struct PyTagComparison<'py> {
    labels: Vec<String>,
    gold: NumpyVector<'py, u32>,
    predicted: NumpyVector<'py, u32>,
    is_known: NumpyVector<'py, bool>,
    sentence_lengths: NumpyVector<'py, usize>,
}

/// The fields of [`TaggedWords`].
#[derive(IntoPyObject)]
struct PyTaggedWords<'py> {
    words: SentenceWords,
    label_ids: Vec<u32>,
    labels: Vec<String>,
    layout: Bound<'py, PyAny>,
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct Tagger {
    model: Arc<dyn tag::Tagger>,
    #[pyo3(get)]
    takes_features: bool,
    #[pyo3(get)]
    labels: Vec<Py<PyString>>,
}

fn select_decoding(is_posterior: bool) -> Decoding {
    if is_posterior { Decoding::Posterior } else { Decoding::Viterbi }
}

impl Tagger {
    pub fn new(py: Python, model: Arc<dyn tag::Tagger>, takes_features: bool) -> Self {
        let labels =
            model.base().labels.iter().map(|label| PyString::intern(py, label).unbind()).collect();
        Self { model, takes_features, labels }
    }

    fn to_tag_list<'py>(&self, py: Python<'py>, label_ids: &[u32]) -> PyResult<Bound<'py, PyList>> {
        PyList::new(py, label_ids.iter().map(|&id| &self.labels[id as usize]))
    }
}

#[pymethods]
impl Tagger {
    /// `score_words` receives the words of a batch of sentences, and returns a flat matrix of words
    /// by labels.
    #[staticmethod]
    fn from_callback(
        py: Python,
        labels: Vec<String>,
        layout: Options<ColumnLayout>,
        preprocessor: PyPreprocessor,
        score_words: Py<PyAny>,
    ) -> Self {
        let score_words = move |words: SentenceWords| {
            Python::attach(|py| -> PyResult<_> {
                let scores = score_words.bind(py).call1((words,))?;
                Ok(scores.extract::<PyReadonlyArray1<f32>>()?.as_slice()?.to_vec())
            })
            .map_err(wrap_py_error)
        };
        let model = ExternalTagger::new(labels, layout.0, preprocessor.0, score_words);
        Self::new(py, Arc::new(model), false)
    }

    #[staticmethod]
    fn read_tagged_words<'py>(
        py: Python<'py>,
        sentences: SentenceInput,
        preprocessor: PyPreprocessor,
        job: PyJob,
    ) -> PyResult<PyTaggedWords<'py>> {
        let layout = sentences.layout().clone();
        let mut batches = sentences.open(&preprocessor.0, &job)?;
        let TaggedWords { words, label_ids, labels, layout } =
            job.run(py, |job| TaggedWords::read(&mut batches, layout, job))?;
        let layout = to_py_value(py, &serde_json::json!(layout))?;
        Ok(PyTaggedWords { words, label_ids, labels, layout })
    }

    /// The fast path for one sentence, which creates no job. Returns `None` unless `sentence` is a
    /// list within [`MAX_INLINE_COST`].
    fn tag_short_sentence<'py>(
        &self,
        sentence: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, PyList>>> {
        static INLINE_JOB: LazyLock<Job> =
            LazyLock::new(|| Job::new(Limits { threads: Some(1), ..Limits::default() }, None));
        let base = self.model.base();
        let length = sentence.cast::<PyList>().ok().map(PyListMethods::len);
        if length.is_none_or(|length| length * base.chain.block_count.pow(2) > MAX_INLINE_COST) {
            return Ok(None);
        }
        let mut batch = SentenceBatch::with_capacity(length);
        SentenceConverter::new(
            base.layout.clone(),
            ReadPurpose::Tag,
            self.takes_features,
            base.preprocessor.clone(),
        )
        .push_sentence(sentence, None, &mut batch)?;
        let label_ids =
            self.model.tag_batch(&batch, Decoding::Viterbi, &INLINE_JOB).map_err(to_py_error)?;
        self.to_tag_list(sentence.py(), &label_ids).map(Some)
    }

    fn tag_sentences(
        &self,
        py: Python,
        sentences: SentenceInput,
        is_posterior: bool,
        job: PyJob,
    ) -> PyResult<Py<PyList>> {
        let batches = sentences.open(&self.model.base().preprocessor, &job)?;
        let decoding = select_decoding(is_posterior);
        let results = PyList::empty(py).unbind();
        let append_results = |(label_ids, batch): (Vec<u32>, SentenceBatch)| {
            Python::attach(|py| {
                batch
                    .sentence_ranges()
                    .try_for_each(|tokens| {
                        results.bind(py).append(self.to_tag_list(py, &label_ids[tokens])?)
                    })
                    .map_err(wrap_py_error)
            })
        };
        job.run(py, |job| {
            let tag_batch = |batch| Ok((self.model.tag_batch(&batch, decoding, job)?, batch));
            for_each_ordered(job, batches, tag_batch, append_results)
        })?;
        Ok(results)
    }

    fn write_tagged(
        &self,
        py: Python,
        sentences: SentenceInput,
        is_posterior: bool,
        path: PathBuf,
        job: PyJob,
    ) -> PyResult<()> {
        let mut batches = sentences.open(&self.model.base().preprocessor, &job)?;
        let decoding = select_decoding(is_posterior);
        job.run(py, |job| self.model.write_tagged(&mut batches, decoding, &path, job))
    }

    fn build_lattice(&self, py: Python, sentences: SentenceInput, job: PyJob) -> PyResult<Lattice> {
        let mut batches = sentences.open(&self.model.base().preprocessor, &job)?;
        job.run(py, |job| self.model.build_corpus_lattice(&mut batches, job)).map(Lattice)
    }

    fn compare_tags<'py>(
        &self,
        py: Python<'py>,
        sentences: SentenceInput,
        is_posterior: bool,
        job: PyJob,
    ) -> PyResult<PyTagComparison<'py>> {
        let mut batches = sentences.open(&self.model.base().preprocessor, &job)?;
        let decoding = select_decoding(is_posterior);
        let comparison = job.run(py, |job| self.model.compare_tags(&mut batches, decoding, job))?;
        Ok(PyTagComparison {
            labels: comparison.labels,
            gold: comparison.gold.into_pyarray(py),
            predicted: comparison.predicted.into_pyarray(py),
            is_known: comparison.is_known.into_pyarray(py),
            sentence_lengths: comparison.sentence_lengths.into_pyarray(py),
        })
    }

    fn get_start_scores<'py>(&self, py: Python<'py>) -> NumpyVector<'py, f32> {
        self.model.base().chain.start.clone().into_pyarray(py)
    }

    /// Returns a flat matrix of source labels by destination labels.
    fn get_transition_scores<'py>(&self, py: Python<'py>) -> NumpyVector<'py, f32> {
        self.model.base().chain.transitions.clone().into_pyarray(py)
    }
}
