//! Hashes subwords and word n-grams into buckets, exactly as fastText does.

use std::ops::RangeInclusive;

use super::words::END_OF_TEXT;
use crate::features::SizeRange;

const FNV_OFFSET_BASIS: u32 = 2_166_136_261;
const FNV_PRIME: u32 = 16_777_619;
const NGRAM_MULTIPLIER: u64 = 116_049_371;

/// FNV-1a, except that bytes are sign-extended.
#[inline(always)]
fn extend_hash(hash: u32, bytes: &[u8]) -> u32 {
    bytes
        .iter()
        .fold(hash, |hash, &byte| (hash ^ i32::from(byte as i8) as u32).wrapping_mul(FNV_PRIME))
}

#[inline(always)]
pub fn hash_word(word: &[u8]) -> u32 {
    extend_hash(FNV_OFFSET_BASIS, word)
}

#[derive(Clone, Copy)]
pub struct NgramHasher {
    /// In words.
    pub max_ngram_size: usize,
    /// In characters.
    pub subword_sizes: SizeRange,
    pub bucket_count: u32,
}

impl NgramHasher {
    pub fn has_subwords(self) -> bool {
        self.subword_sizes.max > 0 && self.bucket_count > 0
    }

    /// Calls `visit` with the bucket of each subword of `<word>`. A bracket alone is not a subword.
    /// `padded` is scratch space.
    #[inline(always)]
    pub fn for_each_subword(self, word: &[u8], padded: &mut Vec<u8>, mut visit: impl FnMut(u32)) {
        if !self.has_subwords() || word == END_OF_TEXT {
            return;
        }
        padded.clear();
        padded.push(b'<');
        padded.extend_from_slice(word);
        padded.push(b'>');
        let is_char_boundary =
            |offset: usize| padded.get(offset).is_none_or(|byte| byte & 0xc0 != 0x80);
        for start in (0..padded.len()).filter(|&offset| is_char_boundary(offset)) {
            let mut hash = FNV_OFFSET_BASIS;
            let mut char_count = 0;
            for offset in start..padded.len() {
                hash = extend_hash(hash, &padded[offset..=offset]);
                if is_char_boundary(offset + 1) {
                    char_count += 1;
                    if char_count >= self.subword_sizes.min
                        && (char_count > 1 || (start > 0 && offset + 1 < padded.len()))
                    {
                        visit(hash % self.bucket_count);
                    }
                    if char_count >= self.subword_sizes.max {
                        break;
                    }
                }
            }
        }
    }

    /// Calls `visit` with the bucket and the word indices of each n-gram of two or more words.
    #[inline(always)]
    pub fn for_each_word_ngram(
        self,
        word_hashes: &[u32],
        mut visit: impl FnMut(u32, RangeInclusive<usize>),
    ) {
        let sign_extend = |hash: u32| i64::from(hash as i32) as u64;
        let has_ngrams = self.max_ngram_size > 1 && self.bucket_count > 0;
        for first in (0..word_hashes.len()).take_while(|_| has_ngrams) {
            let mut hash = sign_extend(word_hashes[first]);
            let end = first + self.max_ngram_size;
            for (last, &word_hash) in word_hashes.iter().enumerate().take(end).skip(first + 1) {
                hash = hash.wrapping_mul(NGRAM_MULTIPLIER).wrapping_add(sign_extend(word_hash));
                visit((hash % u64::from(self.bucket_count)) as u32, first..=last);
            }
        }
    }
}
