//! The options of the optimizer. Their names are stored in model files.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LbfgsOptions {
    /// The coefficient of the L1 penalty.
    pub l1: f32,
    /// The coefficient of the squared L2 penalty.
    pub l2: f32,
    /// The maximum number of iterations.
    pub iterations: usize,
    /// Optimization stops once ten iterations lower the loss by less than this fraction.
    pub tolerance: f64,
}
