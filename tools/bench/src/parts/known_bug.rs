//! What a bug that one call sets off costs a run: the same run with that call, and without.

use anyhow::{Result, ensure};
use base::Error;
use serde::{Deserialize, Serialize};

use super::fuzz::Fuzz;
use crate::bench::Bench;
use crate::options::Part;
use crate::trapline::Profile;

const CALL: &str = "ioctl$CANARY_WARN";
const TITLE: &str = "WARNING in canary_warn";

#[derive(Debug, Deserialize, Serialize)]
pub struct KnownBug {
    pub with: Fuzz,
    pub without: Fuzz,
}

pub fn measure(bench: &Bench) -> Result<KnownBug> {
    let part = Part::KnownBug;
    let (time, kernel) = (bench.options.known_bug_time, bench.kernel(Profile::Fast)?);
    let run = |name: &str, flags: &[&str]| -> Result<Fuzz> {
        let campaign = bench.folder(part).join(name);
        let mut command = bench.trapline.fuzz(&campaign, kernel, bench.options.seed);
        command.args(flags);
        command.args(["--time", &format!("{}s", time.as_secs())]);
        Ok(Fuzz {
            peak_megabytes: bench.run(part, &mut command, time)?,
            status: bench.trapline.status(&campaign)?,
        })
    };
    let others = format!("{}[!W]*", CALL.trim_end_matches("WARN"));
    let with = run("with", &["--canary", "--disable", &others])?;
    let findings = bench.trapline.findings(&bench.folder(part).join("with"))?;
    ensure!(
        findings.iter().any(|finding| finding.title == TITLE),
        Error::failed(format!(
            "the run never met the bug of {CALL}, so it shows nothing"
        ))
        .help("give it a longer --known-bug-time")
    );
    let without = run("without", &[])?;
    Ok(KnownBug { with, without })
}
