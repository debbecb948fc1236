//! `trapline env fuzz`: turns a recording into a campaign, or resumes one.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use base::Error;
use base::text::{count, safe_line};
use env::execute::Snapshot;
use env::probes::Wanted;
use envfuzz::{Choice, Conditions, EnvFigures, FuzzOptions};
use indicatif::HumanCount;
use patch::Tokens;
use store::{Run, Status};

use crate::commands::status::env::outcomes;
use crate::dashboard::HttpArgs;
use crate::fuzzing::{self, RunArgs, Wording};
use crate::interrupt;
use crate::options::time_within;
use crate::sync::SyncArgs;

#[derive(clap::Args)]
#[command(
    mut_arg("dir", |it| it.help("The folder that `env record` made; a campaign in it is resumed")),
    mut_arg("max_execs", |it| it.help("Stop after running this many mutants")),
    mut_arg("jobs", |it| it.help("Copies of the program to run at once"))
)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,

    /// Change only this source: a name from `env show`, a glob, a kind, arg:N or env:NAME; may be repeated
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
    let allowed = Duration::from_millis(1)..=Duration::from_secs(3600);
    time_within(text, allowed, "1ms to 1h")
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
    let run = args.run.options(&args.fleet, launched)?;
    let dashboard = args.http.bind_if_asked(&run.dir)?;
    let conditions = Conditions {
        heap_guard: args.heap_guard,
        libraries: args.cover_library,
        finding_statuses: args.finding_on_exit,
        finding_outputs: args.finding_on_output,
        ..Conditions::default()
    };
    let dictionaries = args.dict.iter().map(std::path::absolute);
    let options = FuzzOptions {
        run,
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
    };
    fuzzing::run(&options.run, &EnvWording, dashboard, |tell| {
        envfuzz::fuzz(&options, &stop, tell)
    })
}

struct EnvWording;

impl Wording for EnvWording {
    const INPUT: &str = "mutant";

    fn starting(&self) -> String {
        "reading the recording".into()
    }

    fn progress(&self, status: &Status, _: &Run) -> (String, Vec<String>) {
        let env = EnvFigures::of(&status.run).unwrap_or_default();
        let position = match env.passes {
            0 => format!("at message {} of {}", env.messages_reached, env.messages),
            passes => count(passes, "pass", "passes"),
        };
        let kept = if env.feedback == "blackbox" {
            format!("blackbox ({} seen)", HumanCount(status.coverage_seen))
        } else {
            let (coverage, outputs) = (fuzzing::coverage(status), HumanCount(env.output_patches));
            format!("{coverage}, {outputs} kept for their output")
        };
        let results = format!("{kept}, findings {}", status.findings);
        (format!("{position}, {}", env.snapshot), vec![results])
    }

    fn closing(&self, status: &Status, dir: &Path) -> base::Result<Vec<String>> {
        let outcomes = outcomes(&EnvFigures::of(&status.run).unwrap_or_default());
        let mut lines = Vec::from_iter(outcomes.iter().map(|(name, it)| format!("{name}: {it}")));
        if status.findings > 0 {
            let dir = safe_line(&dir.to_string_lossy());
            lines.push(format!(
                "`trapline findings {dir}` lists the findings, and `trapline repro {dir} ID` shrinks one"
            ));
        }
        Ok(lines)
    }
}
