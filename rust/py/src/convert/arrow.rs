//! Reads a column of strings, or of lists of strings, through the Arrow `PyCapsule` interface.
#![allow(unsafe_code)]

use std::path::PathBuf;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{Array, ArrayRef, make_array};
use fastnlp_core::text::{Batch, Chunk, Source};
use fastnlp_core::{Error, Job, Parameter, Result, message};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::errors::to_py_error;

fn make_column_error(problem: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot read the Arrow column: {problem}"))
}

/// Returns the string in `row` of `array`, or `None` if it is null.
fn get_string(array: &dyn Array, row: usize) -> Result<Option<&str>> {
    let text = (array.as_string_opt::<i32>().map(|strings| strings.value(row)))
        .or_else(|| array.as_string_opt::<i64>().map(|strings| strings.value(row)))
        .or_else(|| array.as_string_view_opt().map(|strings| strings.value(row)));
    let text = text.ok_or_else(|| {
        make_column_error(format!("it holds {}; pass one column of strings", array.data_type()))
    })?;
    Ok(array.is_valid(row).then_some(text))
}

/// A position in one array of a column.
struct ArrayCursor {
    array: ArrayRef,
    /// For a dictionary array, the index of each row's value.
    dictionary_keys: Vec<usize>,
    next_row: usize,
}

impl ArrayCursor {
    fn import(array: FFI_ArrowArray, schema: &FFI_ArrowSchema) -> Result<Self> {
        // SAFETY: the producer made `array` for `schema`, as the C data interface requires.
        let array = make_array(unsafe { from_ffi(array, schema) }.map_err(make_column_error)?);
        let dictionary_keys = array
            .as_any_dictionary_opt()
            .filter(|dictionary| !dictionary.values().is_empty())
            .map_or_default(arrow_array::AnyDictionaryArray::normalized_keys);
        Ok(Self { array, dictionary_keys, next_row: 0 })
    }

    fn has_next_row(&self) -> bool {
        self.next_row < self.array.len()
    }

    /// Adds the next row to `batch`. Returns `false` instead if the row is or contains a null.
    fn push_next_row(&mut self, batch: &mut Batch) -> Result<bool> {
        let array = &*self.array;
        let row = self.next_row;
        self.next_row += 1;
        if array.is_null(row) {
            return Ok(false);
        }
        let list = (array.as_list_opt::<i32>().map(|lists| lists.value(row)))
            .or_else(|| array.as_list_opt::<i64>().map(|lists| lists.value(row)));
        if let Some(list) = list {
            let tokens = (0..list.len())
                .map(|index| get_string(&list, index))
                .collect::<Result<Option<Vec<_>>>>()?;
            return tokens.map_or(Ok(false), |tokens| batch.push_tokens(&tokens).map(|()| true));
        }
        let text = match array.as_any_dictionary_opt() {
            Some(dictionary) => get_string(dictionary.values(), self.dictionary_keys[row])?,
            None => get_string(array, row)?,
        };
        text.map_or(Ok(false), |text| batch.push_text(text).map(|()| true))
    }
}

/// The arrays of a column that implements `__arrow_c_stream__`.
struct ArrayStream {
    stream: FFI_ArrowArrayStream,
    schema: FFI_ArrowSchema,
}

impl ArrayStream {
    fn import(column: &Bound<PyAny>) -> PyResult<Self> {
        let capsule = column.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds a stream, which its consumer may move out.
        let mut stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) };
        let mut schema = FFI_ArrowSchema::empty();
        // SAFETY: the callback is given the stream that it came from.
        let status = stream
            .get_schema()
            .map(|callback| unsafe { callback(&raw mut stream, &raw mut schema) });
        if status != Some(0) {
            return Err(to_py_error(make_column_error("its stream has no schema")));
        }
        Ok(Self { stream, schema })
    }

    fn next_array(&mut self) -> Result<Option<ArrayCursor>> {
        let stream = &mut self.stream;
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: the callback is given the stream that it came from.
        let status = stream.get_next().map(|callback| unsafe { callback(stream, &raw mut array) });
        if status != Some(0) {
            return Err(make_column_error("its stream failed"));
        }
        (!array.is_released()).then(|| ArrayCursor::import(array, &self.schema)).transpose()
    }
}

/// Imports a column that implements `__arrow_c_array__`.
fn import_single_array(column: &Bound<PyAny>) -> PyResult<ArrayCursor> {
    let (schema_capsule, array_capsule): (Bound<PyCapsule>, Bound<PyCapsule>) =
        column.call_method0("__arrow_c_array__")?.extract()?;
    let schema_pointer = schema_capsule.pointer_checked(Some(c"arrow_schema"))?;
    let array_pointer = array_capsule.pointer_checked(Some(c"arrow_array"))?;
    // SAFETY: a capsule of this name holds a schema, which its consumer may move out.
    let schema = unsafe { FFI_ArrowSchema::from_raw(schema_pointer.cast().as_ptr()) };
    // SAFETY: a capsule of this name holds an array, which its consumer may move out.
    let array = unsafe { FFI_ArrowArray::from_raw(array_pointer.cast().as_ptr()) };
    ArrayCursor::import(array, &schema).map_err(to_py_error)
}

/// Extracted from a `fastnlp._internal.specs.ArrowSpec`.
#[derive(FromPyObject)]
pub struct ArrowSpec<'py> {
    column: Bound<'py, PyAny>,
    name: PathBuf,
    first_row: u64,
    skip_nulls: bool,
}

pub struct ArrowSource {
    /// `None` if the column is a single array, or once the stream has ended.
    stream: Option<ArrayStream>,
    cursor: Option<ArrayCursor>,
    /// The name of the column's origin and the number of the next row, for messages.
    name: PathBuf,
    next_row: u64,
    skip_nulls: bool,
    job: Job,
}

impl ArrowSource {
    pub fn open(spec: ArrowSpec, job: &Job) -> PyResult<Self> {
        let ArrowSpec { column, name, first_row, skip_nulls } = spec;
        job.start_stage("reading", column.len().unwrap_or(0), "records");
        let is_stream = column.hasattr("__arrow_c_stream__")?;
        let stream = is_stream.then(|| ArrayStream::import(&column)).transpose()?;
        let cursor = (!is_stream).then(|| import_single_array(&column)).transpose()?;
        Ok(Self { stream, cursor, name, next_row: first_row, skip_nulls, job: job.clone() })
    }

    /// Adds a placeholder for a null row to `batch` if `skip_nulls` is set, and fails otherwise.
    fn handle_null(&self, batch: &mut Batch) -> Result<()> {
        if !self.skip_nulls {
            return Err(Error::invalid(message![
                format!("{}, row {} is null; ", self.name.display(), self.next_row),
                "fill or drop the nulls, or read a file with ",
                Parameter::with_value("errors", "skip"),
            ]));
        }
        self.job.record_input_error("bad records skipped", &self.name, self.next_row);
        batch.push_skipped();
        Ok(())
    }
}

impl Source for ArrowSource {
    fn next_chunk(&mut self, target_bytes: usize) -> Result<Option<Chunk>> {
        let mut batch = Batch::default();
        let first_row = self.next_row;
        while batch.bytes() < target_bytes {
            let Some(cursor) = self.cursor.as_mut().filter(|cursor| cursor.has_next_row()) else {
                self.cursor = self.stream.as_mut().map_or(Ok(None), ArrayStream::next_array)?;
                if self.cursor.is_none() {
                    self.stream = None;
                    break;
                }
                continue;
            };
            if !cursor.push_next_row(&mut batch)? {
                self.handle_null(&mut batch)?;
            }
            self.next_row += 1;
        }
        self.job.advance((self.next_row - first_row) as usize);
        Ok((!batch.is_empty()).then(|| batch.into()))
    }
}
