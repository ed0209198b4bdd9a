//! Unsupervised training with the Baum-Welch algorithm.
//!
//! The corpus is encoded once as word ids, which spill to disk beyond a quarter of the memory
//! budget. An iteration costs O(tokens x states^2).

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::Deserialize;

use super::counts::{HmmCounts, report_skipped_sentences};
use super::model::{Hmm, HmmStructure, HmmWeights};
use super::smoothing::estimate_smoothed_model;
use crate::collections::{ArrayWriter, Vocabulary};
use crate::math::top_k::select_top_k;
use crate::preprocessor::Preprocessor;
use crate::tag::ColumnLayout;
use crate::tag::lattice::LANES;
use crate::text::{EncodedCorpus, Source, encode_corpus};
use crate::{Error, Job, Result};

/// The tokens with ids 0 and 1, which enclose each encoded sentence. They are not valid UTF-8, so
/// they differ from every word.
const SENTENCE_MARKERS: [&[u8]; 2] = [b"\xff<", b"\xff>"];
const SENTENCE_END_ID: u32 = 1;
/// A task ends with the sentence that brings it to this many ids.
const IDS_PER_TASK: usize = 1 << 14;

/// Runs the E-step for a model outside this process.
pub type DistributedEStep<'a> = &'a dyn Fn(&Hmm) -> Result<HmmCounts>;

#[derive(Deserialize)]
pub struct BaumWelchOptions {
    state_count: usize,
    iterations: usize,
    /// The multiple of the initial model's counts that each M-step adds.
    prior: f32,
    /// Applied after the last iteration, unless training starts from a base model.
    smoothing: f32,
    seed: u64,
}

impl Hmm {
    /// Returns the structure and weights of this model, with rows for the `words` that it lacks.
    /// A new row has the distribution of the word's class, and the weight of at most one token.
    fn extend_vocabulary<'a>(
        &'a self,
        words: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(HmmStructure, HmmWeights)> {
        let mut structure = self.to_structure();
        let mut weights = self.to_weights();
        let width = self.base.chain.row_width();
        let old_word_count = structure.word_count;
        // A model from explicit tables has only one token per state, so a word weighs less than 1.
        let word_weight =
            (self.metadata.state_counts.iter().sum::<f32>() / old_word_count as f32).min(1.0);
        let mut entries: Vec<_> = self.words().collect();
        let mut new_rows = Vec::new();
        for word in words.filter(|word| self.vocabulary.id(word).is_none()) {
            let row = &weights.emissions[self.find_fallback_row(word)? as usize * width..][..width];
            let scale = word_weight / row.iter().sum::<f32>().max(f32::MIN_POSITIVE);
            new_rows.extend(row.iter().map(|weight| weight * scale));
            entries.push(word);
        }
        weights.emissions.splice(old_word_count * width..old_word_count * width, new_rows);
        structure.word_count = entries.len();
        entries.extend(self.vocabulary.words().skip(old_word_count));
        structure.vocabulary = Vocabulary::new(&entries);
        Ok((structure, weights))
    }

    /// Trains on `source`. If there is a `base_model`, training starts from it and uses its
    /// preprocessor. With a `distributed_e_step`, `source` is read only for its vocabulary.
    pub fn train_unsupervised(
        source: &mut dyn Source,
        preprocessor: Preprocessor,
        base_model: Option<&Self>,
        options: &BaumWelchOptions,
        distributed_e_step: Option<DistributedEStep>,
        job: &Job,
    ) -> Result<Self> {
        let preprocessor = base_model.map_or(preprocessor, |model| model.base.preprocessor.clone());
        let mut writer = ArrayWriter::<u32>::new(job, job.memory_budget() / 4);
        let mut task_offsets = vec![0];
        let store_ids = |ids: &[u32]| {
            if distributed_e_step.is_some() {
                return Ok(());
            }
            for sentence in ids.split_inclusive(|&id| id == SENTENCE_END_ID) {
                writer.extend(&sentence[1..])?;
                if task_offsets
                    .last()
                    .is_some_and(|start| writer.position() - start >= IDS_PER_TASK)
                {
                    task_offsets.push(writer.position());
                }
            }
            Ok(())
        };
        let encoded = encode_corpus(
            source,
            |record, tokens| preprocessor.split(record, tokens),
            SENTENCE_MARKERS,
            job,
            store_ids,
        )?;
        task_offsets.push(writer.position());
        let ids = writer.finish()?;
        let corpus_words = || encoded.words.words().skip(SENTENCE_MARKERS.len());
        let (structure, initial_weights) = match base_model {
            Some(model) => model.extend_vocabulary(corpus_words())?,
            None => initialize_randomly(&encoded, preprocessor, options, job)?,
        };
        let id_to_row: Vec<_> = [0; SENTENCE_MARKERS.len()]
            .into_iter()
            .chain(corpus_words().map(|word| structure.vocabulary.id(word).unwrap_or(0)))
            .collect();
        let mut model = structure.clone().into_model(initial_weights.clone());
        let mut history = Vec::new();
        job.start_stage("training", options.iterations * ids.len(), "tokens");
        for iteration in 1..=options.iterations {
            let build_lattice = |&[start, end]: &[usize; 2]| {
                let mut row_ids = Vec::with_capacity(end - start);
                let mut offsets = vec![0];
                for &id in &*ids.read(start..end)? {
                    if id == SENTENCE_END_ID {
                        offsets.push(row_ids.len());
                    } else {
                        row_ids.push(id_to_row[id as usize]);
                    }
                }
                job.advance(end - start);
                Ok(model.build_lattice_from_rows(row_ids, offsets))
            };
            let (counts, skipped_count) = match distributed_e_step {
                Some(run_e_step) => (run_e_step(&model)?, 0),
                None => {
                    model.run_e_step(task_offsets.array_windows().map(Ok), build_lattice, job)?
                }
            };
            if counts.token_count() == 0 {
                return Err(Error::invalid(
                    "the initial model gives every sentence a probability of 0",
                ));
            }
            history.push(counts.mean_log_likelihood());
            let weights = counts.to_weights(&initial_weights, options.prior);
            let is_last = iteration == options.iterations;
            if is_last {
                report_skipped_sentences(skipped_count, job);
            }
            model = if is_last && base_model.is_none() {
                estimate_smoothed_model(structure.clone(), weights, options.smoothing)
            } else {
                structure.clone().into_model(weights)
            };
        }
        model.metadata.history = history;
        Ok(model)
    }
}

/// Returns uniform transitions, and emissions that are the word frequencies with random noise. To
/// break symmetry, each of the most frequent words is assigned to a different state.
fn initialize_randomly(
    encoded: &EncodedCorpus,
    preprocessor: Preprocessor,
    options: &BaumWelchOptions,
    job: &Job,
) -> Result<(HmmStructure, HmmWeights)> {
    let state_count = options.state_count;
    let width = state_count.next_multiple_of(LANES);
    let counts = &encoded.counts[SENTENCE_MARKERS.len()..];
    job.check_memory_budget(4 * counts.len() * width * 3, "the table of words by states")?;
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(options.seed);
    let token_count = counts.iter().sum::<u64>() as f32;
    let frequencies: Vec<_> = counts.iter().map(|&count| count as f32 / token_count).collect();
    let mut emissions = vec![0.0; counts.len() * width];
    for (row, frequency) in emissions.chunks_mut(width).zip(&frequencies) {
        row[..state_count].fill_with(|| frequency * rng.random_range(0.5..1.5));
    }
    for (assigned_state, word) in select_top_k(&frequencies, state_count).into_iter().enumerate() {
        let row = &mut emissions[word as usize * width..][..state_count];
        for (state, weight) in row.iter_mut().enumerate() {
            *weight *= if state == assigned_state { state_count as f32 } else { 0.01 };
        }
    }
    let vocabulary =
        Vocabulary::new(&encoded.words.words().skip(SENTENCE_MARKERS.len()).collect::<Vec<_>>());
    let structure = HmmStructure {
        labels: (0..state_count).map(|state| state.to_string()).collect(),
        layout: ColumnLayout::default(),
        preprocessor,
        word_count: vocabulary.word_count(),
        vocabulary,
    };
    let uniform = 1.0 / state_count as f32;
    let weights = HmmWeights {
        start: vec![uniform; state_count],
        transitions: vec![uniform; state_count * state_count],
        emissions,
    };
    Ok((structure, weights))
}
