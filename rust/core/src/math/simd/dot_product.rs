//! A dot product whose summation order, and so whose result, is the same at every SIMD level.

/// Returns the dot product of `left` and `right`. It accumulates in 64 `f32` lanes, which the
/// compiler vectorizes, so it is accurate for up to a few thousand terms.
#[inline(always)]
pub fn dot(left: &[f32], right: &[f32]) -> f64 {
    let (left_chunks, left_remainder) = left.as_chunks::<64>();
    let (right_chunks, right_remainder) = right.as_chunks::<64>();
    let mut lanes = [0.0f32; 64];
    for (left, right) in left_chunks.iter().zip(right_chunks) {
        for lane in 0..64 {
            lanes[lane] += left[lane] * right[lane];
        }
    }
    for ((lane, left), right) in lanes.iter_mut().zip(left_remainder).zip(right_remainder) {
        *lane += left * right;
    }
    let mut sums = [0.0; 8];
    for (lane, value) in lanes.into_iter().enumerate() {
        sums[lane % 8] += f64::from(value);
    }
    sums.iter().sum()
}
