//! Sequence labeling with hidden Markov models and conditional random fields.
//!
//! A model converts a [`SentenceBatch`] into a [`Lattice`] of scores. Decoding, marginals,
//! Baum-Welch and the CRF gradient all run on the lattice's Viterbi and forward-backward kernels.

mod base;
mod columns;
mod crf;
mod external;
mod files;
mod hmm;
mod labels;
mod lattice;
mod sentences;
mod tagger;

pub use base::TaggerBase;
pub use columns::{ColumnIndices, ColumnLayout, ReadPurpose};
pub use crf::{Crf, CrfOptions, FeatureTemplates, FeatureWeight};
pub use external::{ExternalTagger, SentenceWords, TaggedWords};
pub use files::{FileFormat, FileOptions, SentenceFiles};
pub use hmm::{BaumWelchOptions, DistributedEStep, Hmm, HmmCounts, ProbabilityTables};
pub use lattice::{Chain, Lattice, LatticeOutput, MAX_LABELS, NO_LABEL, ScoredPath};
pub use sentences::{SentenceBatch, SentenceBatches};
pub use tagger::{Decoding, TagComparison, Tagger};
