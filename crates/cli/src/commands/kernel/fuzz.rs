use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use base::Error;
use base::text::{safe_line, safe_lines};
use engine::Rule;
use indicatif::{FormattedDuration, HumanCount};
use kernel::{Ending, FuzzOptions, Setting, Update};
use regex::Regex;
use store::{Reader, Run, Status};

use crate::commands::repro::kernel::summary;
use crate::config_file::ConfigFileArg;
use crate::dashboard::{Dashboard, HttpArgs};
use crate::failure::{FINDINGS, is_broken_pipe};
use crate::interrupt;
use crate::live::{self, Live, Samples};
use crate::options::{ChoiceArgs, GuestArgs};
use crate::output::{Results, count, note};
use crate::remembered::ForgetArg;
use crate::search_options::SearchArgs;
use crate::sync::{self, SyncArgs};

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
    /// Try the stored findings first. Exit with 3 if a finding occurs, and with 1 if a stored one
    /// cannot be shown to be gone
    #[arg(long)]
    fail_on_finding: bool,
    /// Only count the reports whose title matches; they are neither stored nor reproduced
    #[arg(long, value_name = "REGEX", value_parser = title_pattern)]
    ignore_finding: Vec<Regex>,
    /// Reproduce findings in one more guest, for at most this share of the time; 0 turns it off
    #[arg(long, value_name = "PERCENT", default_value = "25", value_parser = percent)]
    repro_share: u32,
    /// How much evidence new coverage needs
    #[arg(long, value_name = "strict|3-of-5|sequential", default_value_t)]
    triage: Rule,
    /// Ignore the stored evidence and statistics, and check every program again; deletes nothing
    #[arg(long)]
    cold: bool,
    /// Check the stored programs on this kernel, then stop
    #[arg(long, conflicts_with_all = ["blind", "sync"])]
    retriage_only: bool,
    #[command(flatten)]
    config_file: ConfigFileArg,
    #[command(flatten)]
    forget: ForgetArg,
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    guest: GuestArgs,
    #[command(flatten)]
    fleet: SyncArgs,
    #[command(flatten)]
    http: HttpArgs,
}

fn percent(text: &str) -> Result<u32, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    (number.filter(|it| *it <= 100)).ok_or("expected a whole percentage from 0 to 100")
}

fn title_pattern(text: &str) -> Result<Regex, String> {
    if text.trim().is_empty() {
        return Err("it is empty, and would match every title; use `.` for that".into());
    }
    Regex::new(text).map_err(|error| {
        // The last line has the cause, and a configuration file's error has room for one.
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default();
        cause.trim_start_matches("error: ").to_owned()
    })
}

pub fn run(args: Args, launched: Instant) -> anyhow::Result<ExitCode> {
    let stop = interrupt::catch()?;
    let sync = args.fleet.options()?;
    let dashboard = args.http.bind_if_asked(&args.dir)?;
    let calls = args.choice.described.load()?;
    let kernel = args.guest.kernel.open()?;
    let options = FuzzOptions {
        choice: args.choice.choice(),
        search: args.search.options()?,
        focus: args.search.focus(),
        campaign: args.dir,
        setting: Setting {
            guest: args.guest.options(),
            descriptions: args.choice.described.descriptions,
            no_builtin_descriptions: args.choice.described.no_builtin_descriptions,
        },
        rule: args.triage,
        jobs: args.jobs,
        seed: args.seed.unwrap_or_else(live::new_seed),
        time: args.time,
        max_executions: args.max_execs,
        ignored: args.ignore_finding,
        repro_percent: args.repro_share,
        cold: args.cold,
        retriage_only: args.retriage_only,
        recheck: args.fail_on_finding,
        sync,
        launched,
    };
    let release = safe_line(&kernel.release);
    let mut view = View {
        live: Live::new(Duration::from_secs(5)),
        headline: format!("Linux {release}, seed {}", options.seed),
        blind: options.setting.guest.blind,
        samples: Samples::default(),
        announced: HashSet::new(),
        last: Status::default(),
        dashboard,
    };
    view.live.show(&[format!("booting Linux {release}")]);
    let result = kernel::fuzz(&kernel, &calls, &options, &stop, &mut |it| view.update(it));
    let summary = view.lines(&Run::default()).join("\n");
    let last = std::mem::take(&mut view.last);
    drop(view);
    let ending = match result {
        Err(error) if error.is_interrupted() && !args.fail_on_finding => {
            note("stopped before the first program");
            return Ok(ExitCode::SUCCESS);
        }
        Err(why) if !why.is_bad_input() && !why.is_interrupted() => {
            let _ = match last.run.executions {
                0 => writeln!(
                    Results,
                    "no program ran: {}",
                    safe_line(why.to_string().lines().next().unwrap_or_default())
                ),
                _ => writeln!(Results, "{summary}"),
            };
            return Err(Error::failed(why).into());
        }
        result => result?,
    };
    // The exit code is the answer, whether or not the summary is read.
    (print_summary(&summary, &options, &last).err())
        .filter(|error| !is_broken_pipe(error))
        .map_or(Ok(()), Err)?;
    if args.fail_on_finding && ending.occurrences > 0 {
        return Ok(ExitCode::from(FINDINGS));
    }
    if args.fail_on_finding || !stop.load(Ordering::Relaxed) {
        check_work(&ending, &options, &last.run)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print_summary(summary: &str, options: &FuzzOptions, last: &Status) -> anyhow::Result<()> {
    let mut out = Results;
    writeln!(out, "{summary}")?;
    let figures = Reader::open(&options.campaign)?.search()?;
    if let Some(focus) = figures.and_then(|figures| figures.focus) {
        writeln!(out, "{}", focus.to_string().trim_end())?;
    }
    if last.findings > 0 {
        let folder = safe_line(&options.campaign.to_string_lossy());
        writeln!(out, "`trapline findings {folder}` lists the findings")?;
    }
    Ok(())
}

/// Fails a run whose lack of findings proves nothing.
fn check_work(ending: &Ending, options: &FuzzOptions, run: &Run) -> base::Result<()> {
    let dir = options.campaign.display();
    // A corpus that needs no retriage is no failure, unless the run is to vouch for the kernel.
    let may_be_idle = options.retriage_only && !options.recheck;
    if ending.lost_every_guest {
        Err(
            Error::failed("every guest was lost, with no report from the kernel").help(format!(
                "{dir}/lost-guest.log has the last one's console and programs"
            )),
        )
    } else if run.calls == 0 && !may_be_idle {
        Err(Error::failed("the run made no call"))
    } else if ending.unclear_findings > 0 {
        let findings = count(ending.unclear_findings, "stored finding", "stored findings");
        Err(Error::failed(format!("{findings} could not be shown to be gone")).help(format!(
            "make a reproducer with `trapline repro {dir} FINDING --kernel BUILD_WITH_THE_BUG`, \
             or pass --ignore-finding"
        )))
    } else {
        Ok(())
    }
}

struct View {
    live: Live,
    headline: String,
    blind: bool,
    samples: Samples,
    /// The findings that this run has mentioned.
    announced: HashSet<String>,
    last: Status,
    dashboard: Dashboard,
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
                if let Some(line) = self.dashboard.start_beside_run() {
                    self.live.say(&line);
                }
                self.last = status.clone();
                let earlier = self.samples.add(&status.run).clone();
                if status.run.executions > 0 {
                    self.live.show(&self.lines(&earlier));
                }
            }
            Update::Finding(finding) if self.announced.insert(finding.id.clone()) => {
                self.live.announce(finding);
            }
            Update::Finding(_) => {}
            Update::Rechecking(finding) => self.live.say(&safe_line(&format!(
                "trying finding {}: {}",
                finding.id, finding.title
            ))),
            Update::Rechecked(finding, doubt) => self.live.say(&safe_lines(&match doubt {
                None => format!("finding {} is gone: its reproducer runs clean", finding.id),
                Some(why) => format!("finding {} may still be there: {why}", finding.id),
            })),
            Update::Reproduced(finding, outcome) => self.live.say(&summary(finding, outcome)),
            Update::GuestLost { how, log } => {
                self.live.say(&safe_line(&format!(
                    "a guest {how}, and is being replaced; see {}",
                    log.display()
                )));
            }
            Update::Sync(news) => self.live.say(&sync::news_line(&news)),
            Update::Warning(text) => self.live.say(&format!("warning: {}", safe_lines(&text))),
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
            (run.held_back.len() as u64, "held back"),
            (run.ignored.values().sum(), "ignored"),
        ] {
            if count > 0 {
                results += &format!(", {} {what}", HumanCount(count));
            }
        }
        let mut lines = vec![speed, format!("{results}, findings {}", status.findings)];
        if !run.guests_lost.is_empty() {
            let counts = run.guests_lost.iter().map(|(how, n)| format!("{how} {n}"));
            lines.push(format!(
                "guests lost: {}",
                Vec::from_iter(counts).join(", ")
            ));
        }
        lines.extend(run.sync.as_ref().map(sync::brief));
        lines
    }
}
