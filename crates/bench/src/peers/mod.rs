//! Other fuzzers, measured on the same kernel. Their generated calls run only inside a guest.

pub mod baseline;
mod guest;
pub mod syzkaller;
pub mod trinity;
