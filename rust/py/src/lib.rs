//! The `fastnlp._core` extension module, which converts arguments and results for `fastnlp-core`.
//! Defaults, validation and docstrings are in Python. The type stubs are in `python/fastnlp/_core/`.

mod align;
mod bitext;
mod brown;
mod classify;
mod convert;
mod features;
mod neural;
mod ngram;
mod pipeline;
mod preprocessor;
mod subword;
mod tag;
mod topics;
mod translate;
mod vectors;

use fastnlp_core::math::simd;
use fastnlp_core::runtime::allocator::Allocator;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

#[pyfunction]
fn get_simd_level() -> &'static str {
    simd::level_name()
}

// Lists and strings are read without copying, which is safe only while the GIL is held.
#[pymodule(name = "_core", gil_used = true)]
fn initialize_module(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(get_simd_level, module)?)?;
    convert::register(module)?;
    align::register(module)?;
    bitext::register(module)?;
    brown::register(module)?;
    classify::register(module)?;
    features::register(module)?;
    neural::register(module)?;
    ngram::register(module)?;
    pipeline::register(module)?;
    subword::register(module)?;
    tag::register(module)?;
    topics::register(module)?;
    translate::register(module)?;
    vectors::register(module)?;
    // With `__all__`, the stubs would have to list every name a second time.
    module.delattr("__all__")
}
