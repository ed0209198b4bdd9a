//! Splits text into chunks such that tokenizing the chunks separately gives the tokens of the text.
//!
//! Each block of 64 bytes is classified with SIMD into one bit mask per character class. The chunk
//! boundaries are a bitwise formula over the masks of a block and of its neighbors.

use std::ops::Range;
use std::sync::LazyLock;

use fearless_simd::{prelude::*, u8x64};

use super::config::{Config, DelimiterBehavior, Normalizer, PreTokenizer, PrependScheme};
use super::pattern::{GPT4_PATTERN, Pattern};
use crate::math::simd::{
    decode_bit_positions, dispatch, level, mask_in_bounds, match_byte, match_whitespace,
};
use crate::runtime::chunk_ranges;
use crate::text::CharClasses;

/// A rule for chunk boundaries.
#[derive(Clone, Copy, PartialEq)]
pub enum Chunker {
    /// The chunks are exactly the matches of GPT-2's pattern:
    /// `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
    Gpt2,
    /// The chunks are words and single ASCII punctuation characters, each with the whitespace before
    /// it. With `split_ideographs`, the common Chinese characters are separate chunks too.
    Bert { split_ideographs: bool },
    /// A chunk starts at each space that does not follow whitespace.
    Spaces,
}

impl Chunker {
    /// Returns a chunker that preserves the words of `config`, if one is known.
    pub fn for_config(config: &Config) -> Option<Self> {
        use {Normalizer as N, PreTokenizer as P};
        let normalizers = config.normalizers();
        let pre_tokenizers = config.pre_tokenizers();
        let is_context_free = |step: &&N| {
            !matches!(
                step,
                N::Strip { .. } | N::Prepend { .. } | N::Replace { .. } | N::SentencePiece { .. }
            )
        };
        let depends_on_position = |step: &&P| match step {
            P::Metaspace(options) => options.prepend_scheme() == PrependScheme::First,
            _ => false,
        };
        if !normalizers.iter().all(is_context_free)
            || pre_tokenizers.iter().any(depends_on_position)
        {
            return None;
        }
        // The GPT patterns depend on whitespace, which these normalizers never add or remove.
        let preserves_whitespace =
            normalizers.iter().all(|step| matches!(step, N::NFC | N::Lowercase));
        let splits_at_spaces = match (&normalizers[..], &pre_tokenizers[..]) {
            ([], [P::ByteLevel(options)]) if options.use_regex && !options.add_prefix_space => {
                return Some(Self::Gpt2);
            }
            ([N::BertNormalizer { handle_chinese_chars, .. }], [P::BertPreTokenizer]) => {
                return Some(Self::Bert { split_ideographs: *handle_chinese_chars });
            }
            (_, [P::BertPreTokenizer | P::Whitespace | P::WhitespaceSplit, ..]) => true,
            ([], [P::Split { pattern: Pattern::String(delimiter), behavior, invert: false }]) => {
                delimiter == " " && *behavior == DelimiterBehavior::Removed
            }
            (_, [P::Metaspace(options), ..]) => options.split,
            (_, [P::ByteLevel(options)]) => options.use_regex && preserves_whitespace,
            (_, [P::Split { pattern: Pattern::Regex(pattern), behavior, .. }, ..]) => {
                preserves_whitespace
                    && *behavior == DelimiterBehavior::Isolated
                    && (pattern == GPT4_PATTERN || *pattern == GPT4_PATTERN.replace("{1,3}", ""))
            }
            _ => false,
        };
        splits_at_spaces.then_some(Self::Spaces)
    }
}

/// The bit mask of each class for one block, indexed by the constants below. `CHAR_CLASSES` computes
/// those indices, except for `TERMINATOR`.
type ClassMasks = [u64; 5];
const LETTER: usize = 0;
const NUMBER: usize = 1;
const SPACE: usize = 2;
/// The class of `TEXT_END`. Class 3 is all other characters.
const TERMINATOR: usize = 4;

static CHAR_CLASSES: LazyLock<CharClasses> =
    LazyLock::new(|| CharClasses::new(&[r"\p{L}", r"\p{N}", r"\s"]));

/// Returns whether `character` is a letter. It is a fast way to rule out the other categories.
pub fn is_letter(character: char) -> bool {
    CHAR_CLASSES.classify(character.into()) == LETTER
}

/// Returns the code point of the multibyte character that `text` starts with.
#[inline(always)]
fn decode_multibyte_char(text: &[u8]) -> u32 {
    let word = text.first_chunk().map_or(0, |&bytes| u32::from_be_bytes(bytes));
    let width = word.leading_ones().min(4);
    let word = word & u32::MAX >> width;
    let bits = word >> 24 << 18 | (word >> 4 & 0x3_f000) | (word >> 2 & 0xfc0) | (word & 0x3f);
    bits >> (24 - 6 * width)
}

/// The byte that follows each text, as a separate chunk. It never occurs in UTF-8.
pub const TEXT_END: u8 = 0xff;

/// Returns the byte ranges of the chunks of `text`.
pub fn split_into_chunks(
    chunker: Chunker,
    text: &str,
) -> impl Iterator<Item = Range<usize>> + use<> {
    let mut chunks = ChunkBuffer::default();
    chunks.push_text(text);
    chunks.find_boundaries(chunker);
    // The last chunk is `TEXT_END`.
    let boundaries = chunks.boundaries;
    (2..boundaries.len())
        .map(move |index| boundaries[index - 2] as usize..boundaries[index - 1] as usize)
}

/// A reusable buffer with a batch of texts and their chunk boundaries.
#[derive(Default)]
pub struct ChunkBuffer {
    /// Each text followed by `TEXT_END`. `find_boundaries` appends 64 zeros as padding.
    pub bytes: Vec<u8>,
    /// Offsets into `bytes`, from 0 to the end of the last `TEXT_END`.
    boundaries: Vec<u32>,
    class_masks: Vec<ClassMasks>,
    /// For each block, the mask of the bytes that start a chunk.
    start_masks: Vec<u64>,
}

impl ChunkBuffer {
    #[inline]
    pub fn push_text(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(TEXT_END);
    }

    /// Returns the boundaries of 4,096 chunks at a time. Consecutive slices share one boundary.
    pub fn boundary_batches(&self) -> impl Iterator<Item = &[u32]> {
        chunk_ranges(0..self.boundaries.len() - 1, 1 << 12)
            .map(|range| &self.boundaries[range.start..=range.end])
    }

    pub fn find_boundaries(&mut self, chunker: Chunker) {
        let length = self.bytes.len();
        self.bytes.extend_from_slice(&[0; 64]);
        self.start_masks.clear();
        self.boundaries.clear();
        dispatch!(level(), simd => {
            match chunker {
                Chunker::Gpt2 => self.mark_gpt2_starts(simd, length),
                Chunker::Bert { split_ideographs } => {
                    self.mark_bert_starts(simd, length, split_ideographs);
                }
                Chunker::Spaces => self.mark_space_starts(simd, length),
            }
            self.collect_boundaries(simd, length);
        });
        self.boundaries.push(length as u32);
    }

    /// Converts `start_masks` to offsets, and adds a boundary on each side of every `TEXT_END`.
    #[inline(always)]
    fn collect_boundaries<S: Simd>(&mut self, simd: S, length: usize) {
        let mut boundaries = std::mem::take(&mut self.boundaries);
        let mut previous_terminators = 1 << 63;
        let blocks = self.start_masks.iter().zip(self.bytes.as_chunks::<64>().0);
        for ((starts, block), block_offset) in blocks.zip((0..).step_by(64)) {
            let terminators = match_byte(simd, block, TEXT_END);
            let text_starts = shift_with_carry(terminators, &mut previous_terminators, 1);
            let mask = (starts | terminators | text_starts) & mask_in_bounds(length, block_offset);
            let offsets = (block_offset as u32..).step_by(8);
            for (mask_byte, offset) in mask.to_le_bytes().into_iter().zip(offsets) {
                let end = boundaries.len() + mask_byte.count_ones() as usize;
                boundaries.extend_from_slice(&decode_bit_positions(mask_byte, offset));
                boundaries.truncate(end);
            }
        }
        self.boundaries = boundaries;
    }

    /// Fills `class_masks`. Every byte of a multibyte character gets the class of the character.
    #[inline(always)]
    fn classify_bytes<S: Simd>(&mut self, simd: S, length: usize) {
        self.class_masks.clear();
        let char_classes = &*CHAR_CLASSES;
        let mut carries = [0; 4];
        for offset in (0..length).step_by(64) {
            let block = &self.bytes[offset..];
            let bytes = u8x64::from_slice(simd, &block[..64]);
            let terminators = match_byte(simd, block, TEXT_END);
            let mut letters = ((bytes | 0x20) - b'a').simd_lt(26).to_bitmask();
            let mut numbers = (bytes - b'0').simd_lt(10).to_bitmask();
            let mut spaces = match_whitespace(simd, block);
            let non_ascii = bytes.simd_ge(0x80).to_bitmask() & !terminators;
            if non_ascii != 0 {
                // These lead bytes start only letters: Cyrillic, most of Chinese, half of Hangul.
                let letter_leads = (bytes - 0xd0).simd_lt(2)
                    | (bytes - 0xe5).simd_lt(5)
                    | (bytes - 0xeb).simd_lt(2);
                let mut unclassified_leads =
                    bytes.simd_ge(0xc0).to_bitmask() & non_ascii & !letter_leads.to_bitmask();
                let mut leads = [letter_leads.to_bitmask(), 0, 0, 0];
                while unclassified_leads != 0 {
                    let index = unclassified_leads.trailing_zeros();
                    let code_point = decode_multibyte_char(&block[index as usize..]);
                    leads[char_classes.classify(code_point) % 4] |= 1 << index;
                    unclassified_leads &= unclassified_leads - 1;
                }
                // The carry of an addition propagates a lead byte's bit through its continuations.
                let continuations = non_ascii & bytes.simd_lt(0xc0).to_bitmask();
                for (class, mask) in
                    [(LETTER, &mut letters), (NUMBER, &mut numbers), (SPACE, &mut spaces)]
                {
                    let second_bytes = (leads[class] << 1 | carries[class]) & continuations;
                    *mask |=
                        leads[class] | continuations & !continuations.wrapping_add(second_bytes);
                    carries[class] = *mask >> 63;
                }
            }
            let unclassified = !(letters | numbers | spaces | terminators);
            self.class_masks.push([letters, numbers, spaces, unclassified, terminators]);
        }
    }

    #[inline(always)]
    fn mark_space_starts<S: Simd>(&mut self, simd: S, length: usize) {
        self.classify_bytes(simd, length);
        let mut previous_spaces = 0;
        for (masks, block) in self.class_masks.iter().zip(self.bytes.as_chunks::<64>().0) {
            let after_space = shift_with_carry(masks[SPACE], &mut previous_spaces, 1);
            self.start_masks.push(match_byte(simd, block, b' ') & !after_space);
        }
    }

    #[inline(always)]
    fn mark_bert_starts<S: Simd>(&mut self, simd: S, length: usize, split_ideographs: bool) {
        let mut previous_spaces = 0;
        let mut previous_punctuation = 0;
        let mut previous_ideographs = 0;
        for block in self.bytes.as_chunks::<64>().0.iter().take(length.div_ceil(64)) {
            let bytes = u8x64::from_slice(simd, block);
            // VT and FF are removed as control characters, so they do not separate words.
            let spaces = match_whitespace(simd, block) & !(bytes - 11).simd_lt(2).to_bitmask();
            let alphanumeric = ((bytes | 0x20) - b'a').simd_lt(26) | (bytes - b'0').simd_lt(10);
            let punctuation =
                (bytes - b'!').simd_le(b'~' - b'!').to_bitmask() & !alphanumeric.to_bitmask();
            // These are the lead bytes of U+5000 to U+9FFF, which are three bytes long.
            let ideographs =
                if split_ideographs { (bytes - 0xe5).simd_lt(5).to_bitmask() } else { 0 };
            let after_space = shift_with_carry(spaces, &mut previous_spaces, 1);
            self.start_masks.push(
                (spaces | punctuation | ideographs) & !after_space
                    | shift_with_carry(punctuation, &mut previous_punctuation, 1)
                    | shift_with_carry(ideographs, &mut previous_ideographs, 3),
            );
        }
    }

    #[inline(always)]
    fn mark_gpt2_starts<S: Simd>(&mut self, simd: S, length: usize) {
        self.classify_bytes(simd, length);
        let mut previous_masks = [0; 4];
        let mut previous_blanks = 0;
        for (block_index, (masks, block)) in
            self.class_masks.iter().zip(self.bytes.as_chunks::<64>().0).enumerate()
        {
            let run_starts = (LETTER..TERMINATOR).fold(0, |starts, class| {
                let mask = masks[class];
                starts | mask & !shift_with_carry(mask, &mut previous_masks[class], 1)
            });
            let get_separators = |masks: &ClassMasks| masks[SPACE] | masks[TERMINATOR];
            let next_separators = self.class_masks.get(block_index + 1).map_or(0, get_separators);
            // The last character of a whitespace run starts a chunk. If it is a blank (U+0020), the
            // following run belongs to that chunk.
            let last_spaces = masks[SPACE] & !(get_separators(masks) >> 1 | next_separators << 63);
            let blanks = match_byte(simd, block, b' ');
            let after_blank = shift_with_carry(blanks, &mut previous_blanks, 1);
            self.start_masks.push(run_starts & !after_blank | last_spaces);
        }
        // Correct the starts at contractions, and those within multibyte whitespace.
        for block_index in 0..self.start_masks.len() {
            let block_offset = 64 * block_index;
            let bytes = u8x64::from_slice(simd, &self.bytes[block_offset..block_offset + 64]);
            let continuations = (bytes & 0xc0).simd_eq(0x80);
            let mut candidates =
                self.start_masks[block_index] & (bytes.simd_eq(b'\'') | continuations).to_bitmask();
            while candidates != 0 {
                let offset = block_offset + candidates.trailing_zeros() as usize;
                candidates &= candidates - 1;
                match self.bytes[offset..offset + 3] {
                    [b'\'', b's' | b't' | b'm' | b'd', _] => {
                        self.move_start(offset + 1, offset + 2);
                    }
                    [b'\'', b'r' | b'v', b'e'] | [b'\'', b'l', b'l'] => {
                        self.move_start(offset + 1, offset + 3);
                    }
                    [b'\'', ..] => {}
                    // This is the last byte of a multibyte whitespace character.
                    _ => {
                        let lead = (0..offset).rfind(|&index| self.bytes[index] & 0xc0 != 0x80);
                        self.move_start(offset, lead.unwrap_or(0));
                    }
                }
            }
        }
    }

    fn move_start(&mut self, old_offset: usize, new_offset: usize) {
        self.start_masks[old_offset / 64] &= !(1 << (old_offset % 64));
        if let Some(mask) = self.start_masks.get_mut(new_offset / 64) {
            *mask |= 1 << (new_offset % 64);
        }
    }
}

/// Returns the mask of the bytes that are `distance` bytes after a byte in `mask`. `previous_mask`
/// holds the mask of the previous block, and is set to `mask`.
#[inline(always)]
fn shift_with_carry(mask: u64, previous_mask: &mut u64, distance: u32) -> u64 {
    mask << distance | std::mem::replace(previous_mask, mask) >> (64 - distance)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::subword::pattern::{GPT2_PATTERN, find_matches};

    static GPT2_REGEX: LazyLock<fancy_regex::Regex> =
        LazyLock::new(|| fancy_regex::Regex::new(GPT2_PATTERN).unwrap());

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn gpt2_chunks_are_the_matches_of_its_pattern(
            text in "[  ''srelЖ가쀀é日𝐀1٣.😀\n\u{a0}\u{3000}\\x00]{1,400}",
        ) {
            let actual: Vec<_> = split_into_chunks(Chunker::Gpt2, &text).collect();
            prop_assert_eq!(actual, find_matches(&GPT2_REGEX, &text).unwrap());
        }
    }
}
