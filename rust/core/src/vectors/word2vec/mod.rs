//! word2vec (Mikolov et al. 2013), with the same result on any number of threads.
//!
//! Training proceeds in *rounds* of about two thousand words, each split into a fixed number of
//! *partitions* (the `lanes` option). The [`planner`] draws every random choice in advance, so it
//! knows which rows of the weights each partition accesses. A round has two phases:
//!
//! 1. Each partition runs plain SGD ([`sgd`]). It updates a row in place if no other partition
//!    accesses that row in the round, and otherwise updates a private copy.
//! 2. The changes to the copies are merged into the original rows ([`weights`]).
//!
//! The cost is O(tokens x window x outputs x dim) for skip-gram. CBOW adds the window and the
//! outputs instead of multiplying them.

mod huffman;
mod options;
mod plan;
mod planner;
mod sgd;
#[cfg(test)]
mod tests;
mod train;
mod weights;

pub use options::{TrainingOptions, Word2VecOptions, validate_word2vec_options};
pub use train::train_word2vec;
