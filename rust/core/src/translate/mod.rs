//! Phrase-based translation (Koehn, Och and Marcu 2003).
//!
//! A translation's score is a weighted sum of [`features`], which include the two factors of the
//! noisy channel p(e) p(f | e). [`extract`] builds the phrase [`table`] from word alignments, and
//! [`search`] decodes with it and with an n-gram language model.

mod extract;
mod features;
mod lattice;
mod lm_states;
mod options;
mod phrase;
mod scored;
mod search;
mod table;

pub use features::{DecoderOptions, FeatureVector};
pub use lattice::Translation;
pub use search::Decoder;
pub use table::PhraseTable;
