//! Trains a tokenizer from word counts. The result does not depend on the number of threads.

mod alphabet;
mod bpe;
mod options;
mod pair_index;
mod seeds;
mod trainer;
mod unigram;

pub use options::TrainOptions;
pub use trainer::train_tokenizer;
