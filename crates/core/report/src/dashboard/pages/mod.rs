//! One module for each page, or part of one.

pub mod calls;
pub mod corpus;
pub mod finding;
pub mod findings;
pub mod message;
pub mod outlook;
pub mod overview;
pub mod recording;
pub mod search;

pub use super::site::Visit;
