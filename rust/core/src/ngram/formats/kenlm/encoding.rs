//! What both layouts share: the encoding of numbers, the word hash and the list of words.
//!
//! Numbers are little-endian and unaligned. An out-of-range read returns 0, so a corrupt file
//! cannot cause a panic.

use crate::collections::Array;
use crate::io::ByteReader;
use crate::{Error, Result};

/// The bits of the back-off weight of an n-gram that is not the prefix of a longer one.
pub const NO_EXTENSION: u32 = (-0.0f32).to_bits();
/// The sign bit of an `f32`.
pub const SIGN_BIT: u32 = 1 << 31;

pub fn hash_word(word: &[u8]) -> u64 {
    murmur2::murmur64a(word, 0)
}

#[inline(always)]
pub fn read_u64(bytes: &[u8], offset: usize) -> u64 {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

#[inline(always)]
pub fn read_u32(bytes: &[u8], offset: usize) -> u32 {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_le_bytes(*bytes))
}

/// Reads the next `length` bytes of the file without copying them.
pub fn read_section(reader: &mut ByteReader, length: usize) -> Result<Array<u8>> {
    reader.read_array(length).ok_or_else(|| Error::corrupt_model("it is truncated"))
}

/// Returns the last section of a file, in which each of `words` is terminated by a NUL.
pub fn encode_word_list<'a>(words: impl Iterator<Item = &'a [u8]>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for word in words {
        if word.contains(&0) {
            return Err(Error::invalid(
                "a word contains a NUL, which this layout cannot represent",
            ));
        }
        bytes.extend(word.iter().chain([&0]));
    }
    Ok(bytes)
}
