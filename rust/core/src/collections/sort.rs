//! Sorting that can be cancelled.

use super::Ragged;
use crate::{Job, Result};

/// Sorts one bucket of a parallel bucket sort: the concatenation of row `bucket` of all `parts`.
pub fn sort_bucket<T: Copy, K: Ord>(
    job: &Job,
    parts: &[Ragged<T>],
    bucket: usize,
    key: impl Fn(&T) -> K + Copy,
) -> Result<Vec<T>> {
    let mut items = parts.iter().map(|part| part.row(bucket)).collect::<Vec<_>>().concat();
    sort_cancellable(job, &mut items, key)?;
    Ok(items)
}

/// Sorts `items` unstably. A long slice is partitioned at its median, with a cancellation check
/// before each part.
pub fn sort_cancellable<T, K: Ord>(
    job: &Job,
    items: &mut [T],
    key: impl Fn(&T) -> K + Copy,
) -> Result<()> {
    const MAX_UNINTERRUPTED_LENGTH: usize = 1 << 22;
    job.check_cancelled()?;
    if items.len() <= MAX_UNINTERRUPTED_LENGTH {
        items.sort_unstable_by_key(key);
        return Ok(());
    }
    let (low, _, high) = items.select_nth_unstable_by_key(items.len() / 2, key);
    sort_cancellable(job, low, key)?;
    sort_cancellable(job, high, key)
}
