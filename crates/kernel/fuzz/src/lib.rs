//! Fuzzes a Linux kernel in QEMU: guests, their coverage, and the search that feeds them.
//!
//! Programs run only inside a guest. This crate prints nothing and knows nothing of the command
//! line. It is internal to trapline.

mod bugs;
mod calls;
mod error;
mod focus;
mod fuzz;
pub mod guest;
mod replay;
pub mod repro;
mod runner;
pub mod standalone;
mod stored;

pub use calls::{Arch, Calls, Choice, Selection, impossible};
pub use error::{Error, Result};
pub use focus::{Focus, FocusOptions};
pub use fuzz::{
    FuzzOptions, KernelHalf, Mechanism, ResourceTyping, SearchOptions, Strategy, Update, fuzz,
};
pub use replay::{Audit, Distilled, Progress, Replay};
pub use runner::Runner;
pub use stored::Setting;
