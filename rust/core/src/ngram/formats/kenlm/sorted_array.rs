//! A sorted array of 64-bit numbers in a file, with a small in-memory index of their high bits.

use std::ops::Range;

use super::encoding::read_u64;
use crate::collections::Array;
use crate::runtime::prefetch;

/// The maximum size of the index, which processes do not share.
const MAX_BUCKETS: usize = 1 << 17;

pub struct SortedArray {
    bytes: Array<u8>,
    /// A number belongs to the bucket `number >> bucket_shift`.
    bucket_shift: u32,
    /// The index of the first number of each bucket, and then the length of the array.
    bucket_starts: Vec<u32>,
}

impl SortedArray {
    /// Indexes `bytes` for queries of at most `max_value`.
    pub fn new(bytes: Array<u8>, max_value: u64) -> Self {
        let length = bytes.len() / 8;
        let bucket_bits = length.clamp(2, MAX_BUCKETS).next_power_of_two().ilog2();
        let bucket_shift = max_value.bit_width().saturating_sub(bucket_bits);
        let mut bucket_starts = vec![0; (max_value >> bucket_shift) as usize + 2];
        for index in 0..length {
            let bucket = read_u64(&bytes, 8 * index).min(max_value) >> bucket_shift;
            bucket_starts[bucket as usize + 1] += 1;
        }
        for bucket in 1..bucket_starts.len() {
            bucket_starts[bucket] += bucket_starts[bucket - 1];
        }
        Self { bytes, bucket_shift, bucket_starts }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<u64> {
        (8 * index < self.bytes.len()).then(|| read_u64(&self.bytes, 8 * index))
    }

    #[inline(always)]
    fn get_bucket_range(&self, number: u64) -> Range<usize> {
        let bucket = ((number >> self.bucket_shift) as usize).min(self.bucket_starts.len() - 2);
        self.bucket_starts[bucket] as usize..self.bucket_starts[bucket + 1] as usize
    }

    #[inline(always)]
    pub fn prefetch_bucket(&self, number: u64) {
        prefetch(&self.bytes, 8 * self.get_bucket_range(number).start);
    }

    /// Returns the number of elements that are at most `number`.
    #[inline(always)]
    pub fn compute_rank(&self, number: u64) -> usize {
        let Range { start, end } = self.get_bucket_range(number);
        let bucket = &self.bytes.as_chunks::<8>().0[start..end];
        start + bucket.partition_point(|element| u64::from_le_bytes(*element) <= number)
    }
}
