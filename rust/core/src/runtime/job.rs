//! The resource limits of one long call (threads, memory, a temporary directory), and its channels
//! to the caller (progress, cancellation, notices).

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::{Error, Message, Parameter, Result, message};

/// The interval between calls of the progress callback.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The bytes of the memory budget that each thread needs for its pending tasks.
const MEMORY_PER_THREAD: usize = 32 << 20;

/// The progress of a job's current stage. `total` is 0 if it is unknown.
#[derive(Clone, Default)]
pub struct Progress {
    pub stage: String,
    pub unit: &'static str,
    pub done: u64,
    pub total: u64,
}

/// Runs only on the calling thread. It returns `false` to cancel the job.
pub type ProgressCallback = Box<dyn Fn(Progress) -> bool + Send + Sync>;

#[derive(Default)]
pub struct Limits {
    /// `None` means every core that the process may use.
    pub threads: Option<usize>,
    /// In bytes. `None` means no limit.
    pub memory: Option<usize>,
    pub temp_dir: Option<PathBuf>,
}

/// A reference-counted handle. Clones refer to the same job.
#[derive(Clone)]
pub struct Job(Arc<JobInner>);

struct JobInner {
    limits: Limits,
    callback: Option<ProgressCallback>,
    is_cancelled: AtomicBool,
    /// The units of the current stage that are done.
    done_count: AtomicU64,
    state: Mutex<JobState>,
}

struct JobState {
    last_poll: Instant,
    /// The current stage. Its `done` is kept in `JobInner::done_count` instead.
    progress: Progress,
    notices: Vec<Message>,
    input_errors: BTreeMap<&'static str, InputErrorSummary>,
}

/// The occurrences of one kind of error in the input.
struct InputErrorSummary {
    count: u64,
    first_path: PathBuf,
    first_line: u64,
}

thread_local! {
    /// Set on worker threads, which must not run the progress callback.
    pub(crate) static IS_WORKER_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Returns the number of cores that the process may use. The query reads cgroup files, which takes
/// longer than a small call, so its result is cached for `POLL_INTERVAL`.
fn get_core_count() -> usize {
    thread_local!(static CACHE: Cell<Option<(Instant, usize)>> = const { Cell::new(None) });
    let query = || (Instant::now(), std::thread::available_parallelism().map_or(1, usize::from));
    let cached = CACHE.get().filter(|(query_time, _)| query_time.elapsed() < POLL_INTERVAL);
    let (query_time, core_count) = cached.unwrap_or_else(query);
    CACHE.set(Some((query_time, core_count)));
    core_count
}

impl Default for Job {
    fn default() -> Self {
        Self::new(Limits::default(), None)
    }
}

impl Job {
    pub fn new(limits: Limits, callback: Option<ProgressCallback>) -> Self {
        let state = Mutex::new(JobState {
            last_poll: Instant::now(),
            progress: Progress::default(),
            notices: Vec::new(),
            input_errors: BTreeMap::new(),
        });
        let (is_cancelled, done_count) = Default::default();
        Self(Arc::new(JobInner { limits, callback, is_cancelled, done_count, state }))
    }

    fn lock_state(&self) -> MutexGuard<'_, JobState> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the requested number of threads, reduced to fit the memory budget.
    pub fn thread_count(&self) -> usize {
        let requested = self.0.limits.threads.unwrap_or_else(get_core_count);
        requested.min(self.memory_budget() / MEMORY_PER_THREAD).max(1)
    }

    pub fn memory_budget(&self) -> usize {
        self.0.limits.memory.unwrap_or(usize::MAX)
    }

    /// Fails if `bytes` exceeds the memory budget. `purpose` is the subject of the error message.
    pub fn check_memory_budget(&self, bytes: usize, purpose: impl Into<Message>) -> Result<()> {
        if bytes <= self.memory_budget() {
            return Ok(());
        }
        let [required, budget] = [bytes, self.memory_budget()].map(|bytes| bytes.div_ceil(1 << 20));
        Err(Error::invalid(message![
            purpose,
            " takes at least {required} MB, but the budget is {budget} MB; raise ",
            Parameter::new("memory"),
        ]))
    }

    pub fn temp_dir(&self) -> PathBuf {
        self.0.limits.temp_dir.clone().unwrap_or_else(std::env::temp_dir)
    }

    /// Fails if the job was cancelled. Call it after every few milliseconds of work, on any thread.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.0.is_cancelled.load(Relaxed) {
            return Err(Error::Cancelled);
        }
        if IS_WORKER_THREAD.get() || self.lock_state().last_poll.elapsed() < POLL_INTERVAL {
            return Ok(());
        }
        self.poll()
    }

    /// Runs the progress callback immediately.
    pub(crate) fn poll(&self) -> Result<()> {
        let Some(callback) = &self.0.callback else { return Ok(()) };
        let progress = {
            let mut state = self.lock_state();
            state.last_poll = Instant::now();
            state.progress.clone()
        };
        if callback(Progress { done: self.0.done_count.load(Relaxed), ..progress }) {
            return Ok(());
        }
        self.cancel();
        Err(Error::Cancelled)
    }

    pub(crate) fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    /// Starts a progress bar of `total` units, or of unknown length if `total` is 0.
    pub fn start_stage(&self, name: impl Into<String>, total: usize, unit: &'static str) {
        self.lock_state().progress =
            Progress { stage: name.into(), unit, done: 0, total: total as u64 };
        self.0.done_count.store(0, Relaxed);
    }

    /// Adds `amount` units to the progress of the current stage.
    pub fn advance(&self, amount: usize) {
        self.0.done_count.fetch_add(amount as u64, Relaxed);
    }

    /// Queues a warning, which the user sees when the job ends.
    pub fn add_notice(&self, message: impl Into<Message>) {
        self.lock_state().notices.push(message.into());
    }

    /// Counts an input error that the user chose to tolerate. Each `kind` becomes one notice.
    pub fn record_input_error(&self, kind: &'static str, path: &Path, line: u64) {
        let mut state = self.lock_state();
        let summary = state.input_errors.entry(kind).or_insert_with(|| InputErrorSummary {
            count: 0,
            first_path: path.into(),
            first_line: line,
        });
        summary.count += 1;
        if (path, line) < (summary.first_path.as_path(), summary.first_line) {
            summary.first_path = path.into();
            summary.first_line = line;
        }
    }

    /// Removes and returns the summaries of input errors, followed by the other notices.
    pub fn take_notices(&self) -> Vec<Message> {
        let mut state = self.lock_state();
        let summaries =
            std::mem::take(&mut state.input_errors).into_iter().map(|(kind, summary)| {
                let InputErrorSummary { count, first_path, first_line } = summary;
                format!("{kind}: {count} (first at {}, line {first_line})", first_path.display())
                    .into()
            });
        summaries.chain(state.notices.drain(..)).collect()
    }
}
