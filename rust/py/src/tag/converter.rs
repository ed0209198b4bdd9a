//! Conversion of one Python sentence: a text, or a list of words, column tuples or feature sets.

use fastnlp_core::preprocessor::Preprocessor;
use fastnlp_core::tag::{ColumnIndices, ColumnLayout, ReadPurpose, SentenceBatch};
use fastnlp_core::text::{Record, Tokens};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFrozenSet, PyInt, PyList, PySet, PyString, PyTuple};

use crate::convert::{PyMessage, format_repr, to_py_error};

const EXPECTED_TAG: &str = "a tag, which is a str";
const MAX_FEATURE_DEPTH: usize = 32;
const MAX_FEATURE_VALUE: f32 = 1e15;

fn make_type_error(actual: &Bound<PyAny>, expected: &str) -> PyErr {
    PyTypeError::new_err(format!("{} is not {expected}", format_repr(actual)))
}

/// Prefixes a `TypeError` or `ValueError` with the sentence's `index`, and keeps the parameters
/// that its message names. Other exceptions are returned unchanged.
#[cold]
fn add_sentence_context(py: Python, error: PyErr, index: usize) -> PyResult<PyErr> {
    let is_type_error = error.is_instance_of::<PyTypeError>(py);
    if !is_type_error && !error.is_instance_of::<PyValueError>(py) {
        return Ok(error);
    }
    let message_class = py.import("fastnlp.messages")?.getattr("Message")?;
    let detail = match error.value(py).getattr("args")?.get_item(0) {
        Ok(argument) if argument.is_instance(&message_class)? => argument,
        _ => error.value(py).str()?.into_any(),
    };
    let message = message_class.call1(((format!("sentence {index}: "), detail),))?.unbind();
    Ok(if is_type_error { PyTypeError::new_err(message) } else { PyValueError::new_err(message) })
}

fn extract_str<'a>(item: &'a Bound<PyAny>, expected: &str) -> PyResult<&'a str> {
    item.cast::<PyString>().map_err(|_| make_type_error(item, expected))?.to_str()
}

/// Returns `None` unless `item` is a `str` or `bytes`.
fn extract_bytes<'a>(item: &'a Bound<PyAny>) -> Option<PyResult<&'a [u8]>> {
    match item.cast::<PyString>() {
        Ok(text) => Some(text.to_str().map(str::as_bytes)),
        Err(_) => item.cast::<PyBytes>().ok().map(|bytes| Ok(bytes.as_bytes())),
    }
}

fn extract_feature_name<'a>(item: &'a Bound<PyAny>) -> PyResult<&'a [u8]> {
    extract_bytes(item).ok_or_else(|| make_type_error(item, "a feature's name"))?
}

fn is_feature_container(value: &Bound<PyAny>) -> bool {
    // The check for a set is slow for other types, so the common `int` and `bool` skip it.
    value.is_instance_of::<PyDict>()
        || value.is_instance_of::<PyList>()
        || value.is_instance_of::<PyTuple>()
        || (!value.is_instance_of::<PyInt>()
            && (value.is_instance_of::<PySet>() || value.is_instance_of::<PyFrozenSet>()))
}

/// Iterates over `items`, with a fast path for lists.
#[inline]
fn for_each_item<'py>(
    items: &Bound<'py, PyAny>,
    mut callback: impl FnMut(&Bound<'py, PyAny>) -> PyResult<()>,
) -> PyResult<()> {
    match items.cast_exact::<PyList>() {
        Ok(list) => list.iter().try_for_each(|item| callback(&item)),
        Err(_) => items.try_iter()?.try_for_each(|item| callback(&item?)),
    }
}

/// The columns of the first token, which every later token must also have.
struct TokenSchema {
    column_count: usize,
    indices: ColumnIndices,
}

pub struct SentenceConverter {
    layout: ColumnLayout,
    purpose: ReadPurpose,
    has_features: bool,
    preprocessor: Preprocessor,
    schema: Option<TokenSchema>,
    sentence_count: usize,
    /// A buffer for the key of the current feature.
    feature_key: Vec<u8>,
    /// A buffer for tokenizing text, which is allocated on first use.
    tokens: Option<Tokens>,
}

impl SentenceConverter {
    pub fn new(
        layout: ColumnLayout,
        purpose: ReadPurpose,
        has_features: bool,
        preprocessor: Preprocessor,
    ) -> Self {
        Self {
            layout,
            purpose,
            has_features,
            preprocessor,
            schema: None,
            sentence_count: 0,
            feature_key: Vec::new(),
            tokens: None,
        }
    }

    /// Returns the number of sentences that were converted.
    pub fn sentence_count(&self) -> usize {
        self.sentence_count
    }

    /// Appends `sentence` to `batch`, with its `tags` if they are passed separately.
    pub fn push_sentence(
        &mut self,
        sentence: &Bound<PyAny>,
        tags: Option<&Bound<PyAny>>,
        batch: &mut SentenceBatch,
    ) -> PyResult<()> {
        let index = self.sentence_count;
        self.sentence_count += 1;
        self.push_tokens(sentence, tags, batch)
            .and_then(|()| batch.end_sentence().map_err(to_py_error))
            .or_else(|error| Err(add_sentence_context(sentence.py(), error, index)?))
    }

    fn push_tokens(
        &mut self,
        sentence: &Bound<PyAny>,
        tags: Option<&Bound<PyAny>>,
        batch: &mut SentenceBatch,
    ) -> PyResult<()> {
        let first_token = batch.token_count();
        let needs_only_words =
            !self.has_features && !self.purpose.needs_tags() && self.layout.input_count() == 1;
        match sentence.cast::<PyString>() {
            Ok(text) if needs_only_words => batch
                .push_words(
                    &Record::Text(text.to_str()?),
                    &self.preprocessor,
                    self.tokens.get_or_insert_default(),
                )
                .map_err(to_py_error)?,
            Ok(_) => {
                return Err(make_type_error(
                    sentence,
                    "a list of tokens with all that the model reads",
                ));
            }
            Err(_) => for_each_item(sentence, |token| {
                match token.cast_exact::<PyString>() {
                    Ok(word) if needs_only_words => batch.push_field(word.to_str()?.as_bytes()),
                    _ if !self.has_features => self.push_columns(token, batch)?,
                    _ if self.purpose.needs_tags() => {
                        let [features, tag]: [Bound<PyAny>; 2] = token
                            .extract()
                            .map_err(|_| make_type_error(token, "a pair of features and a tag"))?;
                        self.push_features(&features, 0, batch)?;
                        batch.push_tag(extract_str(&tag, EXPECTED_TAG)?);
                    }
                    _ => self.push_features(token, 0, batch)?,
                }
                batch.end_token();
                Ok(())
            })?,
        }
        let Some(tags) = tags else { return Ok(()) };
        let token_count = batch.token_count() - first_token;
        let mut tag_count = 0;
        for_each_item(tags, |tag| {
            tag_count += 1;
            extract_str(tag, EXPECTED_TAG).map(|tag| batch.push_tag(tag))
        })?;
        if tag_count != token_count {
            return Err(PyValueError::new_err(format!(
                "it has {token_count} tokens but {tag_count} tags"
            )));
        }
        Ok(())
    }

    fn push_columns(&mut self, token: &Bound<PyAny>, batch: &mut SentenceBatch) -> PyResult<()> {
        let row = match (token.cast::<PyTuple>(), token.cast::<PyList>()) {
            (Ok(row), _) => row.clone(),
            (_, Ok(row)) => row.to_tuple(),
            _ if self.purpose.needs_tags() => {
                return Err(make_type_error(
                    token,
                    "a tuple of a word and its tag; a corpus is a list of lists of those",
                ));
            }
            _ if token.is_instance_of::<PyString>() => PyTuple::new(token.py(), [token])?,
            _ => return Err(make_type_error(token, "a word, or a tuple of columns")),
        };
        let column_count = row.len();
        if self.schema.is_none() && column_count > 0 {
            let indices = self
                .layout
                .resolve(column_count, None, self.purpose)
                .map_err(|message| PyValueError::new_err(PyMessage(message)))?;
            self.schema = Some(TokenSchema { column_count, indices });
        }
        let Some(TokenSchema { indices, .. }) =
            self.schema.as_ref().filter(|schema| schema.column_count == column_count)
        else {
            return Err(PyValueError::new_err(format!(
                "{} has {column_count} columns, unlike the first token",
                format_repr(token)
            )));
        };
        for &input in &indices.inputs {
            batch.push_field(extract_str(&*row.get_borrowed_item(input)?, "a str")?.as_bytes());
        }
        if let Some(target) = indices.target {
            batch.push_tag(extract_str(&*row.get_borrowed_item(target)?, EXPECTED_TAG)?);
        }
        Ok(())
    }

    /// Appends `features`, which are nested `depth` levels deep. As in python-crfsuite, a feature's
    /// key is the path of dict keys, followed by any string value, joined with colons.
    fn push_features(
        &mut self,
        features: &Bound<PyAny>,
        depth: usize,
        batch: &mut SentenceBatch,
    ) -> PyResult<()> {
        if depth == 0 {
            self.feature_key.clear();
        }
        let prefix_length = self.feature_key.len();
        let Ok(dict) = features.cast::<PyDict>() else {
            if features.is_instance_of::<PyString>() {
                return Err(make_type_error(
                    features,
                    "a dict or a list of features, which this model takes for each token",
                ));
            }
            return for_each_item(features, |feature| {
                let name = extract_feature_name(feature)?;
                if depth > 0 {
                    self.feature_key.truncate(prefix_length);
                    self.feature_key.extend_from_slice(name);
                }
                batch.push_field(if depth > 0 { &self.feature_key } else { name });
                Ok(())
            });
        };
        for (name, value) in dict {
            self.feature_key.truncate(prefix_length);
            self.feature_key.extend_from_slice(extract_feature_name(&name)?);
            if let Some(text) = extract_bytes(&value) {
                self.feature_key.push(b':');
                self.feature_key.extend_from_slice(text?);
                batch.push_field(&self.feature_key);
            } else if depth < MAX_FEATURE_DEPTH && is_feature_container(&value) {
                self.feature_key.push(b':');
                self.push_features(&value, depth + 1, batch)?;
            } else {
                let number =
                    value.extract::<f32>().ok().filter(|number| number.abs() <= MAX_FEATURE_VALUE);
                let Some(number) = number else {
                    let expected = format!(
                        "a value for {}: a str, a number within {MAX_FEATURE_VALUE:e}, or features",
                        format_repr(&name)
                    );
                    return Err(make_type_error(&value, &expected));
                };
                batch.push_field(&self.feature_key);
                batch.set_field_value(number);
            }
        }
        Ok(())
    }
}
