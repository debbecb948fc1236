//! What the host and the agent share: the layouts of their messages, the table of pseudo-calls,
//! and the C that runs both in the agent and in C reproducers.
//!
//! The agent is embedded in the host, so both always come from one build and nothing here is a
//! stored format. This crate knows nothing of descriptions, QEMU or the search. It is internal to
//! trapline.

#![no_std]
#![forbid(unsafe_code)]

pub mod boot;
pub mod c;
pub mod codec;
mod effects;
pub mod leaks;
pub mod mailbox;
mod properties;
pub mod pseudo;
pub mod refusal;
pub mod standalone;
pub mod step;
pub mod survey;
pub mod trace;

pub use effects::Effects;
pub use properties::CallProperties;
