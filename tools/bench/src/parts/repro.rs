//! Whether each planted bug, as a campaign really found it, gets a short and reliable reproducer.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::canary;
use crate::bench::{Bench, PATIENCE, copy_folder};
use crate::bugs::{BUGS, Bug, PROGRAMS};
use crate::options::Part;
use crate::process::{self, Process};
use crate::seeded::kept;
use crate::text::number;
use crate::trapline::Profile;
use crate::{results, trapline};

/// Twenty guests that each wait for a lockup's report take over half of this.
const REPRO_TIME: &str = "20m";
const TRIES: u64 = 10;
const LEAST_C_HITS: u64 = 9;
const SPARE_CALLS: usize = 1;

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Row {
    name: String,
    shortest: usize,
    /// The campaign that found the bug, if one did.
    source: Option<String>,
    repro: Repro,
    /// Whether `kernel run --expect-clean` on the reproducer failed with the finding's title.
    same_title: bool,
    seconds: f64,
}

/// The fields of `repro --json` that the benchmark reads.
#[derive(Debug, Default, Deserialize, Serialize)]
struct Repro {
    program: Option<PathBuf>,
    calls: Option<usize>,
    reproduced: Tally,
    reproduced_c: Option<Tally>,
    guests: u64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
struct Tally {
    hits: u64,
    tries: u64,
}

struct Task {
    name: &'static str,
    shortest: usize,
    bug: &'static Bug,
    /// The campaign, and the finding in it.
    found: Option<(PathBuf, trapline::Finding)>,
}

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let wanted = &bench.options.repro_bugs;
    let mut tasks = Vec::new();
    for (name, text) in PROGRAMS {
        let title = text.lines().next().unwrap_or_default();
        let bug = BUGS.iter().find(|bug| bug.gives(title));
        if wanted.is_empty() || wanted.iter().any(|it| it == name) {
            tasks.push(Task {
                name,
                shortest: text.lines().filter(|line| !line.starts_with('#')).count(),
                bug: bug.with_context(|| format!("{name} is no known bug"))?,
                found: None,
            });
        }
    }
    for setting in canary::settings(bench) {
        let of_profile = tasks
            .iter_mut()
            .filter(|it| it.bug.profile == setting.profile);
        let mut own = Vec::from_iter(of_profile);
        // Campaigns that had every call enabled come first: their findings are harder to shrink.
        for seed in bench.options.each_seed() {
            if own.iter().any(|it| it.found.is_none())
                && kept::load(bench, &setting, seed).is_some()
            {
                let copy = (bench.folder(Part::Repro)).join(format!("{}-{seed}", setting.name));
                copy_folder(&kept::campaign(bench, &setting, seed), &copy)?;
                take_findings(bench, &copy, &mut own)?;
            }
        }
        if own.iter().any(|it| it.found.is_none()) {
            fuzz_canary(bench, setting.profile, &mut own)?;
        }
    }

    let (queue, (done, rows)) = (Mutex::new(tasks.iter()), mpsc::channel());
    let next = || queue.lock().ok()?.next();
    thread::scope(|scope| {
        for _ in 0..bench.options.at_once {
            scope.spawn(|| {
                while let Some(task) = next() {
                    let row = reproduce(bench, task).context(task.name);
                    row.iter()
                        .for_each(|row| eprint!("finished {}", row.text()));
                    let _ = done.send(row);
                }
            });
        }
    });
    let mut rows = rows.try_iter().collect::<Result<Vec<_>>>()?;
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(rows)
}

fn take_findings(bench: &Bench, campaign: &Path, tasks: &mut [&mut Task]) -> Result<()> {
    for finding in bench.trapline.findings(campaign)? {
        let mut open = tasks.iter_mut().filter(|it| it.found.is_none());
        if let Some(task) = open.find(|it| it.bug.gives(&finding.title)) {
            task.found = Some((campaign.to_owned(), finding));
        }
    }
    Ok(())
}

/// Fuzzes only the canary's calls, until the tasks have their findings or the time is up.
fn fuzz_canary(bench: &Bench, profile: Profile, tasks: &mut [&mut Task]) -> Result<()> {
    let campaign = (bench.folder(Part::Repro)).join(format!("only-canary-{}", profile.name()));
    let (time, seed) = (bench.options.time, bench.options.seed);
    let mut command = (bench.trapline).fuzz(&campaign, bench.kernel(profile)?, seed);
    command.args(["--canary", "--enable", "canary"]);
    command.args(["--time", &format!("{}s", time.as_secs())]);
    command.args(["--jobs", &bench.options.at_once.to_string()]);
    let mut fuzzing = Process::start(&mut command, &campaign.with_extension("log"))?;
    let began = Instant::now();
    while fuzzing.ended()?.is_none() && began.elapsed() < time + PATIENCE {
        thread::sleep(Duration::from_secs(1));
        // The campaign may not exist yet. A lasting failure shows below.
        let _ = take_findings(bench, &campaign, tasks);
        if tasks.iter().all(|it| it.found.is_some()) {
            break;
        }
    }
    fuzzing.interrupt()?;
    fuzzing.finish(PATIENCE)?;
    take_findings(bench, &campaign, tasks)
}

fn reproduce(bench: &Bench, task: &Task) -> Result<Row> {
    let mut row = Row {
        name: task.name.into(),
        shortest: task.shortest,
        ..Row::default()
    };
    let Some((campaign, finding)) = &task.found else {
        return Ok(row);
    };
    row.source = (campaign.file_name()).map(|it| it.to_string_lossy().into());
    // Its output, with its progress in a log.
    let run = |command: &mut std::process::Command, log: &str| {
        let log = bench
            .folder(Part::Repro)
            .join(format!("{}-{log}", task.name));
        command.arg("--kernel").arg(bench.kernel(task.bug.profile)?);
        command.args(["--accel", "tcg", "--json"]);
        let output = command.stderr(std::fs::File::create(&log)?).output()?;
        match serde_json::from_slice::<Value>(&output.stdout) {
            Ok(json) => Ok((output.status.code(), json)),
            Err(_) => bail!("{command:?} failed; see {}", log.display()),
        }
    };
    let (mut repro, began) = (process::command(bench.trapline.path()), Instant::now());
    repro.arg("repro").arg(campaign).arg(&finding.id);
    repro.args(["--time", REPRO_TIME, "--tries", &TRIES.to_string()]);
    row.repro = serde_json::from_value(run(&mut repro, "repro.log")?.1)?;
    row.seconds = began.elapsed().as_secs_f64();
    if let Some(program) = &row.repro.program {
        let mut check = bench.trapline.command(["kernel", "run"]);
        let (code, runs) = run(check.arg("--expect-clean").arg(program), "check.log")?;
        let mut runs = runs.as_array().into_iter().flatten();
        row.same_title = code == Some(3) && runs.any(|it| it["finding"]["title"] == *finding.title);
    }
    Ok(row)
}

impl Row {
    fn is_met(&self) -> bool {
        let c = self.repro.reproduced_c.unwrap_or_default();
        self.same_title
            && (self.repro.calls).is_some_and(|calls| calls <= self.shortest + SPARE_CALLS)
            && c.tries == TRIES
            && c.hits >= LEAST_C_HITS
    }

    fn text(&self) -> String {
        let Self { name, shortest, .. } = self;
        let Some(source) = &self.source else {
            return format!("| `{name}` | not found | | | | | | **short** |\n");
        };
        let tally = |it: Tally| format!("{} of {}", it.hits, it.tries);
        format!(
            "| `{name}` | {source} | {} | {} ({shortest}) | {} | {} | {} ({}) | {} |\n",
            if self.same_title { "yes" } else { "no" },
            self.repro.calls.map_or("none".into(), |it| it.to_string()),
            tally(self.repro.reproduced),
            self.repro.reproduced_c.map_or("not run".into(), tally),
            number(self.seconds),
            self.repro.guests,
            if self.is_met() { "met" } else { "**short**" },
        )
    }
}

/// The part's table, if it is finished.
pub fn report(bench: &Bench) -> Option<String> {
    let rows: Vec<Row> = serde_json::from_value(results::load(bench, Part::Repro)?.figures).ok()?;
    Some(format!(
        "The target is the same title, at most {SPARE_CALLS} call more than the shortest program, \
         and C that fires in {LEAST_C_HITS} of {TRIES} fresh guests.\n\n\
         | Bug | Campaign | Same title | Calls (shortest) | Program | C | Seconds (guests) | Target |\n\
         |---|---|---|--:|--:|--:|--:|---|\n{}",
        String::from_iter(rows.iter().map(Row::text))
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bug_has_its_shortest_program() {
        for bug in BUGS {
            let titles = PROGRAMS.iter().filter_map(|it| it.1.lines().next());
            assert_eq!(titles.filter(|it| bug.gives(it)).count(), 1, "{bug:?}");
        }
    }

    #[test]
    fn each_shortfall_misses_the_target() {
        let is_met = |same_title, calls, hits, tries| {
            let repro = Repro {
                calls: Some(calls),
                reproduced_c: Some(Tally { hits, tries }),
                ..Repro::default()
            };
            let row = Row {
                shortest: 2,
                source: Some("campaign".into()),
                repro,
                same_title,
                ..Row::default()
            };
            row.text().ends_with("| met |\n")
        };
        assert!(is_met(true, 3, 9, 10));
        assert!(!is_met(false, 3, 9, 10) && !is_met(true, 4, 9, 10));
        assert!(!is_met(true, 3, 8, 10) && !is_met(true, 3, 9, 9));
        assert!(Row::default().text().ends_with("| **short** |\n"));
    }
}
