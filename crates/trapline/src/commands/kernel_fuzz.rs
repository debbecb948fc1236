use std::collections::{HashSet, VecDeque};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use engine::Rule;
use indicatif::{FormattedDuration, HumanCount};
use kernel::{FuzzOptions, Setting, Update};
use store::{Reader, Run, Status};

use crate::config_file::ConfigFileArg;
use crate::failure::FINDINGS;
use crate::interrupt;
use crate::live::Live;
use crate::options::{ChoiceArgs, GuestArgs, load_calls};
use crate::output::{Results, note, plain};
use crate::search_options::SearchArgs;

/// Rates are taken over this many saves, which is about five seconds.
const RATE_SAMPLES: usize = 10;

#[derive(clap::Args)]
pub struct Args {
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
    /// Exit with 3 if this run met a finding
    #[arg(long)]
    fail_on_finding: bool,
    /// How much evidence new coverage needs
    #[arg(long, value_name = "strict|3-of-5|sequential", default_value_t)]
    triage: Rule,
    /// Ignore the stored evidence and statistics, and check every program again; deletes nothing
    #[arg(long)]
    cold: bool,
    /// Check the stored programs on this kernel, then stop
    #[arg(long, conflicts_with = "blind")]
    retriage_only: bool,
    #[command(flatten)]
    config_file: ConfigFileArg,
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    guest: GuestArgs,
}

pub fn run(args: Args, launched: Instant) -> anyhow::Result<ExitCode> {
    let stop = interrupt::catch()?;
    let calls = load_calls(&args.choice.described.descriptions)?;
    let kernel = args.guest.kernel.open()?;
    let options = FuzzOptions {
        choice: args.choice.choice(),
        search: args.search.options()?,
        focus: args.search.focus(),
        campaign: args.dir,
        setting: Setting {
            guest: args.guest.options(),
            descriptions: args.choice.described.descriptions,
        },
        rule: args.triage,
        jobs: args.jobs,
        // Small enough to be exact in JSON, and to type again.
        seed: args.seed.unwrap_or_else(|| rand::random::<u32>().into()),
        time: args.time,
        max_executions: args.max_execs,
        cold: args.cold,
        retriage_only: args.retriage_only,
        launched,
    };
    let release = plain(&kernel.release);
    let mut view = View {
        live: Live::new(Duration::from_secs(5)),
        headline: format!("Linux {release}, seed {}", options.seed),
        blind: options.setting.guest.blind,
        samples: VecDeque::new(),
        announced: HashSet::new(),
        last: Status::default(),
    };
    view.live.show(&[format!("booting Linux {release}")]);
    let occurrences =
        match kernel::fuzz(&kernel, &calls, &options, &stop, &mut |it| view.update(it)) {
            Err(kernel::Error::Interrupted) => {
                drop(view);
                note("stopped before the first program");
                return Ok(ExitCode::SUCCESS);
            }
            result => result?,
        };
    let (summary, findings) = (view.lines(&Run::default()).join("\n"), view.last.findings);
    drop(view);
    let mut out = Results;
    writeln!(out, "{summary}")?;
    let figures = Reader::open(&options.campaign)?.search()?;
    if let Some(focus) = figures.and_then(|figures| figures.focus) {
        writeln!(out, "{}", focus.to_string().trim_end())?;
    }
    if findings > 0 {
        let folder = plain(&options.campaign.to_string_lossy());
        writeln!(out, "`trapline findings {folder}` lists the findings")?;
    }
    Ok(ExitCode::from(if occurrences > 0 && args.fail_on_finding {
        FINDINGS
    } else {
        0
    }))
}

struct View {
    live: Live,
    headline: String,
    blind: bool,
    samples: VecDeque<Run>,
    /// The findings that this run has mentioned.
    announced: HashSet<String>,
    last: Status,
}

impl View {
    fn update(&mut self, update: Update<'_>) {
        match update {
            Update::Started { calls } => {
                self.live.say(&format!(
                    "{}, {} calls enabled",
                    self.headline,
                    HumanCount(calls as u64)
                ));
            }
            Update::Saved(status) => {
                self.last = status.clone();
                if self.samples.len() == RATE_SAMPLES {
                    self.samples.pop_front();
                }
                self.samples.push_back(status.run.clone());
                if status.run.executions > 0 {
                    self.live.show(&self.lines(&self.samples[0]));
                }
            }
            Update::Finding(finding) if self.announced.insert(finding.id.clone()) => {
                let age = if finding.count == 1 { "new" } else { "known" };
                self.live.say(&format!(
                    "{age} finding {}: {}",
                    finding.id,
                    plain(&finding.title)
                ));
            }
            Update::Finding(_) => {}
            Update::GuestLost { how, log } => {
                self.live.say(&plain(&format!(
                    "a guest {how}, and is being replaced; see {}",
                    log.display()
                )));
            }
            Update::Warning(text) => self.live.say(&format!("warning: {}", plain(&text))),
        }
    }

    /// The last status, with rates since `earlier`.
    fn lines(&self, earlier: &Run) -> Vec<String> {
        let (status, run) = (&self.last, &self.last.run);
        let seconds = (run.seconds - earlier.seconds).max(0.1);
        let rate =
            |now: u64, then: u64| HumanCount((now.saturating_sub(then) as f64 / seconds) as u64);
        let speed = format!(
            "[{}] {} programs, {}/s, {} calls/s, {}% succeed, {}",
            FormattedDuration(Duration::from_secs_f64(run.seconds)),
            HumanCount(run.executions),
            rate(run.executions, earlier.executions),
            rate(run.calls, earlier.calls),
            run.calls_succeeded * 100 / run.calls.max(1),
            run.accelerator,
        );
        let coverage = match self.blind {
            true => "blind".into(),
            false => {
                let (corpus, seen) = (
                    HumanCount(status.coverage_corpus),
                    HumanCount(status.coverage_seen),
                );
                format!("coverage {corpus} ({seen} seen)")
            }
        };
        let mut results = format!("{coverage}, corpus {}", HumanCount(status.corpus));
        for (count, what) in [
            (status.dormant, "dormant"),
            (run.backlog.retriage, "to retriage"),
        ] {
            if count > 0 {
                results += &format!(", {} {what}", HumanCount(count));
            }
        }
        vec![speed, format!("{results}, findings {}", status.findings)]
    }
}
