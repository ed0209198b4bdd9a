//! The two-loop recursion, on the dot products of the history vectors.
//!
//! Each slot of the history holds a step (s in the literature) and the change in the gradient that
//! the step caused (y).

/// The number of slots in the history.
pub(super) const HISTORY_SIZE: usize = 6;

/// The dot products of one history vector with the newest change and with the pseudo-gradient.
#[derive(Clone, Copy, Default)]
pub(super) struct VectorProducts {
    pub with_newest_change: f64,
    pub with_gradient: f64,
}

impl VectorProducts {
    pub fn accumulate(&mut self, other: Self) {
        self.with_newest_change += other.with_newest_change;
        self.with_gradient += other.with_gradient;
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct SlotProducts {
    pub step: VectorProducts,
    /// These products are weighted by the diagonal.
    pub change: VectorProducts,
}

pub(super) type HistoryProducts = [SlotProducts; HISTORY_SIZE];

/// The search direction, as a linear combination of the pseudo-gradient and the history vectors.
pub(super) struct DirectionCoefficients {
    pub gradient: f32,
    pub slots: Vec<SlotCoefficients>,
}

pub(super) struct SlotCoefficients {
    pub slot: usize,
    pub step: f32,
    pub change: f32,
}

/// The dot products among the history vectors.
#[derive(Default)]
pub(super) struct Curvature {
    /// The slots that are in use, oldest first.
    active_slots: Vec<usize>,
    /// `[i][j]` is the product of the step of slot `i` and the change of slot `j`. It is valid if
    /// slot `j` is not older than slot `i`.
    step_dot_change: [[f64; HISTORY_SIZE]; HISTORY_SIZE],
    change_dot_change: [[f64; HISTORY_SIZE]; HISTORY_SIZE],
    latest_products: HistoryProducts,
}

impl Curvature {
    pub fn is_empty(&self) -> bool {
        self.active_slots.is_empty()
    }

    /// Returns an unused slot, and evicts the oldest one if there is none.
    pub fn allocate_slot(&mut self) -> usize {
        (0..HISTORY_SIZE)
            .find(|slot| !self.active_slots.contains(slot))
            .unwrap_or_else(|| self.active_slots.remove(0))
    }

    /// Records the `products` of a new step in `slot`. The slot is used only if the curvature along
    /// the step is positive.
    pub fn record_step(&mut self, slot: usize, products: HistoryProducts) {
        self.latest_products = products;
        for (other_slot, SlotProducts { step, change }) in products.into_iter().enumerate() {
            self.step_dot_change[other_slot][slot] = step.with_newest_change;
            self.change_dot_change[other_slot][slot] = change.with_newest_change;
            self.change_dot_change[slot][other_slot] = change.with_newest_change;
        }
        if self.step_dot_change[slot][slot] > 0.0 && self.change_dot_change[slot][slot] > 0.0 {
            self.active_slots.push(slot);
        }
    }

    /// Runs the two-loop recursion.
    pub fn compute_coefficients(&self) -> DirectionCoefficients {
        let Self { active_slots, step_dot_change, change_dot_change, latest_products } = self;
        let mut alphas = [0.0; HISTORY_SIZE];
        for (index, &slot) in active_slots.iter().enumerate().rev() {
            let newer_sum: f64 = active_slots[index + 1..]
                .iter()
                .map(|&newer| alphas[newer] * step_dot_change[slot][newer])
                .sum();
            alphas[slot] = (latest_products[slot].step.with_gradient - newer_sum)
                / step_dot_change[slot][slot];
        }
        let scale = active_slots
            .last()
            .map_or(1.0, |&slot| step_dot_change[slot][slot] / change_dot_change[slot][slot]);
        let mut betas = [0.0; HISTORY_SIZE];
        for (index, &slot) in active_slots.iter().enumerate() {
            let change_sum: f64 = active_slots
                .iter()
                .map(|&other| alphas[other] * change_dot_change[slot][other])
                .sum();
            let older_sum: f64 = active_slots[..index]
                .iter()
                .map(|&older| (alphas[older] - betas[older]) * step_dot_change[older][slot])
                .sum();
            let product =
                scale * (latest_products[slot].change.with_gradient - change_sum) + older_sum;
            betas[slot] = product / step_dot_change[slot][slot];
        }
        let slots = active_slots.iter().map(|&slot| SlotCoefficients {
            slot,
            step: (betas[slot] - alphas[slot]) as f32,
            change: (scale * alphas[slot]) as f32,
        });
        DirectionCoefficients { gradient: -scale as f32, slots: slots.collect() }
    }
}
