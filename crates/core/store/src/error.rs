//! What can go wrong, and whose fault it is.

use std::io;
use std::path::{Path, PathBuf};

use base::Kind;
pub(crate) use base::{Error, Result};
use rusqlite::{ErrorCode, ffi};

use crate::{FORMAT, Mode};

/// The cause of each error that this crate gives.
#[derive(Debug, thiserror::Error)]
#[error("{} {problem}", dir.display())]
pub struct Failure {
    dir: PathBuf,
    problem: Problem,
}

/// A [`Failure`] that has yet to be given its folder.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("is not a campaign: {0}")]
    NotACampaign(&'static str),
    #[error("already holds a campaign")]
    AlreadyACampaign,
    #[error("is a campaign of format {0}, and this trapline reads up to format {FORMAT}")]
    Newer(i32),
    #[error("is a campaign of `trapline {found}`, not of `trapline {wanted}`")]
    WrongMode { found: Mode, wanted: Mode },
    #[error("is in use by another trapline")]
    InUse,
    #[error("cannot be used: {0}")]
    Forbidden(String),
    #[error("has no finding {0:?}")]
    NoSuchFinding(String),
    #[error("has several findings that start with {0:?}")]
    SeveralFindings(String),
    #[error("cannot grow: the disk is full, or a quota or file size limit is reached")]
    DiskFull,
    #[error("has a damaged database: {0}")]
    Damaged(String),
    #[error("has a log that another process is recovering")]
    Unsettled,
    #[error("cannot store {0}")]
    Unstorable(String),
    #[error("could not be read or written: {0}")]
    Failed(String),
}

impl Problem {
    fn help(&self) -> &'static str {
        match self {
            Self::NotACampaign(_) => {
                "name a campaign's folder; \
         `fuzz` starts one in a new or empty folder"
            }
            Self::AlreadyACampaign => "name a new or empty folder",
            Self::Newer(_) => "open it with a newer trapline; nothing was changed",
            Self::WrongMode { .. } => "use that command on it, or name another folder",
            Self::InUse => {
                "stop that run first, or name another folder; \
         `trapline status` works meanwhile"
            }
            Self::Forbidden(_) => "check the folder's permissions, or name another one",
            Self::NoSuchFinding(_) => "`trapline findings` lists them",
            Self::SeveralFindings(_) => "give more of the id",
            Self::DiskFull => "free some space and run again; everything saved so far is intact",
            Self::Damaged(_) => "run `trapline corpus check` on it to salvage what is readable",
            Self::Unsettled => "run again in a moment",
            Self::Unstorable(_) => "this is a bug in trapline; the campaign is intact",
            Self::Failed(_) => "check the disk and run again",
        }
    }

    fn kind(&self) -> Kind {
        use Problem::*;
        match self {
            DiskFull | Unsettled | Damaged(_) | Unstorable(_) | Failed(_) => Kind::Failed,
            _ => Kind::BadInput,
        }
    }
}

/// Runs `work` and names `dir` in its failure.
pub(crate) fn in_folder<T>(dir: &Path, work: impl FnOnce() -> Result<T, Problem>) -> Result<T> {
    work().map_err(|problem| {
        let (kind, help, dir) = (problem.kind(), problem.help(), dir.to_owned());
        Error::of(kind, Failure { dir, problem }).help(help)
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
