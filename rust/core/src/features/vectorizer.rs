//! Maps texts to rows of weighted features, with a fixed vocabulary or by hashing.
//!
//! The cost of a text is linear in its number of n-grams.

use super::config::{FeatureConfig, Weighting};
use super::extractor::FeatureExtractor;
use super::keys::{UNKNOWN_ID, format_key, hash_key};
use super::scratch::{FeatureScratch, with_scratch};
use crate::collections::{Array, SparseBuffer, Vocabulary};
use crate::io::ModelArchive;
use crate::math::simd::{dispatch, dot, level, log10_in_place};
use crate::preprocessor::Preprocessor;
use crate::text::{Batch, Record, Source, process_batches};
use crate::{Error, Job, Result};

const KIND: &str = "vectorizer";

/// Receives the key and the column of each feature occurrence.
type KeyObserver<'a> = &'a mut dyn FnMut(&[u8], u32);

#[derive(Clone)]
pub struct Vectorizer {
    pub(crate) extractor: FeatureExtractor,
    /// The key of each column. Empty if features are hashed.
    pub(crate) features: Vocabulary,
    /// The inverse document frequency of each column. Empty unless the weighting is tf-idf.
    idf: Array<f32>,
}

impl Vectorizer {
    pub(crate) fn new(extractor: FeatureExtractor, features: Vocabulary, idf: Array<f32>) -> Self {
        Self { extractor, features, idf }
    }

    pub fn is_hashed(&self) -> bool {
        self.extractor.config.is_hashed()
    }

    pub fn column_count(&self) -> usize {
        self.extractor.config.column_count(self.features.word_count())
    }

    /// The name of a hashed feature is `#` and its column.
    pub fn format_column_name(&self, column: u32) -> String {
        if self.is_hashed() { format!("#{column}") } else { format_key(self.features.word(column)) }
    }

    /// Replaces the counts in `values` by their weighted values.
    pub(super) fn weight_row(&self, columns: &[u32], values: &mut [f32]) {
        match self.extractor.config.weighting {
            Weighting::Counts => {}
            Weighting::Binary => values.fill(1.0),
            Weighting::Tfidf => {
                log10_in_place(values);
                for (value, &column) in values.iter_mut().zip(columns) {
                    *value = (1.0 + *value * std::f32::consts::LN_10) * self.idf[column as usize];
                }
                dispatch!(level(), _ => {
                    let scale = dot(values, values).sqrt().recip() as f32;
                    for value in values {
                        *value *= scale;
                    }
                });
            }
        }
    }

    /// Applies the weighting to `rows` of counts.
    pub(crate) fn apply_weighting(&self, mut rows: SparseBuffer) -> SparseBuffer {
        for &[start, end] in rows.offsets.array_windows() {
            let entries = start as usize..end as usize;
            self.weight_row(&rows.columns[entries.clone()], &mut rows.values[entries]);
        }
        rows
    }

    /// Sets `scratch.columns` and `scratch.values` to the row of `record`.
    pub(crate) fn transform_record(
        &self,
        record: &Record,
        scratch: &mut FeatureScratch,
        mut observer: Option<KeyObserver>,
    ) -> Result<()> {
        self.extractor.extract_ids(record, scratch, |text, keys, ids| {
            match self.extractor.config.buckets {
                Some(buckets) => {
                    ids.extend(keys.iter().map(|key| hash_key(&text[key.range()], buckets)));
                }
                None => self.features.lookup(text, keys, UNKNOWN_ID, ids),
            }
            if let Some(observe) = &mut observer {
                for (key, &id) in keys.iter().zip(&ids[ids.len() - keys.len()..]) {
                    observe(&text[key.range()], id);
                }
            }
        })?;
        scratch.count_ids(self.column_count());
        self.weight_row(&scratch.columns, &mut scratch.values);
        Ok(())
    }

    /// Returns a row for each record of `batch`, with its columns in ascending order.
    pub(crate) fn transform_batch(&self, batch: &Batch, job: &Job) -> Result<SparseBuffer> {
        with_scratch(|scratch| {
            // An entry packs its column above the bits of its value, so that it sorts as an integer.
            let mut entries = Vec::new();
            let mut offsets = vec![0];
            for record in batch.records() {
                job.check_cancelled()?;
                self.transform_record(&record, scratch, None)?;
                let start = entries.len();
                entries.extend(
                    scratch.columns.iter().zip(&scratch.values).map(|(&column, value)| {
                        u64::from(column) << 32 | u64::from(value.to_bits())
                    }),
                );
                entries[start..].sort_unstable();
                offsets.push(entries.len() as u64);
            }
            let columns = entries.iter().map(|entry| (entry >> 32) as u32).collect();
            let values = entries.iter().map(|&entry| f32::from_bits(entry as u32)).collect();
            Ok(SparseBuffer { offsets, columns, values })
        })
    }

    pub fn transform(&self, source: &mut dyn Source, job: &Job) -> Result<SparseBuffer> {
        let mut matrix = SparseBuffer::default();
        let append_rows = |rows| {
            matrix.append(&rows);
            Ok(())
        };
        process_batches(
            source,
            256 << 10,
            job,
            |batch| self.transform_batch(batch, job),
            append_rows,
        )?;
        Ok(matrix)
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(KIND, self.extractor.config);
        self.extractor.preprocessor.store(&mut archive);
        self.features.store(&mut archive);
        archive.put("idf", &self.idf);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let config: FeatureConfig = archive.options()?;
        let extractor = FeatureExtractor { config, preprocessor: Preprocessor::restore(archive)? };
        let model = Self::new(extractor, Vocabulary::restore(archive)?, archive.get("idf")?);
        let has_idf = config.weighting == Weighting::Tfidf;
        if model.idf.len() != model.column_count() * usize::from(has_idf) {
            return Err(Error::corrupt_model("the idf weights do not match the features"));
        }
        Ok(model)
    }

    /// Stores a model's `vectorizer` in its `archive`. A model trained on a matrix has none.
    pub(crate) fn store(vectorizer: Option<&Self>, archive: &mut ModelArchive) {
        vectorizer.inspect(|vectorizer| archive.put_part(KIND, &vectorizer.to_archive()));
    }

    /// The inverse of [`Self::store`].
    pub(crate) fn restore(archive: &ModelArchive) -> Result<Option<Self>> {
        let is_present = !archive.header.options["parts"][KIND].is_null();
        is_present.then(|| Self::from_archive(&archive.part(KIND)?)).transpose()
    }
}
