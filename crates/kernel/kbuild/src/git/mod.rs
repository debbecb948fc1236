//! Git trees as sources, through the `git` program.
//!
//! Commands in the user's repository only read. Whatever has to be written goes to a repository
//! of our own in the cache, which borrows the user's objects.

mod change;
mod mail;
mod repository;
mod store;

use std::env;
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use self::change::{Change, ChangeOptions, ChangedFile};
pub use self::repository::{Repository, Revision};
pub(crate) use self::store::Store;
use crate::error::Error;

/// These hold the user's settings. Git's other variables point at a repository, as in a hook.
const KEPT_VARIABLES: [&str; 2] = ["GIT_CONFIG", "GIT_EXEC_PATH"];

/// Lists the files that are neither tracked nor ignored. Debian's source ignores all that is at its
/// top, and so every file below that too.
const LIST_UNTRACKED: [&str; 8] = [
    "ls-files",
    "-z",
    "--others",
    "--exclude-standard",
    "--exclude=!/[a-zA-Z]*/",
    "--exclude=!/Makefile",
    "--exclude=!/Kbuild",
    "--exclude=!/Kconfig",
];

struct Git(Command);

impl Git {
    fn new(folder: &Path) -> Self {
        let mut git = Command::new("git");
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("GIT_") && !KEPT_VARIABLES.iter().any(|it| text.starts_with(it)) {
                git.env_remove(&name);
            }
        }
        // Otherwise `status` refreshes the index, and a partial clone fetches what it lacks.
        git.env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("LC_ALL", "C");
        git.current_dir(folder).args(["-c", "core.fsmonitor=false"]);
        Self(git)
    }

    fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    /// Its output without the last newline.
    fn text(self) -> Result<String, Error> {
        let bytes = self.feed(&[])?;
        Ok(String::from_utf8_lossy(&bytes).trim_end().to_owned())
    }

    /// Returns its output. If it fails, the error's cause is a [`Complaint`].
    fn feed(mut self, input: &[u8]) -> Result<Vec<u8>, Error> {
        let piped = Stdio::piped;
        let child = self.0.stdin(piped()).stdout(piped()).stderr(piped());
        let output = child.spawn().and_then(|mut child| {
            let stdin = child.stdin.take();
            std::thread::scope(|scope| {
                // If git stops reading, its status tells why.
                scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
                child.wait_with_output()
            })
        });
        let output = output.map_err(|error| {
            Error::failed(format!("cannot run git: {error}"))
                .help("on Debian, run: sudo apt-get install git")
        })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let lines = said.lines().take(Complaint::MOST_LINES).map(|line| {
            line.trim_start_matches("fatal: ")
                .trim_start_matches("error: ")
        });
        let text = match Vec::from_iter(lines).join("\n    ") {
            text if text.is_empty() => output.status.to_string(),
            text => text,
        };
        Err(Error::failed("git failed").cause(Complaint(text)))
    }
}

/// What git said when it failed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Complaint(String);

impl Complaint {
    const MOST_LINES: usize = 8;
}

/// `None` where git ran and said no.
fn answer<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is::<Complaint>() => Ok(None),
        other => other.map(Some),
    }
}

/// The records of an output under `-z`.
fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&it| it == 0).filter(|it| !it.is_empty())
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
