//! The prior probability of a generated word's link, in the models that align words independently.
//!
//! A prior is written to an array with NULL at index 0, followed by the conditioning words and by
//! padding for SIMD.

use std::sync::OnceLock;

use fearless_simd::{f32x16, prelude::*};

use super::limits::MAX_LENGTH;
use super::numeric::{FIXED_POINT_SCALE, from_fixed_point};
use crate::collections::Array;
use crate::math::simd::{dispatch, level};

/// The maximum sentence length in Model 2's table.
const MAX_TABLE_LENGTH: usize = 100;
/// The offset of a pair of lengths that did not occur in training.
const ABSENT_OFFSET: u32 = u32::MAX;
/// The number of pseudo-observations of the diagonal prior that smooth each row of Model 2's table.
const DIAGONAL_PSEUDOCOUNT: f64 = 100.0;

/// The zero-based `index` of a generated word, and the lengths of the two sentences.
#[derive(Clone, Copy)]
pub struct WordPosition {
    pub index: usize,
    pub conditioning_length: usize,
    pub generated_length: usize,
}

impl WordPosition {
    /// Returns the sum of each link's weight times its distance from the diagonal. The padding of
    /// `weights` must be zero.
    #[inline(always)]
    pub fn sum_diagonal_distances<S: Simd>(self, simd: S, weights: &[f32]) -> f32 {
        let relative_position = (self.index + 1) as f32 / self.generated_length as f32;
        let step = (self.conditioning_length as f32).recip();
        let mut positions = f32x16::from_fn(simd, |lane| lane as f32 + 1.0);
        let mut sums = f32x16::splat(simd, 0.0);
        for block in weights[1..].as_chunks::<16>().0 {
            let distances = positions.mul_sub(step, relative_position).abs();
            sums = f32x16::from_slice(simd, block).mul_add(distances, sums);
            positions += 16.0;
        }
        sums.reduce_sum()
    }

    /// Returns the length of a prior's array: NULL, and the conditioning words padded to a multiple
    /// of 16.
    #[inline(always)]
    pub fn padded_length(self) -> usize {
        1 + self.conditioning_length.next_multiple_of(16)
    }

    /// Returns the position of each generated word of a pair with these lengths.
    fn enumerate_words(
        [conditioning_length, generated_length]: [usize; 2],
    ) -> impl Iterator<Item = Self> {
        (0..generated_length).map(move |index| Self {
            index,
            conditioning_length,
            generated_length,
        })
    }
}

/// exp(±tension * position / length) for 16 one-based positions. It is zero past the length.
#[derive(Clone)]
struct ExponentialBlock {
    increasing: [f32; 16],
    decreasing: [f32; 16],
}

/// Proportional to exp(-tension * distance from the diagonal) (Dyer, Chahuneau and Smith 2013).
#[derive(Clone)]
pub struct DiagonalPrior {
    pub tension: f32,
    pub null_probability: f32,
    /// By sentence length, computed on first use.
    exponentials: Vec<OnceLock<Box<[ExponentialBlock]>>>,
}

impl DiagonalPrior {
    pub fn new(tension: f32, null_probability: f32) -> Self {
        Self { tension, null_probability, exponentials: vec![OnceLock::new(); MAX_LENGTH + 1] }
    }

    #[inline(always)]
    fn get_exponentials(&self, length: usize) -> &[ExponentialBlock] {
        self.exponentials[length].get_or_init(|| {
            let compute_value = |index: usize, sign: f32| {
                if index < length {
                    (sign * self.tension * (index + 1) as f32 / length as f32).exp()
                } else {
                    0.0
                }
            };
            let compute_block = |start| ExponentialBlock {
                increasing: std::array::from_fn(|lane| compute_value(start + lane, 1.0)),
                decreasing: std::array::from_fn(|lane| compute_value(start + lane, -1.0)),
            };
            (0..length).step_by(16).map(compute_block).collect()
        })
    }

    #[inline(always)]
    fn write_probabilities<S: Simd>(&self, simd: S, position: WordPosition, output: &mut [f32]) {
        // exp(-|a - b|) is the minimum of exp(a) exp(-b) and exp(-a) exp(b).
        let generated = &self.get_exponentials(position.generated_length)[position.index / 16];
        let increasing = generated.increasing[position.index % 16];
        let decreasing = generated.decreasing[position.index % 16];
        let mut sums = f32x16::splat(simd, 0.0);
        let blocks = output[1..].as_chunks_mut::<16>().0.iter_mut();
        for (block, conditioning) in blocks.zip(self.get_exponentials(position.conditioning_length))
        {
            let weights = (f32x16::from_slice(simd, &conditioning.increasing) * decreasing)
                .min(f32x16::from_slice(simd, &conditioning.decreasing) * increasing);
            weights.store_slice(block);
            sums += weights;
        }
        let scale = (1.0 - self.null_probability) / sums.reduce_sum();
        for block in output[1..].as_chunks_mut::<16>().0 {
            (f32x16::from_slice(simd, block) * scale).store_slice(block);
        }
        output[0] = self.null_probability;
    }

    /// Moves the tension toward the value under which the mean distance of a link from the diagonal
    /// is `observed_distance`, on a subsample of the pairs' `lengths`.
    pub fn tune_tension(
        &self,
        observed_distance: f64,
        lengths: impl ExactSizeIterator<Item = [usize; 2]>,
    ) -> Self {
        let pair_step = lengths.len().div_ceil(200);
        let positions: Vec<_> =
            lengths.step_by(pair_step).flat_map(WordPosition::enumerate_words).collect();
        let sampled = positions.iter().step_by(positions.len().div_ceil(1000));
        // The posteriors are biased toward the diagonal by the prior itself, which would increase
        // the tension without bound. Adding the width of half a word compensates for that.
        let word_widths = sampled.clone().map(|position| 1.0 / position.conditioning_length as f64);
        let mean_word_width = word_widths.sum::<f64>() / sampled.len() as f64;
        let target_distance = observed_distance + 0.5 * mean_word_width;
        let mut buffer = vec![0.0; MAX_LENGTH + 17];
        let mut tension = self.tension;
        for _ in 0..8 {
            let prior = Self::new(tension, 0.0);
            let mut sum = 0.0;
            dispatch!(level(), simd => for &position in sampled.clone() {
                let probabilities = &mut buffer[..position.padded_length()];
                prior.write_probabilities(simd, position, probabilities);
                sum += f64::from(position.sum_diagonal_distances(simd, probabilities));
            });
            let expected_distance = sum / sampled.len() as f64;
            tension =
                (tension + 20.0 * (expected_distance - target_distance) as f32).clamp(0.1, 14.0);
        }
        Self::new(tension, self.null_probability)
    }
}

/// Model 2's table (Brown et al. 1993). Lengths that it lacks fall back to `diagonal`.
#[derive(Clone)]
pub struct PositionTable {
    /// By conditioning length and generated length: the offset in `probabilities` of a matrix with
    /// one row per generated word.
    pub offsets: Array<u32>,
    pub probabilities: Array<f32>,
    pub diagonal: DiagonalPrior,
}

impl PositionTable {
    /// Creates a table with uniform rows for each of `lengths`.
    pub fn new(lengths: impl Iterator<Item = [usize; 2]>, diagonal: DiagonalPrior) -> Self {
        let mut offsets = vec![ABSENT_OFFSET; MAX_TABLE_LENGTH * MAX_TABLE_LENGTH];
        let mut probabilities = Vec::new();
        for [conditioning_length, generated_length] in
            lengths.filter(|lengths| lengths.iter().all(|&length| length <= MAX_TABLE_LENGTH))
        {
            let offset =
                &mut offsets[(conditioning_length - 1) * MAX_TABLE_LENGTH + generated_length - 1];
            if *offset == ABSENT_OFFSET {
                *offset = probabilities.len() as u32;
                let row_length = conditioning_length + 1;
                let new_length = probabilities.len() + generated_length * row_length;
                probabilities.resize(new_length, 1.0 / row_length as f32);
            }
        }
        while offsets.pop_if(|offset| *offset == ABSENT_OFFSET).is_some() {}
        Self { offsets: offsets.into(), probabilities: probabilities.into(), diagonal }
    }

    /// Returns the offset of the row of `position` in `probabilities`, if the table has one.
    #[inline(always)]
    fn get_row_offset(&self, position: WordPosition) -> Option<usize> {
        let WordPosition { index, conditioning_length, generated_length } = position;
        let matrix_index = (conditioning_length.max(generated_length) <= MAX_TABLE_LENGTH)
            .then_some((conditioning_length - 1) * MAX_TABLE_LENGTH + generated_length - 1);
        let offset = *self.offsets.get(matrix_index?)? as usize + index * (conditioning_length + 1);
        (offset + conditioning_length < self.probabilities.len()).then_some(offset)
    }

    /// Normalizes the fixed-point `counts`, which have the layout of `probabilities`.
    fn reestimate(&self, counts: &[u64], is_smoothed: bool) -> Self {
        let mut probabilities = self.probabilities.to_vec();
        let pseudocount = if is_smoothed { DIAGONAL_PSEUDOCOUNT } else { 0.0 };
        for matrix_index in 0..MAX_TABLE_LENGTH * MAX_TABLE_LENGTH {
            let lengths =
                [matrix_index / MAX_TABLE_LENGTH + 1, matrix_index % MAX_TABLE_LENGTH + 1];
            for position in WordPosition::enumerate_words(lengths) {
                let Some(offset) = self.get_row_offset(position) else { break };
                let row = &mut probabilities[offset..=offset + position.conditioning_length];
                let counts = &counts[offset..=offset + position.conditioning_length];
                let sum = counts.iter().map(|&count| count as f64).sum::<f64>();
                let total = sum / FIXED_POINT_SCALE + pseudocount;
                let diagonal = &mut [0.0; MAX_TABLE_LENGTH + 17][..position.padded_length()];
                dispatch!(level(), simd => self.diagonal.write_probabilities(simd, position, diagonal));
                for ((probability, &count), &prior) in row.iter_mut().zip(counts).zip(&*diagonal) {
                    let smoothed =
                        (from_fixed_point(count) + pseudocount * f64::from(prior)) / total;
                    *probability = if total > 0.0 { smoothed as f32 } else { prior };
                }
            }
        }
        Self { probabilities: probabilities.into(), ..self.clone() }
    }
}

#[derive(Clone)]
pub enum AlignmentPrior {
    /// Model 1.
    Uniform,
    /// `fast_align`.
    Diagonal(DiagonalPrior),
    /// Model 2.
    Table(PositionTable),
}

impl AlignmentPrior {
    /// Writes the probability of each link to `output`, whose length is
    /// [`WordPosition::padded_length`]. Only the diagonal prior sets the padding to zero.
    #[inline(always)]
    pub fn write_probabilities<S: Simd>(
        &self,
        simd: S,
        position: WordPosition,
        output: &mut [f32],
    ) {
        let length = position.conditioning_length;
        match self {
            Self::Uniform => {
                output[0] = 1.0 / (length + 1) as f32;
                let probability = f32x16::splat(simd, output[0]);
                for block in output[1..].as_chunks_mut::<16>().0 {
                    probability.store_slice(block);
                }
            }
            Self::Diagonal(diagonal) => diagonal.write_probabilities(simd, position, output),
            Self::Table(table) => match table.get_row_offset(position) {
                Some(offset) => {
                    output[..=length]
                        .copy_from_slice(&table.probabilities[offset..=offset + length]);
                }
                None => table.diagonal.write_probabilities(simd, position, output),
            },
        }
    }

    /// Returns the number of parameters that are estimated from expected counts.
    pub fn parameter_count(&self) -> usize {
        if let Self::Table(table) = self { table.probabilities.len() } else { 0 }
    }

    /// Returns the offset of the parameters of `position`, if it has any.
    #[inline(always)]
    pub fn get_parameter_offset(&self, position: WordPosition) -> Option<usize> {
        if let Self::Table(table) = self { table.get_row_offset(position) } else { None }
    }

    /// Estimates the parameters from `counts`, which has one fixed-point count for each.
    pub fn reestimate(&self, counts: &[u64], is_smoothed: bool) -> Self {
        if let Self::Table(table) = self {
            Self::Table(table.reestimate(counts, is_smoothed))
        } else {
            self.clone()
        }
    }
}
