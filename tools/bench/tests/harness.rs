//! The benchmark against a stand-in for trapline, to show that its checks can fail.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Command, Output};

use tempfile::TempDir;

struct Harness(TempDir);

impl Harness {
    fn new() -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        // Links, since a file that was just written may still be open in another test's fork.
        fs::hard_link(
            env!("CARGO_BIN_EXE_trapline-bench"),
            folder.path().join("bench"),
        )
        .unwrap();
        let fake = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fake_trapline.sh");
        symlink(fake, folder.path().join("trapline")).unwrap();
        Self(folder)
    }

    fn output(&self, arguments: &str, fault: &str) -> Output {
        let mut command = Command::new(self.0.path().join("bench"));
        command.current_dir(self.0.path()).env("FAULT", fault);
        command
            .args(["--kernel", "."])
            .args(arguments.split(' '))
            .output()
            .unwrap()
    }

    fn table(&self, arguments: &str, fault: &str) -> String {
        let output = self.output(arguments, fault);
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn faults_after_kills(&self, fault: &str) -> String {
        self.table("--only kills --kills 2", fault);
        let results = fs::read(self.0.path().join("target/bench/results.json")).unwrap();
        let results: serde_json::Value = serde_json::from_slice(&results).unwrap();
        results["kills"]["figures"]["faults"].to_string()
    }
}

fn row<'a>(table: &'a str, name: &str) -> &'a str {
    table.lines().find(|line| line.contains(name)).unwrap()
}

#[test]
fn restarts_that_lose_programs_fall_short() {
    for (fault, verdict) in [("", "| met |"), ("forget", "| **short** |")] {
        let table = Harness::new().table("--only restarts", fault);
        assert!(row(&table, "Programs lost").ends_with(verdict), "{table}");
    }
}

#[test]
fn kills_find_nothing_wrong_with_a_sound_fuzzer() {
    assert_eq!(Harness::new().faults_after_kills(""), "[]");
}

#[test]
fn kills_notice_a_process_that_outlives_the_fuzzer() {
    assert!(
        Harness::new()
            .faults_after_kills("stray")
            .contains("outlived trapline: 1")
    );
}

#[test]
fn kills_notice_damage() {
    assert!(
        Harness::new()
            .faults_after_kills("damage")
            .contains("check")
    );
}

#[test]
fn a_reproducer_that_is_long_or_gives_another_title_or_was_never_found_falls_short() {
    let arguments =
        "--only repro --repro-bugs warn,range --fast-kernel . --kasan-kernel . --kcsan-kernel .";
    for (fault, verdict) in [
        ("", "| met |"),
        ("long", "| **short** |"),
        ("decoy", "| **short** |"),
    ] {
        let table = Harness::new().table(arguments, fault);
        assert!(row(&table, "`warn`").ends_with(verdict), "{table}");
        assert!(row(&table, "`range`").contains("not found"), "{table}");
    }
}

#[test]
fn a_finished_part_is_kept_until_its_settings_change() {
    let harness = Harness::new();
    let is_kept = |arguments| {
        harness
            .table(arguments, "")
            .contains("Kept from earlier runs: fuzz")
    };
    assert!(!is_kept("--only fuzz"));
    assert!(is_kept("--only fuzz"));
    assert!(!is_kept("--only fuzz --fresh"));
    assert!(!is_kept("--only fuzz --time 1m"));
}

#[test]
fn a_part_that_fails_does_not_cost_the_others() {
    let output = Harness::new().output("--only audit,restarts", "");
    assert_eq!(output.status.code(), Some(1));
    let table = String::from_utf8(output.stdout).unwrap();
    assert!(row(&table, "an audit").ends_with("| not measured |"));
    assert!(row(&table, "Programs lost").ends_with("| met |"));
}

#[test]
fn a_folder_with_other_files_is_refused_and_left_alone() {
    let harness = Harness::new();
    let theirs = harness.0.path().join("theirs/fuzz");
    fs::create_dir_all(&theirs).unwrap();
    let output = harness.output("--only fuzz --fresh --out theirs", "");
    assert_eq!(output.status.code(), Some(2));
    assert!(theirs.exists());
}
