//! Tries a stored finding on a kernel, which need not be the one that it was met on.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use derive::Derived;
use kbuild::Kernel;
use store::Finding;
use syzlang::descriptions;
use vm::{Cause, Guest, GuestOptions};

use super::tally::{Met, Standing, Tally};
use super::{Check, GUESTS_UNMEASURED, Verdict};
use crate::bugs::stored_sites;
use crate::repro::history::{self, WHILE_BOOTING};
use crate::repro::{Carried, Case, Header, Lab, Machines, PROGRAM_FILE, guests_needed};
use crate::{Calls, Error, Provenance, Result, Setting};

const NO_REPRODUCER: &str = "it has no reproducer";

#[derive(Clone, Copy)]
pub struct Retry<'a> {
    pub finding: &'a Finding,
    pub kernel: &'a Kernel,
    /// A reproducer runs with the descriptions that it carries. It is fitted to these only if the
    /// kernel turns it away, as it does when a command's struct has grown.
    pub calls: &'a Calls,
    /// Its modules and its set-up program belong to `kernel`, and take the place of older ones.
    pub setting: &'a Setting,
    pub stop: &'a AtomicBool,
}

/// How long a tally goes on.
pub(crate) struct Plan<'a> {
    /// Each guest runs the reproducer's rounds this many times over.
    pub repeats: u32,
    /// Asked before each guest.
    pub goes_on: &'a dyn Fn(&Tally) -> bool,
}

impl Retry<'_> {
    /// Fails only if it is interrupted.
    pub fn standing(&self) -> Result<Standing> {
        let needed = self.guests_needed();
        let plan = Plan {
            repeats: 1,
            goes_on: &|tally| tally.is_open(needed),
        };
        Ok(self.tally(&plan)?.standing(needed))
    }

    /// Stores that as the finding's latest try, which may change its state.
    pub fn note(&self, standing: &Standing) -> Result<()> {
        let build = Provenance::of(self.kernel, &self.setting.identity(self.kernel)?);
        standing.note(self.finding, &build.name)
    }

    /// The quiet guests that show the bug to be gone.
    pub(crate) fn guests_needed(&self) -> u32 {
        let counted = Header::of(self.finding).and_then(|it| it.reproduced);
        counted.map_or(GUESTS_UNMEASURED, guests_needed)
    }

    /// Fails only if it is interrupted.
    pub(crate) fn tally(&self, plan: &Plan<'_>) -> Result<Tally> {
        let tallied = match self.finding.attachment(PROGRAM_FILE) {
            Ok(Some(text)) => self.of_reproducer(&text, plan),
            Ok(None) if history::needs_only_a_boot(self.finding) => self.of_boots(plan),
            Ok(None) => self.of_last_programs(),
            Err(error) => Err(unusable(error)),
        };
        match tallied {
            Err(error) if !error.is_interrupted() => Ok(Tally {
                obstacle: Some(error.to_string()),
                ..Tally::default()
            }),
            tallied => tallied,
        }
    }

    /// With the finding's title and place, where it has none of its own.
    fn completed(&self, mut header: Header) -> Header {
        let title = header.title.get_or_insert(self.finding.title.clone());
        if header.place.is_none() && *title == self.finding.title {
            header.place = stored_sites(self.finding).pop();
        }
        header
    }

    fn of_reproducer(&self, text: &str, plan: &Plan<'_>) -> Result<Tally> {
        let header = Header::parse(text).map_err(unusable)?;
        let mut needs = header.clone().unwrap_or_default().needs;
        needs.guest = match &header {
            Some(header) => self.on_this_build(&header.needs.guest),
            None => self.setting.guest.clone(),
        };
        let header = self.completed(header.unwrap_or_default());
        let own = self.own_calls(&header, text)?;
        let calls = own.as_ref().unwrap_or(self.calls);
        let case = Case::parse(&calls.target, text, needs).map_err(unusable)?;
        let mut tally = self.of_case(calls, &header, &case, plan)?;
        if let Some(name) = header
            .needs
            .guest
            .modules
            .last()
            .and_then(|it| it.file_name())
            && case.needs.guest.modules.is_empty()
        {
            tally.shortfall = Some(format!("it needs the module {}", name.display()));
            return Ok(tally);
        }
        if own.is_none() || tally.hits > 0 || tally.shortfall.is_none() {
            return Ok(tally);
        }
        let programs = case.programs.iter();
        let programs = programs.map(|it| it.carried(&calls.target, &self.calls.target));
        let Ok(programs) = programs.collect() else {
            return Ok(tally);
        };
        let needs = case.needs.clone();
        let fitted = Case { programs, needs };
        match fitted.to_text(&self.calls.target) == case.to_text(&calls.target) {
            true => Ok(tally),
            false => self.of_case(self.calls, &header, &fitted, plan),
        }
    }

    /// The descriptions that the reproducer was written for, unless those at hand say the same.
    fn own_calls(&self, header: &Header, programs: &str) -> Result<Option<Calls>> {
        let (derived, given) = (&self.calls.derived.texts, &self.setting.descriptions);
        let is_same = (header.derived.is_empty() || header.derived == derived.needed_by(programs))
            && (header.carried.is_empty()
                || Carried::of(given, derived, programs).is_ok_and(|it| it == header.carried));
        if is_same {
            return Ok(None);
        }
        let folder = header.carried.unpack()?;
        let own = folder.as_ref().map(|it| vec![it.path().to_owned()]);
        let own = own.as_ref().unwrap_or(given);
        if header.no_builtin_descriptions {
            return Ok(Some(Calls::new(descriptions::load_alone(own)?)));
        }
        let mut texts = header.derived.clone();
        // The user's files may build on any derived description.
        if folder.is_none() && !given.is_empty() {
            texts.fill_from(derived);
        }
        let derived = Derived {
            texts,
            ..Derived::default()
        };
        Calls::load(own, derived, &|_| {}).map(Some)
    }

    fn on_this_build(&self, needed: &GuestOptions) -> GuestOptions {
        let (mut guest, given) = (needed.clone(), &self.setting.guest);
        if !guest.modules.is_empty() {
            guest.modules.clone_from(&given.modules);
        }
        if guest.setup.is_some() && given.setup.is_some() {
            guest.setup.clone_from(&given.setup);
        }
        let more = given.append.iter().filter(|it| !needed.append.contains(it));
        guest.append.extend(more.cloned());
        guest.blind = given.blind;
        guest
    }

    /// Last programs that are quiet prove nothing, so each gets one guest.
    fn of_last_programs(&self) -> Result<Tally> {
        let header = self.completed(Header::default());
        let plan = Plan {
            repeats: 1,
            goes_on: &|tally| tally.guests() == 0,
        };
        let mut tally = Tally::default();
        for text in self.finding.histories() {
            let Some(program) = history::parse(&self.calls.target, &text).pop() else {
                continue;
            };
            let case = Case::plain(program, self.setting.guest.clone());
            match self.of_case(self.calls, &header, &case, &plan) {
                Ok(own) if own.hits > 0 => return Ok(own),
                Ok(own) if own.masked > 0 => tally = own,
                Err(error) if error.is_interrupted() => return Err(error),
                _ => {}
            }
        }
        tally.obstacle = Some(NO_REPRODUCER.into());
        Ok(tally)
    }

    fn lab<'m>(&'m self, machines: &'m Machines, calls: &'m Calls, header: &Header) -> Lab<'m> {
        let mut lab = Lab::new(machines, self.kernel, calls, &self.setting.guest, self.stop);
        lab.longest_trial = Duration::MAX;
        lab.expect(header);
        lab
    }

    fn count(&self, tally: &mut Tally, header: &Header, met: Met) {
        match self.finding.is_titled(met.title()) || header.title.as_deref() == Some(met.title()) {
            true => tally.add_hit(met),
            false => tally.add_mask(met),
        }
    }

    fn of_boots(&self, plan: &Plan<'_>) -> Result<Tally> {
        let (header, mut tally) = (self.completed(Header::default()), Tally::default());
        while (plan.goes_on)(&tally) {
            // A machine keeps only the report of its first boot.
            let machines = Machines::default();
            let lab = self.lab(&machines, self.calls, &header);
            let machine = lab.machine(&self.setting.guest)?;
            Guest::boot(machine, self.stop)?;
            let Some(mut stop) = machine.take_boot_report().map(Box::new) else {
                tally.add_quiet(None);
                continue;
            };
            if let Cause::Report(report) = &mut stop.cause {
                lab.name(machine, report);
            }
            let programs = WHILE_BOOTING.into();
            self.count(&mut tally, &header, Met { stop, programs });
        }
        Ok(tally)
    }

    fn of_case(
        &self,
        calls: &Calls,
        header: &Header,
        case: &Case,
        plan: &Plan<'_>,
    ) -> Result<Tally> {
        let machines = Machines::default();
        let mut lab = self.lab(&machines, calls, header);
        let rounds = case.needs.rounds;
        let mut case = case.with_rounds(rounds.saturating_mul(plan.repeats));
        case.needs.rounds = case.needs.rounds.max(rounds);
        let check = Check {
            kernel: self.kernel,
            calls,
            header,
            case: &case,
            guests: Some(1),
        };
        check.can_tell()?;
        let mut tally = Tally::default();
        while tally.obstacle.is_none() && (plan.goes_on)(&tally) {
            let mut checked = check.run(&mut lab, &mut |_| {})?;
            match (checked.trials.pop().and_then(|it| it.stop), checked.verdict) {
                (Some(stop), _) => {
                    let programs = case.to_text(&calls.target);
                    self.count(&mut tally, header, Met { stop, programs });
                }
                (None, Verdict::Unclear(why)) => tally.obstacle = Some(why),
                (None, Verdict::FellShort(why)) => tally.add_quiet(Some(why)),
                (None, _) => tally.add_quiet(None),
            }
        }
        Ok(tally)
    }
}

fn unusable(why: impl std::fmt::Display) -> Error {
    Error::bad_input(format!("its {PROGRAM_FILE} cannot be used: {why}"))
}
