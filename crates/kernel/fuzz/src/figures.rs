//! The figures that only a run on a kernel has.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use store::Run;

/// Fields of `run` in the status, which may come and go.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KernelFigures {
    pub kernel: String,
    pub accelerator: String,
    /// The kinds of bug that the kernel was not built to report. `None` if that is not known.
    pub cannot_show: Option<Vec<String>>,
    pub calls_succeeded: u64,
    pub calls_blocked: u64,
    pub guest_restarts: u64,
    /// Guests that stopped with no report, by diagnosis.
    pub guests_lost: BTreeMap<String, u64>,
    /// Reports that the user asked to ignore, by title.
    pub ignored: BTreeMap<String, u64>,
    pub held_back: Vec<HeldBack>,
    pub programs_held_back: u64,
    /// For how long one more guest has been reproducing findings.
    pub repro_seconds: f64,
}

/// A call that is made less often, because it stops guests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeldBack {
    pub call: String,
    /// It is held back only in programs that also make these calls.
    pub beside: Vec<String>,
    /// A finding's title, or how the guests were lost.
    pub cause: String,
    pub crashes: u64,
    /// One in so many of those programs still runs.
    pub one_in: u64,
}

impl KernelFigures {
    /// All are empty for a run that was not on a kernel.
    pub fn of(run: &Run) -> Self {
        Self::deserialize(&run.own).unwrap_or_default()
    }

    pub fn add_to(&self, run: &mut Run) {
        if let Value::Object(fields) = serde_json::json!(self) {
            run.own.extend(fields);
        }
    }
}
