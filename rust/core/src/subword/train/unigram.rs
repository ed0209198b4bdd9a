//! Trains the unigram model (Kudo 2018). It starts from a large seed vocabulary, and alternates
//! between fitting the probabilities with EM and pruning the tokens whose removal costs the least
//! likelihood.
//!
//! Expected counts are summed in fixed point, so they do not depend on how the words are distributed
//! over threads.

use super::alphabet::select_alphabet;
use super::options::TrainOptions;
use super::seeds::{Seed, find_seeds};
use crate::collections::Interner;
use crate::runtime::{ObjectPool, chunk_ranges, map_ordered};
use crate::subword::byte_level::format_fallback_token;
use crate::subword::trie::Trie;
use crate::{Job, Result};

/// Longer words are split, so that the probability of a path does not underflow an `f64`.
const MAX_WORD_CHARS: usize = 32;
const DEFAULT_MAX_TOKEN_CHARS: usize = 16;
/// The size of the seed vocabulary, as a multiple of the number of free ids.
const SEEDS_PER_TOKEN: usize = 8;
const EM_STEPS_PER_ROUND: usize = 2;
/// The fraction of the candidates that each round of pruning keeps.
const SHRINK_FACTOR: f64 = 0.7;

#[derive(Clone, Copy)]
struct Candidate<'a> {
    text: &'a str,
    expected_count: f64,
}

fn sum_expected_counts(candidates: &[Candidate]) -> f64 {
    candidates.iter().map(|candidate| candidate.expected_count).sum()
}

/// Adds the learned tokens to `tokens`, and returns the score of every token. `words` has pairs of a
/// word and its count.
pub fn train_unigram(
    words: &[(&str, u64)],
    byte_fallback: bool,
    options: &TrainOptions,
    tokens: &mut Interner,
    job: &Job,
) -> Result<Vec<f64>> {
    for byte in (0..=255).filter(|_| byte_fallback) {
        tokens.intern(format_fallback_token(byte).as_bytes());
    }
    let target_size = options.count_free_ids(tokens)?;
    let alphabet = select_alphabet(words, target_size / 2, job);
    let words = split_words(words, &alphabet);
    let char_tokens: Vec<_> =
        alphabet.iter().map(|&(character, count)| (character.to_string(), count)).collect();

    job.start_stage("finding candidates", 0, "");
    let max_chars = options.max_token_length.unwrap_or(DEFAULT_MAX_TOKEN_CHARS);
    let min_count = options.min_frequency.max(2);
    let mut seeds = find_seeds(&words, max_chars, min_count, SEEDS_PER_TOKEN * target_size, job)?;
    seeds.retain(|seed| tokens.id(seed.text.as_bytes()).is_none());
    // The characters come first, and are never pruned.
    let mut candidates: Vec<_> = char_tokens
        .iter()
        .map(|(text, count)| Seed { text, count: *count })
        .chain(seeds)
        .map(|seed| Candidate { text: seed.text, expected_count: seed.count as f64 })
        .collect();

    job.start_stage("pruning", candidates.len().saturating_sub(target_size), "tokens");
    loop {
        let keys = candidates.iter().map(|candidate| candidate.text.as_bytes());
        let trie = Trie::new(keys.zip(0..candidates.len() as u32));
        for _ in 0..EM_STEPS_PER_ROUND {
            run_em_step(&words, &trie, &mut candidates, job)?;
        }
        if candidates.len() <= target_size {
            break;
        }
        let new_size = target_size.max((candidates.len() as f64 * SHRINK_FACTOR) as usize);
        job.advance(candidates.len() - new_size);
        prune_candidates(&mut candidates, alphabet.len(), new_size, &trie, job)?;
    }

    candidates.sort_by(|a, b| b.expected_count.total_cmp(&a.expected_count));
    let total = sum_expected_counts(&candidates);
    let compute_score =
        |candidate: &Candidate| f64::from((candidate.expected_count / total).ln() as f32);
    // Special and byte fallback tokens score so low that no best path matches them against text.
    let reserved_score = 100.0 * candidates.last().map_or(-1.0, compute_score) - 1.0;
    let mut scores = vec![reserved_score; tokens.word_count()];
    for candidate in &candidates {
        if tokens.intern(candidate.text.as_bytes()) as usize == scores.len() {
            scores.push(compute_score(candidate));
        }
    }
    Ok(scores)
}

/// Splits `words` at characters outside `alphabet`, and into parts of at most `MAX_WORD_CHARS`.
fn split_words<'a>(words: &[(&'a str, u64)], alphabet: &[(char, u64)]) -> Vec<(&'a str, u64)> {
    let mut is_in_alphabet = vec![false; char::MAX as usize + 1];
    for &(character, _) in alphabet {
        is_in_alphabet[character as usize] = true;
    }
    let mut parts = Vec::with_capacity(words.len());
    for &(word, count) in words {
        for mut run in word.split(|character| !is_in_alphabet[character as usize]) {
            while !run.is_empty() {
                let end = run.char_indices().nth(MAX_WORD_CHARS).map_or(run.len(), |(end, _)| end);
                parts.push((&run[..end], count));
                run = &run[end..];
            }
        }
    }
    parts
}

/// Updates the expected counts of `candidates` with the forward-backward algorithm over each word.
/// `trie` maps the text of a candidate to its index.
fn run_em_step(
    words: &[(&str, u64)],
    trie: &Trie,
    candidates: &mut [Candidate],
    job: &Job,
) -> Result<()> {
    let total = sum_expected_counts(candidates);
    let probabilities: Vec<f64> =
        candidates.iter().map(|candidate| (candidate.expected_count / total).max(1e-9)).collect();
    let corpus_bytes: f64 =
        words.iter().map(|&(word, count)| word.len() as f64 * count as f64).sum();
    let fixed_point_scale = (1u64 << 62) as f64 / corpus_bytes;
    let accumulate_counts = |words: &[(&str, u64)], sums: &mut Vec<u64>| {
        let mut forward = Vec::new();
        let mut backward = Vec::new();
        let mut edges = Vec::new();
        for &(word, count) in words {
            for table in [&mut forward, &mut backward] {
                table.clear();
                table.resize(word.len() + 1, 0.0);
            }
            forward[0] = 1.0;
            backward[word.len()] = 1.0;
            for (start, _) in word.char_indices() {
                trie.for_each_prefix(&word.as_bytes()[start..], |length, id| {
                    edges.push((start, start + length, id as usize));
                });
            }
            for &(start, end, id) in &edges {
                forward[end] += forward[start] * probabilities[id];
            }
            let word_probability = forward[word.len()];
            for (start, end, id) in edges.drain(..).rev() {
                let suffix_probability = probabilities[id] * backward[end];
                backward[start] += suffix_probability;
                let posterior = forward[start] * suffix_probability / word_probability;
                sums[id] += (posterior * (count as f64 * fixed_point_scale)) as i64 as u64;
            }
        }
        Ok(())
    };
    let candidate_count = candidates.len();
    let thread_sums = ObjectPool::default();
    map_ordered(job, words.chunks(4096), |words| {
        thread_sums.with(|| vec![0; candidate_count], |sums| accumulate_counts(words, sums))
    })?;
    let thread_sums = thread_sums.into_vec();
    for (id, candidate) in candidates.iter_mut().enumerate() {
        let sum: u64 = thread_sums.iter().map(|sums| sums[id]).sum();
        candidate.expected_count = (sum as f64 / fixed_point_scale).max(0.01);
    }
    Ok(())
}

/// Shrinks `candidates` to `new_size`. It keeps the first `required_count`, and then those with the
/// highest loss. The loss of a candidate is its expected count times the log probability that is
/// lost by segmenting it into other candidates.
fn prune_candidates(
    candidates: &mut Vec<Candidate>,
    required_count: usize,
    new_size: usize,
    trie: &Trie,
    job: &Job,
) -> Result<()> {
    let total = sum_expected_counts(candidates);
    let scores: Vec<f64> =
        candidates.iter().map(|candidate| (candidate.expected_count / total).ln()).collect();
    let compute_loss = |id: usize| {
        let Candidate { text, expected_count } = candidates[id];
        let mut best_scores = vec![f64::NEG_INFINITY; text.len() + 1];
        best_scores[0] = 0.0;
        for (start, _) in text.char_indices() {
            trie.for_each_prefix(&text.as_bytes()[start..], |length, other_id| {
                if other_id as usize != id {
                    let score = best_scores[start] + scores[other_id as usize];
                    best_scores[start + length] = best_scores[start + length].max(score);
                }
            });
        }
        expected_count * (scores[id] - best_scores[text.len()])
    };
    let mut losses =
        map_ordered(job, chunk_ranges(required_count..candidates.len(), 4096), |ids| {
            Ok(ids.map(|id| (compute_loss(id), id)).collect::<Vec<_>>())
        })?
        .concat();
    losses.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let mut retained_ids: Vec<usize> =
        (0..required_count).chain(losses.iter().map(|&(_, id)| id)).take(new_size).collect();
    retained_ids.sort_unstable();
    *candidates = retained_ids.into_iter().map(|id| candidates[id]).collect();
    Ok(())
}
