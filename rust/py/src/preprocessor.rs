//! The `tokenizer` and `lowercase` options of a model.

use fastnlp_core::preprocessor::Preprocessor;
use pyo3::prelude::*;

use crate::convert::Options;
use crate::subword::Tokenizer;

/// Extracted from a `fastnlp._preprocessor.Preprocessor`.
pub struct PyPreprocessor(pub Preprocessor);

#[derive(FromPyObject)]
struct PreprocessorSpec<'py> {
    options: Options<Preprocessor>,
    subword: Option<Bound<'py, Tokenizer>>,
}

impl<'py> FromPyObject<'_, 'py> for PyPreprocessor {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let PreprocessorSpec { options: Options(mut preprocessor), subword } = object.extract()?;
        preprocessor.subword = subword.map(|subword| subword.get().0.clone());
        Ok(Self(preprocessor))
    }
}
