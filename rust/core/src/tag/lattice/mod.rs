//! Inference in linear-chain models: Viterbi, k-best paths and forward-backward (Rabiner 1989).
//!
//! A lattice holds sequences of steps, with a log score for each step and label. The score of a
//! path is the sum of its label scores and transition scores, and negative infinity forbids a label
//! or a transition. Every algorithm costs O(steps x labels^2).

mod chain;
mod forward_backward;
mod inference;
mod matrix;
mod scores;
mod viterbi;

pub use chain::{Chain, MAX_LABELS, NO_LABEL};
pub(super) use forward_backward::ForwardBackward;
pub use inference::{LatticeOutput, ScoredPath};
pub(super) use matrix::{LANES, dispatch_tiled};
pub use scores::Lattice;
pub(super) use scores::validate_offsets;
