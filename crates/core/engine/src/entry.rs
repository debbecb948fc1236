//! A corpus entry, as it is saved and restored.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Evidence;

/// Names an entry for good, even when its input is replaced.
pub type EntryId = u64;

/// An element that one entry answers for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub element: u64,
    pub evidence: Evidence,
}

impl Claim {
    pub fn new(element: u64, hits: u32, runs: u32) -> Self {
        let evidence = Evidence { hits, runs };
        Self { element, evidence }
    }
}

/// Whether an entry is in use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Active,
    /// Stored for another build. It can be picked, and claims nothing yet.
    Retriage {
        /// Higher goes first: for example, the number of its old claims.
        value: u32,
    },
    /// Not picked, claims nothing, and is tried again from time to time.
    Dormant(Reason),
}

/// Why an entry is dormant. `From<&str>` reads what `Display` writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    SignalLost,
    CallsNotRun,
    CallsFail,
    KillsGuest,
    /// A reason of the caller's.
    Other(String),
}

impl Reason {
    fn text(&self) -> &str {
        match self {
            Self::SignalLost => "its signal no longer comes back",
            Self::CallsNotRun => "the calls that gave its signal no longer execute",
            Self::CallsFail => "the calls that gave its signal now fail",
            Self::KillsGuest => "it keeps killing the guest",
            Self::Other(text) => text,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.text())
    }
}

impl From<&str> for Reason {
    fn from(text: &str) -> Self {
        [
            Self::SignalLost,
            Self::CallsNotRun,
            Self::CallsFail,
            Self::KillsGuest,
        ]
        .into_iter()
        .find(|reason| reason.text() == text)
        .unwrap_or_else(|| Self::Other(text.to_owned()))
    }
}

/// An input of the corpus and all that is known about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry<I> {
    pub id: EntryId,
    pub input: I,
    pub state: State,
    /// Sorted by element, and empty unless the entry is active. Old claims may
    /// be passed when restoring for retriage: their elements are ignored, and
    /// weak evidence earns the entry more runs.
    pub claims: Vec<Claim>,
    /// For each part, whether it succeeded in most runs.
    pub succeeded: Vec<bool>,
    /// For each part, whether it earned a claim.
    pub earned: Vec<bool>,
    /// Minimising is over for good, whether or not it changed the input.
    pub minimised: bool,
    /// Rechecked in a boot that began after its claims were made.
    pub confirmed: bool,
    /// The usual duration of a run.
    pub cost: Duration,
    /// Times picked for mutation.
    pub picks: u64,
    /// Mutants of it that were admitted.
    pub children: u32,
}

impl<I> Entry<I> {
    /// An entry about which nothing is known yet.
    pub fn new(id: EntryId, input: I, state: State) -> Self {
        Self {
            id,
            input,
            state,
            claims: Vec::new(),
            succeeded: Vec::new(),
            earned: Vec::new(),
            minimised: false,
            confirmed: false,
            cost: Duration::ZERO,
            picks: 0,
            children: 0,
        }
    }

    /// Hits over runs, across all its claims. `None` without evidence.
    pub fn reliability(&self) -> Option<f64> {
        let evidence = || self.claims.iter().map(|claim| claim.evidence);
        let hits: f64 = evidence().map(|e| f64::from(e.hits)).sum();
        let runs: f64 = evidence().map(|e| f64::from(e.runs)).sum();
        (runs > 0.0).then(|| hits / runs)
    }
}
