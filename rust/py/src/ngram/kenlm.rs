//! Language models in the binary layouts of `KenLM`, and the native part of `fastnlp.compat.kenlm`.

use std::path::PathBuf;
use std::sync::Arc;

use fastnlp_core::ngram::{KenlmBinary, KenlmContext, Predictor as _, SentenceMarkers, TokenScore};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::model::NgramModel;
use super::predictor::Predictor;
use crate::convert::{ModelArchive, PyJob, to_py_error};
use crate::preprocessor::PyPreprocessor;

#[pyclass(frozen, module = "fastnlp._core")]
pub struct BinaryModel(pub Arc<KenlmBinary>);

#[pymethods]
impl BinaryModel {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        KenlmBinary::from_archive(&archive.0).map(Arc::new).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn open(py: Python, path: PathBuf, preprocessor: PyPreprocessor) -> PyResult<Self> {
        py.detach(|| KenlmBinary::open(&path, preprocessor.0))
            .map(Arc::new)
            .map(Self)
            .map_err(to_py_error)
    }

    #[staticmethod]
    fn build_probing(py: Python, model: &NgramModel, job: PyJob) -> PyResult<Self> {
        job.run(py, |job| KenlmBinary::build_probing(&model.0, job)).map(Arc::new).map(Self)
    }

    #[staticmethod]
    fn build_trie(py: Python, model: &NgramModel, bits: Option<u8>, job: PyJob) -> PyResult<Self> {
        job.run(py, |job| KenlmBinary::build_trie(&model.0, bits, job)).map(Arc::new).map(Self)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    fn export(&self, py: Python, path: PathBuf, job: PyJob) -> PyResult<()> {
        job.run(py, |job| self.0.export(&path, job))
    }

    fn get_sizes(&self) -> &[u64] {
        self.0.sizes()
    }

    fn has_word_list(&self) -> bool {
        self.0.has_word_list()
    }

    fn to_predictor(&self) -> Predictor {
        Predictor(self.0.clone())
    }
}

/// The context of the next word. Two states are equal if they have the same words.
#[pyclass(module = "fastnlp._core", name = "State")]
#[derive(Default)]
pub struct KenlmState(KenlmContext);

impl KenlmState {
    /// Orders states by length, and then by the little-endian bytes of their word ids.
    fn sort_key(&self) -> impl Iterator<Item = u32> {
        [self.0.len() as u32].into_iter().chain(self.0.iter().map(|(word, _)| word.swap_bytes()))
    }
}

#[pymethods]
impl KenlmState {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn __richcmp__(&self, other: &Self, operation: pyo3::basic::CompareOp) -> bool {
        operation.matches(self.sort_key().cmp(other.sort_key()))
    }

    fn __hash__(&self) -> u64 {
        self.sort_key().fold(0, |hash: u64, value| {
            (hash ^ u64::from(value)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        })
    }

    fn __getstate__(&self) -> (KenlmContext,) {
        (self.0.clone(),)
    }

    fn __setstate__(&mut self, state: (KenlmContext,)) {
        (self.0,) = state;
    }
}

#[inline]
fn extract_bytes<'a>(text: &'a Bound<PyAny>) -> PyResult<&'a [u8]> {
    match text.cast::<PyString>() {
        Ok(text) => text.to_str().map(str::as_bytes),
        Err(_) => text.cast::<PyBytes>().map(PyBytesMethods::as_bytes).map_err(|_| {
            PyTypeError::new_err(format!("a text must be a str or bytes, not {}", text.get_type()))
        }),
    }
}

/// `KenLM` treats a word, and a sentence with both markers, as a C string.
#[inline]
fn truncate_at_nul(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

/// The tuple that the `kenlm` module returns for a token: `(log_prob, ngram_length, oov)`.
type FullScore = (f32, u8, bool);

fn to_full_score(score: TokenScore) -> FullScore {
    (score.log10, score.order, score.unknown)
}

#[pyclass(frozen, subclass, module = "fastnlp._core")]
pub struct KenlmModel(Arc<KenlmBinary>);

impl KenlmModel {
    fn score_words(
        &self,
        text: &[u8],
        markers: SentenceMarkers,
        callback: &mut dyn FnMut(&[TokenScore]),
    ) {
        if memchr::memchr(0, text).is_none() {
            return self.0.score_words(text, markers, callback);
        }
        // A word that starts with a NUL keeps that byte, so that it is scored as an unknown word.
        let words =
            text.split(|byte| matches!(byte, 9..=13 | b' ')).filter(|word| !word.is_empty());
        let words: Vec<_> = words.map(|word| &word[..truncate_at_nul(word).len().max(1)]).collect();
        self.0.score_words(&words.join(&b' '), markers, callback);
    }

    #[inline]
    fn score_word(
        &self,
        in_state: &Bound<KenlmState>,
        word: &str,
        out_state: &Bound<KenlmState>,
    ) -> PyResult<TokenScore> {
        let word = truncate_at_nul(word.as_bytes());
        let mut next_state = out_state.try_borrow_mut()?;
        Ok(if in_state.is(out_state) {
            self.0.score_word(&next_state.0.clone(), word, &mut next_state.0)
        } else {
            self.0.score_word(&in_state.try_borrow()?.0, word, &mut next_state.0)
        })
    }
}

#[pymethods]
impl KenlmModel {
    #[new]
    fn new(model: &BinaryModel) -> Self {
        Self(model.0.clone())
    }

    /// The length of the longest n-grams.
    #[getter]
    fn order(&self) -> usize {
        self.0.order()
    }

    /// Returns the log10 probability of `sentence`, summed in single precision. `bos` and `eos`
    /// are whether it is preceded by `<s>` and followed by `</s>`.
    #[pyo3(signature = (sentence, bos = true, eos = true))]
    fn score(
        &self,
        sentence: &Bound<PyAny>,
        #[pyo3(from_py_with = PyAnyMethods::is_truthy)] bos: bool,
        #[pyo3(from_py_with = PyAnyMethods::is_truthy)] eos: bool,
    ) -> PyResult<f32> {
        let text = extract_bytes(sentence)?;
        let text = if bos && eos { truncate_at_nul(text) } else { text };
        let mut sum = 0.0;
        self.score_words(text, SentenceMarkers { start: bos, end: eos }, &mut |scores| {
            sum = scores.iter().fold(0.0, |sum, score| sum + score.log10);
        });
        Ok(sum)
    }

    #[pyo3(name = "_full_scores")]
    fn full_scores(
        &self,
        sentence: &Bound<PyAny>,
        bos: bool,
        eos: bool,
    ) -> PyResult<Vec<FullScore>> {
        let mut full_scores = Vec::new();
        let markers = SentenceMarkers { start: bos, end: eos };
        self.score_words(extract_bytes(sentence)?, markers, &mut |scores| {
            full_scores.extend(scores.iter().copied().map(to_full_score));
        });
        Ok(full_scores)
    }

    /// Sets `state` to the start of a sentence.
    #[pyo3(name = "BeginSentenceWrite")]
    fn begin_sentence(&self, state: &mut KenlmState) {
        self.0.begin_sentence(&mut state.0);
    }

    /// Returns the log10 probability of `word` after `in_state`, and writes the state after `word`
    /// to `out_state`.
    #[pyo3(name = "BaseScore")]
    fn base_score(
        &self,
        in_state: &Bound<KenlmState>,
        word: &str,
        out_state: &Bound<KenlmState>,
    ) -> PyResult<f32> {
        self.score_word(in_state, word, out_state).map(|score| score.log10)
    }

    #[pyo3(name = "_base_full_score")]
    fn base_full_score(
        &self,
        in_state: &Bound<KenlmState>,
        word: &str,
        out_state: &Bound<KenlmState>,
    ) -> PyResult<FullScore> {
        self.score_word(in_state, word, out_state).map(to_full_score)
    }

    fn __contains__(&self, word: &Bound<PyAny>) -> PyResult<bool> {
        Ok(self.0.contains_word(truncate_at_nul(extract_bytes(word)?)))
    }
}
