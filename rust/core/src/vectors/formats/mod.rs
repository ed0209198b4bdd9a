//! The vector files of other tools.
//!
//! A text file has a line for each word: the word, and then its values. word2vec and `.vec` files
//! start with a header line that has the word count and the dimension; `GloVe` files have none. A
//! binary file has that header, and then for each word: the word, a space, little-endian floats
//! and an optional line feed.

mod detect;
mod read;
mod write;

pub use detect::{VectorFormat, detect_format};
pub use read::{ReadOptions, read_vectors};
