//! syzkaller, with its manager on the host and its executor started by our own guest's init.
//!
//! With the VM type "none" the manager cannot tell that the guest is emulated, so it keeps its
//! usual timeouts, which it would stretch for a QEMU of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base::Error;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::guest::{FORWARDED_ADDRESS, Guest, Network, QEMU};
use crate::bench::{Bench, PATIENCE};
use crate::options::Part;
use crate::process::{self, POLL, Process};
use crate::results::{self, write_json};

/// Free for certain, since the manager has a network namespace to itself.
const PORT: u16 = 7000;
/// The recorded baselines used two or four; the default of six swamps one emulated CPU.
const WORKERS: u32 = 2;
/// The manager does not watch a guest that it did not start, so a stuck one is ours to replace.
const STUCK_AFTER: Duration = Duration::from_secs(120);
/// The manager prints its figures this often.
pub const HEARTBEAT: Duration = Duration::from_secs(10);
const BOOTS_BEFORE_GIVING_UP: u32 = 3;

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Syzkaller {
    pub programs_per_second: f64,
    /// Program counters, which the manager calls coverage; its signal is edges.
    pub coverage_corpus: u64,
    pub corpus: u64,
    pub startup_seconds: f64,
    pub peak_megabytes: f64,
    pub seconds: f64,
    pub boots: u32,
}

/// The manager and the executor.
pub fn binaries(folder: &Path) -> Result<[PathBuf; 2]> {
    let binaries =
        ["bin/syz-manager", "bin/linux_amd64/syz-executor"].map(|name| folder.join(name));
    for binary in &binaries {
        ensure!(
            binary.is_file(),
            Error::failed(format!("{} does not exist", binary.display()))
                .help("give --syzkaller a checkout that has been built")
        );
    }
    Ok(binaries)
}

pub fn measure(bench: &Bench, part: Part) -> Result<Syzkaller> {
    // A long run passes the end of a short one, whose figures then cost nothing.
    let (time, mut on_the_way) = match part {
        Part::SyzkallerLong => (bench.options.syzkaller_time, Some(bench.options.time)),
        _ => (bench.options.time, None),
    };
    let [manager, executor] =
        binaries(bench.options.syzkaller.as_ref().context("no --syzkaller")?)?;
    let guest = Guest::prepare(bench, part, &executor, "syz-executor")?;

    let launch = Instant::now();
    let mut manager = start_manager(&manager, &bench.folder(part))?;
    let mut log = Log::default();
    let mut qemu: Option<Process> = None;
    let (mut boots, mut booted_at) = (0, Duration::ZERO);
    while !log.has_fuzzed_for(time) {
        sleep(POLL);
        manager.expect_running()?;
        let now = launch.elapsed();
        manager
            .new_lines()?
            .iter()
            .for_each(|line| log.read(line, now));
        if on_the_way
            .take_if(|&mut it| log.has_fuzzed_for(it))
            .is_some()
            && let Ok(figures) = figures(&log, &manager, boots)
        {
            results::offer(bench, Part::Syzkaller, json!(figures))?;
        }
        if now > time + PATIENCE {
            return Err(manager.failure("did not fuzz for the whole time"));
        }
        if let Some(running) = &mut qemu {
            let stuck = log
                .progress_at
                .is_some_and(|at| now - at.max(booted_at) > STUCK_AFTER);
            if running.ended()?.is_none() && !stuck {
                continue;
            }
            if log.fuzzing_since.is_none() && boots == BOOTS_BEFORE_GIVING_UP {
                return Err(running.failure("ended before syzkaller began to fuzz"));
            }
            qemu = None;
        }
        if log.listening {
            // The manager panics if a number comes back before it has noticed that guest's end.
            let arguments = format!("runner {boots} {FORWARDED_ADDRESS} {PORT}");
            qemu = Some(guest.boot(
                qemu_beside(&manager),
                Network::Forward(PORT),
                &arguments,
                boots,
            )?);
            (boots, booted_at) = (boots + 1, now);
        }
    }
    figures(&log, &manager, boots)
}

fn figures(log: &Log, manager: &Process, boots: u32) -> Result<Syzkaller> {
    let figures = log
        .figures()
        .ok_or_else(|| manager.failure("ran no programs"))?;
    Ok(Syzkaller {
        peak_megabytes: manager.peak_megabytes(),
        boots,
        ..figures
    })
}

/// Starts the manager in a network namespace that has loopback and nothing else.
fn start_manager(manager: &Path, folder: &Path) -> Result<Process> {
    // The manager takes seed programs from its checkout, so it is shown an empty one.
    let checkout = folder.join("empty");
    fs::create_dir(&checkout)?;
    let config = folder.join("manager.json");
    let settings = json!({
        "target": "linux/amd64",
        "type": "none",
        "rpc": format!("127.0.0.1:{PORT}"),
        "http": "",
        "workdir": folder.join("workdir").to_string_lossy(),
        "syzkaller": checkout.to_string_lossy(),
        "executor_bin_on_target": "/syz-executor",
        "execprog_bin_on_target": "/syz-execprog",
        "procs": WORKERS,
        "reproduce": false,
    });
    write_json(config.clone(), &settings)?;

    let script = r#"PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$0" -config "$1""#;
    let mut command = process::command("unshare");
    command
        .args(["--user", "--map-root-user", "--net", "sh", "-c", script])
        .arg(manager)
        .arg(config);
    Process::start(&mut command, &folder.join("manager.log"))
}

/// QEMU, in the namespaces of a manager that is already listening.
fn qemu_beside(manager: &Process) -> Command {
    let mut command = process::command("nsenter");
    command.args(["--target", &manager.id().to_string()]);
    command.args(["--user", "--net", "--preserve-credentials", QEMU]);
    command
}

#[derive(Clone, Copy)]
struct Heartbeat {
    at: Duration,
    executions: u64,
    coverage: u64,
    corpus: u64,
}

/// What the manager has said so far. Times count from its launch.
#[derive(Default)]
struct Log {
    listening: bool,
    fuzzing_since: Option<Duration>,
    progress_at: Option<Duration>,
    first: Option<Heartbeat>,
    last: Option<Heartbeat>,
}

impl Log {
    fn read(&mut self, line: &str, at: Duration) {
        if line.contains("serving rpc on") {
            self.listening = true;
        } else if line.ends_with("machine check:") {
            self.fuzzing_since.get_or_insert(at);
        } else if let Some(beat) = heartbeat(line, at) {
            if self
                .last
                .is_none_or(|last| beat.executions > last.executions)
            {
                self.progress_at = Some(at);
            }
            self.first.get_or_insert(beat);
            self.last = Some(beat);
        }
    }

    /// Whether the heartbeat nearest to `time` has come, and one before it to take a rate from.
    fn has_fuzzed_for(&self, time: Duration) -> bool {
        let (Some(since), Some(first), Some(last)) = (self.fuzzing_since, self.first, self.last)
        else {
            return false;
        };
        last.at > first.at && last.at + HEARTBEAT / 2 >= since + time
    }

    fn figures(&self) -> Option<Syzkaller> {
        let (since, first, last) = (self.fuzzing_since?, self.first?, self.last?);
        // The total includes the machine check's programs, so count from the first heartbeat.
        let executions = last
            .executions
            .checked_sub(first.executions)
            .filter(|&n| n > 0)?;
        Some(Syzkaller {
            programs_per_second: executions as f64 / (last.at - first.at).as_secs_f64(),
            coverage_corpus: last.coverage,
            corpus: last.corpus,
            startup_seconds: since.as_secs_f64(),
            seconds: last.at.saturating_sub(since).as_secs_f64(),
            ..Syzkaller::default()
        })
    }
}

fn heartbeat(line: &str, at: Duration) -> Option<Heartbeat> {
    let field = |name: &str| line.split_once(name)?.1.split(' ').next()?.parse().ok();
    Some(Heartbeat {
        at,
        executions: field(" exec total=")?,
        coverage: field(" coverage=")?,
        corpus: field(" corpus=")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: [(u64, &str); 4] = [
        (2, "2025/01/20 10:00:02 serving rpc on tcp://7000"),
        (48, "2025/01/20 10:00:48 machine check:"),
        (48, "Coverage                : enabled"),
        (
            50,
            "2025/01/20 10:00:50 candidates=0 corpus=0 coverage=0 exec total=3000 (62/sec)",
        ),
    ];
    const LATER: (u64, &str) = (
        70,
        "2025/01/20 10:01:10 candidates=0 corpus=12 coverage=4321 exec total=3180 (46/sec)",
    );

    fn read(lines: impl IntoIterator<Item = (u64, &'static str)>) -> Log {
        let mut log = Log::default();
        lines
            .into_iter()
            .for_each(|(at, line)| log.read(line, Duration::from_secs(at)));
        log
    }

    #[test]
    fn the_rate_leaves_out_the_machine_check() {
        let figures = read(START.into_iter().chain([LATER])).figures().unwrap();
        assert_eq!(figures.programs_per_second, 9.0);
        assert_eq!((figures.coverage_corpus, figures.corpus), (4321, 12));
        assert_eq!((figures.startup_seconds, figures.seconds), (48.0, 22.0));
    }

    #[test]
    fn start_up_is_not_taken_from_the_time_to_fuzz() {
        let log = read(START.into_iter().chain([LATER]));
        assert!(log.has_fuzzed_for(Duration::from_secs(20)));
        assert!(!log.has_fuzzed_for(Duration::from_secs(30)));
    }

    #[test]
    fn a_guest_that_runs_nothing_gives_no_figures_and_no_progress() {
        let log = read(START.into_iter().chain([(60, START[3].1)]));
        assert!(log.figures().is_none());
        assert_eq!(log.progress_at, Some(Duration::from_secs(50)));
    }

    #[test]
    fn a_failed_machine_check_is_not_the_start_of_fuzzing() {
        let log = read([(9, "2025/01/20 10:00:09 machine check failed: no kcov")]);
        assert_eq!(log.fuzzing_since, None);
    }
}
