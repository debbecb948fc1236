//! One moment of a search. It is copied under the search's lock, and written out without it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use engine::{Engine, Entry, EntryId, Learned};
use serde::{Deserialize, Serialize};
use store::{Backlog, Batch, CallFlakiness, Flakiness, Run, Status};

use crate::{Options, Storable, entries};

/// What a save is to hold.
#[derive(Clone, Copy)]
pub struct Due {
    pub is_last: bool,
    /// Also what is saved only every [`Fuzzer::MEMORY_INTERVAL`](crate::Fuzzer::MEMORY_INTERVAL).
    pub memory: bool,
}

/// A half takes one from its engine, and adds what is its own.
pub struct Checkpoint<I> {
    pub status: Status,
    pub batch: Batch,
    /// For each import that has yet to finish its first run, the number of its delivery.
    pub waiting_imports: Vec<u64>,
    imports_on_trial: Vec<u64>,
    changes: Vec<Entry<I>>,
    began: Instant,
}

/// What the engine has learned on one build, beside its entries.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EngineMemory {
    pub learned: Learned,
    /// Entries whose claims held in a guest or replay that never saw them made.
    pub confirmed: BTreeSet<EntryId>,
}

impl<I: Storable> Checkpoint<I> {
    /// `by_purpose` has the executions of this run, and their time.
    pub fn take(
        engine: &mut Engine<I>,
        due: Due,
        began: Option<Instant>,
        by_purpose: &BTreeMap<&'static str, (u64, Duration)>,
    ) -> Self {
        if due.is_last {
            engine.flush_counts();
        }
        let (summary, began) = (engine.summary(), began.unwrap_or_else(Instant::now));
        let mut run = Run {
            seconds: began.elapsed().as_secs_f64(),
            backlog: Backlog {
                triage: summary.triage_backlog as u64,
                minimise: summary.minimise_backlog as u64,
                retriage: summary.retriage_backlog as u64,
            },
            ..Run::default()
        };
        for (&purpose, &(executions, time)) in by_purpose {
            run.executions += executions;
            run.executions_by_purpose.insert(purpose.into(), executions);
            (run.seconds_by_purpose).insert(purpose.into(), time.as_secs_f64());
        }
        Self {
            status: Status {
                coverage_seen: summary.coverage_seen as u64,
                coverage_corpus: summary.coverage_corpus as u64,
                run,
                ..Status::default()
            },
            batch: Batch::default(),
            waiting_imports: Vec::new(),
            imports_on_trial: engine.on_trial().filter_map(Storable::delivery).collect(),
            changes: engine.take_changes(),
            began,
        }
    }

    /// Adds the figures of flakiness, and returns the rest for the half to store in its own record.
    /// `name` gives the call or source that a kind stands for.
    pub fn remember(&mut self, engine: &Engine<I>, name: impl Fn(u32) -> String) -> EngineMemory {
        let learned = engine.export(name);
        let triaged = learned.kinds.iter().filter(|(_, it)| it.triaged > 0);
        let calls = triaged.map(|(name, it)| {
            let flakiness = CallFlakiness {
                triaged: it.triaged,
                admitted: it.admitted,
                flaky_signal: it.flaky,
            };
            (name.clone(), flakiness)
        });
        self.batch.flakiness = Some(Flakiness {
            calls: calls.collect(),
            histogram: engine.reliability_histogram(),
        });
        let confirmed = engine.entries().filter(|entry| entry.confirmed);
        EngineMemory {
            learned,
            confirmed: confirmed.map(|entry| entry.id).collect(),
        }
    }

    /// Lets a half rewrite each changed entry's input before it is stored, or leave the entry out.
    pub fn retain_changes(&mut self, mut rewrite: impl FnMut(EntryId, &mut I) -> bool) {
        (self.changes).retain_mut(|entry| rewrite(entry.id, &mut entry.input));
    }

    pub(crate) fn into_batch(
        mut self,
        options: &Options,
        load_time: Duration,
    ) -> (Batch, fleet::ImportProgress) {
        let run = &mut self.status.run;
        run.jobs = options.jobs.into();
        run.seed = options.seed;
        run.startup_seconds = (self.began - options.launched).as_secs_f64();
        run.load_seconds = load_time.as_secs_f64();
        self.batch.status = Some(self.status);
        (self.changes.iter()).for_each(|entry| entries::save(entry, &mut self.batch));
        let imported = (self.changes.iter()).filter(|it| it.input.delivery().is_some());
        let progress = fleet::ImportProgress {
            waiting: self.waiting_imports,
            on_trial: self.imports_on_trial,
            admitted: imported.map(|entry| entry.id).collect(),
        };
        (self.batch, progress)
    }
}
