//! A message at which mutants branch off, and what the search has learned there.

use std::collections::VecDeque;
use std::time::Duration;

use engine::EntryId;
use patch::{Direction, Messages};
use rustc_hash::FxHashMap;

use super::Import;
use super::depth::Depth;
use super::outputs::Outputs;
use super::parents::Parents;
use crate::target::{End, Run};

/// A mutant may take this many times as long as the recording does from the same message.
const SLACK: u32 = 5;
/// Mutants that run to the full timeout may take this much of a message's time.
const TIMEOUT_SHARE: f64 = 0.2;
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(2);

/// A batch is sized to last this long, so that workers seldom meet at the lock.
const BATCH_SECONDS: f64 = 0.01;
const BATCH_SIZES: (usize, usize) = (2, 32);
/// The size of the one batch that the first pass gives each message.
pub const FIRST_BATCH: usize = 8;

/// The first read of a file counts for this much of each of its reads, since it may change their
/// bytes more freely than they can.
const FIRST_READ_SHARE: f64 = 0.5;
/// The worth of a read that has no bytes to change, where any other has 1.
const ONLY_FAILS: f64 = 0.05;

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
    /// No mutant can run here.
    pub closed: bool,
    /// How long the recording runs from here, within the depth. `None` until the first visit.
    pub usual: Option<Duration>,
    /// How that run ends, and after how many calls.
    pub course: Option<(End, u32)>,
    pub depth: Depth,
    /// The entries that the program rejects, and those that it accepts.
    pub corpus: [Vec<EntryId>; 2],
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

/// What mutants brought and what they cost.
#[derive(Clone, Copy, Default)]
pub struct Yield {
    pub reward: f64,
    pub seconds: f64,
}

impl std::ops::AddAssign for Yield {
    fn add_assign(&mut self, other: Self) {
        self.reward += other.reward;
        self.seconds += other.seconds;
    }
}

impl Yield {
    /// So many seconds at the mean rate are added to each yield, so that luck counts for little.
    const ASSUMED_SECONDS: f64 = 0.1;
    const BEST: f64 = 20.0;

    pub fn mean_rate<'a>(all: impl Iterator<Item = &'a Self>) -> f64 {
        let mut total = Self::default();
        all.for_each(|&each| total += each);
        total.reward / total.seconds
    }

    /// Its reward for each second, as a multiple of the mean.
    pub fn against(self, mean_rate: f64) -> f64 {
        if !mean_rate.is_normal() {
            return 1.0;
        }
        let worth = self.reward / mean_rate + Self::ASSUMED_SECONDS;
        (worth / (self.seconds + Self::ASSUMED_SECONDS)).min(Self::BEST)
    }

    pub fn fade(&mut self, left: f64) {
        self.reward *= left;
        self.seconds *= left;
    }
}

#[derive(Clone, Copy)]
pub struct Limit {
    pub timeout: Duration,
    /// Shorter than the message's timeout, so a mutant that meets it is not taken for a hang.
    pub hurried: bool,
}

impl Site {
    /// One for each chosen message. `number` gives the number of a source's name.
    pub fn all_of(messages: &Messages, mut number: impl FnMut(&str) -> u32) -> Vec<Self> {
        let chosen = || messages.all().iter().filter(|message| message.chosen);
        let is_outgoing = |message: &patch::Message| message.direction == Direction::Out;
        let mut counts = FxHashMap::<_, f64>::default();
        for message in chosen() {
            let flow = (&message.source, is_outgoing(message));
            *counts.entry(flow).or_default() += 1.0;
        }
        let site = |message: &patch::Message| {
            // A source of many messages counts for more than a source of one, but not for all.
            let siblings = counts[&(&message.source, is_outgoing(message))];
            let share = match messages.stands_for(message) {
                0 => ONLY_FAILS,
                reads => (reads as f64 * FIRST_READ_SHARE).max(1.0),
            };
            Self {
                start: message.start,
                process: messages.process(),
                message: message.number,
                source: number(&message.source),
                outgoing: is_outgoing(message),
                prior: share * (1.0 + (message.bytes.len() as f64).ln_1p()) / siblings.sqrt(),
                closed: false,
                usual: None,
                depth: Depth::Untimed,
                course: None,
                corpus: Default::default(),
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
        let timeout = match self.timed_out > self.spent.mul_f64(TIMEOUT_SHARE) {
            true => self.slow().max(SHORTEST_TIMEOUT).min(full),
            false => full,
        };
        Limit {
            timeout,
            hurried: timeout < full,
        }
    }

    pub fn batch_size(&self, depth: u32) -> usize {
        if self.depth == Depth::Mixed(depth) {
            let fitting = BATCH_SECONDS / self.usual.unwrap_or_default().as_secs_f64();
            return (fitting as usize).clamp(1, BATCH_SIZES.1);
        }
        if self.spent.is_zero() {
            return FIRST_BATCH;
        }
        ((BATCH_SECONDS / self.mutant_seconds) as usize).clamp(BATCH_SIZES.0, BATCH_SIZES.1)
    }

    /// Notes a batch, and whether one of its mutants ran to the full timeout. That takes nearly all
    /// of a batch's time, and on a busy machine much more than the timeout.
    pub fn charge(&mut self, mutants: usize, cost: Duration, timed_out: bool) {
        let mean = cost.as_secs_f64() / mutants.max(1) as f64;
        let weight = if self.spent.is_zero() { 1.0 } else { 0.25 };
        self.mutant_seconds += weight * (mean - self.mutant_seconds);
        self.recent.seconds += cost.as_secs_f64();
        self.spent += cost;
        self.timed_out += cost * u32::from(timed_out);
    }
}
