//! fastText's classifier (Joulin et al. 2017).
//!
//! The hidden vector of a text is the mean of the input rows of its words, subwords and word
//! n-grams. A linear output layer maps it to label scores. A model, trained or loaded, is held as
//! the bytes of fastText's file format, so a file is used in place through a memory map. A
//! prediction costs one random row read per feature, which two caches reduce.

mod corpus;
mod export;
mod file;
mod hashing;
mod huffman;
mod input;
mod matrix;
mod model;
mod options;
mod output;
mod score_cache;
mod sgd;
mod train;
mod word_cache;
mod words;

pub use model::FastText;
pub use options::FastTextOptions;
pub use train::PretrainedVectors;
