//! The training loop, which alternates between planning blocks of the corpus and executing them.

use std::sync::atomic::Ordering::Relaxed;

use rand::RngExt;
use serde_json::json;

use super::options::{KIND, Loss, TrainingOptions, Word2VecOptions};
use super::plan::{LOSS_SCALE, Plan};
use super::planner::{OutputLayer, Planner};
use super::sgd::train_partition;
use super::weights::{WeightLayout, Weights};
use crate::math::sampling::create_rng;
use crate::message::Parameter;
use crate::preprocessor::Preprocessor;
use crate::runtime::{ObjectPool, chunk_ranges, map_ordered, run_phases};
use crate::text::Source;
use crate::vectors::corpus::{BaseVocabulary, PackedCorpus};
use crate::vectors::model::Vectors;
use crate::{Error, Job, Result, message};

const MAX_SOFTMAX_WORDS: usize = 20_000;

/// Trains on `source`, starting from the weights of `base` if there is one.
pub fn train_word2vec(
    source: &mut dyn Source,
    preprocessor: Preprocessor,
    options: &Word2VecOptions,
    base: Option<&Vectors>,
    job: &Job,
) -> Result<Vectors> {
    let training = &options.training;
    // A Huffman tree has no leaves for new words, and only the old counts reproduce its shape.
    let allows_new_words = training.loss != Loss::Hierarchical;
    let base_vocabulary =
        base.map(|base| BaseVocabulary { words: &base.vocabulary, allows_new_words });
    let corpus = PackedCorpus::read(source, &preprocessor, &options.context, base_vocabulary, job)?;
    validate_word_count(corpus.vocabulary.word_count(), training.loss)?;
    let mut total_counts = corpus.word_counts.clone();
    let base_counts = base.map_or(&[][..], |base| &base.word_counts);
    for (count, &base_count) in total_counts.iter_mut().zip(base_counts) {
        *count = if allows_new_words { count.saturating_add(base_count) } else { base_count };
    }
    let output_counts = if allows_new_words { &corpus.word_counts } else { &total_counts };
    let planner = Planner::new(&corpus, options, OutputLayer::new(training, output_counts));
    let mut weights = Weights::new(planner.layout, job)?;
    initialize_weights(&mut weights, options.context.seed, base, job)?;
    let losses = run_epochs(&planner, &mut weights, job)?;
    let trained = weights.into_matrices().ok_or_else(|| make_divergence_error(training))?;
    let mut stored_options = json!(options);
    stored_options["losses"] = json!(losses);
    let vocabulary = corpus.vocabulary.clone();
    let vectors =
        Vectors::new(KIND, vocabulary, trained.word_matrix, preprocessor, stored_options)?;
    Ok(vectors.with_training_state(trained.context_matrix, total_counts.into()))
}

fn validate_word_count(word_count: usize, loss: Loss) -> Result<()> {
    if word_count < 2 {
        return Err(Error::invalid(message![
            "training needs at least two distinct words, but the vocabulary has {word_count}; lower ",
            Parameter::new("min_count"),
        ]));
    }
    if loss == Loss::Softmax && word_count > MAX_SOFTMAX_WORDS {
        return Err(Error::invalid(message![
            Parameter::with_value("loss", "softmax"),
            " supports at most {MAX_SOFTMAX_WORDS} words, but there are {word_count}; raise ",
            Parameter::new("min_count"),
            " or choose another loss",
        ]));
    }
    Ok(())
}

/// Copies the rows of `base`. Each other word gets a random vector and a zero context vector.
fn initialize_weights(
    weights: &mut Weights,
    seed: u64,
    base: Option<&Vectors>,
    job: &Job,
) -> Result<()> {
    let WeightLayout { word_count, dim, .. } = weights.layout;
    let mut rng = create_rng(seed, usize::MAX, 0);
    let base_word_count = base.map_or(0, |base| base.vocabulary.word_count());
    for words in chunk_ranges(0..word_count, 1 << 10) {
        job.check_cancelled()?;
        for word in words {
            if let Some(base) = base.filter(|_| word < base_word_count) {
                let range = word * dim..(word + 1) * dim;
                let context = base.context_matrix.get(range.clone()).filter(|_| base.dim == dim);
                let context = context.ok_or_else(|| Error::corrupt_model("no context vectors"))?;
                weights.row_mut(word_count + word).copy_from_slice(context);
                weights.row_mut(word).copy_from_slice(&base.matrix[range]);
            } else {
                weights.row_mut(word).fill_with(|| (2.0 * rng.random::<f32>() - 1.0) / dim as f32);
            }
        }
    }
    Ok(())
}

/// Returns the mean loss of each epoch, or NaN for an epoch without predictions.
fn run_epochs(planner: &Planner, weights: &mut Weights, job: &Job) -> Result<Vec<f64>> {
    let Word2VecOptions { context, training } = planner.options;
    let unit_count = planner.corpus.unit_count();
    let thread_count = job.thread_count().min(training.partition_count);
    let blocks: Vec<_> = chunk_ranges(0..unit_count, planner.block_units).collect();
    let mut plans: Vec<Plan> = std::iter::repeat_with(Plan::default).take(thread_count).collect();
    let buffer_pool = ObjectPool::default();
    let mut losses = Vec::new();
    job.start_stage("training", unit_count * training.epochs, "tokens");
    for epoch in 0..training.epochs {
        let mut epoch_loss = 0.0;
        let mut prediction_count = 0;
        for batch in blocks.chunks(thread_count) {
            let plans = map_ordered(job, plans.iter_mut().zip(batch), |(plan, units)| {
                buffer_pool.with(
                    || planner.create_buffers(),
                    |buffers| planner.plan_block(epoch, units.clone(), buffers, plan),
                )?;
                Ok(&*plan)
            })?;
            execute_plans(&plans, training, weights, thread_count, job)?;
            for plan in plans {
                let loss = plan.scaled_loss.load(Relaxed) as f64 / LOSS_SCALE;
                if loss > 5.0 * planner.baseline_loss() * plan.prediction_count.max(100) as f64 {
                    return Err(make_divergence_error(training));
                }
                epoch_loss += loss;
                prediction_count += plan.prediction_count;
            }
            job.advance(batch.iter().map(ExactSizeIterator::len).sum());
        }
        losses.push((prediction_count > 0).then(|| epoch_loss / prediction_count as f64));
    }
    if losses.iter().all(Option::is_none) {
        let mut problem = message!["no record has two words left to train on"];
        if context.sample > 0.0 {
            problem.push(message![
                "; for a very small text, set ",
                Parameter::new("sample"),
                " to 0"
            ]);
        }
        return Err(Error::invalid(problem));
    }
    Ok(losses.into_iter().map(|loss| loss.unwrap_or(f64::NAN)).collect())
}

/// Runs the SGD phase and then the merge phase of each round of `plans`, in order.
fn execute_plans(
    plans: &[&Plan],
    training: &TrainingOptions,
    weights: &mut Weights,
    thread_count: usize,
    job: &Job,
) -> Result<()> {
    let rounds: Vec<_> = plans
        .iter()
        .flat_map(|&plan| (0..plan.round_count()).map(move |round| (plan, round)))
        .collect();
    let shared_weights = weights.share();
    let phase_count = 2 * rounds.len();
    run_phases(
        job,
        thread_count,
        [phase_count, training.partition_count],
        |buffers, phase, partition| {
            let (plan, round) = rounds[phase / 2];
            // SAFETY: `run_phases` runs each partition of a phase once, and synchronizes between
            // phases, so the only concurrent views are those of the other partitions of this phase.
            // The view lasts for this task, and accesses only the partition's scratch rows and the rows
            // that `plan` assigns to it. The planner never assigns a row that one partition writes to
            // another partition of the same phase; `tests.rs` checks that for both phases.
            #[allow(unsafe_code)]
            let view = unsafe { shared_weights.view() };
            if phase % 2 == 0 {
                train_partition(plan, round, partition, training, view, buffers);
            } else {
                view.merge_copies(plan.merges(round, partition), partition);
            }
        },
    )
}

fn make_divergence_error(training: &TrainingOptions) -> Error {
    let rate = training.learning_rate;
    Error::invalid(message![
        "training diverged with a ",
        Parameter::new("learning_rate"),
        " of {rate}; try a fifth of that, or a smaller ",
        Parameter::new("window"),
    ])
}
