//! What is observed in a mutant: a [`Plan`] for the recording, and [`Probes`] for each worker.

mod alarms;
mod branches;
mod choice;
mod code;
mod comparisons;
mod instrumented;
mod locations;
pub(crate) mod module;
mod plan;
mod seen;
mod shortcuts;
mod trace;

use std::sync::Arc;

use branches::Branches;
pub(crate) use choice::listed;
pub use choice::{Options, Wanted};
pub use comparisons::{Compared, Comparison, Meaning, Operands, Relation};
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

impl Watch {
    fn asked(&self) -> &[u64] {
        match self {
            Self::These(elements) => elements,
            _ => &[],
        }
    }
}

/// What is observed besides blocks, and the edges of an instrumented program.
#[derive(Clone, Debug, Default)]
pub enum Probing {
    #[default]
    Blocks,
    /// How often each branch goes each way, unless the program counts that itself.
    Counts,
    /// The operands of these, which are in order of location, at their first so many runs each.
    Comparisons(Arc<[Comparison]>, u32),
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
    /// In the order in which they ran.
    pub compared: Vec<Compared>,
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
    branches: Branches,
    is_counting: bool,
    comparisons: Arc<[Comparison]>,
}

impl Probes {
    /// Fills a board of zeros.
    pub fn attach(plan: Arc<Plan>, board: &Board) -> Self {
        plan.fill(board);
        let mut probes = Self {
            plan,
            watch: Watch::New,
            followed: 0,
            branches: Branches::default(),
            is_counting: false,
            comparisons: Arc::default(),
        };
        probes.prepare(board, &Watch::New);
        probes
    }

    /// It holds for all later batches. The runtime must be idle.
    pub fn set_probing(&mut self, board: &Board, probing: &Probing) {
        self.is_counting = matches!(probing, Probing::Counts) && !self.plan.has_edges();
        board.counts.set(self.is_counting.into());
        board.comparisons.set_length(0);
        if let Probing::Comparisons(comparisons, hits) = probing {
            (comparisons.iter()).for_each(|it| _ = board.comparisons.push(it.shared));
            board.hits.set(*hits);
            self.comparisons = comparisons.clone();
        }
    }

    /// Readies the board for a batch, and empties its logs. The runtime must be idle.
    pub fn prepare(&mut self, board: &Board, watch: &Watch) {
        let is_other = *watch != self.watch;
        let plants_all = |watch: &Watch| matches!(watch, Watch::All | Watch::Trace);
        let is_all_other = is_other && (plants_all(watch) || plants_all(&self.watch));
        // The first and the last location at which the code must change.
        let mut changed = is_all_other.then_some([0, u32::MAX]);
        let mut mark = |element: u64, is_seen: bool| {
            if self.plan.mark(board, element, is_seen) {
                let (location, [first, last]) = (element as u32, changed.unwrap_or([u32::MAX, 0]));
                changed = Some([first.min(location), last.max(location)]);
            }
        };
        let seen = self.plan.seen();
        let lent = if is_other { self.watch.asked() } else { &[] };
        for &element in lent.iter().chain(seen.changes_from(self.followed)) {
            mark(element, seen.contains(element));
        }
        self.followed = seen.changes();
        drop(seen);
        (watch.asked().iter()).for_each(|&element| mark(element, false));
        if self.is_counting {
            self.branches.follow(&self.plan, board, watch.asked());
        }
        board.watch.set(match watch {
            Watch::New => shared::Watch::New,
            Watch::These(_) => shared::Watch::Unseen,
            Watch::All => shared::Watch::All,
            Watch::Trace => shared::Watch::Trace,
        } as u32);
        if let Some([first, last]) = changed {
            let epoch = board.epoch.get().wrapping_add(1);
            board.epoch.set(epoch);
            board.changed.set([epoch, first, last]);
        }
        if is_other {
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
                let value = match entry == Entry::Edge && !self.plan.has_edges() {
                    true => self.branches.element(value),
                    false => Some(value),
                };
                observed.signal.extend(value.map(|it| it | u64::from(edge)));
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
                Entry::Compared => {
                    (observed.compared).extend(Compared::read(&bytes, &self.comparisons))
                }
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
