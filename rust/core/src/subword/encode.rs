//! The public methods that encode texts and sources. They use the chunk cache where it applies and
//! the general path elsewhere, and then truncate the ids and add the template's special tokens.

use super::cache::CachedEncoder;
use super::encoder::EncodeOptions;
use super::models::ModelScratch;
use super::template::compute_text_capacity;
use super::token::Token;
use super::tokenizer::{EncodeWorkspace, Tokenizer};
use super::traced::TracedStr;
use crate::collections::Ragged;
use crate::text::{Batch, Record, Source, process_batches};
use crate::{Job, Result};

const BATCH_BYTES: usize = 64 << 10;

impl Tokenizer {
    /// Calls `callback` with the ids of `text`, and returns its result.
    #[inline]
    pub fn encode<R>(
        &self,
        text: &str,
        options: &EncodeOptions,
        callback: impl FnOnce(&[u32]) -> R,
    ) -> Result<R> {
        self.with_workspace(
            text.len(),
            None,
            |EncodeWorkspace { cached_encoder, scratch, rows }| {
                rows.clear();
                let records = std::iter::once(Record::Text(text));
                self.encode_records(records, options, cached_encoder, scratch, rows)?;
                Ok(callback(&rows.values))
            },
        )
    }

    /// Encodes `source` on the threads of `job`, and passes the batches to `sink` in order.
    ///
    /// A record that is a list of tokens is joined with spaces. A skipped record gets an empty row.
    pub fn encode_source(
        &self,
        source: &mut dyn Source,
        options: &EncodeOptions,
        job: &Job,
        sink: &mut dyn FnMut(Ragged<u32>) -> Result<()>,
    ) -> Result<()> {
        let encode_batch = |batch: &Batch| {
            let mut rows =
                Ragged { values: Vec::with_capacity(batch.bytes() / 2), ..Ragged::default() };
            self.with_workspace(batch.bytes(), Some(job), |workspace| {
                let EncodeWorkspace { cached_encoder, scratch, .. } = workspace;
                self.encode_records(batch.records(), options, cached_encoder, scratch, &mut rows)?;
                Ok(rows)
            })
        };
        process_batches(source, BATCH_BYTES, job, encode_batch, sink)
    }

    /// Returns the tokens of `text`, each followed by a space. As in `SentencePiece`'s method of this
    /// name, an unknown token appears as the normalized text that it covers.
    pub fn encode_as_pieces(&self, text: &str) -> Result<String> {
        let mut line = String::with_capacity(2 * text.len());
        let emit = |word: TracedStr, tokens: &[Token]| {
            for token in tokens {
                let covered_text = word.text.get(token.range()).filter(|_| self.is_added(token.id));
                line.push_str(covered_text.unwrap_or(self.token(token.id)));
                line.push(' ');
            }
        };
        self.with_workspace(text.len(), None, |EncodeWorkspace { scratch, .. }| {
            scratch.dropout = None;
            self.encoder.encode_traced(TracedStr::untraced(text), false, scratch, emit)
        })?;
        Ok(line)
    }

    /// Appends a row to `rows` for each of `records`.
    #[inline]
    fn encode_records<'a>(
        &self,
        records: impl Iterator<Item = Record<'a>> + Clone,
        options: &EncodeOptions,
        cached_encoder: &mut CachedEncoder,
        scratch: &mut ModelScratch,
        rows: &mut Ragged<u32>,
    ) -> Result<()> {
        let (prefix_ids, suffix_ids) = if options.add_special_tokens {
            (&self.template.prefix_ids[..], &self.template.suffix_ids[..])
        } else {
            Default::default()
        };
        let is_skipped = |record: &Record| matches!(record, Record::Skipped);
        let texts =
            records.clone().filter(|record| !is_skipped(record)).map(|record| record.text());
        scratch.dropout = None;
        let mut batch = cached_encoder.encode_batch(&self.encoder, texts, options, scratch)?;
        for record in records {
            if !is_skipped(&record) {
                let ids = &mut rows.values;
                ids.extend(prefix_ids.iter().copied());
                let start = ids.len();
                let is_cached = match &mut batch {
                    Some(batch) => batch.append_next_record(scratch, ids)?,
                    None => false,
                };
                if !is_cached {
                    ids.truncate(start);
                    let text = record.text();
                    scratch.dropout = options.make_dropout(&text);
                    self.encoder.append_ids(&text, options.parse_special, scratch, ids)?;
                }
                if let Some(max_length) = options.max_length {
                    let special_count = prefix_ids.len() + suffix_ids.len();
                    let capacity = compute_text_capacity(max_length, special_count)?;
                    ids.truncate(start.saturating_add(capacity));
                }
                ids.extend(suffix_ids.iter().copied());
            }
            rows.end_row();
        }
        Ok(())
    }
}
