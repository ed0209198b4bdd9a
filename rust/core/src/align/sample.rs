//! The training pairs as word ids: the entire bitext, or a random sample that fits in memory.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::limits::{MAX_LENGTH, is_alignable, report_long_pairs};
use super::options::{AlignerOptions, ModelKind};
use crate::collections::{Ragged, Vocabulary, chunk_rows};
use crate::preprocessor::Preprocessor;
use crate::text::{Record, Source, encode_corpus};
use crate::{Error, Job, Parameter, Result, message};

/// The markers of the start and of the end of a sentence, which get the ids 0 and 1. They are not
/// valid UTF-8, so no text contains them.
const SENTENCE_MARKERS: [&[u8]; 2] = [&[0xfe], &[0xff]];
const END_MARKER_ID: u32 = 1;

pub struct TrainingSample {
    /// Even rows are source sentences, and odd rows are their targets.
    pub sentences: Ragged<u32>,
    pub vocabulary: Vocabulary,
}

/// Keeps the pairs whose random keys are at most `max_key`, which decreases as memory fills.
struct Reservoir {
    sentences: Ragged<u32>,
    /// One per pair.
    keys: Vec<u64>,
    max_key: u64,
    /// The sum over the pairs of the product of their lengths.
    token_pair_count: usize,
}

impl Reservoir {
    fn new(max_key: u64) -> Self {
        Self { sentences: Ragged::default(), keys: Vec::new(), max_key, token_pair_count: 0 }
    }

    /// Stores `pair`, unless `key` exceeds `max_key`.
    fn sample_pair(&mut self, pair: [&[u32]; 2], key: u64) {
        if key <= self.max_key {
            for sentence in pair {
                self.sentences.values.extend_from_slice(sentence);
                self.sentences.end_row();
            }
            self.keys.push(key);
            self.token_pair_count += pair[0].len() * pair[1].len();
        }
    }

    /// Estimates the bytes that training needs. The number of distinct word pairs is assumed to
    /// follow a power law, like Heaps' law.
    fn estimate_memory(&self, has_position_table: bool) -> usize {
        let token_pairs = self.token_pair_count;
        let word_pairs = token_pairs.min((40.0 * (token_pairs as f64).powf(0.7)) as usize);
        let position_bytes = if has_position_table { 32 * token_pairs.min(25 << 20) } else { 0 };
        32 * self.keys.len() + 12 * self.sentences.values.len() + 50 * word_pairs + position_bytes
    }

    /// Returns a reservoir with about three quarters of the pairs.
    fn downsample(&self) -> Self {
        let mut reservoir = Self::new(self.max_key / 4 * 3);
        for (index, &key) in self.keys.iter().enumerate() {
            reservoir.sample_pair([0, 1].map(|side| self.sentences.row(2 * index + side)), key);
        }
        reservoir
    }
}

impl TrainingSample {
    pub fn from_bitext(
        bitext: &mut dyn Source,
        preprocessor: &Preprocessor,
        options: &AlignerOptions,
        job: &Job,
    ) -> Result<Self> {
        let mut reservoir = Reservoir::new(u64::MAX);
        let mut alignable_count = 0u64;
        let mut long_count = 0;
        let mut empty_count = 0;
        let split = |record: &Record, tokens: &mut _| preprocessor.split(record, tokens);
        let encoded = encode_corpus(bitext, split, SENTENCE_MARKERS, job, |ids| {
            let mut sentences =
                ids.split(|&id| id == END_MARKER_ID).filter_map(|sentence| sentence.get(1..));
            while let (Some(source), Some(target)) = (sentences.next(), sentences.next()) {
                if is_alignable([source.len(), target.len()]) {
                    let key = xxh3_64_with_seed(&alignable_count.to_le_bytes(), options.seed);
                    reservoir.sample_pair([source, target], key);
                    alignable_count += 1;
                } else if source.len().max(target.len()) > MAX_LENGTH {
                    long_count += 1;
                } else {
                    empty_count += 1;
                }
                while reservoir.estimate_memory(options.model == ModelKind::Ibm2)
                    > job.memory_budget()
                {
                    reservoir = reservoir.downsample();
                }
            }
            Ok(())
        })?;
        let sampled_count = reservoir.keys.len() as u64;
        if sampled_count == 0 {
            let condition = if alignable_count > 0 {
                message!["fits in ", Parameter::new("memory")]
            } else {
                message!["has 1 to {MAX_LENGTH} tokens on both sides"]
            };
            return Err(Error::invalid(message![
                "there is nothing to train on: no pair ",
                condition
            ]));
        }
        report_long_pairs(long_count, job);
        if empty_count > 0 {
            job.add_notice(format!(
                "pairs with an empty side, left out of training: {empty_count}"
            ));
        }
        if sampled_count < alignable_count {
            job.add_notice(message![
                "trained on a random {sampled_count} of {alignable_count} pairs, to stay within ",
                Parameter::new("memory"),
            ]);
        }
        // Words are renumbered, so that the model does not depend on the excluded pairs.
        let mut words = Vec::new();
        let mut new_ids = vec![u32::MAX; encoded.words.word_count()];
        for id in &mut reservoir.sentences.values {
            let new_id = &mut new_ids[*id as usize];
            if *new_id == u32::MAX {
                *new_id = words.len() as u32;
                words.push(encoded.words.word(*id));
            }
            *id = *new_id;
        }
        Ok(Self { sentences: reservoir.sentences, vocabulary: Vocabulary::new(&words) })
    }

    /// Partitions the pair indices into ranges with about equal numbers of token pairs.
    pub fn partition_pairs(&self) -> Vec<Range<usize>> {
        let cumulative_costs = self.lengths(0).scan(0, |total, [source_length, target_length]| {
            *total += (source_length * target_length) as u64;
            Some(*total)
        });
        chunk_rows(&[0].into_iter().chain(cumulative_costs).collect::<Vec<_>>(), 1 << 16).collect()
    }

    pub fn pair_count(&self) -> usize {
        self.sentences.len() / 2
    }

    #[inline]
    pub fn pair(&self, index: usize) -> [&[u32]; 2] {
        [self.sentences.row(2 * index), self.sentences.row(2 * index + 1)]
    }

    /// Returns the lengths of the conditioning and of the generated sentence of each pair.
    pub fn lengths(&self, direction: usize) -> impl ExactSizeIterator<Item = [usize; 2]> + Clone {
        (0..self.pair_count())
            .map(move |index| [direction, 1 - direction].map(|side| self.pair(index)[side].len()))
    }
}
