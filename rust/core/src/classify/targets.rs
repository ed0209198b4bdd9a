//! The labels and sample weights of the training records.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Deserialize;

use crate::collections::{Interner, Ragged};
use crate::error::excerpt;
use crate::features::RecordLabels;
use crate::{Error, Parameter, Result, message};

/// Separates the labels of a record that has several.
const LABEL_SEPARATOR: char = '\0';

/// The factor by which the sample weights of each class are multiplied.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClassWeight {
    Uniform,
    /// Gives every class the same total weight.
    Balanced,
    /// A label that is not in the map has the factor 1.
    PerLabel(BTreeMap<String, f32>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LabelOrder {
    Name,
    /// Ties are broken by name.
    DescendingCount,
}

/// Collects labels as the records are read.
pub struct TargetsBuilder {
    /// The label of each record, if the source does not supply labels.
    explicit_labels: Option<Vec<String>>,
    sample_weights: Option<Vec<f32>>,
    class_weight: ClassWeight,
    /// The distinct labels, in order of first occurrence.
    pub(super) names: Interner,
    /// For each record, the ids of its labels in `names`.
    pub(super) label_ids: Ragged<u32>,
    pub(super) allows_multiple_labels: bool,
}

pub(super) struct SortedLabels {
    pub labels: Vec<String>,
    /// The number of records with each label.
    pub counts: Vec<u64>,
    /// Maps an id in `TargetsBuilder::names` to an index in `labels`.
    pub new_ids: Vec<u32>,
}

pub(super) struct Targets {
    pub labels: Vec<String>,
    /// The number of records with each label.
    pub counts: Vec<u64>,
    /// For each record, the indices of its labels. A skipped record has none.
    pub label_ids: Ragged<u32>,
    /// For each record, the product of its sample weight and its class weight.
    pub weights: Vec<f32>,
}

pub struct EncodedLabels {
    /// The distinct labels, sorted.
    pub labels: Vec<String>,
    /// For each record that was not skipped, the index of its label.
    pub ids: Vec<u32>,
}

/// Fails unless there are at least two `labels`.
pub(super) fn check_label_count(labels: &[String]) -> Result<()> {
    match labels {
        [] => Err(Error::Empty("labeled texts")),
        [label] => Err(Error::invalid(format!(
            "every text has the label {label:?}, and a classifier needs two classes or more"
        ))),
        _ => Ok(()),
    }
}

/// Validates and numbers `record_labels`, for a model that is trained outside this crate.
pub fn encode_labels(record_labels: &RecordLabels) -> Result<EncodedLabels> {
    let mut builder = TargetsBuilder::new(None, None, ClassWeight::Uniform);
    builder.add_records(record_labels)?;
    let targets = builder.finish(LabelOrder::Name)?;
    Ok(EncodedLabels { labels: targets.labels, ids: targets.label_ids.values })
}

impl TargetsBuilder {
    pub fn new(
        explicit_labels: Option<Vec<String>>,
        sample_weights: Option<Vec<f32>>,
        class_weight: ClassWeight,
    ) -> Self {
        Self {
            explicit_labels,
            sample_weights,
            class_weight,
            names: Interner::with_capacity(64),
            label_ids: Ragged::default(),
            allows_multiple_labels: false,
        }
    }

    pub(super) fn add_records(&mut self, record_labels: &RecordLabels) -> Result<()> {
        for record_label in record_labels {
            let index = self.label_ids.len();
            let label = match (&self.explicit_labels, record_label) {
                (Some(labels), Some(_)) => Some(labels.get(index).ok_or_else(|| {
                    Error::invalid(format!("there are {index} labels, but more texts"))
                })?),
                _ => record_label.as_ref(),
            };
            if !self.allows_multiple_labels
                && label.is_some_and(|label| label.contains(LABEL_SEPARATOR))
            {
                return Err(Error::invalid(format!(
                    "text {index} has several labels, which only FastText supports"
                )));
            }
            let names = label.into_iter().flat_map(|label| label.split(LABEL_SEPARATOR));
            self.label_ids.values.extend(names.map(|name| self.names.intern(name.as_bytes())));
            self.label_ids.end_row();
        }
        self.check_labels_are_not_texts()
    }

    /// Fails if the labels are numerous, long and nearly all distinct, which indicates that the
    /// label and text columns are swapped.
    fn check_labels_are_not_texts(&self) -> Result<()> {
        let label_count = self.names.word_count();
        if label_count > 200
            && 10 * label_count > 9 * self.label_ids.values.len()
            && self.names.words().map(<[u8]>::len).sum::<usize>() > 30 * label_count
        {
            let example = excerpt(self.names.word(1));
            return Err(Error::invalid(message![
                "nearly every text has a unique label, such as {example}; put the label first, or \
                choose its column with ",
                Parameter::new("label"),
            ]));
        }
        Ok(())
    }

    pub(super) fn sample_weight(&self, record: usize) -> f32 {
        self.sample_weights.as_ref().and_then(|weights| weights.get(record)).copied().unwrap_or(1.0)
    }

    /// Sorts the distinct labels. Fails unless the explicit labels and the sample weights have one
    /// entry per record.
    pub(super) fn sort_labels(&self, order: LabelOrder) -> Result<SortedLabels> {
        let record_count = self.label_ids.len();
        for (name, length) in [
            ("labels", self.explicit_labels.as_ref().map(Vec::len)),
            ("weights", self.sample_weights.as_ref().map(Vec::len)),
        ] {
            if let Some(length) = length.filter(|&length| length != record_count) {
                return Err(Error::invalid(format!(
                    "there are {record_count} texts, but {length} {name}"
                )));
            }
        }
        let mut counts = vec![0u64; self.names.word_count()];
        for &id in &self.label_ids.values {
            counts[id as usize] += 1;
        }
        let mut sorted_ids: Vec<_> = (0..counts.len() as u32).collect();
        sorted_ids.sort_by_key(|&id| {
            let count = if order == LabelOrder::DescendingCount { counts[id as usize] } else { 0 };
            (Reverse(count), self.names.word(id))
        });
        let mut new_ids = vec![0; counts.len()];
        (0..).zip(&sorted_ids).for_each(|(new_id, &id)| new_ids[id as usize] = new_id);
        let decode_name = |&id: &u32| String::from_utf8_lossy(self.names.word(id)).into_owned();
        Ok(SortedLabels {
            labels: sorted_ids.iter().map(decode_name).collect(),
            counts: sorted_ids.iter().map(|&id| counts[id as usize]).collect(),
            new_ids,
        })
    }

    pub(super) fn finish(mut self, order: LabelOrder) -> Result<Targets> {
        let SortedLabels { labels, counts, new_ids } = self.sort_labels(order)?;
        check_label_count(&labels)?;
        for id in &mut self.label_ids.values {
            *id = new_ids[*id as usize];
        }
        let mut class_totals = vec![0.0; labels.len()];
        for (record, ids) in self.label_ids.rows().enumerate() {
            for &id in ids {
                class_totals[id as usize] += f64::from(self.sample_weight(record));
            }
        }
        let factors = self.class_weight.compute_factors(&labels, &class_totals)?;
        let compute_weight = |(record, ids): (usize, &[u32])| {
            ids.first().map_or(0.0, |&id| self.sample_weight(record) * factors[id as usize] as f32)
        };
        let weights = self.label_ids.rows().enumerate().map(compute_weight).collect();
        Ok(Targets { labels, counts, label_ids: self.label_ids, weights })
    }
}

impl ClassWeight {
    /// Returns the factor of each class. `totals` has the sum of each class's sample weights.
    pub(super) fn compute_factors(&self, labels: &[String], totals: &[f64]) -> Result<Vec<f64>> {
        let factors: Vec<_> = match self {
            Self::Uniform => vec![1.0; totals.len()],
            Self::Balanced => {
                let mean = totals.iter().sum::<f64>() / totals.len() as f64;
                totals.iter().map(|&total| if total > 0.0 { mean / total } else { 1.0 }).collect()
            }
            Self::PerLabel(weights) => {
                if let Some(name) = weights.keys().find(|name| !labels.contains(name)) {
                    return Err(Error::invalid(message![
                        Parameter::new("class_weight"),
                        " has {name:?}, which is not the label of any text",
                    ]));
                }
                labels
                    .iter()
                    .map(|label| weights.get(label).copied().map_or(1.0, f64::from))
                    .collect()
            }
        };
        if factors.iter().zip(totals).all(|(factor, total)| factor * total == 0.0) {
            return Err(Error::invalid("every text has a weight of 0"));
        }
        Ok(factors)
    }
}
