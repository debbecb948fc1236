//! Planted bugs become findings.

use std::fs;
use std::path::Path;

use rustix::process::Signal;

use crate::harness::{Scratch, canary_program, kasan_kernel};

#[test]
fn the_easy_bugs_are_found_from_an_empty_corpus() {
    let scratch = Scratch::new();
    let mut fuzzing =
        scratch.start("kernel fuzz c --canary --enable canary --seed 1 --fail-on-finding");
    let titles = ["warn", "range", "sequence"].map(|name| canary_program(name).1);
    fuzzing.until(|| {
        let found = scratch.run("findings c").out;
        titles.iter().all(|title| found.contains(title))
    });
    assert_eq!(fuzzing.end_with(Signal::INT), Some(3));

    let findings = scratch.list("findings c");
    assert!(
        findings
            .iter()
            .all(|it| it["title"].as_str().unwrap().contains("canary")),
        "{findings:?}"
    );
    let warning = findings.iter().find(|it| it["title"] == titles[0]).unwrap();
    assert_eq!(warning["kind"], "warning");
    let folder = Path::new(warning["path"].as_str().unwrap());
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    assert!(read("report.txt").contains("Call Trace:"));
    assert!(read("console-1.log").contains("WARNING: CPU"));
    assert!(
        read("programs-1.txt")
            .rsplit("# running")
            .next()
            .unwrap()
            .contains("ioctl$CANARY_WARN")
    );
}

fn each_gives_its_title(names: &[&str], options: &str) {
    let scratch = Scratch::new();
    let programs: Vec<_> = names.iter().map(|name| canary_program(name)).collect();
    names
        .iter()
        .zip(&programs)
        .for_each(|(name, (text, _))| scratch.write(name, text));
    let runs = scratch.list(&format!("kernel run {} {options}", names.join(" ")));
    let titles: Vec<_> = runs
        .iter()
        .map(|run| run["finding"]["title"].as_str())
        .collect();
    let expected: Vec<_> = programs
        .iter()
        .map(|(_, title)| Some(title.as_str()))
        .collect();
    assert_eq!(titles, expected);
}

#[test]
fn panics_and_oopses_get_their_titles() {
    each_gives_its_title(&["state-machine", "nested", "magic32", "magic64"], "");
}

#[test]
fn bugs_behind_the_32_bit_entry_and_a_failed_allocation_get_their_titles() {
    each_gives_its_title(&["compat", "failed-allocation"], "");
}

#[test]
fn a_task_that_outlives_sigkill_is_a_hang() {
    each_gives_its_title(&["hang"], "");
}

#[test]
fn a_soft_lockup_is_a_hang() {
    each_gives_its_title(&["soft-lockup"], "");
}

#[test]
fn kasan_reports_the_use_after_free() {
    each_gives_its_title(&["use-after-free"], &format!("--kernel {}", kasan_kernel()));
}

#[test]
fn a_report_that_does_not_stop_the_kernel_is_put_down_to_its_own_program() {
    let scratch = Scratch::new();
    // The agent turns this on, and lockdep's reports are among those that ignore it.
    scratch.write(
        "mine.txt",
        "open$knob(path ptr[in, string], flags const[1]) fd\n",
    );
    scratch.write(
        "carry-on",
        "r0 = open$knob(&AUTO='/proc/sys/kernel/panic_on_warn\\x00', 0x1)\nwrite(r0, &AUTO='0', 0x1)\n",
    );
    let (text, title) = canary_program("warn");
    scratch.write("warn", &text);
    scratch.write("innocent", "getpid()\n");
    let runs = scratch.list("kernel run carry-on warn innocent --descriptions mine.txt");
    assert_eq!(runs[0]["calls"][1]["result"], 1);
    let titles: Vec<_> = runs
        .iter()
        .map(|run| run["finding"]["title"].as_str())
        .collect();
    assert_eq!(titles, [None, Some(title.as_str()), None]);
}

#[test]
fn the_canary_is_left_alone_unless_asked_for() {
    let scratch = Scratch::new();
    scratch.refused("kernel fuzz c --enable canary", "it needs --canary");
    assert!(!scratch.path("c").exists());
}

#[test]
fn luck_is_not_claimed_and_does_not_block_a_reliable_program() {
    let scratch = Scratch::new();
    let fuzz = |percent: u32| {
        let command = "cmd const[CANARY_LUCKY]";
        let line =
            format!("ioctl$lucky_{percent}(fd fd_canary, {command}, percent const[{percent}])\n");
        scratch.write(&format!("{percent}.txt"), &line);
        scratch
            .ok("kernel fuzz c --canary --descriptions . --enable ioctl$lucky_* --max-execs 6000");
        scratch.ok("cover c --format pcs").out
    };
    let symbols = fs::read_to_string(
        kbuild::cached(kbuild::Profile::Fast)
            .unwrap()
            .join("System.map"),
    )
    .unwrap();
    let mut from_path = symbols
        .lines()
        .skip_while(|line| !line.contains(" canary_lucky_path"));
    let mut address = || u64::from_str_radix(&from_path.next().unwrap()[..16], 16).unwrap();
    let path = address()..address();
    let on_path = |pcs: String| {
        pcs.lines()
            .filter(|pc| path.contains(&u64::from_str_radix(&pc[2..], 16).unwrap()))
            .count()
    };

    assert_eq!(on_path(fuzz(1)), 0);
    assert!(scratch.ok("status c --flaky").out.contains("ioctl$lucky_1"));
    assert!(on_path(fuzz(95)) > 0);
}
