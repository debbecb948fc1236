//! Source lines in reports, and what a run does about bugs that it knows.

use std::fs;
use std::path::Path;

use rustix::process::Signal;

use crate::harness::{Scratch, canary_program};

const ONE_BUG: &str = "--canary --enable ioctl$CANARY_WARN,ioctl$CANARY_ARM --without hints \
    --repro-share 0 --seed 1";

/// The number of the canary's first line that has this text.
fn line_of(text: &str) -> usize {
    let source = include_str!("../../../../testkernel/canary/canary.c");
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}

fn has_line(report: &str, start: &str, end: &str) -> bool {
    let mut lines = report.lines().map(str::trim_start);
    lines.any(|line| line.starts_with(start) && line.ends_with(end))
}

#[test]
fn frames_get_their_lines_and_their_inlined_callers() {
    let scratch = Scratch::new();
    scratch.write("sequence", &canary_program("sequence").0);
    let out = scratch.ok("kernel run sequence").out;
    for (start, code, mark) in [
        ("RIP: 0010:canary_fire", "READ_ONCE(*canary->target)", ""),
        ("canary_locked_ioctl ", "return canary_fire(", " [inline]"),
        ("canary_ioctl+", "= canary_locked_ioctl(", ""),
    ] {
        let end = format!("canary.c:{}{mark}", line_of(code));
        assert!(has_line(&out, start, &end), "{start} {end}\n{out}");
    }
    assert!(
        out.contains(" fs/ioctl.c:") && !out.contains("are missing"),
        "{out}"
    );
}

#[test]
fn a_report_says_why_it_has_no_lines() {
    let scratch = Scratch::new();
    let kernel = kbuild::Kernel::open(None).unwrap();
    fs::copy(&kernel.image, scratch.path("bzImage")).unwrap();
    scratch.write("warn", &canary_program("warn").0);
    let out = scratch.ok("kernel run warn --kernel bzImage").out;
    assert!(
        out.contains("Source lines are missing: there is no vmlinux"),
        "{out}"
    );
}

#[test]
fn doctor_says_when_reports_will_have_no_lines() {
    let scratch = Scratch::new();
    let kernel = kbuild::Kernel::open(None).unwrap();
    fs::copy(&kernel.image, scratch.path("bzImage")).unwrap();
    let out = scratch.ok("doctor --kernel bzImage").out;
    assert!(out.contains("reports get no source lines"), "{out}");
}

#[test]
fn a_call_that_always_crashes_is_held_back() {
    let scratch = Scratch::new();
    scratch.ok(&format!("kernel fuzz c {ONE_BUG} --max-execs 1500"));
    let run = &scratch.json("status c")["run"];
    // About every second program would have the call.
    assert!(
        (3..12).contains(&run["guest_restarts"].as_u64().unwrap()),
        "{run}"
    );
    assert_eq!(run["held_back"][0]["call"], "ioctl$CANARY_WARN");
    assert_eq!(run["held_back"][0]["cause"], "WARNING in canary_warn");
    assert!(
        scratch
            .ok("status c")
            .out
            .contains("held back   ioctl$CANARY_WARN")
    );

    let findings = scratch.list("findings c");
    let folder = Path::new(findings[0]["path"].as_str().unwrap());
    let report = fs::read_to_string(folder.join("report.txt")).unwrap();
    let end = format!("canary.c:{}", line_of("WARN_ON(1)"));
    assert!(has_line(&report, "RIP: 0010:canary_warn", &end), "{report}");
}

#[test]
fn an_ignored_finding_is_counted_and_fails_nothing() {
    let scratch = Scratch::new();
    scratch.write(
        "known.toml",
        "ignore-finding = ['^KASAN', 'in canary_w.rn$']\n",
    );
    let line = format!("kernel fuzz c {ONE_BUG} --config-file known.toml --fail-on-finding");
    let mut fuzzing = scratch.start(&line);
    fuzzing.until(|| scratch.figure("/run/guest_restarts") > 0);
    assert_eq!(fuzzing.end_with(Signal::INT), Some(0));
    assert!(scratch.figure("/run/ignored/WARNING in canary_warn") > 0);
    assert!(scratch.list("findings c").is_empty());
}

#[test]
fn bad_patterns_and_timeouts_are_refused() {
    let scratch = Scratch::new();
    scratch.write("known.toml", "ignore-finding = 'f('\n");
    scratch.refused("kernel fuzz c --config-file known.toml", "unclosed group");
    scratch.refused("kernel fuzz c --ignore-finding=", "would match every title");
    scratch.refused("kernel fuzz c --hang-timeout 0s", "from 1s to 1h");
    assert!(!scratch.path("c").exists());
}
