//! Supervised training, by counting the emissions and transitions of tagged sentences in one pass.

use foldhash::HashMap;

use super::model::{Hmm, HmmStructure, HmmWeights};
use super::smoothing::estimate_smoothed_model;
use crate::collections::{Interner, Vocabulary};
use crate::preprocessor::Preprocessor;
use crate::runtime::for_each_ordered;
use crate::tag::labels::LabelInterner;
use crate::tag::lattice::LANES;
use crate::tag::{ColumnLayout, SentenceBatch, SentenceBatches};
use crate::{Job, Result};

/// The previous tag of a sentence's first token.
const START_TAG: u32 = u32::MAX;

impl Hmm {
    pub fn train(
        batches: SentenceBatches,
        layout: ColumnLayout,
        preprocessor: Preprocessor,
        smoothing: f32,
        job: &Job,
    ) -> Result<Self> {
        let mut words = Interner::with_capacity(1024);
        let mut labels = LabelInterner::new(&[]);
        let mut named_layout = None;
        let mut emission_counts = HashMap::<(u32, u32), u64>::default();
        let mut transition_counts = HashMap::<(u32, u32), u64>::default();
        let normalize_batch = |batch: SentenceBatch| {
            Ok(if preprocessor.lowercase {
                batch.normalize_case(&preprocessor).into_owned()
            } else {
                batch
            })
        };
        for_each_ordered(job, batches, normalize_batch, |batch| {
            batch.check_column_count(1)?;
            let tags = labels.intern_tags(&batch);
            labels.check_label_count()?;
            let mut word_ids = Vec::new();
            words.intern_spans(batch.padded_text(), &batch.fields, &mut word_ids);
            for sentence in batch.sentence_ranges() {
                let mut previous_tag = START_TAG;
                for token in sentence {
                    *emission_counts.entry((word_ids[token], tags[token])).or_default() += 1;
                    *transition_counts.entry((previous_tag, tags[token])).or_default() += 1;
                    previous_tag = tags[token];
                }
            }
            named_layout = named_layout.take().or(batch.named_layout);
            Ok(())
        })?;
        let word_count = words.word_count();
        let labels = labels.finish(word_count)?;
        let state_count = labels.len();
        let width = state_count.next_multiple_of(LANES);
        job.check_memory_budget(4 * word_count * width * 3, "the table of words by tags")?;
        let mut counts = HmmWeights {
            start: vec![0.0; state_count],
            transitions: vec![0.0; state_count * state_count],
            emissions: vec![0.0; word_count * width],
        };
        for ((word, tag), count) in emission_counts {
            counts.emissions[word as usize * width + tag as usize] = count as f32;
        }
        for ((previous_tag, tag), count) in transition_counts {
            let row = if previous_tag == START_TAG {
                &mut counts.start[..]
            } else {
                &mut counts.transitions[previous_tag as usize * state_count..]
            };
            row[tag as usize] = count as f32;
        }
        let vocabulary = Vocabulary::new(&words.words().collect::<Vec<_>>());
        let layout = named_layout.unwrap_or(layout);
        let structure = HmmStructure { labels, layout, preprocessor, vocabulary, word_count };
        Ok(estimate_smoothed_model(structure, counts, smoothing))
    }
}
