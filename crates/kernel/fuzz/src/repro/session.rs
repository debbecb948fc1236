//! Runs the search on one finding: joins it to real guests and to the finding's folder.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use store::{Finding, Reader, Reproduced, Reservation, State, Tried};
use vm::crashlog::{Kind, Report, Site};
use vm::{Cause, Patience};

use super::boots::Start;
use super::case::Case;
use super::history::{self, Timing};
use super::inbox::Sighting;
use super::lab::{Lab, Machines, Trial, patience_for};
use super::life::Life;
use super::origin::Origin;
use super::progress::{Form, ReproProgress, Stage};
use super::reproducer::{Reproducer, c_rounds, is_report_stale, stored_place};
use super::search::{COUNTED_BOOTS, CaseSearch, Hit, Rig, Suspects, Verdict};
use crate::bugs::{Bugs, stored_sites};
use crate::standalone::{self, Binary};
use crate::{Error, Provenance, Result};

/// The C gets a base time and some for each run of a program, up to a limit.
const C_BASE_TIME: Duration = Duration::from_secs(5);
const C_TIME_PER_RUN: Duration = Duration::from_millis(100);
const C_TIME_LIMIT: Duration = Duration::from_secs(60);
/// On top of that, for its two scans for leaks.
const C_SCAN_TIME: Duration = Duration::from_secs(120);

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
        let suspects = self.suspects();
        let mut earlier = self.read_case()?;
        if suspects.cases.is_empty() && earlier.is_none() {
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
            provenance: OnceCell::new(),
            known,
            latest: None,
            compiled: None,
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

    fn hangs(&self) -> bool {
        self.finding.kind == Kind::Hang.as_str()
    }

    fn suspects(&self) -> Suspects {
        let histories = self.finding.histories().into_iter();
        let histories = histories.map(|text| history::parse(&self.calls.target, &text));
        let report = self.finding.report().ok().flatten().unwrap_or_default();
        let (timing, guest) = (Timing::of(&report, self.hangs()), self.plain_needs().guest);
        Suspects {
            cases: history::suspects(&Vec::from_iter(histories), &guest, timing),
            life: (self.finding.life()).map(|bytes| (Life(bytes), timing.needs_of_life(&guest))),
        }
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
    provenance: OnceCell<Provenance>,
    /// The campaign's findings when the work began.
    known: Vec<Finding>,
    /// The latest report of the bug from a fresh guest, with source lines, until it is stored.
    latest: Option<(Site, String)>,
    /// The latest C, and its binary.
    compiled: Option<(String, Binary)>,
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

    fn provenance(&self) -> &Provenance {
        (self.provenance).get_or_init(|| Provenance::of(self.reproducer.kernel, &self.identity))
    }

    fn build_name(&self) -> String {
        let kernel = self.reproducer.kernel;
        format!("{} ({})", kernel.release, kernel.image.display())
    }

    fn set_patience(&mut self, hurry: bool) {
        self.lab.patience = match patience_for(&self.reproducer.finding.title) {
            Patience::Usual if hurry && self.reproducer.hangs() => Patience::Short,
            patience => patience,
        };
    }

    /// A hurried stop at another place says nothing, since the guest might have got past it.
    fn was_too_early(&self, hurried: bool, cause: Option<&Cause>) -> bool {
        let finding = self.reproducer.finding;
        hurried && !matches!(cause, Some(Cause::Report(it)) if finding.is_titled(&it.title))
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
                provenance: Some(self.provenance().clone()),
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
        hurried: trial.hurried,
    }
}

impl Rig for Guests<'_, '_> {
    fn run(&mut self, case: &Case, start: Start, hurry: bool) -> Result<Verdict> {
        self.set_patience(hurry);
        let trial = self.lab.run(case, start)?;
        if self.was_too_early(trial.hurried, trial.stop.as_ref().map(|it| &it.cause)) {
            return self.run(case, start, false);
        }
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
            if is_hit && trial.fresh && !trial.hurried {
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

    fn run_c(
        &mut self,
        case: &Case,
        form: Form,
        start: Start,
        hurry: bool,
    ) -> Result<Option<bool>> {
        let source = self.reproducer.c_source(case, form, None)?;
        let known = self.compiled.take().filter(|it| it.0 == source);
        let binary = match known.map_or_else(|| standalone::compile(&source), |it| Ok(it.1)) {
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
        let limit = C_TIME_LIMIT.min(C_BASE_TIME + C_TIME_PER_RUN * runs)
            + case.needs.wait
            + C_SCAN_TIME * u32::from(case.needs.guest.leaks);
        let machine = self.lab.machine(&case.needs.guest)?;
        self.set_patience(hurry);
        let (outcome, hurried) = (self.lab).run_binary(&case.needs.guest, start, &binary, limit)?;
        self.compiled = Some((source, binary));
        (self.trials, self.guests) = (self.trials + 1, self.guests + 1);
        let standalone::End::Stopped(mut cause) = outcome.end else {
            return Ok(Some(false));
        };
        let site = match &mut cause {
            Cause::Report(report) => Some(self.lab.name(machine, report)),
            Cause::Lost(_) => None,
        };
        if self.was_too_early(hurried, Some(&cause)) {
            return self.run_c(case, form, start, false);
        }
        let (Cause::Report(report), Some(site)) = (cause, site) else {
            return Ok(Some(false));
        };
        (self.is_wanted(case, &report, &site, &outcome.console)).map(Some)
    }

    /// The first trial always runs, so that a caller with little time still gets somewhere.
    fn goes_on(&mut self, progress: &ReproProgress, best: &Case) -> bool {
        // Most of the options that are tried are thrown away, and so would their boots be.
        self.lab.boots.wanted_ahead = match progress.stage {
            Stage::ShrinkingOptions => 0,
            _ if self.reproducer.has_spare_core => COUNTED_BOOTS.min(self.reproducer.tries),
            _ => 0,
        };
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
            let mut finding = self.reproducer.finding.clone();
            finding.replace_report(&self.build_name(), &report)?;
            self.provenance().store(&finding)?;
            // A bug that is reproduced on the build where it was seen has not come back.
            let (build, seen) = (&self.provenance().name, finding.last_seen_on.as_ref());
            if finding.state != State::Fixed || seen.is_some_and(|it| it.identity != build.identity)
            {
                finding.note_tried(build, Tried::Recurred)?;
            }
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
