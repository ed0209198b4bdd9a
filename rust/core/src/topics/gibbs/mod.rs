//! LDA by collapsed Gibbs sampling (Griffiths and Steyvers 2004), and the author-topic model
//! (Rosen-Zvi, Griffiths, Steyvers and Smyth 2004). A token's *owner* is its document in LDA, and
//! its author in the author-topic model.
//!
//! Owners and words are each split into P groups, which gives a grid of P x P cells of tokens. The
//! cells of one diagonal share no row of counts, so they are sampled in parallel (Yan, Xu and Qi
//! 2009). They share only the topic totals, and each sees the others' changes one phase late. P
//! depends only on the corpus, and each cell has its own random stream, so the result does not
//! depend on the number of threads.
//!
//! A token costs O(topics) with the [`dense`] kernel, and about O(topics in its document) with the
//! [`sparse`] kernel.

mod categorical;
mod chain;
mod count_table;
mod dense;
mod grid;
mod kernel;
mod priors;
mod sparse;
#[cfg(test)]
mod tests;
mod trainer;

pub use trainer::{GibbsTrainer, WARM_START_SWEEPS};
