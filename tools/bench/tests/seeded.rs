//! The parts that repeat over seeds, against a stand-in for trapline.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

struct Harness(TempDir);

impl Harness {
    fn new() -> Self {
        let harness = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        // Links, since a file that was just written may still be open in another test's fork.
        fs::hard_link(env!("CARGO_BIN_EXE_trapline-bench"), harness.path("bench")).unwrap();
        let fake = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fake_search.sh");
        symlink(fake, harness.path("trapline")).unwrap();
        let tuning = include_str!("../../../testkernel/markers/tuning.toml");
        let names = tuning
            .lines()
            .filter_map(|line| line.strip_prefix("name = "));
        let names: Vec<_> = names.map(|name| name.trim_matches('"')).collect();
        harness.write("markers", &names.join("\n"));
        harness
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn command(&self, arguments: &str, fault: &str) -> Command {
        self.write("started", "");
        let mut command = Command::new(self.path("bench"));
        command.current_dir(self.0.path()).env("FAULT", fault);
        let fixed = "--kernel . --fast-kernel . --kasan-kernel . --kcsan-kernel . --out out";
        command.args(fixed.split(' '));
        command
            .args(["--marked-kernel", "."])
            .args(arguments.split(' '));
        command
    }

    fn table(&self, arguments: &str, fault: &str) -> String {
        let output = self.command(arguments, fault).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn errors(&self, arguments: &str, fault: &str, code: i32) -> String {
        let output = self.command(arguments, fault).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// The runs that the latest command started, in order.
    fn started(&self) -> Vec<String> {
        let text = fs::read_to_string(self.path("started")).unwrap();
        let text = text.replace("marked-reference-120s", "ablation");
        text.lines().map(str::to_owned).collect()
    }

    /// Builds a `vmlinux` that prints one return address inside `io_uring`, and three if it is given
    /// an argument. One of those is in code inlined from a header, and two others only look inside.
    fn build_kernel(&self) {
        let inline = "static inline __attribute__((always_inline)) void helper(void) { trace(); }";
        self.write(
            "include/io_uring/helper.h",
            &format!("void trace(void);\n{inline}"),
        );
        let include = "#include \"../include/io_uring/helper.h\"\n";
        for (file, code) in [
            (
                "io_uring/rw.c",
                "void a(void) { trace(); } void b(void) { trace(); helper(); }",
            ),
            ("io_uring2/x.c", "void c(void) { trace(); helper(); }"),
            (
                "init/main.c",
                r#"#include <stdio.h>
                void a(void), b(void), c(void);
                void trace(void) { printf("%p\n", __builtin_return_address(0)); }
                void start_kernel(void) { a(); c(); }
                int main(int count, char **words) { start_kernel(); if (count > 1) b(); }"#,
            ),
        ] {
            self.write(file, &format!("{include}{code}\n"));
        }
        let arguments = "-g -no-pie -o vmlinux init/main.c io_uring/rw.c io_uring2/x.c";
        let mut cc = Command::new("cc");
        cc.current_dir(self.0.path()).args(arguments.split(' '));
        assert!(cc.status().unwrap().success());
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in\n{text}");
}

#[test]
fn a_killed_benchmark_resumes_seed_by_seed_and_loses_only_the_run_under_way() {
    let harness = Harness::new();
    let arguments = "--only ablation,depth --ablate hints --seeds 2";
    let mut bench = harness.command(arguments, "stall").spawn().unwrap();
    while harness.started().len() < 5 && bench.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(20));
    }
    bench.kill().unwrap();
    bench.wait().unwrap();
    assert_eq!(
        harness.started().join(" "),
        "depth/seed-1 ablation/default/seed-1 ablation/hints/seed-1 depth/seed-2 ablation/default/seed-2"
    );
    let partial = harness.table("--only depth --seeds 2", "");
    assert_has(&partial, "| `--without hints` | 1 | 1,500 | 901 |");
    assert_has(&partial, "| too few seeds |");

    let whole = harness.table(arguments, "");
    assert_eq!(
        harness.started(),
        ["ablation/default/seed-2", "ablation/hints/seed-2"]
    );
    assert_has(
        &whole,
        "| `--without hints` | 2 | 1,500 | 902 (901 to 902) |",
    );
    assert!(
        harness
            .path("out/runs/marked-reference-120s/default/seed-2.old-1/campaign")
            .exists()
    );
}

#[test]
fn a_run_that_is_measured_again_keeps_its_old_campaign() {
    let harness = Harness::new();
    for (options, runs) in [
        ("", 1),
        (" --at-once 2", 0),
        (" --fresh", 1),
        (" --time 1m", 1),
    ] {
        harness.table(&format!("--only depth --seeds 1{options}"), "");
        assert_eq!(harness.started().len(), runs, "{options}");
    }
    for name in ["seed-1", "seed-1.old-1", "seed-1.old-2"] {
        assert!(
            harness
                .path(&format!("out/runs/depth/{name}/campaign"))
                .exists()
        );
    }
}

#[test]
fn runs_go_on_side_by_side_when_asked() {
    let table = Harness::new().table("--only depth --at-once 2", "pair");
    assert_has(&table, "Runs of 10m, 2 at a time.");
}

#[test]
fn a_run_that_fails_does_not_cost_the_others_and_is_tried_again_next_time() {
    let harness = Harness::new();
    assert_has(
        &harness.errors("--only depth", "fail", 1),
        "could not measure depth/seed-1\n",
    );
    harness.table("--only depth", "");
    assert_eq!(harness.started(), ["depth/seed-1"]);
}

#[test]
fn a_run_that_was_cut_short_is_no_measurement() {
    let errors = Harness::new().errors("--only depth --seeds 1", "cut", 1);
    assert_has(&errors, "stopped after only 9 s");
}

#[test]
fn the_ablation_learns_the_mechanisms_and_judges_each() {
    let harness = Harness::new();
    let table = harness.table("--only ablation --at-once 8", "");
    let (time, coverage) = table.split_once("### Coverage").unwrap();
    for row in [
        "| The default | | 3 | 1,500 | 1,002 (1,001 to 1,003) |",
        "every mechanism off | 3 | 1,500 | 502 (501 to 503) | -49.9% (-50.0 to -49.8) | 0.3% | 3 | helps |",
        "| `--without hints` | 3 | 1,500 | 902 (901 to 903) | -10.0% (-10.0 to -10.0) | 0.0% | 3 | helps |",
        "| `--with races` | 3 | 1,500 | 952 (951 to 953) | -5.0% (-5.0 to -5.0) | 0.0% | 3 | **costs** |",
    ] {
        assert_has(coverage, row);
    }
    assert_has(time, "| `--without hints` | 3 | 21% | over 120 | +");
    assert_has(time, "| `--with races` | 3 | 100% |");
    let faults = coverage.lines().find(|line| line.contains("--with faults"));
    assert_has(faults.unwrap(), "| **was not switched** |");
    assert!(!table.contains("held-out"));
}

#[test]
fn a_switch_that_does_nothing_gets_only_one_seed() {
    let harness = Harness::new();
    harness.table("--only ablation --ablate faults --seeds 2", "");
    assert_eq!(
        harness.started().join(" "),
        "ablation/default/seed-1 ablation/faults/seed-1 ablation/default/seed-2"
    );
}

#[test]
fn markers_are_timed_against_the_baseline_and_the_held_out_half_is_shown_only_if_asked() {
    let harness = Harness::new();
    let arguments = "--only markers --seeds 2 --try --with=races";
    let table = harness.table(arguments, "");
    for part in [
        "| The default | 2 | 100% |",
        "| The baseline | 2 | 21% | over 600 | +",
        "| `--with=races` | 2 | 100% |",
        "over the baseline's: under 0.",
        "| missed; missed |",
        "| Program counters in the corpus | 1,001; 1,002 | 501; 502 |",
    ] {
        assert_has(&table, part);
    }
    assert!(!table.contains("held-out"));

    let table = harness.table(&format!("{arguments} --held-out"), "");
    assert!(harness.started().is_empty());
    let (_, held_out) = table.split_once("### The held-out half").unwrap();
    assert_has(held_out, "| The default | 2 | 0% | over 600 |");
}

#[test]
fn markers_that_are_out_of_reach_or_come_too_easily_are_no_measurement() {
    for (fault, cause) in [
        ("unreached", "were not reached: pipe-"),
        ("shallow", "need less than their programs"),
        ("early", "before its first fuzzed program"),
    ] {
        assert_has(
            &Harness::new().errors("--only markers --seeds 1", fault, 1),
            cause,
        );
    }
}

#[test]
fn a_source_that_cannot_be_marked_is_refused_and_left_as_it_was() {
    let harness = Harness::new();
    harness.write("linux/Makefile", "");
    let errors = harness.errors("--only markers-wide --linux linux", "", 1);
    assert_has(&errors, "cannot put `");
    assert_has(&errors, "the source of Linux 6.12");
    assert_eq!(fs::read_dir(harness.path("linux")).unwrap().count(), 1);
}

#[test]
fn depth_is_judged_against_kept_peers_but_not_against_a_short_syzkaller() {
    let harness = Harness::new();
    assert_has(
        &harness.table("--only depth", ""),
        "Trinity, recorded baseline: 25,413",
    );
    let syzkaller = json!({"boots": 1, "corpus": 9, "coverage_corpus": 100, "peak_megabytes": 1.0,
        "programs_per_second": 20.0, "seconds": 598.0, "startup_seconds": 1.0});
    let trinity = json!({"boots": 1, "calls_per_second": 1.0, "coverage_seen": 20000,
        "lost_boots": 0, "seconds": 604.0, "startup_seconds": 1.0, "success_share": 0.3});
    for (peer, figures) in [("syzkaller", syzkaller), ("trinity", trinity)] {
        let kernel = harness.0.path().canonicalize().unwrap();
        let kept = json!({"format": 1, "finished_at": "2026-01-01T00:00:00Z", "figures": figures,
            "settings": {"kernel": kernel, "peer": "/peer", "seconds": 600}});
        harness.write(&format!("out/{peer}/figures.json"), &kept.to_string());
    }
    let table = harness.table("--only depth", "");
    for row in [
        "| 3 | 1,002 (1,001 to 1,003) | syzkaller at 60 minutes, recorded baseline: 23,149 |",
        "| 40,000 | Trinity, measured: 20,000 | 2x | at least 1.5x | met |",
        "| 300 | syzkaller, measured: 20 | 15x | at least 25x | **short** |",
        "code of their own | 3 | 2 |",
        "| syzkaller | 10 | 1 | 100 in the corpus |",
    ] {
        assert_has(&table, row);
    }
}

#[test]
fn focus_counts_only_code_inside_its_path() {
    let harness = Harness::new();
    assert_has(
        &harness.errors("--only focus", "", 1),
        "give --fast-kernel a build folder",
    );
    harness.build_kernel();
    let table = harness.table("--only focus --seeds 1", "");
    assert_eq!(
        harness.started(),
        ["default/seed-1", "focus-io_uring/seed-1"]
    );
    assert_has(&table, "| 1 | 3 | no focus: 1 | 3x | at least 1.3x | met |");

    let table = harness.table("--only focus --focus-on include/io_uring/ --seeds 1", "");
    assert_has(&table, "| 1 | 2 | no focus: 1 | 2x |");

    harness.write("vmlinux", "another build");
    let errors = harness.errors("--only focus --focus-on init --seeds 1", "", 1);
    assert_has(&errors, "was rebuilt after the run");
}

#[test]
fn a_focus_outside_the_tree_is_refused() {
    for path in ["../x", "/net", "a//b", "a|b"] {
        let errors = Harness::new().errors(&format!("--focus-on {path}"), "", 2);
        assert_has(&errors, "such as net/unix");
    }
}

#[test]
fn the_canary_ends_once_all_is_found_and_names_what_was_missed() {
    let harness = Harness::new();
    let table = harness.table("--only canary --seeds 1 --at-once 2", "bugs");
    assert_eq!(table.matches("| 1 of 1 |").count(), 14, "{table}");
    assert_eq!(table.matches("| met |").count(), 14, "{table}");

    let table = harness.table("--only canary --seeds 3", "");
    assert_has(&table, "| A use after free | `kasan` | 1 of 3 | missed (");
    assert_eq!(table.matches("| **short** |").count(), 14, "{table}");
}
