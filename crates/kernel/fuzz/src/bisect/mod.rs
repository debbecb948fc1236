//! Names the commit that brought a finding's bug in, or the one that fixed it.
//!
//! `search` takes the steps and `graph` picks their commits; neither knows of git or guests. This
//! file joins them to real builds. `docs/internals/bisection.md` explains the method.

mod builds;
mod ends;
mod graph;
mod modules;
mod search;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use kbuild::{BuildProgress, DoesNotBuild, Repository};
use store::Finding;

pub use self::builds::{Builds, Built, Parts};
pub use self::ends::Named;
use self::search::{Bench, Evidence, Search};
pub use self::search::{Conclusion, Ends, Judgement, Step};
pub use self::stored::Bisected;
use crate::proof::{Plan, Retry, Tally};
use crate::repro::{Header, PROGRAM_FILE};
use crate::{Calls, Error, Result, Setting};

/// A round costs far less than a boot, so a reproducer that may miss gets more of them.
const REPEATS_IF_FLAKY: u32 = 8;
/// The modules of the bad end are kept apart, since a reproducer that is made there names them.
pub const BAD_END_SLOT: &str = "bad";

pub enum Event<'a> {
    Building(&'a str, BuildProgress),
    /// Another guest is about to run the reproducer at this commit.
    Running(&'a str, &'a Tally),
    /// With the number of commits that are still suspect.
    Judged(&'a Step, usize),
}

pub struct Bisection<'a, 'b> {
    pub finding: &'a Finding,
    pub ends: &'a Ends,
    pub builds: &'a mut Builds<'b>,
    pub calls: &'a Calls,
    pub setting: &'a Setting,
    /// Changes whenever commits would be built differently.
    pub recipe: &'a str,
    /// Forget what earlier runs have found.
    pub again: bool,
    pub stop: &'a AtomicBool,
    pub tell: &'a dyn Fn(Event<'_>),
}

/// As the kernel's commit messages cite one. It is not yet safe to print.
pub fn cite(repository: &Repository, commit: &str) -> String {
    let format = ["--max-count=1", "--abbrev=12", "--format=%h (\"%s\")"];
    let listed = repository.git(["rev-list"].into_iter().chain(format).chain([commit, "--"]));
    let cited = listed
        .ok()
        .and_then(|it| Some(it.lines().nth(1)?.to_owned()));
    cited.unwrap_or_else(|| commit.into())
}

impl Bisection<'_, '_> {
    /// Each commit's result is stored at once, so the same call goes on after an interruption.
    pub fn run(self) -> Result<Conclusion> {
        let (finding, ends, repository) = (self.finding, self.ends, self.builds.repository);
        let (header, mut stored) = (Header::of(finding), Bisected::read(finding));
        let program = finding.attachment(PROGRAM_FILE).ok().flatten();
        let guest = &self.setting.guest;
        let conditions = format!(
            "{:?}",
            (program, self.recipe, guest, &self.setting.descriptions)
        );
        let conditions = blake3::hash(conditions.as_bytes()).to_string();
        if self.again || stored.conditions != conditions {
            (stored.conditions, stored.commits) = (conditions, BTreeMap::new());
        }
        let counted = header.as_ref().and_then(|it| it.reproduced);
        let is_sure = counted.is_some_and(|it| it.hits > 0 && it.hits == it.tries);
        let known = stored.commits.clone();
        let mut guests = Guests {
            repeats: if is_sure { 1 } else { REPEATS_IF_FLAKY },
            has_derived_calls: header.is_some_and(|it| !it.derived.is_empty()),
            bisection: self,
            stored,
        };
        let search = Search {
            bench: &mut guests,
            graph: ends::history(repository, ends)?,
            ends,
            known,
            steps: Vec::new(),
        };
        let concluded = search.run(counted.map_or(0, crate::repro::guests_needed));

        let mut stored = guests.stored;
        if !concluded.as_ref().is_err_and(Error::is_interrupted) {
            // What stood in their way may be mended before the next run.
            stored.commits.retain(|_, it| it.obstacle.is_none());
            stored
                .commits
                .retain(|commit, it| commit != ends.bad() || it.hits > 0);
        }
        if let Some(commit) = concluded.as_ref().ok().and_then(Conclusion::commit) {
            let cited = Some(cite(repository, commit));
            match ends.is_fix {
                true => stored.fixed_by = cited,
                false => stored.first_bad = cited,
            }
        }
        stored.write(finding)?;
        concluded
    }
}

struct Guests<'a, 'b> {
    bisection: Bisection<'a, 'b>,
    stored: Bisected,
    repeats: u32,
    has_derived_calls: bool,
}

impl Guests<'_, '_> {
    fn tally(&self, commit: &str, built: Built, goes_on: &dyn Fn(&Tally) -> bool) -> Result<Tally> {
        let Bisection {
            finding,
            calls,
            stop,
            tell,
            ..
        } = self.bisection;
        let mut setting = self.bisection.setting.clone();
        setting.guest.modules = built.modules;
        let retry = Retry {
            finding,
            kernel: &built.kernel,
            calls,
            setting: &setting,
            stop,
        };
        let tally_while = |retry: Retry<'_>, holds: &dyn Fn(&Tally) -> bool| {
            retry.tally(&Plan {
                repeats: self.repeats,
                goes_on: &|tally| {
                    tell(Event::Running(commit, tally));
                    holds(tally) && goes_on(tally)
                },
            })
        };
        let may_need_fitting =
            |tally: &Tally| self.has_derived_calls && tally.hits == 0 && tally.shortfall.is_some();
        let tally = tally_while(retry, &|it| !may_need_fitting(it))?;
        if !may_need_fitting(&tally) {
            return Ok(tally);
        }
        // The commit may have the same command with another struct, and so with another number.
        let derived = crate::derive(&built.kernel, &setting.guest, stop, &|_| {});
        let here = derived.and_then(|it| Calls::load(&setting.descriptions, it, &|_| {}));
        let calls = here.as_ref().unwrap_or(calls);
        tally_while(Retry { calls, ..retry }, &|_| true)
    }
}

impl Bench for Guests<'_, '_> {
    fn run(&mut self, commit: &str, goes_on: &dyn Fn(&Tally) -> bool) -> Result<Evidence> {
        let Bisection {
            ends, stop, tell, ..
        } = self.bisection;
        let slot = if commit == ends.bad() {
            BAD_END_SLOT
        } else {
            "step"
        };
        let mut progress = |it| tell(Event::Building(commit, it));
        let built = match self.bisection.builds.at(commit, slot, &mut progress) {
            Err(error) if error.is::<DoesNotBuild>() => {
                return Ok(Evidence {
                    obstacle: Some(format!("it does not build: {error}")),
                    ..Evidence::default()
                });
            }
            built => built?,
        };
        let tally = self.tally(commit, built, goes_on)?;
        // The signal may have ended a guest too, which is not the commit's fault.
        if stop.load(Ordering::Relaxed) {
            return Err(Error::interrupted());
        }
        Ok(Evidence {
            hits: tally.hits,
            quiet: tally.quiet,
            shortfall: tally.shortfall.clone(),
            obstacle: tally.standing(u32::MAX).doubt(),
        })
    }

    fn keep(&mut self, known: &BTreeMap<String, Evidence>) -> Result<()> {
        self.stored.commits.clone_from(known);
        self.stored.write(self.bisection.finding)
    }

    fn tell(&mut self, step: &Step, left: usize) {
        (self.bisection.tell)(Event::Judged(step, left));
    }

    fn cite(&self, commit: &str) -> String {
        cite(self.bisection.builds.repository, commit)
    }
}
