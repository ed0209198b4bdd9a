//! The interface that all classifiers share, and batch prediction over it.

use crate::text::{Batch, Record, Source, process_batches};
use crate::{Job, Result};

pub struct PredictionBatch {
    /// Row-major, records x labels. The row of a skipped record is NaN.
    pub probabilities: Vec<f32>,
    /// The label that the file has for each record, or an empty string.
    pub true_labels: Vec<String>,
}

pub trait Classifier: Send + Sync {
    fn labels(&self) -> &[String];

    /// Overwrites `probabilities` with the probability of each label.
    fn predict(&self, record: &Record, probabilities: &mut [f32]) -> Result<()>;

    /// Like [`Self::predict`], but emulates the tool that defined the model's file format exactly.
    fn predict_as_original(&self, text: &str, probabilities: &mut [f32]) -> Result<()> {
        self.predict(&Record::Text(text), probabilities)
    }

    /// Returns the features of `record`, each with its contribution to the log odds of `label` over
    /// `other_label`.
    fn explain(
        &self,
        record: &Record,
        label: usize,
        other_label: usize,
    ) -> Result<Vec<(String, f32)>>;
}

impl dyn Classifier {
    /// Predicts the records of `source` in parallel, and calls `on_batch` in source order.
    pub fn predict_batches(
        &self,
        source: &mut dyn Source,
        job: &Job,
        on_batch: &mut dyn FnMut(PredictionBatch) -> Result<()>,
    ) -> Result<()> {
        let label_count = self.labels().len();
        let predict_batch = |batch: &Batch| {
            let record_count = batch.records().len();
            let mut probabilities = vec![f32::NAN; record_count * label_count];
            for (record, row) in batch.records().zip(probabilities.chunks_mut(label_count)) {
                job.check_cancelled()?;
                if !matches!(record, Record::Skipped) {
                    self.predict(&record, row)?;
                }
            }
            let true_labels = (0..record_count).map(|index| batch.label(index).into()).collect();
            Ok(PredictionBatch { probabilities, true_labels })
        };
        let batch_bytes = ((64 << 20) / label_count).clamp(1 << 10, 256 << 10);
        process_batches(source, batch_bytes, job, predict_batch, on_batch)
    }
}
