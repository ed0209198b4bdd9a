//! The reusable buffers of the scoring kernels, and the scoring of word ids with a trie.

use super::results::TokenScore;
use super::window::{TrieWindow, WINDOW_TOKENS};
use crate::collections::Ragged;
use crate::math::simd::{dispatch, level};
use crate::ngram::formats::KenlmWindow;
use crate::ngram::trie::Trie;
use crate::ngram::vocabulary::NO_CONTEXT;

/// The output and the working memory of [`Predictor::predict`](super::Predictor::predict).
pub struct Scorer {
    /// One for each id. The score of the first id of each text is unspecified.
    pub token_scores: Vec<TokenScore>,
    pub(in crate::ngram) kenlm_window: KenlmWindow,
    trie_window: Box<TrieWindow>,
}

impl Default for Scorer {
    fn default() -> Self {
        Self {
            token_scores: Vec::new(),
            kenlm_window: KenlmWindow::default(),
            trie_window: bytemuck::zeroed_box(),
        }
    }
}

impl Scorer {
    /// Scores the concatenated texts `ids`, each of which begins with `<s>` or `NO_CONTEXT`. If the
    /// trie `has_suffixes` of all its n-grams, an n-gram is looked up only if its suffix matched.
    pub(super) fn score_ids(&mut self, trie: &Trie, has_suffixes: bool, ids: &[u32]) {
        let Self { token_scores: scores, trie_window, .. } = self;
        scores.clear();
        dispatch!(level(), simd => while scores.len() < ids.len() {
            // Windows overlap, so that the first new token has its entire context.
            let start = scores.len().saturating_sub(trie.order() - 1);
            let overlap = scores.len() - start;
            let ids = &ids[start..ids.len().min(start + WINDOW_TOKENS)];
            trie_window.score_ids(simd, trie, has_suffixes, ids);
            trie_window.append_scores(ids, overlap, scores);
        });
    }
}

/// Returns, for each of `ngrams`, the log10 probability of each word after the preceding words of
/// that n-gram. The first word has no context, and the score of a leading `<s>` is unspecified.
pub fn score_ngrams<'a>(trie: &Trie, ngrams: impl Iterator<Item = &'a [u32]>) -> Ragged<f32> {
    let mut ids = Ragged::default();
    for ngram in ngrams {
        ids.values.push(NO_CONTEXT);
        ids.values.extend_from_slice(ngram);
        ids.end_row();
    }
    let mut scorer = Scorer::default();
    scorer.score_ids(trie, false, &ids.values);
    let mut log10_probs = Ragged::default();
    for bounds in ids.offsets.windows(2) {
        let token_scores = &scorer.token_scores[bounds[0] + 1..bounds[1]];
        log10_probs.values.extend(token_scores.iter().map(|score| score.log10));
        log10_probs.end_row();
    }
    log10_probs
}
