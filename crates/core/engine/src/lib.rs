//! Signal, triage, minimising, corpus scheduling and bandits. Internal to trapline.
//!
//! The engine does no I/O, reads no clock, and knows neither kernels nor recordings: only an
//! [`Input`]. Its caller asks [`Engine::next`] for a run, explores when there is none, and reports
//! what each run showed and what it cost. `docs/internals/triage.md` explains the rules.

#![forbid(unsafe_code)]

mod agenda;
mod backoff;
mod bandit;
mod budget;
mod corpus;
mod cover;
mod engine;
mod entry;
mod executors;
mod input;
mod jobs;
mod learned;
mod ledger;
mod muted;
mod picker;
mod plateau;
mod queue;
mod request;
mod rule;
mod signal;

pub use bandit::Bandit;
pub use cover::covering_set;
pub use engine::{Config, Engine, Summary};
pub use entry::{Claim, Entry, EntryId, Reason, State};
pub use input::{Input, Sequence};
pub use learned::{KindCounters, Learned};
pub use plateau::Plateau;
pub use request::{Loss, Place, Purpose, Request, Scope, Ticket};
pub use rule::{Evidence, Rule, UnknownRule, Verdict, judge_stored};
pub use signal::{
    Interest, Novelty, Observation, Outcome, PartResult, Sighting, location, open_edge,
};
