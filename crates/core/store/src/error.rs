//! What can go wrong, and whose fault it is.

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::{ErrorCode, ffi};

use crate::{FORMAT, Mode};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A problem with the campaign in one folder.
#[derive(Debug, thiserror::Error)]
#[error("{} {problem}", dir.display())]
pub struct Error {
    dir: PathBuf,
    problem: Problem,
}

impl Error {
    /// Whether the user named the wrong folder (exit 2), or the work failed (exit 1).
    pub fn is_bad_input(&self) -> bool {
        use Problem::*;
        match self.problem {
            NotACampaign(_) | AlreadyACampaign | Newer(_) | WrongMode { .. } | InUse => true,
            Forbidden(_) | NoSuchFinding(_) | SeveralFindings(_) => true,
            DiskFull | Unsettled | Damaged(_) | Unstorable(_) | Failed(_) => false,
        }
    }

    pub fn is_disk_full(&self) -> bool {
        matches!(self.problem, Problem::DiskFull)
    }
}

/// An [`Error`] that has yet to be given its folder.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error(
        "is not a campaign: {0}\n  help: name a campaign's folder; \
         `fuzz` starts one in a new or empty folder"
    )]
    NotACampaign(&'static str),
    #[error("already holds a campaign\n  help: name a new or empty folder")]
    AlreadyACampaign,
    #[error(
        "is a campaign of format {0}, and this trapline reads up to format {FORMAT}\n  \
         help: open it with a newer trapline; nothing was changed"
    )]
    Newer(i32),
    #[error(
        "is a campaign of `trapline {found}`, not of `trapline {wanted}`\n  \
         help: use `trapline {found}` on it, or name another folder"
    )]
    WrongMode { found: Mode, wanted: Mode },
    #[error(
        "is in use by another trapline\n  help: stop that run first, or name another folder; \
         `trapline status` works meanwhile"
    )]
    InUse,
    #[error("cannot be used: {0}\n  help: check the folder's permissions, or name another one")]
    Forbidden(String),
    #[error("has no finding {0:?}\n  help: `trapline findings` lists them")]
    NoSuchFinding(String),
    #[error("has several findings that start with {0:?}\n  help: give more of the id")]
    SeveralFindings(String),
    #[error(
        "cannot grow: the disk is full, or a quota or file size limit is reached\n  \
         help: free some space and run again; everything saved so far is intact"
    )]
    DiskFull,
    #[error(
        "has a damaged database: {0}\n  \
         help: run `trapline corpus check` on it to salvage what is readable"
    )]
    Damaged(String),
    #[error("has a log that another process is recovering\n  help: run again in a moment")]
    Unsettled,
    #[error("cannot store {0}\n  help: this is a bug in trapline; the campaign is intact")]
    Unstorable(String),
    #[error("could not be read or written: {0}\n  help: check the disk and run again")]
    Failed(String),
}

/// Runs `work` and names `dir` in its failure.
pub(crate) fn in_folder<T>(dir: &Path, work: impl FnOnce() -> Result<T, Problem>) -> Result<T> {
    work().map_err(|problem| Error {
        dir: dir.to_owned(),
        problem,
    })
}

fn is_out_of_space(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            _ if is_out_of_space(&error) => Self::DiskFull,
            PermissionDenied | ReadOnlyFilesystem => Self::Forbidden(error.to_string()),
            NotADirectory => Self::NotACampaign("part of its path is a file"),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        // SQLite calls only ENOSPC full. A quota or a size limit shows in errno alone.
        let cause = io::Error::last_os_error();
        let unsettled = matches!(
            error.sqlite_error().map(|error| error.extended_code),
            Some(ffi::SQLITE_READONLY_RECOVERY | ffi::SQLITE_READONLY_CANTINIT)
        );
        match error.sqlite_error_code() {
            _ if unsettled => Self::Unsettled,
            Some(DiskFull) => Self::DiskFull,
            Some(SystemIoFailure | CannotOpen) if is_out_of_space(&cause) => Self::DiskFull,
            Some(ReadOnly | PermissionDenied | CannotOpen) => Self::Forbidden(error.to_string()),
            // Our statements are fixed, so a generic error means that the schema is not ours.
            Some(DatabaseCorrupt | NotADatabase | Unknown) => Self::Damaged(error.to_string()),
            None if matches!(error, rusqlite::Error::SqlInputError { .. }) => {
                Self::Damaged("a table has the wrong columns".into())
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}
