//! The token ids of the chunks that one thread has seen.
//!
//! Chunks are indexed in order of first occurrence. The frequent chunks therefore share a few cache
//! lines, and the new chunks of a batch form one range that can be computed together.

use std::ops::Range;

use crate::collections::Interner;
use crate::runtime::prefetch;
use crate::subword::chunk::{ChunkBuffer, TEXT_END};

/// The cache is cleared when it exceeds this size.
const MAX_CACHE_BYTES: usize = 48 << 20;
/// The index of the chunk that consists of `TEXT_END`.
pub const TEXT_END_INDEX: u32 = 0;
/// The number of entries that are prefetched together.
const PREFETCH_BATCH: usize = 128;

/// Up to `MAX_INLINE_IDS` ids followed by their count, so that a typical chunk is emitted with one
/// fixed-size copy. If the count is higher, the first two elements are the low and the high half of
/// an offset into `ChunkCache::overflow_ids`.
type CacheEntry = [u32; 4];
const MAX_INLINE_IDS: u32 = 3;
/// The index of the count in a `CacheEntry`.
const ID_COUNT: usize = 3;

pub struct ChunkCache {
    chunks: Interner,
    entries: Vec<CacheEntry>,
    overflow_ids: Vec<u32>,
}

impl Default for ChunkCache {
    fn default() -> Self {
        let mut chunks = Interner::with_capacity(1 << 12);
        chunks.intern(&[TEXT_END]);
        Self { chunks, entries: vec![[0; 4]], overflow_ids: Vec::new() }
    }
}

impl ChunkCache {
    pub fn is_full(&self) -> bool {
        self.chunks.memory_bytes() + size_of_val(&*self.entries) + size_of_val(&*self.overflow_ids)
            > MAX_CACHE_BYTES
    }

    /// Appends the index of each chunk between `boundaries` to `chunk_indices`. Returns the indices
    /// of all chunks whose ids must still be set with [`Self::push_ids`].
    pub fn intern_chunks(
        &mut self,
        chunks: &ChunkBuffer,
        boundaries: &[u32],
        chunk_indices: &mut Vec<u32>,
    ) -> Range<usize> {
        self.chunks.intern_between(&chunks.bytes, boundaries, chunk_indices);
        self.entries.len()..self.chunks.word_count()
    }

    pub fn texts(&self, chunk_indices: Range<usize>) -> impl Iterator<Item = &str> {
        let (bytes, offsets) = self.chunks.word_bytes(chunk_indices);
        let text = simdutf8::basic::from_utf8(bytes).unwrap_or_default();
        let base = offsets[0];
        offsets
            .array_windows()
            .map(move |&[start, end]| &text[(start - base) as usize..(end - base) as usize])
    }

    /// Sets the ids of the first chunk that has no entry.
    pub fn push_ids(&mut self, ids: &[u32]) {
        let get_id = |index: usize| ids.get(index).copied().unwrap_or(0);
        let mut entry = [get_id(0), get_id(1), get_id(2), ids.len() as u32];
        if ids.len() > MAX_INLINE_IDS as usize {
            let offset = self.overflow_ids.len();
            entry = [offset as u32, (offset >> 32) as u32, get_id(2), ids.len() as u32];
            self.overflow_ids.extend_from_slice(ids);
        }
        self.entries.push(entry);
    }

    pub fn ids(&self, chunk_index: u32) -> &[u32] {
        match &self.entries[chunk_index as usize] {
            entry @ &[.., count @ 0..=MAX_INLINE_IDS] => &entry[..count as usize],
            &[low, high, _, count] => {
                &self.overflow_ids[(high as usize) << 32 | low as usize..][..count as usize]
            }
        }
    }

    /// Writes the concatenated ids of the chunks at `chunk_indices` to `output`.
    pub fn gather_ids(&self, chunk_indices: &[u32], output: &mut GatheredIds) {
        let GatheredIds { ids, text_ends } = output;
        let entries = &self.entries[..];
        let mut id_count = 0;
        let mut text_count = 0;
        let prefetch_batch = |start: usize| {
            let upcoming = chunk_indices.get(start..).unwrap_or_default();
            for &chunk_index in upcoming.iter().take(PREFETCH_BATCH) {
                prefetch(entries, chunk_index as usize);
            }
        };
        prefetch_batch(0);
        let batches = chunk_indices.chunks(PREFETCH_BATCH);
        for (start, batch) in (0..).step_by(PREFETCH_BATCH).zip(batches) {
            prefetch_batch(start + PREFETCH_BATCH);
            ensure_length(ids, id_count + 4 * PREFETCH_BATCH);
            ensure_length(text_ends, text_count + PREFETCH_BATCH);
            let mut id_slice = &mut ids[..];
            let text_ends = &mut text_ends[..];
            for &chunk_index in batch {
                let entry = entries[chunk_index as usize];
                let count = entry[ID_COUNT] as usize;
                if entry[ID_COUNT] <= MAX_INLINE_IDS {
                    id_slice[id_count..id_count + 4].copy_from_slice(&entry);
                } else {
                    ensure_length(ids, id_count + count + 4 * PREFETCH_BATCH);
                    id_slice = &mut ids[..];
                    id_slice[id_count..id_count + count].copy_from_slice(self.ids(chunk_index));
                }
                id_count += count;
                text_ends[text_count] = id_count;
                text_count += usize::from(chunk_index == TEXT_END_INDEX);
            }
        }
    }
}

/// A reusable buffer with the ids of several texts. Both arrays may have trailing unused values.
#[derive(Default)]
pub struct GatheredIds {
    pub ids: Vec<u32>,
    /// The end of each text in `ids`.
    pub text_ends: Vec<usize>,
}

#[inline]
fn ensure_length<T: Copy + Default>(values: &mut Vec<T>, min_length: usize) {
    if values.len() < min_length {
        values.resize(min_length + min_length / 4, T::default());
    }
}
