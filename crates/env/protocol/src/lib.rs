//! Layouts that the host shares with the runtime inside a recorded program: events, the memory
//! through which they travel, and where the runtime lives.
//!
//! It makes no calls and knows no files. It is internal to trapline.

#![no_std]

pub mod cells;
mod channel;
pub mod console;
pub mod control_block;
mod event;
mod macros;
pub mod place;
pub mod probes;
pub mod rewriting;
pub mod script;

pub use channel::{
    BELL_BYTES, BaseReplay, Channel, Filter, Hub, Lack, Launch, Mode, RING_BYTES, Request, Ring,
    SLOTS, Verdict,
};
pub use event::{Head, Kind, MAX_PIECE, PieceHead, Role, flag, instruction};
