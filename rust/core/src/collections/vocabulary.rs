//! An immutable map between words and dense ids. `word_key` describes its hash table.

use super::word_key::{Entry, MAX_INLINE_BYTES, WordKey, slice_word};
use super::{Array, Ragged, Span};
use crate::runtime::prefetch;

/// The seed of the hash of long words. It is fixed, because the table is stored in model files.
const SEED: u64 = 0;

/// A finished vocabulary, in memory or memory-mapped from a model file.
#[derive(Clone)]
pub struct Vocabulary {
    /// Word `id` is `text[offsets[id]..offsets[id + 1]]`.
    pub(crate) text: Array<u8>,
    pub(crate) offsets: Array<u64>,
    /// The flattened entries of the hash table.
    pub(crate) table: Array<u64>,
}

/// Returns a table of `size` that holds `entries`. Of entries with equal keys, the first is kept.
fn build_table(entries: &[Entry], size: usize) -> Vec<Entry> {
    let mut table = vec![[0; 2]; size];
    for &entry in entries {
        if let Err(index) = WordKey::from_entry(entry).probe(&table) {
            table[index] = entry;
        }
    }
    table
}

impl Vocabulary {
    /// Each word's id is its index in `words`. A lookup of a repeated word returns its last index.
    pub fn new(words: &[&[u8]]) -> Self {
        let ends = words.iter().scan(0, |end, word| {
            *end += word.len() as u64;
            Some(*end)
        });
        let offsets: Vec<_> = [0].into_iter().chain(ends).collect();
        // Short words are the frequent ones. They are inserted first, to get their home entries.
        let ids: Vec<u32> = (0..words.len() as u32).rev().collect();
        let get_length = |&id: &u32| words[id as usize].len().min(MAX_INLINE_BYTES);
        let ids = Ragged::group(&ids, MAX_INLINE_BYTES + 1, get_length).values;
        let entries =
            ids.iter().map(|&id| WordKey::from_word(words[id as usize], SEED).to_entry(id));
        let table = build_table(&entries.collect::<Vec<_>>(), 2 * words.len() + 4);
        Self {
            text: words.concat().into(),
            offsets: offsets.into(),
            table: table.into_flattened().into(),
        }
    }

    #[inline(always)]
    fn table(&self) -> &[Entry] {
        self.table.as_chunks().0
    }

    pub fn word_count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn resident_bytes(&self) -> usize {
        self.text.resident_bytes() + self.offsets.resident_bytes() + self.table.resident_bytes()
    }

    #[inline]
    pub fn word(&self, id: u32) -> &[u8] {
        slice_word(&self.text, &self.offsets, id)
    }

    pub fn words(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.word_count() as u32).map(|id| self.word(id))
    }

    pub fn id(&self, word: &[u8]) -> Option<u32> {
        let id = WordKey::from_word(word, SEED).probe(self.table()).ok();
        // A corrupt file can hold an id that is out of range.
        id.filter(|&id| (id as usize) < self.word_count())
    }

    /// Prefetches the entry that [`Self::id`] reads first for `word`.
    pub fn prefetch_word(&self, word: &[u8]) {
        prefetch(self.table(), WordKey::from_word(word, SEED).home_index(self.table()));
    }

    /// Appends the id of each of `spans` to `ids`, or `unknown_id` for an absent word. `padded` has
    /// 16 bytes after the last span.
    pub fn lookup(&self, padded: &[u8], spans: &[Span], unknown_id: u32, ids: &mut Vec<u32>) {
        // A large group hides more latency, but clearing its keys is too slow for one sentence.
        if spans.len() <= 128 {
            self.lookup_in_groups::<32>(padded, spans, unknown_id, ids);
        } else {
            self.lookup_in_groups::<384>(padded, spans, unknown_id, ids);
        }
    }

    fn lookup_in_groups<const GROUP_SIZE: usize>(
        &self,
        padded: &[u8],
        spans: &[Span],
        unknown_id: u32,
        ids: &mut Vec<u32>,
    ) {
        let table = self.table();
        let word_count = self.word_count() as u32;
        let mut keys = [WordKey::default(); GROUP_SIZE];
        for spans in spans.chunks(GROUP_SIZE) {
            let keys = &mut keys[..spans.len()];
            for (key, &span) in keys.iter_mut().zip(spans) {
                let word = &padded[span.start as usize..];
                *key = WordKey::from_padded(word, span.length as usize, SEED);
                prefetch(table, key.home_index(table));
            }
            ids.extend(keys.iter().map(|key| {
                key.probe(table).ok().filter(|&id| id < word_count).unwrap_or(unknown_id)
            }));
        }
    }
}
