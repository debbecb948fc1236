//! Turns what a guest did into runs, and prints each at once or all as JSON.

use std::path::PathBuf;

use kbuild::Kernel;
use kernel::repro::{Lab, Trial};
use kernel::standalone::Outcome;
use kernel::{Calls, Trace, Tracer};
use vm::{CallResult, Cause};

use super::Job;
use super::shown::Run;
use crate::output::{note, print_json};

pub struct Showing<'c> {
    kernel: &'c Kernel,
    calls: &'c Calls,
    pub is_json: bool,
    runs: Vec<Run<'c>>,
    /// For the latest modules that were traced.
    tracer: Option<(Vec<PathBuf>, Tracer)>,
    warnings: Vec<String>,
}

impl<'c> Showing<'c> {
    pub fn new(kernel: &'c Kernel, calls: &'c Calls, is_json: bool) -> Self {
        Self {
            kernel,
            calls,
            is_json,
            runs: Vec::new(),
            tracer: None,
            warnings: Vec::new(),
        }
    }

    /// Reads what the job's traces need.
    pub fn prepare(&mut self, lab: &Lab<'_>, job: &Job) -> base::Result<()> {
        let guest = &job.case.needs.guest;
        if lab.traces && self.tracer.as_ref().is_none_or(|it| it.0 != guest.modules) {
            let tracer = Tracer::new(self.kernel, &lab.machine(guest)?.modules)?;
            self.tracer = Some((guest.modules.clone(), tracer));
        }
        Ok(())
    }

    pub fn warn_once(&mut self, text: String) {
        if !self.warnings.contains(&text) {
            note(&text);
            self.warnings.push(text);
        }
    }

    /// The trial's last round, as far as it got.
    pub fn trial(&mut self, lab: &Lab<'_>, job: &Job, mut trial: Trial) -> anyhow::Result<()> {
        self.prepare(lab, job)?;
        let count = trial.executions.len().max(1);
        trial.executions.resize_with(count, Default::default);
        let guilty = match trial.stop.as_ref().map(|stop| &stop.cause) {
            Some(Cause::Report(report)) => report.function(),
            _ => None,
        };
        let results = trial.executions.iter().flat_map(|it| &it.calls);
        let traces = Vec::from_iter(results.map(|it: &CallResult| Trace {
            locations: &it.trace,
            ends_in: guilty.filter(|_| it.result.is_none()),
        }));
        let visits = self.tracer.as_ref().map(|it| it.1.visits(&traces));
        let mut visits = visits.transpose()?.map(Vec::into_iter);
        for (number, (program, execution)) in
            (1..).zip(job.case.programs.iter().zip(&trial.executions))
        {
            let mut run = Run::new(self.calls, &job.path, program, execution, lab.compares);
            if let Some(visits) = &mut visits {
                run.add_traces(visits.take(execution.calls.len()));
            }
            let stop = trial.stop.take_if(|_| number == count);
            self.show(lab, job, run, stop.map(|it| it.cause))?;
        }
        Ok(())
    }

    pub fn outcome(&mut self, lab: &Lab<'_>, job: &Job, outcome: Outcome) -> anyhow::Result<()> {
        let (run, cause) = Run::of_c(&job.path, outcome);
        self.show(lab, job, run, cause)
    }

    /// One that came after the job's results were shown.
    pub fn late_stop(&mut self, lab: &Lab<'_>, job: &Job, cause: Cause) -> anyhow::Result<()> {
        self.show(lab, job, Run::empty(&job.path), Some(cause))
    }

    fn show(
        &mut self,
        lab: &Lab<'_>,
        job: &Job,
        mut run: Run<'c>,
        mut cause: Option<Cause>,
    ) -> anyhow::Result<()> {
        let guest = &job.case.needs.guest;
        if let Some(Cause::Report(report)) = &mut cause {
            report.text = lab.machine(guest)?.symbolise(&report.text);
        }
        cause.into_iter().for_each(|cause| run.add_stop(cause));
        match self.is_json {
            true => self.runs.push(run),
            false => run.print(!guest.blind && !lab.compares)?,
        }
        Ok(())
    }

    pub fn finish(self) -> anyhow::Result<()> {
        match self.is_json {
            true => print_json(&self.runs),
            false => Ok(()),
        }
    }
}
