//! The bare loop, run as the set-up program of trapline's own guest.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use base::Error;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::bench::Bench;
use crate::options::Part;
use crate::trapline::Profile;

const BOOTS: usize = 3;

#[derive(Debug, Deserialize, Serialize)]
pub struct Bare {
    /// The median of the boots.
    pub calls_per_second: f64,
    pub boots: Vec<Boot>,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct Boot {
    calls_per_second: f64,
    programs_per_second: f64,
    trace_entries_per_program: f64,
}

pub fn measure(bench: &Bench) -> Result<Bare> {
    let source = include_str!("../../data/bare_loop.c");
    let bare_loop = bench.compile(Part::Bare, "bare_loop", source)?;
    let folder = bench.folder(Part::Bare);
    let program = folder.join("getpid.syz");
    fs::write(&program, "getpid()\n")?;

    let mut boots = Vec::new();
    for boot in 0..BOOTS {
        let log = folder.join(format!("console-{boot}.log"));
        let mut command = bench.trapline.command(["kernel", "run"]);
        command
            .arg(&program)
            .arg("--kernel")
            .arg(bench.kernel(Profile::Reference)?)
            .args(["--accel", "tcg"]);
        command
            .arg("--setup")
            .arg(&bare_loop)
            .arg("--console-log")
            .arg(&log);
        bench.run(Part::Bare, &mut command, Duration::ZERO)?;
        let figures = parse(&String::from_utf8_lossy(&fs::read(&log)?));
        boots.push(figures.with_context(|| {
            Error::failed("the bare loop printed no figures").help(format!("see {}", log.display()))
        })?);
    }
    boots.sort_by(|a, b| a.calls_per_second.total_cmp(&b.calls_per_second));
    Ok(Bare {
        calls_per_second: boots[BOOTS / 2].calls_per_second,
        boots,
    })
}

fn parse(console: &str) -> Option<Boot> {
    let line = r"bare loop: calls=(\d+) programs=(\d+) trace_entries=(\d+) microseconds=(\d+) end";
    let (_, fields) = Regex::new(line).ok()?.captures(console)?.extract();
    // No trace entries would mean that KCOV was off, and the loop far too fast.
    let positive = |field: &str| {
        field
            .parse::<u64>()
            .ok()
            .filter(|&n| n > 0)
            .map(|n| n as f64)
    };
    let [calls, programs, trace_entries, microseconds] = fields.map(positive);
    let seconds = microseconds? / 1e6;
    Some(Boot {
        calls_per_second: calls? / seconds,
        programs_per_second: programs? / seconds,
        trace_entries_per_program: trace_entries? / programs?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str =
        "bare loop: calls=8000 programs=1000 trace_entries=1200000 microseconds=500000 end";

    #[test]
    fn figures_are_found_among_kernel_messages() {
        let boot = Boot {
            calls_per_second: 16_000.0,
            programs_per_second: 2_000.0,
            trace_entries_per_program: 1_200.0,
        };
        assert_eq!(
            parse(&format!("Run /init\r\n{LINE}\r\nreboot\r\n")),
            Some(boot)
        );
    }

    #[test]
    fn a_line_that_was_cut_short_gives_no_figures() {
        assert!((0..LINE.len()).all(|length| parse(&LINE[..length]).is_none()));
    }

    #[test]
    fn a_loop_without_coverage_gives_no_figures() {
        assert_eq!(parse(&LINE.replace("1200000", "0")), None);
    }
}
