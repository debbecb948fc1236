//! Which executors are up, and in what order they booted.

use rustc_hash::FxHashMap;

use crate::Place;
use crate::budget::{SECOND, Time};

/// An executor is taken for down when each executor has had this much time since it
/// last asked for work.
const DOWN_AFTER: Time = 2 * SECOND;

/// Numbers the boots of all executors in the order in which they first asked.
pub(crate) type Epoch = u64;

struct Executor {
    boot: u32,
    epoch: Epoch,
    asked: Time,
}

#[derive(Default)]
pub(crate) struct Executors {
    known: FxHashMap<u32, Executor>,
    next_epoch: Epoch,
}

impl Executors {
    /// Notes that an executor asks for work, and returns the epoch of its boot.
    pub fn asks(&mut self, Place { executor, boot }: Place, now: Time) -> Epoch {
        let epoch = match self.known.get(&executor) {
            Some(known) if known.boot == boot => known.epoch,
            _ => {
                self.next_epoch += 1;
                self.next_epoch - 1
            }
        };
        self.known.insert(
            executor,
            Executor {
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
        let since = now.saturating_sub(DOWN_AFTER * self.known.len() as Time);
        self.known.values().filter(|g| g.asked >= since).count()
    }
}
