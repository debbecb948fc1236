//! A campaign's pages, over HTTP. Each request reads what the campaign has saved.

mod access;
mod cached;
mod chart;
mod figures;
mod metrics;
mod page;
mod pages;
mod query;
mod routes;
mod server;
mod site;

use std::collections::BTreeMap;

use store::search::Figures;
use store::{Reader, Run};

pub use self::access::Access;
pub use self::server::{Listener, Server};
use crate::coverage::Coverage;

/// Its text is shown on the page that failed.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// What only the campaign's own half of trapline knows.
pub trait Target: Send + Sync {
    fn coverage(&self, reader: &Reader) -> Result<Coverage, Failure>;

    fn figures(&self, run: &Run) -> HalfFigures;

    /// The report on the code that the run aimed at, if it had such a focus.
    fn focus(&self, figures: &Figures) -> Option<String>;

    /// Asked until it has been given once.
    fn recording(&self) -> Result<Recording, Failure>;

    /// Up to `limit` bytes of a message.
    fn message(&self, process: u32, number: u64, limit: usize) -> Result<Vec<u8>, Failure>;
}

/// What the pages show of [`Run::own`].
#[derive(Default)]
pub struct HalfFigures {
    /// Names and texts that sum the run up.
    pub facts: Vec<(&'static str, String)>,
    /// For `/metrics`: each counter's name, meaning and value.
    pub counters: Vec<(&'static str, &'static str, u64)>,
    /// For a recording: mutants by how they ended, and by the unemulated call that ended them.
    pub endings: BTreeMap<String, u64>,
    pub unemulated: BTreeMap<String, u64>,
    /// For a recording: each mutator's name, uses and wins.
    pub mutators: Vec<(String, u64, u64)>,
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
