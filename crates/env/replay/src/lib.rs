//! Records a program's system calls, replays them without its environment, and runs mutants.
//!
//! This is the host's side: it injects the runtime, stores what that sends, and feeds it back. It
//! knows nothing of the kernel half, nor of what else a campaign folder holds. It is internal to
//! trapline.

pub mod adapt;
mod command;
mod describe;
pub mod error;
pub mod execute;
pub mod fault;
mod mapped;
pub mod pcap;
pub mod probes;
mod proc;
pub mod record;
pub mod recording;
pub mod replay;
mod shared;
pub mod sources;
mod tracee;

pub use base::{Error, Result};
pub use error::{Unfaithful, Unfuzzable};
