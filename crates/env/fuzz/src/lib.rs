//! Fuzzes a recording: the search over its messages, and the findings that come of it.
//!
//! It decides what to run and what to keep. `env` runs mutants, `patch` makes them, and it knows
//! nothing of the kernel half. It is internal to trapline.

#![forbid(unsafe_code)]

mod choice;
mod executor;
mod figures;
mod finding;
mod fuzz;
mod fuzzer;
mod recheck;
mod replayer;
mod resume;
mod search;
mod sharing;
mod stage;
mod stored;
mod target;

use base::{Error, Result};
pub use choice::Choice;
pub use executor::EnvExecutor;
pub use figures::EnvFigures;
pub use finding::{CHANGES, CONDITIONS, PATCH, Recurrence, Repro, ReproStep, Reproducer, SHRUNK};
pub use fuzz::{FuzzOptions, fuzz};
pub use sharing::RecordingHalf;
pub use stored::Conditions;
