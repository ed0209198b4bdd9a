//! The scores of a batch as `NumPy` columns, and their sums over a corpus. Logarithms are natural.

use std::f64::consts::LN_10;

use fastnlp_core::ngram::{BatchScores, TokenScore};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::convert::NumpyVector;

/// The fields of the Python class `TokenScores`.
#[derive(IntoPyObject)]
struct TokenColumns<'py> {
    log_probs: NumpyVector<'py, f64>,
    orders: NumpyVector<'py, u8>,
    oov: NumpyVector<'py, bool>,
}

/// The fields of the Python class `RecordScores`.
#[derive(IntoPyObject)]
struct RecordColumns<'py> {
    log_prob: NumpyVector<'py, f64>,
    tokens: NumpyVector<'py, i64>,
    oov: NumpyVector<'py, i64>,
}

fn collect_column<'py, R, T: numpy::Element>(
    py: Python<'py>,
    rows: &[R],
    get_field: impl Fn(&R) -> T,
) -> NumpyVector<'py, T> {
    PyArray1::from_iter(py, rows.iter().map(get_field))
}

/// The scores of the tokens and the records of one batch.
#[pyclass(frozen, module = "fastnlp._core")]
pub struct Scores(pub BatchScores);

#[pymethods]
impl Scores {
    /// Returns the same records with other scores for their tokens.
    fn replace(
        &self,
        log_probs: PyReadonlyArray1<f64>,
        orders: PyReadonlyArray1<u8>,
        oov: PyReadonlyArray1<bool>,
    ) -> PyResult<Self> {
        let columns = log_probs.as_slice()?.iter().zip(orders.as_slice()?).zip(oov.as_slice()?);
        let scores = columns.map(|((log_prob, &order), &unknown)| TokenScore {
            log10: (log_prob / LN_10) as f32,
            order,
            unknown,
        });
        self.0.with_token_scores(scores.collect()).map(Self).ok_or_else(|| {
            PyValueError::new_err(format!("expected scores for {} tokens", self.0.tokens.len()))
        })
    }

    fn get_token_columns<'py>(&self, py: Python<'py>) -> TokenColumns<'py> {
        let tokens = &self.0.tokens;
        TokenColumns {
            log_probs: collect_column(py, tokens, |token| f64::from(token.log10) * LN_10),
            orders: collect_column(py, tokens, |token| token.order),
            oov: collect_column(py, tokens, |token| token.unknown),
        }
    }

    fn get_record_columns<'py>(&self, py: Python<'py>) -> RecordColumns<'py> {
        let records = &self.0.records;
        RecordColumns {
            log_prob: collect_column(py, records, |record| record.log_prob),
            tokens: collect_column(py, records, |record| record.tokens as i64),
            oov: collect_column(py, records, |record| record.unknown_count as i64),
        }
    }
}

/// The sums over all records that were not skipped.
#[pyclass(get_all, module = "fastnlp._core")]
#[derive(Default)]
pub struct ScoreTotals {
    log_prob: f64,
    /// The log probability of the tokens that are in the vocabulary.
    known_log_prob: f64,
    record_count: usize,
    token_count: usize,
    unknown_count: usize,
}

#[pymethods]
impl ScoreTotals {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Adds the records one at a time, so that the batch sizes do not affect the rounding.
    fn add_scores(&mut self, scores: &Scores) {
        for record in scores.0.records.iter().filter(|record| !record.is_skipped()) {
            self.log_prob += record.log_prob;
            self.known_log_prob += record.known_log_prob;
            self.record_count += 1;
            self.token_count += record.tokens;
            self.unknown_count += record.unknown_count;
        }
    }
}
