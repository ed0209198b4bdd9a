//! Rows with a value for each topic. Kernels pad them with zeros to whole blocks of 8 floats.

use crate::math::simd::AlignedF32x8;

pub const MAX_TOPICS: usize = 10_000;
pub const LANES: usize = AlignedF32x8::LANES;
/// The minimum weight of a topic or a word. The product of two is still a normal float.
pub const MIN_WEIGHT: f32 = 1e-15;

/// Returns the number of blocks in a padded row.
pub fn count_blocks(topic_count: usize) -> usize {
    topic_count.div_ceil(LANES)
}

/// Iterates over the rows of a padded `table`, without their padding.
pub fn iter_unpadded_rows(
    table: &[AlignedF32x8],
    topic_count: usize,
) -> impl Iterator<Item = &[f32]> {
    let rows = table.chunks_exact(count_blocks(topic_count));
    rows.map(move |row| &AlignedF32x8::as_floats(row)[..topic_count])
}

/// Scales `values` to a sum of 1, unless they are all 0.
#[inline(always)]
pub fn normalize_sum(values: &mut [f32]) {
    let (blocks, remainder) = values.as_chunks::<LANES>();
    let lane_sums = blocks
        .iter()
        .fold([0.0; LANES], |sums, block| std::array::from_fn(|lane| sums[lane] + block[lane]));
    let scale = lane_sums.iter().chain(remainder).sum::<f32>().max(f32::MIN_POSITIVE).recip();
    for value in values {
        *value *= scale;
    }
}

/// Sums the columns of the row-major `table`.
pub fn sum_columns(table: &[f32], column_count: usize) -> Vec<f64> {
    let mut sums = vec![0.0; column_count];
    for row in table.chunks_exact(column_count) {
        sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
    }
    sums
}

/// Returns the topics of an unpadded table of `counts`, by descending total.
pub fn sort_topics_by_size(counts: &[f32], topic_count: usize) -> Vec<usize> {
    let sizes = sum_columns(counts, topic_count);
    let mut order: Vec<_> = (0..topic_count).collect();
    order.sort_by(|&left, &right| sizes[right].total_cmp(&sizes[left]));
    order
}

/// Moves column `order[i]` of an unpadded `table` to column `i`.
pub fn permute_columns(mut table: Vec<f32>, order: &[usize]) -> Vec<f32> {
    let mut original = vec![0.0; order.len()];
    for row in table.chunks_exact_mut(order.len()) {
        original.copy_from_slice(row);
        row.iter_mut().zip(order).for_each(|(value, &topic)| *value = original[topic]);
    }
    table
}
