//! The alignment HMM of Vogel, Ney and Tillmann (1996).
//!
//! The state is a position in the conditioning sentence, and a transition is a *jump*. A word that
//! NULL generates leaves the state unchanged. The initial state is position 0, before the first
//! word, and the final jump goes to the position after the last word.
//!
//! Each jump of up to [`MAX_NEAR_JUMP`] positions has a weight, and all longer jumps share one
//! weight. So a step of forward-backward is a short convolution plus a constant, and a sentence pair
//! costs the product of its two lengths.

use fearless_simd::{f32x16, prelude::*};

use super::link_matrix::LinkMatrix;
use super::numeric::{LikelihoodProduct, from_fixed_point};

const MAX_NEAR_JUMP: usize = 8;
/// The number of near jumps, which are the taps of the convolution.
const TAP_COUNT: usize = 2 * MAX_NEAR_JUMP + 1;
/// The index of the far jumps in arrays that have the near jumps first.
const FAR_INDEX: usize = TAP_COUNT;
/// The number of zeros on each side of a vector that is convolved.
const PADDING: usize = 16;

/// The number of values in [`JumpStatistics`].
pub const JUMP_STATISTIC_COUNT: usize = 2 * (TAP_COUNT + 1);

/// The sufficient statistics of the jump weights, indexed like [`JumpModel::weights`].
#[derive(Clone, Copy, Default)]
pub struct JumpStatistics {
    /// The expected number of times that the jump was made.
    counts: [f32; TAP_COUNT + 1],
    /// The expected number of times that the jump was possible, each divided by the normalizer of
    /// the state that it would start from.
    exposures: [f32; TAP_COUNT + 1],
}

impl JumpStatistics {
    /// Returns the counts, followed by the exposures.
    pub fn values(&self) -> impl Iterator<Item = f32> {
        self.counts.iter().chain(&self.exposures).copied()
    }
}

#[derive(Clone)]
pub struct JumpModel {
    /// The weights of the jumps from `-MAX_NEAR_JUMP` to `MAX_NEAR_JUMP`, followed by the weight of
    /// every far jump, which is the smallest.
    pub weights: [f32; TAP_COUNT + 1],
    pub null_probability: f32,
}

/// The scalars that the forward pass saves for one generated word.
#[derive(Clone, Copy)]
struct ForwardStep {
    /// The probability of choosing NULL, and of NULL generating the word.
    null_emission: f32,
    /// The factor that normalizes alpha after the word.
    scale: f32,
}

/// Buffers that are reused between sentence pairs. A vector over the states has the layout of a row
/// of a [`LinkMatrix`], with the initial state in column 0.
#[derive(Default)]
pub struct Trellis {
    /// By generated word and state: alpha before the word, times the state's inverse normalizer.
    outgoing: Vec<f32>,
    /// By generated word and state: the translation probability.
    emissions: Vec<f32>,
    steps: Vec<ForwardStep>,
    /// The storage of four vectors over the states: alpha (later beta), the inverse normalizers,
    /// the expected departures divided by the normalizers, and the padded convolution input.
    vectors: Vec<f32>,
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f32], offset: usize) -> f32x16<S> {
    f32x16::from_slice(simd, &values[offset..offset + 16])
}

#[inline(always)]
fn store<S: Simd>(vector: f32x16<S>, values: &mut [f32], offset: usize) {
    vector.store_slice(&mut values[offset..offset + 16]);
}

/// For each of the 16 states from `offset`, returns `constant` plus the dot product of `taps` with
/// the window of `padded` that is centered on the state.
#[inline(always)]
fn convolve<S: Simd>(
    simd: S,
    taps: &[f32; TAP_COUNT],
    padded: &[f32],
    offset: usize,
    constant: f32,
) -> f32x16<S> {
    let window = &padded[offset + PADDING - MAX_NEAR_JUMP..][..TAP_COUNT + 15];
    let mut sums =
        [f32x16::splat(simd, constant), f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0)];
    for (tap, &weight) in taps.iter().enumerate() {
        sums[tap % 3] = load(simd, window, tap).mul_add(weight, sums[tap % 3]);
    }
    sums[0] + sums[1] + sums[2]
}

impl JumpModel {
    /// Creates the initial model, which favors a jump to the next word.
    pub fn new(null_probability: f32) -> Self {
        let compute_weight = |tap: usize| {
            if tap == FAR_INDEX {
                0.01
            } else {
                0.01 + 0.3 * 0.5f32.powi(tap.abs_diff(MAX_NEAR_JUMP + 1) as i32)
            }
        };
        Self { weights: std::array::from_fn(compute_weight), null_probability }
    }

    /// Makes one fixed-point step toward the maximum-likelihood weights. `statistics` starts with
    /// the sums of [`JumpStatistics::values`].
    pub fn reestimate(&self, statistics: &[u64]) -> Self {
        let (counts, exposures) = statistics.split_at(TAP_COUNT + 1);
        // One pseudo-observation at the current weight preserves a jump that was never possible.
        let estimate_weight = |tap: usize| {
            let count = from_fixed_point(counts[tap]) + f64::from(self.weights[tap]);
            (count / (from_fixed_point(exposures[tap]) + 1.0)) as f32
        };
        let weights: [f32; TAP_COUNT + 1] = std::array::from_fn(|tap| {
            estimate_weight(tap).max(estimate_weight(FAR_INDEX)).max(1e-5)
        });
        let sum: f32 = weights.iter().sum();
        Self {
            weights: weights.map(|weight| weight / sum),
            null_probability: self.null_probability,
        }
    }

    /// Runs forward-backward. Replaces the translation probabilities in `matrix` with posteriors,
    /// fills `statistics` if it is passed, and returns the log-likelihood.
    #[inline(always)]
    #[expect(clippy::too_many_lines, reason = "the passes share the trellis buffers")]
    pub fn compute_posteriors<S: Simd>(
        &self,
        simd: S,
        matrix: &mut LinkMatrix,
        trellis: &mut Trellis,
        statistics: Option<&mut JumpStatistics>,
    ) -> f64 {
        let LinkMatrix { conditioning_length, generated_length, stride, .. } = *matrix;
        let Trellis { outgoing, emissions, steps, vectors } = trellis;
        let far_weight = self.weights[FAR_INDEX];
        let outgoing_taps: [f32; TAP_COUNT] =
            std::array::from_fn(|tap| self.weights[tap] - far_weight);
        let incoming_taps: [f32; TAP_COUNT] =
            std::array::from_fn(|tap| outgoing_taps[TAP_COUNT - 1 - tap]);
        vectors.clear();
        vectors.resize(4 * stride + 2 * PADDING, 0.0);
        outgoing.resize(outgoing.len().max(generated_length * stride), 0.0);
        emissions.resize(outgoing.len(), 0.0);
        steps.clear();
        let (alpha, remaining) = vectors.split_at_mut(stride);
        let (inverse_normalizers, remaining) = remaining.split_at_mut(stride);
        let (departures, padded) = remaining.split_at_mut(stride);
        let zero = f32x16::splat(simd, 0.0);
        let offsets = (0..stride).step_by(16);

        // A state's normalizer is the total weight of the jumps that land within the sentence.
        padded[PADDING + 1..=PADDING + conditioning_length].fill(1.0);
        for offset in offsets.clone() {
            let far_total = far_weight * conditioning_length as f32;
            let normalizers = convolve(simd, &outgoing_taps, padded, offset, far_total);
            let inverses = f32x16::splat(simd, 1.0 - self.null_probability) / normalizers;
            store(inverses, inverse_normalizers, offset);
        }

        // The forward pass leaves in each row the part of alpha in which the word is linked.
        let mut scale = 1.0f32;
        let mut likelihood = LikelihoodProduct::ONE;
        alpha[0] = 1.0;
        for (position, row) in
            matrix.values.chunks_exact_mut(stride).take(generated_length).enumerate()
        {
            let null_emission = self.null_probability * std::mem::take(&mut row[0]);
            let mut outgoing_sum = zero;
            for offset in offsets.clone() {
                let mass =
                    load(simd, alpha, offset) * load(simd, inverse_normalizers, offset) * scale;
                store(mass, outgoing, position * stride + offset);
                store(mass, padded, PADDING + offset);
                outgoing_sum += mass;
            }
            let far_mass = far_weight * outgoing_sum.reduce_sum();
            let mut alpha_sum = zero;
            for offset in offsets.clone() {
                let emission = load(simd, row, offset);
                let linked = convolve(simd, &incoming_taps, padded, offset, far_mass) * emission;
                let next_alpha = load(simd, alpha, offset).mul_add(null_emission * scale, linked);
                store(emission, emissions, position * stride + offset);
                store(linked, row, offset);
                store(next_alpha, alpha, offset);
                alpha_sum += next_alpha;
            }
            let sum = alpha_sum.reduce_sum().max(1e-30);
            scale = sum.recip();
            steps.push(ForwardStep { null_emission, scale });
            likelihood.multiply(sum);
        }

        // The weights of the final jump replace alpha, as the initial beta.
        let mut end_probability = 0.0;
        for (state, mass) in alpha[..=conditioning_length].iter_mut().enumerate() {
            let weight =
                self.weights[(MAX_NEAR_JUMP + conditioning_length + 1 - state).min(FAR_INDEX)];
            end_probability += std::mem::replace(mass, weight) * weight * scale;
        }
        let beta = alpha;

        // The backward pass.
        let mut near_masses = [zero; TAP_COUNT];
        let mut scale = end_probability.max(1e-30).recip();
        let rows = matrix.values.chunks_exact_mut(stride).take(generated_length);
        for (position, row) in rows.enumerate().rev() {
            let step = steps[position];
            scale *= step.scale;
            let mut incoming_sum = zero;
            let mut posterior_sum = zero;
            for offset in offsets.clone() {
                let scaled_beta = load(simd, beta, offset) * scale;
                let posterior = load(simd, row, offset) * scaled_beta;
                let incoming = load(simd, emissions, position * stride + offset) * scaled_beta;
                store(posterior, row, offset);
                store(incoming, padded, PADDING + offset);
                incoming_sum += incoming;
                posterior_sum += posterior;
            }
            let far_mass = far_weight * incoming_sum.reduce_sum();
            for offset in offsets.clone() {
                let linked = convolve(simd, &outgoing_taps, padded, offset, far_mass)
                    * load(simd, inverse_normalizers, offset);
                store(
                    load(simd, beta, offset).mul_add(step.null_emission * scale, linked),
                    beta,
                    offset,
                );
                if statistics.is_some() {
                    let mass = load(simd, outgoing, position * stride + offset);
                    let window = &padded[offset + PADDING - MAX_NEAR_JUMP..][..TAP_COUNT + 15];
                    store(mass.mul_add(linked, load(simd, departures, offset)), departures, offset);
                    for (tap, near_mass) in near_masses.iter_mut().enumerate() {
                        *near_mass = mass.mul_add(load(simd, window, tap), *near_mass);
                    }
                }
            }
            row[0] = (1.0 - posterior_sum.reduce_sum()).max(0.0);
            scale = 1.0;
        }
        if let Some(statistics) = statistics {
            let mut sums = [0.0; TAP_COUNT];
            for (sum, near_mass) in sums.iter_mut().zip(near_masses) {
                *sum = near_mass.reduce_sum();
            }
            *statistics =
                self.compute_statistics(sums, &mut departures[..=conditioning_length], matrix);
        }
        likelihood.ln() + f64::from(end_probability).ln()
    }

    /// `near_masses` are the near jumps' expected counts divided by their weights. `departures` are
    /// the states' expected departures times their inverse normalizers, and are overwritten.
    fn compute_statistics(
        &self,
        near_masses: [f32; TAP_COUNT],
        departures: &mut [f32],
        posteriors: &LinkMatrix,
    ) -> JumpStatistics {
        // A jump's exposure is the sum over the range of states from which it lands within the
        // sentence, so it is a difference of two prefix sums.
        let length = posteriors.conditioning_length;
        let mut total = 0.0;
        for departure in &mut *departures {
            total += *departure / (1.0 - self.null_probability);
            *departure = total;
        }
        let get_prefix_sum =
            |end: usize| end.checked_sub(1).map_or(0.0, |last| departures[last.min(length)]);
        let JumpStatistics { mut counts, mut exposures } = JumpStatistics::default();
        counts[FAR_INDEX] = posteriors.rows().map(|row| 1.0 - row[0]).sum();
        exposures[FAR_INDEX] = total * length as f32;
        for (tap, mass) in near_masses.into_iter().enumerate() {
            counts[tap] = mass * self.weights[tap];
            exposures[tap] = get_prefix_sum((length + 1 + MAX_NEAR_JUMP).saturating_sub(tap))
                - get_prefix_sum((1 + MAX_NEAR_JUMP).saturating_sub(tap));
            counts[FAR_INDEX] -= counts[tap];
            exposures[FAR_INDEX] -= exposures[tap];
        }
        JumpStatistics { counts, exposures }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::math::simd::{dispatch, supported_levels};

    struct EnumerationResult {
        likelihood: f64,
        /// The posteriors in the layout of a `LinkMatrix`, followed by the jump statistics.
        expectations: Vec<f64>,
    }

    fn get_tap(from: usize, to: usize) -> usize {
        if from.abs_diff(to) <= MAX_NEAR_JUMP { MAX_NEAR_JUMP + to - from } else { FAR_INDEX }
    }

    fn enumerate_alignments(model: &JumpModel, matrix: &LinkMatrix) -> EnumerationResult {
        let get_weight = |from, to| f64::from(model.weights[get_tap(from, to)]);
        let state_count = matrix.conditioning_length + 1;
        let null_probability = f64::from(model.null_probability);
        let mut likelihood = 0.0;
        let mut sums = vec![0.0; matrix.values.len() + JUMP_STATISTIC_COUNT];
        for alignment in 0..state_count.pow(matrix.generated_length as u32) {
            let mut features = vec![0.0; sums.len()];
            let (links, statistics) = features.split_at_mut(matrix.values.len());
            let (counts, exposures) = statistics.split_at_mut(TAP_COUNT + 1);
            let mut probability = 1.0;
            let mut state = 0;
            for position in 0..matrix.generated_length {
                let column = alignment / state_count.pow(position as u32) % state_count;
                links[position * matrix.stride + column] = 1.0;
                probability *= f64::from(matrix.values[position * matrix.stride + column]);
                if column == 0 {
                    probability *= null_probability;
                    continue;
                }
                let normalizer: f64 = (1..state_count).map(|to| get_weight(state, to)).sum();
                probability *= (1.0 - null_probability) * get_weight(state, column) / normalizer;
                (1..state_count).for_each(|to| exposures[get_tap(state, to)] += 1.0 / normalizer);
                counts[get_tap(state, column)] += 1.0;
                state = column;
            }
            probability *= get_weight(state, state_count);
            likelihood += probability;
            sums.iter_mut().zip(features).for_each(|(sum, feature)| *sum += probability * feature);
        }
        let expectations = sums.iter().map(|sum| sum / likelihood).collect();
        EnumerationResult { likelihood, expectations }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, ..crate::seeded_cases() })]

        #[test]
        fn forward_backward_equals_enumeration(
            conditioning_length in 1..20usize,
            rows in prop::collection::vec(prop::collection::vec(1e-3..1f32, 20), 1..4),
            mut weights in prop::array::uniform18(0.05..1f32),
        ) {
            weights[FAR_INDEX] = 0.03;
            let model = JumpModel { weights, null_probability: 0.2 };
            let stride = (conditioning_length + 1).next_multiple_of(16);
            let padding = vec![0.0; stride - conditioning_length - 1];
            let pad_row = |row: &Vec<f32>| [&row[..=conditioning_length], &padding].concat();
            for (_, level) in supported_levels() {
                let values = rows.iter().flat_map(pad_row).collect();
                let mut matrix =
                    LinkMatrix { values, conditioning_length, generated_length: rows.len(), stride };
                let expected = enumerate_alignments(&model, &matrix);
                let mut statistics = JumpStatistics::default();
                let log_likelihood = dispatch!(level, simd => {
                    model.compute_posteriors(simd, &mut matrix, &mut Trellis::default(), Some(&mut statistics))
                });
                prop_assert!((log_likelihood - expected.likelihood.ln()).abs() < 1e-4);
                let actual = matrix.values.iter().copied().chain(statistics.values());
                for (actual, expected) in actual.zip(expected.expectations) {
                    prop_assert!((f64::from(actual) - expected).abs() < 1e-4, "{actual} {expected}");
                }
            }
        }
    }
}
