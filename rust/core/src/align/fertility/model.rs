//! The parameters of one direction of Models 3 to 5, and the factors of an alignment's probability.

use super::classes::WordClasses;
use super::layout::{
    FERTILITY_OFFSET, FERTILITY_ROW_LENGTH, FertilityLayout, INSERTION_INDEX, NO_INSERTION_INDEX,
};
use super::position_set::{MAX_SENTENCE_LENGTH, PositionSet, iter_positions, make_prefix_set};
use crate::align::options::ModelKind;
use crate::collections::Array;

/// The word ids of a sentence pair, in their roles in one direction.
#[derive(Clone, Copy)]
pub struct DirectedPair<'a> {
    pub conditioning: &'a [u32],
    pub generated: &'a [u32],
}

impl<'a> DirectedPair<'a> {
    /// `sentences` is indexed by side.
    #[inline(always)]
    pub fn new(sentences: [&'a [u32]; 2], direction: usize) -> Self {
        Self { conditioning: sentences[direction], generated: sentences[1 - direction] }
    }
}

/// A cept, with the context that its factor depends on.
#[derive(Clone, Copy)]
pub(super) struct Cept {
    /// The zero-based position of the conditioning word.
    pub index: usize,
    /// The positions that it generates.
    pub positions: PositionSet,
    /// The `index` and the `positions` of the nearest non-empty cept before it.
    pub previous: Option<(usize, PositionSet)>,
    /// The union of the positions of all cepts before it.
    pub occupied: PositionSet,
}

#[derive(Clone)]
pub struct FertilityModel {
    pub layout: FertilityLayout,
    pub table: Array<f32>,
    pub word_classes: WordClasses,
    /// In Model 5, the inclusive prefix sums within each row of displacements.
    prefix_sums: Array<f64>,
}

impl FertilityModel {
    /// Returns `None` if `layout` is invalid or the arrays do not match it.
    pub fn new(
        layout: FertilityLayout,
        table: Array<f32>,
        word_classes: WordClasses,
    ) -> Option<Self> {
        let matches_layout = |classes: &Array<u8>| {
            classes.len() == layout.word_count + 1
                && classes.iter().all(|&class| usize::from(class) < layout.class_count)
        };
        let is_valid = (1..=MAX_SENTENCE_LENGTH).contains(&layout.max_length)
            && layout.class_count <= 256
            && table.len() == layout.table_length()
            && matches_layout(&word_classes.conditioning)
            && matches_layout(&word_classes.generated);
        if !is_valid {
            return None;
        }
        let rows = table[layout.distortion_offset()..].chunks(layout.displacement_row_length());
        let prefix_sums = rows.filter(|_| layout.kind == ModelKind::Ibm5).flat_map(|row| {
            row.iter().scan(0.0, |sum, &weight| {
                *sum += f64::from(weight);
                Some(*sum)
            })
        });
        Some(Self {
            layout,
            prefix_sums: prefix_sums.collect::<Vec<_>>().into(),
            table,
            word_classes,
        })
    }

    /// Returns the total weight of the displacements in `low..=high` in `row`.
    #[inline(always)]
    fn sum_displacement_weights(&self, row: usize, low: isize, high: isize) -> f64 {
        let layout = self.layout;
        let limit = layout.max_length as isize;
        let first = layout.get_displacement_index(row, low);
        let last = layout.get_displacement_index(row, high);
        let offset = layout.distortion_offset();
        let sum_after_first = self.prefix_sums[last - offset] - self.prefix_sums[first - offset];
        // Displacements beyond the limit repeat the weight at the end of the row.
        let clamped_below = (high.min(-limit) - low).max(0);
        let clamped_above = (high - low.max(limit)).max(0);
        sum_after_first
            + f64::from(self.table[first]) * (clamped_below + 1) as f64
            + f64::from(self.table[last]) * clamped_above as f64
    }

    /// Returns the product of the fertility and distortion probabilities of `cept`. Calls `visit`
    /// with the index of each table entry in the product.
    #[inline(always)]
    pub(super) fn compute_cept_factor(
        &self,
        DirectedPair { conditioning, generated }: DirectedPair,
        cept: Cept,
        mut visit: impl FnMut(usize),
    ) -> f64 {
        let layout = self.layout;
        let fertility = cept.positions.count_ones() as usize;
        let mut read_entry = |index: usize| {
            visit(index);
            f64::from(self.table[index])
        };
        let fertility_row =
            FERTILITY_OFFSET + conditioning[cept.index] as usize * FERTILITY_ROW_LENGTH;
        let mut product = read_entry(fertility_row + fertility);
        let length = generated.len();
        if layout.kind == ModelKind::Ibm3 {
            let max_length = layout.max_length;
            let row =
                layout.distortion_offset() + ((length - 1) * max_length + cept.index) * max_length;
            for (rank, position) in iter_positions(cept.positions).enumerate() {
                let is_in_table = length <= max_length && cept.index < max_length;
                product *= (rank + 1) as f64
                    * if is_in_table { read_entry(row + position) } else { 1.0 / length as f64 };
            }
            return product;
        }
        // `anchor` is the one-based position that a displacement is measured from: the center of
        // the previous cept for the head, and the previous word of this cept for the other words.
        // The first cept follows a virtual one at position 0.
        let (mut anchor, previous_class) = cept.previous.filter(|_| fertility > 0).map_or(
            (0, layout.class_count - 1),
            |(index, positions)| {
                let sum: u32 = iter_positions(positions).map(|position| position as u32 + 1).sum();
                let class = self.word_classes.conditioning[conditioning[index] as usize];
                (sum.div_ceil(positions.count_ones()) as usize, usize::from(class))
            },
        );
        let count_vacancies =
            |end: usize| (make_prefix_set(end) & !cept.occupied).count_ones() as isize;
        for (rank, position) in iter_positions(cept.positions).enumerate() {
            let class = usize::from(self.word_classes.generated[generated[position] as usize]);
            let row = match rank {
                0 if layout.kind == ModelKind::Ibm4 => previous_class * layout.class_count + class,
                0 => class,
                _ => layout.head_row_count() + class,
            };
            product *= if layout.kind == ModelKind::Ibm4 {
                read_entry(
                    layout.get_displacement_index(row, (position + 1) as isize - anchor as isize),
                )
            } else {
                // Model 5 normalizes over the vacancies after which the cept's remaining words fit.
                let origin = count_vacancies(anchor);
                let last_vacancy = count_vacancies(length) - (fertility - 1 - rank) as isize;
                let min_displacement = if rank == 0 { 1 - origin } else { 1 };
                let normalizer =
                    self.sum_displacement_weights(row, min_displacement, last_vacancy - origin);
                let displacement = count_vacancies(position + 1) - origin;
                read_entry(layout.get_displacement_index(row, displacement)) / normalizer
            };
            anchor = position + 1;
        }
        product
    }

    /// Returns the binomial probability that NULL generates `inserted_count` of `length` words.
    pub(super) fn compute_null_factor(&self, inserted_count: usize, length: usize) -> f64 {
        let Some(no_insertion_count) = length.checked_sub(2 * inserted_count) else { return 0.0 };
        let terms = (1..=inserted_count).map(|rank| {
            (no_insertion_count + rank) as f64 / rank as f64
                * f64::from(self.table[INSERTION_INDEX])
        });
        terms.product::<f64>()
            * f64::from(self.table[NO_INSERTION_INDEX]).powi(no_insertion_count as i32)
    }
}
