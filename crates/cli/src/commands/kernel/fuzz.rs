//! `trapline kernel fuzz`: starts a campaign on a kernel, or resumes one.

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use base::text::safe_line;
use engine::Rule;
use indicatif::HumanCount;
use kernel::{FocusReport, FuzzOptions, KernelFigures};
use regex::Regex;
use store::{Reader, Run, Status};

use crate::commands::status::kernel::{cannot_show, guests_lost};
use crate::dashboard::HttpArgs;
use crate::fuzzing::{self, RunArgs, Wording};
use crate::options::{ChoiceArgs, GuestArgs};
use crate::search_options::SearchArgs;
use crate::sync::SyncArgs;
use crate::{described, interrupt};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    /// Only count the reports whose title matches; they are neither stored nor reproduced
    #[arg(long, value_name = "REGEX", value_parser = title_pattern)]
    ignore_finding: Vec<Regex>,
    /// Reproduce findings in one more guest, for at most this share of the time; 0 turns it off
    #[arg(long, value_name = "PERCENT", default_value = "25", value_parser = percent)]
    repro_share: u32,
    /// Where the kernel has kmemleak, look for leaks in one more guest, for this share of the time;
    /// 0 turns it off
    #[arg(long, value_name = "PERCENT", default_value_t = FuzzOptions::LEAK_PERCENT, value_parser = percent)]
    leak_share: u32,
    /// How much evidence new coverage needs
    #[arg(long, value_name = "strict|3-of-5|sequential", default_value_t)]
    triage: Rule,
    /// Ignore the stored evidence and statistics, and check every program again; deletes nothing
    #[arg(long)]
    cold: bool,
    /// Check the stored programs on this kernel, then stop
    #[arg(long, conflicts_with_all = ["blind", "sync"])]
    retriage_only: bool,
    /// On a new build, start fuzzing without trying the stored reproducers first
    #[arg(long, conflicts_with = "fail_on_finding")]
    no_retry: bool,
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

pub fn title_pattern(text: &str) -> Result<Regex, String> {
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
    let run = args.run.options(&args.fleet, launched)?;
    let dashboard = args.http.bind_if_asked(&run.dir)?;
    let setting = args.choice.described.setting(args.guest.options());
    let (kernel, search) = (args.guest.kernel.open(), args.search.options()?);
    let choice = args.choice.choice();
    let calls = described::for_run(&setting, &choice, &run.dir, kernel.as_ref().ok())?;
    let kernel = kernel?;
    let options = FuzzOptions {
        choice,
        search,
        focus: args.search.focus(),
        run,
        setting,
        rule: args.triage,
        ignored: args.ignore_finding,
        repro_percent: args.repro_share,
        leak_percent: args.leak_share,
        cold: args.cold,
        retriage_only: args.retriage_only,
        retries_findings: !args.no_retry && !args.retriage_only,
    };
    let wording = KernelWording::new(&kernel, &options);
    fuzzing::run(&options.run, &wording, dashboard, |tell| {
        kernel::fuzz(&kernel, &calls, &options, &stop, tell)
    })
}

pub struct KernelWording {
    release: String,
    is_blind: bool,
}

impl KernelWording {
    pub fn new(kernel: &kbuild::Kernel, options: &FuzzOptions) -> Self {
        Self {
            release: safe_line(&kernel.release),
            is_blind: options.setting.guest.blind,
        }
    }
}

impl Wording for KernelWording {
    const INPUT: &str = "program";

    fn starting(&self) -> String {
        format!("booting Linux {}", self.release)
    }

    fn progress(&self, status: &Status, earlier: &Run) -> (String, Vec<String>) {
        let (run, figures) = (&status.run, KernelFigures::of(&status.run));
        let speed = format!(
            "{} calls/s, {}% succeed, {}",
            fuzzing::rate(run, earlier, |it| it.calls),
            figures.calls_succeeded * 100 / run.calls.max(1),
            figures.accelerator,
        );
        let mut results = if self.is_blind {
            format!("blind, corpus {}", HumanCount(status.corpus))
        } else {
            fuzzing::coverage(status)
        };
        for (count, what) in [
            (status.dormant, "dormant"),
            (run.backlog.retriage, "to retriage"),
            (figures.held_back.len() as u64, "held back"),
            (figures.ignored.values().sum(), "ignored"),
        ] {
            if count > 0 {
                results += &format!(", {} {what}", HumanCount(count));
            }
        }
        let mut lines = vec![format!("{results}, findings {}", status.findings)];
        lines.extend(guests_lost(&figures).map(|lost| format!("guests lost: {lost}")));
        (speed, lines)
    }

    fn closing(&self, status: &Status, dir: &Path) -> base::Result<Vec<String>> {
        let figures = Reader::open(dir)?.search()?.unwrap_or_default();
        let mut lines = Vec::from_iter(FocusReport::of(&figures).map(|it| it.to_string()));
        let own = KernelFigures::of(&status.run);
        if own.cannot_show.is_none() {
            lines.push("this kernel has no .config, so which bugs it can show is unknown".into());
        }
        lines.extend(cannot_show(&own).map(|kinds| format!("this kernel cannot show: {kinds}")));
        if status.findings > 0 {
            let dir = safe_line(&dir.to_string_lossy());
            lines.push(format!("`trapline findings {dir}` lists the findings"));
        }
        Ok(lines)
    }
}
