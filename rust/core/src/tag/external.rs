//! Tagging with a model outside the core, which scores the labels of each word independently.

use std::sync::Arc;

use super::base::TaggerBase;
use super::columns::ColumnLayout;
use super::labels::LabelInterner;
use super::lattice::{Chain, Lattice};
use super::sentences::{SentenceBatch, SentenceBatches};
use super::tagger::Tagger;
use crate::preprocessor::Preprocessor;
use crate::{Job, Result};

/// The words of each sentence.
pub type SentenceWords = Vec<Vec<String>>;

fn collect_words(batch: &SentenceBatch) -> Result<SentenceWords> {
    batch.check_column_count(1)?;
    let to_word = |token| String::from_utf8_lossy(batch.word(token)).into_owned();
    Ok(batch.sentence_ranges().map(|sentence| sentence.map(to_word).collect()).collect())
}

/// The training data of an external model.
pub struct TaggedWords {
    pub words: SentenceWords,
    /// The index in `labels` of each word's tag.
    pub label_ids: Vec<u32>,
    pub labels: Vec<String>,
    pub layout: ColumnLayout,
}

impl TaggedWords {
    pub fn read(batches: SentenceBatches, layout: ColumnLayout, job: &Job) -> Result<Self> {
        let mut words = Vec::new();
        let mut label_ids = Vec::new();
        let mut labels = LabelInterner::new(&[]);
        let mut named_layout = None;
        for batch in batches {
            let batch = job.check_cancelled().and(batch)?;
            words.extend(collect_words(&batch)?);
            label_ids.extend(labels.intern_tags(&batch));
            labels.check_label_count()?;
            named_layout = named_layout.or(batch.named_layout);
        }
        let labels = labels.finish(label_ids.len())?;
        Ok(Self { words, label_ids, labels, layout: named_layout.unwrap_or(layout) })
    }
}

/// A tagger whose label scores come from a callback, and whose transition scores are zero.
pub struct ExternalTagger<F> {
    base: TaggerBase,
    score_words: F,
}

impl<F> ExternalTagger<F> {
    /// `score_words` returns a row-major matrix with a row per word and a column per label.
    pub fn new(
        labels: Vec<String>,
        layout: ColumnLayout,
        preprocessor: Preprocessor,
        score_words: F,
    ) -> Self {
        let chain = Arc::new(Chain::from_transitions(labels.len(), vec![0.0; labels.len().pow(2)]));
        Self { base: TaggerBase { labels, layout, preprocessor, chain }, score_words }
    }
}

impl<F: Fn(SentenceWords) -> Result<Vec<f32>> + Send + Sync> Tagger for ExternalTagger<F> {
    fn base(&self) -> &TaggerBase {
        &self.base
    }

    fn build_lattice(&self, batch: &SentenceBatch, job: &Job) -> Result<Lattice> {
        let scores = (self.score_words)(collect_words(batch)?)?;
        Lattice::from_scores(self.base.chain.clone(), &scores, batch.sentence_offsets.clone(), job)
    }

    fn is_known_word(&self, _: &[u8]) -> Option<bool> {
        None
    }
}
