//! Choosing the next run: the engine's, then follow-up work within its share, then exploring.

use engine::Place;
use program::{Manner, Program};
use rand::Rng;

use super::shares::Work;
use super::{Mechanism, Origin, PickerKind, Plan, Search, Strategy};
use crate::fuzz::subject::Subject;

/// Exploring programs between two spells of re-runs. The first re-run of a spell pays for all the
/// cleaning that exploration has put off.
const STRETCH: u64 = 128;
/// After the first number of programs in a row were held back, the next runs without its guilty
/// calls. After the second, nothing else seems to be enabled, and it runs with them.
const HOLD_BACK_TRIES: (u32, u32) = (4, 256);
/// The part of the explorer's programs that trace comparisons instead of edges.
const COMPARING: f64 = 1.0 / 48.0;
/// How often a mutant keeps its parent's failed allocation or concurrency.
const KEEP_MANNER: f64 = 0.25;

impl<'t> Search<'t> {
    /// `None` when there is nothing to run for now. `stretch` is the guest's own count of
    /// programs to explore before its next re-runs.
    pub fn plan(&mut self, place: Place, stretch: &mut u64) -> Option<Plan<'t>> {
        if self.unplanned == 0 {
            return None;
        }
        let request = match () {
            () if self.options.setting.guest.blind => None,
            () if self.options.retriage_only => Some(self.engine.next_retriage(place)?),
            () if *stretch > 0 => None,
            () => self.engine.next(place),
        };
        if request.is_none() {
            // Triage takes a spell for each run, which a short campaign could not wait for.
            let next = STRETCH.min(self.counters.calls / 128);
            *stretch = stretch.checked_sub(1).unwrap_or(next);
        }
        self.unplanned -= 1;
        Some(match request {
            Some(it) => Plan::Rerun(Origin::Engine(it.ticket, it.purpose), it.program),
            None => self.explore(),
        })
    }

    fn explore(&mut self) -> Plan<'t> {
        let mut tries = 0;
        loop {
            let waiting = self.postponed.pop().or_else(|| self.follow_up());
            let (origin, program) = waiting.unwrap_or_else(|| self.make());
            tries += 1;
            let allowed = match tries > HOLD_BACK_TRIES.1 {
                true => Some(program),
                false => self.held_back(&origin, program, tries > HOLD_BACK_TRIES.0),
            };
            let Some(program) = allowed else {
                if let Origin::Import(import) = &origin {
                    self.imports.end(import);
                }
                continue;
            };
            origin.work().inspect(|&work| self.shares.reserve(work));
            let Origin::Import(import) = &origin else {
                return Plan::Explore(origin, program);
            };
            // It has one chance to show its signal, which another program's leavings could hide.
            let mut subject = Subject::with_text(&self.calls.target, &program, &import.text);
            subject.delivery = Some(import.delivery);
            return Plan::Rerun(origin, subject);
        }
    }

    fn follow_up(&mut self) -> Option<(Origin, Program)> {
        loop {
            let work = self.shares.due(self.explorer.is_between_broods())?;
            match self.next_of(work) {
                None => self.shares.rest(work),
                next => return next,
            }
        }
    }

    /// Nothing waits for a mechanism that is off.
    fn next_of(&mut self, work: Work) -> Option<(Origin, Program)> {
        let (target, steering) = (&self.calls.target, self.steering.as_ref());
        let costs = &self.costs;
        let in_focus = |call| steering.is_none_or(|it| it.is_in_focus(call));
        match work {
            Work::Hints => self.hints.next(target, costs, in_focus, &mut self.rng),
            Work::Bursts => loop {
                let (lead, stem) = self.bursts.next(target, costs, in_focus)?;
                if let Some(burst) = self.explorer.burst(&stem, lead, costs, &mut self.rng) {
                    return Some((Origin::Burst(lead), burst));
                }
            },
            Work::Faults => self.faults.next(target, costs, in_focus),
            Work::Races if !self.has(Mechanism::Races) => None,
            Work::Races => {
                let (parent, program) = self.explorer.race(&mut self.engine, &mut self.rng)?;
                Some((Origin::Race { parent }, program))
            }
            Work::Imports => {
                let import = self.imports.begin_next()?;
                let program = Program::parse_again(target, &import.text).unwrap_or_default();
                Some((Origin::Import(import), program))
            }
            Work::Relations => {
                let experiment = self.explorer.relations.next_experiment()?;
                let program = experiment.program(target);
                Some((Origin::Experiment(experiment), program))
            }
        }
    }

    fn make(&mut self) -> (Origin, Program) {
        let window = self.windows.current;
        let (mut made, mut program) = self.explorer.make(window, &mut self.engine, &mut self.rng);
        self.thin_manners(&mut program);
        made.compares = self.has(Mechanism::Hints) && self.rng.random_bool(COMPARING);
        if self.has(Mechanism::Remote) && !made.compares {
            (self.remote).sample(&mut program, &self.explorer.uniform, &mut self.rng);
        }
        (Origin::Made(made), program)
    }

    /// Manners are slow, and have their own shares of the time, so few mutants inherit them.
    fn thin_manners(&mut self, program: &mut Program) {
        let keeps = self.rng.random_bool(KEEP_MANNER);
        let faults = keeps && self.has(Mechanism::Faults);
        let races = keeps && self.has(Mechanism::Races);
        for call in &mut program.calls {
            let old = call.manner;
            call.manner = Manner {
                fail_nth: old.fail_nth * u32::from(faults),
                concurrent: old.concurrent && races,
                rerun: old.rerun * u32::from(races),
                remote: false,
            };
        }
    }

    /// Experiments are wasted unless the relations picker gets windows.
    pub(super) fn learns_relations(&self) -> bool {
        match self.options.search.strategy {
            Strategy::Bandit | Strategy::RoundRobin => true,
            Strategy::Only(picker) => picker == PickerKind::Relations,
        }
    }
}
