//! Counts the n-grams of a corpus, and answers queries about the counts.

mod counter;
mod counts;

pub use counter::CountOptions;
pub use counts::{HeldOutRow, NgramCounts};
