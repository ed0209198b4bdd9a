//! The scores of a token, of a record and of a batch.

use std::f64::consts::LN_10;

#[derive(Clone, Copy, Default)]
pub struct TokenScore {
    /// The log10 probability.
    pub log10: f32,
    /// The length of the longest n-gram that matched.
    pub order: u8,
    /// Whether the token is out of vocabulary.
    pub unknown: bool,
}

/// The sums over one record. Logarithms are natural.
#[derive(Clone, Copy)]
pub struct RecordScore {
    pub log_prob: f64,
    /// The log probability of the tokens that are in the vocabulary.
    pub known_log_prob: f64,
    /// The number of predicted tokens.
    pub tokens: usize,
    pub unknown_count: usize,
}

impl RecordScore {
    pub(super) const SKIPPED: Self =
        Self { log_prob: f64::NAN, known_log_prob: f64::NAN, tokens: 0, unknown_count: 0 };

    #[inline]
    pub(super) fn from_tokens(scores: &[TokenScore]) -> Self {
        let add_score = |sum: f64, score: &TokenScore| sum + f64::from(score.log10);
        let log10_sum = scores.iter().fold(0.0, add_score);
        let unknown_count = scores.iter().filter(|score| score.unknown).count();
        let known_log10_sum = if unknown_count == 0 {
            log10_sum
        } else {
            scores.iter().filter(|score| !score.unknown).fold(0.0, add_score)
        };
        Self {
            log_prob: log10_sum * LN_10,
            known_log_prob: known_log10_sum * LN_10,
            tokens: scores.len(),
            unknown_count,
        }
    }

    pub fn is_skipped(&self) -> bool {
        self.log_prob.is_nan()
    }
}

pub struct BatchScores {
    /// One for each record. A skipped record has no tokens, and its log probability is NaN.
    pub records: Vec<RecordScore>,
    /// One for each predicted token.
    pub tokens: Vec<TokenScore>,
}

impl BatchScores {
    /// Returns the same records with the scores `tokens`, or `None` if their number differs.
    pub fn with_token_scores(&self, tokens: Vec<TokenScore>) -> Option<Self> {
        let mut remaining = (tokens.len() == self.tokens.len()).then_some(&tokens[..])?;
        let rescore_record = |record: &RecordScore| {
            Some(if record.is_skipped() {
                *record
            } else {
                RecordScore::from_tokens(remaining.split_off(..record.tokens)?)
            })
        };
        let records = self.records.iter().map(rescore_record).collect::<Option<_>>()?;
        Some(Self { records, tokens })
    }
}
