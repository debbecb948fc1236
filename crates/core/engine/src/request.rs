//! The runs that the engine asks for.

use crate::EntryId;

/// Where a run takes place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The number of the guest or replay that makes it.
    pub executor: u32,
    /// Any number that changes each time this executor starts afresh.
    pub boot: u32,
}

/// Which runs a caller asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Any, within their shares of the time.
    All,
    /// Those of retriage, whatever their share.
    Retriage,
    /// The first of the job that this entry is due for. Only a retriage may exceed its share.
    Entry(EntryId),
    /// Those of jobs under way and of inputs that wait for triage, whatever their share. Callers
    /// that take all of these after each report get only the work that their own runs gave rise to.
    Begun,
}

/// Why the engine wants a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    Triage,
    Minimise,
    /// More evidence for an entry, or another try of a dormant one.
    Recheck,
    /// The first runs of an entry that was stored for another build.
    Retriage,
}

/// Names a request until it is completed or lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub(crate) u64);

/// One run, from a clean state, in the place that asked for it. Every request
/// must be answered, by `Engine::complete` or `Engine::lost`.
#[derive(Clone, Debug)]
pub struct Request<I> {
    pub ticket: Ticket,
    pub purpose: Purpose,
    pub input: I,
}

/// What a request was doing when its executor died.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// It was running or may have been, so it may be the cause.
    Running,
    /// It is known not to be the cause.
    Waiting,
}
