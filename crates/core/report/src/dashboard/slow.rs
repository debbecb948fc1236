//! A value that may take seconds to work out. No request waits for it for long.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use store::Reader;

use super::Failure;
use super::site::{Site, Visit};

/// Enough for a small campaign, whose pages are then never behind.
const PATIENCE: Duration = Duration::from_millis(40);

/// Long enough for a page that waits for a value to come back for it.
const SHORTEST_LIFE: Duration = Duration::from_secs(2);

/// Or the text of the failure.
type Outcome<T> = Result<Arc<T>, String>;
/// Changes with whatever a run saves.
type Version = [u64; 4];

struct Kept<T> {
    outcome: Outcome<T>,
    question: String,
    version: Version,
    fresh_until: Instant,
}

struct Slot<T> {
    kept: Option<Kept<T>>,
    is_working: bool,
}

pub struct Slow<T> {
    /// During a run, a value is kept for this many times what it cost.
    thrift: u32,
    slot: Arc<(Mutex<Slot<T>>, Condvar)>,
}

pub struct Answer<T> {
    /// The last one to the same question.
    pub latest: Option<Outcome<T>>,
    /// A newer one is being worked out.
    pub is_coming: bool,
}

impl<T: Send + Sync + 'static> Slow<T> {
    pub fn new(thrift: u32) -> Self {
        let slot = Slot {
            kept: None,
            is_working: false,
        };
        let slot = Arc::new((Mutex::new(slot), Condvar::new()));
        Self { thrift, slot }
    }

    pub fn get(
        &self,
        visit: &Visit<'_>,
        question: &str,
        work: impl FnOnce(&Site, &Reader) -> Result<T, Failure> + Send + 'static,
    ) -> Answer<T> {
        let status = visit.status;
        let version = [
            status.corpus,
            status.dormant,
            status.coverage_corpus,
            status.run.executions,
        ];
        let is_good = |kept: &Kept<T>| {
            let is_fresh = Instant::now() < kept.fresh_until;
            let is_current = kept.version == version && (kept.outcome.is_ok() || is_fresh);
            kept.question == question && (is_current || status.live && is_fresh)
        };
        let mut slot = self.slot.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !slot.is_working && !slot.kept.as_ref().is_some_and(is_good) {
            slot.is_working = true;
            let (shared, site) = (Arc::clone(&self.slot), Arc::clone(visit.site));
            let (question, thrift) = (question.to_owned(), self.thrift);
            std::thread::spawn(move || {
                let began = Instant::now();
                let read = move || work(&site, &Reader::open(&site.dir)?);
                let outcome = std::thread::spawn(read).join();
                let outcome =
                    outcome.unwrap_or_else(|_| Err("a bug in trapline stopped it".into()));
                let mut slot = shared.0.lock().unwrap_or_else(PoisonError::into_inner);
                slot.is_working = false;
                slot.kept = Some(Kept {
                    outcome: outcome.map(Arc::new).map_err(|it| it.to_string()),
                    question,
                    version,
                    fresh_until: Instant::now() + SHORTEST_LIFE.max(began.elapsed() * thrift),
                });
                shared.1.notify_all();
            });
            let waited = self
                .slot
                .1
                .wait_timeout_while(slot, PATIENCE, |it| it.is_working);
            slot = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        let kept = slot.kept.as_ref().filter(|it| it.question == question);
        Answer {
            latest: kept.map(|it| it.outcome.clone()),
            is_coming: slot.is_working,
        }
    }
}
