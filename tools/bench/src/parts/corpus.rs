//! How much of the fuzzed campaign survives an audit, restarts and a rebuild.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use base::Error;
use serde::{Deserialize, Serialize};

use crate::bench::Bench;
use crate::options::Part;
use crate::trapline::{Profile, Status};

const RESTARTS: u64 = 10;

/// Its driver is linked early, so nearly every address moves. It adds no code that a stored
/// program reaches, which would make up for code that did not come back.
const CHANGED_OPTION: &str = "CONFIG_X86_MSR=y\n";

#[derive(Debug, Deserialize, Serialize)]
pub struct Audit {
    pub claimed: u64,
    pub regained: u64,
    pub executions: u64,
}

pub fn audit(bench: &Bench) -> Result<Audit> {
    let campaign = bench.copy_fuzzed_campaign(Part::Audit)?;
    bench.trapline.json(&["corpus", "audit"], &campaign)
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Restarts {
    pub programs_before: usize,
    /// Programs that were listed before some restart, and not after it.
    pub programs_lost: usize,
    pub executions: u64,
    pub retriage_executions: u64,
    pub coverage_before: u64,
    pub coverage_after: u64,
}

pub fn restarts(bench: &Bench) -> Result<Restarts> {
    let campaign = bench.copy_fuzzed_campaign(Part::Restarts)?;
    let mut ids: BTreeSet<String> = bench.trapline.program_ids(&campaign)?;
    ensure!(
        !ids.is_empty(),
        Error::failed("the corpus has nothing to lose").help("give a longer --time")
    );
    let mut figures = Restarts {
        programs_before: ids.len(),
        coverage_before: bench.trapline.status(&campaign)?.coverage_corpus,
        ..Restarts::default()
    };
    for round in 1..=RESTARTS {
        let mut command = bench.fuzz(&campaign, round)?;
        bench.run(
            Part::Restarts,
            command.args(["--time", "5s"]),
            Duration::ZERO,
        )?;
        let status = bench.trapline.status(&campaign)?;
        let now = bench.trapline.program_ids(&campaign)?;
        figures.programs_lost += ids.difference(&now).count();
        figures.executions += status.run.executions;
        figures.retriage_executions += status.run.retriage_executions()?;
        figures.coverage_after = status.coverage_corpus;
        ids = now;
    }
    // Runs that ended while booting would need no retriage whatever trapline did.
    ensure!(
        figures.executions > 0,
        Error::failed("no restart ran a program").help("use a quieter machine")
    );
    Ok(figures)
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Rebuild {
    pub before: Status,
    pub after: Status,
}

pub fn rebuild(bench: &Bench) -> Result<Rebuild> {
    let kernel = match &bench.options.changed_kernel {
        Some(kernel) => kernel.clone(),
        None => {
            let fragment = bench.folder(Part::Rebuild).join("changed.config");
            fs::write(&fragment, CHANGED_OPTION)?;
            bench
                .trapline
                .build_kernel(Profile::Reference, Some(&fragment))?
        }
    };
    let campaign = bench.copy_fuzzed_campaign(Part::Rebuild)?;
    let before = bench.trapline.status(&campaign)?;
    let mut command = bench.trapline.fuzz(&campaign, &kernel, bench.options.seed);
    // New finds would make up for stored programs that no longer work.
    command.arg("--retriage-only");
    bench.run(Part::Rebuild, &mut command, bench.options.time)?;

    let after = bench.trapline.status(&campaign)?;
    ensure!(
        after.run.retriage_executions()? > 0,
        Error::failed(format!("nothing was triaged again on {}", kernel.display()))
            .help("give --changed-kernel a build that differs")
    );
    let left = after.run.backlog.retriage;
    ensure!(
        left == 0,
        "the run ended with {left} programs still to triage again"
    );
    Ok(Rebuild { before, after })
}
