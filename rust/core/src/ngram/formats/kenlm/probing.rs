//! The probing layout: a hash table of words, an array of unigrams, and a hash table for each
//! higher order, all with linear probing.
//!
//! A bucket has a 64-bit hash, which is 0 if the bucket is empty, and then its values. The sign bit
//! of a probability is cleared if the n-gram is the suffix of a longer one.

use super::encoding::{NO_EXTENSION, SIGN_BIT, read_section, read_u32, read_u64};
use super::header::{KenlmHeader, LayoutKind};
use super::query::{KenlmEntry, KenlmLayout, Locator, SearchState, SearchStatus};
use crate::collections::Array;
use crate::io::ByteReader;
use crate::runtime::prefetch;
use crate::{Error, Result};

/// The bytes of a bucket with one value: a word id, or a probability of the top order.
pub const SHORT_STRIDE: usize = 12;
/// The bytes of a bucket with a probability and a back-off weight.
pub const LONG_STRIDE: usize = 16;
/// The number of buckets that one search step reads.
const STEP_BUCKETS: usize = 5;

/// Returns the hash of `word` followed by the n-gram with `hash`. A unigram's hash is its id.
#[inline(always)]
pub fn extend_hash(hash: u64, word: u32) -> u64 {
    hash.wrapping_mul(8_978_948_897_894_561_157)
        ^ u64::from(word.wrapping_add(1)).wrapping_mul(17_894_857_484_156_487_943)
}

pub fn compute_bucket_count(entry_count: u64, multiplier: f32) -> usize {
    (entry_count + 1).max((multiplier * entry_count as f32) as u64) as usize
}

struct ProbingHashTable {
    bytes: Array<u8>,
    bucket_count: usize,
    stride: usize,
}

impl ProbingHashTable {
    fn read(reader: &mut ByteReader, bucket_count: usize, stride: usize) -> Result<Self> {
        let bytes = read_section(reader, bucket_count.saturating_mul(stride))?;
        Ok(Self { bytes, bucket_count, stride })
    }

    /// Returns the byte offset of the first bucket to probe for `hash`.
    #[inline(always)]
    fn compute_initial_offset(&self, hash: u64) -> usize {
        hash as usize % self.bucket_count * self.stride
    }

    /// Returns the byte offset of the values for `hash`.
    #[inline(always)]
    fn find_values(&self, hash: u64) -> Option<usize> {
        let mut offset = self.compute_initial_offset(hash);
        for _ in 0..self.bucket_count {
            match read_u64(&self.bytes, offset) {
                key if key == hash => return Some(offset + 8),
                0 => return None,
                _ => {
                    let next_offset = offset + self.stride;
                    offset = if next_offset == self.bytes.len() { 0 } else { next_offset };
                }
            }
        }
        None
    }
}

pub struct ProbingLayout {
    word_count: u32,
    vocabulary: ProbingHashTable,
    unigrams: Array<u8>,
    /// The bytes of a probability, a back-off weight and any rest cost.
    value_bytes: usize,
    /// The table at `depth` has the index `depth - 1`.
    higher_orders: Vec<ProbingHashTable>,
}

impl ProbingLayout {
    pub fn read(header: &KenlmHeader, reader: &mut ByteReader) -> Result<Self> {
        let counts = &header.counts;
        let word_count = read_u32(&read_section(reader, 8)?, 4);
        if !(3..=counts[0] + 1).contains(&word_count.into()) {
            return Err(Error::corrupt_model("its word counts are inconsistent"));
        }
        let value_bytes = if header.kind == LayoutKind::RestProbing { 12 } else { 8 };
        let count_buckets =
            |depth: usize| compute_bucket_count(counts[depth], header.probing_multiplier);
        let vocabulary = ProbingHashTable::read(reader, count_buckets(0), SHORT_STRIDE)?;
        let unigrams = read_section(reader, (counts[0] as usize + 1) * value_bytes)?;
        let read_table = |depth| {
            let stride = if depth + 1 == counts.len() { SHORT_STRIDE } else { 8 + value_bytes };
            ProbingHashTable::read(reader, count_buckets(depth), stride)
        };
        let higher_orders = (1..counts.len()).map(read_table).collect::<Result<_>>()?;
        Ok(Self { word_count, vocabulary, unigrams, value_bytes, higher_orders })
    }
}

#[inline(always)]
fn decode_entry(probability_bits: u32, backoff_bits: u32, hash: u64) -> KenlmEntry {
    KenlmEntry {
        log10_probability: f32::from_bits(probability_bits | SIGN_BIT),
        log10_backoff: f32::from_bits(backoff_bits),
        extensions: Locator { base: hash, limit: 0 },
        is_suffix: probability_bits & SIGN_BIT == 0,
    }
}

/// The result of comparing consecutive buckets with a hash.
struct BucketComparison {
    /// One bit for each bucket that has the hash.
    match_mask: u32,
    has_empty_bucket: bool,
    bucket_count: usize,
}

/// Compares the first `N` buckets of `bytes` with `hash`.
#[inline(always)]
fn compare_buckets<const N: usize>(bytes: &[u8], stride: usize, hash: u64) -> BucketComparison {
    let mut match_mask = 0;
    let mut min_key = u64::MAX;
    for index in (0..N).rev() {
        let key = read_u64(bytes, index * stride);
        match_mask = 2 * match_mask + u32::from(key == hash);
        min_key = min_key.min(key);
    }
    BucketComparison { match_mask, has_empty_bucket: min_key == 0, bucket_count: N }
}

impl KenlmLayout for ProbingLayout {
    fn word_count(&self) -> u32 {
        self.word_count
    }

    #[inline(always)]
    fn prefetch_word(&self, hash: u64) {
        prefetch(&self.vocabulary.bytes, self.vocabulary.compute_initial_offset(hash));
    }

    #[inline(always)]
    fn find_word(&self, hash: u64) -> u32 {
        self.vocabulary
            .find_values(hash)
            .map(|offset| read_u32(&self.vocabulary.bytes, offset))
            .filter(|&id| id < self.word_count)
            .unwrap_or(0)
    }

    #[inline(always)]
    fn prefetch_unigram(&self, word: u32) {
        prefetch(&self.unigrams, word as usize * self.value_bytes);
    }

    #[inline(always)]
    fn get_unigram(&self, word: u32) -> KenlmEntry {
        let values = read_u64(&self.unigrams, word as usize * self.value_bytes);
        KenlmEntry {
            is_suffix: values as u32 & SIGN_BIT == 0 && word < self.word_count,
            ..decode_entry(values as u32, (values >> 32) as u32, word.into())
        }
    }

    #[inline(always)]
    fn start_search(&self, depth: usize, extensions: Locator, word: u32) -> SearchState {
        let table = &self.higher_orders[depth - 1];
        let hash = extend_hash(extensions.base, word);
        SearchState {
            position: table.compute_initial_offset(hash) as u64,
            candidates: Locator { base: hash, limit: table.bucket_count as u64 },
            word: 0,
            word_bounds: [0; 2],
        }
    }

    #[inline(always)]
    fn prepare_step(&self, depth: usize, search: &mut SearchState) {
        let table = &self.higher_orders[depth - 1];
        let offset = search.position as usize;
        prefetch(&table.bytes, offset);
        prefetch(&table.bytes, offset + (STEP_BUCKETS - 1) * table.stride.min(LONG_STRIDE));
    }

    #[inline(always)]
    fn run_step(&self, depth: usize, search: &mut SearchState) -> SearchStatus {
        let ProbingHashTable { bytes, stride, .. } = &self.higher_orders[depth - 1];
        let SearchState { position: offset, candidates, .. } = search;
        let hash = candidates.base;
        *offset = if *offset as usize == bytes.len() { 0 } else { *offset };
        let buckets = bytes.get(*offset as usize..).unwrap_or_default();
        // With a constant stride, the common cases need less code.
        let BucketComparison { match_mask, has_empty_bucket, bucket_count } = match *stride {
            LONG_STRIDE if buckets.len() >= STEP_BUCKETS * LONG_STRIDE => {
                compare_buckets::<STEP_BUCKETS>(buckets, LONG_STRIDE, hash)
            }
            SHORT_STRIDE if buckets.len() >= STEP_BUCKETS * SHORT_STRIDE => {
                compare_buckets::<STEP_BUCKETS>(buckets, SHORT_STRIDE, hash)
            }
            _ if buckets.len() >= STEP_BUCKETS * stride => {
                compare_buckets::<STEP_BUCKETS>(buckets, *stride, hash)
            }
            _ => compare_buckets::<1>(buckets, *stride, hash),
        };
        *offset += ((match_mask | 1 << bucket_count).trailing_zeros() as usize * stride) as u64;
        candidates.limit = candidates.limit.saturating_sub(bucket_count as u64);
        SearchStatus {
            is_found: match_mask != 0,
            is_pending: (match_mask == 0) & !has_empty_bucket & (candidates.limit > 0),
        }
    }

    #[inline(always)]
    fn get_entry(&self, depth: usize, search: &SearchState) -> KenlmEntry {
        let ProbingHashTable { bytes, stride, .. } = &self.higher_orders[depth - 1];
        let offset = search.position as usize + 8;
        let backoff_bits =
            if *stride == SHORT_STRIDE { NO_EXTENSION } else { read_u32(bytes, offset + 4) };
        decode_entry(read_u32(bytes, offset), backoff_bits, search.candidates.base)
    }

    #[inline(always)]
    fn prefetch_all_orders(&self, word: u32, context: &[(u32, f32)]) {
        let unigram = Locator { base: word.into(), limit: 0 };
        (1..).zip(context).fold(unigram, |extensions, (depth, &(previous_word, _))| {
            let mut search = self.start_search(depth, extensions, previous_word);
            self.prepare_step(depth, &mut search);
            search.candidates
        });
    }
}
