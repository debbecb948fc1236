//! Other fuzzers, measured beside trapline. Generated calls run only inside a guest.

pub mod baseline;
pub mod envfuzz;
mod guest;
pub mod syzkaller;
pub mod trinity;
