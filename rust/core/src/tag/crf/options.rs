//! The training options of a CRF. The field names are keys of the model file.

use serde::{Deserialize, Serialize};

use crate::math::lbfgs::LbfgsOptions;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CrfAlgorithm {
    Lbfgs,
    Perceptron,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CrfOptions {
    pub(super) algorithm: CrfAlgorithm,
    l1: f32,
    pub(super) l2: f32,
    /// The maximum number of L-BFGS iterations, or the number of perceptron epochs.
    pub(super) iterations: usize,
    tolerance: f64,
    /// A feature with fewer occurrences is dropped.
    pub(super) min_count: u32,
    /// A feature with at least this many occurrences has a weight for every label, and every
    /// transition has a weight. With `None`, only the observed combinations have weights.
    pub(super) full_count: Option<u32>,
    pub(super) seed: u64,
}

impl CrfOptions {
    pub(super) fn to_lbfgs_options(&self) -> LbfgsOptions {
        let Self { l1, l2, iterations, tolerance, .. } = *self;
        LbfgsOptions { l1, l2, iterations, tolerance }
    }
}
