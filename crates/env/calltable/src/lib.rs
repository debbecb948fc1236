//! What each x86-64 system call of Linux 6.12 reads and writes.
//!
//! Recording, replay and the host's tools all read this one table. It also runs in a signal
//! handler inside the recorded program, so it allocates nothing, never panics, uses little stack,
//! and holds no pointer that would need relocating. It makes no calls, and knows nothing of
//! recordings. It is internal to trapline.

#![no_std]
#![forbid(unsafe_code)]

mod call;
mod given;
mod key;
mod memory;
mod regions;
mod requests;
mod sizes;
mod socket;
mod table;

pub use call::{Arg, Call, Class, Descriptors, Flow, Request};
pub use given::given;
pub use key::Key;
pub use memory::{MAX_VECTOR, Memory, Region, Role};
pub use regions::{Before, Known, before, failed, inputs, outputs};
pub use requests::{descriptors, may_block, message_flags, position};
pub use socket::{header, passed_descriptors};
pub use table::{args_of, lookup};
