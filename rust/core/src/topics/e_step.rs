//! The E step of EM and of online training: the expected count of each word in each topic, for a
//! batch of documents. Only the rows of the batch's own words are computed.

use std::ops::Range;

use super::inference::{BagOfWords, InferenceMethod, TopicInferencer, compute_log_likelihood};
use super::topic_rows::{LANES, MIN_WEIGHT, count_blocks};
use crate::collections::{SparseBuffer, SparseView, chunk_rows};
use crate::math::simd::{AlignedF32x8, dispatch, level};
use crate::runtime::{for_each_ordered, map_ordered};
use crate::{Job, Result};

/// The parts of a model that an E step reads.
pub struct EStep<'a> {
    pub method: InferenceMethod,
    pub alpha: &'a [f32],
    /// p(word | topic) is `word_topic[word, topic] * scales[topic] + offsets[topic]`.
    pub word_topic: &'a [f32],
    pub scales: &'a [f32],
    pub offsets: &'a [f32],
}

pub struct BatchCounts {
    /// The distinct words of the batch.
    pub words: Vec<u32>,
    /// A padded row for each of `words`.
    pub counts: Vec<AlignedF32x8>,
    pub log_likelihood: f64,
}

/// The results of inference for consecutive documents.
#[derive(Default)]
struct DocumentPosteriors {
    /// A padded row for each document.
    topic_weights: Vec<AlignedF32x8>,
    /// A value for each entry of the documents' sparse rows.
    ratios: Vec<f32>,
    log_likelihood: f64,
}

impl EStep<'_> {
    pub fn compute_counts(&self, mut batch: SparseBuffer, job: &Job) -> Result<BatchCounts> {
        let topic_count = self.alpha.len();
        let words = renumber_words(&mut batch.columns, self.word_topic.len() / topic_count);
        let mut table = self.gather_probabilities(&words, job)?;
        let documents = SparseView::from_buffer(&batch, words.len());
        let mut posteriors = DocumentPosteriors::default();
        for_each_ordered(
            job,
            chunk_rows(&batch.offsets, 1 << 10).map(Ok),
            |rows| self.infer_documents(documents, rows, &table, job),
            |chunk| {
                posteriors.topic_weights.extend(chunk.topic_weights);
                posteriors.ratios.extend(chunk.ratios);
                posteriors.log_likelihood += chunk.log_likelihood;
                Ok(())
            },
        )?;
        // An expected count is p(word | topic) times the sum, over the word's documents, of its
        // ratio times the document's topic weight.
        let word_ratios = SparseView { values: &posteriors.ratios, ..documents }.transpose(job)?;
        let sums = SparseView::from_buffer(&word_ratios, documents.row_count()).multiply(
            AlignedF32x8::as_floats(&posteriors.topic_weights),
            LANES * count_blocks(topic_count),
            job,
        )?;
        for (value, sum) in AlignedF32x8::as_floats_mut(&mut table).iter_mut().zip(sums) {
            *value *= sum;
        }
        Ok(BatchCounts { words, counts: table, log_likelihood: posteriors.log_likelihood })
    }

    /// Returns a padded row of p(word | topic) for each of `words`.
    fn gather_probabilities(&self, words: &[u32], job: &Job) -> Result<Vec<AlignedF32x8>> {
        let topic_count = self.alpha.len();
        let block_count = count_blocks(topic_count);
        let mut table = AlignedF32x8::zeroed_vec(words.len() * block_count);
        let words_per_task = (1 << 14) / block_count + 1;
        let tasks =
            words.chunks(words_per_task).zip(table.chunks_mut(words_per_task * block_count));
        map_ordered(job, tasks, |(words, table)| {
            let rows = words.iter().zip(table.chunks_exact_mut(block_count));
            dispatch!(level(), _ => for (&word, row) in rows {
                let values = &self.word_topic[word as usize * topic_count..][..topic_count];
                let terms = values.iter().zip(self.scales.iter().zip(self.offsets));
                let probabilities = AlignedF32x8::as_floats_mut(row).iter_mut();
                for (probability, (value, (scale, offset))) in probabilities.zip(terms) {
                    *probability = (value * scale + offset).max(MIN_WEIGHT);
                }
            });
            Ok(())
        })?;
        Ok(table)
    }

    fn infer_documents(
        &self,
        documents: SparseView,
        rows: Range<usize>,
        table: &[AlignedF32x8],
        job: &Job,
    ) -> Result<DocumentPosteriors> {
        let mut inferencer = TopicInferencer::new(self.method, self.alpha);
        let mut posteriors = DocumentPosteriors::default();
        dispatch!(level(), simd => {
            for bag in rows.map(|row| BagOfWords::from_row(documents, row)) {
                inferencer.infer_topics(simd, bag, table, job)?;
                // A final EM pass makes the responsibilities a product of two tables.
                if self.method == InferenceMethod::Cvb0 {
                    inferencer.run_em_pass(simd, bag, table);
                }
                posteriors.topic_weights.extend_from_slice(&inferencer.topic_weights);
                posteriors.ratios.extend_from_slice(&inferencer.ratios);
                posteriors.log_likelihood += compute_log_likelihood(bag.counts, &mut inferencer.ratios);
            }
            Ok(posteriors)
        })
    }
}

/// Returns the distinct `columns` in order of first occurrence, and replaces each column with its
/// index in that list.
fn renumber_words(columns: &mut [u32], word_count: usize) -> Vec<u32> {
    let mut local_ids = vec![u32::MAX; word_count];
    let mut words = Vec::new();
    for column in columns {
        if local_ids[*column as usize] == u32::MAX {
            local_ids[*column as usize] = words.len() as u32;
            words.push(*column);
        }
        *column = local_ids[*column as usize];
    }
    words
}
