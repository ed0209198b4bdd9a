//! Word vectors: word2vec, co-occurrence counts and their PMI, file formats, and nearest neighbors.

mod cooccurrence;
mod corpus;
mod formats;
mod model;
mod quantized_index;
mod ranking;
mod word2vec;

pub use cooccurrence::Cooccurrences;
pub use corpus::ContextOptions;
pub use formats::{ReadOptions, VectorFormat, detect_format, read_vectors};
pub use model::Vectors;
pub use quantized_index::QuantizedIndex;
pub use ranking::{Ranking, ScoredWord};
pub use word2vec::{TrainingOptions, Word2VecOptions, train_word2vec, validate_word2vec_options};
