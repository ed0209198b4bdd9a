//! Subword tokenizers: BPE, `WordPiece` and Unigram.
//!
//! A tokenizer consists of a [`config`] with the components of `tokenizer.json`, a vocabulary, and
//! merges or scores. The general path in [`encoder`] defines its output: added tokens are matched,
//! and the text between them goes through [`normalize`], [`pretokenize`] and one of the [`models`].
//!
//! The fast path memoizes the general path. [`chunk`] splits text at offsets that cannot change the
//! result, and [`cache`] computes the ids of each distinct chunk once. [`tokenizer`] holds the
//! stored data, and [`encode`] chooses between the two paths.

mod added_tokens;
mod annotate;
mod byte_level;
mod cache;
mod chunk;
mod config;
mod counts;
mod decode;
mod encode;
mod encoder;
mod formats;
mod lexicon;
mod models;
mod normalize;
mod pattern;
mod pretokenize;
mod template;
mod token;
mod tokenizer;
mod traced;
mod train;
mod trie;

pub use annotate::Annotations;
pub use config::Config;
pub use counts::WordCounts;
pub use encoder::EncodeOptions;
pub use pattern::GPT4_PATTERN;
pub use tokenizer::Tokenizer;
pub use train::{TrainOptions, train_tokenizer};
