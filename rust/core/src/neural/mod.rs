//! The operations of neural networks between their matrix products, each fused into one loop. The
//! products are in [`crate::math::gemm`], and the networks are in Python.
//!
//! Every kernel runs on the calling thread; Python gives each thread its own sequences. Matrices
//! are row-major slices. A backward kernel turns the gradient of an output into that of its input.

mod adam;
mod attention;
mod dropout;
mod embedding;
mod gelu;
mod layer_norm;
mod output_layer;
mod padded_matrix;
mod recurrent;

pub use adam::AdamStep;
pub use attention::{Attention, SequenceSpan};
pub use dropout::dropout;
pub use embedding::scatter_add;
pub use gelu::{gelu, gelu_backward};
pub use layer_norm::{layer_norm, layer_norm_backward};
pub use output_layer::{LossGradient, TopPredictions, cross_entropy, predict_top_k};
pub use recurrent::{gru, gru_backward, lstm, lstm_backward};
