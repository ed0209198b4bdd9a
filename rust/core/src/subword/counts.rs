//! Word frequencies, which are the only input of tokenizer training. The counts of the shards of a
//! corpus can be merged.
//!
//! Where a chunker applies, the corpus pass counts chunks, and only the distinct chunks are then
//! normalized and split into words. The stored form is the words in byte order, concatenated, with
//! an array of offsets and an array of counts.

use std::cmp::Reverse;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::chunk::{ChunkBuffer, Chunker, TEXT_END};
use super::config::Config;
use super::pretokenize::WordSplitter;
use super::trie::pack_prefix;
use crate::collections::{Array, Interner, sort_cancellable};
use crate::io::ModelArchive;
use crate::runtime::{ObjectPool, chunk_ranges, for_each_ordered};
use crate::text::{Batch, LimitedSource, Record, Source, process_batches};
use crate::{Error, Job, Parameter, Result, message};

/// A mutable table from words to counts.
struct WordCounter {
    words: Interner,
    counts: Vec<u64>,
}

impl WordCounter {
    fn with_capacity(capacity: usize) -> Self {
        Self { words: Interner::with_capacity(capacity), counts: Vec::with_capacity(capacity) }
    }

    /// Adds `amount` to the count of `id`, which is an existing id or the next one.
    #[inline(always)]
    fn increment(&mut self, id: u32, amount: u64) {
        match self.counts.get_mut(id as usize) {
            Some(count) => *count = count.saturating_add(amount),
            None => self.counts.push(amount),
        }
    }

    fn add_word(&mut self, word: &[u8], amount: u64) {
        let id = self.words.intern(word);
        self.increment(id, amount);
    }

    /// Adds `amount` to the count of each word of `text`.
    fn add_text(&mut self, splitter: &WordSplitter, text: &str, amount: u64) -> Result<()> {
        splitter.for_each_word(text, &mut |word| {
            self.add_word(word.text.as_bytes(), amount);
            Ok(())
        })
    }

    /// Counts the chunks of the texts in `chunks`, including their `TEXT_END` terminators.
    fn add_chunks(&mut self, chunker: Chunker, chunks: &mut ChunkBuffer, job: &Job) -> Result<()> {
        chunks.find_boundaries(chunker);
        let mut ids = Vec::new();
        for boundaries in chunks.boundary_batches() {
            job.check_cancelled()?;
            ids.clear();
            self.words.intern_between(&chunks.bytes, boundaries, &mut ids);
            self.counts.resize(self.words.word_count(), 0);
            for &id in &ids {
                self.counts[id as usize] += 1;
            }
        }
        Ok(())
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        for (id, &amount) in self.words.merge(&other.words)?.into_iter().zip(&other.counts) {
            self.increment(id, amount);
        }
        Ok(())
    }

    fn entries(&self) -> impl Iterator<Item = (&[u8], u64)> {
        (0..).zip(&self.counts).map(|(id, &count)| (self.words.word(id), count))
    }

    /// Returns an upper bound on the table's size in bytes that is independent of insertion order.
    fn estimate_memory(&self) -> usize {
        let (text, _) = self.words.word_bytes(0..self.counts.len());
        text.len() + 80 * self.counts.len()
    }

    /// Removes the less frequent half of the words, and returns the sum of their counts.
    fn evict_rare_half(&mut self) -> u64 {
        let mut entries: Vec<_> = self.entries().collect();
        let half = entries.len() / 2;
        entries.select_nth_unstable_by_key(half, |&(word, count)| (Reverse(count), xxh3_64(word)));
        let (frequent, rare) = entries.split_at(half);
        let mut retained = Self::with_capacity(frequent.len());
        for &(word, count) in frequent {
            retained.add_word(word, count);
        }
        let rare_words = rare.iter().filter(|(word, _)| *word != [TEXT_END]);
        let evicted_count = rare_words.map(|(_, count)| count).sum();
        *self = retained;
        evicted_count
    }
}

/// The state of one counting thread.
struct BatchCounter {
    counter: WordCounter,
    chunks: ChunkBuffer,
}

impl BatchCounter {
    fn new() -> Self {
        Self { counter: WordCounter::with_capacity(1 << 12), chunks: ChunkBuffer::default() }
    }

    /// Counts the chunks of `batch` if `splitter` has a chunker, and its words otherwise.
    fn add_batch(&mut self, batch: &Batch, splitter: &WordSplitter, job: &Job) -> Result<()> {
        let mut records = batch.records().filter(|record| !matches!(record, Record::Skipped));
        let Some(chunker) = splitter.chunker else {
            return records
                .try_for_each(|record| self.counter.add_text(splitter, &record.text(), 1));
        };
        self.chunks.bytes.clear();
        for record in records {
            self.chunks.push_text(&record.text());
        }
        self.counter.add_chunks(chunker, &mut self.chunks, job)
    }
}

/// Immutable word counts. The words are in byte order, so that equal counts give equal files.
#[derive(Clone)]
pub struct WordCounts {
    /// Its normalizer and pre-tokenizer produced the words. Counting uses no other component.
    config: Config,
    text: Array<u8>,
    offsets: Array<u64>,
    counts: Array<u64>,
}

impl WordCounts {
    pub const KIND: &str = "word-counts";

    /// Counts the words of `source`. Rare words are evicted to stay within the memory budget.
    pub fn train(source: &mut dyn Source, config: Config, job: &Job) -> Result<Self> {
        let splitter = WordSplitter::new(&config)?;
        // The source is read in segments that are too small to exceed the budget, and each thread
        // has its own counter within a segment. Words are evicted only between segments, so the
        // result does not depend on which thread counted which batch.
        let mut total = WordCounter::with_capacity(0);
        let mut evicted_count = 0;
        let mut segment = LimitedSource { source, remaining_bytes: 0 };
        while segment.remaining_bytes == 0 {
            while total.estimate_memory() > job.memory_budget() / 4 {
                evicted_count += total.evict_rare_half();
            }
            segment.remaining_bytes = (job.memory_budget() / 64).max(1);
            let counters = ObjectPool::default();
            let count_batch = |batch: &Batch| {
                counters.with(BatchCounter::new, |counter| counter.add_batch(batch, &splitter, job))
            };
            process_batches(&mut segment, 128 << 10, job, count_batch, Ok)?;
            for BatchCounter { counter, .. } in counters.into_vec() {
                job.check_cancelled()?;
                if total.counts.is_empty() { total = counter } else { total.merge(&counter)? }
            }
        }
        if evicted_count > 0 {
            job.add_notice(message![
                "occurrences of rare words discarded to stay within ",
                Parameter::new("memory"),
                ": {evicted_count}"
            ]);
        }
        let entries: Vec<_> = total.entries().filter(|(word, _)| *word != [TEXT_END]).collect();
        if splitter.chunks_are_words() {
            return Self::from_entries(entries, config, job);
        }
        Self::from_texts(&entries, config, job)
    }

    /// Counts the words of `texts`, which are pairs of a text and its number of occurrences.
    pub fn from_texts(texts: &[(&[u8], u64)], config: Config, job: &Job) -> Result<Self> {
        let splitter = WordSplitter::new(&config)?;
        let count_range = |range: Range<usize>| {
            let mut counter = WordCounter::with_capacity(range.len());
            for &(text, count) in texts[range].iter().filter(|&&(_, count)| count > 0) {
                counter.add_text(&splitter, &String::from_utf8_lossy(text), count)?;
            }
            Ok(counter)
        };
        let mut total = WordCounter::with_capacity(1024);
        let ranges = chunk_ranges(0..texts.len(), 1 << 13).map(Ok);
        for_each_ordered(job, ranges, count_range, |counter| total.merge(&counter))?;
        Self::from_entries(total.entries().collect(), config, job)
    }

    /// Returns the sum of `parts`, which must have the same normalizer and pre-tokenizer.
    pub fn merge(parts: &[&Self], job: &Job) -> Result<Self> {
        let first = parts.first().ok_or_else(|| Error::invalid("there are no counts to merge"))?;
        let mut total = WordCounter::with_capacity(first.counts.len());
        for part in parts {
            job.check_cancelled()?;
            part.validate_same_splitting(&first.config)?;
            part.entries().for_each(|(word, count)| total.add_word(word.as_bytes(), count));
        }
        Self::from_entries(total.entries().collect(), first.config.clone(), job)
    }

    /// Fails unless `config` splits text into the same words as the configuration of these counts.
    pub(super) fn validate_same_splitting(&self, config: &Config) -> Result<()> {
        if self.config.normalizer == config.normalizer
            && self.config.pre_tokenizer == config.pre_tokenizer
        {
            return Ok(());
        }
        Err(Error::invalid(message![
            "these counts were split into words differently; use the same ",
            Parameter::new("model"),
            ", ",
            Parameter::new("pattern"),
            " and ",
            Parameter::new("lowercase"),
        ]))
    }

    /// Sorts and packs `entries`, whose words are distinct. The empty word is dropped.
    fn from_entries(entries: Vec<(&[u8], u64)>, config: Config, job: &Job) -> Result<Self> {
        let mut order: Vec<_> = entries
            .iter()
            .zip(0u32..)
            .filter(|((word, _), _)| !word.is_empty())
            .map(|((word, _), index)| (pack_prefix(word), index))
            .collect();
        sort_cancellable(job, &mut order, |&(prefix, _)| prefix)?;
        for same_prefix in order.chunk_by_mut(|(a, _), (b, _)| a == b) {
            same_prefix.sort_unstable_by_key(|&(_, index)| entries[index as usize].0);
        }
        let mut text = Vec::new();
        let mut offsets = vec![0];
        let mut counts = Vec::with_capacity(order.len());
        for (word, count) in order.into_iter().map(|(_, index)| entries[index as usize]) {
            text.extend_from_slice(word);
            offsets.push(text.len() as u64);
            counts.push(count);
        }
        Ok(Self { config, text: text.into(), offsets: offsets.into(), counts: counts.into() })
    }

    /// Returns each word with its count. A word that a corrupt file does not hold is empty.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (&str, u64)> + Clone {
        let get_word = |&[start, end]: &[u64; 2]| {
            let bytes = self.text.get(start as usize..end as usize);
            bytes.and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
        };
        self.offsets.array_windows().map(get_word).zip(self.counts.iter().copied())
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(Self::KIND, &self.config);
        archive.put("words.text", &self.text);
        archive.put("words.offsets", &self.offsets);
        archive.put("words.counts", &self.counts);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        Ok(Self {
            config: archive.options()?,
            text: archive.get("words.text")?,
            offsets: archive.get("words.offsets")?,
            counts: archive.get("words.counts")?,
        })
    }
}
