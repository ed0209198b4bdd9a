//! The trie layout. Its sections are the sorted hashes of the words, whose ranks are their ids; the
//! quantization tables, if any; an array of unigrams; and bit-packed rows for each higher order.
//!
//! A row has a word, its values, and a pointer to its first left extension in the next order. With
//! array compression (Raj and Whittaker 2003), a row has only the low bits of the pointer, and a
//! separate array has the first row with each value of the high bits. Rows are found by
//! interpolation search.

use std::hint::select_unpredictable;

use super::encoding::{NO_EXTENSION, SIGN_BIT, read_section, read_u32, read_u64};
use super::header::KenlmHeader;
use super::query::{KenlmEntry, KenlmLayout, Locator, SearchState, SearchStatus};
use super::sorted_array::SortedArray;
use crate::collections::Array;
use crate::io::ByteReader;
use crate::runtime::prefetch;
use crate::{Error, Result};

/// The first byte of the quantization section.
pub const QUANTIZATION_VERSION: u8 = 2;
/// The bytes of a unigram: a probability, a back-off weight and a 64-bit pointer.
const UNIGRAM_BYTES: usize = 16;
/// The number of rows that one search step reads.
const STEP_ROWS: u64 = 4;

fn count_bits(max_value: u64) -> u64 {
    max_value.bit_width().into()
}

/// The widths of the codes in a quantized model.
#[derive(Clone, Copy)]
pub struct CodeBits {
    pub probability: u8,
    pub backoff: u8,
}

/// The sizes of the rows of one order.
#[derive(Clone, Copy)]
pub struct RowFormat {
    pub word_bits: u64,
    /// The width of the probability, or of the back-off code if the model is quantized.
    pub first_value_bits: u64,
    /// The width of the back-off weight, or of the probability code if the model is quantized.
    pub second_value_bits: u64,
    pub pointer_bits: u64,
    row_bits: u64,
    /// The size of all rows, including padding.
    pub total_bytes: usize,
    /// The length of the array of the pointers' high bits, or 0 if there is none.
    pub high_array_length: usize,
}

impl RowFormat {
    /// Computes the format at `depth`. Up to `max_high_bits` bits of a pointer move to the array;
    /// the number that minimizes the size is chosen.
    pub fn new(
        counts: &[u64],
        depth: usize,
        code_bits: Option<CodeBits>,
        max_high_bits: Option<u8>,
    ) -> Self {
        let row_count = counts[depth] + 1;
        let has_next_order = depth + 1 < counts.len();
        let (first_value_bits, second_value_bits) = match code_bits {
            Some(bits) => {
                (u64::from(bits.backoff) * u64::from(has_next_order), bits.probability.into())
            }
            // The sign bit of a probability is implied.
            None => (31, 32 * u64::from(has_next_order)),
        };
        let max_pointer = counts.get(depth + 1).copied().unwrap_or(0);
        let full_pointer_bits = count_bits(max_pointer);
        let max_high_bits = max_high_bits.filter(|_| has_next_order);
        let compute_size_change = |high_bits: &u64| {
            64 * (max_pointer >> (full_pointer_bits - high_bits)) as i64
                - (row_count * high_bits) as i64
        };
        let high_bits = (0..=full_pointer_bits.min(max_high_bits.unwrap_or(0).into()))
            .min_by_key(compute_size_change);
        let word_bits = count_bits(counts[0]);
        let pointer_bits = full_pointer_bits - high_bits.unwrap_or(0);
        let row_bits = word_bits + first_value_bits + second_value_bits + pointer_bits;
        Self {
            word_bits,
            first_value_bits,
            second_value_bits,
            pointer_bits,
            row_bits,
            total_bytes: (row_count * row_bits).div_ceil(8) as usize + 8,
            high_array_length: max_high_bits
                .map_or(0, |_| (max_pointer >> pointer_bits) as usize + 1),
        }
    }
}

/// The `f32` values that the codes of one order represent.
#[derive(Clone)]
struct Codebooks {
    probabilities: Array<u8>,
    backoffs: Array<u8>,
}

struct PackedLevel {
    format: RowFormat,
    rows: Array<u8>,
    /// The first row with each value of the pointers' high bits.
    high_array: Option<SortedArray>,
    codebooks: Option<Codebooks>,
    next_order_count: u64,
}

impl PackedLevel {
    #[inline(always)]
    fn read_bits(&self, bit_offset: u64, width: u64) -> u64 {
        read_u64(&self.rows, (bit_offset / 8) as usize) >> (bit_offset % 8) & ((1 << width) - 1)
    }

    #[inline(always)]
    fn get_entry(&self, row: u64) -> KenlmEntry {
        let RowFormat {
            word_bits,
            first_value_bits,
            second_value_bits,
            pointer_bits,
            row_bits,
            ..
        } = self.format;
        let values_offset = row * row_bits + word_bits;
        let first_value = self.read_bits(values_offset, first_value_bits);
        let second_value = self.read_bits(values_offset + first_value_bits, second_value_bits);
        let (probability_bits, backoff_bits) = match &self.codebooks {
            Some(Codebooks { probabilities, backoffs }) => (
                read_u32(probabilities, 4 * second_value as usize),
                read_u32(backoffs, 4 * first_value as usize),
            ),
            None => (first_value as u32 | SIGN_BIT, second_value as u32),
        };
        let pointer_offset = values_offset + first_value_bits + second_value_bits;
        let mut start = self.read_bits(pointer_offset, pointer_bits);
        let mut end = self.read_bits(pointer_offset + row_bits, pointer_bits);
        if let Some(high_array) = &self.high_array {
            let rank = high_array.compute_rank(row);
            let changes_at_next_row = high_array.get(rank) == Some(row + 1);
            let next_rank =
                if changes_at_next_row { high_array.compute_rank(row + 1) } else { rank };
            start |= (rank.saturating_sub(1) as u64) << pointer_bits;
            end |= (next_rank.saturating_sub(1) as u64) << pointer_bits;
        }
        let is_top = (first_value_bits == 0) | (second_value_bits == 0);
        KenlmEntry {
            log10_probability: f32::from_bits(probability_bits),
            log10_backoff: f32::from_bits(if is_top { NO_EXTENSION } else { backoff_bits }),
            extensions: Locator { base: start, limit: end },
            is_suffix: (start < end) & (end <= self.next_order_count),
        }
    }
}

pub struct PackedTrieLayout {
    word_count: u32,
    /// The hashes of all words except `<unk>`.
    word_hashes: SortedArray,
    unigrams: Array<u8>,
    bigram_count: u64,
    /// The level at `depth` has the index `depth - 1`.
    higher_orders: Vec<PackedLevel>,
}

impl PackedTrieLayout {
    pub fn read(header: &KenlmHeader, reader: &mut ByteReader) -> Result<Self> {
        let KenlmHeader { kind, counts, .. } = header;
        let order = counts.len();
        let corrupt = || Error::corrupt_model("its sections are inconsistent");
        let hash_count = read_u64(&read_section(reader, 8)?, 0);
        let hashes = read_section(reader, 8 * counts[0] as usize)?;
        let hashes = hashes.view(0..hash_count.saturating_mul(8) as usize).ok_or_else(corrupt)?;
        let mut code_bits = None;
        let mut codebooks = vec![None; order - 1];
        if kind.is_quantized() {
            let [QUANTIZATION_VERSION, probability @ 1..=25, backoff @ 1..=25, ..] =
                *read_section(reader, 8)?
            else {
                return Err(corrupt());
            };
            for (depth, codebooks) in (1..).zip(&mut codebooks) {
                let backoff_bytes = usize::from(depth + 1 < order) * (4 << backoff);
                *codebooks = Some(Codebooks {
                    probabilities: read_section(reader, 4 << probability)?,
                    backoffs: read_section(reader, backoff_bytes)?,
                });
            }
            code_bits = Some(CodeBits { probability, backoff });
        }
        let unigrams = read_section(reader, (counts[0] as usize + 2) * UNIGRAM_BYTES)?;
        // The first array of high bits starts with a version and this limit.
        let [_, max_high_bits, ..] = reader.peek::<[u8; 4]>().unwrap_or_default();
        let max_high_bits = kind.has_compressed_pointers().then_some(max_high_bits);
        let read_level = |(depth, codebooks): (usize, _)| {
            let format = RowFormat::new(counts, depth, code_bits, max_high_bits);
            let mut high_array = None;
            if format.high_array_length > 0 {
                let padding = reader.offset().wrapping_neg() % 8;
                read_section(reader, padding + 8)?;
                let bytes = read_section(reader, 8 * format.high_array_length)?;
                high_array = Some(SortedArray::new(bytes, counts[depth] + 1));
                read_section(reader, 7 - padding)?;
            }
            let rows = read_section(reader, format.total_bytes)?;
            let next_order_count = counts.get(depth + 1).copied().unwrap_or(0);
            Ok(PackedLevel { format, rows, high_array, codebooks, next_order_count })
        };
        let higher_orders = (1..order).zip(codebooks).map(read_level).collect::<Result<_>>()?;
        Ok(Self {
            word_count: hash_count as u32 + 1,
            word_hashes: SortedArray::new(hashes, u64::MAX),
            unigrams,
            bigram_count: counts[1],
            higher_orders,
        })
    }
}

impl KenlmLayout for PackedTrieLayout {
    fn word_count(&self) -> u32 {
        self.word_count
    }

    #[inline(always)]
    fn prefetch_word(&self, hash: u64) {
        self.word_hashes.prefetch_bucket(hash);
    }

    #[inline(always)]
    fn find_word(&self, hash: u64) -> u32 {
        let rank = self.word_hashes.compute_rank(hash);
        if rank > 0 && self.word_hashes.get(rank - 1) == Some(hash) { rank as u32 } else { 0 }
    }

    #[inline(always)]
    fn prefetch_unigram(&self, word: u32) {
        prefetch(&self.unigrams, word as usize * UNIGRAM_BYTES);
        prefetch(&self.unigrams, word as usize * UNIGRAM_BYTES + 31);
    }

    #[inline(always)]
    fn get_unigram(&self, word: u32) -> KenlmEntry {
        let offset = word as usize * UNIGRAM_BYTES;
        let start = read_u64(&self.unigrams, offset + 8);
        let end = read_u64(&self.unigrams, offset + 8 + UNIGRAM_BYTES);
        KenlmEntry {
            log10_probability: f32::from_bits(read_u32(&self.unigrams, offset)),
            log10_backoff: f32::from_bits(read_u32(&self.unigrams, offset + 4)),
            extensions: Locator { base: start, limit: end },
            is_suffix: (start < end) & (end <= self.bigram_count),
        }
    }

    #[inline(always)]
    fn start_search(&self, _depth: usize, extensions: Locator, word: u32) -> SearchState {
        SearchState { position: 0, candidates: extensions, word, word_bounds: [0, self.word_count] }
    }

    /// Interpolates the position of the word. Ids are ranks of hashes, so they are uniform.
    #[inline(always)]
    fn prepare_step(&self, depth: usize, search: &mut SearchState) {
        let PackedLevel { rows, format, .. } = &self.higher_orders[depth - 1];
        let Locator { base: start, limit: end } = search.candidates;
        let [low, high] = search.word_bounds;
        let fraction = search.word.wrapping_sub(low) as f32 / high.wrapping_sub(low) as f32;
        let estimate = (fraction * (end - start) as i64 as f32) as i64 as u64;
        search.position = start
            + estimate.saturating_sub(STEP_ROWS / 2).min((end - start).saturating_sub(STEP_ROWS));
        prefetch(rows, (search.position * format.row_bits / 8) as usize);
        prefetch(rows, ((search.position + STEP_ROWS + 1) * format.row_bits / 8) as usize);
    }

    #[inline(always)]
    fn prefetch_nearby_rows(&self, depth: usize, search: &SearchState) {
        let PackedLevel { rows, format, .. } = &self.higher_orders[depth - 1];
        if search.candidates.limit - search.candidates.base > 8 * STEP_ROWS {
            let offset = ((search.position * format.row_bits / 8) as usize).wrapping_sub(3 * 64);
            (0..8).for_each(|cache_line| prefetch(rows, offset.wrapping_add(64 * cache_line)));
        }
    }

    #[inline(always)]
    fn run_step(&self, depth: usize, search: &mut SearchState) -> SearchStatus {
        let level = &self.higher_orders[depth - 1];
        let SearchState { position, candidates, word: target, word_bounds } = search;
        let Locator { base: start, limit: end } = *candidates;
        let mut words = [0; STEP_ROWS as usize];
        let mut smaller_count = 0;
        let mut is_found = false;
        for (row, word) in (*position..).zip(&mut words) {
            let bit_offset = row.min(end - 1) * level.format.row_bits;
            *word = level.read_bits(bit_offset, level.format.word_bits) as u32;
            smaller_count += u64::from(*word < *target);
            is_found |= *word == *target;
        }
        let [first_word, .., last_word] = words;
        let is_after = smaller_count == STEP_ROWS;
        *candidates = Locator {
            base: select_unpredictable(is_after, *position + STEP_ROWS, start),
            limit: select_unpredictable(is_after, end, *position),
        };
        word_bounds[1 - usize::from(is_after)] =
            select_unpredictable(is_after, last_word.wrapping_add(1), first_word);
        *position += smaller_count;
        // The search continues only if the target is outside the rows that were read.
        let is_outside = smaller_count % STEP_ROWS == 0;
        let is_pending = !is_found & is_outside & (candidates.base < candidates.limit);
        SearchStatus { is_found, is_pending }
    }

    #[inline(always)]
    fn get_entry(&self, depth: usize, search: &SearchState) -> KenlmEntry {
        self.higher_orders[depth - 1].get_entry(search.position)
    }
}
