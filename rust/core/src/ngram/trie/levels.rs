//! The trie itself: a vocabulary and one array of rows for each order, and their serialization.

use std::borrow::Cow;
use std::ops::Range;

use super::rows::{LevelRows, STRIDE, SlotPredictor, find_ngram_slots};
use crate::collections::{Array, Vocabulary};
use crate::io::ModelArchive;
use crate::ngram::vocabulary::MARKERS;
use crate::{Error, Result};

pub const MAX_ORDER: usize = 64;

/// The rows of one order, in memory or in a file.
#[derive(Clone)]
pub struct TrieLevel {
    pub cells: Array<u32>,
    /// The number of cells in a row.
    pub stride: usize,
    /// The number of rows that are not gaps.
    pub ngram_count: u64,
}

impl TrieLevel {
    /// Returns the number of rows, including gaps.
    pub fn slot_count(&self) -> usize {
        self.cells.len() / self.stride
    }

    pub fn read_rows(&self, slots: Range<usize>) -> Result<Cow<'_, [u32]>> {
        self.cells.read(slots.start * self.stride..slots.end * self.stride)
    }
}

#[derive(Clone)]
pub struct Trie {
    pub vocabulary: Vocabulary,
    /// Indexed by depth.
    pub levels: Vec<TrieLevel>,
    pub slot_predictor: SlotPredictor,
}

impl Trie {
    pub fn new(vocabulary: Vocabulary, levels: Vec<TrieLevel>) -> Self {
        Self { slot_predictor: SlotPredictor::new(vocabulary.word_count()), vocabulary, levels }
    }

    pub fn order(&self) -> usize {
        self.levels.len()
    }

    /// Returns the number of n-grams of each order.
    pub fn sizes(&self) -> Vec<u64> {
        self.levels.iter().map(|level| level.ngram_count).collect()
    }

    /// Returns the number of n-grams of all orders.
    pub fn ngram_count(&self) -> usize {
        self.sizes().iter().sum::<u64>() as usize
    }

    /// Returns the size of all rows, whether they are in memory or in a file.
    pub fn row_bytes(&self) -> usize {
        self.levels.iter().map(|level| size_of_val(&*level.cells)).sum()
    }

    pub fn resident_bytes(&self) -> usize {
        self.vocabulary.resident_bytes()
            + self.levels.iter().map(|level| level.cells.resident_bytes()).sum::<usize>()
    }

    #[inline]
    pub fn rows(&self, depth: usize) -> LevelRows<'_> {
        LevelRows::new(&self.levels[depth].cells, self.levels[depth].stride, self.slot_predictor)
    }

    /// Returns the slot of each of `ngrams`, which have `order` words, or `MISSING`.
    pub fn find_slots<'a>(
        &self,
        order: usize,
        ngrams: impl Iterator<Item = &'a [u32]> + Clone,
    ) -> Vec<u32> {
        find_ngram_slots(&(0..order).map(|depth| self.rows(depth)).collect::<Vec<_>>(), ngrams)
    }

    /// Returns the slot of `ngram`, or `MISSING`.
    pub fn find_slot(&self, ngram: &[u32]) -> u32 {
        self.find_slots(ngram.len(), [ngram].into_iter())[0]
    }

    pub fn store(&self, archive: &mut ModelArchive) {
        self.vocabulary.store(archive);
        archive.put("ngrams.sizes", &self.sizes().into());
        for (order, level) in (1..).zip(&self.levels) {
            archive.put(&format!("ngrams.{order}"), &level.cells);
        }
    }

    /// Reads a trie whose top order has `top_stride` cells in a row.
    pub fn restore(archive: &ModelArchive, top_stride: usize) -> Result<Self> {
        let vocabulary = Vocabulary::restore(archive)?;
        let sizes = archive.get::<u64>("ngrams.sizes")?;
        let read_level = |(order, &ngram_count): (usize, &u64)| {
            let stride = if order == sizes.len() { top_stride } else { STRIDE };
            Ok(TrieLevel { cells: archive.get(&format!("ngrams.{order}"))?, stride, ngram_count })
        };
        let levels = (1..).zip(sizes.iter()).map(read_level).collect::<Result<Vec<_>>>()?;
        let is_complete = |level: &TrieLevel| {
            level.cells.len().is_multiple_of(level.stride)
                && level.ngram_count <= level.slot_count() as u64
        };
        let is_valid = (1..=MAX_ORDER).contains(&levels.len())
            && levels.iter().all(is_complete)
            && levels[0].slot_count() == vocabulary.word_count()
            && levels[0].ngram_count == vocabulary.word_count() as u64
            && vocabulary.words().take(MARKERS.len()).eq(MARKERS.map(str::as_bytes));
        if is_valid { Ok(Self::new(vocabulary, levels)) } else { Err(corrupt_trie()) }
    }
}

pub fn corrupt_trie() -> Error {
    Error::corrupt_model("its n-gram tables are inconsistent")
}
