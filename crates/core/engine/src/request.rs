//! The runs that the engine asks for.

/// Where a run takes place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub guest: u32,
    /// Any number that changes each time this guest starts afresh.
    pub boot: u32,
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
pub struct Request<P> {
    pub ticket: Ticket,
    pub purpose: Purpose,
    pub program: P,
}

/// What a request was doing when its guest died.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// It was running or may have been, so it may be the cause.
    Running,
    /// It is known not to be the cause.
    Waiting,
}
