//! The features of DSIR (Xie et al. 2023): the unigrams and bigrams of a text, hashed into buckets.
//!
//! They equal those of the reference package, `data-selection`, so the weights do too. A feature's
//! bucket is its SHA-256, as a big-endian integer, modulo the bucket count.

use std::sync::LazyLock;

use serde::Deserialize;
use sha2::block_api::compress256;
use sha2::{Digest, Sha256};

use crate::runtime::ObjectPool;
use crate::text::{Batch, CharClasses, Source, process_batches};
use crate::{Job, Result};

/// Word characters and whitespace. Every other character is punctuation.
static CHAR_CLASSES: LazyLock<CharClasses> =
    LazyLock::new(|| CharClasses::new(&[r"[\p{L}\p{N}_]", r"[\s\x1c-\x1f]"]));
const SPACE_CLASS: usize = 1;

/// From FIPS 180-4.
const SHA256_INITIAL_STATE: [u32; 8] = [
    0x6a09_e667,
    0xbb67_ae85,
    0x3c6e_f372,
    0xa54f_f53a,
    0x510e_527f,
    0x9b05_688c,
    0x1f83_d9ab,
    0x5be0_cd19,
];
/// The longest message that fits in one SHA-256 block with its padding.
const MAX_SINGLE_BLOCK_BYTES: usize = 55;
/// This many padded blocks are hashed in one loop, so that the processor overlaps the work.
const BLOCKS_PER_BATCH: usize = 64;

#[derive(Clone, Copy, Deserialize)]
pub struct DsirFeatures {
    /// At most 2^24.
    buckets: u32,
    /// The weight of a text with fewer tokens is NaN.
    min_tokens: usize,
}

/// Hashes features in batches, and calls `visit` with their buckets in order.
struct BucketHasher<V> {
    bucket_count: u64,
    /// The value of each 32-bit digit of a digest, modulo `bucket_count`. With these, reducing a
    /// digest takes one division.
    digit_weights: [u64; 8],
    pending_blocks: Vec<[u8; 64]>,
    visit: V,
}

impl<V: FnMut(usize)> BucketHasher<V> {
    fn new(bucket_count: u64, visit: V) -> Self {
        let mut digit_weights = [1; 8];
        for index in (0..7).rev() {
            digit_weights[index] = (digit_weights[index + 1] << 32) % bucket_count;
        }
        let pending_blocks = Vec::with_capacity(BLOCKS_PER_BATCH);
        Self { bucket_count, digit_weights, pending_blocks, visit }
    }

    #[inline(always)]
    fn push(&mut self, feature: &[u8]) {
        let is_long = feature.len() > MAX_SINGLE_BLOCK_BYTES;
        if is_long || self.pending_blocks.len() == BLOCKS_PER_BATCH {
            self.flush();
        }
        if is_long {
            let digits: [[u8; 4]; 8] = bytemuck::cast(<[u8; 32]>::from(Sha256::digest(feature)));
            return self.visit_digest(digits.map(u32::from_be_bytes));
        }
        self.pending_blocks.push([0; 64]);
        let block = self.pending_blocks.last_mut().expect("a block was just pushed");
        block[..feature.len()].copy_from_slice(feature);
        block[feature.len()] = 0x80;
        block[56..].copy_from_slice(&(8 * feature.len() as u64).to_be_bytes());
    }

    fn flush(&mut self) {
        let block_count = self.pending_blocks.len();
        let mut states = [SHA256_INITIAL_STATE; BLOCKS_PER_BATCH];
        for (state, block) in states.iter_mut().zip(&self.pending_blocks) {
            compress256(state, std::slice::from_ref(block));
        }
        self.pending_blocks.clear();
        states[..block_count].iter().for_each(|&digest| self.visit_digest(digest));
    }

    #[inline(always)]
    fn visit_digest(&mut self, digits: [u32; 8]) {
        let terms = digits.into_iter().zip(self.digit_weights);
        let sum: u64 = terms.map(|(digit, weight)| u64::from(digit) * weight).sum();
        (self.visit)((sum % self.bucket_count) as usize);
    }
}

impl DsirFeatures {
    /// Calls `visit` with the bucket of each feature of `text`, and returns the number of tokens.
    /// A token is a run of word characters or a run of punctuation.
    fn for_each_bucket(self, text: &str, visit: impl FnMut(usize)) -> usize {
        let text = text.to_lowercase();
        let classes = &*CHAR_CLASSES;
        let mut hasher = BucketHasher::new(self.buckets.into(), visit);
        let mut run_start = 0;
        let mut run_class = SPACE_CLASS;
        // Holds the previous token between iterations.
        let mut bigram = Vec::new();
        let mut token_count = 0;
        for (offset, character) in text.char_indices().chain([(text.len(), ' ')]) {
            let class = classes.classify(character.into());
            if class == run_class {
                continue;
            }
            if run_class != SPACE_CLASS {
                let token = &text.as_bytes()[run_start..offset];
                hasher.push(token);
                if token_count > 0 {
                    bigram.push(b' ');
                    bigram.extend_from_slice(token);
                    hasher.push(&bigram);
                    bigram.clear();
                }
                bigram.extend_from_slice(token);
                token_count += 1;
            }
            run_start = offset;
            run_class = class;
        }
        hasher.flush();
        token_count
    }

    /// Returns the sum of `bucket_weights` over the features of `text`.
    pub(super) fn sum_weights(self, text: &str, bucket_weights: &[f64]) -> f64 {
        let mut sum = 0.0;
        let token_count = self.for_each_bucket(text, |bucket| sum += bucket_weights[bucket]);
        if token_count < self.min_tokens { f64::NAN } else { sum }
    }

    /// Returns the number of features of `source` in each bucket.
    pub fn count_buckets(self, source: &mut dyn Source, job: &Job) -> Result<Vec<u64>> {
        let bucket_count = self.buckets as usize;
        let thread_counts = ObjectPool::default();
        let make_counts = || vec![0; bucket_count];
        let count_batch = |batch: &Batch| {
            thread_counts.with(make_counts, |counts| {
                for record in batch.records() {
                    self.for_each_bucket(&record.text(), |bucket| counts[bucket] += 1);
                }
            });
            Ok(())
        };
        process_batches(source, 128 << 10, job, count_batch, Ok)?;
        let thread_counts = thread_counts.into_vec();
        let sum_bucket =
            |bucket: usize| thread_counts.iter().map(|counts| counts[bucket]).sum::<u64>();
        Ok((0..bucket_count).map(sum_bucket).collect())
    }
}
