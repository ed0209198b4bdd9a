//! The averaged structured perceptron (Collins 2002).
//!
//! Training is single-threaded, because each sentence is decoded with the latest weights.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::examples::ExampleBatch;
use super::options::CrfOptions;
use super::sparsity::SparsityPattern;
use crate::math::simd::{AlignedF32x16, dispatch, level};
use crate::tag::Chain;
use crate::{Error, Job, Result};

/// Trains `weights`, which holds the transitions followed by the feature weights, and leaves in it
/// the average over all training steps. Returns the token error rate of each epoch.
pub fn train_perceptron(
    batches: &[ExampleBatch],
    label_count: usize,
    pattern: &SparsityPattern,
    weights: &mut [f32],
    options: &CrfOptions,
    job: &Job,
) -> Result<Vec<f64>> {
    let mut sentences: Vec<_> = batches
        .iter()
        .flat_map(|examples| examples.sentence_ranges().map(move |tokens| (examples, tokens)))
        .collect();
    let token_count = sentences.iter().map(|(_, tokens)| tokens.len()).sum::<usize>();
    let transition_count = label_count * label_count;
    // The sum of each weight's updates, each multiplied by the number of steps before it.
    let mut timed_updates = vec![0.0f64; weights.len()];
    let mut step_count = 0.0;
    let mut chain = Chain::from_transitions(label_count, weights[..transition_count].into());
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(options.seed);
    let zero_row = chain.make_zero_row();
    let mut rows = Vec::new();
    let mut predicted = Vec::new();
    let mut history = Vec::new();
    job.start_stage("training", options.iterations * token_count, "tokens");
    for _ in 0..options.iterations {
        let mut error_count = 0;
        sentences.shuffle(&mut rng);
        for (examples, sentence) in &sentences {
            job.check_cancelled()?;
            job.advance(sentence.len());
            rows.clear();
            dispatch!(level(), _ => for token in sentence.clone() {
                rows.extend_from_slice(&zero_row);
                let start = (token - sentence.start) * chain.row_width();
                let scores = &mut AlignedF32x16::as_floats_mut(&mut rows)[start..][..label_count];
                for (feature, value) in examples.token_features(token) {
                    pattern.add_scores(feature, value, &weights[transition_count..], scores);
                }
            });
            predicted.resize(sentence.len(), 0);
            if !chain.find_best_path(&mut rows, &mut predicted, job)? {
                return Err(Error::invalid(
                    "the scores are not finite; scale the features' values down",
                ));
            }
            let gold = &examples.gold_labels[sentence.clone()];
            for position in 0..predicted.len() {
                let bigram = position.saturating_sub(1)..=position;
                if predicted[bigram.clone()] == gold[bigram] {
                    continue;
                }
                let is_error = predicted[position] != gold[position];
                for (path, sign) in [(gold, 1.0), (&predicted, -1.0)] {
                    let mut update_weight = |index: usize, value: f32| {
                        weights[index] += sign * value;
                        timed_updates[index] += step_count * f64::from(sign * value);
                        weights[index]
                    };
                    if let Some(previous) = position.checked_sub(1) {
                        let (from, to) = (path[previous] as usize, path[position] as usize);
                        let weight = update_weight(from * label_count + to, 1.0);
                        chain.set_viterbi_transition(from, to, weight);
                    }
                    if is_error {
                        for (feature, value) in examples.token_features(sentence.start + position) {
                            if let Some(index) = pattern.find_weight(feature, path[position]) {
                                update_weight(transition_count + index, value);
                            }
                        }
                    }
                }
                error_count += usize::from(is_error);
            }
            step_count += 1.0;
        }
        history.push(error_count as f64 / token_count as f64);
    }
    weights
        .iter_mut()
        .zip(timed_updates)
        .for_each(|(weight, sum)| *weight -= (sum / step_count) as f32);
    Ok(history)
}
