//! What `kernel fuzz` and `env fuzz` share: their common options, the live view and the ending.

use std::collections::VecDeque;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use base::text::{safe_line, safe_lines};
use base::{Error, Result};
use campaign::{Options, Update, Verdict};
use indicatif::{FormattedDuration, HumanCount};
use store::{Run, Status};

use crate::config_file::ConfigFileArg;
use crate::dashboard::Dashboard;
use crate::failure::FINDINGS;
use crate::live::Live;
use crate::output::{Results, note};
use crate::remembered::ForgetArg;
use crate::sync::{self, SyncArgs};

/// Rates are taken over this many saves, which is about five seconds.
const RATE_SAMPLES: usize = 10;

#[derive(clap::Args)]
pub struct RunArgs {
    /// The campaign's folder; an existing campaign is resumed
    dir: PathBuf,
    /// Stop after fuzzing for this long, such as 90s, 10m or 2h [default: until Ctrl-C]
    #[arg(long, value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// Stop after running this many programs
    #[arg(long, value_name = "N")]
    max_execs: Option<u64>,
    /// Seed the random choices [default: a new seed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Guests to run at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=256))]
    jobs: u32,
    /// Try the stored findings first. Exit with 3 if a finding occurs, and with 1 if the run proves
    /// nothing or a stored finding cannot be shown to be gone
    #[arg(long)]
    fail_on_finding: bool,
    #[command(flatten)]
    config_file: ConfigFileArg,
    #[command(flatten)]
    forget: ForgetArg,
}

impl RunArgs {
    pub fn options(self, fleet: &SyncArgs, launched: Instant) -> Result<Options> {
        let sync = fleet.options(&self.dir)?;
        Ok(Options {
            dir: self.dir,
            jobs: self.jobs,
            seed: seed_or_new(self.seed),
            time: self.time,
            max_executions: self.max_execs,
            is_check: self.fail_on_finding,
            sync,
            launched,
        })
    }
}

/// A new seed is small enough to be exact in JSON, and to type again.
pub fn seed_or_new(given: Option<u64>) -> u64 {
    given.unwrap_or_else(|| rand::random::<u32>().into())
}

/// How a half's run reads.
pub trait Wording {
    /// What one execution runs, in the singular.
    const INPUT: &'static str;

    /// What is shown until the first execution.
    fn starting(&self) -> String;

    /// The half's part of the live view: the end of the line on speed, and the lines after it.
    fn progress(&self, status: &Status, earlier: &Run) -> (String, Vec<String>);

    /// What the closing summary adds to the last view.
    fn closing(&self, status: &Status, dir: &Path) -> Result<Vec<String>>;
}

/// Of a count, between two saves.
pub fn rate(now: &Run, earlier: &Run, count: impl Fn(&Run) -> u64) -> HumanCount {
    let gained = count(now).saturating_sub(count(earlier)) as f64;
    HumanCount((gained / (now.seconds - earlier.seconds).max(0.1)) as u64)
}

pub fn coverage(status: &Status) -> String {
    let [claimed, seen, corpus] =
        [status.coverage_corpus, status.coverage_seen, status.corpus].map(HumanCount);
    format!("coverage {claimed} ({seen} seen), corpus {corpus}")
}

/// Shows the run that `fuzz` makes. Returns its result, and its last status.
pub fn watch(
    wording: &impl Wording,
    mut dashboard: Option<&mut Dashboard>,
    fuzz: impl FnOnce(&mut dyn FnMut(Update<'_>)) -> Result<Verdict>,
) -> (Result<Verdict>, Status) {
    let (live, mut last, mut saves) = (Live::new(), Status::default(), VecDeque::new());
    live.show(&[wording.starting()]);
    let result = fuzz(&mut |update| match update {
        Update::Saved(status) => {
            let started = dashboard.as_mut().and_then(|it| it.start_beside_run());
            started.iter().for_each(|line| live.say(line));
            last = status.clone();
            saves.truncate(RATE_SAMPLES - 1);
            saves.push_front(status.run.clone());
            if status.run.executions > 0 {
                live.show(&lines(wording, status, &saves[saves.len() - 1]));
            }
        }
        Update::Finding(finding) => live.announce(finding),
        Update::Note(line) => live.say(&safe_line(line)),
        Update::Warning(text) => live.say(&format!("warning: {}", safe_lines(text))),
    });
    (result, last)
}

/// Shows the run that `fuzz` makes, sums it up, and gives its exit code.
pub fn run<W: Wording>(
    options: &Options,
    wording: &W,
    mut dashboard: Dashboard,
    fuzz: impl FnOnce(&mut dyn FnMut(Update<'_>)) -> Result<Verdict>,
) -> anyhow::Result<ExitCode> {
    let (result, last) = watch(wording, Some(&mut dashboard), fuzz);
    dashboard.finish();

    let (mut summary, input) = (lines(wording, &last, &Run::default()), W::INPUT);
    let verdict = match result {
        Ok(verdict) => {
            summary.extend(wording.closing(&last, &options.dir)?);
            writeln!(Results, "{}", summary.join("\n"))?;
            verdict
        }
        Err(error) if error.is_interrupted() => {
            note(&format!("stopped before the first {input}"));
            if !options.is_check {
                return Ok(ExitCode::SUCCESS);
            }
            let why = format!("the run proves nothing: no {input} ran");
            Verdict::Unproven(Error::failed(why))
        }
        Err(error) if error.is_bad_input() => return Err(error.into()),
        Err(error) => {
            if last.run.executions == 0 {
                let text = error.to_string();
                let cause = text.lines().next().unwrap_or_default();
                summary = vec![format!("no {input} ran: {cause}")];
            }
            let _ = writeln!(Results, "{}", summary.join("\n"));
            return Err(error.into());
        }
    };
    match verdict {
        Verdict::Passed => Ok(ExitCode::SUCCESS),
        Verdict::Findings => Ok(ExitCode::from(FINDINGS)),
        Verdict::Unproven(why) => Err(why.into()),
    }
}

/// A status, with its rates since `earlier`.
fn lines<W: Wording>(wording: &W, status: &Status, earlier: &Run) -> Vec<String> {
    let (run, (speed, results)) = (&status.run, wording.progress(status, earlier));
    let mut lines = vec![format!(
        "[{}] {} {}s, {}/s, {speed}",
        FormattedDuration(Duration::from_secs_f64(run.seconds)),
        HumanCount(run.executions),
        W::INPUT,
        rate(run, earlier, |it| it.executions),
    )];
    lines.extend(results);
    lines.extend(run.sync.as_ref().map(sync::brief));
    lines
}
