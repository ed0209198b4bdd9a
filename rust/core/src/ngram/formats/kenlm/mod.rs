//! Models in the binary layouts of `KenLM` (Heafield 2011), queried directly in the mapped file.
//! The compact model files of fastnlp contain the trie layout too.
//!
//! A lookup starts at the last word of an n-gram and extends to the left, so the suffix of every
//! n-gram is stored as well. A back-off weight of -0.0 marks an n-gram that is not the prefix of a
//! longer one. The *depth* of an n-gram is its order minus 1.

mod encoding;
mod header;
mod linked_ngrams;
mod model;
mod packed_trie;
mod packed_trie_writer;
mod probing;
mod probing_writer;
mod quantizer;
mod query;
mod sorted_array;
mod window;

pub use model::KenlmBinary;
pub use query::KenlmContext;
pub use window::KenlmWindow;
