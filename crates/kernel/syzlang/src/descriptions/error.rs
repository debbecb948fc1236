//! Why descriptions could not be loaded or checked.

use std::io;
use std::path::Path;

use base::text::safe_line;
use base::{Error, Kind};

/// What the C compiler said of a description's headers. Callers can do without them for i386.
#[derive(Debug, thiserror::Error)]
#[error("the headers that {description} includes do not compile:\n{output}")]
pub(super) struct BrokenHeaders {
    pub description: String,
    pub output: String,
}

impl From<BrokenHeaders> for Error {
    fn from(cause: BrokenHeaders) -> Self {
        Self::of(Kind::BadInput, cause)
            .help("check its `include` lines and their order, or add a folder with --include")
    }
}

pub(super) fn refused(path: &Path, problem: &str, help: &str) -> Error {
    Error::bad_input(format!("{} {problem}", shown(path))).help(help)
}

pub(super) fn unreadable(path: &Path, cause: io::Error) -> Error {
    let error = Error::bad_input(format!("cannot read {}", shown(path))).cause(cause);
    error.help("name a description file, or a folder of them")
}

pub(super) fn unwritable(path: &Path, cause: io::Error) -> Error {
    let error = Error::failed(format!("cannot write {}", shown(path))).cause(cause);
    error.help("check that the folder is writable and has room")
}

pub(super) fn shown(path: &Path) -> String {
    safe_line(&path.to_string_lossy())
}
