//! All that the run loop knows about a half.

use std::time::{Duration, Instant};

use base::{Error, Result};
use fleet::Delivery;
use store::Finding;

use crate::{Checkpoint, Due, Storable, Supervisor};

/// The main thread's view of a search, which the jobs carry on meanwhile.
pub trait Fuzzer {
    type Input: Storable;

    /// The time between two saves of what is large, and soon learned again.
    const MEMORY_INTERVAL: Duration;

    /// Tries a stored finding before the jobs start, and tells the user how that went. One that recurs
    /// goes to [`Supervisor::meet`].
    fn recheck(&mut self, finding: &Finding, supervisor: &mut Supervisor<'_>) -> Result<Rechecked>;

    /// The last step before the jobs start.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Deals with what the jobs have sent. It is called many times between two saves.
    fn poll(&mut self, _: &mut Supervisor<'_>) -> Result<()> {
        Ok(())
    }

    /// When the first execution ended.
    fn began(&self) -> Option<Instant>;

    /// Whether the search has nothing left to do. A job that returns also ends the run.
    fn is_done(&self) -> bool {
        false
    }

    /// Gives the search those of a peer's inputs that can run here. Returns how many those are.
    fn import(&mut self, delivery: &Delivery) -> usize;

    /// Takes what has changed since the last save. It should hold the search's lock only to copy.
    fn checkpoint(
        &mut self,
        due: Due,
        supervisor: &mut Supervisor<'_>,
    ) -> Result<Checkpoint<Self::Input>>;

    /// Work that follows the last save, so that it puts nothing at risk.
    fn conclude(&mut self, _: &mut Supervisor<'_>) -> Result<()> {
        Ok(())
    }

    /// Why the finished run proves nothing, given how many stored findings were
    /// [`Rechecked::Unclear`].
    fn doubt(&self, unclear_findings: u64) -> Option<Error>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rechecked {
    /// It recurred, is gone, or is not for this run to try.
    Settled,
    /// It did not recur, but may still be there.
    Unclear,
}
