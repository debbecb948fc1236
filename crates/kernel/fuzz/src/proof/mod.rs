//! Whether a kernel is rid of a bug. Silence alone does not show that: the calls must have been
//! made, on a kernel that would have reported it.

mod c;
mod detectors;
mod doubts;
mod retry;
mod tally;

use std::collections::BTreeSet;
use std::time::Duration;

use kbuild::{Kernel, detector};
use vm::crashlog::Kind;

use self::doubts::{Doubt, Judge};
pub(crate) use self::retry::Plan;
pub use self::retry::Retry;
pub use self::tally::{Met, Standing, Tally};
use crate::repro::{Case, Header, Lab, Start, Trial, guests_needed};
use crate::{Calls, Error, Result};

/// Fresh guests for a program whose reliability is not known.
const GUESTS_UNMEASURED: u32 = 5;
/// An incomplete fix may only delay the report.
const LEAST_WAIT: Duration = Duration::from_secs(1);

pub enum Verdict {
    Clean,
    /// Nothing was reported, but that proves nothing, for this reason.
    Unclear(String),
    /// The same, where the reason is only that a call was turned away or not made as written.
    FellShort(String),
    /// The last trial's guest stopped, with a report or without.
    Stopped,
}

pub struct Checked {
    pub verdict: Verdict,
    /// One for each fresh guest that was used.
    pub trials: Vec<Trial>,
    /// Calls that failed or were changed in every guest, which a fix may have caused.
    pub warnings: Vec<String>,
}

pub struct Check<'a> {
    pub kernel: &'a Kernel,
    pub calls: &'a Calls,
    /// As it was written. A plain program has the default.
    pub header: &'a Header,
    /// With the options that it is to run with now.
    pub case: &'a Case,
    /// In place of what the reliability asks for.
    pub guests: Option<u32>,
}

impl Check<'_> {
    pub fn guests(&self) -> u32 {
        let needed = self.header.reproduced.map(guests_needed);
        self.guests.or(needed).unwrap_or(GUESTS_UNMEASURED)
    }

    fn each_call(&self) -> impl Iterator<Item = &program::Call> {
        self.case.programs.iter().flat_map(|program| &program.calls)
    }

    /// Refuses a kernel that would be quiet with the bug still in it.
    pub fn can_tell(&self) -> Result<()> {
        let lacks = |option: &&str| {
            (self.kernel.config.as_ref()).is_some_and(|config| !config.is_built_in(option))
        };
        let has_32_bit_call = (self.each_call()).any(|call| self.calls.target[call.id].compat);
        let needed = [
            self.header.title.as_deref().and_then(detector),
            has_32_bit_call.then_some("CONFIG_IA32_EMULATION"),
        ];
        let missing = needed.into_iter().flatten().find(lacks);
        missing.map_or(Ok(()), |option| Err(self.cannot_show(option)))
    }

    fn cannot_show(&self, options: &str) -> Error {
        Error::bad_input(format!(
            "{} lacks {options}, so it cannot show this bug, fixed or not",
            self.kernel.image.display()
        ))
        .help("build it with the configuration that the bug was found with")
    }

    /// Ends with the first guest that stops. `begins` gets each guest's number, from 1.
    pub fn run(&self, lab: &mut Lab<'_>, begins: &mut dyn FnMut(u32)) -> Result<Checked> {
        let mut case = self.case.clone();
        case.needs.wait = case.needs.wait.max(LEAST_WAIT);
        let judge = Judge::new(&self.calls.target, self.header, self.case);
        let (mut trials, mut doubts) = (Vec::new(), Vec::<BTreeSet<Doubt>>::new());
        let is_proof = |doubts: &BTreeSet<Doubt>| doubts.iter().all(|it| !it.is_grave);
        for guest in 1..=self.guests().saturating_add(1) {
            if guest > self.guests() {
                // Only a trial's last round is seen, and it may fail for what the first one made.
                if case.needs.rounds == 1 || doubts.iter().any(is_proof) {
                    break;
                }
                case.needs.rounds = 1;
            }
            begins(guest.min(self.guests()));
            let trial = lab.run(&case, Start::Booted)?;
            let (has_stopped, has_faults) = (trial.stop.is_some(), trial.abilities.faults);
            doubts.push(judge.doubts(&trial.executions));
            trials.push(trial);
            if has_stopped {
                return Ok(Checked {
                    verdict: Verdict::Stopped,
                    trials,
                    warnings: Vec::new(),
                });
            }
            if !has_faults && self.each_call().any(|call| call.properties.fail_nth > 0) {
                return Err(self.cannot_show("CONFIG_FAULT_INJECTION_DEBUG_FS or CONFIG_FAILSLAB"));
            }
        }

        let last = doubts.last().into_iter().flatten();
        let (grave, mild): (Vec<_>, Vec<_>) = last.partition(|it| it.is_grave);
        let unproved = grave.first().filter(|_| !doubts.iter().any(is_proof));
        let verdict = match (self.obstacle(lab)?, unproved) {
            (Some(obstacle), _) => Verdict::Unclear(obstacle),
            (None, Some(doubt)) => Verdict::FellShort(doubt.text.clone()),
            (None, None) => Verdict::Clean,
        };
        let is_constant = |doubt: &&Doubt| doubts.iter().all(|it| it.contains(doubt));
        let warnings = mild.into_iter().filter(is_constant);
        Ok(Checked {
            verdict,
            trials,
            warnings: warnings.map(|it| it.text.clone()).collect(),
        })
    }

    /// Why even a run that made every call would prove nothing.
    fn obstacle(&self, lab: &Lab<'_>) -> Result<Option<String>> {
        let (own, now) = (&self.header.needs.guest, &self.case.needs.guest);
        let title = self.header.title.as_deref();
        let needed = title.and_then(detector);
        let needs_kasan = title.is_none() || needed == Some("CONFIG_KASAN");
        let is_of_lockdep = |option: &str| option == "CONFIG_LOCKDEP" || option.contains("_PROVE_");
        let needs_lockdep = title.is_none() || needed.is_some_and(is_of_lockdep);
        // Nearly every kernel has CONFIG_BUG.
        let unknown = needed.filter(|it| self.kernel.config.is_none() && *it != "CONFIG_BUG");
        // The case of a C file has no programs.
        Ok(Some(
            if self.case.calls() == 0 && !self.case.programs.is_empty() {
                "it makes no call".into()
            } else if self.header.reproduced.is_some_and(|it| it.hits == 0) {
                "it did not fire when it was counted, either".into()
            } else if now.cpus < own.cpus {
                format!("it needs --cpus {}", own.cpus)
            } else if let Some(option) = unknown {
                let image = self.kernel.image.display();
                format!("{image} has no .config beside it, and may lack {option}")
            } else if needs_kasan && lab.machine(now)?.is_spent(Kind::Kasan) {
                "KASAN made its only report while the kernel booted".into()
            } else if needs_lockdep && lab.machine(now)?.is_spent(Kind::Lockdep) {
                "lockdep made its only report while the kernel booted".into()
            } else {
                let config = self.kernel.config.as_ref();
                return Ok(detectors::turned_off(title, own, now, config));
            },
        ))
    }
}
