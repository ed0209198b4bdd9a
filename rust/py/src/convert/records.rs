//! Conversion of records between Python objects and core batches.

use std::sync::Arc;

use fastnlp_core::text::{Batch, Record};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyList, PyString};

use super::errors::to_py_error;

/// The size of the longest text that is processed without releasing the GIL.
const MAX_SHORT_TEXT_BYTES: usize = 100_000;

/// Returns the start of the `repr` of `item`, for an error message.
pub fn format_repr(item: &Bound<PyAny>) -> String {
    format!("{item:?}").chars().take(60).collect()
}

/// Adds `item`, a `str` or a sequence of `str`, to `batch`. Error messages call it record `index`.
#[inline]
pub fn push_record(item: &Bound<PyAny>, index: usize, batch: &mut Batch) -> PyResult<()> {
    let result = if let Ok(text) = item.cast::<PyString>() {
        let text = text.to_str().map_err(|error| {
            PyValueError::new_err(format!("record {index} is not valid Unicode: {error}"))
        })?;
        batch.push_text(text)
    } else if let Ok(tokens) = item.extract::<Vec<PyBackedStr>>() {
        batch.push_tokens(&tokens)
    } else {
        return Err(PyTypeError::new_err(format!(
            "record {index} is {}; a record is a str or a list of str",
            format_repr(item)
        )));
    };
    result.map_err(to_py_error)
}

/// Returns the text of `item`, if it is a `str` that is short enough to process with the GIL held.
#[inline]
pub fn as_short_text<'a>(item: &'a Bound<PyAny>) -> Option<&'a str> {
    item.cast::<PyString>().ok()?.to_str().ok().filter(|text| text.len() <= MAX_SHORT_TEXT_BYTES)
}

/// Converts `item`, one text or one list of tokens, to a record and passes it to `callback`.
pub fn with_record<T>(item: &Bound<PyAny>, callback: impl FnOnce(&Record) -> T) -> PyResult<T> {
    let mut batch = Batch::default();
    push_record(item, 0, &mut batch)?;
    Ok(callback(&batch.record(0)))
}

/// A few megabytes of decoded records, which can be read any number of times.
#[pyclass(frozen, module = "fastnlp._core")]
pub struct Batches(pub Vec<Arc<Batch>>);

#[pymethods]
impl Batches {
    /// Returns each record as a `str` or a list of `str`. A skipped record is an empty `str`.
    fn records<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let list = PyList::empty(py);
        for record in self.0.iter().flat_map(|batch| batch.records()) {
            match record {
                Record::Text(text) => list.append(text),
                Record::Tokens { text, tokens } => {
                    list.append(tokens.iter().map(|range| &text[range.clone()]).collect::<Vec<_>>())
                }
                Record::Skipped => list.append(""),
            }?;
        }
        Ok(list)
    }

    /// Returns each record's label. It is empty if there is none, and `None` for a skipped record.
    fn labels(&self) -> Vec<Option<&str>> {
        let labels = self.0.iter().flat_map(|batch| {
            let records = batch.records().enumerate();
            records.map(|(index, record)| {
                (!matches!(record, Record::Skipped)).then(|| batch.label(index))
            })
        });
        labels.collect()
    }
}
