//! The file formats of other tools: ARPA, the binary layouts of `KenLM`, and counts as text.

mod arpa;
mod counts_tsv;
mod kenlm;
mod line_writer;

pub use arpa::read_arpa;
pub use kenlm::{KenlmBinary, KenlmContext, KenlmWindow};
