//! Which guests are up, and in what order they booted.

use rustc_hash::FxHashMap;

use crate::Place;
use crate::budget::{SECOND, Time};

/// A guest is taken for down when each guest has had this much time since it
/// last asked for work.
const PATIENCE: Time = 2 * SECOND;

/// Numbers the boots of all guests in the order in which they first asked.
pub(crate) type Epoch = u64;

struct Guest {
    boot: u32,
    epoch: Epoch,
    asked: Time,
}

#[derive(Default)]
pub(crate) struct Guests {
    known: FxHashMap<u32, Guest>,
    next_epoch: Epoch,
}

impl Guests {
    /// Notes that a guest asks for work, and returns the epoch of its boot.
    pub fn asks(&mut self, Place { guest, boot }: Place, now: Time) -> Epoch {
        let epoch = match self.known.get(&guest) {
            Some(known) if known.boot == boot => known.epoch,
            _ => {
                self.next_epoch += 1;
                self.next_epoch - 1
            }
        };
        self.known.insert(
            guest,
            Guest {
                boot,
                epoch,
                asked: now,
            },
        );
        epoch
    }

    /// The lowest epoch that a boot from now on can have.
    pub fn next_epoch(&self) -> Epoch {
        self.next_epoch
    }

    pub fn up(&self, now: Time) -> usize {
        let since = now.saturating_sub(PATIENCE * self.known.len() as Time);
        self.known.values().filter(|g| g.asked >= since).count()
    }
}
