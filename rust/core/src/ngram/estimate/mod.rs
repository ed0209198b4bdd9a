//! Produces back-off models: from counts by smoothing or by log-linear training, and from other
//! models by entropy pruning or by mixing.

mod interpolate;
mod join;
mod loglinear;
mod mix;
mod prune;
mod smoothing;
mod suffix_links;

pub use interpolate::estimate_model;
pub use loglinear::fit_loglinear;
pub use mix::mix_models;
pub use smoothing::{Discounts, Estimator, Smoothing};
