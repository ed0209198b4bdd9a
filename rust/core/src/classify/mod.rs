//! Text classification: linear models, fastText models, and rules.
//!
//! A model implements [`Classifier`] by computing the label probabilities of one record. Batching
//! is shared. Naive Bayes and logistic regression both produce a [`LinearClassifier`].

mod classifier;
mod fasttext;
mod label_counts;
mod linear;
mod logistic;
mod naive_bayes;
mod probabilities;
mod rules;
mod targets;

pub use classifier::{Classifier, PredictionBatch};
pub use fasttext::{FastText, FastTextOptions, PretrainedVectors};
pub use label_counts::LabelCounts;
pub use linear::{LinearClassifier, TrainingInput};
pub use logistic::LogisticOptions;
pub use naive_bayes::NaiveBayesOptions;
pub use probabilities::argmax;
pub use rules::{Rule, RuleClassifier};
pub use targets::{ClassWeight, EncodedLabels, TargetsBuilder, encode_labels};
