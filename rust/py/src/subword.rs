//! Bindings for subword tokenizers and word counts.

use std::ops::Range;
use std::sync::Arc;

use fastnlp_core::collections::Ragged;
use fastnlp_core::runtime::{chunk_ranges, for_each_ordered};
use fastnlp_core::subword::{self, Annotations, Config, EncodeOptions, TrainOptions};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyInt, PyList};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::convert::{
    ModelArchive, NumpyVector, Options, PyJob, PySource, as_short_text, to_py_error, wrap_py_error,
};

/// A [`Config`] argument, which is a `dict` in the schema of `tokenizer.json`.
///
/// `Config` ignores unknown fields, because other tools' files have some. An argument must have
/// none, so each of its fields has to survive a round trip through `Config`.
struct PyConfig(Config);

impl<'py> FromPyObject<'_, 'py> for PyConfig {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let Options::<Value>(input) = object.extract()?;
        let config = Config::deserialize(&input)
            .map_err(|error| PyTypeError::new_err(format!("invalid options: {error}")))?;
        match find_dropped_field(&input, &json!(config)) {
            Some(name) => Err(PyTypeError::new_err(format!("unknown option `{name}`"))),
            None => Ok(Self(config)),
        }
    }
}

/// Returns the name of a field, at any depth, that `input` has and `output` does not.
fn find_dropped_field<'a>(input: &'a Value, output: &Value) -> Option<&'a str> {
    match (input, output) {
        (Value::Object(fields), _) => fields.iter().find_map(|(name, value)| {
            output.get(name).map_or(Some(&**name), |output| find_dropped_field(value, output))
        }),
        (Value::Array(inputs), Value::Array(outputs)) => {
            inputs.iter().zip(outputs).find_map(|(input, output)| find_dropped_field(input, output))
        }
        _ => None,
    }
}

/// The values and the offsets of a `Ragged`.
type RaggedArrays<'py> = (NumpyVector<'py, u32>, NumpyVector<'py, usize>);

fn ragged_to_numpy(py: Python<'_>, rows: Ragged<u32>) -> RaggedArrays<'_> {
    (rows.values.into_pyarray(py), rows.offsets.into_pyarray(py))
}

/// The result of `Tokenizer.annotate`, which becomes a `dict`.
#[derive(IntoPyObject)]
struct AnnotationArrays<'py> {
    ids: NumpyVector<'py, u32>,
    type_ids: NumpyVector<'py, u8>,
    /// The start and the end of each token, interleaved.
    char_offsets: NumpyVector<'py, u32>,
    /// The boundaries of the records, in tokens.
    row_offsets: NumpyVector<'py, usize>,
}

/// Converts `ids` to a list. Most tokens have low ids, whose `int` objects are cached, which makes
/// the list cheaper to create and to free.
fn ids_to_list<'py>(py: Python<'py>, ids: &[u32]) -> PyResult<Bound<'py, PyList>> {
    static CACHED_INTS: PyOnceLock<Vec<Py<PyInt>>> = PyOnceLock::new();
    let cached_ints = CACHED_INTS
        .get_or_init(py, || (0..1u32 << 13).map(|id| PyInt::new(py, id).unbind()).collect());
    let to_int = |&id: &u32| {
        cached_ints.get(id as usize).map_or_else(|| PyInt::new(py, id), |int| int.bind(py).clone())
    };
    PyList::new(py, ids.iter().map(to_int))
}

#[pyclass(frozen, eq, module = "fastnlp._core")]
#[derive(PartialEq)]
pub struct Tokenizer(pub Arc<subword::Tokenizer>);

impl Tokenizer {
    fn from_result(result: fastnlp_core::Result<subword::Tokenizer>) -> PyResult<Self> {
        result.map(|tokenizer| Self(Arc::new(tokenizer))).map_err(to_py_error)
    }
}

#[pymethods]
impl Tokenizer {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        Self::from_result(subword::Tokenizer::from_archive(&archive.0))
    }

    #[staticmethod]
    fn train(
        py: Python,
        counts: &WordCounts,
        config: PyConfig,
        base: Option<&Self>,
        options: Options<TrainOptions>,
        job: PyJob,
    ) -> PyResult<Self> {
        let base = base.map(|base| &*base.0);
        job.run(py, |job| subword::train_tokenizer(&counts.0, config.0, base, &options.0, job))
            .map(|tokenizer| Self(Arc::new(tokenizer)))
    }

    #[staticmethod]
    fn from_huggingface(py: Python, contents: &[u8]) -> PyResult<Self> {
        Self::from_result(py.detach(|| subword::Tokenizer::from_huggingface(contents)))
    }

    #[staticmethod]
    fn from_sentencepiece(py: Python, contents: &[u8]) -> PyResult<Self> {
        Self::from_result(py.detach(|| subword::Tokenizer::from_sentencepiece(contents)))
    }

    #[staticmethod]
    fn from_tiktoken(py: Python, contents: &str, config: PyConfig) -> PyResult<Self> {
        Self::from_result(py.detach(|| subword::Tokenizer::from_tiktoken(contents, config.0)))
    }

    #[staticmethod]
    fn from_vocabulary(
        py: Python,
        config: PyConfig,
        token_ids: Vec<(PyBackedStr, u32)>,
        merges: Vec<(PyBackedStr, PyBackedStr)>,
    ) -> PyResult<Self> {
        let token_ids: Vec<_> = token_ids.iter().map(|(token, id)| (&**token, *id)).collect();
        let merges: Vec<_> = merges.iter().map(|(left, right)| (&**left, &**right)).collect();
        Self::from_result(
            py.detach(|| subword::Tokenizer::from_vocabulary(config.0, &token_ids, &merges)),
        )
    }

    fn to_huggingface(&self) -> PyResult<String> {
        self.0.to_huggingface().map_err(to_py_error)
    }

    fn to_tiktoken(&self) -> PyResult<String> {
        self.0.to_tiktoken().map_err(to_py_error)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    #[getter]
    fn vocab_size(&self) -> usize {
        self.0.size()
    }

    fn list_tokens(&self) -> Vec<&str> {
        (0..self.0.size() as u32).map(|id| self.0.token(id)).collect()
    }

    fn list_merges(&self) -> Vec<(&str, &str)> {
        self.0.merged_pairs().collect()
    }

    fn get_id(&self, token: &str) -> Option<u32> {
        self.0.id(token)
    }

    /// The fast path for one text per call, which needs no job and holds the GIL. Returns `None` if
    /// `text` is not a short `str`.
    fn encode_short_text<'py>(
        &self,
        text: &Bound<'py, PyAny>,
        add_special_tokens: bool,
        parse_special: bool,
    ) -> PyResult<Option<Bound<'py, PyList>>> {
        let py = text.py();
        let Some(text) = as_short_text(text) else { return Ok(None) };
        let options =
            EncodeOptions { add_special_tokens, parse_special, ..EncodeOptions::default() };
        self.0.encode(text, &options, |ids| ids_to_list(py, ids)).map_err(to_py_error)?.map(Some)
    }

    fn encode<'py>(
        &self,
        sources: &Bound<'py, PyAny>,
        options: Options<EncodeOptions>,
        job: PyJob,
    ) -> PyResult<RaggedArrays<'py>> {
        let mut source = PySource::new(sources, &job)?;
        let mut rows = Ragged::default();
        job.run(sources.py(), |job| {
            self.0.encode_source(&mut source, &options.0, job, &mut |batch| {
                rows.append(&batch);
                Ok(())
            })
        })?;
        Ok(ragged_to_numpy(sources.py(), rows))
    }

    /// Calls `callback` with the values and the offsets of each batch.
    fn stream(
        &self,
        sources: &Bound<PyAny>,
        options: Options<EncodeOptions>,
        callback: Py<PyAny>,
        job: PyJob,
    ) -> PyResult<()> {
        let mut source = PySource::new(sources, &job)?;
        let mut sink = |batch| {
            Python::attach(|py| callback.call1(py, ragged_to_numpy(py, batch)).map(drop))
                .map_err(wrap_py_error)
        };
        job.run(sources.py(), |job| self.0.encode_source(&mut source, &options.0, job, &mut sink))
    }

    /// `columns` has one list of texts, or two lists of equal length.
    fn annotate<'py>(
        &self,
        py: Python<'py>,
        columns: Vec<Vec<PyBackedStr>>,
        options: Options<EncodeOptions>,
        job: PyJob,
    ) -> PyResult<AnnotationArrays<'py>> {
        let mut output = Annotations::default();
        job.run(py, |job| {
            let annotate_rows = |rows: Range<usize>| {
                let mut batch = Annotations::default();
                for row in rows {
                    let texts: Vec<_> = columns.iter().map(|column| &*column[row]).collect();
                    self.0.annotate(&texts, &options.0, &mut batch, job)?;
                }
                Ok(batch)
            };
            let row_ranges = chunk_ranges(0..columns[0].len(), 128).map(Ok);
            for_each_ordered(job, row_ranges, annotate_rows, |batch| {
                output.append(batch);
                Ok(())
            })
        })?;
        Ok(AnnotationArrays {
            ids: output.ids.values.into_pyarray(py),
            type_ids: output.type_ids.into_pyarray(py),
            char_offsets: output.offsets.into_flattened().into_pyarray(py),
            row_offsets: output.ids.offsets.into_pyarray(py),
        })
    }

    fn decode(&self, ids: Vec<u32>, skip_special: bool) -> PyResult<String> {
        self.0.decode(&ids, skip_special).map_err(to_py_error)
    }

    fn decode_rows(
        &self,
        values: PyReadonlyArray1<u32>,
        offsets: PyReadonlyArray1<usize>,
        skip_special: bool,
        job: PyJob,
    ) -> PyResult<Vec<String>> {
        let py = values.py();
        let values = values.as_slice()?;
        let offsets = offsets.as_slice()?;
        let decode_row = |row: usize| {
            let ids = values.get(offsets[row]..offsets[row + 1]).unwrap_or_default();
            self.0.decode(ids, skip_special)
        };
        let mut texts = Vec::new();
        job.run(py, |job| {
            for_each_ordered(
                job,
                chunk_ranges(0..offsets.len().saturating_sub(1), 256).map(Ok),
                |rows| rows.map(decode_row).collect(),
                |batch: Vec<_>| {
                    texts.extend(batch);
                    Ok(())
                },
            )
        })?;
        Ok(texts)
    }
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct WordCounts(subword::WordCounts);

#[pymethods]
impl WordCounts {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        subword::WordCounts::from_archive(&archive.0).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn train(sources: &Bound<PyAny>, config: PyConfig, job: PyJob) -> PyResult<Self> {
        let mut source = PySource::new(sources, &job)?;
        job.run(sources.py(), |job| subword::WordCounts::train(&mut source, config.0, job))
            .map(Self)
    }

    /// `texts` has pairs of a text and its number of occurrences.
    #[staticmethod]
    fn from_texts(
        py: Python,
        texts: Vec<(PyBackedStr, u64)>,
        config: PyConfig,
        job: PyJob,
    ) -> PyResult<Self> {
        let texts: Vec<_> = texts.iter().map(|(text, count)| (text.as_bytes(), *count)).collect();
        job.run(py, |job| subword::WordCounts::from_texts(&texts, config.0, job)).map(Self)
    }

    #[staticmethod]
    fn merge(py: Python, parts: Vec<Bound<Self>>, job: PyJob) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|part| &part.get().0).collect();
        job.run(py, |job| subword::WordCounts::merge(&parts, job)).map(Self)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    #[getter]
    fn word_count(&self) -> usize {
        self.0.entries().len()
    }

    fn list_entries(&self) -> Vec<(&str, u64)> {
        self.0.entries().collect()
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Tokenizer>()?;
    module.add_class::<WordCounts>()?;
    module.add("GPT4_PATTERN", subword::GPT4_PATTERN)?;
    Ok(())
}
