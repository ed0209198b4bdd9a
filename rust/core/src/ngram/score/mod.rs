//! Scores text with a language model.
//!
//! [`Predictor`] turns records into ids and sums their scores for any kind of model. `window` is
//! the kernel for the trie of a back-off model.

mod predictor;
mod results;
mod scorer;
mod window;

pub use predictor::{Predictor, SentenceMarkers};
pub use results::{BatchScores, RecordScore, TokenScore};
pub use scorer::{Scorer, score_ngrams};
