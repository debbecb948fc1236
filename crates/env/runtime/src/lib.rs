//! The code that lives inside a recorded or replayed program.
//!
//! The host copies it into a process that has just executed its program. From then on every system
//! call of the program raises `SIGSYS`, and the handler records the call, replays it, or
//! emulates it for a mutant. The runtime has no C library, no heap and no thread-local storage, and
//! never runs on the program's stack. It knows nothing of recordings as files. It is internal to
//! trapline.

#![no_std]
// The kernel's own names for its calls are used in patterns.
#![allow(non_upper_case_globals)]

mod base_replay;
mod context;
mod emulate;
mod instructions;
mod memory;
mod port;
mod probes;
mod record;
mod replay;
mod signals;
mod space;
mod state;
mod sys;
mod table;
mod trap;

pub use port::broken;
pub use trap::start;
