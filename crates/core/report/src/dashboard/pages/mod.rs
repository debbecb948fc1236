//! One module for each tab.

pub mod calls;
pub mod corpus;
pub mod findings;
pub mod overview;
pub mod recording;
pub mod search;

pub use super::site::Visit;
