//! The interface of every language model in the core. It scores one record on the calling thread,
//! or a source on all threads, with thread-local buffers.

use std::cell::RefCell;

use super::results::{BatchScores, RecordScore, TokenScore};
use super::scorer::Scorer;
use crate::collections::{Ragged, Span, Vocabulary};
use crate::ngram::model::BackoffModel;
use crate::ngram::vocabulary::{END, NO_CONTEXT, START, UNKNOWN, encode_sentences};
use crate::preprocessor::Preprocessor;
use crate::text::{Batch, Record, Source, Tokens, process_batches};
use crate::{Job, Result};

/// Records are tokenized until there are this many tokens, which are then scored together.
const GROUP_TOKENS: usize = 4096;
const BATCH_BYTES: usize = 48 << 10;
/// A thread's buffers are freed after use if they have grown beyond this many ids.
const MAX_RETAINED_IDS: usize = 1 << 20;

/// Whether a text is preceded by `<s>`, and whether it is followed by `</s>`.
#[derive(Clone, Copy)]
pub struct SentenceMarkers {
    pub start: bool,
    pub end: bool,
}

impl SentenceMarkers {
    fn first_id(self) -> u32 {
        if self.start { START } else { NO_CONTEXT }
    }
}

#[derive(Default)]
struct ScoringBuffers {
    tokens: Tokens,
    ids: Ragged<u32>,
    scorer: Scorer,
}

thread_local! {
    static BUFFERS: RefCell<Box<ScoringBuffers>> = RefCell::default();
}

fn with_buffers<R>(callback: impl FnOnce(&mut ScoringBuffers) -> R) -> R {
    BUFFERS.with_borrow_mut(|buffers| {
        buffers.tokens.clear();
        let result = callback(buffers);
        if buffers.ids.values.capacity() > MAX_RETAINED_IDS {
            **buffers = ScoringBuffers::default();
        }
        result
    })
}

/// Scores and clears the records in `buffers.tokens`, and yields the token scores of each record.
#[inline]
fn score_tokens<'a>(
    model: &(impl Predictor + ?Sized),
    buffers: &'a mut ScoringBuffers,
    markers: SentenceMarkers,
) -> impl Iterator<Item = &'a [TokenScore]> {
    let ScoringBuffers { tokens, ids, scorer } = buffers;
    encode_sentences(
        |text, spans, ids| model.look_up_ids(text, spans, ids),
        tokens,
        markers.first_id(),
        markers.end,
        ids,
    );
    tokens.clear();
    model.predict(&ids.values, scorer);
    ids.offsets.windows(2).map(|bounds| &scorer.token_scores[bounds[0] + 1..bounds[1]])
}

fn score_batch(
    model: &(impl Predictor + ?Sized),
    batch: &Batch,
    markers: SentenceMarkers,
    buffers: &mut ScoringBuffers,
) -> Result<BatchScores> {
    let mut records = batch.records();
    let mut skip_flags = Vec::new();
    let mut scores = BatchScores {
        records: Vec::with_capacity(records.len()),
        tokens: Vec::with_capacity(batch.bytes() / 4),
    };
    while let Some(record) = records.next() {
        skip_flags.push(matches!(record, Record::Skipped));
        model.preprocessor().split(&record, &mut buffers.tokens)?;
        if buffers.tokens.spans.values.len() >= GROUP_TOKENS || records.len() == 0 {
            for (token_scores, is_skipped) in
                score_tokens(model, buffers, markers).zip(skip_flags.drain(..))
            {
                if is_skipped {
                    scores.records.push(RecordScore::SKIPPED);
                } else {
                    scores.records.push(RecordScore::from_tokens(token_scores));
                    scores.tokens.extend_from_slice(token_scores);
                }
            }
        }
    }
    Ok(scores)
}

/// A language model over a vocabulary that starts with `<unk>`, `<s>` and `</s>`.
pub trait Predictor: Send + Sync {
    fn preprocessor(&self) -> &Preprocessor;

    fn vocabulary(&self) -> &Vocabulary;

    /// Writes one score for each of `ids` to `scorer`. `ids` are concatenated texts, each of which
    /// begins with `<s>`, or with an id beyond the vocabulary if it has no context.
    fn predict(&self, ids: &[u32], scorer: &mut Scorer);

    /// Returns the probability of each word after `history`, with 0 for `<s>`.
    fn compute_distribution(&self, history: &[u32]) -> Vec<f32>;

    /// Appends the id of each of `spans` to `ids`. `padded_text` has 16 bytes after the last span.
    #[inline]
    fn look_up_ids(&self, padded_text: &[u8], spans: &[Span], ids: &mut Vec<u32>) {
        self.vocabulary().lookup(padded_text, spans, UNKNOWN, ids);
    }

    /// Returns the id of `word`, or that of `<unk>`.
    fn get_word_id(&self, word: &str) -> u32 {
        let mut tokens = Tokens::default();
        tokens.push_row([word].into_iter());
        let mut ids = Vec::new();
        self.look_up_ids(tokens.text(), &tokens.spans.values, &mut ids);
        ids[0]
    }

    /// Returns the ids of `record` as a history: `<s>` if `starts_sentence`, else `NO_CONTEXT`, and
    /// then its words.
    fn encode_history(&self, record: &Record, starts_sentence: bool) -> Result<Vec<u32>> {
        let mut tokens = Tokens::default();
        self.preprocessor().split(record, &mut tokens)?;
        let mut ids = Ragged::default();
        encode_sentences(
            |text, spans, ids| self.look_up_ids(text, spans, ids),
            &tokens,
            SentenceMarkers { start: starts_sentence, end: false }.first_id(),
            false,
            &mut ids,
        );
        Ok(ids.values)
    }

    /// Appends one row to `output` for each record of `batch`: `first_id`, the ids of its words,
    /// and `</s>` if `append_end`. The row of a skipped record has only `first_id`.
    fn encode_batch(
        &self,
        batch: &Batch,
        first_id: u32,
        append_end: bool,
        output: &mut Ragged<u32>,
    ) -> Result<()> {
        let mut tokens = Tokens::default();
        let mut ids = Ragged::default();
        for record in batch.records() {
            tokens.clear();
            self.preprocessor().split(&record, &mut tokens)?;
            encode_sentences(
                |text, spans, ids| self.look_up_ids(text, spans, ids),
                &tokens,
                first_id,
                append_end && !matches!(record, Record::Skipped),
                &mut ids,
            );
            output.append(&ids);
        }
        Ok(())
    }

    /// Passes the scores of the whitespace-separated words of `text` to `callback`. As in `KenLM`,
    /// the text is not preprocessed, and markers inside it are scored.
    fn score_words(
        &self,
        text: &[u8],
        markers: SentenceMarkers,
        callback: &mut dyn FnMut(&[TokenScore]),
    ) {
        with_buffers(|ScoringBuffers { tokens, ids: Ragged { values: ids, .. }, scorer }| {
            tokens.push_whitespace_split(text);
            ids.clear();
            ids.push(markers.first_id());
            self.look_up_ids(tokens.text(), &tokens.spans.values, ids);
            ids.extend(markers.end.then_some(END));
            self.predict(ids, scorer);
            callback(&scorer.token_scores[1..]);
        });
    }

    fn score_text(&self, text: &str, markers: SentenceMarkers) -> Result<RecordScore> {
        with_buffers(|buffers| {
            self.preprocessor().split(&Record::Text(text), &mut buffers.tokens)?;
            let token_scores = score_tokens(self, buffers, markers).next().unwrap_or_default();
            Ok(RecordScore::from_tokens(token_scores))
        })
    }

    /// Scores `source` on the threads of `job`. `sink` gets the batches in order.
    fn score_source(
        &self,
        source: &mut dyn Source,
        markers: SentenceMarkers,
        job: &Job,
        sink: &mut dyn FnMut(BatchScores) -> Result<()>,
    ) -> Result<()> {
        let process =
            |batch: &Batch| with_buffers(|buffers| score_batch(self, batch, markers, buffers));
        process_batches(source, BATCH_BYTES, job, process, sink)
    }
}

impl Predictor for BackoffModel {
    fn preprocessor(&self) -> &Preprocessor {
        &self.preprocessor
    }

    fn vocabulary(&self) -> &Vocabulary {
        &self.trie.vocabulary
    }

    #[inline]
    fn predict(&self, ids: &[u32], scorer: &mut Scorer) {
        scorer.score_ids(&self.trie, self.provenance.has_suffixes, ids);
    }

    fn compute_distribution(&self, history: &[u32]) -> Vec<f32> {
        self.compute_probabilities(history)
    }
}
