//! The error type of the crate. A message states what failed, where, and how to fix it.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use crate::message;
use crate::message::Message;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A system call failed. `advice` is empty or a clause that starts with `;`.
    #[error("{}: {source}{advice}", path.display())]
    Io { path: PathBuf, source: io::Error, advice: Box<Message> },
    /// An option or an input is not valid for the job.
    #[error("{0}")]
    Invalid(Message),
    /// The input has no items of the named kind.
    #[error("the corpus is empty: it has no {0}")]
    Empty(&'static str),
    /// A file is corrupt or does not follow its format.
    #[error("{0}")]
    Format(Message),
    /// The caller's code failed, such as an iterator of texts.
    #[error("{0}")]
    Callback(Box<dyn std::error::Error + Send + Sync>),
    /// The progress callback stopped the job, or another thread of the job failed.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    pub fn invalid(message: impl Into<Message>) -> Self {
        Self::Invalid(message.into())
    }

    pub fn format(message: impl Into<Message>) -> Self {
        Self::Format(message.into())
    }

    /// Returns a function for `map_err` that adds `path` to an I/O error. If the I/O error wraps an
    /// [`Error`] from one of our readers, the function returns that error instead.
    pub fn io(path: &Path) -> impl Fn(io::Error) -> Self + '_ {
        move |error| {
            error.downcast().unwrap_or_else(|source| Self::Io {
                path: path.into(),
                source,
                advice: Box::default(),
            })
        }
    }

    /// Creates a format error that names `path`.
    pub fn in_file(path: &Path, problem: impl Into<Message>) -> Self {
        Self::Format(message![format!("{}: ", path.display()), problem])
    }

    /// Creates a format error that names `path` and the one-based `line`.
    pub fn at_line(path: &Path, line: u64, problem: impl Into<Message>) -> Self {
        Self::Format(message![format!("{}, line {line}: ", path.display()), problem])
    }

    pub fn corrupt_model(problem: impl Display) -> Self {
        Self::format(format!("the model file is damaged ({problem}); copy or train it again"))
    }
}

impl From<Error> for Message {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) | Error::Format(message) => message,
            error => error.to_string().into(),
        }
    }
}

/// Returns the start of `text`, quoted and escaped so that it fits in a one-line message.
pub fn excerpt(text: &[u8]) -> String {
    const MAX_BYTES: usize = 60;
    let start = String::from_utf8_lossy(&text[..text.len().min(MAX_BYTES)]);
    format!("{start:?}{}", if text.len() > MAX_BYTES { "..." } else { "" })
}
