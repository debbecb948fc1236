//! The run loop of a campaign: saving, status, sharing, stored findings and the verdict. Also the
//! audit and the distilling of a stored corpus.
//!
//! It knows neither half and prints nothing. For a run, a half gives the [`Supervisor`] its jobs and
//! a [`Fuzzer`]; for [`audit`] and [`distill`], an [`Executor`]. It is internal to trapline.

#![forbid(unsafe_code)]

mod audit;
mod checkpoint;
mod distill;
mod entries;
mod executor;
mod fuzzer;
mod options;
mod supervisor;

pub use audit::{Audit, audit};
pub use checkpoint::{Checkpoint, Due, EngineMemory};
pub use distill::{Distilled, distill};
pub use entries::{Storable, restored};
pub use executor::{Executor, Progress, Signal, Stored};
pub use fuzzer::{Fuzzer, Rechecked};
pub use options::{Options, Update, Verdict};
pub use supervisor::{Job, Supervisor};
