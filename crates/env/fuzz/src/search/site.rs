//! A message at which mutants branch off, and what the search has learned there.

use std::collections::VecDeque;
use std::time::Duration;

use engine::EntryId;
use patch::{Direction, Messages, Patch};
use rustc_hash::FxHashMap;

use super::outputs::Outputs;
use super::parents::Parents;
use super::yields::Yield;
use crate::target::{End, Run};

/// A mutant may take this many times as long as the recording does from the same message.
const SLACK: u32 = 5;
/// Mutants that run to the full timeout may take this much of a message's time.
const TIMEOUT_SHARE: f64 = 0.2;
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(2);

/// A batch is sized to last this long, so that workers seldom meet at the lock.
const BATCH_SECONDS: f64 = 0.01;
const MIN_BATCH: usize = 2;
const MAX_BATCH: usize = 64;
/// The size of the one batch that the first pass gives each message.
pub const FIRST_BATCH: usize = 8;

/// The first read of a file counts for this much of each of its reads, since it may change their
/// bytes more freely than they can.
const FIRST_READ_SHARE: f64 = 0.5;
/// The worth of a read that has no bytes to change, where any other has 1.
const ONLY_FAILS: f64 = 0.05;
/// In a source of more messages than this, a part of the worth goes by rank. Its first bytes
/// decide how the rest is read, and an even share would leave them a visit in many minutes.
const LONG_SOURCE: f64 = 64.0;
const BY_RANK: f64 = 0.5;

/// The worth of the `rank`th of `count` messages, from 1. The mean is about 1.
fn worth_by_rank(rank: f64, count: f64) -> f64 {
    if count <= LONG_SOURCE {
        return 1.0;
    }
    1.0 - BY_RANK + BY_RANK * count / (rank * (count.ln() + 1.0))
}

pub struct Site {
    pub process: u32,
    pub message: u64,
    /// Orders the sites of a process as its base replay gets to them.
    pub start: u64,
    /// An index into the search's names of sources.
    pub source: u32,
    pub outgoing: bool,
    /// Its worth before anything is known.
    pub prior: f64,
    /// How many ordinary messages it counts for.
    counts_for: f64,
    /// No mutant can run here.
    pub closed: bool,
    /// How long the recording runs from here, within the depth. `None` until the first visit.
    pub usual: Option<Duration>,
    /// How that run ends, and after how many calls.
    pub course: Option<(End, u32)>,
    pub depth: Depth,
    /// The entries that branch off here, by whether the program [accepts](Self::accepts) them.
    pub accepted: Vec<EntryId>,
    pub rejected: Vec<EntryId>,
    /// Those that reached no new code, which are in neither.
    pub counted: Vec<EntryId>,
    /// The entries of earlier messages that change this one.
    pub borrowed: Vec<EntryId>,
    /// Those of its own that reached new code and have not been studied. The last is the latest to
    /// reach a block, and those with only an edge come first.
    pub unstudied: VecDeque<EntryId>,
    pub imports: VecDeque<Import>,
    pub parents: Parents,
    pub outputs: Outputs,
    pub outputs_changed: bool,
    pub recent: Yield,
    /// The mean time of a mutant lately, in seconds.
    mutant_seconds: f64,
    spent: Duration,
    timed_out: Duration,
}

/// The depth of a message's mutants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Every one has this.
    Always(u32),
    /// Full runs have this, and the others are short.
    Mixed(u32),
    /// The recording goes on past a short run, and has not been timed to its end.
    Untimed,
}

/// A patch from another worker of the fleet.
pub struct Import {
    pub delivery: u64,
    pub patch: Patch,
}

#[derive(Clone, Copy)]
pub struct Limit {
    pub timeout: Duration,
    /// Shorter than the message's timeout, so a mutant that meets it is not taken for a hang.
    pub hurried: bool,
}

impl Site {
    /// One for each chosen message. `number` gives the number of a source's name.
    pub fn all_of<'a>(messages: &'a Messages, mut number: impl FnMut(&str) -> u32) -> Vec<Self> {
        let chosen = || messages.all().iter().filter(|message| message.chosen);
        let is_outgoing = |message: &patch::Message| message.direction == Direction::Out;
        let mut counts = FxHashMap::<_, f64>::default();
        for message in chosen() {
            let flow = (&message.source, is_outgoing(message));
            *counts.entry(flow).or_default() += 1.0;
        }
        let mut ranks = FxHashMap::<_, f64>::default();
        let site = |message: &'a patch::Message| {
            let flow = (&message.source, is_outgoing(message));
            let rank = ranks.entry(flow).or_default();
            *rank += 1.0;
            // A source's worth grows only with the root of its number of messages.
            let siblings = counts[&flow];
            let share = match messages.stands_for(message) {
                0 => ONLY_FAILS,
                reads => (reads as f64 * FIRST_READ_SHARE).max(worth_by_rank(*rank, siblings)),
            };
            Self {
                start: message.start,
                process: messages.process(),
                message: message.number,
                source: number(&message.source),
                outgoing: is_outgoing(message),
                prior: share * (1.0 + (message.bytes.len() as f64).ln_1p()) / siblings.sqrt(),
                counts_for: share.max(1.0),
                closed: false,
                usual: None,
                depth: Depth::Untimed,
                course: None,
                accepted: Vec::new(),
                rejected: Vec::new(),
                counted: Vec::new(),
                borrowed: Vec::new(),
                unstudied: VecDeque::new(),
                imports: VecDeque::new(),
                parents: Parents::default(),
                outputs: Outputs::default(),
                outputs_changed: false,
                recent: Yield::default(),
                mutant_seconds: 0.0,
                spent: Duration::ZERO,
                timed_out: Duration::ZERO,
            }
        };
        chosen().map(site).collect()
    }

    /// What it has lately brought for each second, as a multiple of the mean. One that counts for
    /// many messages gets the time of as many before it is taken to be barren.
    pub fn promise(&self, mean_rate: f64) -> f64 {
        let mut of_one = self.recent;
        of_one.fade(self.counts_for.recip());
        (self.recent.against(mean_rate)).max(of_one.against(mean_rate))
    }

    pub fn entries(&self) -> Vec<EntryId> {
        [&self.counted[..], &self.rejected, &self.accepted].concat()
    }

    /// Whether a run ends as the recording does from here, and gets about as far.
    pub fn accepts(&self, run: &Run) -> bool {
        let is_like = |(end, calls): &(End, u32)| *end == run.end && run.calls >= calls - calls / 8;
        self.course.as_ref().is_some_and(is_like)
    }

    fn slow(&self) -> Duration {
        self.usual.unwrap_or_default() * SLACK
    }

    /// The user's timeout, raised if the program is slow here.
    pub fn timeout(&self, least: Duration) -> Duration {
        self.slow().max(least)
    }

    /// The limit for the next batch. One mutant in a hundred that hangs would otherwise take five
    /// sixths of the time.
    pub fn limit(&self, least: Duration) -> Limit {
        let full = self.timeout(least);
        let timeout = if self.timed_out > self.spent.mul_f64(TIMEOUT_SHARE) {
            self.slow().max(SHORTEST_TIMEOUT).min(full)
        } else {
            full
        };
        Limit {
            timeout,
            hurried: timeout < full,
        }
    }

    pub fn batch_size(&self, depth: u32) -> usize {
        if self.depth == Depth::Mixed(depth) {
            let fitting = BATCH_SECONDS / self.usual.unwrap_or_default().as_secs_f64();
            return (fitting as usize).clamp(1, MAX_BATCH);
        }
        if self.spent.is_zero() {
            return FIRST_BATCH;
        }
        ((BATCH_SECONDS / self.mutant_seconds) as usize).clamp(MIN_BATCH, MAX_BATCH)
    }

    /// Notes a batch, and whether one of its mutants ran to the full timeout. That takes nearly all
    /// of a batch's time, and on a busy machine much more than the timeout.
    pub fn charge(&mut self, mutants: usize, cost: Duration, timed_out: bool) {
        let mean = cost.as_secs_f64() / mutants.max(1) as f64;
        let weight = if self.spent.is_zero() { 1.0 } else { 0.25 };
        self.mutant_seconds += weight * (mean - self.mutant_seconds);
        self.recent.seconds += cost.as_secs_f64();
        self.spent += cost;
        if timed_out {
            self.timed_out += cost;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::worth_by_rank;

    #[test]
    fn a_long_source_favours_its_start_and_leaves_each_message_half_of_its_share() {
        let worths = Vec::from_iter((1..=3000).map(|rank| worth_by_rank(rank.into(), 3000.0)));
        let [start, all] = [&worths[..8], &worths].map(|it| it.iter().sum::<f64>());
        assert!(start > all / 8.0 && (2800.0..=3000.0).contains(&all));
        assert!(worths.iter().all(|worth| *worth >= 0.5));
        assert_eq!(worth_by_rank(1.0, 20.0), worth_by_rank(20.0, 20.0));
    }
}
