//! Fuzzes a recording: the search over its messages, and the findings that come of it.
//!
//! It decides what to run and what to keep. `env` runs mutants, `patch` makes them, and it knows
//! nothing of the kernel half. It is internal to trapline.

#![forbid(unsafe_code)]

mod check;
mod choice;
mod corpus;
mod executor;
mod export;
mod figures;
mod finding;
mod fuzz;
mod fuzzer;
mod numbering;
mod recheck;
mod renewal;
mod replayer;
mod resume;
mod search;
mod seeds;
mod sharing;
mod stage;
mod stored;
mod surveyed;
mod target;

use base::{Error, Result};
pub use check::{Checked, CheckedFinding, Outcome, check};
pub use choice::Choice;
pub use corpus::{catch_up, covered_recording};
pub use executor::EnvExecutor;
pub use export::{Exported, export};
pub use figures::EnvFigures;
pub use finding::{
    CHANGES, CONDITIONS, PATCH, Recurrence, Repro, ReproStep, Reproducer, SHRUNK, excerpts, misfits,
};
pub use fuzz::{FuzzOptions, fuzz};
pub use renewal::{Renewed, renew};
pub use seeds::{export_seeds, import_seeds};
pub use sharing::RecordingHalf;
pub use stored::Conditions;
