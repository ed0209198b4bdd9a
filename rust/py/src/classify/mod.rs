//! Bindings for text classification.

mod classifier;
mod fasttext;
mod linear;
mod targets;

pub use classifier::Classifier;
use pyo3::prelude::*;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Classifier>()?;
    module.add_class::<fasttext::FastText>()?;
    module.add_class::<linear::LabelCounts>()?;
    module.add_class::<linear::LinearClassifier>()?;
    module.add_function(wrap_pyfunction!(targets::encode_labels, module)?)
}
