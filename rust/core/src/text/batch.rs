//! Consecutive records that share one text buffer.

use std::borrow::Cow;
use std::ops::Range;

use super::lines::{MAX_RECORD_BYTES, describe_oversized_record, line_ranges};
use crate::runtime::prefetch_slice;
use crate::{Error, Result};

const PAGE_BYTES: usize = 4096;

#[derive(Default)]
pub struct Batch {
    text: String,
    /// The byte ranges in `text` of the tokens of records that were already tokenized.
    tokens: Vec<Range<usize>>,
    records: Vec<RecordRange>,
    /// The byte range in `text` of each record's label. Trailing unlabeled records have no entry.
    labels: Vec<Range<usize>>,
}

enum RecordRange {
    /// A range of `Batch::text`.
    Text(Range<usize>),
    /// A range of `Batch::tokens`.
    Tokens(Range<usize>),
    Skipped,
}

#[derive(Clone, Copy)]
pub enum Record<'a> {
    Text(&'a str),
    /// A record that is already tokenized. `tokens` are byte ranges of `text`.
    Tokens {
        text: &'a str,
        tokens: &'a [Range<usize>],
    },
    /// A placeholder for an invalid record under `errors="skip"`, which keeps the results aligned
    /// with the input.
    Skipped,
}

impl<'a> Record<'a> {
    /// Returns the text. Tokens are joined with spaces.
    pub fn text(&self) -> Cow<'a, str> {
        match *self {
            Self::Text(text) => text.into(),
            Self::Tokens { text, tokens } => {
                tokens.iter().map(|range| &text[range.clone()]).collect::<Vec<_>>().join(" ").into()
            }
            Self::Skipped => "".into(),
        }
    }
}

impl Batch {
    /// Creates a batch with one record for each line of `text`.
    pub(super) fn from_lines(text: String) -> Self {
        let mut records = Vec::with_capacity(text.len() / 64);
        records.extend(line_ranges(text.as_bytes()).map(RecordRange::Text));
        Self { text, records, ..Self::default() }
    }

    /// Returns the size of the text plus one for each token and record, so that empty records also
    /// count as work.
    pub fn bytes(&self) -> usize {
        self.text.len() + self.tokens.len() + self.records.len()
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    fn append_text(&mut self, text: &str) -> Range<usize> {
        self.text.push_str(text);
        self.text.len() - text.len()..self.text.len()
    }

    pub fn push_text(&mut self, text: &str) -> Result<()> {
        if text.len() > MAX_RECORD_BYTES {
            return Err(Error::invalid(describe_oversized_record()));
        }
        let range = self.append_text(text);
        self.records.push(RecordRange::Text(range));
        Ok(())
    }

    pub fn push_tokens(&mut self, tokens: &[impl AsRef<str>]) -> Result<()> {
        if tokens.iter().map(|token| token.as_ref().len()).sum::<usize>() > MAX_RECORD_BYTES {
            return Err(Error::invalid(describe_oversized_record()));
        }
        for token in tokens {
            let range = self.append_text(token.as_ref());
            self.tokens.push(range);
        }
        self.records.push(RecordRange::Tokens(self.tokens.len() - tokens.len()..self.tokens.len()));
        Ok(())
    }

    /// Sets the label of the last record. Multiple labels are separated by NUL.
    pub(super) fn set_label(&mut self, label: &str) {
        self.labels.resize(self.records.len() - 1, 0..0);
        let range = self.append_text(label);
        self.labels.push(range);
    }

    /// Returns the label of record `index`, or an empty string if it has none.
    pub fn label(&self, index: usize) -> &str {
        self.labels.get(index).map_or("", |range| &self.text[range.clone()])
    }

    pub fn push_skipped(&mut self) {
        self.records.push(RecordRange::Skipped);
    }

    pub fn records(&self) -> impl ExactSizeIterator<Item = Record<'_>> + Clone {
        (0..self.records.len()).map(|index| self.record(index))
    }

    #[inline]
    pub fn record(&self, index: usize) -> Record<'_> {
        match &self.records[index] {
            RecordRange::Text(range) => {
                // Another core wrote the text. Without a prefetch, the check that a record ends at
                // a character boundary would stall on a cache miss.
                if range.start / PAGE_BYTES != range.end / PAGE_BYTES {
                    let page_start = (range.end / PAGE_BYTES + 1) * PAGE_BYTES;
                    let next_page = self.text.as_bytes().get(page_start..page_start + PAGE_BYTES);
                    prefetch_slice(next_page.unwrap_or_default());
                }
                Record::Text(&self.text[range.clone()])
            }
            RecordRange::Tokens(range) => {
                Record::Tokens { text: &self.text, tokens: &self.tokens[range.clone()] }
            }
            RecordRange::Skipped => Record::Skipped,
        }
    }
}
