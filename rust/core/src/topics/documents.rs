//! A training corpus as a sparse document-by-word matrix.

use std::cmp::Reverse;

use super::word_filter::{RemovalReason, WordFilter, WordSelection};
use crate::collections::{Array, SparseBuffer, SparseView, Vocabulary, chunk_rows};
use crate::features::{
    FeatureCounts, FeatureExtractor, FeatureMatrix, FeatureMatrixWriter, Vectorizer,
};
use crate::io::ModelArchive;
use crate::message::{Message, Parameter};
use crate::text::Source;
use crate::{Error, Job, Result, message};

/// The words that a model uses, and those that were removed.
#[derive(Clone)]
pub struct Lexicon {
    pub vectorizer: Vectorizer,
    /// Sorted by descending document frequency.
    pub removed_words: Vocabulary,
    /// A `RemovalReason` for each of `removed_words`.
    pub removal_reasons: Array<u8>,
}

pub struct Documents {
    pub lexicon: Lexicon,
    /// Has the weighting of `lexicon.vectorizer`.
    pub matrix: FeatureMatrix,
    /// The number of tokens of each word.
    pub word_totals: Vec<f64>,
}

fn sum_word_counts(counts: &FeatureMatrix, word_count: usize, job: &Job) -> Result<Vec<f64>> {
    let mut totals = vec![0.0; word_count];
    for rows in chunk_rows(&counts.offsets, 1 << 16) {
        job.check_cancelled()?;
        let SparseBuffer { columns, values, .. } = counts.read_rows(rows)?;
        for (column, value) in columns.into_iter().zip(values) {
            totals[column as usize] += f64::from(value);
        }
    }
    Ok(totals)
}

fn describe_removal(
    selection: &WordSelection,
    corpus: &FeatureCounts,
    token_percent: f64,
) -> Message {
    let reasons = selection.reasons.iter().flatten();
    let rare_count = reasons.clone().filter(|&&reason| reason == RemovalReason::Rare).count();
    let other_count = reasons.count() - rare_count;
    let mut notice = message![
        "words left out: {rare_count} rare words and {other_count} stop words or symbols \
         ({token_percent:.0}% of the tokens); the model lists them as removed"
    ];
    if !selection.derived_stop_words.is_empty() {
        let ids = selection.derived_stop_words.iter().take(8);
        let words: Vec<_> = ids.map(|&id| String::from_utf8_lossy(corpus.names.word(id))).collect();
        notice.push(message![
            ". The least certain stop words, which ",
            Parameter::new("keep_words"),
            " can keep: ",
            words.join(", "),
        ]);
    }
    notice
}

impl Documents {
    /// Counts the words that `filter` keeps. Columns are sorted by descending document frequency.
    pub fn from_source(
        source: &mut dyn Source,
        extractor: FeatureExtractor,
        filter: &WordFilter,
        job: &Job,
    ) -> Result<Self> {
        let corpus =
            FeatureCounts::from_source(source, extractor.clone(), true, job, &mut |_| Ok(()))?;
        let mut ranked_ids = extractor.config.select_features(corpus.document_frequencies())?;
        ranked_ids.sort_by_key(|&id| Reverse(corpus.document_frequencies()[id as usize]));
        let totals = sum_word_counts(&corpus.counts, ranked_ids.len(), job)?;
        let selection =
            filter.select_words(&corpus, &totals, &ranked_ids, &extractor.preprocessor, job)?;
        let (kept_ids, removed_ids): (Vec<u32>, Vec<u32>) =
            ranked_ids.iter().partition(|&&id| selection.reasons[id as usize].is_none());
        if kept_ids.is_empty() {
            return Err(Error::invalid(message![
                "every word was removed; lower ",
                Parameter::new("min_count"),
                ", raise ",
                Parameter::new("max_share"),
                " or change ",
                Parameter::new("stop_words"),
            ]));
        }
        if !removed_ids.is_empty() {
            let count_tokens = |ids: &[u32]| ids.iter().map(|&id| totals[id as usize]).sum::<f64>();
            let token_percent = 100.0 * count_tokens(&removed_ids) / count_tokens(&ranked_ids);
            job.add_notice(describe_removal(&selection, &corpus, token_percent));
        }
        let removed_words: Vec<_> = removed_ids.iter().map(|&id| corpus.names.word(id)).collect();
        let removed_words = Vocabulary::new(&removed_words);
        let reasons: Vec<u8> = removed_ids
            .iter()
            .filter_map(|&id| Some(selection.reasons[id as usize]? as u8))
            .collect();
        let (vectorizer, matrix) = corpus.into_vectorizer(&kept_ids, job)?;
        Ok(Self {
            lexicon: Lexicon { vectorizer, removed_words, removal_reasons: reasons.into() },
            matrix,
            word_totals: kept_ids.iter().map(|&id| totals[id as usize]).collect(),
        })
    }

    /// Copies the user's `counts`, whose columns are `words`. No word is removed.
    pub fn from_matrix(
        counts: SparseView,
        words: &[String],
        extractor: FeatureExtractor,
        job: &Job,
    ) -> Result<Self> {
        let mut writer = FeatureMatrixWriter::new(job);
        for rows in chunk_rows(counts.offsets, 1 << 16) {
            writer.push(&counts.copy_rows(rows))?;
        }
        let corpus = FeatureCounts::from_matrix(writer.finish()?, words, extractor);
        let word_count = corpus.names.word_count();
        let column_count = counts.column_count;
        if word_count != column_count {
            return Err(Error::invalid(message![
                Parameter::new("vocabulary"),
                " has {word_count} distinct words, but the matrix has {column_count} columns",
            ]));
        }
        let word_totals = sum_word_counts(&corpus.counts, column_count, job)?;
        if word_totals.iter().all(|&total| total == 0.0) {
            return Err(Error::invalid("the matrix is empty: it has no counts to train on"));
        }
        let all_ids: Vec<_> = (0..column_count as u32).collect();
        let (vectorizer, matrix) = corpus.into_vectorizer(&all_ids, job)?;
        let lexicon = Lexicon {
            vectorizer,
            removed_words: Vocabulary::new(&[]),
            removal_reasons: Vec::new().into(),
        };
        Ok(Self { lexicon, matrix, word_totals })
    }

    pub fn document_count(&self) -> usize {
        self.matrix.row_count()
    }

    pub fn word_count(&self) -> usize {
        self.word_totals.len()
    }

    pub fn token_count(&self) -> f64 {
        self.word_totals.iter().sum()
    }

    pub fn as_sparse(&self) -> SparseView<'_> {
        self.matrix.as_sparse(self.word_count())
    }
}

impl Lexicon {
    pub fn words(&self) -> &Vocabulary {
        &self.vectorizer.features
    }

    pub(super) fn store(&self, archive: &mut ModelArchive) {
        Vectorizer::store(Some(&self.vectorizer), archive);
        self.removed_words.store_as("removed", archive);
        archive.put("reasons", &self.removal_reasons);
    }

    pub(super) fn restore(archive: &ModelArchive) -> Result<Self> {
        let vectorizer = Vectorizer::restore(archive)?.filter(|vectorizer| !vectorizer.is_hashed());
        Ok(Self {
            vectorizer: vectorizer.ok_or_else(|| Error::corrupt_model("it has no vocabulary"))?,
            removed_words: Vocabulary::restore_as("removed", archive)?,
            removal_reasons: archive.get("reasons")?,
        })
    }
}
