//! The training corpus as feature ids. It is encoded once, and held in memory for all iterations.

use std::ops::Range;

use super::features::for_each_feature_chunk;
use super::model::Crf;
use super::templates::FeatureTemplates;
use crate::collections::Interner;
use crate::preprocessor::Preprocessor;
use crate::runtime::for_each_ordered;
use crate::tag::labels::LabelInterner;
use crate::tag::{ColumnLayout, SentenceBatch, SentenceBatches};
use crate::{Job, Result};

pub struct ExampleBatch {
    /// The index of each sentence's first token, followed by the number of tokens.
    pub sentence_offsets: Vec<usize>,
    /// The index of each token's first feature, followed by the length of `features`.
    pub token_offsets: Vec<u32>,
    pub features: Vec<u32>,
    /// The values of a prefix of `features`. The remaining features have the value 1.
    pub values: Vec<f32>,
    pub gold_labels: Vec<u32>,
}

impl ExampleBatch {
    pub fn sentence_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.sentence_offsets.array_windows().map(|&[start, end]| start..end)
    }

    /// Returns the source and destination label of each gold transition.
    pub fn gold_transitions(&self) -> impl Iterator<Item = [usize; 2]> {
        let pairs =
            self.sentence_ranges().flat_map(|tokens| self.gold_labels[tokens].array_windows());
        pairs.map(|&[from, to]| [from as usize, to as usize])
    }

    /// Returns the id and the value of each feature of `token`.
    #[inline(always)]
    pub fn token_features(&self, token: usize) -> impl Iterator<Item = (u32, f32)> {
        let indices = self.token_offsets[token] as usize..self.token_offsets[token + 1] as usize;
        indices.map(|index| (self.features[index], self.values.get(index).copied().unwrap_or(1.0)))
    }
}

/// A batch that a worker thread encoded with ids from interners of its own.
struct LocalBatch {
    /// It has no gold labels yet.
    examples: ExampleBatch,
    features: Interner,
    words: Interner,
    sentences: SentenceBatch,
}

impl LocalBatch {
    fn encode(
        sentences: SentenceBatch,
        templates: Option<&FeatureTemplates>,
        input_count: usize,
        preprocessor: &Preprocessor,
        job: &Job,
    ) -> Result<Self> {
        let normalized = sentences.normalize_case(preprocessor);
        let mut features = Interner::with_capacity(4 * normalized.token_count().min(1 << 14));
        let mut words = Interner::with_capacity(1024);
        if templates.is_some() {
            normalized.check_column_count(input_count)?;
            for token in 0..normalized.token_count() {
                words.intern(normalized.word(token));
            }
        }
        let mut ids = Vec::new();
        let mut token_offsets = vec![0];
        for_each_feature_chunk(templates, &normalized, |chunk| {
            token_offsets.extend(chunk.token_ends.iter().map(|end| end + ids.len() as u32));
            features.intern_spans(chunk.text, chunk.keys, &mut ids);
            // This check also keeps the offsets within 32 bits.
            let byte_count = if ids.len() < 1 << 31 { 4 * ids.len() } else { usize::MAX };
            job.check_memory_budget(byte_count, "one sentence's features")?;
            job.check_cancelled()
        })?;
        ids.shrink_to_fit();
        let examples = ExampleBatch {
            sentence_offsets: normalized.sentence_offsets.clone(),
            token_offsets,
            features: ids,
            values: normalized.field_values.clone(),
            gold_labels: Vec::new(),
        };
        Ok(Self { examples, features, words, sentences })
    }
}

pub struct TrainingCorpus {
    pub batches: Vec<ExampleBatch>,
    pub features: Interner,
    pub words: Interner,
    pub labels: Vec<String>,
    pub named_layout: Option<ColumnLayout>,
    /// The approximate size of `batches`.
    pub byte_count: usize,
}

impl TrainingCorpus {
    /// Encodes `sentences`. The features, words and labels of `base_model` keep their ids.
    pub fn read(
        sentences: SentenceBatches,
        templates: Option<&FeatureTemplates>,
        input_count: usize,
        preprocessor: &Preprocessor,
        base_model: Option<&Crf>,
        job: &Job,
    ) -> Result<Self> {
        let mut features = Interner::with_capacity(1024);
        let mut words = Interner::with_capacity(1024);
        let mut labels = LabelInterner::new(base_model.map_or(&[], |model| &model.base.labels));
        if let Some(model) = base_model {
            for key in model.features.words() {
                features.intern(key);
            }
            for word in model.words.words() {
                words.intern(word);
            }
        }
        let mut batches = Vec::new();
        let mut named_layout = None;
        let mut byte_count = 0;
        let mut token_count = 0;
        let encode_batch =
            |batch| LocalBatch::encode(batch, templates, input_count, preprocessor, job);
        for_each_ordered(job, sentences, encode_batch, |local| {
            let mut examples = local.examples;
            let global_ids = features.merge(&local.features)?;
            examples.features.iter_mut().for_each(|id| *id = global_ids[*id as usize]);
            words.merge(&local.words)?;
            examples.gold_labels = labels.intern_tags(&local.sentences);
            labels.check_label_count()?;
            token_count += examples.gold_labels.len();
            byte_count += 4
                * (examples.features.len()
                    + examples.values.len()
                    + 2 * examples.gold_labels.len());
            named_layout = named_layout.take().or(local.sentences.named_layout);
            batches.push(examples);
            job.check_memory_budget(
                byte_count + features.memory_bytes(),
                "holding the corpus's features",
            )
        })?;
        Ok(Self {
            batches,
            features,
            words,
            labels: labels.finish(token_count)?,
            named_layout,
            byte_count,
        })
    }
}
