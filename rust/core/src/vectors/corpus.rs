//! The corpus that word2vec and co-occurrence counting read: token ids at about two bytes each.
//! Any range can be decoded, without its rare words and with frequent words subsampled.
//!
//! An id below 2^15 is one 16-bit *unit*. A higher id is two units, tagged `10` and `11` in their
//! top bits, so decoding can start at any unit.

use std::cmp::Reverse;
use std::hint::select_unpredictable;
use std::ops::Range;

use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::collections::{Array, ArrayWriter, Vocabulary};
use crate::math::sampling::SeededRng;
use crate::message::Parameter;
use crate::preprocessor::Preprocessor;
use crate::text::{Record, Source, encode_corpus};
use crate::{Error, Job, Result, message};

/// The token id of the marker before a record. It is not stored, and it decodes to no word.
const START_ID: u32 = 0;
/// The token id of the marker after a record.
const END_ID: u32 = 1;
const MAX_IDS: usize = 1 << 28;
/// The maximum number of tokens in a record when the window is the entire record.
const MAX_RECORD_WINDOW: usize = 10_000;
/// A word id that separates records.
pub const RECORD_BOUNDARY: u32 = u32::MAX;

/// The options that decide which words are kept, and which words are in a word's context.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ContextOptions {
    /// The maximum number of neighbors on each side, or `None` for the entire record.
    pub window: Option<usize>,
    pub dynamic_window: bool,
    /// The subsampling threshold, as a fraction of all tokens. Zero turns subsampling off.
    pub sample: f64,
    pub min_count: u64,
    pub seed: u64,
}

impl ContextOptions {
    pub fn is_window_dynamic(&self) -> bool {
        self.dynamic_window && self.window.is_some()
    }
}

/// The vocabulary of a model whose training continues. Its words keep their ids.
#[derive(Clone, Copy)]
pub struct BaseVocabulary<'a> {
    pub words: &'a Vocabulary,
    pub allows_new_words: bool,
}

/// How a token id is decoded.
#[derive(Clone, Copy, Default)]
struct TokenMapping {
    /// The id in the vocabulary, or `RECORD_BOUNDARY`.
    word: u32,
    /// The probability of keeping an occurrence, times 2^31. It is zero for a rare word.
    keep_threshold: u32,
}

pub struct PackedCorpus {
    units: Array<u16>,
    /// Indexed by token id.
    mappings: Vec<TokenMapping>,
    /// The base vocabulary, if any, and then the new words by descending count.
    pub vocabulary: Vocabulary,
    pub word_counts: Vec<u64>,
    /// The maximum number of neighbors on each side of a word.
    pub window: usize,
}

/// The words of a range of the corpus, with a margin of context on each side.
#[derive(Default)]
pub struct TokenBlock {
    pub words: Vec<u32>,
    /// The end offset of each record in `words`. The last is `words.len()`.
    record_ends: Vec<u32>,
    /// The words that are not in a margin. Each is the center of a window.
    centers: Range<usize>,
}

/// One record of a [`TokenBlock`], as indices of its `words`.
pub struct RecordSpan {
    pub tokens: Range<usize>,
    /// The tokens that are not in a margin of the block.
    pub centers: Range<usize>,
}

impl PackedCorpus {
    pub fn read(
        source: &mut dyn Source,
        preprocessor: &Preprocessor,
        options: &ContextOptions,
        base: Option<BaseVocabulary>,
        job: &Job,
    ) -> Result<Self> {
        let mut units = ArrayWriter::new(job, job.memory_budget() / 8);
        let mut max_record_length = 0;
        let split_record = |record: &Record, tokens: &mut _| preprocessor.split(record, tokens);
        // No text contains these markers, because they are not valid UTF-8.
        let encoded = encode_corpus(source, split_record, [&[0xfe], &[0xff]], job, |ids| {
            if options.window.is_none() {
                let lengths = ids.split(|&id| id <= END_ID).map(<[u32]>::len);
                max_record_length = lengths.fold(max_record_length, usize::max);
            }
            pack_ids(ids, &mut units.buffer);
            units.spill_if_full()
        })?;
        let id_count = encoded.words.word_count();
        if id_count > MAX_IDS {
            return Err(Error::invalid(format!("the text has more than {MAX_IDS} distinct words")));
        }
        if max_record_length > MAX_RECORD_WINDOW {
            return Err(Error::invalid(message![
                "a record has {max_record_length} tokens, but a window over an entire record is \
                 limited to {MAX_RECORD_WINDOW}; set ",
                Parameter::new("window"),
                " to a positive number",
            ]));
        }

        let mut words: Vec<&[u8]> = base.map_or_else(Vec::new, |base| base.words.words().collect());
        let mut word_counts = vec![0; words.len()];
        let mut ids: Vec<u32> = (END_ID + 1..id_count as u32).collect();
        ids.sort_by_key(|&id| Reverse(encoded.counts[id as usize]));
        let allows_new_words = base.is_none_or(|base| base.allows_new_words);
        let mut kept_ids = Vec::new();
        let mut dropped_word_count = 0;
        let mut dropped_token_count = 0;
        for id in ids {
            let word = encoded.words.word(id);
            let count = encoded.counts[id as usize];
            if let Some(word_id) = base.and_then(|base| base.words.id(word)) {
                word_counts[word_id as usize] = count;
                kept_ids.push((id, word_id));
            } else if count >= options.min_count && allows_new_words {
                kept_ids.push((id, words.len() as u32));
                words.push(word);
                word_counts.push(count);
            } else {
                dropped_word_count += 1;
                dropped_token_count += count;
            }
        }
        let min_count = options.min_count;
        let dropped_words = if allows_new_words {
            message!["words rarer than ", Parameter::new("min_count"), " ({min_count})"]
        } else {
            message!["words outside the vocabulary of ", Parameter::new("base")]
        };
        if kept_ids.is_empty() {
            return Err(Error::invalid(message!["the text has only ", dropped_words]));
        }
        if dropped_word_count > 0 {
            job.add_notice(message![
                dropped_words,
                " left out: {dropped_word_count} ({dropped_token_count} tokens)"
            ]);
        }

        let threshold_count = options.sample * word_counts.iter().sum::<u64>() as f64;
        let mut mappings = vec![TokenMapping::default(); id_count];
        for (id, word) in kept_ids {
            let keep_threshold =
                compute_keep_threshold(word_counts[word as usize], threshold_count);
            mappings[id as usize] = TokenMapping { word, keep_threshold };
        }
        mappings[END_ID as usize] = TokenMapping { word: RECORD_BOUNDARY, keep_threshold: 0 };
        Ok(Self {
            units: units.finish()?,
            mappings,
            vocabulary: Vocabulary::new(&words),
            word_counts,
            window: options.window.unwrap_or(max_record_length),
        })
    }

    pub fn unit_count(&self) -> usize {
        self.units.len()
    }

    /// Replaces `block` with the words in and around `unit_range` that survive subsampling.
    pub fn read_block(
        &self,
        unit_range: Range<usize>,
        rng: &mut SeededRng,
        block: &mut TokenBlock,
    ) -> Result<()> {
        let margin = 1024 + 8 * self.window;
        let first_unit = unit_range.start.saturating_sub(margin);
        let units = self.units.read(first_unit..self.unit_count().min(unit_range.end + margin))?;
        block.words.resize(units.len() + 1, 0);
        block.record_ends.resize(units.len() + 1, 0);
        let words = &mut block.words[..];
        let record_ends = &mut block.record_ends[..];
        let mut word_count = 0;
        let mut record_count = 0;
        let mut high_bits = 0;
        // The first unit is skipped if it is the second half of an id.
        let left_margin =
            usize::from(units.first() >= Some(&0xc000))..unit_range.start - first_unit;
        let interior = unit_range.start - first_unit..unit_range.end - first_unit;
        let right_margin = unit_range.end - first_unit..units.len();
        // The loop has no branches: it always writes, and advances the counts conditionally.
        let [centers_start, centers_end, _] = [left_margin, interior, right_margin].map(|range| {
            for unit in units[range].iter().map(|&unit| u32::from(unit)) {
                let long_id =
                    select_unpredictable(unit >= 0xc000, high_bits << 14 | unit & 0x3fff, START_ID);
                let TokenMapping { word, keep_threshold } =
                    self.mappings[select_unpredictable(unit < 0x8000, unit, long_id) as usize];
                high_bits = unit & 0x3fff;
                words[word_count] = word;
                record_ends[record_count] = word_count as u32;
                word_count += usize::from(rng.next_u32() >> 1 < keep_threshold);
                record_count += usize::from(word == RECORD_BOUNDARY);
            }
            word_count
        });
        record_ends[record_count] = word_count as u32;
        block.words.truncate(word_count);
        block.record_ends.truncate(record_count + 1);
        block.centers = centers_start..centers_end;
        Ok(())
    }
}

/// Returns 2^31 times the probability of keeping an occurrence of a word that occurs `count` times.
fn compute_keep_threshold(count: u64, threshold_count: f64) -> u32 {
    let ratio = threshold_count / count as f64;
    let probability = if threshold_count > 0.0 { (ratio.sqrt() + ratio).min(1.0) } else { 1.0 };
    (probability * f64::from(1u32 << 31)) as u32
}

/// Appends the encoding of `ids` to `units`.
fn pack_ids(ids: &[u32], units: &mut Vec<u16>) {
    let mut length = units.len();
    units.resize(length + 2 * ids.len(), 0);
    for &id in ids {
        let is_long = id >= 0x8000;
        units[length] = select_unpredictable(is_long, 0x8000 | id >> 14, id) as u16;
        units[length + 1] = 0xc000 | id as u16;
        length += usize::from(id != START_ID) + usize::from(is_long);
    }
    units.truncate(length);
}

impl TokenBlock {
    /// Iterates over the records that have at least one word outside the margins.
    pub fn records(&self) -> impl Iterator<Item = RecordSpan> {
        let ends = self.record_ends.iter().map(|&end| end as usize);
        let starts = [0].into_iter().chain(ends.clone());
        starts
            .zip(ends)
            .map(|(start, end)| RecordSpan {
                tokens: start..end,
                centers: start.max(self.centers.start)..end.min(self.centers.end),
            })
            .filter(|record| !record.centers.is_empty())
    }
}
