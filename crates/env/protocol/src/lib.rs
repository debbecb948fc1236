//! Layouts that the host shares with the runtime inside a recorded program: events, the memory
//! through which they travel, and where the runtime lives.
//!
//! It makes no calls and knows no files. It is internal to trapline.

#![no_std]

mod channel;
pub mod console;
pub mod control_block;
mod event;
pub mod place;
pub mod probes;
pub mod script;

pub use channel::{
    Answer, Channel, Filter, Hub, Launch, Mode, RING_BYTES, Request, Ring, SLOTS, Verdict,
};
pub use event::{Head, Kind, MAX_PIECE, PieceHead, Role, flag, instruction};

/// Data that can be viewed as bytes.
///
/// # Safety
/// The type must have no padding, and every bit pattern must be a value of it.
pub unsafe trait Plain: Copy {
    fn zeroed() -> Self {
        // SAFETY: every bit pattern is a value, by the trait's contract.
        unsafe { core::mem::zeroed() }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: without padding, all of the value's bytes are initialised.
        unsafe { core::slice::from_raw_parts((&raw const *self).cast(), size_of::<Self>()) }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and whatever is written leaves a value.
        unsafe { core::slice::from_raw_parts_mut((&raw mut *self).cast(), size_of::<Self>()) }
    }
}

// SAFETY: an integer has neither padding nor invalid values.
unsafe impl Plain for u8 {}
// SAFETY: as for `u8`.
unsafe impl Plain for u32 {}
// SAFETY: as for `u8`.
unsafe impl Plain for u64 {}
// SAFETY: an array adds no padding to its items.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}
