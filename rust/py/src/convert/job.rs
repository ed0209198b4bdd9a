//! Runs core work from Python: it releases the GIL, checks for Ctrl-C, forwards progress and
//! notices, and converts errors to exceptions.

use std::sync::{Arc, Mutex};

use fastnlp_core::runtime::{Limits, Progress};
use fastnlp_core::{Job, Result};
use pyo3::intern;
use pyo3::prelude::*;

use super::errors::{PyMessage, to_py_error};

/// A core job that is extracted from a `fastnlp._internal.job.Job`.
pub struct PyJob {
    pub job: Job,
    python_job: Py<PyAny>,
    /// The exception that made the progress callback cancel the job, usually `KeyboardInterrupt`.
    interruption: Arc<Mutex<Option<PyErr>>>,
}

impl<'py> FromPyObject<'_, 'py> for PyJob {
    type Error = PyErr;

    fn extract(python_job: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = python_job.py();
        let limits = Limits {
            threads: python_job.getattr(intern!(py, "threads"))?.extract()?,
            memory: python_job.getattr(intern!(py, "memory"))?.extract()?,
            temp_dir: python_job.getattr(intern!(py, "temp_dir"))?.extract()?,
        };
        let report_method = python_job.getattr("report")?.unbind();
        let interruption = Arc::new(Mutex::new(None));
        let callback_interruption = interruption.clone();
        let progress_callback = move |Progress { stage, unit, done, total }| {
            let result = Python::attach(|py| {
                py.check_signals()?;
                report_method.call1(py, (stage, unit, done, total))
            });
            let Err(error) = result else { return true };
            if let Ok(mut interruption) = callback_interruption.lock() {
                *interruption = Some(error);
            }
            false
        };
        let job = Job::new(limits, Some(Box::new(progress_callback)));
        Ok(Self { job, python_job: python_job.to_owned().unbind(), interruption })
    }
}

/// Returns the number of threads that `job` may use.
#[pyfunction]
pub fn get_thread_count(job: PyJob) -> usize {
    job.job.thread_count()
}

impl PyJob {
    /// Runs one step of the job without the GIL. Call [`Self::finish`] after the last step.
    pub fn run_step<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let job = &self.job;
        let result = py.detach(|| work(job));
        match (self.take_interruption(), result) {
            (None, Ok(value)) => Ok(value),
            (None, Err(error)) => Err(self.abort(py, to_py_error(error))),
            (Some(interruption), _) => Err(self.abort(py, interruption)),
        }
    }

    fn take_interruption(&self) -> Option<PyErr> {
        self.interruption.lock().ok()?.take()
    }

    /// Closes the progress bar without emitting notices, and returns the exception to raise.
    fn abort(&self, py: Python, error: PyErr) -> PyErr {
        self.python_job.call_method1(py, "finish", (Vec::<String>::new(),)).err().unwrap_or(error)
    }

    /// Closes the progress bar and emits the job's notices.
    pub fn finish(&self, py: Python) -> PyResult<()> {
        let notices: Vec<_> = self.job.take_notices().into_iter().map(PyMessage).collect();
        self.python_job.call_method1(py, "finish", (notices,)).map(drop)
    }

    /// Runs a job that has a single step, and finishes it.
    pub fn run<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let result = self.run_step(py, work)?;
        self.finish(py)?;
        Ok(result)
    }
}
