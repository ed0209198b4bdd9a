//! Trains a fastText model by SGD with a linearly decaying learning rate.
//!
//! Updates run on one thread, so the result is deterministic. An epoch costs
//! `(distinct rows of all texts + texts * outputs) * dim`.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::corpus::TrainingCorpus;
use super::file::{DictionaryEntry, FileHeader};
use super::matrix::WeightMatrix;
use super::model::{FastText, FastTextMetadata};
use super::options::{FastTextOptions, Loss};
use super::sgd::{LearningRates, SgdTrainer, Weights};
use super::words::LABEL_PREFIX;
use crate::classify::targets::{LabelOrder, Targets, TargetsBuilder};
use crate::features::FeatureMatrix;
use crate::math::simd::{dispatch, level};
use crate::preprocessor::Preprocessor;
use crate::text::Source;
use crate::{Error, Job, Parameter, Result, message};

/// The rates of adaptive updates. The output layer learns only if labels outnumber dimensions.
const ADAPTIVE_RATES: LearningRates = LearningRates { input: 2.0, output: 0.003 };

/// Initial input rows for some words.
pub struct PretrainedVectors<'a> {
    pub words: Vec<String>,
    /// Row-major, with a row for each of `words`.
    pub matrix: &'a [f32],
}

/// Plain updates start from a random input matrix. Adaptive updates start from an output matrix
/// that already separates the labels.
fn initialize_weights(
    input_row_count: usize,
    label_count: usize,
    dim: usize,
    is_plain: bool,
    rng: &mut Xoshiro256PlusPlus,
) -> Weights {
    let mut input = vec![0.0; dim * input_row_count];
    let mut output = vec![0.0; dim * label_count];
    if is_plain {
        input.fill_with(|| rng.random_range(-1.0..1.0) / dim as f32);
    } else if label_count <= dim {
        output.iter_mut().step_by(dim + 1).for_each(|weight| *weight = 1.0);
    } else {
        output.fill_with(|| rng.random_range(-1.0..1.0) * (3.0 / dim as f32).sqrt());
    }
    Weights { dim, input, output }
}

impl PretrainedVectors<'_> {
    /// Overwrites the input rows of those `words` that have a pretrained vector.
    fn copy_into(&self, weights: &mut Weights, words: &[(Vec<u8>, u64)]) {
        let rows = self.matrix.chunks_exact(weights.dim);
        let vectors: foldhash::HashMap<_, _> =
            self.words.iter().map(String::as_bytes).zip(rows).collect();
        for (row, (word, _)) in weights.input.chunks_mut(weights.dim).zip(words) {
            if let Some(vector) = vectors.get(&**word) {
                row.copy_from_slice(vector);
            }
        }
    }
}

/// Returns the mean loss of each epoch.
fn run_epochs(
    trainer: &mut SgdTrainer,
    texts: &FeatureMatrix,
    targets: &Targets,
    epochs: usize,
    initial_rates: LearningRates,
    rng: &mut Xoshiro256PlusPlus,
    job: &Job,
) -> Result<Vec<f64>> {
    let text_count = targets.weights.len();
    let total_weight: f64 = targets.weights.iter().copied().map(f64::from).sum();
    // Normalizing by the mean weight makes only the ratios of the weights matter.
    let initial_rates = initial_rates.scale((text_count as f64 / total_weight) as f32);
    let total_updates = epochs * text_count;
    let mut update_count = 0;
    let mut history = Vec::new();
    job.start_stage("training", total_updates, "texts");
    for _ in 0..epochs {
        let mut epoch_loss = 0.0;
        let mut shuffle_rng = Xoshiro256PlusPlus::seed_from_u64(rng.random());
        texts.for_each_shuffled(&mut shuffle_rng, job, |text, rows, values| {
            let rates = initial_rates.scale(1.0 - update_count as f32 / total_updates as f32);
            let loss = dispatch!(level(), simd => {
                trainer.update_weights(simd, text, rows, values, rates, rng)
            });
            epoch_loss += f64::from(loss);
            update_count += 1;
            Ok(())
        })?;
        if !epoch_loss.is_finite()
            || !trainer.weights.output.iter().all(|weight| weight.is_finite())
        {
            return Err(Error::invalid(message![
                "training diverged; lower or omit ",
                Parameter::new("learning_rate"),
            ]));
        }
        history.push(epoch_loss / total_weight);
    }
    Ok(history)
}

/// Returns the entropy of the label distribution, which is the loss of ignoring the text.
fn compute_label_entropy(targets: &Targets) -> f64 {
    let probabilities =
        targets.counts.iter().map(|&count| count as f64 / targets.weights.len() as f64);
    probabilities.map(|probability| -probability * probability.ln()).sum()
}

/// Returns the trained model in fastText's file format.
fn encode_file(
    options: &FastTextOptions,
    words: &[(Vec<u8>, u64)],
    kept_buckets: &[u32],
    targets: &Targets,
    weights: &Weights,
) -> Vec<u8> {
    let prefixed_labels: Vec<_> =
        targets.labels.iter().map(|label| format!("{LABEL_PREFIX}{label}")).collect();
    let header = FileHeader {
        dim: weights.dim,
        loss: options.loss,
        hasher: options.to_hasher(),
        words: words.iter().map(|(text, count)| DictionaryEntry { text, count: *count }).collect(),
        labels: prefixed_labels
            .iter()
            .zip(&targets.counts)
            .map(|(label, &count)| DictionaryEntry { text: label.as_bytes(), count })
            .collect(),
    };
    let mut bytes = header.encode(Some(kept_buckets));
    bytes.reserve(4 * (weights.input.len() + weights.output.len()) + 32);
    bytes.extend_from_slice(bytemuck::cast_slice(&weights.input));
    bytes.extend(WeightMatrix::encode_header(targets.labels.len(), weights.dim));
    bytes.extend_from_slice(bytemuck::cast_slice(&weights.output));
    bytes
}

impl FastText {
    pub fn train(
        source: &mut dyn Source,
        preprocessor: Preprocessor,
        mut targets: TargetsBuilder,
        pretrained: Option<PretrainedVectors>,
        mut options: FastTextOptions,
        job: &Job,
    ) -> Result<Self> {
        targets.allows_multiple_labels = true;
        let required_words = pretrained.as_ref().map_or(&[][..], |vectors| &vectors.words);
        let TrainingCorpus { words, kept_buckets, document_frequencies, texts } =
            TrainingCorpus::read(
                source,
                &preprocessor,
                &mut targets,
                required_words,
                &options,
                job,
            )?;
        let targets = targets.finish(LabelOrder::DescendingCount)?;
        let label_count = targets.labels.len();
        let text_count = targets.weights.len();
        let row_count = document_frequencies.len();
        let dim = *options.dim.get_or_insert(label_count.next_multiple_of(16).min(112));
        let epochs = *options.epochs.get_or_insert(100_000usize.div_ceil(text_count).clamp(5, 50));
        job.check_memory_budget(8 * dim * row_count, "a vector for each word and bucket")?;

        let mut rng = Xoshiro256PlusPlus::seed_from_u64(options.seed);
        let is_plain = options.learning_rate.is_some();
        let mut weights = initialize_weights(row_count, label_count, dim, is_plain, &mut rng);
        if let Some(vectors) = pretrained {
            vectors.copy_into(&mut weights, &words);
        }
        let compute_row_rate = |frequency: u32| {
            ((1 + text_count) as f32 / frequency.max(1) as f32).ln().powi(3) + 0.01
        };
        let row_rates =
            document_frequencies.into_iter().filter(|_| !is_plain).map(compute_row_rate).collect();
        let rates = match options.learning_rate {
            Some(rate) => LearningRates { input: rate, output: rate },
            None if label_count > dim => ADAPTIVE_RATES,
            None => LearningRates { output: 0.0, ..ADAPTIVE_RATES },
        };
        let mut trainer = SgdTrainer::new(weights, options.loss, &targets, row_rates);
        let history = run_epochs(&mut trainer, &texts, &targets, epochs, rates, &mut rng, job)?;
        drop(texts);

        if options.loss == Loss::Softmax
            && history.last().is_some_and(|&loss| loss > 0.9 * compute_label_entropy(&targets))
        {
            job.add_notice(message![
                "the loss stayed near that of guessing; raise ",
                Parameter::new("epochs"),
                ", or omit ",
                Parameter::new("learning_rate"),
            ]);
        }
        let file_bytes = encode_file(&options, &words, &kept_buckets, &targets, &trainer.weights);
        let metadata = FastTextMetadata { training: Some(options), history };
        Self::new(file_bytes.into(), metadata, preprocessor).map_err(Error::corrupt_model)
    }
}
