//! n-gram counts and back-off language models.
//!
//! Counts and models are the same [`trie`] with different values. Training has three steps:
//! [`count`] sorts segments of the text into tries, merges those tries, and [`estimate`] turns the
//! counts into probabilities. Each step reads arrays sequentially and appends to new ones, so any
//! array can be on disk, and the result is the same at any memory budget and thread count.
//!
//! [`score`] applies a model to text. [`formats`] reads and writes the files of other tools.

mod count;
mod estimate;
mod formats;
mod model;
mod score;
mod trie;
mod vocabulary;

pub use count::{CountOptions, HeldOutRow, NgramCounts};
pub use estimate::{Estimator, Smoothing, estimate_model, fit_loglinear, mix_models};
pub use formats::{KenlmBinary, KenlmContext, read_arpa};
pub use model::BackoffModel;
pub use score::{BatchScores, Predictor, RecordScore, Scorer, SentenceMarkers, TokenScore};
pub use trie::MAX_ORDER;
pub use vocabulary::{END, MARKERS, START, UNKNOWN};
