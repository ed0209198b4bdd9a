//! Selection of the largest weights in linear expected time.

/// Returns the indices of the `k` largest positive weights, largest first. A tie goes to the lower
/// index.
pub fn select_top_k(weights: &[f32], k: usize) -> Vec<u32> {
    const BLOCK_SIZE: usize = 32;
    let compare = |left: &u32, right: &u32| {
        weights[*right as usize].total_cmp(&weights[*left as usize]).then(left.cmp(right))
    };
    let mut candidates = Vec::new();
    let mut threshold = 0.0;
    for (block_start, block) in (0..).step_by(BLOCK_SIZE).zip(weights.chunks(BLOCK_SIZE)) {
        // This test is vectorized, and is nearly always false.
        if block.iter().fold(false, |any, &weight| any | (weight > threshold)) {
            let passing = (block_start..).zip(block).filter(|(_, weight)| **weight > threshold);
            candidates.extend(passing.map(|(index, _)| index));
            if candidates.len() > k.saturating_mul(2) {
                let (_, &mut first_excluded, _) = candidates.select_nth_unstable_by(k, compare);
                threshold = weights[first_excluded as usize];
                candidates.truncate(k);
            }
        }
    }
    candidates.sort_unstable_by(compare);
    candidates.truncate(k);
    candidates
}
