//! Options that cross from Python as named structures.
//!
//! Python passes a `dict`, whose `TypedDict` is declared in the stubs under `_core/`. It is
//! deserialized into the core's struct of the same fields.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// An argument that is deserialized from Python data. An unknown, missing or mistyped field is a
/// `TypeError`.
///
/// Serde hides the unknown fields of flattened structs and of internally tagged or untagged enums
/// from this check, so such types need `#[serde(deny_unknown_fields)]`.
pub struct Options<T>(pub T);

impl<'py, T: DeserializeOwned> FromPyObject<'_, 'py> for Options<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        // Going through `Value` compiles the Python deserializer once instead of once per type.
        let value: Value = pythonize::depythonize(&object)?;
        let mut unknown_field = None;
        let mut record_unknown = |path: serde_ignored::Path| unknown_field = Some(path.to_string());
        let record_unknown: &mut dyn FnMut(serde_ignored::Path) = &mut record_unknown;
        let options = serde_ignored::deserialize(&value, record_unknown)
            .map_err(|error| PyTypeError::new_err(format!("invalid options: {error}")))?;
        match unknown_field {
            Some(name) => Err(PyTypeError::new_err(format!("unknown option `{name}`"))),
            None => Ok(Self(options)),
        }
    }
}

/// Converts stored options to Python data.
pub fn to_py_value<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    Ok(pythonize::pythonize(py, value)?)
}
