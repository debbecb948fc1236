//! Runs a fixed list of requests, through as many guests as that takes.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::guest::{CallResult, Event, Execution, Guest, Machine, POLL, Request, Stop};
use crate::{Error, Result};

/// Guests in a row that may stop before they start a request.
const FRUITLESS_GUESTS: u32 = 3;

pub struct Runner<'m> {
    machine: &'m Machine,
    stop: &'m AtomicBool,
    guest: Option<Guest<'m>>,
}

impl<'m> Runner<'m> {
    /// Boots a guest when one is first needed.
    pub fn new(machine: &'m Machine, stop: &'m AtomicBool) -> Self {
        Self {
            machine,
            stop,
            guest: None,
        }
    }

    /// The next request goes to a fresh guest.
    pub fn retire_guest(&mut self) {
        self.guest = None;
    }

    pub(crate) fn into_guest(self) -> Option<Guest<'m>> {
        self.guest
    }

    /// Calls `done` once for each index below `count`, in order, with the stop that it met if any.
    pub fn run<R: std::borrow::Borrow<Request>>(
        &mut self,
        count: usize,
        request: impl Fn(usize) -> R,
        mut done: impl FnMut(usize, Execution, Option<Stop>),
    ) -> Result<()> {
        let (mut next, mut fruitless) = (0, 0);
        while next < count {
            if self.stop.load(Ordering::Relaxed) {
                return Err(Error::Interrupted);
            }
            let guest = match &mut self.guest {
                Some(guest) => guest,
                none => none.insert(Guest::boot(self.machine, self.stop)?),
            };
            let mut unsent = next + guest.under_way()..count;
            while unsent
                .next()
                .is_some_and(|index| guest.submit(request(index).borrow()))
            {}
            let mut event = guest.poll();
            while let Some(Event::Finished(execution)) = event {
                // Not every report stops the kernel. One that has begun belongs to this request.
                let stop = guest.is_reporting().then(|| guest.wait_for_stop());
                let stopped = stop.is_some();
                done(next, execution, stop);
                (next, fruitless) = (next + 1, 0);
                if stopped {
                    event = None;
                    self.guest = None;
                    break;
                }
                event = guest.poll();
            }
            let Some(Event::Stopped(mut stop)) = event else {
                std::thread::sleep(POLL);
                continue;
            };
            self.guest = None;
            fruitless += 1;
            if next < count && (stop.unfinished.is_some() || fruitless == FRUITLESS_GUESTS) {
                done(
                    next,
                    stop.unfinished.take().unwrap_or_default(),
                    Some(*stop),
                );
                (next, fruitless) = (next + 1, 0);
            }
        }
        Ok(())
    }

    /// The results of each request's calls, as far as it got.
    pub(crate) fn calls_of(&mut self, requests: &[Request]) -> Result<Vec<Vec<CallResult>>> {
        let mut results = Vec::new();
        self.run(
            requests.len(),
            |index| &requests[index],
            |_, run, _| results.push(run.calls),
        )?;
        Ok(results)
    }
}
