//! Writes the [trie layout](super::packed_trie) with array compression. Each order is sorted by
//! suffix and then by first word, in memory.

use super::encoding::{NO_EXTENSION, encode_word_list, hash_word, read_u64};
use super::header::{KenlmHeader, LayoutKind};
use super::linked_ngrams::{LinkedBlock, LinkedNgram, for_each_linked_block};
use super::packed_trie::{CodeBits, QUANTIZATION_VERSION, RowFormat};
use super::quantizer::Quantizer;
use crate::collections::sort_cancellable;
use crate::ngram::trie::Trie;
use crate::{Job, Result};

/// This value puts no limit on the number of pointer bits that move to the array.
const MAX_HIGH_BITS: u8 = 64;

/// Returns the n-grams at `depth` in file order. In the result, `first_word` is an id from
/// `file_ids`, and `suffix` is an index into `lower_ngrams`.
fn sort_ngrams(
    trie: &Trie,
    depth: usize,
    file_ids: &[u32],
    lower_ngrams: &[LinkedNgram],
    job: &Job,
) -> Result<Vec<LinkedNgram>> {
    let mut lower_indices = vec![0; trie.levels[depth.saturating_sub(1)].slot_count()];
    for (index, ngram) in (0..).zip(lower_ngrams) {
        lower_indices[ngram.slot as usize] = index;
    }
    let renumber_block = |LinkedBlock { mut ngrams, .. }| {
        for ngram in &mut ngrams {
            ngram.suffix = lower_indices[ngram.suffix as usize];
            ngram.first_word = file_ids[ngram.first_word as usize];
        }
        Ok(ngrams)
    };
    let mut ngrams = Vec::with_capacity(trie.levels[depth].ngram_count as usize);
    for_each_linked_block(trie, depth, job, renumber_block, |block_ngrams| {
        ngrams.extend(block_ngrams);
        Ok(())
    })?;
    sort_cancellable(job, &mut ngrams, |ngram| {
        u64::from(ngram.suffix) << 32 | u64::from(ngram.first_word)
    })?;
    Ok(ngrams)
}

/// Yields, for each of `row_count` rows, the index of its first extension in `higher_ngrams`, and
/// then the end of the last row's extensions.
fn iter_pointers(row_count: usize, higher_ngrams: &[LinkedNgram]) -> impl Iterator<Item = u64> {
    let mut pointer = 0;
    (0..=row_count).map(move |row| {
        while higher_ngrams.get(pointer).is_some_and(|ngram| (ngram.suffix as usize) < row) {
            pointer += 1;
        }
        pointer as u64
    })
}

/// The quantizers of one order. The back-off codes 0 and 1 are reserved for -0.0 and 0.0.
struct LevelQuantizers {
    probabilities: Quantizer,
    backoffs: Quantizer,
}

impl LevelQuantizers {
    fn fit(ngrams: &[LinkedNgram], bits: u8) -> Self {
        let probabilities = ngrams.iter().map(|ngram| ngram.log10_probability);
        let backoffs =
            ngrams.iter().map(|ngram| ngram.log10_backoff).filter(|&backoff| backoff != 0.0);
        Self {
            probabilities: Quantizer::fit(probabilities.collect(), 1 << bits),
            backoffs: Quantizer::fit(backoffs.collect(), (1 << bits) - 2),
        }
    }

    fn encode_backoff(&self, backoff: f32) -> u64 {
        match backoff.to_bits() {
            NO_EXTENSION => 0,
            0 => 1,
            _ => 2 + self.backoffs.encode(backoff),
        }
    }

    fn write_codebooks(&self, has_backoffs: bool, bytes: &mut Vec<u8>) {
        let backoffs = [-0.0, 0.0].iter().chain(&self.backoffs.centroids).filter(|_| has_backoffs);
        let centroids = self.probabilities.centroids.iter().chain(backoffs);
        bytes.extend(centroids.flat_map(|centroid| centroid.to_le_bytes()));
    }
}

/// The encoded rows of one order above the unigrams.
struct EncodedLevel {
    rows: Vec<u8>,
    /// The first row with each value of the pointers' high bits.
    high_array: Vec<u64>,
}

impl EncodedLevel {
    fn new(
        format: RowFormat,
        ngrams: &[LinkedNgram],
        higher_ngrams: &[LinkedNgram],
        quantizers: Option<&LevelQuantizers>,
        job: &Job,
    ) -> Result<Self> {
        let encode_fields = |ngram: &LinkedNgram| {
            let LinkedNgram { first_word, log10_probability, log10_backoff, .. } = *ngram;
            match quantizers {
                None => [first_word, log10_probability.to_bits(), log10_backoff.to_bits()]
                    .map(u64::from),
                Some(quantizers) => [
                    first_word.into(),
                    quantizers.encode_backoff(log10_backoff),
                    quantizers.probabilities.encode(log10_probability),
                ],
            }
        };
        let RowFormat { word_bits, first_value_bits, second_value_bits, pointer_bits, .. } = format;
        let widths = [word_bits, first_value_bits, second_value_bits, pointer_bits];
        let mut rows = vec![0; format.total_bytes];
        let mut high_array = Vec::new();
        let mut bit_offset = 0;
        for (row, pointer) in iter_pointers(ngrams.len(), higher_ngrams).enumerate() {
            if row % (1 << 16) == 0 {
                job.check_cancelled()?;
            }
            // The last row has only a pointer.
            let [word, first_value, second_value] = ngrams.get(row).map_or([0; 3], encode_fields);
            for (value, width) in [word, first_value, second_value, pointer].into_iter().zip(widths)
            {
                let offset = (bit_offset / 8) as usize;
                let shifted = (value & ((1 << width) - 1)) << (bit_offset % 8);
                let merged = read_u64(&rows, offset) | shifted;
                rows[offset..offset + 8].copy_from_slice(&merged.to_le_bytes());
                bit_offset += width;
            }
            let high_bits = (pointer >> pointer_bits) as usize;
            high_array.resize((high_bits + 1).min(format.high_array_length), row as u64);
        }
        Ok(Self { rows, high_array })
    }

    fn write(self, bytes: &mut Vec<u8>) {
        if !self.high_array.is_empty() {
            // The array has a version and the limit, then aligned entries, then padding.
            let start = bytes.len();
            bytes.extend([0, MAX_HIGH_BITS]);
            bytes.resize(start.next_multiple_of(8) + 8, 0);
            bytes.extend_from_slice(bytemuck::cast_slice(&self.high_array));
            bytes.resize(start + 8 * (self.high_array.len() + 1) + 7, 0);
        }
        bytes.extend(self.rows);
    }
}

/// Returns the array of unigrams, which ends with two rows that have only a pointer.
fn encode_unigrams(unigrams: &[LinkedNgram], bigrams: &[LinkedNgram]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (row, pointer) in iter_pointers(unigrams.len(), bigrams).chain([0]).enumerate() {
        let values = unigrams
            .get(row)
            .map_or([0.0; 2], |unigram| [unigram.log10_probability, unigram.log10_backoff]);
        bytes.extend(values.into_iter().flat_map(f32::to_le_bytes).chain(pointer.to_le_bytes()));
    }
    bytes
}

/// Returns the file for `trie`, which must have the suffix of every n-gram. If `bits` is set, the
/// values above the unigrams are quantized to that width.
pub fn write_packed_trie(trie: &Trie, bits: Option<u8>, job: &Job) -> Result<Vec<u8>> {
    let order = trie.order();
    let kind = if bits.is_some() { LayoutKind::QuantizedArrayTrie } else { LayoutKind::ArrayTrie };
    let header = KenlmHeader::new(kind, trie.sizes());
    let max_count = header.counts.iter().max().copied().unwrap_or(0) as usize;
    job.check_memory_budget(24 * trie.ngram_count() + 60 * max_count, "packing the model")?;
    job.start_stage("building", trie.ngram_count(), "n-grams");

    // `<unk>` keeps the id 0, and the other words are numbered in the order of their hashes.
    let mut hashes_and_ids: Vec<_> = trie.vocabulary.words().map(hash_word).zip(0u32..).collect();
    hashes_and_ids[1..].sort_unstable();
    let mut file_ids = vec![0; hashes_and_ids.len()];
    for (file_id, &(_, id)) in (0..).zip(&hashes_and_ids) {
        file_ids[id as usize] = file_id;
    }
    let word_list =
        encode_word_list(hashes_and_ids.iter().map(|&(_, id)| trie.vocabulary.word(id)))?;
    let mut bytes = header.to_bytes();
    let hashes = hashes_and_ids[1..].iter().map(|&(hash, _)| hash);
    let hash_section = [hashes.len() as u64].into_iter().chain(hashes).chain([0]);
    bytes.extend(hash_section.flat_map(u64::to_le_bytes));
    if let Some(bits) = bits {
        bytes.extend([QUANTIZATION_VERSION, bits, bits, 0, 0, 0, 0, 0]);
    }

    let unigrams = sort_ngrams(trie, 0, &file_ids, &[], job)?;
    let mut ngrams = sort_ngrams(trie, 1, &file_ids, &unigrams, job)?;
    let unigram_bytes = encode_unigrams(&unigrams, &ngrams);
    let code_bits = bits.map(|bits| CodeBits { probability: bits, backoff: bits });
    let mut levels = Vec::new();
    for depth in 1..order {
        let is_top = depth + 1 == order;
        let higher_ngrams = if is_top {
            Vec::new()
        } else {
            sort_ngrams(trie, depth + 1, &file_ids, &ngrams, job)?
        };
        let quantizers = bits.map(|bits| LevelQuantizers::fit(&ngrams, bits));
        if let Some(quantizers) = &quantizers {
            quantizers.write_codebooks(!is_top, &mut bytes);
        }
        let format = RowFormat::new(&header.counts, depth, code_bits, Some(MAX_HIGH_BITS));
        levels.push(EncodedLevel::new(format, &ngrams, &higher_ngrams, quantizers.as_ref(), job)?);
        ngrams = higher_ngrams;
    }
    bytes.extend(unigram_bytes);
    for level in levels {
        level.write(&mut bytes);
    }
    bytes.extend(word_list);
    Ok(bytes)
}
