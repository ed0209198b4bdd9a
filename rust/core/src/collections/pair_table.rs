//! An immutable hash table from a pair of ids to two 32-bit values. It is used directly from a
//! model file, so the layout and the hash function are part of the file format.
//!
//! A bucket is one cache line: four keys, followed by their values. A full bucket overflows into
//! the next. Most queried pairs are absent, and a small Bloom filter rejects most of those without
//! a cache miss.

use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};

use super::Array;
use crate::runtime::{prefetch, prefetch_slice};

pub type PairValues = [u32; 2];
/// The values that a lookup returns for an absent pair.
pub const ABSENT_PAIR: PairValues = [u32::MAX; 2];
/// The key and the values of an empty slot.
const EMPTY: u64 = u64::MAX;
const SLOTS_PER_BUCKET: usize = 4;

/// The keys and then the values. Slots are filled in order.
type Bucket = [[u64; SLOTS_PER_BUCKET]; 2];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct AlignedBucket(Bucket);

#[derive(Clone)]
pub struct PairTable {
    /// The Bloom filter. Each pair sets two bits of one word.
    pub(crate) filter: Array<u64>,
    /// The flattened buckets. The last bucket is always empty.
    pub(crate) buckets: Array<u64>,
}

/// The key of a pair, and the bucket at which probing starts.
#[derive(Clone, Copy, Default)]
pub struct PairProbe {
    key: u64,
    bucket: u32,
}

struct PairLocation {
    probe: PairProbe,
    filter_index: usize,
    filter_mask: u64,
}

/// Hashes a pair for a table with `bucket_count` buckets and `filter_length` words of filter.
#[inline(always)]
fn locate_pair([left, right]: [u32; 2], bucket_count: usize, filter_length: usize) -> PairLocation {
    let key = u64::from(left) << 32 | u64::from(right);
    let hash = (key ^ key >> 15).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let reduce_hash = |size: usize| ((hash >> 32) as usize * size) >> 32;
    PairLocation {
        probe: PairProbe { key, bucket: reduce_hash(bucket_count - 1) as u32 },
        filter_index: reduce_hash(filter_length),
        filter_mask: 1 << (hash >> 20 & 63) | 1 << (hash >> 26 & 63),
    }
}

impl PairTable {
    /// If a pair occurs several times in `entries`, the last occurrence is kept.
    pub fn new(entries: &[([u32; 2], PairValues)]) -> Self {
        const PREFETCH_DISTANCE: usize = 24;
        let filter_length = entries.len() / 8 + 1;
        let bucket_count = entries.len() / 2 + 2;
        let mut filter = vec![0; filter_length];
        let mut buckets = vec![AlignedBucket([[EMPTY; SLOTS_PER_BUCKET]; 2]); bucket_count];
        for (index, &(pair, pair_values)) in entries.iter().enumerate() {
            if let Some(&(upcoming_pair, _)) = entries.get(index + PREFETCH_DISTANCE) {
                let probe = locate_pair(upcoming_pair, bucket_count, filter_length).probe;
                prefetch(&buckets, probe.bucket as usize);
            }
            let location = locate_pair(pair, bucket_count, filter_length);
            filter[location.filter_index] |= location.filter_mask;
            let PairProbe { key, bucket: first_bucket } = location.probe;
            for bucket in (first_bucket as usize..bucket_count - 1).chain(0..bucket_count - 1) {
                let AlignedBucket([keys, values]) = &mut buckets[bucket];
                let is_usable = |&stored_key: &u64| stored_key == key || stored_key == EMPTY;
                if let Some(slot) = keys.iter().position(is_usable) {
                    keys[slot] = key;
                    values[slot] = bytemuck::cast(pair_values);
                    break;
                }
            }
        }
        let buckets = Array::from(buckets).view(0..bucket_count).expect("buckets consist of u64s");
        Self { filter: filter.into(), buckets }
    }

    #[inline(always)]
    pub(crate) fn buckets(&self) -> &[Bucket] {
        self.buckets.as_chunks().0.as_chunks().0
    }

    /// Returns the probe of a pair, and whether the filter allows that the pair is present.
    #[inline(always)]
    pub fn probe(&self, left: u32, right: u32) -> (PairProbe, bool) {
        let PairLocation { probe, filter_index, filter_mask } =
            locate_pair([left, right], self.buckets().len(), self.filter.len());
        (probe, self.filter[filter_index] & filter_mask == filter_mask)
    }

    #[inline(always)]
    pub fn prefetch(&self, probe: PairProbe) {
        prefetch(self.buckets(), probe.bucket as usize);
    }

    /// Prefetches the filter, if it has fewer cache lines than `lookup_count`.
    pub fn prefetch_filter(&self, lookup_count: usize) {
        if lookup_count > self.filter.len() / 8 {
            prefetch_slice(&self.filter);
        }
    }

    /// Returns the values of a pair, or [`ABSENT_PAIR`].
    #[inline(always)]
    pub fn get(&self, left: u32, right: u32) -> PairValues {
        let (probe, may_be_present) = self.probe(left, right);
        // Reading the empty bucket, which stays in the cache, avoids an unpredictable branch.
        let empty_bucket = self.buckets().len() as u32 - 1;
        let bucket = select_unpredictable(may_be_present, probe.bucket, empty_bucket);
        let (_, values) = self.find(PairProbe { bucket, ..probe });
        values
    }

    /// Returns the slot and the values of a pair. An absent pair gets the last slot of the table.
    #[inline(always)]
    pub fn find(&self, PairProbe { key, bucket }: PairProbe) -> (usize, PairValues) {
        let buckets = self.buckets();
        let mut bucket = bucket as usize;
        let absent_slot = SLOTS_PER_BUCKET * buckets.len() - 1;
        for _ in 0..buckets.len() {
            let [keys, values] = &buckets[bucket];
            let (slot, value) =
                (0..SLOTS_PER_BUCKET).fold((absent_slot, EMPTY), |result, index| {
                    let candidate = (SLOTS_PER_BUCKET * bucket + index, values[index]);
                    select_unpredictable(keys[index] == key, candidate, result)
                });
            // One branch tests whether the pair matched or the bucket is not full.
            if select_unpredictable(value == EMPTY, keys[SLOTS_PER_BUCKET - 1], EMPTY) == EMPTY {
                return (slot, bytemuck::cast(value));
            }
            bucket = (bucket + 1) % (buckets.len() - 1);
        }
        (absent_slot, ABSENT_PAIR)
    }

    pub fn slot_count(&self) -> usize {
        SLOTS_PER_BUCKET * self.buckets().len()
    }

    /// Returns the slot, the pair and the values of each entry.
    pub fn entries(&self) -> impl Iterator<Item = (usize, [u32; 2], PairValues)> {
        let slots = self.buckets().iter().flat_map(|[keys, values]| keys.iter().zip(values));
        slots.enumerate().filter(|(_, (key, _))| **key != EMPTY).map(|(slot, (&key, &values))| {
            (slot, [(key >> 32) as u32, key as u32], bytemuck::cast(values))
        })
    }

    pub fn checksum(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.buckets.bytes())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn lookups_match_a_btree_map(
            map in prop::collection::btree_map([0..30u32, 0..30u32], [0..9u32, 0..9u32], 0..400),
        ) {
            let table = PairTable::new(&map.clone().into_iter().collect::<Vec<_>>());
            for [left, right] in (0..900).map(|index| [index / 30, index % 30]) {
                let expected = map.get(&[left, right]).copied().unwrap_or(ABSENT_PAIR);
                prop_assert_eq!(table.get(left, right), expected);
            }
            prop_assert_eq!(table.entries().count(), map.len());
            for (slot, [left, right], values) in table.entries() {
                let (probe, _) = table.probe(left, right);
                prop_assert_eq!(table.find(probe), (slot, values));
            }
        }
    }
}
