//! Running a campaign's stored findings before any new mutant, to see which are still open.

use std::path::Path;

use env::execute::{Ending, View};
use env::fault::Report;
use env::probes::Plan;
use store::Finding;

use crate::choice::messages_of;
use crate::finding::{Kept, recurrence};
use crate::replayer::{Replayer, describe, unwatched};
use crate::stage::Stage;
use crate::{Conditions, Error, Result};

pub struct Rechecker<'a> {
    dir: &'a Path,
    /// The run's own, whose scripts are shared.
    run: &'a Stage,
    changing_files: bool,
    /// A stage takes long to open, and most findings have the conditions of the one before.
    last: Option<(Conditions, Stage)>,
}

impl<'a> Rechecker<'a> {
    pub fn new(dir: &'a Path, run: &'a Stage, changing_files: bool) -> Self {
        Self {
            dir,
            run,
            changing_files,
            last: None,
        }
    }

    fn stage(&mut self, conditions: &Conditions) -> Result<&mut Stage> {
        // Each run is given its timeout.
        let conditions = conditions.with_timeout(self.run.settings.timeout);
        let stage = match self.last.take() {
            Some((last, stage)) if last == conditions => stage,
            _ => {
                let stop = &self.run.settings.stop;
                let mut stage = Stage::open(self.dir, &conditions, Plan::for_faults, stop)?;
                stage.scripts.clone_from(&self.run.scripts);
                stage
            }
        };
        Ok(&mut self.last.insert((conditions, stage)).1)
    }

    /// Runs a finding once, under its own conditions. Its report if it recurs, and an error if the
    /// run shows neither that it is open nor that it is gone.
    pub fn run(&mut self, finding: &Finding) -> Result<Option<Report>> {
        let Kept {
            patch, conditions, ..
        } = Kept::read(finding)?;
        let changing_files = self.changing_files;
        let stage = self.stage(&conditions)?;
        let messages = messages_of(&*stage.load(patch.process)?, &stage.survey, |_| true);
        (patch.check(&messages)).map_err(Error::bad_input)?;
        // Release 0.1 injected errors that Linux never gives.
        if !patch.is_possible(&messages) {
            return Ok(None);
        }
        let patch = match changing_files {
            true => patch,
            false => patch.with_steady_files(&messages),
        };
        let replayer = Replayer::new(stage);
        let outcome =
            replayer.afresh(&patch, conditions.timeout(), &unwatched(), View::default())?;
        if let Ending::OwnFault(_) = outcome.ending {
            return Err(Error::failed(format!(
                "the program {}",
                describe(&outcome.ending)
            )));
        }
        if let Some(path) = &outcome.wrong_guess {
            return Err(Error::failed(format!(
                "its run needs {path}, which the recording lacks"
            )));
        }
        let reports = replayer.reports(&outcome);
        match (recurrence(finding, &reports), reports.last()) {
            (None, Some(other)) if outcome.observed.fault.is_some() => Err(Error::failed(format!(
                "another fault came instead: {}",
                other.title
            ))),
            (recurred, _) => Ok(recurred),
        }
    }
}
