//! `kernel run --expect-clean`: whether a kernel is rid of a reproducer's bug.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use base::text::safe_line;
use kbuild::Kernel;
use kernel::Calls;
use kernel::guest::Cause;
use kernel::repro::{Lab, Trial, chance_of_missing, detector, guests_needed};
use nix::errno::Errno;

use super::kernel_run::Job;
use crate::failure::BadInput;
use crate::live::Live;
use crate::output::{Results, count, note};

/// Fresh guests for a program whose reliability is not known.
const GUESTS_UNMEASURED: u32 = 5;
/// A half-made fix may only put the report off.
const LEAST_WAIT: Duration = Duration::from_secs(1);
/// What a call answers when the kernel lacks it, its device or its kind of socket.
const LACKS: [Errno; 7] = [
    Errno::ENOSYS,
    Errno::ENOENT,
    Errno::ENODEV,
    Errno::ENXIO,
    Errno::EAFNOSUPPORT,
    Errno::EPROTONOSUPPORT,
    Errno::ESOCKTNOSUPPORT,
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Clean,
    /// Nothing was reported, but that proves nothing.
    Unclear,
    Reported,
}

/// Why a quiet run may prove little.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Doubt {
    text: String,
    /// A fix would hardly have this effect.
    is_grave: bool,
}

pub struct Check<'a> {
    pub kernel: &'a Kernel,
    pub calls: &'a Calls,
    /// In place of what the reliability asks for.
    pub guests: Option<u32>,
    /// Standard output is then for the runs alone.
    pub json: bool,
}

impl Check<'_> {
    /// Refuses a kernel that would be quiet with the bug still in it.
    pub fn can_tell(&self, job: &Job) -> Result<(), BadInput> {
        let calls = || job.case.programs.iter().flat_map(|program| &program.calls);
        let lacks = |option: &&str| {
            (self.kernel.config.as_ref()).is_some_and(|config| !config.is_built_in(option))
        };
        let has_32_bit_call = calls().any(|call| self.calls.target[call.id].compat);
        let title = job.header.title.as_deref().unwrap_or_default();
        let needed = [
            detector(title),
            has_32_bit_call.then_some("CONFIG_IA32_EMULATION"),
        ];
        let missing = needed.into_iter().flatten().find(lacks);
        missing.map_or(Ok(()), |option| Err(self.cannot_show(job, option)))
    }

    fn cannot_show(&self, job: &Job, options: &str) -> BadInput {
        BadInput(format!(
            "{} lacks {options}, so it cannot show the bug of {}, fixed or not\n  \
             help: build it with the configuration that the bug was found with",
            self.kernel.image.display(),
            job.path.display()
        ))
    }

    /// Stops at the first guest that does. `show` gets each trial that is worth showing.
    pub fn run(
        &self,
        lab: &mut Lab<'_>,
        job: &Job,
        show: &mut dyn FnMut(&Lab<'_>, &Job, Trial) -> anyhow::Result<()>,
    ) -> anyhow::Result<Verdict> {
        let (measured, mut case) = (job.header.reproduced, job.case.clone());
        case.needs.wait = case.needs.wait.max(LEAST_WAIT);
        let guests = (self.guests.or(measured.map(guests_needed))).unwrap_or(GUESTS_UNMEASURED);
        let (live, mut doubts) = (Live::new(Duration::from_secs(5)), None::<BTreeSet<_>>);
        for guest in 1..=guests {
            live.show(&[format!("running in fresh guest {guest} of {guests}")]);
            let trial = lab.run(&case, true)?;
            let place = format!("in fresh guest {guest} of {guests}");
            let ending = trial.stop.as_ref().map(|stop| match &stop.cause {
                Cause::Report(report) => {
                    let what = match &job.header.title {
                        Some(title) if *title == report.title => "the bug is still there",
                        Some(_) => "the kernel reported another bug",
                        None => "the kernel reported a bug",
                    };
                    let title = &report.title;
                    (
                        Verdict::Reported,
                        format!("not clean: {what}, {place}: {title}"),
                    )
                }
                lost => (
                    Verdict::Unclear,
                    format!("unclear: {place}, the guest {lost}"),
                ),
            });
            if let Some((verdict, text)) = ending {
                drop(live);
                show(lab, job, trial)?;
                return self.say(job, verdict, &text);
            }
            let mut calls = case.programs.iter().flat_map(|program| &program.calls);
            if !trial.abilities.faults && calls.any(|call| call.manner.fail_nth > 0) {
                Err(self.cannot_show(job, "CONFIG_FAULT_INJECTION_DEBUG_FS or CONFIG_FAILSLAB"))?;
            }
            let now = self.doubts(job, &trial);
            doubts = Some(doubts.map_or(now.clone(), |earlier| &earlier & &now));
            if self.json {
                show(lab, job, trial)?;
            }
        }
        drop(live);

        let guests_text = count(guests.into(), "fresh guest", "fresh guests");
        // Nearly every kernel has CONFIG_BUG.
        let needed = job.header.title.as_deref().and_then(detector);
        if let Some(option) =
            needed.filter(|it| self.kernel.config.is_none() && *it != "CONFIG_BUG")
        {
            let text = format!(
                "unclear: {} has no .config beside it, and may lack {option}",
                self.kernel.image.display()
            );
            return self.say(job, Verdict::Unclear, &text);
        }
        for Doubt { text, is_grave } in doubts.unwrap_or_default() {
            // Only a reproducer that has been counted is known to need all its calls.
            if is_grave && measured.is_some_and(|it| it.tries > 1) {
                return self.say(job, Verdict::Unclear, &format!("unclear: {text}"));
            }
            note(&safe_line(&format!("warning: {text}")));
        }
        let doubt = match measured {
            Some(it) => format!(
                "It fired in {} of {} before, so a bug that is still there would pass {:.1}% of the time",
                it.hits,
                it.tries,
                chance_of_missing(it, guests) * 100.0
            ),
            None => "Its reliability is not known; --repeat sets the number".into(),
        };
        let text = format!("clean: no report in {guests_text}. {doubt}.");
        self.say(job, Verdict::Clean, &text)
    }

    /// Those that every guest gives rise to are reported.
    fn doubts(&self, job: &Job, trial: &Trial) -> BTreeSet<Doubt> {
        let mut doubts = BTreeSet::new();
        for (program, execution) in job.case.programs.iter().zip(&trial.executions) {
            let makers = (0..program.calls.len()).flat_map(|call| program.dependencies(call));
            let makers = BTreeSet::from_iter(makers);
            for (index, (call, result)) in program.calls.iter().zip(&execution.calls).enumerate() {
                let (described, is_needed) = (&self.calls.target[call.id], makers.contains(&index));
                let (what, is_grave) = match result.errno().map(Errno::from_raw) {
                    _ if !result.entered => ("was never made".into(), true),
                    // From a call on an object, such an error may be the fix.
                    Some(errno) if LACKS.contains(&errno) => (
                        format!("failed every time ({errno}); the kernel may just lack it"),
                        errno == Errno::ENOSYS || is_needed || !described.produces.is_empty(),
                    ),
                    Some(errno) if is_needed => (
                        format!("failed every time ({errno}), and the program needs it"),
                        false,
                    ),
                    _ if call.manner.fail_nth > 0 && !result.fault_injected => {
                        ("never got to the allocation that is to fail".into(), false)
                    }
                    _ => continue,
                };
                let text = format!("{} {what}", described.name);
                doubts.insert(Doubt { text, is_grave });
            }
        }
        doubts
    }

    fn say(&self, job: &Job, verdict: Verdict, text: &str) -> anyhow::Result<Verdict> {
        let line = safe_line(&format!("{}: {text}", job.path.display()));
        match self.json {
            true => note(&line),
            false => writeln!(Results, "{line}")?,
        }
        Ok(verdict)
    }
}
