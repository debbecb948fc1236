//! The engine against simulated targets. Every test is seeded.

mod arithmetic;
mod cover;
mod minimise;
mod muting;
mod recheck;
mod restart;
mod rig;
mod schedule;
mod scopes;
mod triage;
mod whole_loop;
