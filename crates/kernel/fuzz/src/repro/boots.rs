//! Where fresh guests come from: the snapshots of a few boots.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use vm::{Booting, Guest, Machine, Snapshot};

use crate::Result;

/// Each holds a copy of a guest's memory.
const MOST_KEPT: usize = 4;

/// The guest that a trial runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The one that survived the last trial, if it is fit. Otherwise as `Restored(0)`.
    Used,
    /// A fresh one, from the snapshot of the boot with this number. That boot is made if need be.
    Restored(u64),
    /// A fresh one from a new boot, which is number 0 from then on.
    Booted,
}

struct Kept<'m> {
    machine: &'m Machine,
    number: u64,
    snapshot: Arc<Snapshot<'m>>,
}

impl Kept<'_> {
    fn is(&self, machine: &Machine, number: u64) -> bool {
        std::ptr::eq(self.machine, machine) && self.number == number
    }
}

#[derive(Default)]
pub(super) struct Boots<'m> {
    /// The latest comes last.
    kept: VecDeque<Kept<'m>>,
    /// The boots with numbers below this are made ahead of need, one at a time, beside the trials.
    pub wanted_ahead: u64,
    /// A boot failed or gave no snapshot, so none is made ahead.
    has_failed: bool,
    under_way: Option<(&'m Machine, u64, Booting<'m>)>,
}

impl<'m> Boots<'m> {
    /// `spare` is a guest that is no longer needed, in any state.
    pub fn fresh_guest(
        &mut self,
        machine: &'m Machine,
        start: Start,
        spare: Option<Guest<'m>>,
        stop: &AtomicBool,
    ) -> Result<Guest<'m>> {
        let number = match start {
            Start::Restored(number) => number,
            Start::Used | Start::Booted => 0,
        };
        if start == Start::Booted {
            self.kept.retain(|it| !it.is(machine, number));
        }
        self.work_ahead(machine, number, stop)?;
        let kept = self.kept.iter().find(|it| it.is(machine, number));
        if let Some(guest) = kept.and_then(move |it| restored(&it.snapshot, spare).ok()) {
            return Ok(guest);
        }
        let is_wanted = |it: &mut (&Machine, u64, _)| std::ptr::eq(it.0, machine) && it.1 == number;
        let booting = match self.under_way.take_if(is_wanted) {
            Some((.., booting)) => booting,
            None => Booting::start(machine)?,
        };
        self.finish(machine, number, booting, stop)
    }

    /// Collects a boot that is over, and starts the first that is missing after number `now`.
    fn work_ahead(&mut self, machine: &'m Machine, now: u64, stop: &AtomicBool) -> Result<()> {
        if let Some((machine, number, booting)) = self.under_way.take_if(|it| it.2.is_over())
            && self.finish(machine, number, booting, stop).is_err()
        {
            // The trial that needs this boot will say what is wrong.
            self.has_failed = true;
        }
        let is_missing = |&number: &u64| !self.kept.iter().any(|it| it.is(machine, number));
        if self.under_way.is_none()
            && !self.has_failed
            && let Some(number) = (now + 1..self.wanted_ahead).find(is_missing)
        {
            self.under_way = Some((machine, number, Booting::start(machine)?));
        }
        Ok(())
    }

    fn finish(
        &mut self,
        machine: &'m Machine,
        number: u64,
        booting: Booting<'m>,
        stop: &AtomicBool,
    ) -> Result<Guest<'m>> {
        let guest = booting.wait(stop)?;
        self.kept.retain(|it| !it.is(machine, number));
        match guest.snapshot() {
            Ok(snapshot) => self.kept.push_back(Kept {
                machine,
                number,
                snapshot,
            }),
            Err(_) => self.has_failed = true,
        }
        if self.kept.len() > MOST_KEPT {
            self.kept.pop_front();
        }
        Ok(guest)
    }
}

fn restored<'m>(snapshot: &Arc<Snapshot<'m>>, spare: Option<Guest<'m>>) -> Result<Guest<'m>> {
    match spare.filter(|it| it.snapshot().is_ok_and(|own| Arc::ptr_eq(&own, snapshot))) {
        Some(mut guest) => guest.restore().map(|()| guest),
        None => Guest::start_from(snapshot),
    }
}
