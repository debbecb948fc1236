//! The measurements of trapline itself.

pub mod ablation;
pub mod bare;
pub mod canary;
pub mod corpus;
pub mod depth;
pub mod focus;
pub mod fuzz;
pub mod kills;
pub mod record;
pub mod scale;
