//! Faults on their way to becoming findings. Each stack is confirmed once, and then only counted.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use env::fault::{Kind, Report};
use patch::Patch;
use rustc_hash::FxHashMap;

use super::titles::Titles;
use crate::target::Fault;

/// A confirmation gets this many times its message's timeout, and at least a second.
const CONFIRMATION_FACTOR: u32 = 20;
const SHORTEST_CONFIRMATION: Duration = Duration::from_secs(1);
/// The share of the time that confirming crashes may take, beyond a head start. Hangs get less,
/// since each takes a whole confirmation timeout.
const CRASH_SHARE: f64 = 0.2;
const CRASH_HEAD_START: Duration = Duration::from_secs(3);
const HANG_SHARE: f64 = 0.1;
/// A smashed stack can give a new key every time, which must not fill the memory.
const MAX_GROUPS: usize = 1 << 16;
const MAX_WAITING: usize = 256;

pub fn confirmation_timeout(of_mutant: Duration) -> Duration {
    of_mutant
        .saturating_mul(CONFIRMATION_FACTOR)
        .max(SHORTEST_CONFIRMATION)
}

/// The inverse of [`confirmation_timeout`].
pub fn mutant_timeout(of_confirmation: Duration) -> Duration {
    of_confirmation / CONFIRMATION_FACTOR
}

#[derive(Clone)]
pub struct Suspect {
    pub patch: Patch,
    pub fault: Fault,
    /// For its run in a fresh process.
    pub timeout: Duration,
}

pub struct Confirmed {
    pub patch: Patch,
    pub report: Report,
    pub timeout: Duration,
}

enum Group {
    /// Its first patch waits, or is being confirmed. `more` have come since.
    Waiting {
        first: Box<Suspect>,
        strikes: u32,
        more: u64,
    },
    /// It has this title.
    Known(String),
    /// It did not come back. The next `skip` sightings are ignored.
    Doubted { strikes: u32, skip: u64 },
    /// It comes without any change to the recording, where the real program had no fault.
    Excused,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Suspect>,
    /// On confirming.
    spent: Duration,
}

impl Queue {
    fn next_within(&mut self, budget: Duration) -> Option<Suspect> {
        self.waiting.pop_front_if(|_| self.spent <= budget)
    }
}

#[derive(Default)]
pub struct Suspects {
    groups: FxHashMap<u64, Group>,
    crashes: Queue,
    hangs: Queue,
    titles: Titles,
    has_finding: bool,
    /// Not yet saved.
    pub confirmed: Vec<Confirmed>,
    /// By title, and not yet saved.
    pub recurrences: FxHashMap<String, u64>,
    pub unconfirmed: u64,
    /// Those of them that came after a wrong guess, by its path.
    pub wrong_guesses: BTreeMap<String, u64>,
}

impl Suspects {
    fn queue(&mut self, fault: Fault) -> &mut Queue {
        if fault.kind == Kind::Hang {
            &mut self.hangs
        } else {
            &mut self.crashes
        }
    }

    /// `timeout` is that of the patch's message.
    pub fn sight(&mut self, fault: Fault, patch: &Patch, timeout: Duration) {
        let strikes = match self.groups.get_mut(&fault.key) {
            Some(Group::Excused) => return,
            Some(Group::Waiting { more, .. }) => return *more += 1,
            Some(Group::Known(title)) => {
                return *self.recurrences.entry(title.clone()).or_default() += 1;
            }
            Some(Group::Doubted { skip: 0, strikes }) => *strikes,
            Some(Group::Doubted { skip, .. }) => return *skip -= 1,
            None => 0,
        };
        if self.queue(fault).waiting.len() == MAX_WAITING {
            return;
        }
        if self.groups.len() >= MAX_GROUPS {
            let stays = |group: &Group| matches!(group, Group::Waiting { .. } | Group::Excused);
            self.groups.retain(|_, group| stays(group));
        }
        let suspect = Suspect {
            patch: patch.clone(),
            fault,
            timeout: confirmation_timeout(timeout),
        };
        let first = Box::new(suspect.clone());
        let group = Group::Waiting {
            first,
            strikes,
            more: 0,
        };
        self.groups.insert(fault.key, group);
        self.queue(fault).waiting.push_back(suspect);
    }

    /// Takes the result of running a stored finding again.
    pub fn restore(&mut self, title: &str, recurred: Option<&Report>) {
        self.titles.restore(title, recurred);
        if recurred.is_some() {
            self.has_finding = true;
            *self.recurrences.entry(title.to_owned()).or_default() += 1;
        }
    }

    pub fn has_finding(&self) -> bool {
        self.has_finding
    }

    /// Returns whether the fault was unknown.
    pub fn excuse(&mut self, fault: Fault) -> bool {
        let unknown = !self.groups.contains_key(&fault.key);
        self.groups.entry(fault.key).or_insert(Group::Excused);
        unknown
    }

    /// The next one that there is time for, when the search has had `elapsed` in all.
    pub fn next(&mut self, elapsed: Duration) -> Option<Suspect> {
        let crash = self
            .crashes
            .next_within(CRASH_HEAD_START + elapsed.mul_f64(CRASH_SHARE));
        crash.or_else(|| self.hangs.next_within(elapsed.mul_f64(HANG_SHARE)))
    }

    /// Those that still wait for their confirmation, or were cut off in it.
    pub fn unsettled(&self) -> impl Iterator<Item = &Suspect> {
        self.groups.values().filter_map(|group| match group {
            Group::Waiting { first, .. } => Some(&**first),
            _ => None,
        })
    }

    /// The next one whatever it costs, crashes first.
    pub fn next_at_the_end(&mut self) -> Option<Suspect> {
        let crash = self.crashes.waiting.pop_front();
        crash.or_else(|| self.hangs.waiting.pop_front())
    }

    /// Takes the result of a run in a fresh process. That run's report is the one that counts,
    /// since it is what a replay will show.
    pub fn settle(&mut self, suspect: Suspect, report: Option<Report>, cost: Duration) {
        let Suspect {
            patch,
            fault,
            timeout,
        } = suspect;
        self.queue(fault).spent += cost;
        let (strikes, more) = match self.groups.get(&fault.key) {
            Some(&Group::Waiting { strikes, more, .. }) => (strikes, more),
            _ => (0, 0),
        };
        let Some(mut report) = report else {
            self.unconfirmed += 1;
            // 2, 8, 32... so that a million sightings cost ten fresh processes.
            let (strikes, skip) = (strikes + 1, 2 << (2 * strikes.min(20)));
            let group = Group::Doubted { strikes, skip };
            self.groups.insert(fault.key, group);
            return;
        };
        self.titles.assign(&mut report);
        self.has_finding = true;
        let title = report.title.clone();
        *self.recurrences.entry(title.clone()).or_default() += more;
        self.groups.insert(fault.key, Group::Known(title));
        self.confirmed.push(Confirmed {
            patch,
            report,
            timeout,
        });
    }
}
