//! Records a program's system calls, and replays them without its environment.
//!
//! This is the host's side: it injects the runtime, stores what that sends, and feeds it back. It
//! knows nothing of the kernel half, nor of what else a campaign folder holds. It is internal to
//! trapline.

mod command;
mod describe;
mod error;
mod marks;
pub mod pcap;
pub mod record;
pub mod recording;
pub mod replay;
mod shared;
pub mod sources;
mod tracee;

pub use error::{Error, Result};
