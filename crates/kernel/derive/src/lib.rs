//! Works out what a kernel offers to programs, and writes that as description text.
//!
//! Each source (the build, its source code, a running guest) fills in a [`model::Model`], and one
//! writer turns the joined models into text. This crate boots no guest and runs no call.
#![forbid(unsafe_code)]

pub mod build;
mod c;
mod flow;
pub mod model;
