//! `trapline env fuzz`: turns a recording into a campaign, or resumes one.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::bail;
use base::Error;
use base::text::{safe_line, safe_lines};
use env::execute::Snapshot;
use env::probes::Wanted;
use envfuzz::{Choice, Conditions, FuzzOptions, Update, Verdict};
use indicatif::{FormattedDuration, HumanCount};
use patch::Tokens;
use store::{EnvRun, Run, Status};

use crate::commands::status;
use crate::config_file::ConfigFileArg;
use crate::dashboard::{Dashboard, HttpArgs};
use crate::failure::FINDINGS;
use crate::interrupt;
use crate::live::{self, Live, Samples};
use crate::output::{Results, count, note};
use crate::remembered::ForgetArg;
use crate::sync::{self, SyncArgs};

/// The line at the start names this many sources.
const SOURCES_NAMED: usize = 6;
const TIMEOUTS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_secs(3600));

#[derive(clap::Args)]
pub struct Args {
    /// The folder that `env record` made; a campaign in it is resumed
    dir: PathBuf,
    /// Stop after fuzzing for this long, such as 90s, 10m or 2h [default: until Ctrl-C]
    #[arg(long, value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// Stop after running this many mutants
    #[arg(long, value_name = "N")]
    max_execs: Option<u64>,
    /// Seed the random choices [default: a new seed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Copies of the program to run at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=256))]
    jobs: u32,
    /// Exit with 3 if this run met a finding or a stored one recurs, and with 1 if it proves nothing
    #[arg(long)]
    fail_on_finding: bool,
    #[command(flatten)]
    config_file: ConfigFileArg,
    #[command(flatten)]
    forget: ForgetArg,

    /// Change only this source: a name from `env show`, a glob or a kind; may be repeated
    #[arg(long, value_name = "SOURCE", help_heading = "Sources")]
    only: Vec<String>,
    /// Never change this source; may be repeated
    #[arg(long, value_name = "SOURCE", help_heading = "Sources")]
    ignore: Vec<String>,
    /// Fuzz only this process; may be repeated [default: all that have chosen messages]
    #[arg(long, value_name = "N", help_heading = "Sources")]
    process: Vec<u32>,
    /// Also let a file change while it is read, as if another program were writing to it
    #[arg(long, help_heading = "Sources")]
    changing_files: bool,

    /// End a mutant after this many messages, or eight times as many calls [default: no limit]
    #[arg(long, value_name = "N", help_heading = "Mutants",
        value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    depth: Option<u32>,
    /// End a mutant after this much processor time; raised where the program is slow
    #[arg(long, value_name = "TIME", default_value = "50ms", value_parser = timeout, help_heading = "Mutants")]
    timeout: Duration,
    /// Take tokens from a dictionary in AFL's format too; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "Mutants")]
    dict: Vec<PathBuf>,
    /// Undo a mutant by restoring memory, or run each in a fork
    #[arg(long, value_name = "restore|fork", default_value = "restore", value_parser = snapshot, help_heading = "Mutants")]
    snapshot: Snapshot,

    /// Use no feedback: keep no patches, and only count coverage
    #[arg(long, help_heading = "Feedback")]
    blackbox: bool,
    /// Cover only the libraries whose names match; may be repeated [default: all but the system's]
    #[arg(long, value_name = "PATTERN", help_heading = "Feedback")]
    cover_library: Vec<String>,
    /// Catch heap overflows and use after free in a program that has no sanitizer
    #[arg(long, help_heading = "Feedback")]
    heap_guard: bool,
    /// Count an exit with this status as a finding; may be repeated
    #[arg(long, value_name = "STATUS", help_heading = "Feedback")]
    finding_on_exit: Vec<u8>,
    /// Count output that matches this regular expression as a finding; may be repeated
    #[arg(long, value_name = "REGEX", value_parser = pattern, help_heading = "Feedback")]
    finding_on_output: Vec<String>,
    #[command(flatten)]
    fleet: SyncArgs,
    #[command(flatten)]
    http: HttpArgs,
}

fn timeout(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = (TIMEOUTS.0..=TIMEOUTS.1).contains(&time);
    (allowed.then_some(time)).ok_or_else(|| "expected a time from 1ms to 1h".into())
}

fn pattern(text: &str) -> Result<String, String> {
    match Wanted::pattern(text) {
        Ok(pattern) if pattern.is_match("") => {
            Err("it matches where there is no text at all".into())
        }
        Ok(_) => Ok(text.to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

fn snapshot(text: &str) -> Result<Snapshot, &'static str> {
    match text {
        "restore" => Ok(Snapshot::Restore),
        "fork" => Ok(Snapshot::Fork),
        _ => Err("expected restore or fork"),
    }
}

fn read_dictionaries(paths: &[PathBuf]) -> anyhow::Result<Tokens> {
    let mut tokens = Tokens::default();
    for path in paths {
        let text = base::file::read_lines(path, (patch::MAX_DICTIONARY >> 20) as u64)?;
        tokens.add_dictionary(&text).map_err(|error| {
            let help = r#"each line of a dictionary is "token" or name="token""#;
            Error::bad_input(format!("{}: {error}", path.display())).help(help)
        })?;
    }
    Ok(tokens)
}

pub fn run(args: Args, launched: Instant) -> anyhow::Result<ExitCode> {
    let stop = interrupt::catch()?;
    let sync = args.fleet.options()?;
    let dashboard = args.http.bind_if_asked(&args.dir)?;
    let conditions = Conditions {
        heap_guard: args.heap_guard,
        libraries: args.cover_library,
        finding_statuses: args.finding_on_exit,
        finding_outputs: args.finding_on_output,
        ..Conditions::default()
    };
    let dictionaries = args.dict.iter().map(std::path::absolute);
    let options = FuzzOptions {
        campaign: args.dir,
        conditions: conditions.with_timeout(args.timeout).with_depth(args.depth),
        choice: Choice {
            only: args.only,
            ignore: args.ignore,
            processes: args.process,
            changing_files: args.changing_files,
            dictionaries: dictionaries.collect::<Result<_, _>>()?,
        },
        tokens: read_dictionaries(&args.dict)?,
        blackbox: args.blackbox,
        snapshot: args.snapshot,
        jobs: args.jobs,
        seed: args.seed.unwrap_or_else(live::new_seed),
        time: args.time,
        max_executions: args.max_execs,
        needs_verdict: args.fail_on_finding,
        sync,
        launched,
    };
    let mut view = View {
        live: Live::new(Duration::from_secs(5)),
        seed: options.seed,
        samples: Samples::default(),
        last: Status::default(),
        dashboard,
    };
    view.live.show(&["reading the recording".into()]);
    let result = envfuzz::fuzz(&options, &stop, &mut |update| view.update(update));
    drop(view.live);
    let verdict = match result {
        Err(error) if error.is_interrupted() => {
            note("stopped before the first mutant");
            Verdict::Unproven("no mutant ran")
        }
        result => {
            let verdict = result?;
            summarise(&view.last, &options.campaign)?;
            verdict
        }
    };
    match verdict {
        Verdict::Findings if args.fail_on_finding => Ok(ExitCode::from(FINDINGS)),
        Verdict::Unproven(why) if args.fail_on_finding => bail!("the run proves nothing: {why}"),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn summarise(status: &Status, dir: &Path) -> std::io::Result<()> {
    let mut out = Results;
    writeln!(out, "{}", lines(status, &Run::default()).join("\n"))?;
    for (name, text) in status.run.env.iter().flat_map(status::env::outcomes) {
        writeln!(out, "{name}: {text}")?;
    }
    if status.findings > 0 {
        let dir = safe_line(&dir.to_string_lossy());
        writeln!(
            out,
            "`trapline findings {dir}` lists the findings, and `trapline repro {dir} ID` shrinks one"
        )?;
    }
    Ok(())
}

struct View {
    live: Live,
    seed: u64,
    samples: Samples,
    last: Status,
    dashboard: Dashboard,
}

impl View {
    fn update(&mut self, update: Update<'_>) {
        match update {
            Update::Started {
                command,
                messages,
                sources,
                covered,
            } => {
                let (named, rest) = sources.split_at(sources.len().min(SOURCES_NAMED));
                let mut sources = named.join(", ");
                if !rest.is_empty() {
                    sources += &format!(" and {} more", rest.len());
                }
                let messages = count(messages as u64, "message", "messages");
                for line in [
                    format!("fuzzing {command:.200}, seed {}", self.seed),
                    format!("changing {messages} of {sources}"),
                    format!("covering {covered}"),
                ] {
                    self.live.say(&safe_line(&line));
                }
            }
            Update::Saved(status) => {
                if let Some(line) = self.dashboard.start_beside_run() {
                    self.live.say(&line);
                }
                self.last = status.clone();
                let earlier = self.samples.add(&status.run);
                if status.run.executions > 0 {
                    self.live.show(&lines(status, earlier));
                }
            }
            Update::Finding(finding) => self.live.announce(finding),
            Update::Sync(news) => self.live.say(&sync::news_line(&news)),
            Update::Warning(text) => self.live.say(&safe_lines(&format!("warning: {text}"))),
        }
    }
}

/// A status, with its rate since `earlier`.
fn lines(status: &Status, earlier: &Run) -> Vec<String> {
    let (run, none) = (&status.run, EnvRun::default());
    let env = run.env.as_ref().unwrap_or(&none);
    let mutants = run.executions.saturating_sub(earlier.executions) as f64;
    let progress = match env.passes {
        0 => format!("at message {} of {}", env.messages_reached, env.messages),
        passes => count(passes, "pass", "passes"),
    };
    let speed = format!(
        "[{}] {} mutants, {}/s, {progress}, {}",
        FormattedDuration(Duration::from_secs_f64(run.seconds)),
        HumanCount(run.executions),
        HumanCount((mutants / (run.seconds - earlier.seconds).max(0.1)) as u64),
        env.snapshot,
    );
    let seen = HumanCount(status.coverage_seen);
    let kept = match env.feedback.as_str() {
        "blackbox" => format!("blackbox ({seen} seen)"),
        _ => format!(
            "coverage {} ({seen} seen), corpus {}, {} kept for their output",
            HumanCount(status.coverage_corpus),
            HumanCount(status.corpus),
            HumanCount(env.output_patches),
        ),
    };
    let mut lines = vec![speed, format!("{kept}, findings {}", status.findings)];
    lines.extend(run.sync.as_ref().map(sync::brief));
    lines
}
