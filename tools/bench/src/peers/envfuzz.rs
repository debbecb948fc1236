//! EnvFuzz, on the same programs, sessions and sources as trapline.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base::Error;

use crate::bench::{Bench, PATIENCE};
use crate::process::{self, Process};
use crate::subjects::{DEPTH, Subject, TIMEOUT_MILLISECONDS, session};

/// What it looks for in the current folder, besides the list of sources to leave alone.
const FILES: [&str; 5] = ["env-fuzz", "lib", "fcntl.tab", "ioctl.tab", "prctl.tab"];
/// With those that it lists itself, this leaves only a program's own files and its client.
const IGNORED: &str = "\n/dev/*\n/etc/*\n/sys/*\n/usr/*\n";

/// Executions a second of commit f354cd3 on one core of a shared AMD EPYC, with other inputs.
pub fn recorded_speed(subject: Subject) -> f64 {
    match subject {
        Subject::Jq => 1112.0,
        Subject::Sqlite3 => 869.0,
        Subject::Xmllint => 754.0,
        Subject::Dnsmasq => 647.0,
        Subject::Lighttpd => 402.0,
        Subject::RedisServer => 148.0,
    }
}

pub fn check_build(build: &Path) -> Result<()> {
    for name in FILES {
        ensure!(
            build.join(name).exists(),
            Error::failed(format!("{} has no {name}", build.display()))
                .help("give --envfuzz the folder in which EnvFuzz was built")
        );
    }
    Ok(())
}

/// Executions a second, by its own count.
pub fn measure(
    bench: &Bench,
    subject: Subject,
    folder: &Path,
    core: usize,
    time: Duration,
) -> Result<f64> {
    let build = bench.options.envfuzz.as_ref().context("needs --envfuzz")?;
    for name in FILES {
        symlink(build.join(name), folder.join(name))?;
    }
    let ignored = fs::read_to_string(build.join("ignore.tab")).context("ignore.tab")?;
    fs::write(folder.join("ignore.tab"), ignored + IGNORED)?;

    // It fuzzes on the core that it recorded on.
    let mut recorder = process::command(folder.join("env-fuzz"));
    recorder.args(["record", "--cpu", &core.to_string(), "--"]);
    session::record(subject, &mut recorder, folder)?;

    // Its mutants get no network, and none outlives it.
    let mut command = process::command("unshare");
    command
        .current_dir(folder)
        .args([
            "--user",
            "--map-root-user",
            "--net",
            "--pid",
            "--kill-child",
        ])
        .args(["./env-fuzz", "fuzz", "--log", "0", "--depth", DEPTH])
        .args(["--timeout", TIMEOUT_MILLISECONDS])
        .args(["--seed", &bench.options.seed.to_string()])
        .args(["--max-time", &time.as_secs().to_string()]);
    let start = Instant::now();
    let mut process = Process::start(&mut command, &folder.join("fuzz.log"))?;
    process.finish(time + PATIENCE)?;
    // It exits with 0 even when it gives up.
    ensure!(start.elapsed() >= time, process.failure("stopped early"));
    let lines = process.new_lines()?;
    // Its replay of the recording itself broke off, so later sources were never mutated.
    let broke = |line: &String| line.contains("fuzzer (") && line.contains("crashed");
    ensure!(
        !lines.iter().any(broke),
        process.failure("could not replay its recording")
    );
    let speed = lines.iter().rev().find_map(|line| speed(line));
    speed.ok_or_else(|| process.failure("ran no mutant"))
}

/// Each of its status lines has the mean since its start.
fn speed(line: &str) -> Option<f64> {
    let mut words = line.split_whitespace();
    words.find_map(|word| word.strip_prefix("exec/s=")?.parse().ok())
}
