//! Applies a sequence of steps to records, and produces their rows.

use serde::Deserialize;
use serde_json::{Value, json};

use super::scorer::{Scorer, StepResult};
use crate::{Job, Result};

/// A verdict is one of these, or the one-based number of the step that rejected the record.
pub(super) const KEPT: f64 = 0.0;
const MALFORMED: f64 = -1.0;

/// What a step reads, which fields it adds, and which records it keeps.
#[derive(Deserialize)]
pub struct StepConfig {
    /// The output field of the score. If there are `labels`, it holds the label instead, and the
    /// score is in `{name}_score`.
    name: String,
    labels: Option<Vec<String>>,
    /// The indices of the step's inputs among a record's texts.
    text_indices: Vec<usize>,
    at_least: Option<f64>,
    at_most: Option<f64>,
    /// The indices in `labels` of the labels to keep.
    keep: Option<Vec<u32>>,
    /// Whether the score is written as an integer.
    is_count: bool,
}

impl StepConfig {
    /// A score of NaN fails every bound.
    fn accepts(&self, StepResult { label, score }: StepResult) -> bool {
        self.at_least.is_none_or(|min| score >= min)
            && self.at_most.is_none_or(|max| score <= max)
            && self.keep.as_ref().is_none_or(|keep| keep.contains(&(label as u32)))
    }
}

pub struct Step {
    pub config: StepConfig,
    pub scorer: Scorer,
}

pub struct Filter {
    pub steps: Vec<Step>,
}

impl Filter {
    pub(super) fn row_length(&self) -> usize {
        1 + 2 * self.steps.len()
    }

    /// Returns the concatenated rows of `records`. A record is a list of texts, which is empty if
    /// the record is malformed. The label and score of a step that did not run are NaN.
    pub fn score_records<T: AsRef<str>>(&self, records: &[Vec<T>], job: &Job) -> Result<Vec<f64>> {
        let row_length = self.row_length();
        let mut rows = vec![f64::NAN; row_length * records.len()];
        for (row, texts) in rows.chunks_mut(row_length).zip(records) {
            row[0] = if texts.is_empty() { MALFORMED } else { KEPT };
        }
        let mut kept_records: Vec<_> =
            (0..records.len()).filter(|&record| !records[record].is_empty()).collect();
        for (step_index, Step { config, scorer }) in self.steps.iter().enumerate() {
            let get_texts = |&record: &usize| {
                config.text_indices.iter().map(move |&index| records[record][index].as_ref())
            };
            let texts: Vec<_> = kept_records.iter().flat_map(get_texts).collect();
            let mut results = scorer.score_texts(&texts, job)?.into_iter();
            kept_records.retain(|&record| {
                let result = results.next().unwrap_or(StepResult::MISSING);
                let is_kept = config.accepts(result);
                let row = &mut rows[record * row_length..];
                row[0] = if is_kept { KEPT } else { step_index as f64 + 1.0 };
                row[1 + 2 * step_index] = result.label;
                row[2 + 2 * step_index] = result.score;
                is_kept
            });
        }
        Ok(rows)
    }

    /// Returns the names of the fields that the steps add to a record.
    pub(super) fn list_field_names(&self) -> Vec<String> {
        let names = self.steps.iter().flat_map(|Step { config, .. }| {
            let score_name = config.labels.as_ref().map(|_| format!("{}_score", config.name));
            [Some(config.name.clone()), score_name]
        });
        names.flatten().collect()
    }

    /// Returns the values of those fields in `row`, up to the last step that ran.
    pub(super) fn list_field_values(&self, row: &[f64]) -> impl Iterator<Item = Value> {
        let results = self.steps.iter().zip(row[1..].as_chunks().0);
        results.take_while(|(_, [label, _])| !label.is_nan()).flat_map(
            |(Step { config, .. }, &[label, score])| {
                let label = config.labels.as_ref().map(|labels| json!(labels.get(label as usize)));
                let is_integer = config.is_count && score.is_finite();
                let score = if is_integer { json!(score as u64) } else { json!(score) };
                label.into_iter().chain([score])
            },
        )
    }

    /// Returns the name of the step that `verdict` refers to, if any.
    pub(super) fn get_rejecting_step(&self, verdict: f64) -> Option<&str> {
        self.steps.get((verdict as usize).wrapping_sub(1)).map(|step| &*step.config.name)
    }
}
