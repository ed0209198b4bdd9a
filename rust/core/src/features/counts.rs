//! Trains a [`Vectorizer`]: counts the features of a corpus in one pass, then selects among them.
//!
//! Memory grows with the number of distinct features. The rows of counts spill to disk.

use super::config::Weighting;
use super::extractor::{FeatureExtractor, RecordLabels};
use super::keys::UNKNOWN_ID;
use super::matrix::{FeatureMatrix, FeatureMatrixWriter};
use super::vectorizer::Vectorizer;
use crate::collections::{Interner, SparseBuffer, Vocabulary, chunk_rows};
use crate::runtime::for_each_ordered;
use crate::text::Source;
use crate::{Job, Result};

/// The features of a corpus, before selection.
pub(crate) struct FeatureCounts {
    /// Empty if features are hashed.
    pub names: Interner,
    document_frequencies: Vec<u64>,
    document_count: usize,
    /// A row of counts for each record, if rows were requested.
    pub counts: FeatureMatrix,
    extractor: FeatureExtractor,
}

impl FeatureCounts {
    /// Counts the features of `source`. `counts` has no rows unless `keep_rows` is set.
    /// `on_labels` receives the labels of each batch.
    pub fn from_source(
        source: &mut dyn Source,
        extractor: FeatureExtractor,
        keep_rows: bool,
        job: &Job,
        on_labels: &mut dyn FnMut(&RecordLabels) -> Result<()>,
    ) -> Result<Self> {
        let mut writer = FeatureMatrixWriter::new(job);
        let mut document_frequencies = Vec::new();
        let mut document_count = 0;
        let names = extractor.count_corpus(source, job, &mut |rows, labels, column_count| {
            document_frequencies.resize(column_count, 0u64);
            rows.columns.iter().for_each(|&column| document_frequencies[column as usize] += 1);
            document_count += labels.iter().flatten().count();
            on_labels(labels)?;
            if keep_rows { writer.push(&rows) } else { Ok(()) }
        })?;
        Ok(Self {
            names,
            document_frequencies,
            document_count,
            counts: writer.finish()?,
            extractor,
        })
    }

    /// Wraps a matrix of counts from the user. Duplicates in `column_names` are stored once.
    pub fn from_matrix(
        counts: FeatureMatrix,
        column_names: &[String],
        extractor: FeatureExtractor,
    ) -> Self {
        let mut names = Interner::with_capacity(column_names.len());
        for name in column_names {
            names.intern(name.as_bytes());
        }
        let mut document_frequencies = vec![0; column_names.len()];
        for &column in &*counts.columns {
            if let Some(frequency) = document_frequencies.get_mut(column as usize) {
                *frequency += 1;
            }
        }
        let document_count = counts.row_count();
        Self { names, document_frequencies, document_count, counts, extractor }
    }

    /// For each feature, the number of documents that contain it.
    pub fn document_frequencies(&self) -> &[u64] {
        &self.document_frequencies
    }

    /// The number of records that were not skipped.
    pub fn document_count(&self) -> usize {
        self.document_count
    }

    /// Returns a vectorizer whose columns are `selected_ids`, and its weighted rows for the corpus.
    pub fn into_vectorizer(
        self,
        selected_ids: &[u32],
        job: &Job,
    ) -> Result<(Vectorizer, FeatureMatrix)> {
        let config = self.extractor.config;
        let mut new_columns = vec![UNKNOWN_ID; self.document_frequencies.len()];
        (0..).zip(selected_ids).for_each(|(column, &id)| new_columns[id as usize] = column);
        let compute_idf = |&id: &u32| {
            let frequency = self.document_frequencies[id as usize];
            1.0 + ((1 + self.document_count) as f32 / (1 + frequency) as f32).ln()
        };
        let named_ids = if config.is_hashed() { &[] } else { selected_ids };
        let names: Vec<_> = named_ids.iter().map(|&id| self.names.word(id)).collect();
        let idf = match config.weighting {
            Weighting::Tfidf => selected_ids.iter().map(compute_idf).collect(),
            Weighting::Counts | Weighting::Binary => Vec::new(),
        };
        let vectorizer = Vectorizer::new(self.extractor, Vocabulary::new(&names), idf.into());

        // Renumbers and weights rows in place, dropping the entries of unselected features.
        let convert_rows = |row_range| {
            let SparseBuffer { mut offsets, mut columns, mut values } =
                self.counts.read_rows(row_range)?;
            let mut read_index = 0;
            let mut write_index = 0;
            for end in &mut offsets[1..] {
                let start = write_index;
                for entry in std::mem::replace(&mut read_index, *end as usize)..*end as usize {
                    let column = new_columns[columns[entry] as usize];
                    columns[write_index] = column;
                    values[write_index] = values[entry];
                    write_index += usize::from(column != UNKNOWN_ID);
                }
                vectorizer
                    .weight_row(&columns[start..write_index], &mut values[start..write_index]);
                *end = write_index as u64;
            }
            columns.truncate(write_index);
            values.truncate(write_index);
            Ok(SparseBuffer { offsets, columns, values })
        };
        let mut writer = FeatureMatrixWriter::new(job);
        let row_ranges = chunk_rows(&self.counts.offsets, 1 << 16).map(Ok);
        for_each_ordered(job, row_ranges, convert_rows, |rows| writer.push(&rows))?;
        Ok((vectorizer, writer.finish()?))
    }
}

impl Vectorizer {
    /// Returns the vectorizer of `source` and, if `keep_rows` is set, its rows for the corpus.
    /// `on_labels` receives the labels of each batch.
    pub fn train(
        source: &mut dyn Source,
        extractor: FeatureExtractor,
        keep_rows: bool,
        job: &Job,
        on_labels: &mut dyn FnMut(&RecordLabels) -> Result<()>,
    ) -> Result<(Self, FeatureMatrix)> {
        let config = extractor.config;
        let counts = FeatureCounts::from_source(source, extractor, keep_rows, job, on_labels)?;
        let selected_ids = config.select_features(counts.document_frequencies())?;
        counts.into_vectorizer(&selected_ids, job)
    }
}
