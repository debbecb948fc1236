//! Runs the search on one finding: joins it to real guests and to the finding's folder.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use store::{Finding, Reader, Reproduced, Reservation};
use vm::Cause;
use vm::crashlog::{Report, Site};

use super::case::Case;
use super::history;
use super::inbox::Sighting;
use super::lab::{Lab, Machines, Trial};
use super::origin::Origin;
use super::progress::{Form, ReproProgress, Stage};
use super::reproducer::{Reproducer, c_rounds, is_report_stale, stored_place};
use super::search::{CaseSearch, Hit, Rig, Verdict};
use crate::bugs::{Bugs, stored_sites};
use crate::{Error, Result, standalone};

/// The C gets a base time and some for each run of a program, up to a limit.
const C_BASE_TIME: Duration = Duration::from_secs(5);
const C_TIME_PER_RUN: Duration = Duration::from_millis(100);
const C_TIME_LIMIT: Duration = Duration::from_secs(60);

/// What the caller is told while the search runs.
pub enum ReproEvent<'a> {
    /// A trial is about to start.
    Trying(&'a Outcome),
    /// A candidate gave another bug. One that is new waits for [`super::store_other_bugs`].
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
    /// Since [`Reproducer::run`] was called.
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
        tell: &mut dyn FnMut(ReproEvent<'_>),
    ) -> Result<Outcome> {
        let target = &self.calls.target;
        let histories = self.finding.histories().into_iter();
        let histories = Vec::from_iter(histories.map(|text| history::parse(target, &text)));
        let hangs = self.finding.kind == vm::crashlog::Kind::Hang.as_str();
        let suspects = history::suspects(&histories, &self.plain_needs().guest, hangs);
        let mut earlier = self.read_case()?;
        if suspects.is_empty() && earlier.is_none() {
            let folder = self.finding.path.display();
            let error = Error::bad_input(format!("{folder} holds no program that can be read"));
            return Err(error.help(
                "if the campaign's own descriptions have changed, \
                 pass the old ones with --descriptions",
            ));
        }
        let progress = self.progress(earlier.as_ref())?;
        let best = earlier.take_if(|_| progress.has_case());

        let machines = Machines::default();
        let host = &self.setting.guest;
        let known = Reader::open(self.campaign)?.findings()?;
        let mut lab = Lab::new(&machines, self.kernel, self.calls, host, self.stop);
        lab.bugs = Bugs::new(&known);
        lab.bugs
            .add(&self.finding.title, stored_place(self.finding).as_slice());
        lab.bugs.expect(&self.finding.title);
        let mut rig = Guests {
            lab,
            reproducer: self,
            goes_on,
            tell,
            identity: progress.kernel.clone(),
            known,
            latest: None,
            others: BTreeSet::new(),
            trials: 0,
            guests: 0,
        };
        let mut search = CaseSearch {
            rig: &mut rig,
            target,
            progress,
            best: best.unwrap_or_default(),
            tries: self.tries,
        };
        let earlier = earlier.as_ref().map(|case| (case, self.finding.reproduced));
        match search.run(earlier, &suspects) {
            Err(error) if error.is_interrupted() => search.keep()?,
            result => result?,
        }
        Ok(search.rig.outcome(&search.progress, &search.best))
    }

    /// The stored progress, if it is about this kernel and the case in the folder.
    fn progress(&self, case: Option<&Case>) -> Result<ReproProgress> {
        let kernel = self.setting.identity(self.kernel)?;
        let (stored, key) = (
            ReproProgress::read(self.finding),
            case.map(|it| it.key(&self.calls.target)),
        );
        let is_of_case = !stored.has_case() || key.is_some() && stored.best == key;
        let holds = stored.kernel == kernel && is_of_case && !is_report_stale(self.finding);
        Ok(match !self.again && holds {
            true => stored,
            false => ReproProgress {
                kernel,
                best: stored.best,
                ..ReproProgress::default()
            },
        })
    }
}

struct Guests<'a, 't> {
    lab: Lab<'a>,
    reproducer: &'a Reproducer<'a>,
    goes_on: &'a dyn Fn() -> bool,
    tell: &'t mut dyn FnMut(ReproEvent<'_>),
    /// Of the build that runs.
    identity: String,
    /// The campaign's findings when the work began.
    known: Vec<Finding>,
    /// The latest report of the bug from a fresh guest, with source lines, until it is stored.
    latest: Option<(Site, String)>,
    /// The other titles that have been told of.
    others: BTreeSet<String>,
    trials: u64,
    guests: u64,
}

impl Guests<'_, '_> {
    fn outcome(&self, progress: &ReproProgress, best: &Case) -> Outcome {
        Outcome {
            stage: progress.stage,
            case: progress.has_case().then(|| best.clone()),
            reproduced: progress.reproduced(),
            reproduced_c: progress.reproduced_c(),
            trials: self.trials,
            guests: self.guests,
        }
    }

    fn build_name(&self) -> String {
        let kernel = self.reproducer.kernel;
        format!("{} ({})", kernel.release, kernel.image.display())
    }

    /// Whether `report` is of the finding's bug. Another that the campaign lacks is kept.
    fn is_wanted(
        &mut self,
        case: &Case,
        report: &Report,
        site: &Site,
        console: &str,
    ) -> Result<bool> {
        let (reproducer, title) = (self.reproducer, &report.title);
        if reproducer.finding.is_titled(title) {
            return Ok(true);
        }
        if !self.others.insert(title.clone()) {
            return Ok(false);
        }
        (self.tell)(ReproEvent::OtherTitle(title));
        if !self.known.iter().any(|it| it.is_titled(title)) {
            let mut setting = reproducer.setting.clone();
            setting.guest = case.needs.guest.clone();
            let sighting = Sighting {
                kind: report.kind.as_str().into(),
                kernel: self.build_name(),
                report: self.lab.machine(&case.needs.guest)?.symbolise(&report.text),
                console: console.into(),
                programs: case.to_text(&reproducer.calls.target),
                origin: Origin {
                    kernel: reproducer.kernel.image.clone(),
                    identity: self.identity.clone(),
                    setting: setting.absolute(),
                },
            };
            sighting.post(reproducer.campaign, site)?;
        }
        Ok(false)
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
        for text in self.lab.machine(&case.needs.guest)?.take_warnings() {
            (self.tell)(ReproEvent::Warning(text));
        }
        self.trials += 1;
        self.guests += u64::from(trial.fresh);
        let mut is_hit = false;
        if let Some((stop, site)) = trial.stop.as_ref().zip(trial.site.as_ref())
            && let Cause::Report(report) = &stop.cause
        {
            is_hit = self.is_wanted(case, report, site, &stop.console)?;
            if is_hit && trial.fresh {
                let text = self.lab.machine(&case.needs.guest)?.symbolise(&report.text);
                self.latest = Some((site.clone(), text));
            }
        }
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
                return Err(Error::interrupted());
            }
            Err(error) => {
                (self.tell)(ReproEvent::Warning(format!(
                    "the C was not checked: {error}"
                )));
                return Ok(None);
            }
        };
        let runs = c_rounds(case, form) * case.programs.len() as u32;
        let limit = C_TIME_LIMIT.min(C_BASE_TIME + C_TIME_PER_RUN * runs) + case.needs.wait;
        let machine = self.lab.machine(&case.needs.guest)?;
        let outcome = standalone::run(machine, &binary, limit, self.reproducer.stop)?;
        (self.trials, self.guests) = (self.trials + 1, self.guests + 1);
        let standalone::End::Stopped(Cause::Report(mut report)) = outcome.end else {
            return Ok(Some(false));
        };
        let site = self.lab.name(machine, &mut report);
        Ok(Some(self.is_wanted(
            case,
            &report,
            &site,
            &outcome.console,
        )?))
    }

    /// The first trial always runs, so that a caller with little time still gets somewhere.
    fn goes_on(&mut self, progress: &ReproProgress, best: &Case) -> bool {
        let outcome = self.outcome(progress, best);
        (self.tell)(ReproEvent::Trying(&outcome));
        self.trials == 0 || (self.goes_on)()
    }

    fn keep(&mut self, progress: &ReproProgress, best: &Case) -> Result<()> {
        if let Some(warning) = self.reproducer.keep_edit()? {
            (self.tell)(ReproEvent::Warning(warning));
        }
        let (place, report) = self.latest.take_if(|_| progress.has_case()).unzip();
        if let Some(report) = report {
            (self.reproducer.finding).replace_report(&self.build_name(), &report)?;
        }
        // The source may have been edited since the finding was met on this build.
        let place = place.map(|now| {
            let mut stored = stored_sites(self.reproducer.finding).into_iter();
            let fuller = stored.find(|it| it.build == now.build && it.statement.is_some());
            fuller.unwrap_or(now)
        });
        self.reproducer.write(progress, best, place)
    }
}
