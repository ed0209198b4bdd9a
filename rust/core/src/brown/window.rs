//! The active clusters, and the mutual information that merging each pair would lose.
//!
//! The loss of merging s and t is a term in their sizes, minus the gain (see [`super::gain`]) of
//! pooling their counts in each context. The gains are maintained for every pair. A change of one
//! bigram count updates one row of gains for each of its two clusters, so a pair's total is split
//! between `gains[s][t]` and `gains[t][s]`. A new word is held in an extra slot, the candidate
//! slot, whose gains are computed on demand.
//!
//! The search for the best pair uses a bound per cluster, such that the loss of a pair is at least
//! the sum of its two bounds. The total loss of merging three clusters does not depend on the
//! order. A merge therefore lowers the loss of another pair by at most its own loss in the contexts
//! of that pair, and few rows have to be evaluated again.

use fearless_simd::{f32x16, prelude::*};

use super::gain::{CountChange, LANES, add_gain_changes, compute_gain, compute_weighted_gain};
use crate::math::simd::{dispatch, level};

/// The side of a cluster that a neighbor is on. The opposite of `side` is `1 - side`.
pub const RIGHT: usize = 0;
pub const LEFT: usize = 1;
pub const SIDES: [usize; 2] = [RIGHT, LEFT];

/// The number of times that the cluster in `slot` occurs on one `side` of some tokens. Bigrams
/// within those tokens are listed only for [`RIGHT`].
#[derive(Clone, Copy)]
pub struct NeighborCount {
    pub side: usize,
    pub slot: usize,
    pub count: u64,
}

/// A merge of the cluster in the slot `source` into the one in the slot `target`.
#[derive(Clone, Copy)]
pub struct Merge {
    pub target: usize,
    pub source: usize,
    pub loss: f64,
}

/// Fields whose names end in `_f32` are copies of integer counts for the SIMD kernels.
pub struct ClusterWindow {
    /// The last slot. Its index equals the number of clusters.
    pub candidate_slot: usize,
    /// The row length of the matrices: the slot count, padded to a multiple of [`LANES`].
    width: usize,
    /// The bigram counts, indexed by the left cluster and then the right cluster.
    counts: Vec<u64>,
    /// For each side, the counts indexed by a cluster and then its neighbor on that side.
    counts_f32: [Vec<f32>; 2],
    gains: Vec<f64>,
    /// The number of tokens in each slot. It is 0 if the slot is free.
    pub sizes: Vec<u64>,
    sizes_f32: Vec<f32>,
    /// The sum of each slot's row and column of `counts`.
    margins: Vec<u64>,
    margins_f32: Vec<f32>,
    /// The diagonal of `counts`.
    diagonal_f32: Vec<f32>,
    bounds: Vec<f64>,
    candidate_neighbors: Vec<NeighborCount>,
    /// The output of the latest [`Self::compute_losses`].
    losses: Vec<f64>,
    /// Whether `gains` and `bounds` are maintained. If not, only the candidate's losses are valid.
    pub tracks_gains: bool,
}

impl ClusterWindow {
    pub const BYTES_PER_PAIR: usize = 24;

    pub fn new(cluster_count: usize) -> Self {
        let width = (cluster_count + 1).next_multiple_of(LANES);
        let matrix_length = (cluster_count + 1) * width;
        Self {
            candidate_slot: cluster_count,
            width,
            counts: vec![0; matrix_length],
            counts_f32: SIDES.map(|_| vec![0.0; matrix_length]),
            gains: vec![0.0; matrix_length],
            sizes: vec![0; width],
            sizes_f32: vec![0.0; width],
            margins: vec![0; width],
            margins_f32: vec![0.0; width],
            diagonal_f32: vec![0.0; width],
            bounds: vec![f64::INFINITY; width],
            candidate_neighbors: Vec::new(),
            losses: vec![0.0; width],
            tracks_gains: true,
        }
    }

    /// Returns how often the cluster `neighbor` occurs on `side` of the cluster in `slot`.
    pub fn get_neighbor_count(&self, slot: usize, side: usize, neighbor: usize) -> NeighborCount {
        let [from, to] = if side == RIGHT { [slot, neighbor] } else { [neighbor, slot] };
        NeighborCount { side, slot: neighbor, count: self.counts[from * self.width + to] }
    }

    fn get_row(&self, side: usize, slot: usize) -> &[f32] {
        &self.counts_f32[side][slot * self.width..][..self.width]
    }

    fn set_size(&mut self, slot: usize, size: u64) {
        self.sizes[slot] = size;
        self.sizes_f32[slot] = size as f32;
    }

    /// Adds `neighbor` to the counts of `slot` if `sign` is 1, and subtracts it if `sign` is -1.
    /// The gains are not updated for the candidate's counts, nor in the row of a cluster that is
    /// being emptied.
    fn update_count(&mut self, slot: usize, neighbor: NeighborCount, sign: i64) {
        let [from, to] =
            if neighbor.side == RIGHT { [slot, neighbor.slot] } else { [neighbor.slot, slot] };
        let width = self.width;
        let old_count = self.counts[from * width + to];
        let delta = sign * neighbor.count as i64;
        let new_count = old_count.wrapping_add_signed(delta);
        self.counts[from * width + to] = new_count;
        for (side, [cluster, context]) in [[from, to], [to, from]].into_iter().enumerate() {
            if self.tracks_gains && slot != self.candidate_slot && (sign > 0 || cluster != slot) {
                let gains = &mut self.gains[cluster * width..][..width];
                let context_counts = &self.counts_f32[1 - side][context * width..];
                let change = CountChange {
                    base: old_count.min(new_count) as f32,
                    increment: neighbor.count as f32,
                    sign: sign as f32,
                };
                dispatch!(level(), simd => add_gain_changes(simd, gains, context_counts, change));
            }
            self.margins[cluster] = self.margins[cluster].wrapping_add_signed(delta);
            self.margins_f32[cluster] = self.margins[cluster] as f32;
        }
        self.counts_f32[RIGHT][from * width + to] = new_count as f32;
        self.counts_f32[LEFT][to * width + from] = new_count as f32;
        if from == to {
            self.diagonal_f32[from] = new_count as f32;
        }
    }

    /// Calls [`Self::update_count`] for each of `neighbors`, in which `alias` refers to `slot`.
    fn update_counts(&mut self, slot: usize, neighbors: &[NeighborCount], alias: usize, sign: i64) {
        for &neighbor in neighbors {
            let resolved = if neighbor.slot == alias { slot } else { neighbor.slot };
            self.update_count(slot, NeighborCount { slot: resolved, ..neighbor }, sign);
        }
    }

    /// Adds `size` tokens with `neighbors` to `slot`. In `neighbors`, `alias` refers to `slot`.
    pub fn add_tokens(
        &mut self,
        slot: usize,
        size: u64,
        neighbors: &[NeighborCount],
        alias: usize,
    ) {
        if self.sizes[slot] == 0 && slot != self.candidate_slot {
            self.bounds[slot] = f64::NEG_INFINITY;
        }
        self.set_size(slot, self.sizes[slot] + size);
        self.update_counts(slot, neighbors, alias, 1);
    }

    /// The inverse of [`Self::add_tokens`].
    pub fn subtract_tokens(
        &mut self,
        slot: usize,
        size: u64,
        neighbors: &[NeighborCount],
        alias: usize,
    ) {
        self.set_size(slot, self.sizes[slot] - size);
        self.update_counts(slot, neighbors, alias, -1);
    }

    /// Puts a word in the candidate slot. `neighbors` must have distinct pairs of slot and side.
    pub fn insert_candidate(&mut self, size: u64, neighbors: &[NeighborCount]) {
        self.add_tokens(self.candidate_slot, size, neighbors, self.candidate_slot);
        neighbors.clone_into(&mut self.candidate_neighbors);
    }

    /// Empties the candidate slot, and returns its size and its neighbors.
    pub fn remove_candidate(&mut self) -> (u64, Vec<NeighborCount>) {
        let size = self.sizes[self.candidate_slot];
        let neighbors = std::mem::take(&mut self.candidate_neighbors);
        self.subtract_tokens(self.candidate_slot, size, &neighbors, self.candidate_slot);
        (size, neighbors)
    }

    /// Sets `losses` to the loss of merging `slot` with each other slot.
    #[inline(always)]
    fn compute_losses<S: Simd>(&mut self, simd: S, slot: usize) {
        let Self { width, candidate_slot, .. } = *self;
        let subtract_gain = |count| CountChange { base: 0.0, increment: count, sign: -1.0 };
        let mut losses = std::mem::take(&mut self.losses);
        losses.fill(0.0);
        if slot == candidate_slot {
            for neighbor in
                self.candidate_neighbors.iter().filter(|neighbor| neighbor.slot != candidate_slot)
            {
                let context_counts = self.get_row(1 - neighbor.side, neighbor.slot);
                add_gain_changes(
                    simd,
                    &mut losses,
                    context_counts,
                    subtract_gain(neighbor.count as f32),
                );
            }
        } else {
            for (partner, loss) in losses[..candidate_slot].iter_mut().enumerate() {
                *loss = -(self.gains[slot * width + partner] + self.gains[partner * width + slot]);
            }
        }
        // `gains` does not include the candidate as a context.
        for context_counts in SIDES.map(|side| self.get_row(side, candidate_slot)) {
            if context_counts[slot] > 0.0 {
                add_gain_changes(
                    simd,
                    &mut losses,
                    context_counts,
                    subtract_gain(context_counts[slot]),
                );
            }
        }
        let rows = [
            &self.sizes_f32,
            &self.margins_f32,
            &self.diagonal_f32,
            self.get_row(RIGHT, slot),
            self.get_row(LEFT, slot),
        ];
        let size = f32x16::splat(simd, self.sizes_f32[slot]);
        let margin = f32x16::splat(simd, self.margins_f32[slot]);
        let self_count = f32x16::splat(simd, self.diagonal_f32[slot]);
        for (block, losses) in losses.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            let mut vectors = [size; 5];
            for (vector, row) in vectors.iter_mut().zip(rows) {
                *vector = f32x16::from_slice(simd, &row[block * LANES..][..LANES]);
            }
            let [sizes, margins, diagonal, outgoing, incoming] = vectors;
            // The four counts within a pair are pooled into one, whereas `gains` treats the pair's
            // clusters as two separate contexts.
            let correction = compute_gain(self_count + incoming, outgoing + diagonal)
                - compute_gain(self_count, outgoing)
                - compute_gain(incoming, diagonal);
            let terms = compute_weighted_gain([size, sizes], [margin, margins]) - correction;
            let terms = sizes.simd_gt(0.0).select(terms, f32x16::splat(simd, f32::INFINITY));
            for lane in 0..LANES {
                losses[lane] += f64::from(terms[lane]);
            }
        }
        losses[slot] = f64::INFINITY;
        losses[candidate_slot] = f64::INFINITY;
        self.losses = losses;
    }

    /// Returns the best merge with `slot` as its source. Its target is not the candidate slot.
    pub fn find_best_partner(&mut self, slot: usize) -> Merge {
        dispatch!(level(), simd => {
            self.compute_losses(simd, slot);
            let (target, loss) = find_minimum(&self.losses);
            Merge { target, source: slot, loss }
        })
    }

    /// Returns the loss of merging `partner` with the slot of the last [`Self::find_best_partner`].
    pub fn get_latest_loss(&self, partner: usize) -> f64 {
        self.losses[partner]
    }

    /// Returns the merge with the lowest loss. Unless its source is the candidate, its target is
    /// the larger cluster, or the lower slot if the sizes are equal.
    pub fn find_best_merge(&mut self) -> Merge {
        let mut best = if self.sizes[self.candidate_slot] > 0 {
            self.find_best_partner(self.candidate_slot)
        } else {
            Merge { target: 0, source: 0, loss: f64::INFINITY }
        };
        loop {
            let (slot, bound) = dispatch!(level(), _ => find_minimum(&self.bounds));
            if 2.0 * bound >= best.loss {
                return best;
            }
            let merge = self.find_best_partner(slot);
            dispatch!(level(), _ => for (bound, loss) in self.bounds.iter_mut().zip(&self.losses) {
                *bound = if loss / 2.0 < *bound { loss / 2.0 } else { *bound };
            });
            self.bounds[slot] = merge.loss / 2.0;
            if merge.loss < best.loss {
                let mut slots = [merge.target, merge.source];
                slots.sort_by_key(|&slot| (std::cmp::Reverse(self.sizes[slot]), slot));
                let [target, source] = slots;
                best = Merge { target, source, loss: merge.loss };
            }
        }
    }

    /// Lowers the bounds so that they remain valid after a merge that has not been applied yet.
    #[inline(always)]
    fn relax_bounds<S: Simd>(&mut self, simd: S, Merge { target, source, loss }: Merge) {
        let [target_size, source_size] = [target, source].map(|slot| self.sizes[slot] as f64);
        let target_log = (source_size / target_size).ln_1p() as f32;
        let source_log = (target_size / source_size).ln_1p() as f32;
        let target_bound = self.bounds[target];
        for counts in &self.counts_f32 {
            let target_row = counts[target * self.width..].as_chunks().0;
            let source_row = counts[source * self.width..].as_chunks().0;
            for (bounds, (x, y)) in self
                .bounds
                .as_chunks_mut::<LANES>()
                .0
                .iter_mut()
                .zip(target_row.iter().zip(source_row))
            {
                let (x, y) = (f32x16::load_array_ref(simd, x), f32x16::load_array_ref(simd, y));
                let context_losses = x.mul_add(target_log, y * source_log) - compute_gain(x, y);
                for lane in 0..LANES {
                    bounds[lane] -= f64::from(context_losses[lane]);
                }
            }
        }
        self.bounds[target] = target_bound - loss;
        self.bounds[source] = f64::INFINITY;
    }

    /// Applies `merge`. A candidate that is not part of it moves to the slot that becomes free.
    pub fn apply_merge(&mut self, merge: Merge) {
        let Merge { target, source, .. } = merge;
        let Self { width, candidate_slot, .. } = *self;
        dispatch!(level(), simd => self.relax_bounds(simd, merge));
        let (candidate_size, mut candidate_neighbors) = self.remove_candidate();
        if source == candidate_slot {
            return self.add_tokens(target, candidate_size, &candidate_neighbors, candidate_slot);
        }
        let source_neighbors: Vec<_> = SIDES
            .into_iter()
            .flat_map(|side| (0..candidate_slot).map(move |neighbor| (side, neighbor)))
            .filter(|&(side, neighbor)| {
                self.get_row(side, source)[neighbor] > 0.0 && (side, neighbor) != (LEFT, source)
            })
            .map(|(side, neighbor)| self.get_neighbor_count(source, side, neighbor))
            .collect();
        let source_size = self.sizes[source];
        self.subtract_tokens(source, source_size, &source_neighbors, source);
        self.add_tokens(target, source_size, &source_neighbors, source);
        for partner in 0..candidate_slot {
            self.gains[source * width + partner] = 0.0;
            self.gains[partner * width + source] = 0.0;
        }
        if candidate_size > 0 {
            for neighbor in
                candidate_neighbors.iter_mut().filter(|neighbor| neighbor.slot == source)
            {
                neighbor.slot = target;
            }
            self.add_tokens(source, candidate_size, &candidate_neighbors, candidate_slot);
        }
    }
}

/// Returns the first index of the minimum of `values`, and the minimum. The length of `values` must
/// be a multiple of [`LANES`].
#[inline(always)]
fn find_minimum(values: &[f64]) -> (usize, f64) {
    let blocks = values.as_chunks::<LANES>().0;
    let mut minima = [f64::INFINITY; LANES];
    for block in blocks {
        for lane in 0..LANES {
            minima[lane] = if block[lane] < minima[lane] { block[lane] } else { minima[lane] };
        }
    }
    let min =
        minima.into_iter().fold(f64::INFINITY, |min, value| if value < min { value } else { min });
    let contains_min =
        |block: &[f64; LANES]| block.iter().fold(false, |any, &value| any | (value <= min));
    let start = LANES * blocks.iter().position(contains_min).unwrap_or(0);
    (start + values[start..].iter().position(|&value| value <= min).unwrap_or(0), min)
}
