//! The operations on text that every language model of the core supports.

use std::borrow::Cow;
use std::sync::Arc;

use fastnlp_core::collections::Ragged;
use fastnlp_core::ngram::{self, MARKERS, SentenceMarkers, UNKNOWN};
use fastnlp_core::text::Tokens;
use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::scores::Scores;
use crate::convert::{
    Batches, NumpyVector, PyJob, PySource, as_short_text, list_words, to_py_error, with_record,
    wrap_py_error,
};

/// Returns whether `unknown_count` of `word_count` words being out of vocabulary merits a notice.
#[pyfunction]
pub fn is_mostly_unknown(word_count: usize, unknown_count: usize) -> bool {
    word_count >= 5 && 2 * unknown_count > word_count
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct Predictor(pub Arc<dyn ngram::Predictor>);

#[pymethods]
impl Predictor {
    fn list_words(&self) -> Vec<Cow<'_, str>> {
        list_words(self.0.vocabulary())
    }

    fn get_word(&self, id: u32) -> Cow<'_, str> {
        String::from_utf8_lossy(self.0.vocabulary().word(id))
    }

    fn contains_word(&self, word: &str) -> bool {
        word == MARKERS[UNKNOWN as usize] || self.0.get_word_id(word) != UNKNOWN
    }

    fn tokenize(&self, text: &Bound<PyAny>) -> PyResult<Vec<String>> {
        let mut tokens = Tokens::default();
        with_record(text, |record| self.0.preprocessor().split(record, &mut tokens))?
            .map_err(to_py_error)?;
        let spans = tokens.spans.values.iter();
        Ok(spans.map(|&span| String::from_utf8_lossy(tokens.bytes(span)).into()).collect())
    }

    fn detokenize(&self, tokens: Vec<String>) -> String {
        self.0.preprocessor().join(&tokens)
    }

    /// Returns the values and the offsets of a ragged array with one row for each record:
    /// `first_id`, the ids of its words, and `</s>` if `eos`.
    fn encode_batches<'py>(
        &self,
        py: Python<'py>,
        batches: &Batches,
        first_id: u32,
        eos: bool,
    ) -> PyResult<(NumpyVector<'py, u32>, NumpyVector<'py, usize>)> {
        let mut ids = Ragged::default();
        py.detach(|| {
            batches
                .0
                .iter()
                .try_for_each(|batch| self.0.encode_batch(batch, first_id, eos, &mut ids))
        })
        .map_err(to_py_error)?;
        Ok((ids.values.into_pyarray(py), ids.offsets.into_pyarray(py)))
    }

    /// Returns the ids of the words of `record`, without markers.
    fn encode_record(&self, record: &Bound<PyAny>) -> PyResult<Vec<u32>> {
        let history = with_record(record, |record| self.0.encode_history(record, true))?;
        Ok(history.map_err(to_py_error)?.split_off(1))
    }

    fn compute_distribution<'py>(
        &self,
        context: &Bound<'py, PyAny>,
        bos: bool,
    ) -> PyResult<NumpyVector<'py, f32>> {
        let history = with_record(context, |record| self.0.encode_history(record, bos))?
            .map_err(to_py_error)?;
        Ok(self.0.compute_distribution(&history).into_pyarray(context.py()))
    }

    /// The fast path for one text per call. Returns the log probability of `text` and whether it is
    /// mostly out of vocabulary, or `None` if `text` is long or is a source.
    fn score_short_text(&self, text: &Bound<PyAny>, bos: bool, eos: bool) -> Option<(f64, bool)> {
        let text = as_short_text(text)?;
        let score = self.0.score_text(text, SentenceMarkers { start: bos, end: eos }).ok()?;
        let word_count = score.tokens - usize::from(eos);
        Some((score.log_prob, is_mostly_unknown(word_count, score.unknown_count)))
    }

    /// Calls `callback` with the [`Scores`] of each batch, in order.
    fn score_source(
        &self,
        source_specs: &Bound<PyAny>,
        bos: bool,
        eos: bool,
        callback: Py<PyAny>,
        job: PyJob,
    ) -> PyResult<()> {
        let mut source = PySource::new(source_specs, &job)?;
        let mut sink = |scores| {
            Python::attach(|py| callback.call1(py, (Scores(scores),)).map(drop))
                .map_err(wrap_py_error)
        };
        let markers = SentenceMarkers { start: bos, end: eos };
        job.run(source_specs.py(), |job| self.0.score_source(&mut source, markers, job, &mut sink))
    }
}
