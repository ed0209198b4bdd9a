//! Numerical kernels that several model families share.

pub mod gemm;
pub mod lbfgs;
pub mod sampling;
pub mod simd;
pub mod softmax;
pub mod sparse_product;
pub mod special;
pub mod top_k;
