//! Operations on the label scores of one record.

/// Replaces `scores` by their softmax, and returns their log-sum-exp.
#[inline(always)]
pub(super) fn softmax(scores: &mut [f32]) -> f32 {
    let max_score = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let mut sum = 0.0;
    for score in &mut *scores {
        *score = (*score - max_score).exp();
        sum += *score;
    }
    for score in scores {
        *score /= sum;
    }
    max_score + sum.ln()
}

/// Returns the index of the first maximum, or `None` if `probabilities` is empty.
#[inline]
pub fn argmax(probabilities: &[f32]) -> Option<usize> {
    (0..probabilities.len())
        .rev()
        .max_by(|&left, &right| probabilities[left].total_cmp(&probabilities[right]))
}
