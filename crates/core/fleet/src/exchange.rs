//! The thread that talks to the storage. It shares one [`State`] with the run, and never holds its
//! lock during a request.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use store::{Reader, SyncRun};

use crate::bundle::Bundle;
use crate::error::Trouble;
use crate::incoming::{Arrival, Incoming};
use crate::ledger::{Cursor, Sent, Told};
use crate::outgoing::{MAX_ITEM, Packer, Parcel};
use crate::shelves::{Key, Shelves};
use crate::{Half, News};

/// Reading pauses while so many bundles, or bytes, wait for the run.
const MAX_INBOX_BUNDLES: usize = 64;
const MAX_INBOX_BYTES: usize = 4 << 20;
/// Workers that start together drift apart.
const JITTER: std::ops::Range<f64> = 0.75..1.25;
/// Further damaged bundles are only counted.
const DAMAGE_WARNINGS: u64 = 5;

#[derive(Default)]
pub struct State {
    /// It counts the inbox as dealt with.
    pub cursor: Cursor,
    pub inbox: VecDeque<(Key, Bundle)>,
    pub sent: Sent,
    pub figures: SyncRun,
    pub news: Vec<News>,
    /// The run asks for one last sending.
    pub is_ending: bool,
    pub last_sending: Option<Result<(), Trouble>>,
}

impl State {
    fn is_inbox_full(&self) -> bool {
        let bytes: usize = self.inbox.iter().map(|(_, bundle)| bundle.size()).sum();
        self.inbox.len() >= MAX_INBOX_BUNDLES || bytes >= MAX_INBOX_BYTES
    }
}

pub struct ControlBlock {
    state: Mutex<State>,
    changed: Condvar,
}

impl ControlBlock {
    pub fn new(state: State) -> Self {
        Self {
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a change that the other side may be waiting for.
    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.notify_all();
        result
    }

    pub fn wait_while(
        &self,
        deadline: Instant,
        waits: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'_, State> {
        let left = deadline.saturating_duration_since(Instant::now());
        let waited = self.changed.wait_timeout_while(self.state(), left, waits);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

pub struct Exchange {
    pub control_block: Arc<ControlBlock>,
    pub half: Arc<dyn Half>,
    pub dir: PathBuf,
    pub run: String,
    pub shelves: Shelves,
    pub incoming: Incoming,
    /// What earlier runs told of each finding.
    pub earlier: BTreeMap<String, Told>,
    /// The bundle that this campaign wrote last, until it has been found again.
    pub unchecked: Option<Key>,
    pub sends: bool,
}

impl Exchange {
    pub fn work(mut self, interval: Duration) {
        loop {
            let sent = self.shelves.look().map(|()| self.send(false));
            let due = Instant::now() + interval.mul_f64(rand::random_range(JITTER));
            // A worker that may not write still gets what the others found.
            let outcome = sent.and_then(|sent| sent.and(self.receive(due)));
            self.report(&outcome);
            if self
                .control_block
                .wait_while(due, |it| !it.is_ending)
                .is_ending
            {
                break;
            }
        }
        let outcome = match self.pack(true) {
            Ok(None) => Ok(()),
            _ => self.shelves.look().and_then(|()| self.send(true)),
        };
        self.count_traffic();
        self.control_block
            .change(|it| it.last_sending = Some(outcome));
    }

    fn count_traffic(&self) {
        let (traffic, figures) = (
            self.shelves.traffic,
            &mut self.control_block.state().figures,
        );
        figures.requests = traffic.requests;
        figures.bytes_sent = traffic.bytes_sent;
        figures.bytes_received = traffic.bytes_received;
    }

    fn report(&self, outcome: &Result<(), Trouble>) {
        self.count_traffic();
        let State { figures, news, .. } = &mut *self.control_block.state();
        let (storage, was_failing) = (&figures.storage, figures.error.is_some());
        match outcome {
            Ok(()) => {
                news.extend(was_failing.then(|| News::Note(format!("{storage} works again"))));
                figures.syncs += 1;
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                figures.last_success = Some(now.as_secs());
            }
            Err(trouble) => {
                news.extend((!was_failing).then(|| {
                    News::Warning(format!(
                        "cannot sync with {storage}: {trouble}; fuzzing goes on, and will catch up"
                    ))
                }));
                figures.failures += 1;
            }
        }
        figures.error = outcome.as_ref().err().map(Trouble::to_string);
    }

    fn pack(&self, is_last: bool) -> Result<Option<Parcel>, Trouble> {
        if !self.sends {
            return Ok(None);
        }
        let sent = self.control_block.state().sent.clone();
        let packer = Packer {
            half: &*self.half,
            sent: &sent,
            earlier: &self.earlier,
            is_last,
        };
        Ok(packer.pack(&Reader::open(&self.dir)?)?)
    }

    /// A storage that has lost this campaign's latest bundle may have lost them all. Returns
    /// whether everything is now to be sent again.
    fn check_storage(&mut self) -> Result<bool, Trouble> {
        let is_lost = match self.unchecked.as_ref().map(|key| self.shelves.read(key)) {
            Some(Err(trouble @ Trouble::Unavailable(_))) => return Err(trouble),
            Some(Err(Trouble::Missing | Trouble::Damaged(_))) => true,
            Some(Ok(_)) | None => false,
        };
        if is_lost {
            self.earlier.clear();
            let mut state = self.control_block.state();
            state.sent.start_again();
            let note = "the storage has lost what this campaign sent; sending it again";
            state.news.push(News::Note(note.into()));
        }
        self.unchecked = None;
        Ok(is_lost)
    }

    fn send(&mut self, is_last: bool) -> Result<(), Trouble> {
        let mut is_checked = self.unchecked.is_some();
        self.check_storage()?;
        while let Some(mut parcel) = self.pack(is_last)? {
            let is_full = parcel.is_full();
            let bundle = parcel.take_bundle(&self.run, &self.control_block.state().sent);
            let is_empty = bundle.programs.is_empty() && bundle.findings.is_empty();
            // A new bundle would take the place of the one whose absence shows the loss.
            if !is_empty && !std::mem::replace(&mut is_checked, true) {
                self.unchecked
                    .clone_from(&self.control_block.state().sent.last);
                if self.check_storage()? {
                    continue;
                }
            }
            let key = (!is_empty).then(|| self.shelves.write(&bundle));
            let key = key.transpose()?;

            let mut state = self.control_block.state();
            state.figures.programs_sent += bundle.programs.len() as u64;
            state.figures.findings_sent += bundle.findings.len() as u64;
            if let count @ 1.. = parcel.too_large {
                let limit = MAX_ITEM >> 20;
                let text = format!("programs or findings over {limit} MiB are not shared: {count}");
                state.news.push(News::Warning(text));
            }
            parcel.note_in(&mut state.sent);
            if let Some(key) = key {
                self.incoming.own.insert(key.name.clone());
                state.sent.last = Some(key);
            }
            // What was saved meanwhile waits, or a slow storage would get a trickle of tiny bundles.
            if !is_full {
                break;
            }
        }
        Ok(())
    }

    /// Pauses when the next sync is `due`, so that a long catching-up holds back no sending.
    fn receive(&mut self, due: Instant) -> Result<(), Trouble> {
        self.incoming.begin(&self.shelves);
        loop {
            let waits = |it: &mut State| it.is_inbox_full() && !it.is_ending;
            let state = self.control_block.wait_while(due, waits);
            if state.is_ending || state.is_inbox_full() {
                return Ok(());
            }
            drop(state);
            let arrival = self.incoming.next(&mut self.shelves);
            let mut state = self.control_block.state();
            state.cursor = self.incoming.cursor();
            match arrival? {
                None => return Ok(()),
                Some(Arrival::Bundle(_, bundle)) if state.sent.runs.contains(&bundle.run) => {}
                Some(Arrival::Bundle(key, bundle)) => state.inbox.push_back((key, bundle)),
                Some(Arrival::Damaged(text)) => {
                    state.figures.damaged += 1;
                    if state.figures.damaged <= DAMAGE_WARNINGS {
                        let text = format!("{text}; it is passed over, and tried again later");
                        state.news.push(News::Warning(text));
                    }
                }
            }
            if Instant::now() >= due {
                return Ok(());
            }
        }
    }
}
