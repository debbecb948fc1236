//! The errors that several places raise, and the causes that callers tell apart.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use base::{Error, Kind};

/// A replay has left its recording.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unfaithful(pub String);

/// Why one process can have no mutants. The recording's others still may.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unfuzzable(pub String);

#[derive(Debug, thiserror::Error)]
#[error("{path} is damaged: {reason}")]
pub(crate) struct Damaged {
    pub path: PathBuf,
    pub reason: String,
}

pub(crate) fn damaged(path: impl Into<PathBuf>, reason: impl Display) -> Error {
    let (path, reason) = (path.into(), reason.to_string());
    Error::of(Kind::BadInput, Damaged { path, reason })
        .help("restore it from a copy, or record again in a new folder")
}

/// `call` counts from one, and `replayed` says what the process did in place of `recorded`.
pub(crate) fn unfaithful(process: u32, call: u64, recorded: &str, replayed: &str) -> Error {
    let text = format!(
        "the replay is not faithful: process {process} differs at call {call}
  recorded: {recorded}
  replayed: it {replayed}"
    );
    Error::of(Kind::Failed, Unfaithful(text)).help(format!(
        "the program used something that was not captured, such as shared memory, an unknown \
         request, or rdrand in generated code; `trapline env replay DIR --process {process} \
         --trace` shows the calls before it"
    ))
}

pub fn no_recording(dir: &Path) -> Error {
    Error::bad_input(format!("{} holds no recording", dir.display()))
        .help("make one with `trapline env record DIR -- COMMAND`")
}

pub fn already_recorded(dir: &Path) -> Error {
    Error::bad_input(format!("{} already holds a recording", dir.display()))
        .help("name a new folder, or pass --again to replace it and keep the corpus and findings")
}

pub fn output(cause: io::Error) -> Error {
    let error = Error::failed("cannot print the program's output").cause(cause);
    error.help("check where the output goes")
}

pub(crate) fn file(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let message = format!("cannot use {}", path.as_ref().display());
        let error = match cause.kind() {
            ErrorKind::PermissionDenied => Error::bad_input(message),
            _ => Error::failed(message),
        };
        let help = "check the path, its permissions and the free space";
        error.cause(cause).help(help)
    }
}

/// `action` completes "cannot ...".
pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let help = match cause.kind() {
            ErrorKind::FileTooLarge => {
                "raise the limit on file size (`ulimit -f`), which also holds for files in memory"
            }
            ErrorKind::OutOfMemory => {
                "raise the limit on address space (`ulimit -v`) or on data (`ulimit -d`), or use fewer jobs"
            }
            _ => "trapline needs Linux 5.11 or later, /proc, and leave to trace its own children",
        };
        Error::failed(format!("cannot {action}"))
            .cause(cause)
            .help(help)
    }
}
