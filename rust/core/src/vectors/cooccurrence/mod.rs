//! Word co-occurrence counts, and their positive PMI (Levy and Goldberg 2014).
//!
//! The corpus is counted in passes whose size follows the memory budget. The token positions of a
//! pass are grouped by word, so a word's row is accumulated in a dense array, without hashing,
//! together with that row from the earlier passes. The cost is O(tokens x window), plus one
//! rewrite of the matrix per pass.
//!
//! Weights are integers, so counts merge exactly. With a dynamic window, a neighbor at distance
//! `d` adds `window - d + 1`.

mod counts;
mod matrix;
mod ppmi;

pub use counts::Cooccurrences;
