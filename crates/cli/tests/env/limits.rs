//! Recording and fuzzing under the user's limits on file size and address space.

use crate::harness::{Outcome, Scene, run};

impl Scene {
    /// `trapline WORDS DIR ARGS`, under one of `prlimit`'s limits.
    fn limited(&self, limit: &str, words: &str, args: &[&str]) -> Outcome {
        let mut command = self.command("prlimit");
        command
            .arg(limit)
            .arg(&self.trapline)
            .args(words.split(' '));
        run(command
            .arg(&self.campaign)
            .args(args)
            .current_dir(self.path("work")))
    }
}

#[test]
fn a_small_recording_needs_little_room() {
    for limit in ["--as=4294967296", "--fsize=20000000"] {
        let scene = Scene::new();
        let command = format!("cat input | {} abort", scene.compile("planted_easy", &[]));
        let recorded = scene.limited(limit, "env record", &["--", "sh", "-c", &command]);
        recorded.code(0).checked();
        scene.limited(limit, "env replay", &["--all"]).code(0);
        let flags = ["--max-execs", "4000", "--jobs", "2"];
        scene.limited(limit, "env fuzz", &flags).code(0);
        let found = scene.only_finding("abort", "give_up");
        scene.limited(limit, "repro", &[&found.id]).code(0);
    }
}

#[test]
fn a_limit_that_is_too_low_is_named() {
    let scene = Scene::new();
    let too_small = "--fsize=1000000";
    let recorded = scene.limited(too_small, "env record", &["--", "cat", "input"]);
    recorded.code(1).says("ulimit -f");
    scene.record(&["cat", "input"]).code(0);
    scene
        .limited(too_small, "env replay", &[])
        .code(1)
        .says("ulimit -f");
    for (limit, help) in [(too_small, "ulimit -f"), ("--as=1000000000", "ulimit -v")] {
        let fuzzed = scene.limited(limit, "env fuzz", &["--max-execs", "1"]);
        fuzzed.code(1).says(help);
    }
}

#[test]
fn a_large_tree_starts_without_a_script_for_each_process() {
    let scene = Scene::new();
    let script = "for i in $(seq 40); do cat input; done";
    run(&mut scene.recorder(&["--no-check"], &["sh", "-c", script])).code(0);
    // Each process's script would hold two descriptors.
    let fuzzed = scene.limited("--nofile=64", "env fuzz", &["--max-execs", "1"]);
    fuzzed.code(0).says("input");
}
