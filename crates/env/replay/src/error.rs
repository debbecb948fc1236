//! What can go wrong, and what to do about it.

use std::io;
use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} holds no recording\n  help: make one with `trapline env record DIR -- COMMAND`")]
    NoRecording(PathBuf),
    #[error("{0} already holds a recording\n  help: name a new folder, or delete this one first")]
    AlreadyRecorded(PathBuf),
    #[error(
        "{0} already exists\n  help: name a new file for the capture, or delete this one first"
    )]
    CaptureExists(PathBuf),
    #[error(
        "the recording in {0} is not finished\n  help: wait for `trapline env record` to end; if it was killed, record again in a new folder"
    )]
    Unfinished(PathBuf),
    #[error(
        "{path} is damaged: {reason}\n  help: restore it from a copy, or record again in a new folder"
    )]
    Damaged { path: PathBuf, reason: String },
    #[error(
        "{path} has format {format}, which is newer than this trapline reads\n  help: update trapline"
    )]
    Newer { path: PathBuf, format: u32 },
    #[error(
        "the recording has no process {0}\n  help: `trapline env show DIR` lists its processes"
    )]
    NoProcess(u32),
    #[error(
        "--cover-library {pattern} matches no library of the recording\n  help: its libraries are: {known}"
    )]
    NoLibrary { pattern: String, known: String },
    #[error("cannot run {command}: {reason}\n  help: {help}")]
    Command {
        command: String,
        reason: String,
        help: &'static str,
    },
    #[error(
        "{path} {how} since it was recorded\n  help: put the recorded version back, or record again in a new folder"
    )]
    Changed { path: PathBuf, how: String },
    #[error(
        "cannot use {path}: {source}\n  help: check the path, its permissions and the free space"
    )]
    File { path: PathBuf, source: io::Error },
    #[error("cannot {action}: {source}\n  help: {}", system_help(source))]
    System {
        action: &'static str,
        source: io::Error,
    },
    #[error("process {process} cannot be fuzzed: {reason}\n  help: {help}")]
    Unfuzzable {
        process: u32,
        reason: String,
        help: &'static str,
    },
    #[error("{0}")]
    Unfaithful(crate::replay::Divergence),
    #[error("the run was stopped")]
    Stopped,
    #[error("cannot print the program's output: {0}\n  help: check where the output goes")]
    Output(io::Error),
}

fn system_help(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::FileTooLarge => {
            "raise the limit on file size (`ulimit -f`), which also holds for files in memory"
        }
        io::ErrorKind::OutOfMemory => {
            "raise the limit on address space (`ulimit -v`) or on data (`ulimit -d`), or use fewer jobs"
        }
        _ => "trapline needs Linux 5.11 or later, /proc, and leave to trace its own children",
    }
}

/// The cause of an error where a replay left its recording.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unfaithful(pub String);

impl From<Error> for base::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Stopped => Self::interrupted(),
            Error::Unfaithful(it) => Self::of(base::Kind::Failed, Unfaithful(it.to_string())),
            _ if error.is_bad_input() => Self::of(base::Kind::BadInput, error),
            _ => Self::of(base::Kind::Failed, error),
        }
    }
}

impl Error {
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::System { .. } | Self::Output(_) | Self::Unfaithful(_) | Self::Stopped => false,
            Self::File { source, .. } => source.kind() == io::ErrorKind::PermissionDenied,
            _ => true,
        }
    }

    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::File {
            path: path.into(),
            source,
        }
    }

    pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::System { action, source }
    }

    pub(crate) fn damaged(path: impl Into<PathBuf>, reason: impl ToString) -> Self {
        Self::Damaged {
            path: path.into(),
            reason: reason.to_string(),
        }
    }
}
