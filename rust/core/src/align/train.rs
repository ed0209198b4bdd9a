//! The training schedule: the independent model of each direction, then the HMM, then Models 3 to 5,
//! each initialized from the one before.

use std::ops::Range;

use super::columns::{ColumnEntry, ColumnTrainer};
use super::counts::{CountAccumulator, PartialCounts};
use super::fertility::{
    DirectedPair, FertilityLayout, FertilityModel, LanguageClasses, MAX_SENTENCE_LENGTH,
};
use super::hmm::JumpModel;
use super::model::{Aligner, DirectionModel, Distortion, TableEntry};
use super::numeric::to_fixed_point;
use super::options::{AlignerOptions, IterationRecord, ModelKind};
use super::pair::PairInference;
use super::prior::{AlignmentPrior, DiagonalPrior, PositionTable};
use super::sample::TrainingSample;
use crate::collections::{PairTable, sort_cancellable};
use crate::preprocessor::Preprocessor;
use crate::runtime::{ObjectPool, for_each_ordered};
use crate::text::Source;
use crate::{Job, Result};

/// Word pairs with a lower count after Model 1 are pruned, which makes the HMM faster.
const MIN_INITIAL_COUNT: f32 = 0.01;

impl Aligner {
    /// Trains a model. With `initial_only`, training stops before the HMM's iterations, which the
    /// caller then runs with [`Self::compute_expected_counts`] and [`Self::reestimate`].
    pub fn train(
        bitext: &mut dyn Source,
        preprocessor: Preprocessor,
        mut options: AlignerOptions,
        initial_only: bool,
        job: &Job,
    ) -> Result<Self> {
        let sample = TrainingSample::from_bitext(bitext, &preprocessor, &options, job)?;
        let independent_iterations = options.list_independent_iterations();
        let joint_stages = if initial_only { &[] } else { options.model.joint_stages() };
        let iteration_count =
            independent_iterations.len() + joint_stages.len() * options.iterations;
        job.start_stage("training", 2 * iteration_count, "passes");

        let mut entries = Vec::new();
        let (forward, forward_history) = train_direction(&sample, 0, &options, &mut entries, job)?;
        let (reverse, reverse_history) = train_direction(&sample, 1, &options, &mut entries, job)?;
        let history = independent_iterations.into_iter().zip(forward_history).zip(reverse_history);
        options.history = history
            .map(|((model, forward), reverse)| IterationRecord {
                model,
                log_likelihoods: [forward, reverse],
            })
            .collect();
        let table = build_table(entries, job)?;
        let vocabulary = sample.vocabulary.clone();
        let mut model =
            Self { options, preprocessor, vocabulary, table, directions: [forward, reverse] };

        let mut classes = LanguageClasses::without_clusters(sample.vocabulary.word_count());
        for &kind in joint_stages {
            if kind == ModelKind::Ibm4 {
                let [forward, reverse] = &model.directions;
                let max_clusters = forward.language_size.min(reverse.language_size);
                let cluster_count = model.options.classes.unwrap_or(1).min(max_clusters);
                classes = LanguageClasses::train(&sample, cluster_count, job)?;
                job.start_stage("training", 0, "passes");
            }
            if kind.has_fertility() {
                model.initialize_fertility(kind, &sample, &classes, job)?;
            }
            model.options.model = kind;
            for _ in 0..model.options.iterations {
                model = model.run_joint_iteration(&sample, job)?;
                job.advance(2);
            }
        }
        Ok(model)
    }

    /// Replaces the fertility models with new ones of `kind`, which are estimated from the best
    /// alignments under the current model.
    fn initialize_fertility(
        &mut self,
        kind: ModelKind,
        sample: &TrainingSample,
        classes: &LanguageClasses,
        job: &Job,
    ) -> Result<()> {
        let pair_lengths = sample.lengths(0).map(|[source, target]| source.max(target));
        let layout = FertilityLayout {
            kind,
            word_count: self.vocabulary.word_count(),
            class_count: classes.class_count(),
            max_length: pair_lengths
                .filter(|&length| length <= MAX_SENTENCE_LENGTH)
                .max()
                .unwrap_or(1),
        };
        let estimate_model = |direction: usize, counts: &[u64]| {
            FertilityModel::from_counts(layout, classes.to_word_classes(direction), counts)
        };
        let uniform_models = [0, 1].map(|direction| estimate_model(direction, &[]));
        let workspaces = ObjectPool::default();
        let count_pairs = |indices: Range<usize>| {
            let mut updates = [Vec::new(), Vec::new()];
            workspaces.with(PairInference::default, |inference| {
                for sentences in indices.map(|index| sample.pair(index)) {
                    inference.compute_posteriors(self, sentences, false);
                    for (direction, climber) in inference.climbers.iter_mut().enumerate() {
                        if climber.initialize_alignment(&inference.matrices[direction]) {
                            let pair = DirectedPair::new(sentences, direction);
                            climber.count_initial_alignment(&uniform_models[direction], pair);
                            updates[direction].extend_from_slice(&climber.counts);
                        }
                    }
                }
            });
            Ok(updates)
        };
        let mut counts: [_; 2] = std::array::from_fn(|_| vec![0; layout.table_length()]);
        for_each_ordered(
            job,
            sample.partition_pairs().into_iter().map(Ok),
            count_pairs,
            |updates| {
                for (sums, updates) in counts.iter_mut().zip(updates) {
                    for update in updates {
                        sums[update.index as usize] += to_fixed_point(update.amount);
                    }
                }
                Ok(())
            },
        )?;
        for (direction, model) in self.directions.iter_mut().enumerate() {
            model.fertility = Some(estimate_model(direction, &counts[direction]));
        }
        Ok(())
    }

    /// Returns the model after one EM iteration of both directions.
    fn run_joint_iteration(&self, sample: &TrainingSample, job: &Job) -> Result<Self> {
        let workspaces = ObjectPool::default();
        let mut accumulator = CountAccumulator::new(self)?;
        let count_pairs = |indices: Range<usize>| {
            let mut counts = PartialCounts::default();
            workspaces.with(PairInference::default, |inference| {
                indices.for_each(|index| counts.add_pair(self, sample.pair(index), inference));
            });
            Ok(counts)
        };
        for_each_ordered(
            job,
            sample.partition_pairs().into_iter().map(Ok),
            count_pairs,
            |counts| {
                accumulator.add(&counts);
                Ok(())
            },
        )?;
        self.reestimate(&accumulator.into_counts(self), job)
    }
}

/// Builds the translation table from `entries`, each of which has one direction's value and a zero.
fn build_table(mut entries: Vec<TableEntry>, job: &Job) -> Result<PairTable> {
    sort_cancellable(job, &mut entries, |&([source, target], _)| {
        u64::from(source) << 32 | u64::from(target)
    })?;
    entries.dedup_by(|(words, bits), (previous_words, previous_bits)| {
        let is_duplicate = words == previous_words;
        if is_duplicate {
            *previous_bits = [previous_bits[0] | bits[0], previous_bits[1] | bits[1]];
        }
        is_duplicate
    });
    Ok(PairTable::new(&entries))
}

/// Runs the iterations of `direction` in which words are aligned independently. Appends its
/// translation probabilities to `entries`, and returns its model and each iteration's
/// log-likelihood.
fn train_direction(
    sample: &TrainingSample,
    direction: usize,
    options: &AlignerOptions,
    entries: &mut Vec<TableEntry>,
    job: &Job,
) -> Result<(DirectionModel, Vec<f64>)> {
    let smoothing = options.to_smoothing();
    let create_diagonal = || DiagonalPrior::new(options.tension, options.null_probability);
    let mut trainer = ColumnTrainer::new(sample, direction, smoothing, job)?;
    let mut prior = AlignmentPrior::Uniform;
    let mut history = Vec::new();
    for (iteration, kind) in options.list_independent_iterations().into_iter().enumerate() {
        prior = match (kind, prior) {
            (ModelKind::Ibm2, AlignmentPrior::Uniform) => AlignmentPrior::Table(
                PositionTable::new(sample.lengths(direction), create_diagonal()),
            ),
            (ModelKind::FastAlign, AlignmentPrior::Uniform) => {
                AlignmentPrior::Diagonal(create_diagonal())
            }
            (_, prior) => prior,
        };
        let statistics = trainer.run_iteration(&prior, job)?;
        prior = match &prior {
            // In the first iteration the posteriors equal the prior, so they cannot tune it.
            AlignmentPrior::Diagonal(diagonal) if iteration > 0 => AlignmentPrior::Diagonal(
                diagonal.tune_tension(statistics.diagonal_distance, sample.lengths(direction)),
            ),
            _ => prior.reestimate(&statistics.prior_counts, smoothing.pseudocount > 0.0),
        };
        history.push(statistics.log_likelihood);
        job.advance(1);
    }

    let is_followed_by_hmm = !options.model.joint_stages().is_empty();
    let min_count = if is_followed_by_hmm && options.prune > 0.0 {
        options.prune.max(MIN_INITIAL_COUNT)
    } else {
        options.prune
    };
    let scales = trainer.compute_scales();
    let null_id = sample.vocabulary.word_count();
    let mut null_counts = vec![0.0; null_id];
    trainer.entries().for_each(|(generated_word, ColumnEntry { conditioning_word, count })| {
        if conditioning_word as usize == null_id {
            null_counts[generated_word as usize] = count;
        } else if count >= min_count {
            let mut words = [generated_word; 2];
            let mut bits = [0; 2];
            words[direction] = conditioning_word;
            bits[direction] =
                (smoothing.smooth_count(count) * scales[conditioning_word as usize]).to_bits();
            entries.push((words, bits));
        }
    });
    let distortion = if is_followed_by_hmm {
        Distortion::Jumps(JumpModel::new(options.null_probability))
    } else {
        Distortion::Independent(prior)
    };
    let model =
        DirectionModel::new(&null_counts, &scales, smoothing, trainer.language_size(), distortion);
    Ok((model, history))
}
