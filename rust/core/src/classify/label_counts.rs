//! The sufficient statistics of naive Bayes: the sum of each feature under each label.
//!
//! Counting takes one pass over the corpus and 8 bytes per feature and label. The counts of shards
//! can be merged.

use serde::{Deserialize, Serialize};

use super::linear::TrainingInput;
use super::targets::{LabelOrder, SortedLabels, TargetsBuilder};
use crate::collections::{Array, Interner, SparseView, Vocabulary};
use crate::features::{RecordLabels, Vectorizer, Weighting};
use crate::io::ModelArchive;
use crate::{Error, Job, Result};

const KIND: &str = "label-counts";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CountsMetadata {
    pub labels: Vec<String>,
    /// For each label, the sum of its records' sample weights.
    #[serde(rename = "texts")]
    pub label_weights: Vec<f64>,
    /// Whether a feature counts at most once per record.
    pub binary: bool,
}

pub struct LabelCounts {
    pub(super) metadata: CountsMetadata,
    /// Has every feature: `min_count` and `max_features` apply at estimation.
    pub(super) vectorizer: Option<Vectorizer>,
    pub(super) document_frequencies: Array<u64>,
    /// For each label, the sum of each feature, as the bits of an `f64`.
    pub(super) feature_sums: Vec<Array<u64>>,
}

/// Counts in progress. Labels are numbered in order of first occurrence.
struct CountAccumulator {
    targets: TargetsBuilder,
    binary: bool,
    label_weights: Vec<f64>,
    document_frequencies: Vec<u64>,
    feature_sums: Vec<Vec<f64>>,
}

impl CountAccumulator {
    fn add_rows(&mut self, rows: SparseView, labels: &RecordLabels, job: &Job) -> Result<()> {
        let Self { targets, label_weights, document_frequencies, feature_sums, .. } = self;
        let binary = self.binary;
        let first_record = targets.label_ids.len();
        targets.add_records(labels)?;
        let label_count = targets.names.word_count();
        job.check_memory_budget(
            12 * rows.column_count * label_count,
            "a count for each feature and label",
        )?;
        feature_sums.resize_with(label_count, || vec![0.0; rows.column_count]);
        label_weights.resize(label_count, 0.0);
        document_frequencies.resize(rows.column_count, 0);
        for row in 0..rows.row_count() {
            let &[label] = targets.label_ids.row(first_record + row) else {
                continue;
            };
            let weight = f64::from(targets.sample_weight(first_record + row));
            let sums = &mut feature_sums[label as usize];
            sums.resize(rows.column_count, 0.0);
            label_weights[label as usize] += weight;
            let (columns, values) = rows.row(row);
            for (&column, &value) in columns.iter().zip(values) {
                sums[column as usize] +=
                    weight * if binary { f64::from(value > 0.0) } else { f64::from(value) };
                document_frequencies[column as usize] += 1;
            }
        }
        Ok(())
    }

    fn finish(mut self, vectorizer: Option<Vectorizer>) -> Result<LabelCounts> {
        let SortedLabels { labels, new_ids, .. } = self.targets.sort_labels(LabelOrder::Name)?;
        let mut old_ids: Vec<_> = (0..labels.len()).collect();
        old_ids.sort_by_key(|&id| new_ids[id]);
        let feature_count = self.document_frequencies.len();
        let label_weights = old_ids.iter().map(|&id| self.label_weights[id]).collect();
        let feature_sums = old_ids
            .iter()
            .map(|&id| into_bit_array(std::mem::take(&mut self.feature_sums[id]), feature_count))
            .collect();
        Ok(LabelCounts {
            metadata: CountsMetadata { labels, label_weights, binary: self.binary },
            vectorizer,
            document_frequencies: self.document_frequencies.into(),
            feature_sums,
        })
    }
}

impl LabelCounts {
    /// If `binary` is set, a feature counts at most once per record.
    pub fn train(
        input: TrainingInput,
        targets: TargetsBuilder,
        binary: bool,
        job: &Job,
    ) -> Result<Self> {
        let mut accumulator = CountAccumulator {
            targets,
            binary,
            label_weights: Vec::new(),
            document_frequencies: Vec::new(),
            feature_sums: Vec::new(),
        };
        match input {
            TrainingInput::Matrix(rows) => {
                if !binary && rows.values.iter().any(|&value| value < 0.0) {
                    return Err(Error::invalid(
                        "naive Bayes counts features, so none may be negative; use \
                        LogisticRegression",
                    ));
                }
                accumulator.add_rows(rows, &vec![Some(String::new()); rows.row_count()], job)?;
                accumulator.finish(None)
            }
            TrainingInput::Texts { source, mut extractor } => {
                let names =
                    extractor.count_corpus(source, job, &mut |rows, labels, column_count| {
                        accumulator.add_rows(
                            SparseView::from_buffer(&rows, column_count),
                            labels,
                            job,
                        )
                    })?;
                extractor.config.weighting =
                    if binary { Weighting::Binary } else { Weighting::Counts };
                let features = Vocabulary::new(&names.words().collect::<Vec<_>>());
                accumulator.finish(Some(Vectorizer::new(extractor, features, Vec::new().into())))
            }
        }
    }

    fn is_mergeable_with(&self, other: &Self) -> bool {
        self.metadata.binary == other.metadata.binary
            && match (&self.vectorizer, &other.vectorizer) {
                (Some(left), Some(right)) => left.extractor == right.extractor,
                (None, None) => self.feature_count() == other.feature_count(),
                _ => false,
            }
    }

    pub fn merge(parts: &[&Self], job: &Job) -> Result<Self> {
        let first = parts.first().ok_or_else(|| Error::invalid("there are no counts to merge"))?;
        if !parts.iter().all(|part| part.is_mergeable_with(first)) {
            return Err(Error::invalid(
                "counts can be merged only if they have the same feature options",
            ));
        }
        let mut labels: Vec<_> =
            parts.iter().flat_map(|part| part.metadata.labels.clone()).collect();
        labels.sort_unstable();
        labels.dedup();
        let mut names = Interner::with_capacity(1024);
        let mut document_frequencies: Vec<u64> = Vec::new();
        let mut feature_sums = vec![Vec::new(); labels.len()];
        let mut label_weights = vec![0.0; labels.len()];
        for part in parts {
            // The merged column of each of the part's features.
            let columns: Vec<_> = match &part.vectorizer {
                Some(vectorizer) if !vectorizer.is_hashed() => {
                    vectorizer.features.words().map(|name| names.intern(name) as usize).collect()
                }
                _ => (0..part.feature_count()).collect(),
            };
            let feature_count =
                columns.iter().max().map_or(0, |last| last + 1).max(document_frequencies.len());
            document_frequencies.resize(feature_count, 0);
            for (&column, &count) in columns.iter().zip(part.document_frequencies.iter()) {
                document_frequencies[column] = document_frequencies[column].saturating_add(count);
            }
            for (index, name) in part.metadata.labels.iter().enumerate() {
                job.check_cancelled()?;
                let label = labels.partition_point(|other| other < name);
                label_weights[label] += part.metadata.label_weights[index];
                let sums = &mut feature_sums[label];
                sums.resize(feature_count, 0.0);
                for (&column, &bits) in columns.iter().zip(part.feature_sums[index].iter()) {
                    sums[column] += f64::from_bits(bits);
                }
            }
        }
        let mut vectorizer = first.vectorizer.clone();
        if let Some(vectorizer) = &mut vectorizer {
            vectorizer.features = Vocabulary::new(&names.words().collect::<Vec<_>>());
        }
        let feature_count = document_frequencies.len();
        Ok(Self {
            metadata: CountsMetadata { labels, label_weights, binary: first.metadata.binary },
            vectorizer,
            document_frequencies: document_frequencies.into(),
            feature_sums: feature_sums
                .into_iter()
                .map(|sums| into_bit_array(sums, feature_count))
                .collect(),
        })
    }

    pub fn feature_count(&self) -> usize {
        self.document_frequencies.len()
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(KIND, &self.metadata);
        Vectorizer::store(self.vectorizer.as_ref(), &mut archive);
        archive.put("holders", &self.document_frequencies);
        for (label, sums) in self.feature_sums.iter().enumerate() {
            archive.put(&format!("sums.{label}"), sums);
        }
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let metadata = archive.options::<CountsMetadata>()?;
        let document_frequencies = archive.get::<u64>("holders")?;
        let vectorizer = Vectorizer::restore(archive)?;
        let feature_sums = (0..metadata.labels.len())
            .map(|label| archive.get(&format!("sums.{label}")))
            .collect::<Result<Vec<_>>>()?;
        let mut feature_counts = feature_sums
            .iter()
            .map(|sums| sums.len())
            .chain(vectorizer.as_ref().map(Vectorizer::column_count));
        if metadata.label_weights.len() != feature_sums.len()
            || feature_counts.any(|count| count != document_frequencies.len())
        {
            return Err(Error::corrupt_model("the counts do not match the labels and features"));
        }
        Ok(Self { metadata, vectorizer, document_frequencies, feature_sums })
    }
}

/// Pads `sums` with zeros to `length`, and reinterprets them as integers for storage.
fn into_bit_array(mut sums: Vec<f64>, length: usize) -> Array<u64> {
    sums.resize(length, 0.0);
    bytemuck::cast_vec(sums).into()
}
