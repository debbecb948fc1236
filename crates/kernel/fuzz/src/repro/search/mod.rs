//! The stages of the search: find a case, shrink it, count it, and count its C.

mod narrow;
mod reduce;
mod shrink;

use std::time::Duration;

use store::Reproduced;
use syzlang::Target;

use super::TRIES;
use super::boots::Start;
use super::case::{Case, Needs};
use super::check::guests_needed;
use super::life::Life;
use super::progress::{Form, ReproProgress, Stage};
use crate::{Error, Result};

/// Fresh guests for each way to run the last programs, and the fewest for an earlier reproducer.
const SUSPECT_ATTEMPTS: u32 = 2;
const EARLIER_ATTEMPTS: u32 = 3;
/// A bug that took N rounds once is given this many times N. If N is its mean, it then stays away
/// for one trial in 3,000.
const ROUNDS_MARGIN: u32 = 8;
/// A case that should have fired and did not gets at least this many rounds.
const MANY_ROUNDS: u32 = 128;
/// Fewer hits than this say too little about the rounds that are needed.
const HITS_TO_TRIM: u64 = 4;
/// The boots that each [`TRIES`] guests of a count come from, while none of them misses.
pub(super) const COUNTED_BOOTS: u64 = 3;

/// How the search runs cases and stores its state. Tests put a fake kernel behind it.
pub(super) trait Rig {
    /// Runs `case` once. With `hurry`, a known hang counts as soon as the guest sticks at its place.
    fn run(&mut self, case: &Case, start: Start, hurry: bool) -> Result<Verdict>;
    fn has_used_guest(&self, case: &Case) -> bool;
    /// Whether the case's C gives the title in a fresh guest. `None` if it cannot be compiled.
    fn run_c(&mut self, case: &Case, form: Form, start: Start, hurry: bool)
    -> Result<Option<bool>>;
    /// Asked before each step. Without time for another, the search ends as if interrupted.
    fn goes_on(&mut self, progress: &ReproProgress, best: &Case) -> bool;
    /// Stores the state, which has changed for the better.
    fn keep(&mut self, progress: &ReproProgress, best: &Case) -> Result<()>;
}

pub(super) struct Verdict {
    pub fresh: bool,
    /// `None` unless the report has the finding's title.
    pub hit: Option<Hit>,
}

/// Where the run had got to when the report came.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Hit {
    pub round: u32,
    /// How many of that round's programs had begun, and how many calls of the last of them.
    pub programs: usize,
    pub calls: usize,
    /// One of those calls had not returned.
    pub in_call: bool,
    /// From the start of the round.
    pub elapsed: Duration,
    /// The hang was not waited out.
    pub hurried: bool,
}

/// A reproducer that has yet to fire on this kernel, and its figures from before.
pub(super) type Earlier<'a> = (&'a Case, Option<Reproduced>);

/// What may give the bug, in the order in which it is tried.
#[derive(Default)]
pub(super) struct Suspects {
    pub cases: Vec<Case>,
    /// With the conditions to run it under.
    pub life: Option<(Life, Needs)>,
}

pub(super) struct CaseSearch<'a, R> {
    pub rig: &'a mut R,
    pub target: &'a Target,
    pub progress: ReproProgress,
    /// It has fired in a fresh guest. It has no programs until one has.
    pub best: Case,
    /// Fresh guests to count in.
    pub tries: u64,
}

impl<R: Rig> CaseSearch<'_, R> {
    /// Goes on from the stage that it is in.
    pub fn run(&mut self, earlier: Option<Earlier<'_>>, suspects: &Suspects) -> Result<()> {
        // Storing it again would undo what the user has done to its files since.
        let counted = (self.progress.count.tries).min(self.progress.c_count.tries);
        if self.progress.stage == Stage::Done && counted >= self.tries {
            return Ok(());
        }
        // There may be more suspects than last time, or more tries.
        self.progress.stage = match self.progress.stage {
            Stage::NotFound => Stage::Locating,
            Stage::Done | Stage::CountingC => Stage::Counting,
            stage => stage,
        };
        loop {
            self.progress.stage = match self.progress.stage {
                Stage::Locating => self.locate(earlier, suspects)?,
                Stage::ShrinkingOptions => self.shrink_options()?,
                Stage::Shrinking => self.shrink()?,
                Stage::Counting => self.count()?,
                Stage::CountingC => self.count_c()?,
                Stage::NotFound | Stage::Done => return Ok(()),
            };
            self.keep()?;
        }
    }

    pub fn keep(&mut self) -> Result<()> {
        if self.progress.has_case() {
            self.progress.best = Some(self.best.key(self.target));
        }
        self.rig.keep(&self.progress, &self.best)
    }

    fn step(&mut self) -> Result<()> {
        let goes_on = self.rig.goes_on(&self.progress, &self.best);
        goes_on.then_some(()).ok_or(Error::interrupted())
    }

    /// Runs `case` until it fires in a fresh guest, or has missed `attempts` times in all. Each
    /// attempt after the first has a boot of its own, since some bugs depend on that.
    fn attempt(&mut self, case: &Case, fresh: bool, attempts: u32) -> Result<Option<Hit>> {
        let key = case.key(self.target);
        let hurry = self.progress.has_case() && !self.progress.patient;
        while let misses = self.progress.misses.get(&key).map_or(0, |it| *it)
            && misses < attempts
        {
            self.step()?;
            let start = match (misses, fresh) {
                (0, false) => Start::Used,
                (0, true) => Start::Restored(0),
                _ => Start::Booted,
            };
            let mut verdict = self.rig.run(case, start, hurry)?;
            if verdict.hit.is_some() && !verdict.fresh {
                // It may owe that to what an earlier candidate left behind.
                verdict = self.rig.run(case, Start::Restored(0), hurry)?;
            }
            if let Some(hit) = verdict.hit {
                self.progress.hurried = hit.hurried;
                return Ok(Some(hit));
            }
            *self.progress.misses.entry(key).or_default() += 1;
            self.progress.count.tries += u64::from(!self.progress.has_case());
        }
        Ok(None)
    }

    /// What was counted of the last best case says nothing of this one.
    fn adopt(&mut self, case: Case) {
        self.best = case;
        self.progress.count = Reproduced::default();
        self.progress.c_count = Reproduced::default();
        self.progress.latest_round = 0;
    }

    fn locate(&mut self, earlier: Option<Earlier<'_>>, suspects: &Suspects) -> Result<Stage> {
        // One that is known to be flaky must not lose its place to a few misses.
        if let Some((case, count)) = earlier
            && let count = count.filter(|it| 0 < it.hits && it.hits < it.tries)
            && let attempts = count.map_or(0, guests_needed).max(EARLIER_ATTEMPTS)
            && let Some(hit) = self.attempt(case, true, attempts)?
        {
            self.adopt(with_rounds_for(case, hit));
            return Ok(Stage::ShrinkingOptions);
        }
        for attempts in 1..=SUSPECT_ATTEMPTS {
            for case in &suspects.cases {
                if self.try_suspect(case, attempts)? {
                    return Ok(Stage::ShrinkingOptions);
                }
            }
        }
        if let Some((life, needs)) = &suspects.life
            && let Some(case) = self.narrow(life, needs)?
            && self.try_suspect(&case, SUSPECT_ATTEMPTS)?
        {
            return Ok(Stage::ShrinkingOptions);
        }
        Ok(Stage::NotFound)
    }

    /// Makes as much of it as is needed the best case, if it fires.
    fn try_suspect(&mut self, suspect: &Case, attempts: u32) -> Result<bool> {
        let Some(hit) = self.attempt(suspect, true, attempts)? else {
            return Ok(false);
        };
        let case = self.first_case(suspect, hit)?;
        self.adopt(case);
        Ok(true)
    }

    /// A report in a later round may only be late, and then one round and a wait give it too.
    /// Rounds that just pass the time would be too few on a faster machine.
    fn first_case(&mut self, suspect: &Case, hit: Hit) -> Result<Case> {
        // A scan says nothing of when the leak came about.
        if suspect.needs.guest.leaks {
            return Ok(suspect.clone());
        }
        if hit.round > 0 {
            let once = suspect.with_rounds(1);
            let late = self.rig.run(&once, Start::Restored(0), false)?.hit;
            if let Some(late) = late.filter(|it| !it.in_call) {
                return Ok(as_far_as(&once, late));
            }
        }
        Ok(as_far_as(suspect, hit))
    }

    /// The guest for the next try of a count, and whether a hang may be hurried in it.
    ///
    /// Restores of one boot differ in their random numbers and timing, but share its layout of
    /// memory. So a count spans several boots, and holds only if every guest is hit.
    fn next_try(&self, count: Reproduced) -> (Start, bool) {
        let start = match self.progress.counts_boots {
            true => Start::Booted,
            false => Start::Restored(count.tries * COUNTED_BOOTS / self.tries.min(TRIES)),
        };
        (start, count.hits > 0 && !self.progress.patient)
    }

    fn count(&mut self) -> Result<Stage> {
        while self.progress.count.tries < self.tries {
            self.step()?;
            let (start, hurry) = self.next_try(self.progress.count);
            let hit = self.rig.run(&self.best, start, hurry)?.hit;
            if hit.is_none() && !hurry && self.progress.hurried {
                // Shrinking has led to a case that is only slow.
                (self.progress.hurried, self.progress.patient) = (false, true);
                self.progress.count = Reproduced::default();
                self.progress.misses.clear();
                return Ok(Stage::Locating);
            }
            self.progress.hurried &= hurry;
            let more = repeated(&self.best);
            if hit.is_none() && !self.progress.repeated && more != self.best {
                // It is flaky, so smaller cases may have missed by chance too.
                self.progress.repeated = true;
                self.adopt(more);
                return Ok(Stage::ShrinkingOptions);
            }
            if hit.is_none() && !std::mem::replace(&mut self.progress.counts_boots, true) {
                self.progress.count = Reproduced::default();
                continue;
            }
            self.progress.count.tries += 1;
            if let Some(hit) = hit {
                self.progress.count.hits += 1;
                self.progress.latest_round = hit.round.max(self.progress.latest_round);
            }
            self.keep()?;
        }
        let Reproduced { hits, tries } = self.progress.count;
        // Every hit came within these rounds, so the count holds for them too.
        if hits >= HITS_TO_TRIM {
            self.best.needs.rounds = match self.progress.latest_round {
                0 if !self.progress.repeated => 1,
                round => (self.best.needs.rounds).min(round.saturating_add(1).saturating_mul(4)),
            };
        }
        if hits > 0 && hits < tries - tries / 5 && !self.progress.by_boot {
            (self.progress.by_boot, self.progress.fresh_only) = (true, true);
            self.progress.misses.clear();
            return Ok(Stage::ShrinkingOptions);
        }
        Ok(Stage::CountingC)
    }

    fn count_c(&mut self) -> Result<Stage> {
        while self.progress.c_count.tries < self.tries {
            self.step()?;
            let form = self.progress.c_form;
            let (start, hurry) = self.next_try(self.progress.c_count);
            let Some(hit) = self.rig.run_c(&self.best, form, start, hurry)? else {
                break;
            };
            if let Some(next) = form.next().filter(|_| !hit) {
                self.progress.c_form = next;
                self.progress.c_count = Reproduced::default();
            } else if !hit && !std::mem::replace(&mut self.progress.counts_boots, true) {
                self.progress.c_count = Reproduced::default();
            } else {
                self.progress.c_count.tries += 1;
                self.progress.c_count.hits += u64::from(hit);
            }
            self.keep()?;
        }
        self.progress.misses.clear();
        Ok(Stage::Done)
    }
}

pub(super) fn repeated(case: &Case) -> Case {
    case.with_rounds(MANY_ROUNDS.max(case.needs.rounds.saturating_mul(ROUNDS_MARGIN)))
}

/// With more rounds if `hit` came late in those that it has.
fn with_rounds_for(case: &Case, hit: Hit) -> Case {
    let wanted = (hit.round + 1).saturating_mul(ROUNDS_MARGIN);
    match hit.round > 0 && wanted / 2 > case.needs.rounds && !case.needs.guest.leaks {
        true => case.with_rounds(wanted),
        false => case.clone(),
    }
}

/// A suspect without what came after the report, and with the rounds and the wait that it took.
fn as_far_as(suspect: &Case, hit: Hit) -> Case {
    let mut case = match hit.round {
        0 => suspect.with_rounds(1),
        round => suspect.with_rounds((round + 1).saturating_mul(ROUNDS_MARGIN)),
    };
    // A late report would hardly come in the very program in which it came the first time.
    let is_prompt = hit.in_call && hit.programs == suspect.programs.len();
    let wait = (2 * hit.elapsed + Duration::from_millis(200)).min(2 * suspect.needs.wait);
    case.needs.wait = match is_prompt {
        true => Duration::ZERO,
        false => Duration::from_millis((wait.as_millis() as u64).next_multiple_of(100)),
    };
    if hit.round == 0 {
        case.programs.truncate(hit.programs.max(1));
        if let Some(last) = case.programs.last_mut().filter(|_| hit.calls > 0) {
            *last = last.truncated(hit.calls);
        }
    }
    case
}
