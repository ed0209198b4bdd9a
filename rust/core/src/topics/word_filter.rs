//! Selects the vocabulary of a topic model, by document frequency and by lists of words.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::stop_words::{derive_stop_words, is_unfiltered_text};
use crate::features::FeatureCounts;
use crate::preprocessor::Preprocessor;
use crate::text::{Record, Tokens};
use crate::{Job, Result};

#[derive(Deserialize)]
pub struct WordFilter {
    stop_words: Vec<String>,
    /// Words that no other setting removes.
    keep_words: Vec<String>,
    derive_stop_words: bool,
    /// The minimum document frequency, or `None` to choose it from the size of the corpus.
    min_count: Option<u64>,
    /// The maximum fraction of the documents that contain a word.
    max_document_fraction: f64,
    max_words: usize,
}

/// The discriminants are stored in model files.
#[derive(Clone, Copy, PartialEq)]
pub enum RemovalReason {
    Stop,
    Symbol,
    Common,
    Rare,
}

pub struct WordSelection {
    /// For each word id, why it is removed, or `None` if it is kept.
    pub reasons: Vec<Option<RemovalReason>>,
    /// The ids of the derived stop words, the least certain first.
    pub derived_stop_words: Vec<u32>,
}

impl WordFilter {
    /// `word_totals` has the token count of each word id, and `ranked_ids` has the ids by descending
    /// document frequency.
    pub(super) fn select_words(
        &self,
        corpus: &FeatureCounts,
        word_totals: &[f64],
        ranked_ids: &[u32],
        preprocessor: &Preprocessor,
        job: &Job,
    ) -> Result<WordSelection> {
        let min_count = self.min_count.unwrap_or_else(|| choose_min_count(corpus, ranked_ids));
        let max_count = self.max_document_fraction * corpus.document_count() as f64;
        let mut reasons = vec![None; ranked_ids.len()];
        for &id in ranked_ids {
            let document_frequency = corpus.document_frequencies()[id as usize];
            if document_frequency < min_count {
                reasons[id as usize] = Some(RemovalReason::Rare);
            } else if document_frequency as f64 > max_count {
                reasons[id as usize] = Some(RemovalReason::Common);
            }
        }
        let mut derived_stop_words = Vec::new();
        if self.derive_stop_words && is_unfiltered_text(corpus, word_totals) {
            derived_stop_words = derive_stop_words(corpus, word_totals, ranked_ids, job)?;
            for &id in &derived_stop_words {
                reasons[id as usize] = Some(RemovalReason::Stop);
            }
            for (reason, word) in reasons.iter_mut().zip(corpus.names.words()) {
                if word.len() == 1
                    || !String::from_utf8_lossy(word).chars().any(char::is_alphabetic)
                {
                    *reason = Some(RemovalReason::Symbol);
                }
            }
        }
        for id in find_word_ids(&self.stop_words, corpus, preprocessor)? {
            reasons[id as usize] = Some(RemovalReason::Stop);
        }
        let protected_ids = find_word_ids(&self.keep_words, corpus, preprocessor)?;
        derived_stop_words.retain(|&id| {
            reasons[id as usize] == Some(RemovalReason::Stop) && !protected_ids.contains(&id)
        });
        let mut kept_count = protected_ids.len();
        for &id in ranked_ids {
            let reason = &mut reasons[id as usize];
            if protected_ids.contains(&id) {
                *reason = None;
            } else if reason.is_none() {
                kept_count += 1;
                *reason = (kept_count > self.max_words).then_some(RemovalReason::Rare);
            }
        }
        Ok(WordSelection { reasons, derived_stop_words })
    }
}

fn choose_min_count(corpus: &FeatureCounts, ranked_ids: &[u32]) -> u64 {
    let is_repeated = |&id: &u32| corpus.document_frequencies()[id as usize] > 1;
    let singleton_count = ranked_ids.len() - ranked_ids.partition_point(is_repeated);
    // If almost every word is in several documents, the rare words have been removed already.
    if corpus.document_count() < 100 || 10 * singleton_count < ranked_ids.len() {
        return 1;
    }
    ((corpus.document_count() as f64).sqrt() as u64 / 30).clamp(2, 50)
}

/// Returns the ids of `words`, both as single tokens and as the tokens that each splits into.
fn find_word_ids(
    words: &[String],
    corpus: &FeatureCounts,
    preprocessor: &Preprocessor,
) -> Result<BTreeSet<u32>> {
    let mut tokens = Tokens::default();
    for word in words {
        preprocessor.split(&Record::Text(word), &mut tokens)?;
        tokens.push_row([preprocessor.normalize_token(word)].iter());
    }
    Ok(tokens.spans.values.iter().filter_map(|&span| corpus.names.id(tokens.bytes(span))).collect())
}
