//! What `run.sh` has to do: the files to put in place, the command, and the steps of `launch.c`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

/// A word of a command.
#[derive(Clone, PartialEq)]
pub enum Word {
    Plain(OsString),
    /// A file in `inputs`.
    Input(String),
    /// A recorded path, under the folder that stands for the root.
    Placed(String),
}

/// What the program finds at a path.
pub enum Place {
    Input(String),
    Empty,
    Folder,
    /// The real file.
    Link,
    /// Nothing, but a folder to make it in.
    Output,
}

#[derive(Default)]
pub struct Plan {
    pub program: PathBuf,
    /// All but the program's own name.
    pub arguments: Vec<OsString>,
    pub environment: Vec<OsString>,
    pub folder: String,
    /// By the recorded path from the root.
    pub places: BTreeMap<String, Place>,
    /// Those of them that an argument or a variable spells from the root.
    pub spelt: Vec<String>,
    /// The descriptors that are open on a file in `inputs` at the start.
    pub redirections: BTreeMap<u32, String>,
    /// The file in `inputs` that comes through a pipe, if that needs no launcher.
    pub piped: Option<String>,
    /// For `launch.c`.
    pub steps: Vec<[Word; 3]>,
    pub guards_heap: bool,
    pub inputs: usize,
    pub notes: BTreeSet<String>,
    pub warnings: BTreeSet<String>,
}

pub fn plain(text: impl ToString) -> Word {
    Word::Plain(text.to_string().into())
}

pub fn holds(text: &OsString, part: &str) -> bool {
    (text.as_bytes().windows(part.len())).any(|window| window == part.as_bytes())
}

impl Plan {
    pub fn needs_launcher(&self) -> bool {
        !self.steps.is_empty()
    }

    pub fn guard_heap(&mut self) {
        self.guards_heap = true;
        let note = "it was found with --heap-guard, so guard.c takes the place of malloc";
        self.notes.insert(note.into());
    }

    pub fn step(&mut self, verb: &str, who: Word, what: Word) {
        self.steps.push([plain(verb), who, what]);
    }

    pub fn has_step(&self, verb: &str) -> bool {
        self.steps.iter().any(|step| step[0] == plain(verb))
    }

    pub fn set_launch_value(&mut self, source: &str, mut bytes: Vec<u8>) {
        bytes.truncate(
            bytes
                .iter()
                .position(|byte| *byte == 0)
                .unwrap_or(usize::MAX),
        );
        let index = source
            .strip_prefix("arg:")
            .and_then(|it| it.parse::<usize>().ok());
        if let Some(argument) = index.and_then(|it| self.arguments.get_mut(it.checked_sub(1)?)) {
            *argument = OsString::from_vec(bytes);
        } else if let Some(name) = source.strip_prefix("env:") {
            let start = format!("{name}=").into_bytes();
            self.environment
                .retain(|it| !it.as_bytes().starts_with(&start));
            self.environment
                .push(OsString::from_vec([start, bytes].concat()));
        }
    }
}
