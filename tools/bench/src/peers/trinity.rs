//! Trinity, which runs wholly inside a guest that has no network.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::guest::{Guest, Network, QEMU};
use crate::bench::Bench;
use crate::options::Part;
use crate::process::{self, POLL, Process};

/// Start-up and the closing report take about half a minute on a quiet machine.
const STUCK_AFTER_EXTRA: Duration = Duration::from_secs(180);
const LOST_BOOTS_BEFORE_GIVING_UP: u32 = 3;
/// With less than this left after an early end, another boot would measure only its warm-up.
const WORTH_A_BOOT: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct Trinity {
    pub calls_per_second: f64,
    /// Of the calls whose outcome it reports, which are fewer than it says that it ran.
    pub success_share: f64,
    /// The most that one boot saw, since those of two boots cannot be merged.
    pub coverage_seen: Option<u64>,
    pub startup_seconds: f64,
    pub seconds: f64,
    pub boots: usize,
    /// Boots that died before Trinity reported. Their time was given again.
    pub lost_boots: u32,
}

pub fn measure(bench: &Bench) -> Result<Trinity> {
    let binary = bench.options.trinity.as_ref().context("no --trinity")?;
    let guest = Guest::prepare(bench, Part::Trinity, binary, "trinity")?;
    let (mut reports, mut lost_boots) = (Vec::new(), 0);
    let mut left = bench.options.time;
    while reports.is_empty() || left >= WORTH_A_BOOT {
        // It runs as the guest's root only when told to, and reports coverage only when asked.
        let arguments = format!("--dangerous -v --stats --max-runtime {}s", left.as_secs());
        let boot = reports.len() as u32 + lost_boots;
        let mut qemu = guest.boot(process::command(QEMU), Network::None, &arguments, boot)?;
        if let Some(report) = watch(&mut qemu, left + STUCK_AFTER_EXTRA)?.report() {
            left = left.saturating_sub(report.fuzzed_for.max(WORTH_A_BOOT));
            reports.push(report);
        } else {
            lost_boots += 1;
            if lost_boots == LOST_BOOTS_BEFORE_GIVING_UP {
                return Err(qemu.failure("ended before Trinity reported"));
            }
        }
    }
    Ok(total(&reports, lost_boots))
}

fn watch(qemu: &mut Process, limit: Duration) -> Result<Console> {
    let launch = Instant::now();
    let mut console = Console::default();
    loop {
        let over = qemu.ended()?.is_some() || launch.elapsed() > limit;
        for line in qemu.new_lines()? {
            console.read(&line, launch.elapsed());
        }
        if over {
            return Ok(console);
        }
        sleep(POLL);
    }
}

/// What Trinity has said so far in one boot. Times count from the launch of QEMU.
#[derive(Default)]
struct Console {
    started: Option<Duration>,
    stopped: Option<Duration>,
    counts: Option<Counts>,
    coverage: Option<u64>,
}

#[derive(Clone, Copy)]
struct Counts {
    calls: u64,
    successes: u64,
    failures: u64,
}

struct Report {
    startup: Duration,
    fuzzed_for: Duration,
    counts: Counts,
    coverage: Option<u64>,
}

impl Console {
    fn read(&mut self, line: &str, at: Duration) {
        let after = |label: &str| line.split_once(label)?.1.split(' ').next()?.parse().ok();
        if line.contains("[main] Starting epoch") {
            self.started.get_or_insert(at);
        } else if line.contains("[main] Epoch timeout") || line.contains("[main] Bailing main loop")
        {
            self.stopped.get_or_insert(at);
        } else if line.contains("[main] run-id shutdown:") {
            // Its "edges" are program counters. `edges_found` counts each once for every hit count.
            self.coverage = after(" distinct_edges=");
        } else if let (Some(calls), Some(successes), Some(failures)) = (
            after("[main] Ran "),
            after(" Successes: "),
            after(" Failures: "),
        ) {
            self.stopped.get_or_insert(at);
            self.counts = Some(Counts {
                calls,
                successes,
                failures,
            });
        }
    }

    fn report(&self) -> Option<Report> {
        let startup = self.started?;
        Some(Report {
            startup,
            fuzzed_for: self
                .stopped?
                .checked_sub(startup)
                .filter(|time| !time.is_zero())?,
            counts: self
                .counts
                .filter(|counts| counts.successes > 0 || counts.failures > 0)?,
            coverage: self.coverage,
        })
    }
}

fn total(reports: &[Report], lost_boots: u32) -> Trinity {
    let sum = |figure: fn(&Report) -> f64| reports.iter().map(figure).sum::<f64>();
    let seconds = sum(|report| report.fuzzed_for.as_secs_f64());
    let successes = sum(|report| report.counts.successes as f64);
    Trinity {
        calls_per_second: sum(|report| report.counts.calls as f64) / seconds,
        success_share: successes / (successes + sum(|report| report.counts.failures as f64)),
        coverage_seen: reports.iter().filter_map(|report| report.coverage).max(),
        startup_seconds: sum(|report| report.startup.as_secs_f64()) / reports.len() as f64,
        seconds,
        boots: reports.len(),
        lost_boots,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONSOLE: [(u64, &str); 6] = [
        (20, "[main] Starting epoch 1"),
        (60, "[main] Epoch timeout 40 seconds reached."),
        (63, "[main] Bailing main loop because epoch completed.."),
        (
            65,
            "[main] Ran 4000 syscalls. Successes: 500  Failures: 1500",
        ),
        (
            65,
            "[main] run-id baseline: start edges_found=0 distinct_edges=0 corpus_entries=0",
        ),
        (
            65,
            "[main] run-id shutdown: end   edges_found=22000 distinct_edges=10500 elapsed=42s",
        ),
    ];

    fn report(lines: &[(u64, &str)]) -> Option<Report> {
        let mut console = Console::default();
        for &(at, line) in lines {
            console.read(line, Duration::from_secs(at));
        }
        console.report()
    }

    #[test]
    fn the_rate_leaves_out_start_up_and_shutdown() {
        let expected = Trinity {
            calls_per_second: 100.0,
            success_share: 0.25,
            coverage_seen: Some(10_500),
            startup_seconds: 20.0,
            seconds: 40.0,
            boots: 1,
            lost_boots: 0,
        };
        assert_eq!(total(&[report(&CONSOLE).unwrap()], 0), expected);
    }

    #[test]
    fn two_boots_add_their_time_but_not_their_coverage() {
        let both = total(&[report(&CONSOLE).unwrap(), report(&CONSOLE).unwrap()], 0);
        assert_eq!((both.seconds, both.calls_per_second), (80.0, 100.0));
        assert_eq!(both.coverage_seen, Some(10_500));
    }

    #[test]
    fn a_guest_that_dies_before_the_summary_gives_no_report() {
        assert!(report(&CONSOLE[..3]).is_none());
    }

    #[test]
    fn coverage_that_was_not_printed_is_unknown_and_not_zero() {
        assert_eq!(report(&CONSOLE[..5]).unwrap().coverage, None);
    }
}
