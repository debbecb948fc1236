//! Patches from other workers. Each waits at its message, runs once, and is then judged as any
//! mutant is.

use std::time::{Duration, Instant};

use env::probes::Watch;

use super::subject::{Subject, observation};
use super::{Import, PatchSearch, Worker, site_of};
use crate::target::Target;
use crate::{Error, Result};

/// Imports may take as long as the visit's own mutants do, and this much more.
const EXTRA_TIME: Duration = Duration::from_millis(50);

impl PatchSearch {
    pub fn add_imports(&mut self, imports: Vec<Import>) {
        for import in imports {
            if let Some(site) = site_of(&self.sites, &import.patch) {
                self.sites[site].imports.push_back(import);
            }
        }
    }

    /// The delivery of each import that has not been judged. Those that never can be are dropped.
    pub fn unfinished_imports(&mut self) -> Vec<u64> {
        let closed = self.sites.iter_mut().filter(|site| site.closed);
        closed.for_each(|site| site.imports.clear());
        let waiting = self.sites.iter().flat_map(|site| &site.imports);
        let running = self.running_imports.values().copied();
        (waiting.map(|import| import.delivery).chain(running)).collect()
    }
}

impl<T: Target> Worker<'_, T> {
    pub(super) fn try_imports(&mut self, site: usize, time: Duration) -> Result<()> {
        let (began, worker) = (Instant::now(), self.place.executor);
        while began.elapsed() < time + EXTRA_TIME && !self.is_over() {
            let mut search = self.shared.search();
            let Some(import) = search.sites[site].imports.pop_front() else {
                break;
            };
            search.running_imports.insert(worker, import.delivery);
            drop(search);
            let tried = self.try_import(site, import);
            // One that was cut off stays unfinished, so that the next run gets it again.
            if tried
                .as_ref()
                .err()
                .is_none_or(Error::is::<env::Unfaithful>)
            {
                self.shared.search().running_imports.remove(&worker);
            }
            tried?;
        }
        Ok(())
    }

    fn try_import(&mut self, site: usize, Import { delivery, patch }: Import) -> Result<()> {
        let depth = self.full_depth(site)?;
        let (shared, began) = (self.shared, Instant::now());
        let timeout = shared.search().sites[site].timeout(shared.rules.timeout);
        let run = self.run_one(&patch, Watch::New, depth, timeout)?;
        let cost = began.elapsed();

        let mut search = shared.search();
        search.spend("import", run.differs.into(), cost);
        search.judge(site, &patch, &run, &shared.rules);
        if run.is_sound() && run.differs {
            let subject = Subject {
                delivery: Some(delivery),
                ..search.subject(patch)
            };
            let shown = observation(run.signal.clone(), true);
            (search.engine).observe(&subject, &shown, cost, self.place.executor, None);
        } else {
            search.engine.see(&run.signal);
        }
        let requests = search.take_reruns(self.place);
        drop(search);
        self.serve(site, requests, run.signal)
    }
}
