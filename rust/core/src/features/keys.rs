//! The byte strings that identify features. Keys and their hash are part of the model file format.
//!
//! The key of a word n-gram is its words, joined by spaces. A character n-gram is a substring of a
//! word that is padded with a space on either side, and its key starts with [`CHAR_NGRAM_MARKER`].

use xxhash_rust::xxh3::xxh3_64;

/// A byte that never occurs in UTF-8.
pub(super) const CHAR_NGRAM_MARKER: u8 = 0xff;

/// The id of a feature that is not in the vocabulary.
pub(super) const UNKNOWN_ID: u32 = u32::MAX;

/// Returns the name that users see. A character n-gram is shown in square brackets.
pub(crate) fn format_key(key: &[u8]) -> String {
    match key {
        [CHAR_NGRAM_MARKER, chars @ ..] => format!("[{}]", String::from_utf8_lossy(chars)),
        _ => String::from_utf8_lossy(key).into_owned(),
    }
}

/// Returns the bucket of `key`.
pub(super) fn hash_key(key: &[u8], bucket_count: u32) -> u32 {
    (xxh3_64(key) % u64::from(bucket_count.max(1))) as u32
}
