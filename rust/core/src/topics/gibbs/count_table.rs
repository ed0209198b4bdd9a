//! The interface of the samplers' tables of counts.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A count for each topic, in a row for each owner or word of one group.
pub trait CountTable: Send {
    /// `row_totals` has the maximum number of tokens that each row will hold.
    fn new(row_totals: &[u32], topic_count: usize) -> Self;
    fn increment(&mut self, row: u32, topic: u32);
    /// Calls `visit(row, topic, count)` for each positive count, in order of rows.
    fn for_each_nonzero(&self, visit: impl FnMut(usize, usize, u32));
}

/// Locks `mutex` even if it is poisoned, because the thread that panicked fails the job anyway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
