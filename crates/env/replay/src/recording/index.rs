//! The index: a line with the format, a line with a checksum, and JSON.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use base::Kind;
use serde::{Deserialize, Serialize};

use super::{Build, FORMAT, Recording};
use crate::adapt::Adaptation;
use crate::sources::Surroundings;
use crate::{Error, Result, error};

const MAGIC: &str = "trapline recording ";
const MAX_INDEX_BYTES: u64 = 256 << 20;

/// The index is missing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unfinished(String);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Index {
    pub processes: Vec<Process>,
    pub warnings: Vec<String>,
    #[serde(default)]
    pub surroundings: Surroundings,
    #[serde(default)]
    pub build: Option<Build>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adaptation: Option<Adaptation>,
}

impl Recording {
    pub(crate) fn surroundings(&self) -> &Surroundings {
        &self.index.surroundings
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    /// Counted from one. A fork that failed leaves a gap.
    pub number: u32,
    pub pid: u32,
    /// The parent's number.
    pub parent: Option<u32>,
    /// The arguments of the last program that it ran.
    pub command: Vec<String>,
    /// How many programs it executed. A forked process starts in its parent's, which is not counted.
    pub images: u32,
    pub ending: Ending,
    pub calls: u64,
    /// Bytes that it wrote to the standard output and error that trapline was given.
    pub printed: u64,
    pub(crate) seal: Seal,
}

impl Process {
    /// The working folder at its start. It is empty for all but the first, whose alone is stored.
    pub(crate) fn first_folder<'a>(&self, surroundings: &'a Surroundings) -> &'a Path {
        Path::new(self.parent.map_or(&*surroundings.folder, |_| ""))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exited(u8),
    Killed(u8),
    /// It went on as a program that could not be recorded.
    Lost,
}

impl Ending {
    /// As a shell reports it.
    pub fn status(self) -> u8 {
        match self {
            Self::Exited(status) => status,
            Self::Killed(signal) => signal.saturating_add(128),
            Self::Lost => 1,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Exited(status) => write!(out, "exited with status {status}"),
            Self::Killed(signal) => write!(
                out,
                "was killed by {}",
                crate::describe::signal(signal.into())
            ),
            Self::Lost => write!(out, "went on unrecorded"),
        }
    }
}

/// A stream file's length and hash.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Seal {
    pub bytes: u64,
    pub blake3: String,
}

impl Seal {
    pub fn verify(&self, path: &Path) -> Result<()> {
        let file = open_regular(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => error::damaged(path, "it is missing"),
            ErrorKind::InvalidData => error::damaged(path, error),
            _ => error::file(path)(error),
        })?;
        let length = file.metadata().map_err(error::file(path))?.len();
        if length != self.bytes {
            let how = if length < self.bytes {
                "truncated"
            } else {
                "too long"
            };
            return Err(error::damaged(
                path,
                format!("it is {how}, with {length} bytes for {}", self.bytes),
            ));
        }
        let mut hasher = blake3::Hasher::new();
        hasher.update_reader(file).map_err(error::file(path))?;
        match hasher.finalize().to_hex().as_str() == self.blake3 {
            true => Ok(()),
            false => Err(error::damaged(path, "its checksum is wrong")),
        }
    }
}

/// Opens a file without waiting on a pipe that has taken its place.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)?;
    match file.metadata()?.is_file() {
        true => Ok(file),
        false => Err(io::Error::new(
            ErrorKind::InvalidData,
            "it is not a regular file",
        )),
    }
}

impl Index {
    pub fn to_text(&self) -> io::Result<String> {
        let json = serde_json::to_string_pretty(self)? + "\n";
        Ok(format!(
            "{MAGIC}{FORMAT}\n{}\n{json}",
            blake3::hash(json.as_bytes())
        ))
    }

    pub fn read(dir: &Path, path: &Path) -> Result<Self> {
        let damaged = |reason: &str| error::damaged(path, reason);
        let mut text = String::new();
        let read = open_regular(path)
            .and_then(|file| file.take(MAX_INDEX_BYTES).read_to_string(&mut text));
        read.map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
let message = format!("the recording in {} is not finished", dir.display());
Error::of(Kind::BadInput, Unfinished(message)).help("wait for `trapline env record` to end; if it was killed, record again in a new folder") }
            ErrorKind::InvalidData => damaged("it is not a recording's index"),
            _ => error::file(path)(error),
        })?;
        let mut parts = text.splitn(3, '\n');
        match parts
            .next()
            .and_then(|line| line.strip_prefix(MAGIC)?.parse().ok())
        {
            Some(FORMAT) => {}
            Some(format) if format > FORMAT => {
                let path = path.display();
                let message =
                    format!("{path} has format {format}, which is newer than this trapline reads");
                return Err(Error::bad_input(message).help("update trapline"));
            }
            _ => return Err(damaged("it is not a recording's index")),
        }
        let (hash, json) = parts
            .next()
            .zip(parts.next())
            .ok_or_else(|| damaged("it is truncated"))?;
        if blake3::hash(json.as_bytes()).to_hex().as_str() != hash {
            return Err(damaged("it is truncated, or its checksum is wrong"));
        }
        let index: Self =
            serde_json::from_str(json).map_err(|error| error::damaged(path, error))?;
        let processes = &index.processes;
        let sound = processes.first().is_some_and(|first| first.number == 1)
            && processes.is_sorted_by(|a, b| a.number < b.number)
            && processes
                .iter()
                .all(|process| process.parent < Some(process.number));
        sound
            .then_some(index)
            .ok_or_else(|| damaged("its processes are out of order"))
    }
}
