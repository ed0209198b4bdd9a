//! Hill-climbs to an alignment that no move of one word or swap of two words improves, and collects
//! posteriors and counts over that alignment's neighbors.
//!
//! An alignment assigns each generated position to a *column* of the [`LinkMatrix`]: 0 for NULL, or
//! 1 plus the index of a cept. A neighbor is scored from the few cepts whose factors it changes.

use super::layout::{INSERTION_INDEX, MAX_FERTILITY, NO_INSERTION_INDEX};
use super::model::{Cept, DirectedPair, FertilityModel};
use super::position_set::{MAX_SENTENCE_LENGTH, PositionSet, iter_positions, make_prefix_set};
use crate::align::link_matrix::LinkMatrix;
use crate::align::options::ModelKind;

/// A neighbor is ignored if it multiplies the translation probabilities by at most this ratio. Its
/// fertilities and distortions are not counted if its posterior is at most this value.
const PRUNING_THRESHOLD: f64 = 1e-4;
/// A step must multiply the probability by more than this ratio.
const MIN_IMPROVEMENT: f64 = 1.0001;
const MAX_STEPS: usize = 1000;

/// An amount to add to the expected count at `index`.
#[derive(Clone, Copy)]
pub struct CountUpdate {
    pub index: u32,
    pub amount: f32,
}

impl CountUpdate {
    #[inline(always)]
    pub fn new(index: u32, amount: f32) -> Self {
        Self { index, amount }
    }
}

/// Reassigns each of `positions` from one of `columns` to the other. A move has one position, which
/// goes from `columns[0]` to `columns[1]`, and a swap has two.
#[derive(Clone, Copy)]
struct AlignmentEdit {
    positions: PositionSet,
    columns: [usize; 2],
}

impl AlignmentEdit {
    const IDENTITY: Self = Self { positions: 0, columns: [0; 2] };

    fn get_other_column(self, column: usize) -> usize {
        self.columns[0] + self.columns[1] - column
    }
}

#[derive(Clone, Copy)]
struct Neighbor {
    edit: AlignmentEdit,
    /// Its probability divided by the current alignment's. After climbing, it is its posterior.
    weight: f64,
}

/// Reusable buffers, which hold the current alignment.
#[derive(Default)]
pub struct HillClimber {
    /// A copy of the [`LinkMatrix`] from before it held posteriors.
    pub translation_probabilities: Vec<f32>,
    /// By generated position: its column.
    alignment: Vec<usize>,
    /// By column: its generated positions.
    column_positions: Vec<PositionSet>,
    /// By cept: its factor.
    factors: Vec<f64>,
    /// By cept: [`Cept::occupied`].
    occupied_positions: Vec<PositionSet>,
    nonempty_cepts: PositionSet,
    neighbors: Vec<Neighbor>,
    /// The expected counts, with indices into the model's table.
    pub counts: Vec<CountUpdate>,
}

impl HillClimber {
    /// Assigns each generated word to its most probable column that is not full. Returns false if
    /// the pair is too long, or if no alignment of it respects the maximum fertility.
    pub fn initialize_alignment(&mut self, posteriors: &LinkMatrix) -> bool {
        let LinkMatrix { conditioning_length, generated_length, .. } = *posteriors;
        if conditioning_length.max(generated_length) > MAX_SENTENCE_LENGTH
            || generated_length.div_ceil(2) > MAX_FERTILITY * conditioning_length
        {
            return false;
        }
        self.column_positions.clear();
        self.column_positions.resize(conditioning_length + 1, 0);
        self.alignment.clear();
        for (position, row) in posteriors.rows().enumerate() {
            let mut best_column = 0;
            let mut best_posterior = f32::NEG_INFINITY;
            for (column, &posterior) in row.iter().enumerate() {
                let capacity = if column == 0 { generated_length / 2 } else { MAX_FERTILITY };
                // `max` maps NaN to 0, so that the word is assigned to a column in any case.
                if posterior.max(0.0) > best_posterior && self.count_words(column) < capacity {
                    best_column = column;
                    best_posterior = posterior.max(0.0);
                }
            }
            self.column_positions[best_column] |= 1 << position;
            self.alignment.push(best_column);
        }
        true
    }

    /// Returns the fertility of `column`.
    #[inline(always)]
    fn count_words(&self, column: usize) -> usize {
        self.column_positions[column].count_ones() as usize
    }

    /// Returns the cepts whose factors `edit` may change.
    #[inline(always)]
    fn find_affected_cepts(&self, kind: ModelKind, edit: AlignmentEdit) -> PositionSet {
        let [first, second] = edit.columns;
        let (low, high) = (first.min(second), first.max(second));
        let find_later_cepts = |column: usize| self.nonempty_cepts & !make_prefix_set(column);
        let find_next_cept = |column: usize| find_later_cepts(column).isolate_lowest_one();
        let edited = (1 << low | 1 << high) >> 1;
        match kind {
            ModelKind::Ibm3 => edited,
            ModelKind::Ibm4 => {
                edited | find_next_cept(high) | if low > 0 { find_next_cept(low) } else { 0 }
            }
            // NULL's words are positioned last, so its positions are vacant for every later cept.
            _ if low == 0 => edited | find_later_cepts(high),
            _ => edited | find_next_cept(high) | find_later_cepts(low) & make_prefix_set(high),
        }
    }

    /// Calls `visit` with each of `cepts`, as it is after `edit`.
    #[inline(always)]
    fn for_each_cept(&self, edit: AlignmentEdit, cepts: PositionSet, mut visit: impl FnMut(Cept)) {
        let get_positions = |index: usize| {
            let toggled = if edit.columns.contains(&(index + 1)) { edit.positions } else { 0 };
            self.column_positions[index + 1] ^ toggled
        };
        let mut nonempty = self.nonempty_cepts;
        for index in edit.columns.into_iter().filter_map(|column| column.checked_sub(1)) {
            nonempty =
                nonempty & !(1 << index) | PositionSet::from(get_positions(index) != 0) << index;
        }
        // Only Model 5 reads `occupied`, and no non-empty cept lies between its affected cepts.
        let mut occupied =
            self.occupied_positions.get(cepts.trailing_zeros() as usize).copied().unwrap_or(0);
        for index in iter_positions(cepts) {
            let previous = (nonempty & make_prefix_set(index))
                .checked_ilog2()
                .map(|previous| (previous as usize, get_positions(previous as usize)));
            visit(Cept { index, positions: get_positions(index), previous, occupied });
            occupied |= get_positions(index);
        }
    }

    /// Recomputes `nonempty_cepts`, `occupied_positions` and `factors` from `column_positions`.
    fn update_cepts(&mut self, model: &FertilityModel, pair: DirectedPair) {
        let cept_count = pair.conditioning.len();
        self.nonempty_cepts = (0..cept_count).fold(0, |set, index| {
            set | PositionSet::from(self.column_positions[index + 1] != 0) << index
        });
        self.occupied_positions.clear();
        let mut occupied = 0;
        for positions in &self.column_positions[1..] {
            self.occupied_positions.push(occupied);
            occupied |= positions;
        }
        let mut factors = std::mem::take(&mut self.factors);
        factors.clear();
        self.for_each_cept(AlignmentEdit::IDENTITY, make_prefix_set(cept_count), |cept| {
            factors.push(model.compute_cept_factor(pair, cept, |_| ()));
        });
        self.factors = factors;
    }

    /// Fills `neighbors`. `stride` is the row length of `translation_probabilities`.
    fn score_neighbors(&mut self, model: &FertilityModel, pair: DirectedPair, stride: usize) {
        let generated_length = pair.generated.len();
        let inserted_count = self.count_words(0);
        let null_factor = model.compute_null_factor(inserted_count, generated_length);
        let [from_null_ratio, to_null_ratio] =
            [inserted_count.saturating_sub(1), inserted_count + 1]
                .map(|count| model.compute_null_factor(count, generated_length) / null_factor);
        let mut neighbors = std::mem::take(&mut self.neighbors);
        neighbors.clear();
        let mut add_neighbor = |edit: AlignmentEdit, ratio: f64| {
            let affected = self.find_affected_cepts(model.layout.kind, edit);
            let current_factors = iter_positions(affected).map(|index| self.factors[index]);
            let mut weight = ratio / current_factors.product::<f64>();
            self.for_each_cept(edit, affected, |cept| {
                weight *= model.compute_cept_factor(pair, cept, |_| ());
            });
            neighbors.push(Neighbor { edit, weight });
        };
        let get_row = |position: usize| {
            &self.translation_probabilities[position * stride..][..=pair.conditioning.len()]
        };
        // By position: the reciprocal of the translation probability of its current link.
        let mut scales = [0.0; MAX_SENTENCE_LENGTH];
        for (position, &from) in self.alignment.iter().enumerate() {
            let row = get_row(position);
            let scale = 1.0 / f64::from(row[from]);
            scales[position] = scale;
            for (to, &probability) in row.iter().enumerate() {
                let ratio = scale * f64::from(probability);
                if ratio > PRUNING_THRESHOLD
                    && to != from
                    && (to == 0 || self.count_words(to) < MAX_FERTILITY)
                {
                    let null_ratio = match (from, to) {
                        (0, _) => from_null_ratio,
                        (_, 0) => to_null_ratio,
                        _ => 1.0,
                    };
                    let edit = AlignmentEdit { positions: 1 << position, columns: [from, to] };
                    add_neighbor(edit, null_ratio * ratio);
                }
            }
            for (partner, &to) in self.alignment[..position].iter().enumerate() {
                let ratio = scale
                    * f64::from(row[to])
                    * scales[partner]
                    * f64::from(get_row(partner)[from]);
                if ratio > PRUNING_THRESHOLD && to != from {
                    let positions = 1 << position | 1 << partner;
                    add_neighbor(AlignmentEdit { positions, columns: [from, to] }, ratio);
                }
            }
        }
        self.neighbors = neighbors;
    }

    /// Returns the log probability of the generated sentence and the current alignment.
    fn compute_log_prob(&self, model: &FertilityModel, stride: usize) -> f64 {
        let translations = self.alignment.iter().enumerate().map(|(position, column)| {
            f64::from(self.translation_probabilities[position * stride + column])
        });
        let mut log_sum = model.compute_null_factor(self.count_words(0), self.alignment.len()).ln();
        let mut product = 1.0;
        for factor in translations.chain(self.factors.iter().copied()) {
            product *= factor;
            if product < 1e-150 {
                log_sum += std::mem::replace(&mut product, 1.0).ln();
            }
        }
        log_sum + product.ln()
    }

    /// Returns log p(generated sentence, `alignment` | conditioning sentence).
    pub fn score_alignment(
        &mut self,
        model: &FertilityModel,
        pair: DirectedPair,
        alignment: &[usize],
        stride: usize,
    ) -> f64 {
        self.alignment = alignment.into();
        self.column_positions = vec![0; pair.conditioning.len() + 1];
        for (position, &column) in alignment.iter().enumerate() {
            self.column_positions[column] |= 1 << position;
        }
        if (1..=pair.conditioning.len()).any(|column| self.count_words(column) > MAX_FERTILITY) {
            return f64::NEG_INFINITY;
        }
        self.update_cepts(model, pair);
        self.compute_log_prob(model, stride)
    }

    /// Climbs from the initialized alignment to a local optimum. Writes the link posteriors over
    /// the optimum's neighborhood to `matrix`, and returns the neighborhood's log probability.
    pub fn climb_to_optimum(
        &mut self,
        model: &FertilityModel,
        pair: DirectedPair,
        matrix: &mut LinkMatrix,
    ) -> f64 {
        for step in 0..=MAX_STEPS {
            self.update_cepts(model, pair);
            self.score_neighbors(model, pair, matrix.stride);
            let best =
                self.neighbors.iter().max_by(|left, right| left.weight.total_cmp(&right.weight));
            let Some(&Neighbor { edit, .. }) =
                best.filter(|neighbor| neighbor.weight > MIN_IMPROVEMENT && step < MAX_STEPS)
            else {
                break;
            };
            for position in iter_positions(edit.positions) {
                self.alignment[position] = edit.get_other_column(self.alignment[position]);
            }
            for column in edit.columns {
                self.column_positions[column] ^= edit.positions;
            }
        }
        let total_weight = 1.0 + self.neighbors.iter().map(|neighbor| neighbor.weight).sum::<f64>();
        matrix.values.fill(0.0);
        for (position, column) in self.alignment.iter().enumerate() {
            matrix.values[position * matrix.stride + column] = 1.0;
        }
        for Neighbor { edit, weight } in &mut self.neighbors {
            *weight /= total_weight;
            for position in iter_positions(edit.positions) {
                let row = &mut matrix.values[position * matrix.stride..];
                let from = self.alignment[position];
                row[from] = (row[from] - *weight as f32).max(0.0);
                row[edit.get_other_column(from)] += *weight as f32;
            }
        }
        self.compute_log_prob(model, matrix.stride) + total_weight.ln()
    }

    /// Fills `counts` from the neighborhood that [`Self::climb_to_optimum`] reached.
    pub fn count_neighborhood(&mut self, model: &FertilityModel, pair: DirectedPair) {
        let mut counts = std::mem::take(&mut self.counts);
        counts.clear();
        // By cept: the posterior that its factor is the same as in the current alignment.
        let mut unchanged_posteriors = [1.0; MAX_SENTENCE_LENGTH];
        let mut expected_insertions = self.count_words(0) as f64;
        let neighbors =
            self.neighbors.iter().filter(|neighbor| neighbor.weight > PRUNING_THRESHOLD);
        for &Neighbor { edit, weight } in neighbors {
            let is_move = edit.positions.is_power_of_two();
            if is_move {
                let [from, to] = edit.columns;
                expected_insertions += weight * (f64::from(to == 0) - f64::from(from == 0));
            }
            self.for_each_cept(edit, self.find_affected_cepts(model.layout.kind, edit), |cept| {
                unchanged_posteriors[cept.index] -= weight;
                model.compute_cept_factor(pair, cept, |index| {
                    counts.push(CountUpdate::new(index as u32, weight as f32));
                });
            });
        }
        self.for_each_cept(
            AlignmentEdit::IDENTITY,
            make_prefix_set(pair.conditioning.len()),
            |cept| {
                let posterior = unchanged_posteriors[cept.index].max(0.0) as f32;
                model.compute_cept_factor(pair, cept, |index| {
                    counts.push(CountUpdate::new(index as u32, posterior));
                });
            },
        );
        let expected_no_insertions =
            (self.alignment.len() as f64 - 2.0 * expected_insertions).max(0.0);
        counts.extend([
            CountUpdate::new(NO_INSERTION_INDEX as u32, expected_no_insertions as f32),
            CountUpdate::new(INSERTION_INDEX as u32, expected_insertions as f32),
        ]);
        self.counts = counts;
    }

    /// Fills `counts` from the initialized alignment alone.
    pub fn count_initial_alignment(&mut self, model: &FertilityModel, pair: DirectedPair) {
        self.update_cepts(model, pair);
        self.neighbors.clear();
        self.count_neighborhood(model, pair);
    }
}
