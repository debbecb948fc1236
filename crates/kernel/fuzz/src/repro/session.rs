//! One spell of work on one finding: joins the search to real guests and to the finding's folder.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kbuild::Kernel;
use store::{Finding, Reproduced, Reservation};

use super::case::{Case, Needs};
use super::files::c_rounds;
use super::history;
use super::lab::{Lab, Machines, Trial};
use super::progress::{Form, Progress, Stage};
use super::search::{Hit, Rig, Search, Verdict};
use crate::guest::{Cause, GuestOptions};
use crate::{Calls, Error, Result, Setting, standalone};

/// The time that the C gets: this much, and for each run of a program, up to a limit.
const C_TIME: [Duration; 3] = [
    Duration::from_secs(5),
    Duration::from_millis(100),
    Duration::from_secs(60),
];

pub struct Reproducer<'a> {
    pub finding: &'a Finding,
    pub kernel: &'a Kernel,
    pub calls: &'a Calls,
    pub setting: &'a Setting,
    /// Fresh guests to count in.
    pub tries: u64,
    /// Forget what has been tried and counted. A reproducer that exists is still tried first.
    pub again: bool,
    pub stop: &'a AtomicBool,
}

pub enum Step<'a> {
    /// A trial is about to start.
    Trying(&'a Outcome),
    /// A candidate gave this title, which is not the finding's.
    OtherTitle(&'a str),
    Warning(String),
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub stage: Stage,
    /// The best so far.
    pub case: Option<Case>,
    pub reproduced: Reproduced,
    pub reproduced_c: Option<Reproduced>,
    /// In this spell.
    pub trials: u64,
    pub guests: u64,
}

impl Reproducer<'_> {
    /// Works until it is done, `stop` is set, or `goes_on` says between two trials that the time
    /// is up. Whatever it has reached is stored.
    pub fn run(
        &self,
        _: &Reservation,
        goes_on: &dyn Fn() -> bool,
        tell: &mut dyn FnMut(Step<'_>),
    ) -> Result<Outcome> {
        let target = &self.calls.target;
        let histories = self.finding.histories().into_iter();
        let histories = Vec::from_iter(histories.map(|text| history::parse(target, &text)));
        let hangs = self.finding.kind == crashlog::Kind::Hang.as_str();
        let suspects = history::suspects(&histories, &self.plain_needs().guest, hangs);
        let mut earlier = self.read_case()?;
        if suspects.is_empty() && earlier.is_none() {
            return Err(Error::BadInput(format!(
                "{} holds no program that can be read\n  \
                 help: if the campaign's own descriptions have changed, pass the old ones with --descriptions",
                self.finding.path.display()
            )));
        }
        let progress = self.progress(earlier.as_ref())?;
        let best = earlier.take_if(|_| progress.has_case());

        let machines = Machines::default();
        let host = &self.setting.guest;
        let mut rig = Guests {
            lab: Lab::new(&machines, self.kernel, self.calls, host, self.stop),
            reproducer: self,
            goes_on,
            tell,
            title: history::title(self.finding),
            others: BTreeSet::new(),
            trials: 0,
            guests: 0,
        };
        let mut search = Search {
            rig: &mut rig,
            target,
            progress,
            best: best.unwrap_or_default(),
            tries: self.tries,
        };
        let earlier = earlier.as_ref().map(|case| (case, self.finding.reproduced));
        match search.run(earlier, &suspects) {
            Err(Error::Interrupted) => search.keep()?,
            result => result?,
        }
        Ok(search.rig.outcome(&search.progress, &search.best))
    }

    pub(super) fn plain_needs(&self) -> Needs {
        let guest = GuestOptions {
            accelerator: None,
            console_log: None,
            ..self.setting.clone().absolute().guest
        };
        Needs {
            guest,
            ..Needs::default()
        }
    }

    /// The stored progress, if it is about this kernel and the case in the folder.
    fn progress(&self, case: Option<&Case>) -> Result<Progress> {
        let kernel = self.setting.identity(self.kernel)?;
        let (stored, key) = (
            Progress::read(self.finding),
            case.map(|it| it.key(&self.calls.target)),
        );
        let is_of_case = !stored.has_case() || key.is_some() && stored.best == key;
        Ok(match !self.again && stored.kernel == kernel && is_of_case {
            true => stored,
            false => Progress {
                kernel,
                best: stored.best,
                ..Progress::default()
            },
        })
    }
}

struct Guests<'a, 't> {
    lab: Lab<'a>,
    reproducer: &'a Reproducer<'a>,
    goes_on: &'a dyn Fn() -> bool,
    tell: &'t mut dyn FnMut(Step<'_>),
    title: String,
    /// The other titles that have been told of.
    others: BTreeSet<String>,
    trials: u64,
    guests: u64,
}

impl Guests<'_, '_> {
    fn outcome(&self, progress: &Progress, best: &Case) -> Outcome {
        Outcome {
            stage: progress.stage,
            case: progress.has_case().then(|| best.clone()),
            reproduced: progress.reproduced(),
            reproduced_c: progress.reproduced_c(),
            trials: self.trials,
            guests: self.guests,
        }
    }

    fn is_wanted(&mut self, title: &str) -> bool {
        let is_wanted = self.reproducer.finding.is_titled(title) || title == self.title;
        if !is_wanted && self.others.insert(title.into()) {
            (self.tell)(Step::OtherTitle(title));
        }
        is_wanted
    }
}

fn hit(trial: &Trial) -> Hit {
    let calls = trial.executions.last().map_or(&[][..], |it| &it.calls);
    let last = calls.iter().rposition(|call| call.entered);
    Hit {
        round: trial.round,
        programs: trial.executions.len(),
        calls: last.map_or(0, |index| index + 1),
        in_call: (calls.iter()).any(|call| call.entered && call.result.is_none()),
        elapsed: trial.elapsed,
    }
}

impl Rig for Guests<'_, '_> {
    fn run(&mut self, case: &Case, fresh: bool) -> Result<Verdict> {
        let trial = self.lab.run(case, fresh)?;
        self.trials += 1;
        self.guests += u64::from(trial.fresh);
        let cause = trial.stop.as_ref().map(|stop| &stop.cause);
        let is_hit = matches!(cause, Some(Cause::Report(it)) if self.is_wanted(&it.title));
        Ok(Verdict {
            fresh: trial.fresh,
            hit: is_hit.then(|| hit(&trial)),
        })
    }

    fn has_used_guest(&self, case: &Case) -> bool {
        self.lab.has_used_guest(case)
    }

    fn run_c(&mut self, case: &Case, form: Form) -> Result<Option<bool>> {
        self.lab.end_guest();
        let binary = match standalone::compile(&self.reproducer.c_source(case, form, None)?) {
            Ok(binary) => binary,
            // Whatever ends this process may have ended the compiler too.
            Err(_) if self.reproducer.stop.load(Ordering::Relaxed) => {
                return Err(Error::Interrupted);
            }
            Err(error) => {
                (self.tell)(Step::Warning(format!("the C was not checked: {error}")));
                return Ok(None);
            }
        };
        let [least, each, most] = C_TIME;
        let runs = c_rounds(case, form) * case.programs.len() as u32;
        let limit = most.min(least + each * runs) + case.needs.wait;
        let machine = self.lab.machine(&case.needs.guest)?;
        let outcome = standalone::run(machine, &binary, limit, self.reproducer.stop)?;
        (self.trials, self.guests) = (self.trials + 1, self.guests + 1);
        Ok(Some(outcome.title().is_some_and(|it| self.is_wanted(it))))
    }

    /// Every spell makes one trial at least, so that short ones add up.
    fn goes_on(&mut self, progress: &Progress, best: &Case) -> bool {
        let outcome = self.outcome(progress, best);
        (self.tell)(Step::Trying(&outcome));
        self.trials == 0 || (self.goes_on)()
    }

    fn keep(&mut self, progress: &Progress, best: &Case) -> Result<()> {
        if let Some(warning) = self.reproducer.keep_edit()? {
            (self.tell)(Step::Warning(warning));
        }
        self.reproducer.write(progress, best)
    }
}
