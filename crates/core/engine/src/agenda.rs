//! Which entry is rechecked or minimised next.

use std::collections::BTreeSet;

use crate::budget::Time;
use crate::executors::Epoch;

/// An entry's place in the order of rechecks.
#[derive(Clone, Copy)]
pub(crate) struct Booking {
    pub due: Time,
    /// Lower goes first. Zero is for entries that were never rechecked.
    pub strength: u32,
    /// A boot of this epoch or a later one rechecks it at once.
    pub wants_epoch: Option<Epoch>,
}

/// Every key ends in the entry's index in the corpus.
#[derive(Default)]
pub(crate) struct Agenda {
    bookings: Vec<Option<Booking>>,
    timers: BTreeSet<(Time, usize)>,
    due: BTreeSet<(u32, usize)>,
    unconfirmed: BTreeSet<(Epoch, u32, usize)>,
    /// (Rechecked already, picks, index).
    pub unminimised: BTreeSet<(bool, u64, usize)>,
}

impl Agenda {
    pub fn book(&mut self, index: usize, booking: Booking) {
        self.cancel(index);
        self.bookings[index] = Some(booking);
        self.timers.insert((booking.due, index));
        if let Some(epoch) = booking.wants_epoch {
            self.unconfirmed.insert((epoch, booking.strength, index));
        }
    }

    pub fn cancel(&mut self, index: usize) {
        if self.bookings.len() <= index {
            self.bookings.resize(index + 1, None);
        }
        if let Some(booking) = self.bookings[index].take() {
            self.timers.remove(&(booking.due, index));
            self.due.remove(&(booking.strength, index));
            if let Some(epoch) = booking.wants_epoch {
                self.unconfirmed.remove(&(epoch, booking.strength, index));
            }
        }
    }

    /// The entry that most needs a recheck in a boot of this epoch.
    pub fn next_recheck(&mut self, now: Time, epoch: Epoch) -> Option<usize> {
        self.advance(now);
        let unconfirmed = self.unconfirmed.first().filter(|key| key.0 <= epoch);
        unconfirmed
            .map(|key| key.2)
            .or(self.due.first().map(|key| key.1))
    }

    /// Whether this entry wants a recheck in a boot of this epoch.
    pub fn is_due(&self, index: usize, now: Time, epoch: Epoch) -> bool {
        let booking = self.bookings.get(index).copied().flatten();
        booking.is_some_and(|it| it.due <= now || it.wants_epoch.is_some_and(|it| it <= epoch))
    }

    /// An entry whose first recheck is due.
    pub fn next_unchecked(&mut self, now: Time) -> Option<usize> {
        self.advance(now);
        self.due.first().filter(|key| key.0 == 0).map(|key| key.1)
    }

    /// The most picked entry that has been rechecked. Before that, one false
    /// claim would make every step of minimising miss three times.
    pub fn next_to_minimise(&self) -> Option<usize> {
        self.unminimised.last().filter(|key| key.0).map(|key| key.2)
    }

    fn advance(&mut self, now: Time) {
        while let Some(&(due, index)) = self.timers.first()
            && due <= now
        {
            self.timers.pop_first();
            if let Some(booking) = self.bookings[index] {
                self.due.insert((booking.strength, index));
            }
        }
    }
}
