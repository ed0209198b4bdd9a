//! IBM Models 3, 4 and 5 (Brown et al. 1993).
//!
//! Each conditioning word chooses how many words it generates (its *fertility*), and then their
//! positions (the *distortion*). A conditioning word with its generated positions is a *cept*.
//!
//! The probability of an alignment is the product of a factor for NULL, the translation
//! probabilities, and one factor per cept. A cept's factor is a product of a few entries of one flat
//! table ([`layout`]), whose expected counts have the same layout. The sum over all alignments is
//! intractable, so it is approximated by the neighborhood of a local optimum ([`climb`]).

mod classes;
mod climb;
mod estimate;
mod layout;
mod model;
mod position_set;

pub use classes::{LanguageClasses, WordClasses};
pub use climb::{CountUpdate, HillClimber};
pub use layout::FertilityLayout;
pub use model::{DirectedPair, FertilityModel};
pub use position_set::MAX_SENTENCE_LENGTH;
