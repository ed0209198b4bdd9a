//! A reusable buffer of tokens, and the SIMD kernels that split text into it.
//!
//! The kernels classify 64 bytes at a time into a bitmask of token bytes. Tokens start and end at
//! the mask's transitions.

use std::ops::Range;

use fearless_simd::{prelude::*, u8x64};
use unicode_segmentation::UnicodeSegmentation;

use crate::collections::{Ragged, Span};
use crate::math::simd::{Simd, dispatch, level, mask_in_bounds, match_byte, match_whitespace};

const PADDING_BYTES: usize = 64;

/// The tokens of a few records. It is a scratch buffer: fill it, read it and clear it.
#[derive(Default)]
pub struct Tokens {
    /// `text_length` bytes of text, followed by at least `PADDING_BYTES` arbitrary bytes, so that
    /// kernels can load full vectors.
    text: Vec<u8>,
    text_length: usize,
    /// One row for each record.
    pub spans: Ragged<Span>,
}

impl Tokens {
    pub fn clear(&mut self) {
        self.text_length = 0;
        self.spans.clear();
    }

    #[inline(always)]
    pub fn bytes(&self, span: Span) -> &[u8] {
        &self.padded(span)[..span.length as usize]
    }

    /// Returns the buffer that the spans index, which ends with at least 64 bytes of padding.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// Returns the token's bytes, followed by at least 64 arbitrary bytes.
    #[inline(always)]
    pub fn padded(&self, span: Span) -> &[u8] {
        &self.text[span.start as usize..]
    }

    /// Copies `bytes` into the buffer, and returns their offset.
    #[inline(always)]
    pub(super) fn append_text(&mut self, bytes: &[u8]) -> usize {
        let start = self.text_length;
        self.text_length += bytes.len();
        if self.text.len() < self.text_length + PADDING_BYTES {
            self.text.resize(self.text_length + 16 * PADDING_BYTES, 0);
        }
        self.text[start..self.text_length].copy_from_slice(bytes);
        start
    }

    pub fn push_row(&mut self, tokens: impl Iterator<Item = impl AsRef<str>>) {
        for token in tokens {
            let start = self.append_text(token.as_ref().as_bytes());
            self.spans.values.push(Span::new(start, token.as_ref().len()));
        }
        self.spans.end_row();
    }

    /// Splits `text` at ASCII whitespace, and adds the tokens as one row.
    #[inline]
    pub fn push_whitespace_split(&mut self, text: &[u8]) {
        dispatch!(level(), simd => self.split_whitespace::<_, false>(simd, text));
    }

    /// Splits `text` at ASCII whitespace, and adds one row for each line.
    pub fn push_lines(&mut self, text: &[u8]) {
        let text = text.strip_suffix(b"\n").unwrap_or(text);
        dispatch!(level(), simd => self.split_whitespace::<_, true>(simd, text));
    }

    #[inline(always)]
    fn split_whitespace<S: Simd, const ROW_PER_LINE: bool>(&mut self, simd: S, text: &[u8]) {
        let start = self.append_text(text);
        self.scan_tokens::<S, ROW_PER_LINE, false>(simd, start..self.text_length);
        self.spans.end_row();
    }

    /// Adds the UAX #29 words of `text` to the current row. The SIMD kernel handles the ASCII
    /// segments, and `unicode_segmentation` handles the segments between them.
    pub(super) fn push_words(&mut self, text: &str) {
        let bytes = text.as_bytes();
        let text_start = self.append_text(bytes);
        // A word never extends into a space, but a combining mark attaches to the spaces before it.
        // So the text can be cut before the first space of a run.
        let is_boundary = |&offset: &usize| bytes[offset] == b' ' && bytes[offset - 1] != b' ';
        let starts_ascii_segment = |&offset: &usize| {
            is_boundary(&offset) && bytes[offset..bytes.len().min(offset + 12)].is_ascii()
        };
        let mut ascii_start = 0;
        while ascii_start < bytes.len() {
            let non_ascii_offset =
                ascii_start + encoding_rs::Encoding::ascii_valid_up_to(&bytes[ascii_start..]);
            let unicode_start = if non_ascii_offset == bytes.len() {
                non_ascii_offset
            } else {
                (ascii_start + 1..non_ascii_offset).rfind(is_boundary).unwrap_or(ascii_start)
            };
            let unicode_end = (non_ascii_offset + 1..bytes.len())
                .find(starts_ascii_segment)
                .unwrap_or(bytes.len());

            let first_span = self.spans.values.len();
            let ascii_range = text_start + ascii_start..text_start + unicode_start;
            dispatch!(level(), simd => self.scan_tokens::<_, false, true>(simd, ascii_range));
            if memchr::memchr(b'_', &bytes[ascii_start..unicode_start]).is_some() {
                // A run of underscores alone is not a word.
                let candidates = self.spans.values.split_off(first_span);
                let is_word =
                    |span: &Span| self.text[span.range()].iter().any(|&byte| byte != b'_');
                self.spans.values.extend(candidates.into_iter().filter(is_word));
            }

            let words = text[unicode_start..unicode_end].unicode_word_indices();
            self.spans.values.extend(
                words.map(|(offset, word)| {
                    Span::new(text_start + unicode_start + offset, word.len())
                }),
            );
            ascii_start = unicode_end;
        }
    }

    /// Adds the tokens in `range` of the buffer. A token is an ASCII word if `ASCII_WORDS`, and
    /// otherwise a run of non-whitespace. If `ROW_PER_LINE`, each LF ends a row.
    #[inline(always)]
    fn scan_tokens<S: Simd, const ROW_PER_LINE: bool, const ASCII_WORDS: bool>(
        &mut self,
        simd: S,
        range: Range<usize>,
    ) {
        let mut carry = WordCarry::default();
        let Ragged { values: spans, offsets: row_offsets } = &mut self.spans;
        // The start of a token that continues past the current 64 bytes.
        let mut open_token_start = None;
        for offset in (range.start..=range.end).step_by(64) {
            let past_end = !mask_in_bounds(range.end, offset);
            let in_token = if ASCII_WORDS {
                let next_byte = if offset + 64 < range.end { self.text[offset + 64] } else { b' ' };
                match_word_bytes(simd, &self.text[offset..], !past_end, &mut carry, next_byte)
            } else {
                !(match_whitespace(simd, &self.text[offset..]) | past_end)
            };
            let follows_token = in_token << 1 | u64::from(open_token_start.is_some());
            let mut starts = in_token & !follows_token;
            let mut ends = follows_token & !in_token;
            let pop_offset = |mask: &mut u64| {
                let lowest_offset = offset + mask.trailing_zeros() as usize;
                *mask &= mask.wrapping_sub(1);
                lowest_offset
            };
            let mut line_feeds = if ROW_PER_LINE {
                match_byte(simd, &self.text[offset..], b'\n') & !past_end
            } else {
                0
            };
            while line_feeds != 0 {
                let through_line_feed = line_feeds ^ (line_feeds - 1);
                row_offsets.push(spans.len() + (ends & through_line_feed).count_ones() as usize);
                line_feeds &= line_feeds - 1;
            }
            if let Some(start) = open_token_start.take_if(|_| ends != 0) {
                spans.push(Span::new(start, pop_offset(&mut ends) - start));
            }
            spans.extend((0..ends.count_ones()).map(|_| {
                let start = pop_offset(&mut starts);
                Span::new(start, pop_offset(&mut ends) - start)
            }));
            if starts != 0 {
                open_token_start = Some(pop_offset(&mut starts));
            }
        }
    }
}

/// The class of the last byte of the previous block. Each field is 0 or 1.
#[derive(Default)]
struct WordCarry {
    letter: u64,
    digit: u64,
}

/// Returns the mask of the first 64 ASCII `bytes` that are in words and in `valid_mask`. `carry`
/// describes the byte before them and is updated, and `next_byte` is the byte after them.
#[inline(always)]
fn match_word_bytes<S: Simd>(
    simd: S,
    bytes: &[u8],
    valid_mask: u64,
    carry: &mut WordCarry,
    next_byte: u8,
) -> u64 {
    let block = u8x64::from_slice(simd, &bytes[..64]);
    let letters = ((block | 32) - b'a').simd_le(25).to_bitmask() & valid_mask;
    let digits = (block - b'0').simd_le(9).to_bitmask() & valid_mask;
    let match_between = |mask: u64, previous: u64, next: bool| {
        (mask << 1 | previous) & (mask >> 1 | u64::from(next) << 63)
    };
    // These join two letters or two digits: MidNumLet and Single_Quote in UAX #29.
    let joiners = match_byte(simd, bytes, b'.') | match_byte(simd, bytes, b'\'');
    let letter_joiners = (joiners | match_byte(simd, bytes, b':'))
        & match_between(letters, carry.letter, next_byte.is_ascii_alphabetic());
    let digit_joiners = (joiners | match_byte(simd, bytes, b',') | match_byte(simd, bytes, b';'))
        & match_between(digits, carry.digit, next_byte.is_ascii_digit());
    *carry = WordCarry { letter: letters >> 63, digit: digits >> 63 };
    letters | digits | letter_joiners | digit_joiners | match_byte(simd, bytes, b'_') & valid_mask
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SPACED_TEXT: &str = "([ \t\x0b\r]{1,3}|[aé\u{a0}]{1,9}|b{60,140}){0,30}";

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn words_match_unicode_segmentation(
            mixed_text in "([aZ19]{1,4}|[.:,;'_\"\n\r\t@\\[-]| {1,2}|[ab \
                ]{20}|[é\u{301}\u{93e}日’]){0,60}",
            ascii_text in "[aZ19.:,;'_ ]{0,200}",
        ) {
            for text in [mixed_text, ascii_text] {
                let mut tokens = Tokens::default();
                tokens.push_words(&text);
                let actual = tokens.spans.values.iter().map(|&span| tokens.bytes(span));
                prop_assert!(actual.eq(text.unicode_words().map(str::as_bytes)));
            }
        }

        #[test]
        fn every_simd_level_splits_at_ascii_whitespace(
            texts in prop::collection::vec(SPACED_TEXT, 1..4),
        ) {
            for (_, level) in crate::math::simd::supported_levels() {
                let mut tokens = Tokens::default();
                for text in texts.iter().map(String::as_bytes) {
                    dispatch!(level, simd => tokens.split_whitespace::<_, false>(simd, text));
                }
                for (text, row) in texts.iter().zip(tokens.spans.rows()) {
                    let actual = row.iter().map(|&span| tokens.bytes(span));
                    let parts = text.split([' ', '\t', '\x0b', '\r']);
                    let expected = parts.filter(|part| !part.is_empty()).map(str::as_bytes);
                    prop_assert!(actual.eq(expected));
                }
            }
        }
    }
}
