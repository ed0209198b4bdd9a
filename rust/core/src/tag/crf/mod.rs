//! Linear-chain conditional random fields (Lafferty, `McCallum` and Pereira 2001).
//!
//! A feature is a property of a token that is identified by a byte string, its key. Templates,
//! Python dicts and `CRFsuite` files all produce such keys. The weights are a sparse matrix of
//! features by labels in compressed sparse row form: a feature has weights for all labels or for a
//! subset.

mod builder;
mod crfsuite;
mod examples;
mod features;
mod model;
mod objective;
mod options;
mod parameters;
mod perceptron;
mod shard;
mod sparsity;
mod templates;
mod train;

pub use model::{Crf, FeatureWeight};
pub use options::CrfOptions;
pub use templates::FeatureTemplates;
