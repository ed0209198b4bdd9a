//! Converts text to a trie of counts by sorting.
//!
//! Each position of the corpus gets a key: its next `order` word ids, packed into as few 128-bit
//! limbs as they need. The sorted keys list the n-grams of every order depth first, which is the
//! order in which the trie is written. If the keys do not fit in the memory budget, the corpus is
//! counted one segment at a time, and the tries of the segments are merged.

use std::cmp::Reverse;
use std::ops::Range;

use serde::Deserialize;

use crate::collections::{Array, ArrayWriter, Ragged, Vocabulary, sort_bucket};
use crate::ngram::trie::{Trie, TrieBuilder, merge_tries};
use crate::ngram::vocabulary::{
    END, MARKERS, START, UNKNOWN, build_vocabulary, is_marker, map_to_ids,
};
use crate::preprocessor::Preprocessor;
use crate::runtime::{chunk_ranges, for_each_ordered, map_ordered};
use crate::text::{EncodedCorpus, Source, encode_records};
use crate::{Job, Parameter, Result, message};

/// The cells in a row of the top order: a key and a 64-bit count.
pub const COUNTS_TOP_STRIDE: usize = 3;
/// Keys are partitioned by this many of their high bits before they are sorted.
const BUCKET_BITS: u32 = 11;
/// The bytes of keys that one task makes. The allocator gives this size a mapping of its own.
const TASK_KEY_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
pub struct CountOptions {
    pub order: usize,
    /// Less frequent words are counted as `<unk>`.
    pub min_count: u64,
    /// The maximum number of words, not including the markers.
    pub vocab_size: Option<usize>,
    /// The words to keep, whether or not they occur.
    pub vocabulary: Option<Vec<String>>,
    /// Whether these counts will be merged with those of other shards.
    #[serde(default)]
    pub is_shard: bool,
}

pub fn count_ngrams(
    source: &mut dyn Source,
    preprocessor: &Preprocessor,
    options: &CountOptions,
    job: &Job,
) -> Result<Trie> {
    let mut corpus_ids = ArrayWriter::new(job, job.memory_budget() / 10);
    let encoded = encode_records(
        source,
        |record, tokens| preprocessor.split(record, tokens),
        [START, END].map(|marker| MARKERS[marker as usize].as_bytes()),
        options.is_shard,
        job,
        |batch| corpus_ids.extend(batch),
    )?;
    let vocabulary = choose_vocabulary(&encoded, preprocessor, options, job)?;
    let corpus_ids = corpus_ids.finish()?;
    let words = (0..encoded.words.word_count() as u32).map(|id| encoded.words.word(id));
    let vocabulary_ids = map_to_ids(words, &vocabulary);
    add_vocabulary_notices(&encoded, &vocabulary_ids, job);
    drop(encoded);

    let id_bits = (vocabulary.word_count() - 1).bit_width();
    let order = options.order;
    let counter = NgramCounter { corpus_ids, vocabulary_ids, vocabulary, order, id_bits, job };
    match order.div_ceil(counter.words_per_limb()) {
        1 => counter.count_corpus::<1>(),
        2 => counter.count_corpus::<2>(),
        3 | 4 => counter.count_corpus::<4>(),
        5..=8 => counter.count_corpus::<8>(),
        _ => counter.count_corpus::<16>(),
    }
}

fn choose_vocabulary(
    encoded: &EncodedCorpus,
    preprocessor: &Preprocessor,
    options: &CountOptions,
    job: &Job,
) -> Result<Vocabulary> {
    if let Some(words) = &options.vocabulary {
        let normalize_case = |word: &String| {
            if preprocessor.lowercase && preprocessor.subword.is_none() {
                word.to_lowercase()
            } else {
                word.clone()
            }
        };
        let words: Vec<_> = words.iter().map(normalize_case).collect();
        return build_vocabulary(words.iter().map(String::as_bytes), job);
    }
    let mut candidates: Vec<_> = (0..)
        .zip(&encoded.counts)
        .map(|(id, &count)| (Reverse(count), encoded.words.word(id)))
        .filter(|(Reverse(count), word)| *count >= options.min_count && !is_marker(word))
        .collect();
    if let Some(size) = options.vocab_size.filter(|&size| size < candidates.len()) {
        candidates.select_nth_unstable(size);
        candidates.truncate(size);
    }
    build_vocabulary(candidates.into_iter().map(|(_, word)| word), job)
}

/// Reports a vocabulary that is too large for the memory budget, and words that became `<unk>`.
fn add_vocabulary_notices(encoded: &EncodedCorpus, vocabulary_ids: &[u32], job: &Job) {
    let EncodedCorpus { words, counts } = encoded;
    if words.memory_bytes() > job.memory_budget() / 4 {
        let megabytes = (4 * words.memory_bytes()).div_ceil(1 << 20);
        job.add_notice(message![
            Parameter::new("memory"),
            " may be exceeded: this text's vocabulary needs about {megabytes} MB"
        ]);
    }
    let is_replaced =
        |&id: &usize| vocabulary_ids[id] == UNKNOWN && !is_marker(words.word(id as u32));
    let (type_count, token_count) = (0..counts.len())
        .filter(is_replaced)
        .fold((0, 0), |(type_count, token_count), id| (type_count + 1, token_count + counts[id]));
    if type_count > 0 {
        job.add_notice(format!(
            "tokens outside the vocabulary, counted as <unk>: {token_count} ({type_count} distinct)"
        ));
    }
}

/// The location of one word id within a key.
#[derive(Clone, Copy)]
struct KeyField {
    limb: usize,
    shift: u32,
}

/// The last distinct key that was added to the trie.
struct PreviousKey<const LIMBS: usize> {
    key: [u128; LIMBS],
    /// The number of its words, which is less than the order if it contains `</s>`.
    length: usize,
}

/// The counts of one or more segments. Tries of the same `tier` are merged into the next tier.
struct PartialCounts {
    tier: u32,
    trie: Trie,
}

fn merge_partial_counts(parts: &[PartialCounts], job: &Job) -> Result<Trie> {
    let tries: Vec<_> = parts.iter().map(|part| &part.trie).collect();
    merge_tries(&tries, COUNTS_TOP_STRIDE, job)
}

struct NgramCounter<'a> {
    /// The corpus, in the provisional ids that it was read with.
    corpus_ids: Array<u32>,
    /// The id in `vocabulary` of each provisional id.
    vocabulary_ids: Vec<u32>,
    vocabulary: Vocabulary,
    order: usize,
    /// The width of an id in a key.
    id_bits: u32,
    job: &'a Job,
}

impl NgramCounter<'_> {
    fn words_per_limb(&self) -> usize {
        (u128::BITS / self.id_bits) as usize
    }

    fn count_corpus<const LIMBS: usize>(self) -> Result<Trie> {
        let job = self.job;
        let token_count = self.corpus_ids.len();
        let memory = job.memory_budget();
        let resident_bytes =
            self.corpus_ids.resident_bytes() + 2 * self.vocabulary.resident_bytes();
        // A bucket is copied to be sorted, and on repetitive text one bucket holds most keys.
        let key_budget = memory.saturating_sub(resident_bytes) / 9 * 4;
        let segment_count = (token_count * 16 * LIMBS).div_ceil(key_budget.max(memory / 8));
        let max_trie_bytes = token_count * 20 * (self.order - 1);
        let on_disk = segment_count > 1 || max_trie_bytes > memory / 3;

        // Tiered merging keeps few files open and merges each n-gram few times.
        let fan_in = (64 / self.order).clamp(2, 12);
        let mut parts: Vec<PartialCounts> = Vec::new();
        for segment in chunk_ranges(0..token_count, token_count.div_ceil(segment_count)) {
            let trie = self.count_segment::<LIMBS>(segment, on_disk)?;
            parts.push(PartialCounts { tier: 0, trie });
            while let Some(first) = parts
                .len()
                .checked_sub(fan_in)
                .filter(|&first| parts[first].tier == parts[parts.len() - 1].tier)
            {
                let group = parts.split_off(first);
                let trie = merge_partial_counts(&group, job)?;
                parts.push(PartialCounts { tier: group[0].tier + 1, trie });
            }
        }
        // The corpus is released before the final merge.
        drop(self);
        match &parts[..] {
            [part] => Ok(part.trie.clone()),
            parts => merge_partial_counts(parts, job),
        }
    }

    fn count_segment<const LIMBS: usize>(
        &self,
        segment: Range<usize>,
        on_disk: bool,
    ) -> Result<Trie> {
        let job = self.job;
        job.start_stage("counting", segment.len(), "tokens");
        let get_bucket = |key: &[u128; LIMBS]| (key[0] >> (u128::BITS - BUCKET_BITS)) as usize;
        let tasks = chunk_ranges(segment, TASK_KEY_BYTES / (16 * LIMBS));
        let bucketed_keys = map_ordered(job, tasks, |positions| {
            Ok(Ragged::group(&self.make_keys::<LIMBS>(positions)?, 1 << BUCKET_BITS, get_bucket))
        })?;
        let mut builder =
            TrieBuilder::new(&self.vocabulary, self.order, COUNTS_TOP_STRIDE, on_disk, job);
        let mut previous = None;
        let fields = self.compute_key_fields();
        for_each_ordered(
            job,
            (0..1 << BUCKET_BITS).map(Ok),
            |bucket| sort_bucket(job, &bucketed_keys, bucket, |key| *key),
            |keys| {
                for keys in keys.chunks(1 << 18) {
                    self.add_sorted_keys(keys, &fields, &mut previous, &mut builder)?;
                    job.advance(keys.len());
                    job.check_cancelled()?;
                }
                Ok(())
            },
        )?;
        builder.finish()
    }

    /// Returns the location of each word of a key.
    fn compute_key_fields(&self) -> Vec<KeyField> {
        let make_field = |index: usize| KeyField {
            limb: index / self.words_per_limb(),
            shift: u128::BITS - self.id_bits * (1 + index % self.words_per_limb()) as u32,
        };
        (0..self.order).map(make_field).collect()
    }

    /// Returns the keys of `positions`, in reverse order. Words fill a key from its most
    /// significant bits, and the bits after `</s>` are zero.
    fn make_keys<const LIMBS: usize>(&self, positions: Range<usize>) -> Result<Vec<[u128; LIMBS]>> {
        let read_end = self.corpus_ids.len().min(positions.end + self.order - 1);
        let ids = self.corpus_ids.read(positions.start..read_end)?;
        let id_mask = (1u128 << self.id_bits) - 1;
        let first_shift = u128::BITS - self.id_bits;
        let last_shift = u128::BITS - self.id_bits * self.words_per_limb() as u32;
        let mut limb_masks = [0u128; LIMBS];
        for KeyField { limb, shift } in self.compute_key_fields() {
            limb_masks[limb] |= id_mask << shift;
        }
        // Each key is the key of the next position with one word shifted in.
        let mut key = [0u128; LIMBS];
        let mut keys = ids.iter().rev().map(|&id| {
            let word = self.vocabulary_ids[id as usize];
            let mut carry = u128::from(word);
            for (limb, mask) in key.iter_mut().zip(limb_masks) {
                let later_words = if word == END { 0 } else { *limb };
                *limb = (carry << first_shift | later_words >> self.id_bits) & mask;
                carry = later_words >> last_shift & id_mask;
            }
            key
        });
        keys.by_ref().take(ids.len() - positions.len()).for_each(drop);
        Ok(keys.collect())
    }

    /// Counts every prefix of each of `keys`. `previous` carries the state between calls.
    fn add_sorted_keys<const LIMBS: usize>(
        &self,
        keys: &[[u128; LIMBS]],
        fields: &[KeyField],
        previous: &mut Option<PreviousKey<LIMBS>>,
        builder: &mut TrieBuilder,
    ) -> Result<()> {
        let id_mask = (1 << self.id_bits) - 1;
        // This table replaces a division in the loop.
        let words_in_bits: [u8; 129] =
            std::array::from_fn(|bits| (bits as u32 / self.id_bits) as u8);
        for key in keys {
            let common_length = match previous {
                None => 0,
                Some(PreviousKey { key: previous_key, length }) => {
                    let Some(limb) = (0..LIMBS).find(|&limb| key[limb] != previous_key[limb])
                    else {
                        builder.add_to_prefixes(*length, 1);
                        continue;
                    };
                    let common_bits = (key[limb] ^ previous_key[limb]).leading_zeros() as usize;
                    limb * words_in_bits[128] as usize + words_in_bits[common_bits] as usize
                }
            };
            builder.add_to_prefixes(common_length, 1);
            let mut length = common_length;
            for &KeyField { limb, shift } in &fields[common_length..] {
                let word = (key[limb] >> shift) as u32 & id_mask;
                builder.push(length, word, 1)?;
                length += 1;
                if word == END {
                    break;
                }
            }
            *previous = Some(PreviousKey { key: *key, length });
        }
        Ok(())
    }
}
