//! The engine against simulated targets. Every test is seeded.

mod arithmetic;
mod cover;
mod in_place;
mod minimise;
mod recheck;
mod restart;
mod rig;
mod schedule;
mod triage;
mod whole_loop;
