//! Phases of short tasks, separated by spin barriers.
//!
//! A thread draws a ticket from a shared counter, waits until every task of the earlier phases has
//! finished, and then claims a task of the ticket's phase. Any thread can run any task, so a thread
//! that the system has descheduled between tasks blocks no other. Each thread tries the same tasks
//! first in every phase, because their data is in its cache.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::{Job, map_ordered};
use crate::Result;

/// Spins at a barrier before the thread starts yielding to the scheduler.
const MAX_SPINS: u64 = 2000;

/// Padded so that no two counters share a pair of cache lines.
#[derive(Default)]
#[repr(align(128))]
struct PaddedCounter {
    value: AtomicUsize,
}

/// Counts a task as finished on drop, including during unwinding.
struct CompletionGuard<'a> {
    finished_count: &'a AtomicUsize,
}

impl Drop for CompletionGuard<'_> {
    fn drop(&mut self) {
        self.finished_count.fetch_add(1, Ordering::Release);
    }
}

/// Calls `work(state, phase, task)` for each of `task_count` tasks in each of `phase_count` phases.
/// A phase starts when the previous one has finished, and each thread has its own `state`. Threads
/// spin instead of sleeping, so this suits phases that take microseconds.
pub fn run_phases<S: Default>(
    job: &Job,
    thread_count: usize,
    [phase_count, task_count]: [usize; 2],
    work: impl Fn(&mut S, usize, usize) + Sync,
) -> Result<()> {
    let next_ticket = PaddedCounter::default();
    let finished_count = PaddedCounter::default();
    // For each task, the number of phases in which it has been claimed.
    let claims: Vec<_> = (0..task_count).map(|_| PaddedCounter::default()).collect();
    let run_thread = |thread_index: usize| {
        let mut state = S::default();
        let (mut last_phase, mut last_task) = (usize::MAX, 0);
        loop {
            job.check_cancelled()?;
            let phase = next_ticket.value.fetch_add(1, Ordering::Relaxed) / task_count;
            if phase >= phase_count {
                return Ok(());
            }
            let mut spin_count = 0;
            while finished_count.value.load(Ordering::Acquire) < phase * task_count {
                spin_count += 1;
                if spin_count < MAX_SPINS { std::hint::spin_loop() } else { thread::yield_now() }
            }
            let _guard = CompletionGuard { finished_count: &finished_count.value };
            let first_task = if last_phase == phase {
                last_task + 1
            } else {
                thread_index * task_count / thread_count
            };
            let try_claim =
                |&task: &usize| claims[task].value.fetch_max(phase + 1, Ordering::Relaxed) == phase;
            let mut candidates = (first_task..task_count).chain(0..first_task);
            last_task = candidates.find(try_claim).expect("each ticket has an unclaimed task");
            last_phase = phase;
            work(&mut state, phase, last_task);
        }
    };
    map_ordered(job, 0..thread_count, run_thread).map(drop)
}
