//! Matrix multiplication with a right operand that is packed once and used many times (Goto and
//! van de Geijn 2008).
//!
//! BLAS packs both operands on every call, which takes longer than the arithmetic when the left
//! operand has only the few rows of one sentence. Here the right operand is stored in the order in
//! which it is read:
//!
//! - A *line* is one 64-byte vector, which holds 16 columns.
//! - A *panel* is one or four lines wide, and spans a range of the inner dimension.
//! - A *block* is the panels of 64 columns. It fits in the L2 cache.
//! - A *tile* of the output is up to six rows by one panel, and is accumulated in registers.
//! - A *strip* is the rows of the left operand that are multiplied by every block before the
//!   next rows are.
//!
//! `packed` computes in `f32` and `quantized` in `i16`. Both use the loop in `tile`. An output row
//! depends neither on the other rows nor on the thread count.

mod packed;
mod quantization;
mod quantized;
#[cfg(test)]
mod tests;
mod thread_pool;
mod tile;

pub use packed::PackedMatrix;
pub use quantized::QuantizedMatrix;
pub use thread_pool::{LeftOperand, MatmulThreadPool, RightOperand};
pub use tile::MatrixShape;
