//! The options of estimation, as Python passes them.

use fastnlp_core::ngram::{Estimator, Smoothing};
use serde::Deserialize;

/// A smoothing method with its parameter. The core's [`Estimator`] has the same keys, but it is
/// flattened into the options of a model file, so it cannot reject unknown ones.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", tag = "smoothing", deny_unknown_fields)]
pub enum EstimatorOptions {
    Mle { prune: Vec<u64> },
    AddK { prune: Vec<u64>, k: f64 },
    Absolute { prune: Vec<u64>, discount: Option<f64> },
    KneserNey { prune: Vec<u64> },
    StupidBackoff { prune: Vec<u64>, alpha: f64 },
}

impl From<EstimatorOptions> for Estimator {
    fn from(options: EstimatorOptions) -> Self {
        let (prune, smoothing) = match options {
            EstimatorOptions::Mle { prune } => (prune, Smoothing::Mle),
            EstimatorOptions::AddK { prune, k } => (prune, Smoothing::AddK { k }),
            EstimatorOptions::Absolute { prune, discount } => {
                (prune, Smoothing::Absolute { discount })
            }
            EstimatorOptions::KneserNey { prune } => (prune, Smoothing::KneserNey),
            EstimatorOptions::StupidBackoff { prune, alpha } => {
                (prune, Smoothing::StupidBackoff { alpha })
            }
        };
        Self { smoothing, prune }
    }
}
