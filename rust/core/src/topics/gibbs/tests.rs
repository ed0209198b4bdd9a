//! Compares the samplers with the exact posterior, and their counts with their tokens.

use std::collections::BTreeMap;
use std::sync::Mutex;

use proptest::prelude::*;

use super::chain::MarkovChain;
use super::count_table::{CountTable, lock};
use super::dense::{CoauthorKernel, DenseKernel};
use super::grid::{GibbsCorpus, Grouping};
use super::kernel::SamplingKernel;
use super::priors::{CountHistograms, Priors};
use super::sparse::SparseKernel;
use super::trainer::GibbsTrainer;
use crate::Job;
use crate::collections::{Ragged, SparseBuffer, SparseView};
use crate::runtime::Limits;

/// A token with the corpus's ids instead of rows within groups.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Assignment {
    owner: u32,
    word: u32,
    topic: usize,
}

fn make_count_matrix(documents: &[Vec<u32>]) -> SparseBuffer {
    let mut matrix = SparseBuffer { columns: documents.concat(), ..SparseBuffer::default() };
    matrix.offsets.extend(documents.iter().scan(0, |end, words| {
        *end += words.len() as u64;
        Some(*end)
    }));
    matrix.values.resize(matrix.columns.len(), 1.0);
    matrix
}

fn get_assignments<K: SamplingKernel>(chain: &MarkovChain<K>) -> Vec<Assignment> {
    let grid = &chain.grid;
    let group_count = grid.group_count();
    let assignments = grid.cells.iter().enumerate().flat_map(|(index, cell)| {
        lock(cell).clone().into_iter().map(move |token| Assignment {
            owner: grid.owners.members[index / group_count][token.owner as usize],
            word: grid.words.members[index % group_count][token.word as usize],
            topic: token.topic as usize,
        })
    });
    assignments.collect()
}

/// Returns p(words, topics | owners), by the chain rule over the tokens.
fn compute_joint_probability(
    state: &[Assignment],
    alpha: &[f32],
    beta: f64,
    word_count: usize,
) -> f64 {
    let compute_conditional =
        |(index, &Assignment { owner, word, topic }): (usize, &Assignment)| {
            let count_earlier = |predicate: &dyn Fn(&Assignment) -> bool| {
                state[..index].iter().filter(|token| predicate(token)).count() as f64
            };
            let topic_probability =
                (count_earlier(&|token| token.owner == owner && token.topic == topic)
                    + f64::from(alpha[topic]))
                    / (count_earlier(&|token| token.owner == owner)
                        + f64::from(alpha.iter().sum::<f32>()));
            let word_probability =
                (count_earlier(&|token| token.word == word && token.topic == topic) + beta)
                    / (count_earlier(&|token| token.topic == topic) + word_count as f64 * beta);
            topic_probability * word_probability
        };
    state.iter().enumerate().map(compute_conditional).product()
}

/// Returns the total variation distance between the chain's visit frequencies and the posterior.
fn measure_total_variation<K: SamplingKernel>(
    kernel: K,
    corpus: GibbsCorpus,
    alpha: &[f32],
    state_count: usize,
) -> f64 {
    const SWEEP_COUNT: usize = 150_000;
    let word_count = corpus.counts.column_count;
    let job = Job::new(Limits { threads: Some(1), ..Limits::default() }, None);
    let trainer =
        GibbsTrainer { topic_count: alpha.len(), iterations: 0, alpha: None, beta: None, seed: 1 };
    let mut chain = trainer.create_chain(kernel, corpus, 1, &job).unwrap();
    chain.priors = Priors::new(alpha, 0.4, word_count);
    let mut frequencies = BTreeMap::new();
    for _ in 0..SWEEP_COUNT {
        chain.run_sweeps(1, &job).unwrap();
        *frequencies.entry(get_assignments(&chain)).or_insert(0.0) += 1.0 / SWEEP_COUNT as f64;
    }
    assert_eq!(frequencies.len(), state_count, "the chain must visit every state");
    let compute_weight =
        |state: &Vec<Assignment>| compute_joint_probability(state, alpha, 0.4, word_count);
    let normalizer: f64 = frequencies.keys().map(compute_weight).sum();
    frequencies
        .iter()
        .map(|(state, frequency)| (frequency - compute_weight(state) / normalizer).abs() / 2.0)
        .sum()
}

#[test]
fn lda_chain_converges_to_the_enumerated_posterior() {
    let short_alpha = [0.3, 0.9, 0.5];
    let long_alpha: Vec<f32> = (0..11).map(|topic| 0.1 + 0.03 * topic as f32).collect();
    for (documents, alpha, state_count) in
        [(vec![vec![0, 1, 0], vec![1]], &short_alpha[..], 81), (vec![vec![0, 0]], &long_alpha, 121)]
    {
        let matrix = make_count_matrix(&documents);
        let corpus = GibbsCorpus { counts: SparseView::from_buffer(&matrix, 3), authors: None };
        assert!(
            measure_total_variation(DenseKernel { is_exact: true }, corpus, alpha, state_count)
                < 0.02
        );
        assert!(measure_total_variation(SparseKernel, corpus, alpha, state_count) < 0.02);
    }
}

#[test]
fn author_topic_chain_converges_to_the_enumerated_posterior() {
    let matrix = make_count_matrix(&[vec![0, 1], vec![0], vec![1]]);
    let counts = SparseView::from_buffer(&matrix, 2);
    let authors = Ragged { values: vec![0, 1, 0, 1, 2], offsets: vec![0, 2, 3, 5] };
    let kernel = CoauthorKernel { authors: &authors, counts, job: &Job::default() };
    let corpus = GibbsCorpus { counts, authors: Some(&authors) };
    assert!(measure_total_variation(kernel, corpus, &[0.3, 0.9], 128) < 0.02);
}

/// Asserts that `tables` count exactly the (id, topic) pairs of `tokens`.
fn assert_counts_equal(
    tables: &[Mutex<impl CountTable>],
    grouping: &Grouping,
    tokens: impl Iterator<Item = (u32, usize)>,
) {
    let mut actual = BTreeMap::new();
    for (table, ids) in tables.iter().zip(&grouping.members) {
        lock(table).for_each_nonzero(|row, topic, count| {
            assert!(actual.insert((ids[row], topic), count).is_none());
        });
    }
    let mut expected = BTreeMap::new();
    for token in tokens {
        *expected.entry(token).or_insert(0) += 1;
    }
    assert_eq!(actual, expected);
}

/// Runs five sweeps, and checks the counts and the likelihood against the tokens.
fn check_chain_state<K: SamplingKernel>(
    kernel: K,
    documents: &[Vec<u32>],
    topic_count: usize,
    group_count: usize,
) {
    let job = Job::default();
    let matrix = make_count_matrix(documents);
    let corpus = GibbsCorpus { counts: SparseView::from_buffer(&matrix, 12), authors: None };
    let trainer =
        GibbsTrainer { topic_count, iterations: 0, alpha: Some(0.5), beta: Some(0.25), seed: 2 };
    let mut chain = trainer.create_chain(kernel, corpus, group_count, &job).unwrap();
    chain.run_sweeps(5, &job).unwrap();
    let tokens = get_assignments(&chain);
    let owner_topics = tokens.iter().map(|token| (token.owner, token.topic));
    assert_counts_equal(&chain.owner_counts, &chain.grid.owners, owner_topics);
    let word_topics = tokens.iter().map(|token| (token.word, token.topic));
    assert_counts_equal(&chain.word_counts, &chain.grid.words, word_topics);
    for (topic, &total) in chain.topic_totals()[..topic_count].iter().enumerate() {
        assert_eq!(total as usize, tokens.iter().filter(|token| token.topic == topic).count());
    }
    let histograms =
        CountHistograms::new(&chain.owner_counts, &chain.word_counts, topic_count, &job).unwrap();
    let joint_probability = compute_joint_probability(&tokens, &vec![0.5; topic_count], 0.25, 12);
    let expected = joint_probability.ln() / tokens.len() as f64;
    assert!((chain.priors.compute_log_likelihood(&histograms) - expected).abs() < 1e-6);
}

proptest! {
    #![proptest_config(crate::seeded_cases())]
    #[test]
    fn counts_and_likelihood_match_the_tokens(
        mut documents in prop::collection::vec(prop::collection::vec(0..12u32, 0..30), 1..4),
        topic_count in 1..40usize,
        group_count in 1..4usize,
    ) {
        documents.push(vec![3]);
        check_chain_state(DenseKernel { is_exact: false }, &documents, topic_count, group_count);
        check_chain_state(SparseKernel, &documents, topic_count, group_count);
    }
}
