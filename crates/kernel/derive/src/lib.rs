//! Works out what a kernel offers to programs, and writes that as description text.
//!
//! Each source (the build, its source code, a running guest) fills in a [`model::Model`], and one
//! writer turns the joined models into text. This crate boots no guest and runs no call.
#![forbid(unsafe_code)]

pub mod build;
mod c;
mod controller;
mod flow;
mod guess;
pub mod hazards;
mod join;
pub mod model;
mod survey;
mod texts;
mod write;

pub use survey::read_survey;
pub use texts::{PREFIX, Texts, derived_calls, is_derived_call, may_name_derived, named_calls};
pub use write::{Derived, GLOBAL_FAMILY, Interface, InterfaceKind, NO_32_BIT_CALLS};

/// Changes whenever the same kernel may give other descriptions.
pub const VERSION: &str = env!("SOURCE_HASH");
