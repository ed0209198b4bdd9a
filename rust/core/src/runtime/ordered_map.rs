//! The ordered parallel map. Tasks are created in order, run in any order and consumed in order, so
//! results do not depend on the number of threads.
//!
//! Worker threads live for one call. There is no global pool for `fork` to break, and calls from
//! several threads, or from inside a source, cannot block each other. Spawning a worker costs tens
//! of microseconds, and happens only when there is a second task.
//!
//! The scheduler is not generic: it passes boxed tasks and results, and calls the closures through
//! `dyn`. It is therefore compiled once instead of once per call site, at the cost of two small
//! allocations per task.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use super::job::{IS_WORKER_THREAD, Job, POLL_INTERVAL};
use crate::{Error, Result};

/// The number of unconsumed tasks per thread, which bounds memory.
const MAX_PENDING_PER_THREAD: usize = 3;

/// A task that holds its input before it runs, and its output afterwards.
trait Task: Send {
    /// Runs on any thread.
    fn run(&mut self) -> Result<()>;
    /// Runs on the calling thread, after `run`.
    fn publish(self: Box<Self>);
}

type BoxedTask<'a> = Box<dyn Task + 'a>;
/// A finished task, the error that it returned, or the payload of its panic.
type TaskOutcome<'a> = thread::Result<Result<BoxedTask<'a>>>;

#[derive(Default)]
struct QueueState<'a> {
    /// Tasks that have not started, with their indices.
    waiting: VecDeque<(usize, BoxedTask<'a>)>,
    /// One slot for each unconsumed task. The first is that of task `consumed_count`.
    outcomes: VecDeque<Option<TaskOutcome<'a>>>,
    consumed_count: usize,
    is_closed: bool,
}

#[derive(Default)]
struct WorkQueue<'a> {
    state: Mutex<QueueState<'a>>,
    task_added: Condvar,
    task_finished: Condvar,
}

impl<'a> WorkQueue<'a> {
    fn lock(&self) -> MutexGuard<'_, QueueState<'a>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn push_task(&self, index: usize, task: BoxedTask<'a>) {
        let mut state = self.lock();
        state.waiting.push_back((index, task));
        state.outcomes.push_back(None);
        drop(state);
        self.task_added.notify_one();
    }

    fn run_task(&self, index: usize, mut task: BoxedTask<'a>) {
        let outcome = catch_unwind(AssertUnwindSafe(|| task.run().map(|()| task)));
        let mut state = self.lock();
        let slot = index - state.consumed_count;
        state.outcomes[slot] = Some(outcome);
        self.task_finished.notify_one();
    }

    /// Runs tasks until the queue is closed.
    fn run_worker(&self) {
        IS_WORKER_THREAD.set(true);
        loop {
            let is_idle = |state: &mut QueueState| state.waiting.is_empty() && !state.is_closed;
            let state = self.task_added.wait_while(self.lock(), is_idle);
            let next_task = state.unwrap_or_else(PoisonError::into_inner).waiting.pop_front();
            let Some((index, task)) = next_task else { return };
            self.run_task(index, task);
        }
    }

    /// Returns the outcome of the oldest task if it has finished. Otherwise runs one task, or waits
    /// for at most `POLL_INTERVAL`, and returns `None`.
    fn poll_outcome(&self) -> Option<TaskOutcome<'a>> {
        let mut state = self.lock();
        if state.outcomes[0].is_some() {
            state.consumed_count += 1;
            return state.outcomes.pop_front().flatten();
        }
        if let Some((index, task)) = state.waiting.pop_front() {
            drop(state);
            self.run_task(index, task);
        } else {
            drop(self.task_finished.wait_timeout(state, POLL_INTERVAL));
        }
        None
    }
}

/// Closes the queue and wakes the workers on drop, including during unwinding. Cancels the job if
/// results are outstanding.
struct ShutdownGuard<'a, 'task> {
    queue: &'a WorkQueue<'task>,
    job: &'a Job,
}

impl Drop for ShutdownGuard<'_, '_> {
    fn drop(&mut self) {
        let mut state = self.queue.lock();
        if !state.outcomes.is_empty() {
            self.job.cancel();
        }
        state.is_closed = true;
        state.waiting.clear();
        self.queue.task_added.notify_all();
    }
}

/// Runs the tasks from `next_task`. For each in order, publishes it and then calls `consume`.
fn schedule_tasks<'a>(
    job: &Job,
    next_task: &mut dyn FnMut() -> Option<Result<BoxedTask<'a>>>,
    consume: &mut dyn FnMut() -> Result<()>,
) -> Result<()> {
    let queue = WorkQueue::default();
    thread::scope(|scope| {
        let _guard = ShutdownGuard { queue: &queue, job };
        let (mut created_count, mut consumed_count) = (0, 0);
        let mut thread_count = 1;
        let mut has_more_tasks = true;
        loop {
            job.check_cancelled()?;
            let pending_count = created_count - consumed_count;
            if has_more_tasks && pending_count < thread_count * MAX_PENDING_PER_THREAD {
                match next_task() {
                    Some(Ok(task)) => {
                        queue.push_task(created_count, task);
                        if created_count == 1 {
                            thread_count = job.thread_count();
                        }
                        if (1..thread_count).contains(&created_count) {
                            // If spawning fails, the other threads run the tasks.
                            let _ =
                                thread::Builder::new().spawn_scoped(scope, || queue.run_worker());
                        }
                        created_count += 1;
                    }
                    Some(Err(error @ Error::Callback(_))) => return Err(error),
                    Some(Err(error)) => {
                        queue.lock().outcomes.push_back(Some(Ok(Err(error))));
                        created_count += 1;
                        has_more_tasks = false;
                    }
                    None => has_more_tasks = false,
                }
            } else if pending_count == 0 {
                return Ok(());
            } else if let Some(outcome) = queue.poll_outcome() {
                consumed_count += 1;
                outcome.unwrap_or_else(|payload| resume_unwind(payload))?.publish();
                consume()?;
            }
        }
    })
}

struct TypedTask<'a, T, R> {
    work: &'a (dyn Fn(T) -> Result<R> + Sync),
    input: Option<T>,
    output: Option<R>,
    /// Returns the output, with its type, from the scheduler to [`for_each_ordered`].
    published: &'a Mutex<Option<R>>,
}

impl<T: Send, R: Send> Task for TypedTask<'_, T, R> {
    fn run(&mut self) -> Result<()> {
        self.output = Some((self.work)(self.input.take().expect("a task runs once"))?);
        Ok(())
    }

    fn publish(self: Box<Self>) {
        *self.published.lock().unwrap_or_else(PoisonError::into_inner) = self.output;
    }
}

/// Calls `work` for each of `tasks` on the job's threads, and passes the results to `sink` in order.
///
/// `tasks` and `sink` run only on the calling thread, which also polls the job, and runs tasks when
/// it is otherwise idle. If several tasks fail, the error of the earliest one is returned.
pub fn for_each_ordered<T: Send, R: Send>(
    job: &Job,
    tasks: impl IntoIterator<Item = Result<T>>,
    work: impl Fn(T) -> Result<R> + Sync,
    mut sink: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let published = Mutex::new(None);
    let mut tasks = tasks.into_iter();
    let mut next_task = || {
        Some(tasks.next()?.map(|input| -> BoxedTask {
            Box::new(TypedTask {
                work: &work,
                input: Some(input),
                output: None,
                published: &published,
            })
        }))
    };
    let mut consume = || {
        let output = published.lock().unwrap_or_else(PoisonError::into_inner).take();
        sink(output.expect("a task is published before it is consumed"))
    };
    schedule_tasks(job, &mut next_task, &mut consume)
}

/// Calls `work` for each of `tasks` on the job's threads, and returns the results in order.
pub fn map_ordered<T: Send, R: Send>(
    job: &Job,
    tasks: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut results = Vec::new();
    for_each_ordered(job, tasks.into_iter().map(Ok), work, |result| {
        results.push(result);
        Ok(())
    })?;
    Ok(results)
}

/// Splits `range` into consecutive ranges of `chunk_size`. The last one may be shorter.
pub fn chunk_ranges(range: Range<usize>, chunk_size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(chunk_size).map(move |start| start..end.min(start + chunk_size))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Limits;

    fn create_job(thread_count: usize) -> Job {
        Job::new(Limits { threads: Some(thread_count), ..Limits::default() }, None)
    }

    #[test]
    fn results_are_in_task_order() {
        for thread_count in [1, 2, 7] {
            let squares = map_ordered(&create_job(thread_count), 0..500u64, |n| {
                thread::sleep(std::time::Duration::from_micros(n % 7 * 20));
                Ok(n * n)
            });
            assert_eq!(squares.unwrap(), (0..500).map(|n| n * n).collect::<Vec<_>>());
        }
    }

    #[test]
    fn the_error_of_the_earliest_task_is_returned() {
        let fail = |n: i32| Err(Error::invalid(n.to_string()));
        let tasks = (0..100).map(|n| if n == 12 { fail(n) } else { Ok(n) });
        let work = |n| if n >= 10 { fail(n) } else { Ok(n) };
        let result = for_each_ordered(&create_job(4), tasks, work, |_| Ok(()));
        assert_eq!(result.unwrap_err().to_string(), "10");
    }

    #[test]
    #[should_panic(expected = "task 30")]
    fn a_panic_propagates_to_the_caller() {
        let work = |n| if n == 30 { panic!("task 30") } else { Ok(n) };
        let _ = map_ordered(&create_job(4), 0..100, work);
    }
}
