//! After the run on the head: reproduces each finding, and tries it on the base.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use base::text::count;
use store::{BuildName, Finding, Reader, State};
use vm::crashlog::Site;
use vm::{Cause, Guest, Locator, Machine};

use super::counterparts::Counterparts;
use super::report::{Bug, CheckReport};
use super::search::BaseSearch;
use super::verdict::{Age, Evidence, OnBase, Search};
use super::{Build, Observer, Sides, memory};
use crate::bugs::stored_sites;
use crate::proof::{Met, Plan, Retry, Standing};
use crate::repro::{ReproEvent, Reproducer, Stage, TRIES, history, store_other_bugs};
use crate::{Calls, Error, FocusReport, FuzzOptions, KernelFigures, Result};

/// For a bug whose reproducer always fires. For any other, the base gets as long as the head had.
const SHORT_SEARCH: Duration = Duration::from_secs(20);
/// The base runs a reproducer's rounds this many times over, since its timing is another.
const REPEATS: u32 = 3;

/// How the run on the head went.
#[derive(Default)]
pub struct Run {
    /// The ids of the findings that it met.
    pub met: BTreeSet<String>,
    /// Why its lack of findings shows nothing.
    pub doubt: Option<String>,
}

pub struct Judge<'a, O> {
    pub sides: &'a mut Sides,
    pub calls: &'a Calls,
    /// Those of the run.
    pub options: &'a FuzzOptions,
    /// The most for each finding.
    pub repro_time: Duration,
    pub stop: &'a AtomicBool,
    pub observer: &'a mut O,
}

/// A bug that the head has.
struct Suspect {
    finding: Finding,
    /// Its reproducer has fired on the head.
    is_reproduced: bool,
}

impl Sides {
    /// For a head on which no run could start. `None` unless it is the change that keeps the
    /// kernel from booting.
    pub fn blame_boot(
        &mut self,
        stop: &AtomicBool,
        observer: &mut impl Observer,
    ) -> Result<Option<CheckReport>> {
        let boots = |build: &Build| {
            let machine = Machine::new(&build.kernel, &build.setting.guest)?;
            Ok::<_, Error>(Guest::boot(&machine, stop).map(drop))
        };
        let failure = match boots(&self.head)? {
            Err(error) if !error.is_interrupted() => error,
            _ => return Ok(None),
        };
        if boots(&self.base(observer)?)?.is_err() || boots(&self.head)?.is_ok() {
            return Ok(None);
        }
        let mut report = CheckReport::new(self);
        report.new.push(Bug {
            title: "the kernel does not boot".into(),
            reason: "the base boots".into(),
            report: failure.to_string(),
            ..Bug::default()
        });
        Ok(Some(report.concluded()))
    }
}

impl<O: Observer> Judge<'_, O> {
    /// If it is interrupted, the bugs that are left count as unclear.
    pub fn report(mut self, run: Run) -> Result<CheckReport> {
        let reader = Reader::open(&self.options.run.dir)?;
        let (status, figures) = (reader.status()?, reader.search()?.unwrap_or_default());
        let mut report = CheckReport {
            programs: status.run.executions,
            seconds: status.run.seconds,
            focus: FocusReport::of(&figures),
            doubts: Vec::from_iter(run.doubt),
            ..CheckReport::new(self.sides)
        };
        let own = KernelFigures::of(&status.run);
        report.cannot_show = own.cannot_show.unwrap_or_default();
        let lost: u64 = own.guests_lost.values().sum();
        if lost > 0 {
            let guests = count(lost, "guest", "guests");
            let warning = format!("{guests} stopped with no report; see lost-guest.log");
            report.warnings.push(warning);
        }

        let head = &self.sides.head;
        let (identity, base) = (head.setting.identity(&head.kernel)?, self.base_key());
        let is_head =
            |it: &Option<BuildName>| it.as_ref().is_some_and(|it| it.identity == identity);
        let (mut waiting, mut gone) = (Vec::new(), Vec::new());
        for finding in reader.findings()? {
            let is_fixed = finding.state == State::Fixed;
            if self.options.ignores(&finding.title) {
                continue;
            } else if run.met.contains(&finding.id) || is_head(&finding.last_seen_on) {
                waiting.push(finding);
            } else if is_fixed && is_head(&finding.last_tried_on) {
                gone.push(finding);
            }
        }

        let mut suspects = Vec::new();
        let mut seen = BTreeSet::from_iter(waiting.iter().map(|it| it.id.clone()));
        waiting.reverse();
        while let Some(finding) = waiting.pop() {
            if let Some(known) = memory::recall(&finding, &base).filter(|it| it.has_bug) {
                report.old.push(Bug::of(&finding, known.reason));
                continue;
            }
            suspects.push(self.reproduce(&finding)?);
            let others = store_other_bugs(&self.options.run.dir)?.into_iter();
            let others = others.filter(|it| !self.options.ignores(&it.title));
            waiting.extend(others.filter(|it| seen.insert(it.id.clone())));
        }
        gone.retain(|it| !seen.contains(&it.id));
        self.compare(suspects, gone, &mut report)?;
        Ok(report.concluded())
    }

    /// The base is not built yet, so the head's configuration stands in for its own.
    fn base_key(&self) -> String {
        let (config, guest) = (&self.sides.head.kernel.config, &self.sides.setting.guest);
        let config = config.as_ref().map(ToString::to_string);
        let guest = (guest.cpus, guest.sandbox, &guest.append, &guest.devices);
        let all = format!("{:?}", (&self.sides.change.base.tree, config, guest));
        blake3::hash(all.as_bytes()).to_string()
    }

    fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Counting its C is left to `trapline repro`.
    fn reproduce(&mut self, finding: &Finding) -> Result<Suspect> {
        let mut is_reproduced = history::needs_only_a_boot(finding);
        if !is_reproduced
            && !self.is_stopped()
            && let Some(reservation) = finding.reserve()?
        {
            (self.observer).note(&format!("reproducing {}: {}", finding.id, finding.title));
            let reproducer = Reproducer {
                campaign: &self.options.run.dir,
                finding,
                kernel: &self.sides.head.kernel,
                calls: self.calls,
                setting: &self.sides.head.setting,
                tries: TRIES,
                again: false,
                has_spare_core: std::thread::available_parallelism().is_ok_and(|it| it.get() > 1),
                stop: self.stop,
            };
            let (began, is_counted) = (Instant::now(), Cell::new(false));
            let goes_on = || !is_counted.get() && began.elapsed() < self.repro_time;
            let outcome = reproducer.run(&reservation, &goes_on, &mut |event| {
                if let ReproEvent::Trying(now) = event {
                    is_counted.set(now.stage == Stage::CountingC);
                }
            });
            match outcome {
                Ok(outcome) => is_reproduced = outcome.case.is_some(),
                Err(error) => self.observer.note(&format!("warning: {error}")),
            }
        }
        Ok(Suspect {
            finding: Reader::open(&self.options.run.dir)?.finding(&finding.id)?,
            is_reproduced,
        })
    }

    fn compare(
        &mut self,
        suspects: Vec<Suspect>,
        gone: Vec<Finding>,
        report: &mut CheckReport,
    ) -> Result<()> {
        let (key, mut untried) = (self.base_key(), Vec::new());
        let fixed =
            |finding: &Finding| Bug::of(finding, "its reproducer fires only on the base".into());
        for finding in gone {
            match memory::recall(&finding, &key) {
                Some(known) => report.fixed.extend(known.has_bug.then(|| fixed(&finding))),
                None => untried.push(finding),
            }
        }
        if suspects.is_empty() && untried.is_empty() {
            return Ok(());
        }
        let change = Counterparts::new(&self.sides.change.diff);
        let base = match self.is_stopped() {
            true => Err(Error::interrupted()),
            false => self.sides.base(self.observer),
        };
        let mut all = Vec::new();
        for suspect in &suspects {
            let site = stored_sites(&suspect.finding).pop().unwrap_or_default();
            all.push(Evidence {
                on_base: self.try_on(&base, suspect, &change),
                search: Search::Unfinished,
                is_in_new_line: change.is_new((&site).into()),
            });
        }
        match &base {
            Ok(base) => self.search(base, &suspects, &mut all, &change, report.seconds)?,
            Err(error) if error.is_interrupted() => {}
            Err(error) => report
                .warnings
                .push(format!("the base does not build: {error}")),
        }
        for (Suspect { finding, .. }, evidence) in suspects.iter().zip(all) {
            let (age, reason) = evidence.weigh(&finding.title);
            if age != Age::Unclear {
                memory::remember(finding, &key, age == Age::Old, &reason)?;
            }
            let list = match age {
                Age::New => &mut report.new,
                Age::Old => &mut report.old,
                Age::Unclear => &mut report.unclear,
            };
            list.push(Bug::of(finding, reason));
        }
        for finding in untried {
            let suspect = Suspect {
                finding,
                is_reproduced: true,
            };
            let has_bug = match self.try_on(&base, &suspect, &Counterparts::new("")) {
                OnBase::Recurs(_) => true,
                OnBase::Quiet | OnBase::Lacking(_) => false,
                OnBase::Hidden { .. } | OnBase::Unclear(_) => continue,
            };
            memory::remember(&suspect.finding, &key, has_bug, "the base has it too")?;
            report
                .fixed
                .extend(has_bug.then(|| fixed(&suspect.finding)));
        }
        Ok(())
    }

    fn try_on(&mut self, base: &Result<Build>, suspect: &Suspect, change: &Counterparts) -> OnBase {
        let finding = &suspect.finding;
        let interrupted = || OnBase::Unclear("the check was interrupted".into());
        let base = match base {
            _ if self.is_stopped() => return interrupted(),
            Ok(base) => base,
            Err(_) => return OnBase::Unclear("the base does not build".into()),
        };
        (self.observer).note(&format!("trying {} on the base", finding.id));
        let retry = Retry {
            finding,
            kernel: &base.kernel,
            calls: self.calls,
            setting: &base.setting,
            stop: self.stop,
        };
        let needed = retry.guests_needed();
        let plan = Plan {
            repeats: REPEATS,
            goes_on: &|tally| tally.is_open(needed),
        };
        match retry.tally(&plan).map(|it| it.standing(needed)) {
            Err(_) => interrupted(),
            Ok(Standing::Recurs(met)) => OnBase::Recurs(met.title().into()),
            Ok(Standing::Hidden(met)) => other_report(finding, &met, base, change),
            Ok(_) if !suspect.is_reproduced => {
                OnBase::Unclear("it has no reproducer, and fuzzing the base did not meet it".into())
            }
            Ok(Standing::Absent) => OnBase::Quiet,
            Ok(Standing::Lacking(why)) => OnBase::Lacking(why),
            Ok(Standing::Unclear(why)) => OnBase::Unclear(format!("on the base, {why}")),
        }
    }

    /// Fuzzes the base for the bugs that it has not shown yet.
    fn search(
        &mut self,
        base: &Build,
        suspects: &[Suspect],
        all: &mut [Evidence],
        change: &Counterparts,
        head_seconds: f64,
    ) -> Result<()> {
        let open = suspects.iter().zip(all);
        let mut open = Vec::from_iter(open.filter(|it| !matches!(it.1.on_base, OnBase::Recurs(_))));
        if open.is_empty() || self.is_stopped() {
            return Ok(());
        }
        let is_certain = |(suspect, evidence): &(&Suspect, &mut Evidence)| {
            let always_fires = (suspect.finding.reproduced).is_none_or(|it| it.hits == it.tries);
            always_fires && matches!(evidence.on_base, OnBase::Quiet | OnBase::Lacking(_))
        };
        let time = match open.iter().all(is_certain) {
            true => SHORT_SEARCH,
            false => SHORT_SEARCH.max(Duration::from_secs_f64(head_seconds)),
        };
        let bugs = count(open.len() as u64, "bug", "bugs");
        (self.observer).note(&format!(
            "fuzzing the base for {} s, in search of {bugs}",
            time.as_secs()
        ));
        let search = BaseSearch {
            base,
            calls: self.calls,
            options: self.options,
            reverse_diff: &self.sides.change.reverse_diff,
            time,
            stop: self.stop,
        };
        let findings = Vec::from_iter(open.iter().map(|it| &it.0.finding));
        match search.run(&findings, &|finding, site| is_same(finding, site, change)) {
            Ok(results) => {
                (open.iter_mut().zip(results)).for_each(|(it, result)| it.1.search = result)
            }
            Err(error) if error.is_interrupted() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

fn is_same(finding: &Finding, base: &Site, change: &Counterparts) -> bool {
    let head = stored_sites(finding).pop().unwrap_or_default();
    head.is_of_sort(base) && change.are_same((&head).into(), base.into())
}

/// The reproducer stops the base too, with a report that has another title or statement.
fn other_report(finding: &Finding, met: &Met, base: &Build, change: &Counterparts) -> OnBase {
    let machine = Machine::new(&base.kernel, &base.setting.guest);
    let site = match (&met.stop.cause, machine) {
        (Cause::Report(report), Ok(machine)) => Locator::new(&base.kernel).site(&machine, report),
        _ => Site::default(),
    };
    let head = stored_sites(finding).pop().unwrap_or_default();
    // Each assertion is a bug of its own, while a bad pointer strikes wherever it is first used.
    let is_assertion = ["WARNING", "kernel BUG"]
        .iter()
        .any(|it| head.title.starts_with(it));
    let is_alike = head.is_of_sort(&site) && !is_assertion;
    match is_same(finding, &site, change) || is_alike && head.title == site.title {
        true => OnBase::Recurs(site.title),
        false => OnBase::Hidden {
            title: met.title().into(),
            is_alike,
        },
    }
}
