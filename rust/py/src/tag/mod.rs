//! Bindings for sequence labeling.

mod converter;
mod crf;
mod hmm;
mod input;
mod lattice;
mod tagger;

use pyo3::prelude::*;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<crf::Crf>()?;
    module.add_class::<hmm::Hmm>()?;
    module.add_class::<hmm::HmmCounts>()?;
    module.add_class::<lattice::Lattice>()?;
    module.add_class::<tagger::Tagger>()?;
    module.add("MAX_LABELS", fastnlp_core::tag::MAX_LABELS)?;
    Ok(())
}
