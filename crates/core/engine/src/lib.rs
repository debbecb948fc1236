//! Signal, triage, minimising, corpus scheduling and bandits. Internal to trapline.
//!
//! The engine does no I/O, reads no clock and knows no target. Its caller asks
//! [`Engine::next`] for a run, explores when there is none, and reports what
//! each run showed and what it cost. `docs/internals/triage.md` explains the rules.

#![forbid(unsafe_code)]

mod agenda;
mod backoff;
mod bandit;
mod budget;
mod corpus;
mod cover;
mod engine;
mod entry;
mod guests;
mod jobs;
mod learned;
mod ledger;
mod picker;
mod plateau;
mod program;
mod queue;
mod request;
mod rule;
mod signal;

pub use bandit::Bandit;
pub use cover::{Tally, covering_set};
pub use engine::{Config, Engine, Summary};
pub use entry::{Claim, Entry, EntryId, Reason, State};
pub use learned::{KindCounters, Learned};
pub use plateau::Plateau;
pub use program::Program;
pub use request::{Loss, Place, Purpose, Request, Ticket};
pub use rule::{Evidence, Rule, UnknownRule, Verdict, judge_stored};
pub use signal::{CallResult, Interest, Novelty, Observation, Outcome, Sighting, location};
