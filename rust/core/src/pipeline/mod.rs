//! Scores and filters a corpus in one pass, a shard at a time.
//!
//! Each record gets a *row* of `f64`: its verdict, then a label and a score for each step. A step
//! sees only the records that the earlier steps kept. Rows can be stored, so that a second pass can
//! write the records with verdicts that depend on the whole corpus, such as percentiles.
//!
//! `filter` and `scorer` compute rows. `runner` streams a shard through them in blocks, in one of
//! the formats that implement `format::ShardFormat`: `lines`, `bitext` and `table`.

mod bitext;
mod ccnet;
mod filter;
mod format;
mod importance;
mod lines;
mod normalize;
mod outputs;
mod runner;
mod scorer;
mod table;

pub use ccnet::CcnetScorer;
pub use filter::{Filter, Step, StepConfig};
pub use format::ShardOptions;
pub use importance::DsirFeatures;
pub use normalize::Preset;
pub use outputs::OutputPaths;
pub use scorer::{ClassifierOptions, Scorer, StepResult};
