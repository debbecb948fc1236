//! What is observed in a mutant: a [`Plan`] for the recording, and [`Probes`] for each worker.

mod alarms;
mod choice;
mod instrumented;
mod locations;
pub(crate) mod module;
mod plan;
mod seen;
mod trace;

use std::sync::Arc;

pub use choice::{Options, Wanted};
use env_protocol::cells::Slot;
use env_protocol::probes::{self as shared, Board, Entry};
pub use locations::Locations;
pub use plan::Plan;
pub use trace::{CallHash, divergence};
use zerocopy::FromBytes;

use crate::fault::{Evidence, Fault};

/// The bit that tells an edge's location from a block's.
const EDGE: u32 = 1 << 31;

pub fn is_block(element: u64) -> bool {
    element < EDGE.into()
}

/// What the runs of a batch report.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Watch {
    /// Each element once, whichever worker meets it. Nothing else marks elements as seen.
    #[default]
    New,
    /// For each run, which of these it met, and anything that is unseen.
    These(Vec<u64>),
    /// Each run's whole coverage.
    All,
    /// Only [`Observed::calls`].
    Trace,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observed {
    /// Distinct elements, in order: a location in the low half, and an edge's bucket in the high.
    pub signal: Vec<u64>,
    /// The fault that ended it.
    pub fault: Option<Fault>,
    /// The faults that it reported on its way, such as panics.
    pub reported: Vec<Fault>,
    pub calls: Vec<CallHash>,
}

impl Observed {
    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.reported.iter().chain(&self.fault)
    }
}

/// One worker's end of its board.
pub struct Probes {
    plan: Arc<Plan>,
    watch: Watch,
    /// How many of the plan's changes the board has.
    followed: usize,
}

impl Probes {
    /// Fills a board of zeros.
    pub fn attach(plan: Arc<Plan>, board: &Board) -> Self {
        plan.fill(board);
        let mut probes = Self {
            plan,
            watch: Watch::New,
            followed: 0,
        };
        probes.prepare(board, &Watch::New);
        probes
    }

    /// Readies the board for a batch, and empties its logs. The runtime must be idle.
    pub fn prepare(&mut self, board: &Board, watch: &Watch) {
        let mut changed = *watch != self.watch;
        let seen = self.plan.seen();
        let lent = match &self.watch {
            Watch::These(elements) if changed => &elements[..],
            _ => &[],
        };
        for &element in lent.iter().chain(seen.changes_from(self.followed)) {
            changed |= self.plan.mark(board, element, seen.contains(element));
        }
        self.followed = seen.changes();
        drop(seen);
        if let Watch::These(elements) = watch {
            for &element in elements {
                changed |= self.plan.mark(board, element, false);
            }
        }
        board.watch.set(match watch {
            Watch::New => shared::Watch::New,
            Watch::These(_) => shared::Watch::Unseen,
            Watch::All => shared::Watch::All,
            Watch::Trace => shared::Watch::Trace,
        } as u32);
        if changed {
            board.epoch.set(board.epoch.get().wrapping_add(1));
            self.watch = watch.clone();
        }
        board.base_replay.set_length(0);
        board.mutants.set_length(0);
    }

    /// `entries` is from the report of a mutant since the last [`Self::prepare`].
    pub fn observe(&self, board: &Board, entries: u64) -> Observed {
        let span = (entries >> 32) as usize..entries as u32 as usize;
        self.read(board.mutants.items().get(span).unwrap_or_default())
    }

    /// What the base replay itself has met since the last [`Self::prepare`].
    pub fn base_replay(&self, board: &Board) -> Observed {
        self.read(board.base_replay.items())
    }

    fn read(&self, mut words: &[Slot<u64>]) -> Observed {
        let (mut observed, mut evidence) = (Observed::default(), Evidence::default());
        while let Some(head) = words.split_off_first().map(Slot::get)
            && let Some(entry) = Entry::from_number((head >> Entry::SHIFT) as u32)
        {
            let value = head & ((1 << Entry::SHIFT) - 1);
            if let Entry::Block | Entry::Edge = entry {
                let edge = if entry == Entry::Edge { EDGE } else { 0 };
                observed.signal.push(value | u64::from(edge));
                continue;
            }
            let Some(body) = words.split_off(..(value as usize).div_ceil(8)) else {
                break;
            };
            let mut bytes = vec![0; body.len() * 8];
            for (place, word) in bytes.as_chunks_mut().0.iter_mut().zip(body) {
                *place = word.get().to_le_bytes();
            }
            bytes.truncate(value as usize);
            match entry {
                Entry::Call => observed
                    .calls
                    .extend(FromBytes::read_from_bytes(&bytes).map(CallHash::new)),
                _ => evidence.add(entry, bytes),
            }
        }
        observed.signal.sort_unstable();
        observed.signal.dedup();
        (self.plan).count(&mut observed.signal, self.watch == Watch::New);
        observed.reported = Fault::reported(&evidence, &self.plan);
        observed.fault = Fault::last(&evidence, &self.plan);
        observed
    }
}
