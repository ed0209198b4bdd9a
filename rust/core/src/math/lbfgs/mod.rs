//! L-BFGS for a smooth, convex, positive loss plus the penalty `l2` |w|^2 + `l1` |w|. The L1 term
//! uses the orthant-wise method, OWL-QN (Andrew and Gao 2007).
//!
//! The two-loop recursion runs on dot products alone (vector-free L-BFGS; Chen, Wang and Zhou
//! 2014). So an iteration reads the history twice, in parallel, in blocks that do not depend on the
//! number of threads. Sums are `f64`, vectors are `f32`, and the history is bfloat16. The initial
//! matrix is the caller's estimate of the diagonal of the inverse Hessian.

mod curvature;
mod optimizer;
mod options;
mod weight_block;

pub use optimizer::minimize_loss;
pub use options::LbfgsOptions;
pub use weight_block::{BYTES_PER_WEIGHT, WEIGHTS_PER_BLOCK};
