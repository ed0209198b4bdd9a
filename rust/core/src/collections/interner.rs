//! A growable map from words to dense ids. `word_key` describes its hash table.
//!
//! Batched lookups run in stages over a group of words, so that their cache misses overlap.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::LazyLock;

use bytemuck::Zeroable;

use super::word_key::{
    Entry, MAX_INLINE_BYTES, MAX_WORDS, WordKey, get_entry_id, is_occupied, slice_word,
};
use super::{Ragged, Span};
use crate::runtime::prefetch;
use crate::{Error, Result};

/// The number of words that are looked up together.
const GROUP_SIZE: usize = 512;

/// A vocabulary that grows. Ids are assigned in order of first occurrence.
pub struct Interner {
    /// Word `id` is `text[offsets[id]..offsets[id + 1]]`.
    text: Vec<u8>,
    offsets: Vec<u64>,
    table: Vec<Entry>,
    /// The seed of the hash of long words. It is random, so that an input cannot be crafted to
    /// collide, and it is the same throughout the process, so that keys can be merged.
    seed: u64,
    scratch: Option<Box<GroupScratch>>,
}

/// The buffers for one group of lookups.
#[derive(Zeroable)]
struct GroupScratch {
    keys: [WordKey; GROUP_SIZE],
    /// The positions in the group of the words that need the slow path of the current stage.
    slow_positions: [u16; GROUP_SIZE],
}

impl Interner {
    pub fn with_capacity(word_count: usize) -> Self {
        static SEED: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));
        let table = vec![[0; 2]; 2 * word_count + 4];
        Self { text: Vec::new(), offsets: vec![0], table, seed: *SEED, scratch: None }
    }

    pub fn word_count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn memory_bytes(&self) -> usize {
        self.text.len() + size_of_val(&*self.offsets) + size_of_val(&*self.table)
    }

    pub fn word(&self, id: u32) -> &[u8] {
        slice_word(&self.text, &self.offsets, id)
    }

    pub fn id(&self, word: &[u8]) -> Option<u32> {
        WordKey::from_word(word, self.seed).probe(&self.table).ok()
    }

    /// Returns the concatenation of the words in `ids`, and their boundaries. Subtract the first
    /// boundary to get offsets into the concatenation.
    pub fn word_bytes(&self, ids: Range<usize>) -> (&[u8], &[u64]) {
        let text = &self.text[self.offsets[ids.start] as usize..self.offsets[ids.end] as usize];
        (text, &self.offsets[ids.start..=ids.end])
    }

    /// Returns the id of `word`, and adds the word if it is new.
    pub fn intern(&mut self, word: &[u8]) -> u32 {
        self.intern_key(WordKey::from_word(word, self.seed), || word)
    }

    pub fn words(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.word_count() as u32).map(|id| self.word(id))
    }

    /// Returns the words and frees the hash table, which takes most of the memory.
    pub fn into_words(self) -> Ragged<u8> {
        Ragged {
            values: self.text,
            offsets: self.offsets.into_iter().map(|offset| offset as usize).collect(),
        }
    }

    /// Appends the id of each of `spans` to `ids`. `padded` has 16 bytes after the last span.
    pub fn intern_spans(&mut self, padded: &[u8], spans: &[Span], ids: &mut Vec<u32>) {
        let get_word = |span: &Span| (&padded[span.start as usize..], span.length as usize);
        for spans in spans.chunks(GROUP_SIZE) {
            let words = spans.iter().map(get_word);
            self.intern_group::<false>(words, |position| get_word(&spans[position]), ids);
        }
    }

    /// Appends to `ids` the id of the word between each two consecutive `boundaries`. `padded` has
    /// 16 bytes after the last boundary.
    pub fn intern_between(&mut self, padded: &[u8], boundaries: &[u32], ids: &mut Vec<u32>) {
        let get_word =
            |bounds: &[u32]| (&padded[bounds[0] as usize..], (bounds[1] - bounds[0]) as usize);
        for start in (0..boundaries.len().saturating_sub(1)).step_by(GROUP_SIZE) {
            let boundaries = &boundaries[start..boundaries.len().min(start + GROUP_SIZE + 1)];
            let words = boundaries.windows(2).map(get_word);
            let get_word_at = |position: usize| get_word(&boundaries[position..]);
            if words.len() < 32 {
                self.intern_group::<true>(words, get_word_at, ids);
            } else {
                self.intern_group::<false>(words, get_word_at, ids);
            }
        }
    }

    /// Interns up to `GROUP_SIZE` `words`, each of which is a padded slice and a length.
    /// `get_word_at` returns the same words by position.
    ///
    /// An inline word in its home entry, which is the common case, costs no branch. A small group
    /// cannot hide the latency of a second cache miss, so `IS_SMALL` prefetches further at once.
    #[inline(always)]
    fn intern_group<'a, const IS_SMALL: bool>(
        &mut self,
        words: impl ExactSizeIterator<Item = (&'a [u8], usize)>,
        get_word_at: impl Fn(usize) -> (&'a [u8], usize),
        ids: &mut Vec<u32>,
    ) {
        let mut scratch = self.scratch.take().unwrap_or_else(bytemuck::zeroed_box);
        let GroupScratch { keys, slow_positions } = &mut *scratch;
        let table = &self.table[..];
        let keys = &mut keys[..words.len()];
        let ids_start = ids.len();

        // Compute the inline keys, and then hash the long words.
        let mut long_count = 0;
        for (position, (key, (padded, length))) in keys.iter_mut().zip(words).enumerate() {
            *key = WordKey::from_inline(padded, length);
            prefetch(table, key.home_index(table));
            if IS_SMALL {
                prefetch(table, key.home_index(table) + 2);
            }
            slow_positions[long_count % GROUP_SIZE] = position as u16;
            long_count += usize::from(length > MAX_INLINE_BYTES);
        }
        for position in slow_positions[..long_count].iter().copied().map(usize::from) {
            let (padded, length) = get_word_at(position);
            keys[position] = WordKey::from_padded(padded, length, self.seed);
            prefetch(table, keys[position].home_index(table));
        }

        // Read the home entries, and then probe further for the words that were not there.
        ids.resize(ids_start + keys.len(), 0);
        let ids = &mut ids[ids_start..];
        let mut miss_count = 0;
        for (position, (key, id)) in keys.iter().zip(&mut *ids).enumerate() {
            let entry = table[key.home_index(table)];
            slow_positions[miss_count % GROUP_SIZE] = position as u16;
            miss_count += usize::from(!key.matches(entry));
            *id = get_entry_id(entry);
        }
        for &position in &slow_positions[..miss_count] {
            prefetch(table, keys[position as usize].home_index(table) + 2);
        }
        for position in slow_positions[..miss_count].iter().copied().map(usize::from) {
            let (padded, length) = get_word_at(position);
            ids[position] = self.intern_key(keys[position], || &padded[..length]);
        }
        self.scratch = Some(scratch);
    }

    /// Adds every word of `other`. Returns the map from ids of `other` to ids of `self`.
    pub fn merge(&mut self, other: &Self) -> Result<Vec<u32>> {
        const PREFETCH_DISTANCE: usize = 16;
        if self.word_count() + other.word_count() > MAX_WORDS {
            return Err(Error::invalid(format!(
                "the text has more than {MAX_WORDS} distinct words"
            )));
        }
        let mut keys = vec![WordKey::default(); other.word_count() + PREFETCH_DISTANCE];
        for entry in other.table.iter().copied().filter(is_occupied) {
            keys[get_entry_id(entry) as usize] = WordKey::from_entry(entry);
        }
        let ids = (0..other.word_count()).map(|id| {
            prefetch(&self.table, keys[id + PREFETCH_DISTANCE].home_index(&self.table));
            self.intern_key(keys[id], || other.word(id as u32))
        });
        Ok(ids.collect())
    }

    #[inline(always)]
    fn intern_key<'w>(&mut self, key: WordKey, get_word: impl Fn() -> &'w [u8]) -> u32 {
        key.probe(&self.table).unwrap_or_else(|index| self.insert(index, key, get_word()))
    }

    #[inline(never)]
    fn insert(&mut self, index: usize, key: WordKey, word: &[u8]) -> u32 {
        let id = self.word_count() as u32;
        self.table[index] = key.to_entry(id);
        self.text.extend_from_slice(word);
        self.offsets.push(self.text.len() as u64);
        if 2 * self.word_count() > self.table.len() {
            self.grow_table();
        }
        id
    }

    /// Rehashes into a larger table. In a collision, the word with the lower id keeps the entry,
    /// because it is probably the more frequent one.
    fn grow_table(&mut self) {
        let growth_factor = if self.table.len() < 1 << 17 { 4 } else { 2 };
        let mut table = vec![[0; 2]; (self.table.len() * growth_factor).min(1 << 32)];
        for mut entry in self.table.iter().copied().filter(is_occupied) {
            let mut index = WordKey::from_entry(entry).home_index(&table);
            while is_occupied(&table[index]) {
                if get_entry_id(table[index]) > get_entry_id(entry) {
                    std::mem::swap(&mut table[index], &mut entry);
                }
                index = if index + 1 == table.len() { 0 } else { index + 1 };
            }
            table[index] = entry;
        }
        self.table = table;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::collections::Vocabulary;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn ids_follow_first_occurrence(words in prop::collection::vec("[a\\x00é]{0,14}", 0..300)) {
            let mut interner = Interner::with_capacity(0);
            let mut distinct_words = Vec::new();
            for word in words.iter().map(String::as_bytes) {
                if !distinct_words.contains(&word) {
                    distinct_words.push(word);
                }
                prop_assert_eq!(distinct_words[interner.intern(word) as usize], word);
            }
            let vocabulary = Vocabulary::new(&distinct_words);
            for (id, word) in distinct_words.iter().enumerate() {
                prop_assert_eq!(vocabulary.id(word), Some(id as u32));
                prop_assert_eq!(vocabulary.word(id as u32), *word);
            }
            prop_assert_eq!(vocabulary.id(b"absent"), None);
        }
    }
}
