//! Fuzzes a recording: the search over its messages, and the findings that come of it.
//!
//! It decides what to run and what to keep. `env` runs mutants, `patch` makes them, and it knows
//! nothing of the kernel half. It is internal to trapline.

#![forbid(unsafe_code)]

mod choice;
mod entries;
mod finding;
mod fuzz;
mod recheck;
mod recorder;
mod replayer;
mod rerun;
mod resume;
mod search;
mod sharing;
mod stage;
mod stored;
mod target;

use base::{Error, Result};
pub use choice::Choice;
pub use finding::{CHANGES, CONDITIONS, PATCH, Recurrence, Repro, ReproStep, Reproducer, SHRUNK};
pub use fuzz::{FuzzOptions, Update, Verdict, fuzz};
pub use rerun::{Audit, Distilled, Rerun};
pub use sharing::RecordingHalf;
pub use stored::Conditions;
