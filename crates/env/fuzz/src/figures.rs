//! The figures that only a run on a recording has.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use store::Run;

const FIELD: &str = "env";

/// `run.env` in the status, where fields may come and go.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EnvFigures {
    pub command: String,
    pub snapshot: String,
    pub feedback: String,
    /// Passes over the recording that were finished.
    pub passes: u64,
    /// The messages that mutants branch off at, and how many of them the run has got to.
    pub messages: u64,
    pub messages_reached: u64,
    /// Patches that are kept for their output.
    pub output_patches: u64,
    /// The longest timeout that any message has.
    pub timeout_seconds: f64,
    /// Mutants, by how they ended.
    pub endings: BTreeMap<String, u64>,
    /// Mutants that ended on a call that is not emulated, by its name.
    pub unemulated: BTreeMap<String, u64>,
    /// Crashes and timeouts that did not come back in a fresh process.
    pub unconfirmed: u64,
    /// Unproven faults, by the path about which their mutant was told something false.
    pub wrong_guesses: BTreeMap<String, u64>,
    pub mutators: BTreeMap<String, Mutations>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mutations {
    pub uses: u64,
    pub wins: u64,
}

impl EnvFigures {
    /// `None` for a run that was not on a recording.
    pub fn of(run: &Run) -> Option<Self> {
        Self::deserialize(run.own.get(FIELD)?).ok()
    }

    pub fn add_to(&self, run: &mut Run) {
        run.own.insert(FIELD.into(), serde_json::json!(self));
    }
}
