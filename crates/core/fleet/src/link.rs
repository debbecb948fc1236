//! A run's side of sharing. No method but the last ever waits for the storage.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use store::{Batch, Campaign, Heard, Status};

use crate::exchange::{ControlBlock, Exchange, State};
use crate::half::take_finding;
use crate::incoming::Incoming;
use crate::ledger::{Ledger, Purpose};
use crate::shelves::{Key, Shelves};
use crate::{Half, Storage};

/// How long the end of a run waits for its last sending. It is well within the 30 seconds that
/// Kubernetes leaves between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(10);
/// No delivery is made while those whose programs have not all run weigh this much. A program
/// weighs its length, and at least [`LEAST_WEIGHT`], so at most about 4,096 wait.
const MAX_WAITING_WEIGHT: usize = 16 << 20;
const LEAST_WEIGHT: usize = 4 << 10;
/// Triage may never get to a program of little promise, whose bundle must not be owed for ever.
const MAX_ON_TRIAL: usize = 1024;
/// Findings cost several writes to the disk each, and the run has its own saving to do.
const BUNDLES_AT_ONCE: usize = 64;

#[derive(Clone)]
pub struct Options {
    pub storage: Storage,
    pub interval: Duration,
    /// Without it, the campaign only receives.
    pub sends: bool,
}

/// For the user.
#[derive(Debug, PartialEq, Eq)]
pub enum News {
    Note(String),
    Warning(String),
}

/// The programs of one bundle. They are untrusted.
pub struct Delivery {
    pub number: u64,
    pub programs: Vec<String>,
}

/// What the search has made of its deliveries. A delivery that it does not name is done with, and
/// any other is made again after a restart.
#[derive(Default)]
pub struct ImportProgress {
    /// For each program that has yet to finish its first run, the number of its delivery.
    pub waiting: Vec<u64>,
    /// The same for those that showed something new, and whose triage is not over.
    pub on_trial: Vec<u64>,
    /// The ids of the entries in this save that came from a delivery.
    pub admitted: Vec<u64>,
}

struct Open {
    key: Key,
    /// Zero once all its programs have run.
    weight: usize,
}

pub struct Link {
    control_block: Arc<ControlBlock>,
    half: Arc<dyn Half>,
    ledger: Ledger,
    takes_programs: bool,
    deliveries: u64,
    /// By number.
    open: BTreeMap<u64, Open>,
    admitted: BTreeSet<u64>,
}

impl Link {
    /// `campaign` is the one in `dir`, with its build chosen. `usable` names the calls or sources
    /// that the run has enabled. With `None` it takes no programs.
    pub fn start(
        options: &Options,
        half: Arc<dyn Half>,
        campaign: &mut Campaign,
        dir: &Path,
        usable: Option<&[&str]>,
    ) -> base::Result<Self> {
        let (storage, space) = (&options.storage, half.space());
        let purpose = usable.map_or(Purpose::Findings, Purpose::Fuzzing);
        let mut ledger = Ledger::load(campaign, storage, &space, purpose)?;
        let run = format!("{:016x}", rand::random::<u64>());
        let mut state = State {
            cursor: ledger.cursor.clone(),
            sent: ledger.sent.clone(),
            ..State::default()
        };
        state.figures.storage.clone_from(&storage.name);
        // Saved before anything bears the name, so that no later run takes it for a peer's.
        state.sent.runs.insert(run.clone());
        let mut batch = Batch::default();
        ledger.save(state.cursor.clone(), &state.sent, &mut batch);
        campaign.save(&batch)?;

        let control_block = Arc::new(ControlBlock::new(state));
        let exchange = Exchange {
            control_block: control_block.clone(),
            half: half.clone(),
            dir: dir.to_owned(),
            run,
            shelves: Shelves::new(storage, space),
            incoming: Incoming::new(ledger.cursor.clone()),
            earlier: ledger.sent.findings.clone(),
            unchecked: ledger.sent.last.clone(),
            sends: options.sends,
        };
        // It is never joined: a request that hangs must not keep the run from ending.
        let interval = options.interval;
        std::thread::spawn(move || exchange.work(interval));
        Ok(Self {
            control_block,
            half,
            ledger,
            takes_programs: usable.is_some(),
            deliveries: 0,
            open: BTreeMap::new(),
            admitted: BTreeSet::new(),
        })
    }

    /// Stores the findings that have come, and returns as many programs as may wait. The search
    /// must have them before the next [`Self::save`].
    pub fn receive(&mut self, campaign: &mut Campaign) -> base::Result<Vec<Delivery>> {
        let mut deliveries = Vec::new();
        for _ in 0..BUNDLES_AT_ONCE {
            if self.open.values().map(|it| it.weight).sum::<usize>() >= MAX_WAITING_WEIGHT {
                break;
            }
            let Some((key, bundle)) = self.control_block.change(|it| it.inbox.pop_front()) else {
                break;
            };
            for finding in bundle.findings {
                let heard = take_finding(&*self.half, campaign, &bundle.run, finding)?;
                self.count_finding(heard);
            }
            if !self.takes_programs {
                continue;
            }
            let (mut programs, number) = (bundle.programs, self.deliveries);
            let received = programs.len();
            programs.retain(|text| self.half.is_program(text));
            self.control_block.state().figures.programs_received += received as u64;
            self.refuse(received - programs.len());
            let weight = programs.iter().map(|it| it.len().max(LEAST_WEIGHT)).sum();
            self.open.insert(number, Open { key, weight });
            self.deliveries += 1;
            deliveries.push(Delivery { number, programs });
        }
        Ok(deliveries)
    }

    fn count_finding(&self, heard: Option<(String, Heard)>) {
        let mut state = self.control_block.state();
        if let Some((title, _)) = &heard {
            state.sent.mark_heard(title);
        }
        match heard {
            Some((_, Heard::New(finding))) => {
                state.figures.findings_received += 1;
                let text = format!("a peer's finding {}: {}", finding.id, finding.title);
                state.news.push(News::Note(text));
            }
            Some(_) => {}
            None => state.figures.findings_refused += 1,
        }
    }

    /// Counts delivered programs that cannot run here.
    pub fn refuse(&self, programs: usize) {
        self.control_block.state().figures.programs_refused += programs as u64;
    }

    pub fn take_news(&self) -> Vec<News> {
        std::mem::take(&mut self.control_block.state().news)
    }

    /// Adds how far sharing has got to a batch, and its figures to the batch's status. `progress`
    /// must be of the same moment as the batch's programs.
    pub fn save(&mut self, progress: &ImportProgress, batch: &mut Batch) {
        let waiting = BTreeSet::from_iter(&progress.waiting);
        let on_trial = BTreeSet::from_iter(&progress.on_trial);
        let newest = BTreeSet::from_iter(on_trial.into_iter().rev().take(MAX_ON_TRIAL));
        self.open.retain(|number, open| {
            let is_waiting = waiting.contains(&number);
            if !is_waiting {
                open.weight = 0;
            }
            is_waiting || newest.contains(&number)
        });
        let mut state = self.control_block.state();
        for &id in &progress.admitted {
            if self.admitted.insert(id) {
                state.sent.mark_imported(id);
            }
        }
        state.figures.programs_admitted = self.admitted.len() as u64;
        state.figures.programs_waiting = progress.waiting.len() as u64;
        drop(state);
        self.write(batch);
    }

    fn write(&mut self, batch: &mut Batch) {
        let state = self.control_block.state();
        let mut cursor = state.cursor.clone();
        let delivered = self.open.values().map(|open| &open.key);
        let owed = delivered.chain(state.inbox.iter().map(|(key, _)| key));
        cursor.owed.extend(owed.cloned());
        self.ledger.save(cursor, &state.sent, batch);
        if let Some(status) = &mut batch.status {
            status.run.sync = Some(state.figures.clone());
        }
    }

    /// Sends what is left, after the run's last save, and stores `status` with the final figures.
    pub fn finish(self, campaign: &mut Campaign, status: Status) -> base::Result<Vec<News>> {
        self.finish_within(GRACE, campaign, status)
    }

    pub(crate) fn finish_within(
        mut self,
        grace: Duration,
        campaign: &mut Campaign,
        status: Status,
    ) -> base::Result<Vec<News>> {
        self.control_block.change(|it| it.is_ending = true);
        let deadline = Instant::now() + grace;
        let mut state = (self.control_block).wait_while(deadline, |it| it.last_sending.is_none());
        let error = match &state.last_sending {
            Some(outcome) => outcome.as_ref().err().map(ToString::to_string),
            None => Some(format!("no answer within {grace:?}")),
        };
        if let Some(error) = error {
            let storage = &state.figures.storage;
            let text = format!(
                "the last results may not have reached {storage}: {error}; the next run with --sync sends them"
            );
            state.news.push(News::Warning(text));
            state.figures.error = Some(error);
        }
        drop(state);
        let mut batch = Batch {
            status: Some(status),
            ..Batch::default()
        };
        self.write(&mut batch);
        campaign.save(&batch)?;
        Ok(self.take_news())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.control_block.change(|it| it.is_ending = true);
    }
}
