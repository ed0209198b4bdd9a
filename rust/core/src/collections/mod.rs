//! Flat data structures. Most can be used directly from a memory-mapped model file.

mod array;
mod interner;
mod pair_table;
mod ragged;
mod sort;
mod span;
mod sparse;
mod vocabulary;
mod word_key;

pub use array::{Array, ArrayWriter};
pub use interner::Interner;
pub use pair_table::{ABSENT_PAIR, PairProbe, PairTable, PairValues};
pub use ragged::Ragged;
pub use sort::{sort_bucket, sort_cancellable};
pub use span::Span;
pub use sparse::{SparseBuffer, SparseView, chunk_rows, is_valid_csr};
pub use vocabulary::Vocabulary;
pub use word_key::MAX_WORDS;
