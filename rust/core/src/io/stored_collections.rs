//! The tensors that store a vocabulary and a pair table in a model file. Their names are part of
//! the file format.

use super::ModelArchive;
use crate::collections::{PairTable, Vocabulary};
use crate::{Error, Result};

const DEFAULT_VOCABULARY_NAME: &str = "vocabulary";

impl Vocabulary {
    pub fn store(&self, archive: &mut ModelArchive) {
        self.store_as(DEFAULT_VOCABULARY_NAME, archive);
    }

    /// Stores the tensors with the prefix `name`, for a model that has several vocabularies.
    pub fn store_as(&self, name: &str, archive: &mut ModelArchive) {
        archive.put(&format!("{name}.text"), &self.text);
        archive.put(&format!("{name}.offsets"), &self.offsets);
        archive.put(&format!("{name}.table"), &self.table);
    }

    pub fn restore(archive: &ModelArchive) -> Result<Self> {
        Self::restore_as(DEFAULT_VOCABULARY_NAME, archive)
    }

    pub fn restore_as(name: &str, archive: &ModelArchive) -> Result<Self> {
        let text = archive.get(&format!("{name}.text"))?;
        let offsets = archive.get::<u64>(&format!("{name}.offsets"))?;
        let table = archive.get(&format!("{name}.table"))?;
        if offsets.last() != Some(&(text.len() as u64)) || table.len() < 2 * offsets.len() {
            return Err(Error::corrupt_model("the vocabulary's arrays have inconsistent lengths"));
        }
        Ok(Self { text, offsets, table })
    }
}

impl PairTable {
    pub fn store(&self, archive: &mut ModelArchive) {
        archive.put("pairs.filter", &self.filter);
        archive.put("pairs.buckets", &self.buckets);
    }

    pub fn restore(archive: &ModelArchive) -> Result<Self> {
        let table =
            Self { filter: archive.get("pairs.filter")?, buckets: archive.get("pairs.buckets")? };
        if table.filter.is_empty() || table.buckets().len() < 2 {
            return Err(Error::corrupt_model("the pair table is empty"));
        }
        Ok(table)
    }
}
