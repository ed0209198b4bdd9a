//! First-order hidden Markov models over words (Rabiner 1989).
//!
//! The emission table has a padded row of log probabilities per word, followed by a row per class
//! of unknown words. A lattice therefore consists only of each token's row id.

mod baum_welch;
mod counts;
mod model;
mod smoothing;
mod supervised;
mod unknown_words;

pub use baum_welch::{BaumWelchOptions, DistributedEStep};
pub use counts::HmmCounts;
pub use model::{Hmm, ProbabilityTables};
