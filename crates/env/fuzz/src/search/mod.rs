//! The search: what the workers share. They take its lock for each batch, never for a mutant.

mod batch;
pub mod counters;
mod depth;
mod imports;
pub mod outputs;
mod parents;
mod repairing;
mod reruns;
mod schedule;
mod site;
mod solve;
mod study;
pub mod subject;
pub mod suspects;
#[cfg(test)]
mod tests;
mod titles;
mod ways;
mod worker;
mod yields;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use engine::{Engine, EntryId, location};
use env::probes::is_block;
use patch::{Messages, Patch, Tokens};
use rand::RngExt;
use rustc_hash::{FxHashMap, FxHashSet};

use self::counters::Counters;
use self::depth::Depths;
use self::schedule::Visit;
pub use self::site::{Import, Site};
use self::subject::Subject;
use self::suspects::Suspects;
pub use self::worker::Worker;
use crate::target::WHOLE;

/// What mutants are made from. It does not change during a run.
pub struct Material {
    /// Whether a file may change while it is read.
    pub changing_files: bool,
    /// By process.
    pub processes: BTreeMap<u32, Process>,
    /// One for each program.
    pub vocabularies: Vec<Tokens>,
}

pub struct Process {
    pub messages: Messages,
    /// The index of its vocabulary.
    pub vocabulary: usize,
}

impl Material {
    /// Whether a patch has a file change while it is read, which the user has not asked for. The
    /// corpus may hold such patches, but their faults are no findings.
    fn forbids_finding(&self, patch: &Patch) -> bool {
        let changes = |it: &Process| !patch.changing_files(&it.messages).is_empty();
        !self.changing_files && self.processes.get(&patch.process).is_some_and(changes)
    }

    /// Whether a stored patch changes only what is chosen now.
    pub fn allows(&self, patch: &Patch) -> bool {
        self.processes.get(&patch.process).is_some_and(|process| {
            let is_chosen = |number| process.messages.get(number).is_some_and(|it| it.chosen);
            is_chosen(patch.branch)
                && patch.edits.iter().all(|edit| is_chosen(edit.message))
                && patch.check(&process.messages).is_ok()
                && patch.is_possible(&process.messages)
        })
    }
}

#[derive(Clone, Copy)]
pub struct Rules {
    pub seed: u64,
    pub depth: u32,
    pub timeout: Duration,
    pub blackbox: bool,
    pub max_executions: Option<u64>,
    /// The run is a check, so it goes on confirming at its end until it has a finding or no doubt.
    pub needs_verdict: bool,
}

pub struct Shared<'a> {
    pub material: &'a Material,
    pub rules: Rules,
    pub search: Mutex<PatchSearch>,
    /// Asks the workers to finish what they have begun, and then to end.
    pub halt: AtomicBool,
}

impl Shared<'_> {
    pub fn search(&self) -> MutexGuard<'_, PatchSearch> {
        // A worker's panic ends the run, and what the others found is still worth saving.
        self.search.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct PatchSearch {
    pub engine: Engine<Subject>,
    /// In order of process and message.
    pub sites: Vec<Site>,
    pub sources: Vec<String>,
    pub suspects: Suspects,
    pub counters: Counters,
    /// Passes that were begun, in all runs.
    pub passes: u64,
    /// Not yet shown.
    pub warnings: Vec<String>,
    warned: BTreeSet<&'static str>,
    surveyed: bool,
    /// The processes that were replayed whole before the first pass.
    replayed_first: Vec<u32>,
    /// The recording ends otherwise when its branches are counted.
    detours_harm: bool,
    depths: Depths,
    /// By process: the entry that stands for its recording, and all the others.
    recordings: FxHashMap<u32, EntryId>,
    donors: FxHashMap<u32, Vec<EntryId>>,
    /// How many of the engine's entries have been given to their messages.
    filed: usize,
    /// The blocks and edges of those, and of the recording.
    reached: FxHashSet<u32>,
    /// The time that the longest recording of a process takes to replay.
    longest_replay: Duration,
    /// By worker: the delivery of the import that it is judging.
    running_imports: FxHashMap<u32, u64>,
}

impl PatchSearch {
    pub fn new(material: &Material, engine: Engine<Subject>) -> Self {
        let (mut sources, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut number = |name: &str| {
            *numbers.entry(name.to_owned()).or_insert_with(|| {
                sources.push(name.to_owned());
                sources.len() as u32 - 1
            })
        };
        let processes = material.processes.values();
        let sites = processes.flat_map(|process| Site::all_of(&process.messages, &mut number));
        Self {
            sites: sites.collect(),
            engine: engine.with_muting(),
            sources,
            suspects: Suspects::default(),
            counters: Counters::default(),
            passes: 0,
            warnings: Vec::new(),
            warned: BTreeSet::new(),
            surveyed: false,
            replayed_first: Vec::new(),
            detours_harm: false,
            depths: Depths::default(),
            recordings: FxHashMap::default(),
            donors: FxHashMap::default(),
            filed: 0,
            reached: FxHashSet::default(),
            longest_replay: Duration::ZERO,
            running_imports: FxHashMap::default(),
        }
    }

    pub fn subject(&self, patch: Patch) -> Subject {
        let site = site_of(&self.sites, &patch);
        Subject::new(patch, site.map_or(0, |site| self.sites[site].source))
    }

    /// Gives the engine's new entries to their messages.
    pub fn file_entries(&mut self, material: &Material) {
        for entry in self.engine.entries_after(self.filed) {
            self.filed += 1;
            let patch = &entry.input.patch;
            let locations = entry.claims.iter().map(|it| location(it.element));
            let new_code = locations.filter(|it| self.reached.insert(*it)).count();
            if patch.branch == WHOLE {
                self.recordings.insert(patch.process, entry.id);
            } else if let Some(site) = site_of(&self.sites, patch)
                && material.allows(patch)
            {
                for later in later_branches(patch) {
                    if let Some(index) = site_at(&self.sites, patch.process, later) {
                        self.sites[index].borrowed.push(entry.id);
                    }
                }
                let site = &mut self.sites[site];
                if entry.claims.iter().any(|it| is_block(it.element)) {
                    site.unstudied.push_back(entry.id);
                } else if new_code > 0 {
                    site.unstudied.push_front(entry.id);
                }
                if new_code == 0 && !entry.claims.is_empty() {
                    site.counted.push(entry.id);
                } else if entry.succeeded.contains(&true) {
                    site.accepted.push(entry.id);
                } else {
                    site.rejected.push(entry.id);
                }
                self.donors.entry(patch.process).or_default().push(entry.id);
            }
        }
    }

    /// Notes signal that needs no mutant. A replay is exact, so it needs no triage either.
    fn credit_recording(&mut self, process: u32, signal: &[u64]) {
        let id = *self.recordings.entry(process).or_insert_with(|| {
            let whole = Subject::new(Patch::new(process, WHOLE), 0);
            self.engine.adopt(whole)
        });
        self.engine.grant(id, signal);
        self.reached.extend(signal.iter().map(|it| location(*it)));
    }

    /// Gives one warning on each topic.
    fn warn(&mut self, topic: &'static str, text: impl FnOnce() -> String) {
        if self.warned.insert(topic) {
            self.warnings.push(text());
        }
    }

    fn plan_pass(&mut self, base_replay: Duration, rng: &mut impl RngExt) -> Vec<Visit> {
        self.passes = self.passes.saturating_add(1);
        if !std::mem::replace(&mut self.surveyed, true) {
            return schedule::first_pass(&self.sites);
        }
        // A resumed run starts with short passes too, since it has yet to learn which messages pay.
        schedule::later_pass(&mut self.sites, self.counters.passes, base_replay, rng)
    }

    /// How many more executions may begin.
    fn allowance(&self, rules: &Rules) -> u64 {
        let begun = self.counters.executions + self.counters.in_flight;
        (rules.max_executions).map_or(u64::MAX, |most| most.saturating_sub(begun))
    }

    fn spend(&mut self, purpose: &'static str, executions: u64, cost: Duration) {
        self.counters.spend(purpose, executions, cost);
        self.engine.spend(cost);
    }
}

fn site_of(sites: &[Site], patch: &Patch) -> Option<usize> {
    site_at(sites, patch.process, patch.branch)
}

fn site_at(sites: &[Site], process: u32, message: u64) -> Option<usize> {
    let key = |site: &Site| (site.process, site.message);
    sites.binary_search_by_key(&(process, message), key).ok()
}

/// The first few messages after its branch that a patch changes. What it has reached may be due to
/// one of them alone, and its own mutants seldom change those.
fn later_branches(patch: &Patch) -> impl Iterator<Item = u64> {
    const MOST: usize = 4;
    let rewritten = patch.rewrites.iter().map(|it| it.content);
    let changed = rewritten.chain(patch.edits.iter().map(|it| it.message));
    changed.filter(|it| *it > patch.branch).take(MOST)
}
