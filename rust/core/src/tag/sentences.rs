//! A batch of sentences in one byte buffer.
//!
//! A sentence is a range of tokens, and a token is a range of fields. The fields are the input
//! columns that the model reads, or the token's precomputed features.

use std::borrow::Cow;
use std::ops::Range;

use super::columns::ColumnLayout;
use crate::collections::Span;
use crate::preprocessor::Preprocessor;
use crate::text::{MAX_RECORD_BYTES, Record, Tokens};
use crate::{Error, Result};

/// A source of sentences. It is only advanced on the calling thread.
pub type SentenceBatches<'a> = &'a mut dyn Iterator<Item = Result<SentenceBatch>>;

/// A batch ends with the sentence that brings it to this many tokens.
const BATCH_TOKEN_COUNT: usize = 4096;
/// The number of bytes after the text, which lets short fields use fixed-width loads and stores.
const PADDING: usize = 16;

#[derive(Clone)]
pub struct SentenceBatch {
    text: Vec<u8>,
    pub(super) fields: Vec<Span>,
    /// The numeric values of a prefix of `fields`. The remaining fields have the value 1.
    pub(super) field_values: Vec<f32>,
    /// The index of each token's first field, followed by the number of fields.
    pub(super) token_offsets: Vec<u32>,
    /// The index of each sentence's first token, followed by the number of tokens.
    pub(super) sentence_offsets: Vec<usize>,
    /// The gold tag of each token. Empty for untagged input.
    pub(super) tags: Vec<Span>,
    /// The output text without the predicted tags. Empty unless the input is written back.
    pub(super) output_template: String,
    /// The byte offset in `output_template` at which each token's tag is inserted.
    pub(super) tag_slots: Vec<usize>,
    /// The layout that a model should store instead of the user's, if the file's format named the
    /// columns.
    pub(super) named_layout: Option<ColumnLayout>,
}

impl Default for SentenceBatch {
    fn default() -> Self {
        Self {
            text: vec![0; PADDING],
            fields: Vec::new(),
            field_values: Vec::new(),
            token_offsets: vec![0],
            sentence_offsets: vec![0],
            tags: Vec::new(),
            output_template: String::new(),
            tag_slots: Vec::new(),
            named_layout: None,
        }
    }
}

impl SentenceBatch {
    /// Reserves memory for `token_count` tokens of one field, or with `None` for a full batch.
    pub fn with_capacity(token_count: Option<usize>) -> Self {
        let token_count = token_count.unwrap_or(BATCH_TOKEN_COUNT + BATCH_TOKEN_COUNT / 16);
        let mut batch = Self::default();
        batch.text.reserve(8 * token_count);
        batch.fields.reserve(token_count);
        batch.token_offsets.reserve(token_count);
        batch
    }

    pub fn token_count(&self) -> usize {
        self.token_offsets.len() - 1
    }

    /// Returns the range of token indices of each sentence.
    pub fn sentence_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.sentence_offsets.array_windows().map(|&[start, end]| start..end)
    }

    pub fn is_full(&self) -> bool {
        self.token_count() >= BATCH_TOKEN_COUNT
            || self.sentence_offsets.len() > 16 * BATCH_TOKEN_COUNT
            || self.output_template.len() > 1 << 24
    }

    pub fn is_empty(&self) -> bool {
        self.sentence_offsets.len() == 1 && self.output_template.is_empty()
    }

    /// Returns whether tokens were added after the last [`Self::end_sentence`].
    pub(super) fn has_open_sentence(&self) -> bool {
        self.sentence_offsets.last() < Some(&self.token_count())
    }

    #[inline]
    fn append_text(&mut self, bytes: &[u8]) -> Span {
        let start = self.text.len() - PADDING;
        if bytes.len() <= PADDING {
            // Overlapping fixed-width copies are faster than one variable-length copy.
            self.text.extend_from_slice(&[0; PADDING]);
            let output = &mut self.text[start..start + bytes.len()];
            if let (Some(&head), Some(&tail)) = (bytes.first_chunk::<8>(), bytes.last_chunk::<8>())
            {
                output[..8].copy_from_slice(&head);
                output[bytes.len() - 8..].copy_from_slice(&tail);
            } else if let (Some(&head), Some(&tail)) =
                (bytes.first_chunk::<4>(), bytes.last_chunk::<4>())
            {
                output[..4].copy_from_slice(&head);
                output[bytes.len() - 4..].copy_from_slice(&tail);
            } else if let Some(last) = bytes.len().checked_sub(1) {
                (output[0], output[last / 2], output[last]) =
                    (bytes[0], bytes[last / 2], bytes[last]);
            }
            self.text.truncate(start + bytes.len() + PADDING);
        } else {
            self.text.truncate(start);
            self.text.extend_from_slice(bytes);
            self.text.extend_from_slice(&[0; PADDING]);
        }
        Span::new(start, bytes.len())
    }

    #[inline]
    pub fn push_field(&mut self, bytes: &[u8]) {
        let span = self.append_text(bytes);
        self.fields.push(span);
    }

    /// Sets the numeric value of the last field.
    pub fn set_field_value(&mut self, value: f32) {
        if value.to_bits() != 1f32.to_bits() {
            self.field_values.resize(self.fields.len() - 1, 1.0);
            self.field_values.push(value);
        }
    }

    pub fn push_tag(&mut self, tag: &str) {
        let span = self.append_text(tag.as_bytes());
        self.tags.push(span);
    }

    #[inline]
    pub fn end_token(&mut self) {
        self.token_offsets.push(self.fields.len() as u32);
    }

    pub fn end_sentence(&mut self) -> Result<()> {
        self.sentence_offsets.push(self.token_count());
        if self.text.len().max(self.fields.len()) > MAX_RECORD_BYTES {
            return Err(Error::invalid("a sentence is longer than the limit of 1 GiB; split it"));
        }
        Ok(())
    }

    /// Tokenizes `record` and appends its tokens. `tokens` is a reusable buffer. Except with a
    /// subword tokenizer, lowercasing is deferred to [`Self::normalize_case`].
    pub fn push_words(
        &mut self,
        record: &Record,
        preprocessor: &Preprocessor,
        tokens: &mut Tokens,
    ) -> Result<()> {
        let mut tokenizer = preprocessor.clone();
        tokenizer.lowercase &= tokenizer.subword.is_some();
        tokens.clear();
        tokenizer.split(record, tokens)?;
        for &span in &tokens.spans.values {
            self.push_field(tokens.bytes(span));
            self.end_token();
        }
        Ok(())
    }

    /// Returns the batch with each token's first field lowercased, if `preprocessor` lowercases.
    pub(super) fn normalize_case(&self, preprocessor: &Preprocessor) -> Cow<'_, Self> {
        if !preprocessor.lowercase {
            return Cow::Borrowed(self);
        }
        let mut normalized = self.clone();
        for token in 0..self.token_count() {
            let word = String::from_utf8_lossy(self.word(token));
            normalized.fields[self.token_offsets[token] as usize] =
                normalized.append_text(preprocessor.normalize_token(&word).as_bytes());
        }
        Cow::Owned(normalized)
    }

    /// Returns the buffer that the spans refer to, including [`PADDING`] trailing bytes.
    pub(super) fn padded_text(&self) -> &[u8] {
        &self.text
    }

    #[inline]
    pub(super) fn bytes(&self, span: Span) -> &[u8] {
        &self.text[span.start as usize..][..span.length as usize]
    }

    #[inline]
    pub(super) fn token_fields(&self, token: usize) -> &[Span] {
        &self.fields[self.token_offsets[token] as usize..self.token_offsets[token + 1] as usize]
    }

    /// Returns the first field of `token`, or an empty slice if it has no fields.
    #[inline]
    pub(super) fn word(&self, token: usize) -> &[u8] {
        self.token_fields(token).first().map_or(&[], |&span| self.bytes(span))
    }

    /// Fails unless the tokens have `expected` fields each.
    pub(super) fn check_column_count(&self, expected: usize) -> Result<()> {
        if self.fields.len() == expected * self.token_count() {
            return Ok(());
        }
        let actual = self.fields.len() / self.token_count().max(1);
        Err(Error::invalid(format!(
            "the model reads {expected} columns of each token, but the input has {actual}"
        )))
    }
}
