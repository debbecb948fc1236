//! The runs that the engine asks for. They are made while the base replay stands at their message.

use std::time::{Duration, Instant};

use engine::{Loss, Place, Purpose, Request, Scope};
use env::probes::Watch;

use super::subject::{Subject, observation};
use super::{PatchSearch, Worker};
use crate::Result;
use crate::target::Target;

fn name(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Triage => "triage",
        Purpose::Minimise => "minimise",
        Purpose::Recheck => "recheck",
        Purpose::Retriage => "retriage",
    }
}

impl PatchSearch {
    /// The runs that a worker's latest report calls for. It must take them before it lets go of the
    /// lock, or a worker that stands at another message would get them.
    pub(super) fn take_reruns(&mut self, place: Place) -> Vec<Request<Subject>> {
        std::iter::from_fn(|| self.engine.next(place, Scope::Begun)).collect()
    }

    /// Gives up requests that cannot be run, so that their signal can be found again. The engine asks
    /// again a few times, and no worker at another message must get those.
    fn give_up(&mut self, mut requests: Vec<Request<Subject>>, place: Place) {
        while let Some(request) = requests.pop() {
            (self.engine).lost(request.ticket, Loss::Waiting, Duration::ZERO);
            requests.extend(self.take_reruns(place));
        }
    }
}

impl<T: Target> Worker<'_, T> {
    /// Rechecks, minimises or retriages those of a message's entries that are due.
    pub(super) fn rerun_due_entries(&mut self, site: usize) -> Result<()> {
        let mut ids = self.shared.search().sites[site].entries();
        while !self.is_over() {
            let mut search = self.shared.search();
            let due = std::iter::from_fn(|| ids.pop())
                .find_map(|id| Some((id, search.engine.next(self.place, Scope::Entry(id))?)));
            let Some((id, request)) = due else {
                break;
            };
            let claims = search
                .engine
                .entry(id)
                .into_iter()
                .flat_map(|it| &it.claims);
            let claimed = claims.map(|claim| claim.element).collect();
            drop(search);
            self.serve(site, vec![request], claimed)?;
        }
        Ok(())
    }

    /// Answers requests, and all that follow from them. A block is reported only once unless it is
    /// asked for, so `watched` must hold the signal that they are about.
    pub(super) fn serve(
        &mut self,
        site: usize,
        mut requests: Vec<Request<Subject>>,
        mut watched: Vec<u64>,
    ) -> Result<()> {
        let rules = &self.shared.rules;
        while let Some(request) = requests.pop() {
            let watch = if watched.is_empty() {
                Watch::New
            } else {
                Watch::These(watched.clone())
            };
            let ran = self.full_depth(site).and_then(|depth| {
                let timeout = self.shared.search().sites[site].timeout(rules.timeout);
                let began = Instant::now();
                let run = self.run_one(&request.input.patch, watch, depth, timeout)?;
                Ok((run, began.elapsed()))
            });
            let (mut run, cost) = match ran {
                Err(error) if error.is::<env::Unfaithful>() => {
                    requests.push(request);
                    let mut search = self.shared.search();
                    search.give_up(requests, self.place);
                    search.file_entries(self.shared.material);
                    return Err(error);
                }
                ran => ran?,
            };
            watched.extend(&run.signal);
            watched.sort_unstable();
            watched.dedup();

            let mut search = self.shared.search();
            (search.counters).spend(name(request.purpose), run.differs.into(), cost);
            search.judge(site, &request.input.patch, &run, rules);
            let accepted = search.sites[site].accepts(&run);
            if !run.is_sound() {
                search.engine.see(&std::mem::take(&mut run.signal));
            }
            (search.engine).complete(request.ticket, &observation(run.signal, accepted), cost);
            search.file_entries(self.shared.material);
            requests.extend(search.take_reruns(self.place));
        }

        Ok(())
    }
}
