//! Word alignment: IBM Models 1 to 5, `fast_align`, and an HMM trained for agreement.
//!
//! Both languages share one vocabulary. A sentence pair has two *sides*: 0 is the source and 1 is
//! the target. A model has two *directions*: direction 0 (forward) generates each target word from a
//! source word or from NULL, and direction 1 (reverse) does the opposite. So direction `d` models
//! p(generated | conditioning), where the *conditioning* sentence is side `d` and the *generated*
//! sentence is side `1 - d`. Arrays of length 2 are indexed by side or by direction.
//!
//! Models that align words independently are trained one direction at a time, grouped by generated
//! word ([`columns`]). The HMM is initialized from such a model and trained one sentence pair at a
//! time ([`pair`], [`counts`]), which is also how every model aligns and scores. Models 3 to 5
//! hill-climb from the HMM's alignment ([`fertility`]).

mod apply;
mod archive;
mod bitext;
mod columns;
mod counts;
mod decode;
mod fertility;
mod hmm;
mod limits;
mod link_matrix;
mod model;
mod numeric;
mod options;
mod pair;
mod pharaoh;
mod prior;
mod reestimate;
mod sample;
mod side_splitter;
mod smoothing;
mod symmetrize;
mod train;

pub use apply::{LinkedPair, PairPosteriors};
pub use bitext::{Bitext, BitextLayout};
pub use counts::ExpectedCounts;
pub use decode::{AlignedBatch, Decoding, OutputFields};
pub use fertility::FertilityModel;
pub use model::{Aligner, LexiconEntry};
pub use options::AlignerOptions;
pub use pharaoh::symmetrize_files;
pub use side_splitter::SideSplitter;
pub use symmetrize::{Link, Symmetrization};
