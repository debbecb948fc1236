//! Why descriptions could not be loaded or checked.

use std::io;
use std::path::{Path, PathBuf};

use base::text::safe_line;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Language(#[from] syzlang::Errors),
    #[error(transparent)]
    File(#[from] base::Error),
    #[error("cannot read {}: {cause}\n  help: name a description file, or a folder of them", shown(.path))]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}\n  help: check that the folder is writable and has room", shown(.path))]
    Write { path: PathBuf, cause: io::Error },
    #[error("{} {problem}\n  help: {help}", shown(.path))]
    Refused {
        path: PathBuf,
        problem: String,
        help: &'static str,
    },
    #[error("--no-builtin-descriptions leaves no calls\n  help: name your own with --descriptions")]
    NothingDescribed,
    #[error("cannot run gcc: {0}\n  help: install gcc, which reads the kernel's headers")]
    NoCompiler(io::Error),
    #[error(
        "the headers that {} includes do not compile:\n{output}\n  help: check its `include` \
         lines and their order, or add a folder with --include",
        shown(.path)
    )]
    Headers { path: PathBuf, output: String },
}

impl Error {
    /// Whether a file that the user gave is at fault, rather than the work.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Write { .. } | Self::NoCompiler(_))
    }

    pub(crate) fn refused(path: &Path, problem: impl Into<String>, help: &'static str) -> Self {
        Self::Refused {
            path: path.into(),
            problem: problem.into(),
            help,
        }
    }
}

pub(crate) fn shown(path: &Path) -> String {
    safe_line(&path.to_string_lossy())
}
