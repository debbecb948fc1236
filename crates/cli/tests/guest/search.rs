//! The search's mechanisms at work on a real kernel.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{SMALL, Scratch, canary_program};

/// Null until the campaign has saved it.
fn run_figure(scratch: &Scratch, pointer: &str) -> Value {
    let status = serde_json::from_str::<Value>(&scratch.run("status c --json").out);
    let figure = status
        .ok()
        .and_then(|it| it["run"].pointer(pointer).cloned());
    figure.unwrap_or_default()
}

#[test]
fn bugs_behind_magic_values_the_32_bit_entry_and_an_allocation_are_found() {
    let scratch = Scratch::new();
    let calls = "ioctl$CANARY_MAGIC*,ioctl$CANARY_COMPAT,ioctl$CANARY_SCRATCH";
    let mut fuzzing = scratch.start(&format!("kernel fuzz c --canary --enable {calls} --seed 1"));
    let names = ["magic32", "magic64", "compat", "failed-allocation"];
    let titles = names.map(|name| canary_program(name).1);
    fuzzing.until(|| {
        let found = scratch.run("findings c").out;
        titles.iter().all(|title| found.contains(title))
    });
    assert_eq!(fuzzing.end_with(Signal::INT), Some(0));
    let findings = scratch.list("findings c");
    let is_planted = |it: &Value| it["title"].as_str().unwrap().contains("canary");
    assert!(findings.iter().all(is_planted), "{findings:?}");
}

#[test]
fn deferred_work_and_an_undescribed_command_reach_the_corpus_and_survive_a_restart() {
    let scratch = Scratch::new();
    let options = "--canary --enable ioctl$CANARY_DEFER --arch 64 --focus canary_deferred";
    let mut fuzzing = scratch.start(&format!("kernel fuzz c {options} --seed 1"));
    let has_both = || {
        let corpus = scratch.run("corpus list c --programs").out;
        corpus.contains("0xcb9d!") && corpus.contains("remote)")
    };
    fuzzing.until(has_both);
    assert_eq!(fuzzing.end_with(Signal::INT), Some(0));
    for figure in ["/focus/sites_reached", "/search/hints/numbers_discovered"] {
        assert!(run_figure(&scratch, figure).as_u64() > Some(0), "{figure}");
    }
    assert_eq!(run_figure(&scratch, "/search/calls_32_bit"), 0);

    scratch.ok(&format!("kernel fuzz c {options} --max-execs 1"));
    assert!(has_both());
    assert!(run_figure(&scratch, "/search/chains/pool").as_u64() > Some(0));
}

#[test]
fn a_patch_reports_the_changed_lines_that_were_never_reached() {
    let scratch = Scratch::new();
    let kernel = kbuild::cached(kbuild::Profile::Fast).unwrap();
    let source = fs::read_to_string(kernel.join("source/fs/eventfd.c")).unwrap();
    let mut patch = "--- a/fs/eventfd.c\n+++ b/fs/eventfd.c\n".to_owned();
    // Only a read of /proc/self/fdinfo gets to the first, and every new eventfd to the second.
    let lines = ["seq_printf(m,", "ctx = kmalloc("].map(|code| {
        let mut numbered = source.lines().zip(1..);
        let (text, number) = numbered.find(|it| it.0.contains(code)).unwrap();
        patch += &format!("@@ -{number} +{number} @@\n-old\n+{text}\n");
        number
    });
    scratch.write("change.patch", &patch);
    let line = "kernel fuzz c --enable eventfd --focus-diff change.patch --max-execs 200";
    for report in [scratch.ok(line).out, scratch.ok("status c").out] {
        let (_, never) = report.split_once("never reached").expect(&report);
        assert!(
            never.contains(&format!("fs/eventfd.c: {}", lines[0])),
            "{report}"
        );
        assert!(report.contains("1 of 2 changed lines"), "{report}");
        let why = "in eventfd_show_fdinfo, which was never entered";
        assert!(report.contains(why), "{report}");
    }
}

#[test]
fn switches_reach_the_search_and_status_shows_its_counters() {
    let scratch = Scratch::new();
    scratch.write(
        "options.toml",
        "strategy = 'frontier'\nwithout = ['faults', 'races']",
    );
    let options = "--config-file options.toml --arch 32 --resource-typing shadow";
    scratch.ok(&format!("kernel fuzz c {SMALL} {options} --max-execs 1500"));
    let run = &scratch.json("status c --verbose")["run"];
    let search = &run["search"];
    assert_eq!(search["calls_32_bit"], run["calls"]);
    assert!(search["choosers"]["frontier"].is_object() && search["choosers"]["uniform"].is_null());
    assert_eq!(search["faults"]["tried"], 0);
    assert!(run["executions_by_purpose"]["hints"].as_u64() > Some(0));
    assert!(search["resources"]["fd_eventfd"]["produced"].as_u64() > Some(0));
    assert!(search["descriptors_left_open"]["eventfd"].as_u64() > Some(0));
    assert!(search["calls"]["close@32"]["errors"]["EBADF"].as_u64() > Some(0));

    let (brief, verbose) = (scratch.ok("status c"), scratch.ok("status c --verbose"));
    for text in ["close@32: EBADF", "frontier", "fd_eventfd", "left open"] {
        assert!(
            verbose.out.contains(text) && !brief.out.contains(text),
            "{text}"
        );
    }
}

#[test]
fn bad_switches_are_refused_before_a_campaign_is_made() {
    let scratch = Scratch::new();
    for (options, cause) in [
        ("--strategy best", "frontier"),
        ("--resource-typing on", "shadow"),
        ("--without luck", "mutator-weights"),
        ("--with hints --without hints", "both --with and --without"),
        ("--focus no/such/folder", "no/such/folder"),
        ("--focus-diff absent.patch", "absent.patch"),
        ("--disable *", "no calls are enabled"),
    ] {
        scratch.refused(&format!("kernel fuzz c {options}"), cause);
    }
    assert!(!scratch.path("c").exists());
}
