//! Decoding, output and evaluation for any model that can build a lattice.

use std::path::Path;

use super::base::TaggerBase;
use super::labels::LabelInterner;
use super::lattice::{Lattice, NO_LABEL};
use super::sentences::{SentenceBatch, SentenceBatches};
use crate::error::excerpt;
use crate::io::{Compression, write_atomically};
use crate::runtime::for_each_ordered;
use crate::{Error, Job, Result};

#[derive(Clone, Copy)]
pub enum Decoding {
    /// The most probable label sequence.
    Viterbi,
    /// The most probable label of each token.
    Posterior,
}

/// The gold and the predicted tag of each token, as indices into `labels`.
#[derive(Default)]
pub struct TagComparison {
    /// The model's labels, followed by those that only the gold data has.
    pub labels: Vec<String>,
    pub gold: Vec<u32>,
    pub predicted: Vec<u32>,
    /// Whether each token's word occurred in training. Empty if the model has no vocabulary.
    pub is_known: Vec<bool>,
    pub sentence_lengths: Vec<usize>,
}

pub trait Tagger: Send + Sync {
    fn base(&self) -> &TaggerBase;

    fn build_lattice(&self, batch: &SentenceBatch, job: &Job) -> Result<Lattice>;

    /// Returns whether `word` occurred in training, or `None` if the model has no vocabulary.
    fn is_known_word(&self, word: &[u8]) -> Option<bool>;

    /// Builds one lattice of the sentences of all `batches`.
    fn build_corpus_lattice(&self, batches: SentenceBatches, job: &Job) -> Result<Lattice> {
        let mut lattices = vec![self.build_lattice(&SentenceBatch::default(), job)?];
        let build_lattice = |batch| self.build_lattice(&batch, job);
        for_each_ordered(job, batches, build_lattice, |lattice| {
            lattices.push(lattice);
            Ok(())
        })?;
        Ok(Lattice::concatenate(&lattices))
    }

    /// Returns the label id of each token. Fails if a sentence has no valid path.
    fn tag_batch(&self, batch: &SentenceBatch, decoding: Decoding, job: &Job) -> Result<Vec<u32>> {
        let lattice = self.build_lattice(batch, job)?;
        let labels = match decoding {
            Decoding::Viterbi => lattice.decode_viterbi(false, job)?.step_values,
            Decoding::Posterior => lattice.decode_posterior(job)?.step_values,
        };
        let Some(impossible) = batch
            .sentence_ranges()
            .find(|sentence| !sentence.is_empty() && labels[sentence.start] == NO_LABEL)
        else {
            return Ok(labels);
        };
        let words: Vec<_> = impossible.take(30).map(|token| batch.word(token)).collect();
        Err(Error::invalid(format!(
            "the model gives every tagging of {} a probability of 0",
            excerpt(&words.join(&b' '))
        )))
    }

    /// Atomically writes `batches`, which were read with `ReadPurpose::Write`, with predicted tags.
    fn write_tagged(
        &self,
        batches: SentenceBatches,
        decoding: Decoding,
        path: &Path,
        job: &Job,
    ) -> Result<()> {
        let labels = &self.base().labels;
        if let Some(label) =
            labels.iter().find(|label| label.is_empty() || label.contains(['\t', '\n', '\r']))
        {
            return Err(Error::invalid(format!(
                "the tag {label:?} cannot be written in a file of columns"
            )));
        }
        let format_batch = |batch: SentenceBatch| {
            let template = batch.output_template.as_bytes();
            let mut text = Vec::with_capacity(template.len() + 8 * batch.tag_slots.len());
            let mut offset = 0;
            for (&slot, label) in batch.tag_slots.iter().zip(self.tag_batch(&batch, decoding, job)?)
            {
                text.extend_from_slice(&template[offset..slot]);
                text.extend_from_slice(labels[label as usize].as_bytes());
                offset = slot;
            }
            text.extend_from_slice(&template[offset..]);
            Ok(Compression::from_extension(path).compress(text))
        };
        write_atomically(path, |output| {
            for_each_ordered(job, batches, format_batch, |text| output.write(&text))
        })
    }

    /// Tags `batches`, and pairs the predictions with the gold tags.
    fn compare_tags(
        &self,
        batches: SentenceBatches,
        decoding: Decoding,
        job: &Job,
    ) -> Result<TagComparison> {
        let mut comparison = TagComparison::default();
        let mut labels = LabelInterner::new(&self.base().labels);
        let predict_batch = |batch: SentenceBatch| {
            let normalized = batch.normalize_case(&self.base().preprocessor);
            let is_known: Vec<_> = (0..normalized.token_count())
                .map_while(|token| self.is_known_word(normalized.word(token)))
                .collect();
            Ok((self.tag_batch(&batch, decoding, job)?, is_known, batch))
        };
        for_each_ordered(job, batches, predict_batch, |(predicted, is_known, batch)| {
            comparison.gold.extend(labels.intern_tags(&batch));
            comparison.predicted.extend(predicted);
            comparison.is_known.extend(is_known);
            comparison
                .sentence_lengths
                .extend(batch.sentence_ranges().map(|sentence| sentence.len()));
            Ok(())
        })?;
        Ok(TagComparison { labels: labels.to_names(), ..comparison })
    }
}
