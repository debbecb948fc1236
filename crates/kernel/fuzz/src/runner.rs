//! Runs a fixed list of requests, and restores the guest whenever it stops.

use std::sync::atomic::{AtomicBool, Ordering};

use vm::{Abilities, Cause, Event, Execution, Guest, Machine, POLL, Request, Stop};

use crate::{Error, Result};

/// Guests in a row that may stop before they start a request.
pub(crate) const FRUITLESS_GUESTS: u32 = 5;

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

    pub(crate) fn starting_with(self, guest: Option<Guest<'m>>) -> Self {
        Self { guest, ..self }
    }

    /// Boots a guest if there is none.
    pub fn abilities(&mut self) -> Result<Abilities> {
        Ok(self.guest()?.abilities())
    }

    pub(crate) fn guest(&mut self) -> Result<&mut Guest<'m>> {
        Ok(match &mut self.guest {
            Some(guest) => guest,
            none => none.insert(Guest::boot(self.machine, self.stop)?),
        })
    }

    pub(crate) fn into_guest(self) -> Result<Guest<'m>> {
        (self.guest).map_or_else(|| Guest::boot(self.machine, self.stop), Ok)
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
                return Err(Error::interrupted());
            }
            let end = count.min(next + kernel_protocol::mailbox::QUEUE_LENGTH);
            let guest = self.guest()?;
            let mut unsent = next + guest.under_way()..end;
            while unsent
                .next()
                .is_some_and(|index| guest.submit(request(index).borrow()))
            {}
            match guest.poll() {
                None => std::thread::sleep(POLL),
                Some(Event::Finished(execution)) => {
                    done(next, execution, None);
                    (next, fruitless) = (next + 1, 0);
                }
                Some(Event::Stopped(mut stop)) => {
                    self.guest.take_if(|guest| guest.restore().is_err());
                    fruitless += 1;
                    let reported = matches!(stop.cause, Cause::Report(_));
                    if reported || stop.unfinished.is_some() {
                        done(
                            next,
                            stop.unfinished.take().unwrap_or_default(),
                            Some(*stop),
                        );
                        (next, fruitless) = (next + 1, 0);
                    } else if fruitless == FRUITLESS_GUESTS {
                        return Err(fruitless_guests(&stop.cause));
                    }
                }
            }
        }
        Ok(())
    }
}

pub(crate) fn fruitless_guests(last: &Cause) -> Error {
    Error::failed(format!(
        "{FRUITLESS_GUESTS} guests in a row stopped before they ran a program; the last {last}"
    ))
    .help("look at what they print with --console-log FILE")
}
