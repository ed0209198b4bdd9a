//! The M-step of Models 3 to 5. Each row of fertilities or displacements is smoothed toward the
//! distribution of all rows of its kind.

use super::classes::WordClasses;
use super::layout::{
    FERTILITY_OFFSET, FERTILITY_ROW_LENGTH, FertilityLayout, INSERTION_INDEX, NO_INSERTION_INDEX,
};
use super::model::FertilityModel;
use crate::align::numeric::from_fixed_point;
use crate::align::options::ModelKind;

/// The number of pseudo-observations of the pooled distribution that are added to each row.
const POOLED_PSEUDOCOUNT: f64 = 30.0;
/// The weight of the uniform distribution in Model 3's distortion.
const UNIFORM_WEIGHT: f64 = 0.2;
/// The upper bound of p1 in Models 3 and 4. They are deficient: every word but NULL's assigns
/// probability to impossible positions. So unconstrained EM would link ever more words to NULL.
const MAX_INSERTION_PROBABILITY: f64 = 0.1;

/// Smooths and normalizes each row of `counts`, and appends it to `table`. The columns before
/// `first_column` are impossible.
fn append_smoothed_rows(
    counts: &[f64],
    row_length: usize,
    first_column: usize,
    table: &mut Vec<f32>,
) {
    let mut pooled: Vec<_> =
        (0..row_length).map(|column| if column < first_column { 0.0 } else { 0.1 }).collect();
    for row in counts.chunks(row_length) {
        pooled.iter_mut().zip(row).for_each(|(sum, count)| *sum += count);
    }
    let scale = POOLED_PSEUDOCOUNT / pooled.iter().sum::<f64>();
    for row in counts.chunks(row_length) {
        let total = row.iter().sum::<f64>() + POOLED_PSEUDOCOUNT;
        let smoothed = row.iter().zip(&pooled).map(|(count, pooled)| count + scale * pooled);
        table.extend(smoothed.map(|count| (count / total) as f32));
    }
}

/// Estimates Model 3's distortion from `counts`, and appends it to `table`.
fn append_absolute_distortion(counts: &[f64], max_length: usize, table: &mut Vec<f32>) {
    for (row_index, row) in counts.chunks(max_length).enumerate() {
        let length = row_index / max_length + 1;
        let sum = row.iter().sum::<f64>();
        let uniform_count = (UNIFORM_WEIGHT * sum + 1.0) / length as f64;
        table.extend(row.iter().enumerate().map(|(position, count)| {
            if position < length {
                (((1.0 - UNIFORM_WEIGHT) * count + uniform_count) / (sum + 1.0)) as f32
            } else {
                0.0
            }
        }));
    }
}

impl FertilityModel {
    /// Estimates a model from fixed-point `counts` in `layout`. Empty `counts` give uniform rows.
    pub fn from_counts(layout: FertilityLayout, word_classes: WordClasses, counts: &[u64]) -> Self {
        let get_count = |index| counts.get(index).map_or(0.0, |&count| from_fixed_point(count));
        let counts: Vec<_> = (0..layout.table_length()).map(get_count).collect();
        let max_insertion =
            if layout.kind == ModelKind::Ibm5 { 1.0 } else { MAX_INSERTION_PROBABILITY };
        let trial_count = counts[NO_INSERTION_INDEX] + counts[INSERTION_INDEX];
        let insertion = ((counts[INSERTION_INDEX] + 0.1) / (trial_count + 1.0)).min(max_insertion);
        let mut table = vec![1.0 - insertion as f32, insertion as f32];
        let fertility_counts = &counts[FERTILITY_OFFSET..layout.distortion_offset()];
        append_smoothed_rows(fertility_counts, FERTILITY_ROW_LENGTH, 0, &mut table);
        let distortion_counts = &counts[layout.distortion_offset()..];
        if layout.kind == ModelKind::Ibm3 {
            append_absolute_distortion(distortion_counts, layout.max_length, &mut table);
        } else {
            let row_length = layout.displacement_row_length();
            let (head_counts, non_head_counts) =
                distortion_counts.split_at(layout.head_row_count() * row_length);
            append_smoothed_rows(head_counts, row_length, 0, &mut table);
            // The displacement of a word other than the head is positive.
            append_smoothed_rows(non_head_counts, row_length, layout.max_length + 1, &mut table);
        }
        Self::new(layout, table.into(), word_classes).expect("the table was built for this layout")
    }
}
