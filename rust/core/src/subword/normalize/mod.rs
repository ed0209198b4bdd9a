//! Normalizers, which rewrite text before it is split into words. They preserve the origin of each
//! character if the input has origins.
//!
//! The Unicode tables come from the outdated crates that the `tokenizers` library uses. Newer tables
//! would give different ids for the characters that were assigned since.

mod charsmap;
mod sentencepiece;
mod steps;

pub use sentencepiece::{SPACE_MARKER, SentencePieceNormalizer};
pub use steps::{NormalizerStep, with_normalized};
