//! The measurements of trapline itself.

pub mod bare;
pub mod corpus;
pub mod fuzz;
pub mod kills;
pub mod record;
pub mod scale;
