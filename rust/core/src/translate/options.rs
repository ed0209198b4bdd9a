//! The translation options of one sentence, and its future score table: an estimate of the best
//! score of each source span, without distortion or language model context.

use std::ops::Range;

use super::features::{DecoderOptions, FeatureVector, LANGUAGE_MODEL};
use super::lm_states::LmStates;
use super::phrase::{PhraseSentence, split_words};
use super::table::{PhraseScores, PhraseTable};
use crate::collections::Ragged;
use crate::{Job, Result};

/// One translation of a source span.
pub struct TranslationOption<'a> {
    pub target: &'a [u8],
    /// The language model and distortion features depend on the context, and are 0 here.
    pub features: FeatureVector,
    /// The weighted sum of `features`.
    pub score: f32,
    /// `score` plus the weighted language model score of `target` without context.
    pub estimate: f32,
}

impl<'a> TranslationOption<'a> {
    /// `scores` is `None` for an unknown source word, which is copied to the output.
    fn new(
        target: &'a [u8],
        scores: Option<PhraseScores>,
        weights: &FeatureVector,
        lm_states: &mut LmStates,
    ) -> Self {
        let unknown_count = f32::from(scores.is_none());
        let word_count = split_words(target).count() as f32;
        let PhraseScores { channel, channel_lexical, direct, direct_lexical } =
            scores.unwrap_or_default();
        let features = [
            0.0,
            channel,
            channel_lexical,
            direct,
            direct_lexical,
            word_count,
            1.0,
            0.0,
            unknown_count,
        ];
        let score: f32 = features.iter().zip(weights).map(|(value, weight)| value * weight).sum();
        let lm_score = lm_states.score_words(LmStates::EMPTY_CONTEXT, split_words(target));
        Self { target, features, score, estimate: score + weights[LANGUAGE_MODEL] * lm_score }
    }
}

pub struct OptionTable<'a> {
    /// One row per span start and length, sorted by decreasing estimate.
    options: Ragged<TranslationOption<'a>>,
    max_phrase_length: usize,
    /// The future scores of the spans shorter than `stride` words, by start and length.
    span_scores: Vec<f32>,
    stride: usize,
    /// The future scores of the sentence's suffixes, by start.
    suffix_scores: Vec<f32>,
}

impl<'a> OptionTable<'a> {
    pub fn new(
        table: &'a PhraseTable,
        sentence: &'a PhraseSentence,
        decoder_options: &DecoderOptions,
        lm_states: &mut LmStates,
        job: &Job,
    ) -> Result<Self> {
        let length = sentence.word_count();
        let max_phrase_length = table.max_phrase_length;
        let weights = &decoder_options.weights;
        let mut options = Ragged { values: Vec::new(), offsets: vec![0] };
        for start in 0..length {
            job.check_cancelled()?;
            for end in start + 1..=start + max_phrase_length {
                let row_offset = options.values.len();
                if end <= length {
                    let source = sentence.get_phrase(start, end);
                    let entries =
                        table.sources.id(source).map_or(&[][..], |id| table.get_entries(id));
                    options.values.extend(entries.iter().take(decoder_options.table_limit).map(
                        |entry| {
                            let target = table.targets.word(entry.target_id);
                            TranslationOption::new(target, Some(entry.scores), weights, lm_states)
                        },
                    ));
                    if entries.is_empty() && end == start + 1 {
                        options
                            .values
                            .push(TranslationOption::new(source, None, weights, lm_states));
                    }
                }
                options.values[row_offset..]
                    .sort_by(|left, right| right.estimate.total_cmp(&left.estimate));
                options.offsets.push(options.values.len());
            }
        }
        let stride = decoder_options.distortion_limit + 1;
        let span_scores = vec![0.0; (length + 1) * stride];
        let suffix_scores = vec![0.0; length + 1];
        let mut option_table =
            Self { options, max_phrase_length, span_scores, stride, suffix_scores };
        option_table.compute_future_scores();
        Ok(option_table)
    }

    /// Fills the future scores by dynamic programming over the end of each span's first phrase.
    fn compute_future_scores(&mut self) {
        let length = self.sentence_length();
        for start in (0..length).rev() {
            for end in (start + 1..length.min(start + self.stride)).chain([length]) {
                let score_split = |split: usize| {
                    let best_option =
                        self.options.values[self.get_indices(start, split)].first()?;
                    Some(best_option.estimate + self.get_future_score(split, end))
                };
                let splits = start + 1..=end.min(start + self.max_phrase_length);
                let best_score = splits.filter_map(score_split).fold(f32::MIN, f32::max);
                if end == length {
                    self.suffix_scores[start] = best_score;
                } else {
                    self.span_scores[start * self.stride + end - start] = best_score;
                }
            }
        }
    }

    #[inline]
    pub fn sentence_length(&self) -> usize {
        self.suffix_scores.len() - 1
    }

    #[inline]
    pub fn get(&self, index: usize) -> &TranslationOption<'a> {
        &self.options.values[index]
    }

    /// Returns the indices of the options of the span `start..end`.
    #[inline]
    pub fn get_indices(&self, start: usize, end: usize) -> Range<usize> {
        let row = start * self.max_phrase_length + end - start - 1;
        self.options.offsets[row]..self.options.offsets[row + 1]
    }

    #[inline]
    pub fn get_future_score(&self, start: usize, end: usize) -> f32 {
        if end == self.sentence_length() {
            self.suffix_scores[start]
        } else {
            self.span_scores[start * self.stride + end - start]
        }
    }
}
