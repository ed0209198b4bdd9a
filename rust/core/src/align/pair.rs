//! Inference on one sentence pair: the posterior of every link, in both directions.
//!
//! One look-up in the translation table per token pair serves both directions.

use fearless_simd::{f32x16, prelude::*};

use super::fertility::{DirectedPair, HillClimber, MAX_SENTENCE_LENGTH};
use super::hmm::{JumpStatistics, Trellis};
use super::link_matrix::LinkMatrix;
use super::model::{Aligner, DirectionModel, Distortion};
use super::numeric::LikelihoodProduct;
use super::prior::{AlignmentPrior, WordPosition};
use crate::collections::{PairProbe, PairTable};
use crate::math::simd::{dispatch, level};

/// How many look-ups ahead the translation table is prefetched.
const PREFETCH_DISTANCE: usize = 64;

/// The look-up of the words at the positions `source` and `target` in the translation table.
#[derive(Clone, Copy, Default)]
pub struct TableLookup {
    probe: PairProbe,
    pub slot: u32,
    pub source: u16,
    pub target: u16,
}

/// Reusable buffers, which hold the results for the last pair. Arrays are indexed by direction.
#[derive(Default)]
pub struct PairInference {
    pub matrices: [LinkMatrix; 2],
    pub log_likelihoods: [f64; 2],
    pub jump_statistics: [JumpStatistics; 2],
    pub climbers: [HillClimber; 2],
    /// Only the first `lookup_count` are valid.
    lookups: Vec<TableLookup>,
    lookup_count: usize,
    trellis: Trellis,
    prior_probabilities: Vec<f32>,
}

impl PairInference {
    /// Returns a superset of the token pairs whose words are in the translation table.
    pub fn lookups(&self) -> &[TableLookup] {
        &self.lookups[..self.lookup_count]
    }

    /// Fills `matrices` and `log_likelihoods`, and with `collect_counts` also `jump_statistics` or
    /// the counts of `climbers`.
    ///
    /// The lengths of `sentences` must be alignable. An unknown word has the id after the last.
    pub fn compute_posteriors(
        &mut self,
        model: &Aligner,
        sentences: [&[u32]; 2],
        collect_counts: bool,
    ) {
        let count_jumps = collect_counts && model.directions[0].fertility.is_none();
        dispatch!(level(), simd => {
            self.load_translation_probabilities(model, sentences);
            for direction in 0..2 {
                let DirectionModel { distortion, fertility, .. } = &model.directions[direction];
                let matrix = &mut self.matrices[direction];
                let climber = &mut self.climbers[direction];
                if fertility.is_some() {
                    climber.translation_probabilities.clone_from(&matrix.values);
                }
                self.log_likelihoods[direction] = match distortion {
                    Distortion::Jumps(jumps) => {
                        let statistics = count_jumps.then_some(&mut self.jump_statistics[direction]);
                        jumps.compute_posteriors(simd, matrix, &mut self.trellis, statistics)
                    }
                    Distortion::Independent(prior) => {
                        compute_independent_posteriors(simd, prior, matrix, &mut self.prior_probabilities)
                    }
                };
                climber.counts.clear();
                if let Some(fertility) = fertility && climber.initialize_alignment(matrix) {
                    let pair = DirectedPair::new(sentences, direction);
                    self.log_likelihoods[direction] = climber.climb_to_optimum(fertility, pair, matrix);
                    if collect_counts {
                        climber.count_neighborhood(fertility, pair);
                    }
                }
            }
        });
    }

    /// Returns the log probability of the generated sentence and of `alignment`, under one direction
    /// of Models 3 to 5.
    ///
    /// `alignment` has one value per generated word: 0 for NULL, or the one-based position of a
    /// conditioning word. Returns `None` if the model or `alignment` does not apply to the pair.
    pub fn score_alignment(
        &mut self,
        model: &Aligner,
        sentences: [&[u32]; 2],
        direction: usize,
        alignment: &[usize],
    ) -> Option<f64> {
        let fertility = model.fertility_model(direction)?;
        let pair = DirectedPair::new(sentences, direction);
        if pair.conditioning.len().max(pair.generated.len()) > MAX_SENTENCE_LENGTH
            || alignment.len() != pair.generated.len()
            || alignment.iter().any(|&column| column > pair.conditioning.len())
        {
            return None;
        }
        self.load_translation_probabilities(model, sentences);
        let matrix = &self.matrices[direction];
        let climber = &mut self.climbers[direction];
        climber.translation_probabilities.clone_from(&matrix.values);
        Some(climber.score_alignment(fertility, pair, alignment, matrix.stride))
    }

    /// Fills `matrices` with translation probabilities, and records the look-ups.
    #[inline(always)]
    fn load_translation_probabilities(&mut self, model: &Aligner, sentences: [&[u32]; 2]) {
        let [source_words, target_words] = sentences;
        let table = &model.table;
        let capacity = source_words.len() * target_words.len() + 1;
        self.lookups.resize(self.lookups.len().max(capacity), TableLookup::default());
        let lookup_count = collect_lookups(table, source_words, target_words, &mut self.lookups);
        let lookups = &mut self.lookups[..lookup_count];
        for lookup in lookups.iter().take(PREFETCH_DISTANCE) {
            table.prefetch(lookup.probe);
        }
        for (direction, matrix) in self.matrices.iter_mut().enumerate() {
            let pair = DirectedPair::new(sentences, direction);
            fill_default_probabilities(matrix, &model.directions[direction], pair);
        }
        let [forward, reverse] = &mut self.matrices;
        for index in 0..lookups.len() {
            table.prefetch(lookups[(index + PREFETCH_DISTANCE).min(lookups.len() - 1)].probe);
            let lookup = &mut lookups[index];
            let (slot, values) = table.find(lookup.probe);
            let (source, target) = (lookup.source as usize, lookup.target as usize);
            lookup.slot = slot as u32;
            let cells = [
                &mut forward.values[target * forward.stride + source + 1],
                &mut reverse.values[source * reverse.stride + target + 1],
            ];
            for (cell, bits) in cells.into_iter().zip(values) {
                // The bits of an absent word pair are NaN, which fails the comparison.
                *cell = if f32::from_bits(bits) > *cell { f32::from_bits(bits) } else { *cell };
            }
        }
        self.lookup_count = lookup_count;
    }
}

/// Writes to `lookups` the token pairs that pass the filter of `table`, and returns their number.
/// `lookups` needs one more element than there are pairs.
// Inlined into the large SIMD kernel, this loop reloads its invariants from the stack.
#[inline(never)]
fn collect_lookups(
    table: &PairTable,
    source_words: &[u32],
    target_words: &[u32],
    lookups: &mut [TableLookup],
) -> usize {
    let mut lookup_count = 0;
    for (source, &source_word) in (0..).zip(source_words) {
        for (target, &target_word) in (0..).zip(target_words) {
            let (probe, may_be_present) = table.probe(source_word, target_word);
            lookups[lookup_count] = TableLookup { probe, slot: 0, source, target };
            lookup_count += usize::from(may_be_present);
        }
    }
    lookup_count
}

/// Resizes `matrix` for `pair`, and fills it with NULL's probabilities and the words' floors.
#[inline(always)]
fn fill_default_probabilities(matrix: &mut LinkMatrix, model: &DirectionModel, pair: DirectedPair) {
    let DirectedPair { conditioning, generated } = pair;
    matrix.conditioning_length = conditioning.len();
    matrix.generated_length = generated.len();
    matrix.stride = (conditioning.len() + 1).next_multiple_of(16);
    matrix.values.clear();
    matrix.values.resize(matrix.stride * generated.len(), 0.0);
    let (first_row, remaining_rows) = matrix.values.split_at_mut(matrix.stride);
    for (floor, &word) in first_row[1..].iter_mut().zip(conditioning) {
        *floor = model.floors[word as usize];
    }
    first_row[0] = model.null_translations[generated[0] as usize];
    for (row, &word) in remaining_rows.chunks_exact_mut(first_row.len()).zip(&generated[1..]) {
        for (block, floors) in row.as_chunks_mut::<16>().0.iter_mut().zip(first_row.as_chunks().0) {
            *block = *floors;
        }
        row[0] = model.null_translations[word as usize];
    }
}

/// Replaces the translation probabilities in `matrix` with posteriors, and returns the
/// log-likelihood. `priors` is a reusable buffer.
#[inline(always)]
fn compute_independent_posteriors<S: Simd>(
    simd: S,
    prior: &AlignmentPrior,
    matrix: &mut LinkMatrix,
    priors: &mut Vec<f32>,
) -> f64 {
    let LinkMatrix { conditioning_length, generated_length, stride, .. } = *matrix;
    let mut likelihood = LikelihoodProduct::ONE;
    priors.clear();
    priors.resize(stride + 16, 0.0);
    for (index, row) in matrix.values.chunks_exact_mut(stride).enumerate() {
        let position = WordPosition { index, conditioning_length, generated_length };
        prior.write_probabilities(simd, position, &mut priors[..position.padded_length()]);
        let mut sums = f32x16::splat(simd, 0.0);
        for (block, priors) in
            row.as_chunks_mut::<16>().0.iter_mut().zip(priors.as_chunks::<16>().0)
        {
            let joint = f32x16::from_slice(simd, block) * f32x16::from_slice(simd, priors);
            joint.store_slice(block);
            sums += joint;
        }
        let sum = sums.reduce_sum().max(1e-30);
        for block in row.as_chunks_mut::<16>().0 {
            (f32x16::from_slice(simd, block) * sum.recip()).store_slice(block);
        }
        likelihood.multiply(sum);
    }
    likelihood.ln()
}
