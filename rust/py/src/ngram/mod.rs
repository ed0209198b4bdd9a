//! The bindings of n-gram counts and language models.

mod kenlm;
mod model;
mod options;
mod predictor;
mod scores;

use pyo3::prelude::*;

pub use kenlm::BinaryModel;
pub use predictor::Predictor;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<kenlm::BinaryModel>()?;
    module.add_class::<kenlm::KenlmModel>()?;
    module.add_class::<kenlm::KenlmState>()?;
    module.add_class::<model::NgramCounts>()?;
    module.add_class::<model::NgramModel>()?;
    module.add_class::<predictor::Predictor>()?;
    module.add_class::<scores::Scores>()?;
    module.add_class::<scores::ScoreTotals>()?;
    module.add_function(wrap_pyfunction!(predictor::is_mostly_unknown, module)?)?;
    module.add("MAX_ORDER", fastnlp_core::ngram::MAX_ORDER)?;
    Ok(())
}
