//! Faults on their way to becoming findings. Each stack is confirmed once, and then only counted.

use std::collections::VecDeque;
use std::time::Duration;

use env::fault::{Kind, Report};
use patch::Patch;
use rustc_hash::FxHashMap;

use super::titles::Titles;
use crate::target::Fault;

/// A confirmation gets this many times its message's timeout, and at least a second.
const PATIENCE: (u32, Duration) = (20, Duration::from_secs(1));
/// For crashes and for hangs: the share of the time that confirming may take, and a head start.
const BUDGETS: [(f64, Duration); 2] = [(0.2, Duration::from_secs(3)), (0.1, Duration::ZERO)];
/// A smashed stack can give a new key every time, which must not fill the memory.
const MAX_GROUPS: usize = 1 << 16;
const MAX_WAITING: usize = 256;

pub fn patience(timeout: Duration) -> Duration {
    timeout.saturating_mul(PATIENCE.0).max(PATIENCE.1)
}

/// The inverse of [`patience`].
pub fn haste(patience: Duration) -> Duration {
    patience / PATIENCE.0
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
pub struct Suspects {
    groups: FxHashMap<u64, Group>,
    /// Crashes, then hangs.
    waiting: [VecDeque<Suspect>; 2],
    spent: [Duration; 2],
    titles: Titles,
    has_finding: bool,
    /// Not yet saved.
    pub confirmed: Vec<Confirmed>,
    /// By title, and not yet saved.
    pub recurrences: FxHashMap<String, u64>,
    pub unconfirmed: u64,
}

fn line(fault: Fault) -> usize {
    usize::from(fault.kind == Kind::Hang)
}

impl Suspects {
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
        let waiting = &mut self.waiting[line(fault)];
        if waiting.len() == MAX_WAITING {
            return;
        }
        if self.groups.len() >= MAX_GROUPS {
            let stays = |group: &Group| matches!(group, Group::Waiting { .. } | Group::Excused);
            self.groups.retain(|_, group| stays(group));
        }
        let suspect = Suspect {
            patch: patch.clone(),
            fault,
            timeout: patience(timeout),
        };
        let first = Box::new(suspect.clone());
        let group = Group::Waiting {
            first,
            strikes,
            more: 0,
        };
        self.groups.insert(fault.key, group);
        waiting.push_back(suspect);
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
        let line = (0..2).find(|&line| {
            let (share, head_start) = BUDGETS[line];
            !self.waiting[line].is_empty()
                && self.spent[line] <= head_start + elapsed.mul_f64(share)
        })?;
        self.waiting[line].pop_front()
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
        self.waiting.iter_mut().find_map(VecDeque::pop_front)
    }

    /// Takes the result of a run in a fresh process. That run's report is the one that counts,
    /// since it is what a replay will show.
    pub fn settle(&mut self, suspect: Suspect, report: Option<Report>, cost: Duration) {
        let Suspect {
            patch,
            fault,
            timeout,
        } = suspect;
        self.spent[line(fault)] += cost;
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
