//! Fuzzes a Linux kernel in QEMU: guests, their coverage, and the search that feeds them.
//!
//! Programs run only inside a guest. This crate prints nothing and knows nothing of the command
//! line. It is internal to trapline.

mod bugs;
mod calls;
mod focus;
mod fuzz;
pub mod proof;
mod replay;
pub mod repro;
mod runner;
pub mod standalone;
mod stored;
mod syz_options;

use base::{Error, Result};
pub use calls::{Arch, Calls, Choice, Selection, impossible};
pub use focus::{Focus, FocusOptions};
pub use fuzz::{
    Ending, FuzzOptions, KernelHalf, ResourceTyping, SearchOptions, Strategy, Update, fuzz,
    mechanisms,
};
pub use replay::{Audit, Distilled, Progress, Replay};
pub use runner::Runner;
pub use stored::Setting;
pub use syz_options::{SyzOptions, Unfollowed};
