//! The measurements of trapline itself.

pub mod ablation;
pub mod bare;
pub mod canary;
pub mod corpus;
pub mod dashboard;
pub mod depth;
pub mod engines;
pub mod env;
pub mod focus;
pub mod fuzz;
pub mod kills;
pub mod known_bug;
pub mod record;
pub mod repro;
pub mod scale;
pub mod soak;
