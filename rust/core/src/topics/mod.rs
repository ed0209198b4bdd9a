//! Topic models over bags of words: LDA by Gibbs sampling or by online variational Bayes, the
//! author-topic model, and PLSA. LSA's factors are computed in Python, and only stored here.
//!
//! Every trainer takes [`Documents`] and returns [`TopicParameters`], which a [`TopicModel`] stores
//! with its vocabulary.

mod counts;
mod documents;
mod e_step;
mod evaluate;
mod gibbs;
mod inference;
mod model;
mod online;
mod parameters;
mod plsa;
mod stop_words;
mod topic_rows;
mod word_filter;

pub use counts::ExpectedCounts;
pub use documents::{Documents, Lexicon};
pub use evaluate::{CompletionScores, Evaluation};
pub use gibbs::GibbsTrainer;
pub use model::{DocumentInput, TopicModel};
pub use online::OnlineTrainer;
pub use parameters::TopicParameters;
pub use plsa::{DistributedIteration, PlsaIteration, PlsaTrainer, run_shard_iteration};
pub use topic_rows::MAX_TOPICS;
pub use word_filter::WordFilter;
