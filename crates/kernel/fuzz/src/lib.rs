//! Fuzzes a Linux kernel in QEMU: guests, their coverage, and the search that feeds them.
//!
//! Programs run only inside a guest. This crate prints nothing and knows nothing of the command
//! line. It is internal to trapline.

pub mod bisect;
mod bugs;
mod c_file;
mod calls;
pub mod check;
mod executor;
mod figures;
mod focus;
mod fuzz;
pub mod proof;
mod provenance;
pub mod repro;
mod runner;
pub mod standalone;
mod stored;
mod syz_options;
mod tracing;

use base::{Error, Result};
pub use c_file::CFile;
pub use calls::{Arch, Calls, Choice, Precedence, Selection, derive, impossible};
pub use executor::KernelExecutor;
pub use figures::KernelFigures;
pub use focus::{Explainer, Explanation, Nearest, Operands, Witness};
pub use focus::{Focus, FocusOptions, FocusReport, LineRange};
pub use fuzz::{
    FuzzOptions, KernelHalf, ResourceTyping, SearchOptions, Strategy, fuzz, learned_descriptions,
    mechanisms, simulate,
};
pub use provenance::{CONFIG_FILE, Provenance};
pub use runner::Runner;
pub use stored::{DerivedTexts, Setting};
pub use syz_options::{SyzOptions, Unfollowed};
pub use tracing::{Trace, Tracer, Visit};
