//! Brown clustering (Brown et al. 1992), and the class bigram language model.
//!
//! Clustering builds a binary tree over the vocabulary by repeatedly merging the two clusters that
//! lose the least mutual information between adjacent tokens. Its memory is linear in the number of
//! distinct bigrams and quadratic in the number of clusters.

mod bigrams;
mod class_lm;
mod gain;
mod greedy;
mod model;
mod train;
mod window;

pub use class_lm::ClassLm;
pub use model::{BrownOptions, ClusterRow, Clusters, MAX_CLUSTERS};
