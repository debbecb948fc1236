//! Making the best case smaller: its options, its programs, their calls, and their arguments.

use program::Program;

use super::reduce::reduce;
use super::{CaseSearch, Rig, repeated, with_rounds_for};
use crate::Result;
use crate::repro::boots::Start;
use crate::repro::case::{Case, Needs};
use crate::repro::options;
use crate::repro::progress::Stage;

/// Guests for each candidate, where only some boots show the bug.
const BOOTS: u32 = 3;

impl<R: Rig> CaseSearch<'_, R> {
    /// Each of these costs a boot, hit or miss, so they are tried once, and first.
    pub(super) fn shrink_options(&mut self) -> Result<Stage> {
        'again: loop {
            for guest in options::plainer(&self.best.needs.guest) {
                let needs = Needs {
                    guest,
                    ..self.best.needs.clone()
                };
                match self.try_needs(needs) {
                    Ok(true) => continue 'again,
                    // Without its device, say, the set-up program fails and no guest comes up.
                    Ok(false) => {}
                    Err(ref error) if !error.is_interrupted() => {}
                    Err(error) => return Err(error),
                }
            }
            return Ok(Stage::Shrinking);
        }
    }

    pub(super) fn shrink(&mut self) -> Result<Stage> {
        loop {
            let before = self.best.clone();
            self.fewer_programs()?;
            // Backwards, since a program that loses all its calls goes.
            for index in (0..self.best.programs.len()).rev() {
                self.fewer_calls(index)?;
            }
            self.join_programs()?;
            for index in 0..self.best.programs.len() {
                self.plainer_calls(index)?;
                self.fewer_details(index)?;
            }
            self.separate_workers()?;
            if self.best == before {
                return Ok(match self.misses_were_sound()? {
                    true => Stage::Counting,
                    false => Stage::ShrinkingOptions,
                });
            }
        }
    }

    /// The guest in which the last candidates missed must still be able to show the bug. If it is
    /// not, this makes the search more careful.
    fn misses_were_sound(&mut self) -> Result<bool> {
        let hurry = !self.progress.patient;
        if self.progress.fresh_only
            || !self.rig.has_used_guest(&self.best)
            || self.rig.run(&self.best, Start::Used, hurry)?.hit.is_some()
        {
            return Ok(true);
        }
        let more = repeated(&self.best);
        if !self.progress.repeated && self.rig.run(&more, Start::Used, hurry)?.hit.is_some() {
            self.progress.repeated = true;
            self.adopt(more);
        } else {
            self.progress.fresh_only = true;
        }
        self.progress.misses.clear();
        Ok(false)
    }

    /// Makes `case` the best if it fires.
    fn try_case(&mut self, case: Case) -> Result<bool> {
        if case.programs.is_empty() || case == self.best {
            return Ok(case == self.best);
        }
        let attempts = if self.progress.by_boot { BOOTS } else { 1 };
        let Some(hit) = self.attempt(&case, self.progress.fresh_only, attempts)? else {
            return Ok(false);
        };
        self.adopt(with_rounds_for(&case, hit));
        self.keep().map(|()| true)
    }

    fn try_needs(&mut self, needs: Needs) -> Result<bool> {
        let programs = self.best.programs.clone();
        self.try_case(Case { programs, needs })
    }

    fn try_programs(&mut self, mut programs: Vec<Program>) -> Result<bool> {
        programs.retain(|program| !program.calls.is_empty());
        let needs = self.best.needs.clone();
        self.try_case(Case { programs, needs })
    }

    /// Tries `programs` with another at `index`.
    fn try_in(&mut self, programs: &[Program], index: usize, program: Program) -> Result<bool> {
        let mut programs = programs.to_vec();
        programs[index] = program;
        self.try_programs(programs)
    }

    /// Whether the best case has become smaller, by another program at `index`.
    fn try_instead(&mut self, index: usize, program: Program) -> Result<bool> {
        let programs = self.best.programs.clone();
        Ok(program != programs[index] && self.try_in(&programs, index, program)?)
    }

    /// How cautiously to reduce: the cheaper a miss is beside a restore, the more so.
    fn parts(&self) -> usize {
        match self.best.programs.len() * self.best.needs.rounds as usize {
            _ if self.progress.fresh_only || self.best.needs.guest.leaks => 2,
            ..=8 => 16,
            _ => 4,
        }
    }

    /// The last program is taken to be needed until the end, since the report came in it.
    fn fewer_programs(&mut self) -> Result<()> {
        let all = self.best.programs.clone();
        reduce(all.len() - 1, self.parts(), |kept| {
            let wanted = all.iter().zip(kept.iter().chain([&true]));
            self.try_programs(wanted.filter(|it| *it.1).map(|it| it.0.clone()).collect())
        })?;
        let mut earlier = self.best.programs.clone();
        earlier.pop();
        self.try_programs(earlier).map(drop)
    }

    /// A call that is kept keeps those that make its resources. So does the very last call.
    fn fewer_calls(&mut self, index: usize) -> Result<()> {
        let (all, target) = (self.best.programs.clone(), self.target);
        let (program, is_last) = (&all[index], index + 1 == all.len());
        let length = program.calls.len();
        reduce(length - usize::from(is_last), self.parts(), |kept| {
            let mut kept = kept.to_vec();
            kept.resize(length, true);
            let chosen = Vec::from_iter((0..length).filter(|&call| kept[call]));
            for call in chosen.into_iter().flat_map(|it| program.dependencies(it)) {
                kept[call] = true;
            }
            self.try_in(&all, index, program.with_calls(target, |call| kept[call]))
        })
    }

    fn join_programs(&mut self) -> Result<()> {
        for index in (1..self.best.programs.len()).rev() {
            let mut programs = self.best.programs.clone();
            let next = programs.remove(index);
            if let Some(joined) = programs[index - 1].joined(self.target, &next) {
                self.try_in(&programs, index - 1, joined)?;
            }
        }
        Ok(())
    }

    /// Takes single calls out, whatever depends on them, and gives the rest their proper names.
    fn plainer_calls(&mut self, index: usize) -> Result<()> {
        let target = self.target;
        for call in (0..self.best.programs[index].calls.len()).rev() {
            let program = self.best.programs[index].clone();
            let fewer = (program.calls.len() > 1).then(|| {
                [
                    program.without_call(target, call),
                    program.bypassing(target, call),
                ]
            });
            for candidate in (fewer.into_iter().flatten()).chain(program.unpinned(target, call)) {
                if self.try_instead(index, candidate)? {
                    break;
                }
            }
        }
        Ok(())
    }

    fn fewer_details(&mut self, index: usize) -> Result<()> {
        let (all, target) = (self.best.programs.clone(), self.target);
        reduce(all[index].details(target), self.parts(), |kept| {
            self.try_in(&all, index, all[index].with_details(target, |it| kept[it]))
        })?;
        // What is left for these is to shorten the buffers that cannot go.
        let mut step = 0;
        while let Some(simpler) = self.best.programs[index].simplified(target, step) {
            step += usize::from(!self.try_instead(index, simpler)?);
        }
        Ok(())
    }

    fn separate_workers(&mut self) -> Result<()> {
        if self.best.programs.len() == 1 && self.best.needs.rounds == 1 {
            // A single run is in a new worker either way.
            self.best.needs.one_worker = false;
        }
        let needs = Needs {
            one_worker: false,
            ..self.best.needs.clone()
        };
        self.try_needs(needs).map(drop)
    }
}
