//! SGD for one partition. A step scores all the inputs of a window against all its outputs, and
//! then updates both from their values before the step, so each row is loaded and stored once.

use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::{f32x8, f32x16, prelude::*, u32x8};

use super::options::{Architecture, Loss, TrainingOptions};
use super::plan::{LOSS_SCALE, Plan, SgdStep};
use super::weights::{RowView, SCRATCH_ROWS, WeightView};
use crate::math::simd::{dispatch, exp, level};

/// The number of steps between the prefetch of a row and its use.
const PREFETCH_DISTANCE: usize = 4;
/// The number of outputs that are scored together: by default a word and five negative samples.
const TILE_SIZE: usize = 6;
/// The maximum number of inputs that are scored together. Each may need a scratch row.
const MAX_INPUTS: usize = SCRATCH_ROWS - 1;
/// The scratch row that stays zero, and pads the last tile.
const ZERO_SCRATCH_ROW: u32 = MAX_INPUTS as u32;
/// The scratch row for the update of CBOW's inputs. Rows 0 and 1 hold the means of two steps.
const DELTA_SCRATCH_ROW: u32 = 2;

#[derive(Clone, Copy)]
struct OutputTile {
    rows: [u32; TILE_SIZE],
    /// The sign that each score should have, or 0 if the score is ignored.
    signs: [f32; 8],
}

/// An input vector of a step.
#[derive(Clone, Copy)]
struct InputRow<'a> {
    /// The values before the step: `destination`, or a snapshot of it if several tiles update it.
    source: RowView<'a>,
    /// The row to which the update is added.
    destination: RowView<'a>,
}

impl<'a> InputRow<'a> {
    #[inline(always)]
    fn in_place(row: RowView<'a>) -> Self {
        Self { source: row, destination: row }
    }
}

/// The state of a step between its scoring and its update.
#[derive(Default)]
pub struct StepBuffer {
    tiles: Vec<OutputTile>,
    /// For each tile and then each input, the learning rate times the negative gradient of the
    /// loss with respect to the scores. The softmax first stores the scores themselves here.
    gradients: Vec<[f32; 8]>,
    /// For the softmax, the index of the center word among the rows of `tiles`.
    positive_index: usize,
}

/// The next indices in [`Plan::rows`] to prefetch.
#[derive(Default)]
struct PrefetchCursor {
    input: u32,
    output: u32,
}

/// Runs the steps of `partition` in `round`, and adds their loss to `plan`. It accesses only the
/// partition's scratch rows, the rows of its steps, and the rows of its copies.
pub fn train_partition(
    plan: &Plan,
    round: usize,
    partition: usize,
    training: &TrainingOptions,
    weights: WeightView,
    buffers: &mut [StepBuffer; 2],
) {
    let first_scratch_row = weights.layout.first_scratch_row(partition) as u32;
    let partition = plan.partition(round, partition);
    let steps = &plan.steps[partition.steps.clone()];
    let loss = dispatch!(level(), simd => {
        weights.copy_rows(simd, &plan.copies[partition.copies.clone()]);
        let mut kernel = SgdKernel {
            simd,
            weights,
            plan,
            first_scratch_row,
            loss: training.loss,
            learning_rate: partition.learning_rate,
            likelihood: ProbabilityProduct::new(simd),
        };
        let mut cursor = steps.first().map_or_else(PrefetchCursor::default, |step| {
            PrefetchCursor { input: step.window.start, output: step.outputs_start }
        });
        for index in 0..=steps.len() + PREFETCH_DISTANCE {
            if let Some(step) = steps.get(index) {
                kernel.prefetch_step(step, &mut cursor);
            }
            let index = index.wrapping_sub(PREFETCH_DISTANCE);
            match (steps.get(index), training.architecture) {
                (Some(step), Architecture::Skipgram) => kernel.train_skipgram(step, &mut buffers[0]),
                (Some(step), Architecture::Cbow) => {
                    kernel.score_cbow(step, index % 2, &mut buffers[index % 2]);
                }
                (None, _) => {}
            }
            // CBOW applies each update one step late, which hides the latency of its scores.
            let index = index.wrapping_sub(1);
            if let (Some(step), Architecture::Cbow) = (steps.get(index), training.architecture) {
                kernel.update_cbow(step, index % 2, &buffers[index % 2]);
            }
        }
        -kernel.likelihood.ln()
    });
    plan.scaled_loss.fetch_add((loss.min(1e9) * LOSS_SCALE) as u64, Relaxed);
}

/// A product of probabilities that cannot underflow, so that a partition needs one logarithm.
struct ProbabilityProduct<S: Simd> {
    mantissas: f32x8<S>,
    negated_exponents: u32x8<S>,
}

impl<S: Simd> ProbabilityProduct<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self { mantissas: f32x8::splat(simd, 1.0), negated_exponents: u32x8::splat(simd, 0) }
    }

    #[inline(always)]
    fn multiply(&mut self, factors: f32x8<S>) {
        let bits: u32x8<S> = (self.mantissas * factors).bitcast();
        self.negated_exponents = self.negated_exponents + 127 - (bits >> 23);
        self.mantissas = (bits & 0x7f_ffff | 0x3f80_0000).bitcast();
    }

    #[inline(always)]
    fn ln(&self) -> f64 {
        let mantissa: f64 = self.mantissas.as_slice().iter().map(|&lane| f64::from(lane)).product();
        let negated_exponent: f64 =
            self.negated_exponents.as_slice().iter().map(|&lane| f64::from(lane as i32)).sum();
        mantissa.ln() - negated_exponent * std::f64::consts::LN_2
    }
}

struct SgdKernel<'a, S: Simd> {
    simd: S,
    weights: WeightView<'a>,
    plan: &'a Plan,
    first_scratch_row: u32,
    loss: Loss,
    learning_rate: f32,
    likelihood: ProbabilityProduct<S>,
}

/// Returns the number of neighbors in the window of `step`, and a function from a neighbor's index
/// to its row.
#[inline(always)]
fn get_neighbors(step: &SgdStep, plan: &Plan) -> (usize, impl Fn(usize) -> u32) {
    let start = step.window.start as usize;
    let center = step.window.center as usize;
    let rows = &plan.rows[..];
    let get_row = move |index| rows[start + index + usize::from(start + index >= center)];
    (step.window.end as usize - start - 1, get_row)
}

impl<'a, S: Simd> SgdKernel<'a, S> {
    /// Prefetches the rows of `step` that `cursor` has not passed, and advances `cursor`.
    #[inline(always)]
    fn prefetch_step(&self, step: &SgdStep, cursor: &mut PrefetchCursor) {
        let rows = &self.plan.rows;
        // A fixed distance from the center, instead of the window's end, keeps the loop predictable.
        let inputs_end = (step.window.center + 6).min(rows.len() as u32);
        self.prefetch_until(&mut cursor.input, inputs_end);
        self.prefetch_until(&mut cursor.output, step.outputs_end);
        if self.loss == Loss::Negative {
            self.weights.prefetch_row::<true>(rows[step.positive as usize]);
        }
    }

    #[inline(always)]
    fn prefetch_until(&self, index: &mut u32, end: u32) {
        while *index < end {
            self.weights.prefetch_row::<true>(self.plan.rows[*index as usize]);
            *index += 1;
        }
    }

    /// Groups the output rows of `step` into `buffer.tiles`. A negative sample that equals the
    /// center word is ignored.
    #[inline(always)]
    fn build_tiles(&self, step: &SgdStep, buffer: &mut StepBuffer) {
        let output_range = step.outputs_start as usize..step.outputs_end as usize;
        let outputs = &self.plan.rows[output_range.clone()];
        let positive = if self.loss == Loss::Hierarchical {
            0
        } else {
            self.plan.rows[step.positive as usize]
        };
        let tiles = &mut buffer.tiles;
        tiles.clear();
        // The default of five negative samples fills exactly one tile.
        if let (Loss::Negative, &[first, second, third, fourth, fifth]) = (self.loss, outputs) {
            let rows = [positive, first, second, third, fourth, fifth];
            let lanes = [!positive, first, second, third, fourth, fifth, positive, positive];
            let is_ignored = u32x8::from_slice(self.simd, &lanes).simd_eq(positive);
            let signs =
                f32x8::from_slice(self.simd, &[1.0, -1.0, -1.0, -1.0, -1.0, -1.0, 0.0, 0.0]);
            let signs = is_ignored.select(f32x8::splat(self.simd, 0.0), signs).into();
            return tiles.push(OutputTile { rows, signs });
        }
        // Only negative sampling has the center word apart from `outputs`. The other losses
        // overwrite its slot.
        let first_slot = usize::from(self.loss == Loss::Negative);
        let zero_row = self.first_scratch_row + ZERO_SCRATCH_ROW;
        let padding = OutputTile { rows: [zero_row; TILE_SIZE], signs: [0.0; 8] };
        tiles.resize((first_slot + outputs.len()).div_ceil(TILE_SIZE), padding);
        tiles[0].rows[0] = positive;
        tiles[0].signs[0] = 1.0;
        for ((slot, &row), plan_index) in (first_slot..).zip(outputs).zip(output_range) {
            let tile = &mut tiles[slot / TILE_SIZE];
            tile.rows[slot % TILE_SIZE] = row;
            tile.signs[slot % TILE_SIZE] = match self.loss {
                Loss::Negative if row == positive => 0.0,
                Loss::Negative => -1.0,
                Loss::Hierarchical => self.plan.path_signs[plan_index].into(),
                Loss::Softmax => {
                    buffer.positive_index =
                        if row == positive { slot } else { buffer.positive_index };
                    1.0
                }
            };
        }
    }

    /// Trains each neighbor to predict the center word.
    #[inline(always)]
    fn train_skipgram(&mut self, step: &SgdStep, buffer: &mut StepBuffer) {
        let (neighbor_count, get_neighbor_row) = get_neighbors(step, self.plan);
        let weights = self.weights;
        self.build_tiles(step, buffer);
        let mut inputs = [InputRow::in_place(weights.row(self.first_scratch_row)); MAX_INPUTS];
        let batch_size = self.plan.max_batch_inputs.min(MAX_INPUTS);
        let mut batch_start = 0;
        while batch_start < neighbor_count {
            let inputs = &mut inputs[..batch_size.min(neighbor_count - batch_start)];
            for (index, input) in inputs.iter_mut().enumerate() {
                let row = get_neighbor_row(batch_start + index);
                *input = InputRow::in_place(weights.row(row));
                if buffer.tiles.len() > 1 {
                    let snapshot_row = self.first_scratch_row + index as u32;
                    weights.copy_row(self.simd, row, snapshot_row);
                    input.source = weights.row(snapshot_row);
                }
            }
            batch_start += batch_size;
            self.compute_gradients(inputs, buffer);
            let tile_gradients = buffer.gradients.chunks_exact(inputs.len());
            for (tile, gradients) in buffer.tiles.iter().zip(tile_gradients) {
                self.update_tile(inputs, &self.get_output_rows(tile), gradients);
            }
        }
    }

    /// Scores the mean of the neighbors, which it stores in scratch row `slot`.
    #[inline(always)]
    fn score_cbow(&mut self, step: &SgdStep, slot: usize, buffer: &mut StepBuffer) {
        let (neighbor_count, get_neighbor_row) = get_neighbors(step, self.plan);
        let mean_row = self.first_scratch_row + slot as u32;
        self.build_tiles(step, buffer);
        self.weights.average_rows(self.simd, neighbor_count, get_neighbor_row, mean_row);
        self.compute_gradients(&[InputRow::in_place(self.weights.row(mean_row))], buffer);
    }

    /// Applies the gradients from `score_cbow`. As in the original implementation, the update of
    /// the mean is added to each neighbor without dividing it by their number.
    #[inline(always)]
    fn update_cbow(&self, step: &SgdStep, slot: usize, buffer: &StepBuffer) {
        let (neighbor_count, get_neighbor_row) = get_neighbors(step, self.plan);
        let simd = self.simd;
        let mean = self.weights.row(self.first_scratch_row + slot as u32);
        let delta_row = self.first_scratch_row + DELTA_SCRATCH_ROW;
        let delta = self.weights.row(delta_row);
        for (tile_index, (tile, &gradients)) in
            buffer.tiles.iter().zip(&buffer.gradients).enumerate()
        {
            let outputs = self.get_output_rows(tile);
            for line in 0..self.weights.layout.lines_per_row() {
                let input = mean.load_line(simd, line);
                let mut sum = if tile_index == 0 {
                    f32x16::splat(simd, 0.0)
                } else {
                    delta.load_line(simd, line)
                };
                for (output, gradient) in outputs.iter().zip(gradients) {
                    let original = output.load_line(simd, line);
                    sum = original.mul_add(gradient, sum);
                    output.store_line(line, input.mul_add(gradient, original));
                }
                delta.store_line(line, sum);
            }
        }
        self.weights.add_to_rows(simd, delta_row, neighbor_count, get_neighbor_row);
    }

    /// Scores `inputs` against `buffer.tiles`, and fills `buffer.gradients`.
    #[inline(always)]
    fn compute_gradients(&mut self, inputs: &[InputRow], buffer: &mut StepBuffer) {
        let StepBuffer { tiles, gradients, positive_index } = buffer;
        if gradients.len() < tiles.len() * inputs.len() {
            gradients.resize(tiles.len() * inputs.len(), [0.0; 8]);
        }
        let is_softmax = self.loss == Loss::Softmax;
        for (tile_index, tile) in tiles.iter().enumerate() {
            let outputs = self.get_output_rows(tile);
            let signs = self.load_signs(tile);
            for (input, gradient) in inputs.iter().zip(&mut gradients[tile_index * inputs.len()..])
            {
                let scores = self.compute_scores(input.source, &outputs);
                *gradient = (if is_softmax {
                    scores
                } else {
                    self.compute_logistic_gradient(scores, signs)
                })
                .into();
            }
        }
        if is_softmax {
            for index in 0..inputs.len() {
                self.compute_softmax_gradient(
                    &mut gradients[index..],
                    inputs.len(),
                    tiles,
                    *positive_index,
                );
            }
        }
    }

    #[inline(always)]
    fn get_output_rows(&self, tile: &OutputTile) -> [RowView<'a>; TILE_SIZE] {
        let [first, second, third, fourth, fifth, sixth] = tile.rows;
        let weights = self.weights;
        [
            weights.row(first),
            weights.row(second),
            weights.row(third),
            weights.row(fourth),
            weights.row(fifth),
            weights.row(sixth),
        ]
    }

    #[inline(always)]
    fn load_signs(&self, tile: &OutputTile) -> f32x8<S> {
        f32x8::from_slice(self.simd, &tile.signs)
    }

    /// Returns the dot product of `input` with each of `outputs`, in the first six lanes.
    #[inline(always)]
    fn compute_scores(&self, input: RowView, outputs: &[RowView; TILE_SIZE]) -> f32x8<S> {
        let simd = self.simd;
        let mut sums = [f32x16::splat(simd, 0.0); TILE_SIZE];
        for line in 0..self.weights.layout.lines_per_row() {
            let values = input.load_line(simd, line);
            for (sum, output) in sums.iter_mut().zip(outputs) {
                *sum = values.mul_add(output.load_line(simd, line), *sum);
            }
        }
        let last_two = add_pairs(sums[4], sums[5]);
        let first_four = add_pairs(add_pairs(sums[0], sums[1]), add_pairs(sums[2], sums[3]));
        let all_six = add_pairs(first_four, add_pairs(last_two, last_two));
        add_pairs(all_six, all_six).split().0
    }

    /// Returns the scaled gradients of the logistic loss for `scores` that should have `signs`.
    #[inline(always)]
    fn compute_logistic_gradient(&mut self, scores: f32x8<S>, signs: f32x8<S>) -> f32x8<S> {
        let one = f32x8::splat(self.simd, 1.0);
        let odds_against = exp(-(scores * signs));
        let probabilities = one / (odds_against + 1.0);
        self.likelihood.multiply(signs.simd_eq(0.0).select(one, probabilities));
        signs * self.learning_rate * odds_against * probabilities
    }

    /// Replaces the scores of one input with its scaled gradients. Its scores for tile `i` are
    /// `scores[i * stride]`.
    #[inline(always)]
    fn compute_softmax_gradient(
        &mut self,
        scores: &mut [[f32; 8]],
        stride: usize,
        tiles: &[OutputTile],
        positive_index: usize,
    ) {
        let simd = self.simd;
        let mut max_scores = f32x8::splat(simd, f32::MIN);
        for (tile_index, tile) in tiles.iter().enumerate() {
            let tile_scores = f32x8::from_slice(simd, &scores[tile_index * stride]);
            let is_ignored = self.load_signs(tile).simd_eq(0.0);
            max_scores = is_ignored.select(max_scores, max_scores.max(tile_scores));
        }
        let max_score = max_scores.reduce_max();
        let mut totals = f32x8::splat(simd, 0.0);
        for (tile_index, tile) in tiles.iter().enumerate() {
            let tile_scores = &mut scores[tile_index * stride];
            let exponentials =
                exp(f32x8::from_slice(simd, tile_scores) - max_score) * self.load_signs(tile);
            *tile_scores = exponentials.into();
            totals += exponentials;
        }
        let total = totals.reduce_sum();
        let positive_tile = positive_index / TILE_SIZE * stride;
        let positive_lane = positive_index % TILE_SIZE;
        let mut probabilities = [1.0; 8];
        probabilities[0] = scores[positive_tile][positive_lane] / total;
        self.likelihood.multiply(f32x8::from_slice(simd, &probabilities));
        for tile_scores in scores.iter_mut().step_by(stride).take(tiles.len()) {
            *tile_scores =
                (f32x8::from_slice(simd, tile_scores) * (-self.learning_rate / total)).into();
        }
        scores[positive_tile][positive_lane] += self.learning_rate;
    }

    /// Updates `inputs` and `outputs`. It works a native register at a time, because whole cache
    /// lines of the outputs and their deltas would not fit in the registers of AVX2.
    #[inline(always)]
    fn update_tile(
        &self,
        inputs: &[InputRow],
        outputs: &[RowView; TILE_SIZE],
        gradients: &[[f32; 8]],
    ) {
        let simd = self.simd;
        let zero = S::f32s::splat(simd, 0.0);
        for line in 0..self.weights.layout.lines_per_row() {
            for register in 0..16 / S::f32s::LEN {
                let offset = register * S::f32s::LEN;
                let mut originals = [zero; TILE_SIZE];
                let mut deltas = [zero; TILE_SIZE];
                for (original, output) in originals.iter_mut().zip(outputs) {
                    *original = output.load_register(simd, line, offset);
                }
                for (input, gradients) in inputs.iter().zip(gradients) {
                    let values = input.source.load_register(simd, line, offset);
                    let mut updated = input.destination.load_register(simd, line, offset);
                    for slot in 0..TILE_SIZE {
                        updated = originals[slot].mul_add(gradients[slot], updated);
                        deltas[slot] = values.mul_add(gradients[slot], deltas[slot]);
                    }
                    input.destination.store_register::<S>(line, offset, updated);
                }
                for (delta, output) in deltas.into_iter().zip(outputs) {
                    let updated = output.load_register(simd, line, offset) + delta;
                    output.store_register::<S>(line, offset, updated);
                }
            }
        }
    }
}

/// Returns the sums of adjacent lanes of `low`, and then those of `high`.
#[inline(always)]
fn add_pairs<S: Simd>(low: f32x16<S>, high: f32x16<S>) -> f32x16<S> {
    low.unzip_low(high) + low.unzip_high(high)
}
