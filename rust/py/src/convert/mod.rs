//! Conversions between Python objects and core types that every family uses.

mod archive;
mod arrow;
mod errors;
mod job;
mod list_prefetch;
mod numpy;
mod options;
mod output;
mod reader;
mod records;
mod sources;

pub use archive::ModelArchive;
pub use errors::{PyMessage, to_py_error, wrap_py_error};
pub use job::PyJob;
pub use options::{Options, to_py_value};
use pyo3::prelude::*;
pub use reader::Reader;
pub use records::{Batches, as_short_text, format_repr, with_record};
pub use sources::{PyNamedSources, PySource};

pub use self::numpy::{
    ArrayView, NumpyVector, SparseInput, SparseOutput, list_words, sparse_to_numpy, view_sparse,
};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("EmptyError", module.py().get_type::<errors::EmptyError>())?;
    module.add("FormatError", module.py().get_type::<errors::FormatError>())?;
    module.add_class::<archive::ModelArchive>()?;
    module.add_class::<output::StagedOutput>()?;
    module.add_class::<reader::Reader>()?;
    module.add_class::<records::Batches>()?;
    module.add_class::<self::numpy::ArrayView>()?;
    module.add_function(wrap_pyfunction!(archive::read_safetensors, module)?)?;
    module.add_function(wrap_pyfunction!(archive::write_safetensors, module)?)?;
    module.add_function(wrap_pyfunction!(job::get_thread_count, module)?)?;
    module.add_function(wrap_pyfunction!(output::write_atomically, module)?)?;
    module.add_function(wrap_pyfunction!(reader::read_head, module)?)?;
    module.add_function(wrap_pyfunction!(self::numpy::multiply_sparse, module)?)?;
    module.add_function(wrap_pyfunction!(self::numpy::sample_index, module)?)?;
    module.add_function(wrap_pyfunction!(self::numpy::select_top_k, module)?)?;
    module.add_function(wrap_pyfunction!(self::numpy::transpose_sparse, module)?)?;
    Ok(())
}
