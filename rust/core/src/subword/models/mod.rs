//! The models, which split words into tokens. Each processes a batch of words in rounds, so that
//! the cache misses of different words overlap.

pub mod bpe;
mod dispatch;
pub mod merge;
pub mod unigram;
mod wordpiece;

pub use dispatch::{CompiledModel, ModelScratch};
