//! Conversion between core errors and Python exceptions.

use fastnlp_core::message::Segment;
use fastnlp_core::{Error, Message, message};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    fastnlp,
    FormatError,
    PyValueError,
    "A file is corrupt, or does not follow its format."
);

pyo3::create_exception!(fastnlp._core, EmptyError, PyValueError, "A corpus has no training data.");

/// Converts to a `fastnlp.Message`. Pass it as the argument of an exception.
pub struct PyMessage(pub Message);

impl<'py> IntoPyObject<'py> for PyMessage {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let module = py.import("fastnlp.messages")?;
        let segments = self.0.segments.into_iter().map(|segment| match segment {
            Segment::Text(text) => text.into_bound_py_any(py),
            Segment::Parameter(parameter) => {
                module.call_method1("Parameter", (parameter.name, parameter.value))
            }
        });
        module.call_method1("Message", (segments.collect::<PyResult<Vec<_>>>()?,))
    }
}

/// Converts a core error to the exception that Python raises.
pub fn to_py_error(error: Error) -> PyErr {
    match error {
        Error::Io { path, source, advice } => match source.raw_os_error() {
            // With an error number, `OSError` selects its subclass.
            Some(code) if cfg!(unix) => {
                let reason = source.to_string().replace(&format!(" (os error {code})"), "");
                let reason = PyMessage(message![reason, *advice]);
                PyOSError::new_err((code, reason, path.into_os_string()))
            }
            _ => {
                std::io::Error::new(source.kind(), format!("{}: {source}{advice}", path.display()))
                    .into()
            }
        },
        Error::Format(message) => FormatError::new_err(PyMessage(message)),
        Error::Invalid(message) => PyValueError::new_err(PyMessage(message)),
        Error::Callback(error) => error
            .downcast()
            .map_or_else(|error| PyValueError::new_err(error.to_string()), |error| *error),
        Error::Empty(_) => EmptyError::new_err(error.to_string()),
        Error::Cancelled => PyValueError::new_err(error.to_string()),
    }
}

/// Wraps an exception so that it passes through the core; [`to_py_error`] unwraps it.
pub fn wrap_py_error(error: PyErr) -> Error {
    Error::Callback(Box::new(error))
}
