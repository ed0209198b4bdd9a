//! A vocabulary with a vector for each word.

use serde_json::Value;

use crate::collections::{Array, Vocabulary};
use crate::io::ModelArchive;
use crate::math::simd::{dispatch, level};
use crate::preprocessor::Preprocessor;
use crate::runtime::prefetch_slice;
use crate::text::{Record, Source, Tokens, collect_batches};
use crate::{Error, Job, Result};

/// The number of words between the prefetch of a row and its use.
const PREFETCH_DISTANCE: usize = 8;
const UNKNOWN_ID: u32 = u32::MAX;

pub struct Vectors {
    kind: String,
    pub vocabulary: Vocabulary,
    pub dim: usize,
    /// Row-major, with a row for each word.
    pub matrix: Array<f32>,
    /// The context vectors from training, in the layout of `matrix`, or empty.
    pub context_matrix: Array<f32>,
    /// The count of each word in training, or empty.
    pub word_counts: Array<u64>,
    pub preprocessor: Preprocessor,
    options: Value,
}

impl Vectors {
    /// Creates vectors without training state. `options` must be a JSON object.
    pub fn new(
        kind: &str,
        vocabulary: Vocabulary,
        matrix: Array<f32>,
        preprocessor: Preprocessor,
        options: Value,
    ) -> Result<Self> {
        let dim = matrix.len().checked_div(vocabulary.word_count()).unwrap_or(0);
        if dim == 0 || dim * vocabulary.word_count() != matrix.len() || !options.is_object() {
            return Err(Error::corrupt_model("the matrix does not have a row for each word"));
        }
        Ok(Self {
            kind: kind.into(),
            vocabulary,
            dim,
            matrix,
            context_matrix: Vec::new().into(),
            word_counts: Vec::new().into(),
            preprocessor,
            options,
        })
    }

    pub fn with_training_state(self, context_matrix: Array<f32>, word_counts: Array<u64>) -> Self {
        Self { context_matrix, word_counts, ..self }
    }

    #[inline]
    pub fn row(&self, word: u32) -> &[f32] {
        &self.matrix[word as usize * self.dim..][..self.dim]
    }

    /// Returns the row of `word`, after normalizing it as the training text was.
    pub fn find_word(&self, word: &str) -> Option<u32> {
        self.vocabulary.id(self.preprocessor.normalize_token(word).as_bytes())
    }

    /// Appends to `means` the mean vector of each record's known words, or zeros if it has none.
    pub fn embed_records<'a>(
        &self,
        records: impl Iterator<Item = Record<'a>>,
        means: &mut Vec<f32>,
    ) -> Result<()> {
        let mut tokens = Tokens::default();
        let mut ids = Vec::new();
        let mut sums = vec![0.0f64; self.dim];
        for record in records {
            tokens.clear();
            ids.clear();
            self.preprocessor.split(&record, &mut tokens)?;
            self.vocabulary.lookup(tokens.text(), &tokens.spans.values, UNKNOWN_ID, &mut ids);
            ids.retain(|&id| id != UNKNOWN_ID);
            sums.fill(0.0);
            dispatch!(level(), _ => for index in 0..ids.len() + PREFETCH_DISTANCE {
                prefetch_slice(ids.get(index).map_or(&[], |&id| self.row(id)));
                let current = index.checked_sub(PREFETCH_DISTANCE);
                let row = current.map_or(&[][..], |index| self.row(ids[index]));
                for (sum, &value) in sums.iter_mut().zip(row) {
                    *sum += f64::from(value);
                }
            });
            let scale = 1.0 / ids.len().max(1) as f64;
            means.extend(sums.iter().map(|sum| (sum * scale) as f32));
        }
        Ok(())
    }

    pub fn embed_source(&self, source: &mut dyn Source, job: &Job) -> Result<Vec<f32>> {
        collect_batches(source, job, |batch, means| self.embed_records(batch.records(), means))
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(&self.kind, &self.options);
        self.preprocessor.store(&mut archive);
        self.vocabulary.store(&mut archive);
        archive.put("matrix", &self.matrix);
        archive.put("context", &self.context_matrix);
        archive.put("counts", &self.word_counts);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let vocabulary = Vocabulary::restore(archive)?;
        let preprocessor = Preprocessor::restore(archive)?;
        let matrix = archive.get("matrix")?;
        let vectors =
            Self::new(&archive.header.kind, vocabulary, matrix, preprocessor, archive.options()?)?
                .with_training_state(archive.get("context")?, archive.get("counts")?);
        if ![0, vectors.matrix.len()].contains(&vectors.context_matrix.len())
            || ![0, vectors.vocabulary.word_count()].contains(&vectors.word_counts.len())
        {
            return Err(Error::corrupt_model("the vector arrays have inconsistent lengths"));
        }
        Ok(vectors)
    }
}
