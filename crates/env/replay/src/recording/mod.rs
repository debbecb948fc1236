//! A recording on disk: an index, and a stream of events for each process.

mod build;
mod earlier;
mod event;
mod index;
mod invocation;
mod process_writer;
mod repeats;
mod status;
mod stream;
mod writer;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub(crate) use build::{Build, destination, is_elf};
pub use env_protocol::{Head, Kind, Role, flag};
pub use event::{Event, Piece};
pub(crate) use event::{Library, Parser};
pub use index::{Ending, Process};
pub(crate) use index::{Index, Seal, open_regular};
pub use invocation::Invocation;
pub(crate) use process_writer::ProcessWriter;
pub(crate) use status::Status;
pub use stream::Events;
pub(crate) use stream::Growth;
pub(crate) use writer::{Folder, StreamWriter, create_new_private};

use crate::adapt::Adaptation;
pub use crate::describe::event as describe;
use crate::{Error, Result, error};

/// The format that this release writes, and the newest that it reads.
const FORMAT: u32 = 1;
const FOLDER: &str = "recording";
const INDEX: &str = "index";

pub struct Recording {
    folder: PathBuf,
    index: Index,
    /// By process, the events that [show code](Event::shows_code), once a walk has met them all.
    pub(crate) code: OnceLock<HashMap<u32, Vec<Event>>>,
}

impl Recording {
    /// Opens the recording in a campaign folder, and verifies all of its files.
    pub fn open(dir: &Path) -> Result<Self> {
        if !Self::exists(dir) {
            return Err(error::no_recording(dir));
        }
        Self::open_folder(dir, dir.join(FOLDER))
    }

    pub(crate) fn open_folder(dir: &Path, folder: PathBuf) -> Result<Self> {
        let index = Index::read(dir, &folder.join(INDEX))?;
        for process in &index.processes {
            process.seal.verify(&stream_path(&folder, process.number))?;
        }
        Ok(Self::new(folder, index))
    }

    fn new(folder: PathBuf, index: Index) -> Self {
        stream::keep_freed_memory();
        Self {
            folder,
            index,
            code: OnceLock::new(),
        }
    }

    /// Those of a process's events that start an image or map code.
    pub(crate) fn code_of(&self, process: u32) -> Result<Vec<Event>> {
        match self.code.get() {
            Some(known) => Ok(known.get(&process).cloned().unwrap_or_default()),
            None => (self.events(process)?)
                .filter(|event| event.as_ref().map_or(true, Event::shows_code))
                .collect(),
        }
    }

    /// Every file of the recording in `dir` that is cut short, changed or missing, with the reason.
    pub fn damage(dir: &Path) -> Result<Vec<(PathBuf, String)>> {
        let folder = dir.join(FOLDER);
        if !Self::exists(dir) {
            return Ok(vec![(folder, "it is missing".into())]);
        }
        let errors = match Index::read(dir, &folder.join(INDEX)) {
            Err(error) => vec![error],
            Ok(index) => (index.processes.iter())
                .filter_map(|it| it.seal.verify(&stream_path(&folder, it.number)).err())
                .collect(),
        };
        let as_damage = |error: Error| match error.cause_as() {
            Some(error::Damaged { path, reason }) => Ok((path.clone(), reason.clone())),
            None if error.is::<index::Unfinished>() => {
                let reason = "it is missing, or the recording was never finished";
                Ok((folder.join(INDEX), reason.into()))
            }
            None => Err(error),
        };
        errors.into_iter().map(as_damage).collect()
    }

    /// Whether a campaign folder holds a recording, sound or not.
    pub fn exists(dir: &Path) -> bool {
        !dir.as_os_str().is_empty() && dir.join(FOLDER).is_dir()
    }

    /// Copies the recording into another campaign folder, for its owner alone to read.
    pub fn copy_to(&self, dir: &Path) -> Result<()> {
        Folder::create(dir)?;
        let streams = self
            .processes()
            .iter()
            .map(|it| stream_path(Path::new(""), it.number));
        // The index comes last, since it makes the copy whole.
        for name in streams.chain([INDEX.into()]) {
            let copy = dir.join(FOLDER).join(&name);
            let original = self.folder.join(name);
            let mut original = open_regular(&original).map_err(error::file(original))?;
            create_new_private(&copy)
                .and_then(|mut file| std::io::copy(&mut original, &mut file))
                .map_err(error::file(copy))?;
        }
        Ok(())
    }

    /// In order of number, so that a parent comes before its children. There is at least one.
    pub fn processes(&self) -> &[Process] {
        &self.index.processes
    }

    pub fn process(&self, number: u32) -> Result<&Process> {
        let found = self
            .processes()
            .binary_search_by_key(&number, |process| process.number);
        found.map(|at| &self.processes()[at]).map_err(|_| {
            Error::bad_input(format!("the recording has no process {number}"))
                .help("`trapline env show DIR` lists its processes")
        })
    }

    /// The same for all copies. It covers the program's random bytes and clock readings, so only
    /// someone who has the recording can know it.
    pub fn fingerprint(&self) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new();
        for process in self.processes() {
            hasher.update(process.seal.blake3.as_bytes());
        }
        hasher.finalize().into()
    }

    /// The working folder in which the first process began. It is empty if that is unknown.
    pub fn first_folder(&self) -> &Path {
        self.processes()[0].first_folder(self.surroundings())
    }

    /// What could not be captured.
    pub fn warnings(&self) -> &[String] {
        &self.index.warnings
    }

    /// How it was made from another, if it is one that [`crate::adapt`] has made.
    pub fn adaptation(&self) -> Option<&Adaptation> {
        self.index.adaptation.as_ref()
    }

    /// Adds a process to one that is [unfinished](Folder::unfinished).
    pub(crate) fn add(&mut self, process: Process) {
        self.index.processes.push(process);
    }

    /// Streams a process's events. A forked process's first is the fork, with [`flag::CHILD`].
    pub fn events(&self, process: u32) -> Result<Events> {
        self.process(process)?;
        Events::open(stream_path(&self.folder, process), None)
    }
}

fn stream_path(folder: &Path, process: u32) -> PathBuf {
    folder.join(format!("process-{process}.zst"))
}
