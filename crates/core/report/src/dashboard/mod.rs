//! A campaign's pages, over HTTP. Each request reads what the campaign has saved.

mod access;
mod cached;
mod cell;
mod chart;
mod corpus_index;
mod dump;
mod figures;
mod header;
mod metrics;
mod page;
mod pages;
mod query;
mod routes;
mod server;
mod site;
mod slow;
mod table;
mod wanted;

use std::collections::BTreeMap;
use std::ops::Range;

use store::search::Figures;
use store::{Finding, Reader, Run};

pub use self::access::Access;
pub use self::server::{Listener, Server};
use crate::coverage::Coverage;

/// Its text is shown on the page that failed.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// What only the campaign's own half of trapline knows.
pub trait Target: Send + Sync {
    fn coverage(&self, reader: &Reader) -> Result<Coverage, Failure>;

    /// The same by function and compiled file, if that is quicker.
    fn outline(&self, reader: &Reader) -> Result<Coverage, Failure> {
        self.coverage(reader)
    }

    fn reproduction(&self, finding: &Finding) -> Reproduction;

    /// For a recording: the parts of its messages that the finding changes.
    fn changes(&self, finding: &Finding) -> Result<Vec<Change>, Failure>;

    fn figures(&self, run: &Run) -> HalfFigures;

    /// The report on the code that the run aimed at, if it had such a focus.
    fn focus(&self, figures: &Figures) -> Option<String>;

    /// Asked until it has been given once.
    fn recording(&self) -> Result<Recording, Failure>;

    /// As many of these bytes of a message as the recording holds.
    fn message(&self, process: u32, number: u64, part: Range<usize>) -> Result<Vec<u8>, Failure>;
}

/// How far the work on a finding's reproducer has got.
#[derive(Default)]
pub struct Reproduction {
    pub stage: &'static str,
    /// The reproducer will not change, and its count is of all its tries.
    pub is_counted: bool,
    pub is_done: bool,
    /// The reproducers in the finding's folder, the best first.
    pub files: Vec<&'static str>,
}

/// Bytes of a message or a file as a finding has them.
pub struct Change {
    pub source: String,
    pub process: u32,
    pub message: u64,
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// Among `bytes`: those that differ from the recording, or follow removed ones.
    pub marks: Vec<Range<usize>>,
}

/// What the pages show of [`Run::own`].
#[derive(Default)]
pub struct HalfFigures {
    /// Names and texts that sum the run up.
    pub facts: Vec<(&'static str, String)>,
    /// For `/metrics`: each counter's name, meaning and value.
    pub counters: Vec<(&'static str, &'static str, u64)>,
    /// For a kernel: the calls that are held back.
    pub held_back: Vec<Held>,
    /// For a recording: mutants by how they ended, and by the unemulated call that ended them.
    pub endings: BTreeMap<String, u64>,
    pub unemulated: BTreeMap<String, u64>,
    /// For a recording: each mutator's name, uses and wins.
    pub mutators: Vec<(String, u64, u64)>,
}

pub struct Held {
    pub call: String,
    /// One in so many of its programs still runs.
    pub one_in: u64,
    pub cause: String,
    pub crashes: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Recording {
    pub processes: Vec<Process>,
    pub sources: Vec<Source>,
    /// In order of time, and at most [`Self::MOST_MESSAGES`].
    pub messages: Vec<Message>,
    pub warnings: Vec<String>,
}

impl Recording {
    pub const MOST_MESSAGES: usize = 1_000_000;

    fn is_library(&self, source: usize) -> bool {
        self.sources.get(source).is_some_and(|it| it.is_library)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub number: u32,
    pub parent: Option<u32>,
    pub command: String,
    pub calls: u64,
    pub ending: String,
}

#[derive(Clone, Debug, Default)]
pub struct Source {
    pub name: String,
    pub kind: &'static str,
    /// Its messages are listed only when it is asked for.
    pub is_library: bool,
    /// Messages, and their bytes.
    pub input: [u64; 2],
    pub output: [u64; 2],
}

#[derive(Clone, Debug, Default)]
pub struct Message {
    pub process: u32,
    pub number: u64,
    /// An index into [`Recording::sources`].
    pub source: usize,
    pub is_input: bool,
    pub call: String,
    pub length: u64,
    /// Its first [`Self::START_BYTES`] bytes.
    pub start: Vec<u8>,
}

impl Message {
    pub const START_BYTES: usize = 40;
}
