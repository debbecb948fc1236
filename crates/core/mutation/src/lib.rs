//! Mutators of bytes and numbers, and the weighting of mutators by their wins. Internal to trapline.
//!
//! It knows nothing of programs or messages: each half says what its bytes look like, and which
//! mutators it has.

#![forbid(unsafe_code)]

mod buffer;
pub mod bytes;
pub mod numbers;
mod weights;

pub use buffer::{Buffer, Shape, length};
pub use weights::{Prior, Tally, Tuning, Weights};
