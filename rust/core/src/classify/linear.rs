//! A softmax over weighted features: the result of naive Bayes and of logistic regression.
//!
//! The weights are row-major, features x outputs, so a prediction adds one contiguous row for each
//! distinct feature of the text.

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::json;

use super::classifier::Classifier;
use super::probabilities::softmax;
use crate::collections::{Array, SparseView};
use crate::features::{FeatureExtractor, Vectorizer, format_key, with_scratch};
use crate::io::{ArchiveHeader, ModelArchive};
use crate::math::simd::{dispatch, level};
use crate::math::sparse_product::sum_weighted_rows;
use crate::text::{Record, Source};
use crate::{Error, Job, Result};

/// The training records of a linear model.
pub enum TrainingInput<'a> {
    Texts {
        source: &'a mut (dyn Source + Send),
        extractor: FeatureExtractor,
    },
    /// Features that the user computed.
    Matrix(SparseView<'a>),
}

pub struct LinearClassifier {
    /// The kind of model and its training options.
    pub(super) header: ArchiveHeader,
    pub(super) labels: Vec<String>,
    /// `None` if the model was trained on a matrix.
    pub vectorizer: Option<Vectorizer>,
    /// Whether the values of an input matrix are binarized.
    pub(super) is_binary: bool,
    /// One value per output. There is an output for each label, except that a model with two labels
    /// may have only the second label's. The first label's score is then 0.
    pub bias: Array<f32>,
    pub weights: Array<f32>,
}

impl LinearClassifier {
    /// Adds the bias and applies the softmax. `scores` has one entry per label, and the outputs are
    /// at its end.
    fn convert_to_probabilities(&self, scores: &mut [f32]) {
        let (implicit_scores, outputs) = scores.split_at_mut(scores.len() - self.bias.len());
        implicit_scores.fill(0.0);
        outputs.iter_mut().zip(self.bias.iter()).for_each(|(score, bias)| *score += bias);
        softmax(scores);
    }

    fn require_vectorizer(&self) -> Result<&Vectorizer> {
        self.vectorizer.as_ref().ok_or_else(|| {
            Error::invalid("this model was trained on a feature matrix, so it takes one, not text")
        })
    }

    /// Returns the probabilities for the rows of `matrix`, as rows x labels.
    pub fn predict_matrix(&self, matrix: SparseView, job: &Job) -> Result<Vec<f32>> {
        let output_count = self.bias.len();
        let label_count = self.labels.len();
        if matrix.column_count * output_count != self.weights.len() {
            return Err(Error::invalid(format!(
                "the model has {} features, but the matrix has {}",
                self.weights.len() / output_count,
                matrix.column_count
            )));
        }
        let binarized: Vec<_>;
        let values = if self.is_binary {
            binarized = matrix.values.iter().map(|&value| f32::from(value > 0.0)).collect();
            &binarized
        } else {
            matrix.values
        };
        let scores = SparseView { values, ..matrix }.multiply(&self.weights, output_count, job)?;
        let mut probabilities = vec![0.0; matrix.row_count() * label_count];
        for (row, scores) in probabilities.chunks_mut(label_count).zip(scores.chunks(output_count))
        {
            row[label_count - output_count..].copy_from_slice(scores);
            self.convert_to_probabilities(row);
        }
        Ok(probabilities)
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(&self.header.kind, &self.header.options);
        archive.header.options["labels"] = json!(self.labels);
        archive.header.options["binary"] = json!(self.is_binary);
        Vectorizer::store(self.vectorizer.as_ref(), &mut archive);
        archive.put("bias", &self.bias);
        archive.put("weights", &self.weights);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let options = &archive.header.options;
        let vectorizer = Vectorizer::restore(archive)?;
        let labels =
            Vec::<String>::deserialize(&options["labels"]).map_err(Error::corrupt_model)?;
        let bias = archive.get::<f32>("bias")?;
        let weights = archive.get::<f32>("weights")?;
        let feature_count =
            vectorizer.as_ref().map_or(weights.len() / bias.len().max(1), Vectorizer::column_count);
        let has_single_output = bias.len() == 1 && labels.len() == 2;
        if labels.len() < 2
            || (bias.len() != labels.len() && !has_single_output)
            || weights.len() != feature_count * bias.len()
        {
            return Err(Error::corrupt_model("the weights do not match the labels and features"));
        }
        Ok(Self {
            header: archive.header.clone(),
            labels,
            vectorizer,
            is_binary: options["binary"] == true,
            bias,
            weights,
        })
    }
}

impl Classifier for LinearClassifier {
    fn labels(&self) -> &[String] {
        &self.labels
    }

    fn predict(&self, record: &Record, probabilities: &mut [f32]) -> Result<()> {
        with_scratch(|scratch| {
            self.require_vectorizer()?.transform_record(record, scratch, None)?;
            let outputs = &mut probabilities[self.labels.len() - self.bias.len()..];
            dispatch!(level(), simd => {
                sum_weighted_rows(simd, &scratch.columns, &scratch.values, &self.weights, outputs);
            });
            self.convert_to_probabilities(probabilities);
            Ok(())
        })
    }

    fn explain(
        &self,
        record: &Record,
        label: usize,
        other_label: usize,
    ) -> Result<Vec<(String, f32)>> {
        let output_count = self.bias.len();
        let get_weight = |column: u32, label: usize| {
            (label + output_count)
                .checked_sub(self.labels.len())
                .map_or(0.0, |output| self.weights[column as usize * output_count + output])
        };
        // Names come from the text, because a hashed model stores none.
        let mut names = HashMap::default();
        let mut record_name = |key: &[u8], column| {
            names.entry(column).or_insert_with(|| format_key(key));
        };
        let vectorizer = self.require_vectorizer()?;
        let row = with_scratch(|scratch| {
            vectorizer.transform_record(record, scratch, Some(&mut record_name))?;
            let entries = scratch.columns.iter().copied().zip(scratch.values.iter().copied());
            Ok::<Vec<_>, Error>(entries.collect())
        })?;
        let compute_contribution = |(column, value): (u32, f32)| {
            let weight = get_weight(column, label) - get_weight(column, other_label);
            (names[&column].clone(), value * weight)
        };
        Ok(row.into_iter().map(compute_contribution).collect())
    }
}
