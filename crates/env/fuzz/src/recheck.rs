//! Running a campaign's stored findings on the present build, to see which are still open.

use std::time::Duration;

use env::execute::{Ending, View};
use env::fault::Report;
use env::probes::Plan;
use patch::Patch;
use store::{Campaign, Finding, State};

use crate::finding::{self, Kept, recurrence};
use crate::replayer::{Replayer, describe, unwatched};
use crate::search::suspects::Confirmed;
use crate::stage::Stage;
use crate::{Conditions, Error, Result, renewal};

/// What a run that proves something has shown.
pub enum Rechecked {
    Gone,
    Recurred(Report),
    /// Its input gives a fault in another function, which is this finding. It may be the same bug:
    /// where smashed memory first does harm differs from build to build.
    Other(Box<Finding>),
}

pub struct Rechecker<'a> {
    /// The run's own, whose scripts are shared.
    run: &'a Stage,
    changing_files: bool,
    /// A stage takes long to open, and most findings have the conditions and the recording of the one
    /// before.
    last: Option<(Conditions, Option<String>, Stage)>,
}

/// One run of a finding's patch.
struct Tried {
    patch: Patch,
    reports: Vec<Report>,
    ends_in_fault: bool,
    timeout: Duration,
}

impl<'a> Rechecker<'a> {
    pub fn new(run: &'a Stage, changing_files: bool) -> Self {
        Self {
            run,
            changing_files,
            last: None,
        }
    }

    fn stage(&mut self, finding: &Finding, kept: &Kept) -> Result<&Stage> {
        // Each run is given its timeout.
        let conditions = kept.conditions.with_timeout(self.run.settings.timeout);
        let origin = renewal::origin_of(finding);
        let stage = match self.last.take() {
            Some((last, None, stage)) if last == conditions && origin.is_none() => stage,
            _ => (self.run.under(&conditions, Plan::for_faults)?).for_finding(finding, kept)?,
        };
        Ok(&self.last.insert((conditions, origin, stage)).2)
    }

    /// An error if the run shows neither a fault nor that the finding is gone.
    fn run(&mut self, finding: &Finding) -> Result<Option<Tried>> {
        let (kept, changing_files) = (Kept::read(finding)?, self.changing_files);
        let stage = self.stage(finding, &kept)?;
        let (patch, messages, unread) = kept.on(stage, finding)?;
        // Release 0.1 injected errors that Linux never gives.
        if !patch.is_possible(&messages) {
            return Ok(None);
        }
        let patch = match changing_files {
            true => patch,
            false => patch.with_steady_files(&messages),
        };
        let (replayer, timeout) = (Replayer::new(stage), kept.conditions.timeout());
        let outcome = replayer.afresh(&patch, timeout, &unwatched(), View::default())?;
        let (reports, is_rebuilt) = (replayer.reports(&outcome), !stage.numbering.is_plain());
        let ends_in_fault = outcome.observed.fault.is_some();
        let is_gone = recurrence(finding, &reports).is_none() && !ends_in_fault;
        let sanitizer = finding.title.split_once(": ").map(|(first, _)| first);
        let is_missing = |name: &str| !stage.settings.plan.locations().mention(name);
        let doubt = match (&outcome.ending, &outcome.wrong_guess) {
            (Ending::OwnFault(_), _) => format!("the program {}", describe(&outcome.ending)),
            (_, Some(path)) => format!("its run needs {path}, which the recording lacks"),
            _ if is_gone && let Some(source) = unread => finding::never_read(&source),
            (Ending::Unemulated(_), _) if is_gone && is_rebuilt => {
                format!("the program {}", describe(&outcome.ending))
            }
            _ if is_gone && is_rebuilt && outcome.applied == 0 && !patch.is_empty() => {
                finding::never_read("the bytes that it changes")
            }
            _ if is_gone
                && finding.state != State::Fixed
                && let Some(name) =
                    sanitizer.filter(|it| it.ends_with("Sanitizer") && is_missing(it)) =>
            {
                format!("the present build has no {name}, which alone may see it")
            }
            _ => {
                return Ok(Some(Tried {
                    patch,
                    reports,
                    ends_in_fault,
                    timeout,
                }));
            }
        };
        Err(Error::failed(doubt))
    }

    /// Runs a finding once, under its own conditions, and stores its state. `known` are all the
    /// stored findings.
    pub fn check(
        &mut self,
        finding: &mut Finding,
        known: &[Finding],
        campaign: &mut Campaign,
    ) -> Result<Rechecked> {
        let rechecked = match self.run(finding)? {
            Some(tried) if let Some(report) = recurrence(finding, &tried.reports) => {
                Rechecked::Recurred(report)
            }
            Some(tried)
                if tried.ends_in_fault
                    && let Some(report) = tried.reports.last().cloned() =>
            {
                self.judge_other(finding, known, campaign, tried, report)?
            }
            _ => Rechecked::Gone,
        };
        finding.note_checked(!matches!(rechecked, Rechecked::Gone))?;
        Ok(rechecked)
    }

    fn judge_other(
        &self,
        finding: &Finding,
        known: &[Finding],
        campaign: &mut Campaign,
        Tried { patch, timeout, .. }: Tried,
        report: Report,
    ) -> Result<Rechecked> {
        let stage = self.last.as_ref().map_or(self.run, |(.., stage)| stage);
        if stage.numbering.is_plain() || !stage.recording_is(self.run) {
            let title = &report.title;
            return Err(Error::failed(format!(
                "another fault came instead: {title}"
            )));
        }
        if let Some(other) = known.iter().find(|it| finding::has_title(it, &report)) {
            let mut other = Box::new(other.clone());
            other.note_checked(true)?;
            return Ok(Rechecked::Other(other));
        }
        let conditions = Kept::read(finding)?.conditions;
        let case = Confirmed {
            patch,
            report,
            timeout,
        };
        let other = finding::record(campaign, self.run, &case, &conditions)?;
        let other = other.ok_or_else(|| Error::failed("another fault came instead"))?;
        Ok(Rechecked::Other(other.into()))
    }
}
