//! n-gram counts as a model: a trie whose two value cells are one 64-bit count.

use std::cmp::Reverse;

use super::counter::{COUNTS_TOP_STRIDE, CountOptions, count_ngrams};
use crate::collections::{Ragged, Vocabulary};
use crate::io::ModelArchive;
use crate::ngram::trie::{MISSING, Trie, for_each_ngram_block, merge_tries};
use crate::ngram::vocabulary::{START, UNKNOWN, encode_sentences};
use crate::preprocessor::Preprocessor;
use crate::text::{Batch, Record, Source, Tokens, process_batches};
use crate::{Error, Job, Parameter, Result, message};

#[derive(Clone)]
pub struct NgramCounts {
    pub(in crate::ngram) trie: Trie,
    pub preprocessor: Preprocessor,
}

/// The statistics of the n-grams that have one particular count in the training corpus.
#[derive(Clone, Copy, Default)]
pub struct HeldOutRow {
    pub ngram_count: u64,
    /// Their total number of occurrences in the held-out corpus.
    pub held_out_count: u64,
}

impl NgramCounts {
    pub const KIND: &str = "ngram-counts";

    pub fn train(
        source: &mut dyn Source,
        preprocessor: Preprocessor,
        options: &CountOptions,
        job: &Job,
    ) -> Result<Self> {
        Ok(Self { trie: count_ngrams(source, &preprocessor, options, job)?, preprocessor })
    }

    pub fn merge(parts: &[&Self], job: &Job) -> Result<Self> {
        let first = parts.first().ok_or_else(|| Error::invalid("there are no counts to merge"))?;
        if parts.iter().any(|part| {
            part.trie.order() != first.trie.order() || part.preprocessor != first.preprocessor
        }) {
            return Err(Error::invalid(message![
                "counts merge only if they were made with the same ",
                Parameter::new("order"),
                ", ",
                Parameter::new("tokenizer"),
                " and ",
                Parameter::new("lowercase")
            ]));
        }
        let tries: Vec<_> = parts.iter().map(|part| &part.trie).collect();
        let trie = merge_tries(&tries, COUNTS_TOP_STRIDE, job)?;
        Ok(Self { trie, preprocessor: first.preprocessor.clone() })
    }

    pub fn vocabulary(&self) -> &Vocabulary {
        &self.trie.vocabulary
    }

    /// Returns the number of distinct n-grams of each order.
    pub fn sizes(&self) -> Vec<u64> {
        self.trie.sizes()
    }

    fn check_order(&self, order: usize) -> Result<()> {
        if (1..=self.trie.order()).contains(&order) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "these counts hold n-grams of 1 to {} words, not {order}",
            self.trie.order()
        )))
    }

    /// Returns the count in `slot` of `order`, or 0 if `slot` is `MISSING`.
    fn get_slot_count(&self, order: usize, slot: u32) -> u64 {
        let rows = self.trie.rows(order - 1);
        u64::from(rows.cell(slot, 1)) | u64::from(rows.cell(slot, 2)) << 32
    }

    /// Returns the count of the tokens of `ngram`. Markers are treated as ordinary words.
    pub fn get_count(&self, ngram: &Record) -> Result<u64> {
        let mut tokens = Tokens::default();
        self.preprocessor.split(ngram, &mut tokens)?;
        let mut ids = Vec::new();
        self.trie.vocabulary.lookup(tokens.text(), &tokens.spans.values, MISSING, &mut ids);
        self.check_order(ids.len())?;
        if ids.contains(&MISSING) {
            return Ok(0);
        }
        Ok(self.get_slot_count(ids.len(), self.trie.find_slot(&ids)))
    }

    /// Returns the ids and the count of the `k` most frequent n-grams of `order`. Ties are ordered
    /// by the bytes of their words.
    pub fn find_most_common(
        &self,
        order: usize,
        k: usize,
        job: &Job,
    ) -> Result<Vec<(Vec<u32>, u64)>> {
        self.check_order(order)?;
        let get_words =
            |ids: &[u32]| ids.iter().map(|&id| self.trie.vocabulary.word(id)).collect::<Vec<_>>();
        let keep_top_k = |candidates: &mut Vec<(Vec<u32>, u64)>| {
            candidates.sort_by_cached_key(|(ids, count)| (Reverse(*count), get_words(ids)));
            candidates.truncate(k);
        };
        let mut candidates = Vec::new();
        let mut min_count = 1;
        for_each_ngram_block(&self.trie, order, job, Ok, |block| {
            let frequent =
                block.ngrams().zip(&block.entries).filter(|(_, entry)| entry.value >= min_count);
            candidates.extend(frequent.map(|(ids, entry)| (ids.to_vec(), entry.value)));
            if candidates.len() > k.saturating_mul(2) {
                keep_top_k(&mut candidates);
                min_count = candidates.last().map_or(u64::MAX, |&(_, count)| count);
            }
            Ok(())
        })?;
        keep_top_k(&mut candidates);
        Ok(candidates)
    }

    /// Returns one row for each training count from 0 to `max_count` (Church and Gale 1991). The
    /// `ngram_count` of row 0 is left at 0. The unigram `<s>` is not an event, and held-out words
    /// outside the vocabulary are `<unk>`.
    pub fn compute_held_out_table(
        &self,
        source: &mut dyn Source,
        order: usize,
        max_count: usize,
        job: &Job,
    ) -> Result<Vec<HeldOutRow>> {
        self.check_order(order)?;
        let mut table = vec![HeldOutRow::default(); max_count + 1];
        for_each_ngram_block(&self.trie, order, job, Ok, |block| {
            for (ids, entry) in block.ngrams().zip(&block.entries) {
                if entry.value > 0
                    && ids != [START]
                    && let Some(row) = table.get_mut(entry.value as usize)
                {
                    row.ngram_count += 1;
                }
            }
            Ok(())
        })?;
        let look_up_batch = |batch: &Batch| self.look_up_counts(batch, order);
        process_batches(source, 64 << 10, job, look_up_batch, |counts| {
            for count in counts.into_iter().filter(|&count| count <= max_count as u64) {
                table[count as usize].held_out_count += 1;
            }
            Ok(())
        })?;
        Ok(table)
    }

    /// Returns the training count of each n-gram of `order` in `batch`.
    fn look_up_counts(&self, batch: &Batch, order: usize) -> Result<Vec<u64>> {
        let mut tokens = Tokens::default();
        for record in batch.records().filter(|record| !matches!(record, Record::Skipped)) {
            self.preprocessor.split(&record, &mut tokens)?;
        }
        let mut ids = Ragged::default();
        encode_sentences(
            |text, spans, ids| self.trie.vocabulary.lookup(text, spans, UNKNOWN, ids),
            &tokens,
            START,
            true,
            &mut ids,
        );
        let ngrams: Vec<_> =
            ids.rows().flat_map(|row| row.windows(order)).filter(|ids| *ids != [START]).collect();
        let slots = self.trie.find_slots(order, ngrams.iter().copied());
        Ok(slots.into_iter().map(|slot| self.get_slot_count(order, slot)).collect())
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive =
            ModelArchive::new(Self::KIND, serde_json::json!({ "order": self.trie.order() }));
        self.preprocessor.store(&mut archive);
        self.trie.store(&mut archive);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        Ok(Self {
            trie: Trie::restore(archive, COUNTS_TOP_STRIDE)?,
            preprocessor: Preprocessor::restore(archive)?,
        })
    }
}
