//! Trials for a leak or a race, of which a guest may show several at once.

use vm::crashlog::{LEAK, Leak, Report};
use vm::{Guest, GuestOptions, Machine, Stop, StoppingRaces};

use super::case::Case;
use super::lab::Lab;
use crate::Result;

impl Lab<'_> {
    /// `case` in a guest that looks for leaks, if one is expected and the case does not say so.
    pub(super) fn with_leaks(&self, case: &Case) -> Option<Case> {
        let is_expected = self.bugs.expected().is_some_and(|it| it.starts_with(LEAK));
        let mut case = (is_expected && !case.needs.guest.leaks).then(|| case.clone())?;
        case.needs.guest.leaks = true;
        Some(case)
    }

    /// Ends a trial in a guest that looks for leaks.
    pub(super) fn scan(
        &self,
        guest: &mut Guest<'_>,
        options: &GuestOptions,
    ) -> Result<Option<Box<Stop>>> {
        let leaks = match guest.scan_for_leaks(self.stop)? {
            Ok(leaks) => leaks,
            Err(stop) => return Ok(Some(stop)),
        };
        let expected = self.expected_leak(self.machine(options)?, &leaks);
        let report = expected.or(leaks.into_iter().next().map(|it| it.report));
        Ok(report.map(|it| guest.stop_for(it).into()))
    }

    /// Another leak must not hide the one that is expected.
    pub(super) fn expected_leak(&self, machine: &Machine, leaks: &[Leak]) -> Option<Report> {
        let is_expected = |report: &&Report| {
            let mut named = Report::clone(report);
            self.name(machine, &mut named);
            Some(named.title) == self.bugs.expected()
        };
        leaks.iter().map(|it| &it.report).find(is_expected).cloned()
    }

    /// Nor must one of the kernel's many races hide the bug, or pass for it.
    pub(super) fn stopping_races(&self) -> StoppingRaces {
        (self.bugs.expected()).map_or(StoppingRaces::All, StoppingRaces::Titled)
    }
}
