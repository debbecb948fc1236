//! `env fuzz` finds planted bugs, and `env replay` and `repro` bring them back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use envfuzz::{ReproStep, Reproducer};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Running, Scene};

#[test]
fn a_bug_behind_a_magic_value_in_a_configuration_file() {
    let scene = Scene::configured();
    let found = scene.find("crash", "start_legacy_pool", &[]);
    assert!(found.file("report.txt").contains("planted_config.c:"));
    assert!(found.json["reproduced"].is_null());
    scene.recurs(&found, 10);

    let shown = scene.repro(&found).code(0).prints("10 of 10");
    shown.prints("settings").prints("compatibility");
    let stored = &scene.json("findings")[0]["reproduced"];
    assert_eq!(*stored, json!({"hits": 10, "tries": 10}));

    let report = scene.on_campaign("findings", &["--markdown", &found.id]);
    let report = report.code(0).says("secrets").prints("planted_config.c:");
    let report = report.prints("in 10 of 10 fresh processes");
    report.prints("## Smallest change").prints("compatibility");
    let for_kernels = scene.on_campaign("repro", &[&found.id, "--again"]);
    for_kernels.refuses("only --time");
}

#[test]
fn a_bug_in_the_third_message_of_a_tcp_exchange() {
    let scene = Scene::planted("exchange", &[], &[]);
    let found = scene.find("crash", "purge", &[]);
    scene.recurs(&found, 10);
    let shown = scene.repro(&found).code(0);
    shown.prints("tcp:127.0.0.1:").prints("PURGE");
}

#[test]
fn a_bug_that_needs_two_sources_to_change() {
    let files = [("layout", "portrait\n"), ("paper", "letter\n")];
    let scene = Scene::planted("pair", &[], &files);
    let alone = [
        "--max-execs",
        "4000",
        "--fail-on-finding",
        "--only",
        "layout",
    ];
    scene.fuzz(&alone).code(0);
    let found = scene.find("crash", "draw_rotated", &["--forget", "only"]);
    scene.recurs(&found, 10);
    scene.repro(&found).code(0).prints("layout").prints("paper");
}

#[test]
fn a_bug_that_needs_a_short_read() {
    // Linux never cuts a read of a file short, so the input comes through a pipe.
    let scene = Scene::new();
    let program = scene.compile("planted_short_read", &[]);
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::io::copy(
        &mut std::fs::File::open(scene.path("work/input")).unwrap(),
        &mut writer,
    )
    .unwrap();
    drop(writer);
    crate::harness::run(scene.recorder(&[], &[&program]).stdin(reader)).code(0);
    let found = scene.find("crash", "reassemble", &[]);
    scene.recurs(&found, 10);
    scene.repro(&found).code(0).prints("stdin");
}

#[test]
fn an_easy_abort_is_confirmed_once_and_then_only_counted() {
    let scene = Scene::planted("easy", &["abort"], &[]);
    let found = scene.find("abort", "give_up", &["--snapshot", "fork"]);
    assert!(found.json["count"].as_u64() > Some(20), "{}", found.json);
    assert_eq!(scene.figure("/run/executions_by_purpose/confirm"), 1);
    scene.recurs(&found, 10);
    scene.replay(&[&found.id[..5]]).code(0).prints("got ");
}

#[test]
fn a_hang_is_a_kind_of_its_own_and_few_mutants_wait_for_it() {
    // No mutant is cut short in a run that a busy machine held up while it timed the recording.
    let hurries = |seed: u32| {
        let scene = Scene::planted("easy", &["hang"], &[]);
        let flags = ["--max-execs", "300", "--seed", &seed.to_string()];
        scene.fuzz(&flags).code(0);
        if scene.figure("/findings") == 0 {
            return false;
        }
        let found = scene.only_finding("hang", "spin");
        scene.recurs(&found, 1);
        found.json["count"].as_u64().unwrap() < scene.figure("/run/env/endings/timeout")
    };
    assert!((1..=10).any(hurries));
}

#[test]
fn a_timeout_whose_confirmation_was_cut_off_is_confirmed_by_the_next_run() {
    let scene = Scene::planted("easy", &["hang"], &[]);
    let mut live = Running::start(&mut scene.env("fuzz", &["--timeout", "500ms"]));
    live.wait_for("a timeout", || {
        (scene.figure("/run/env/endings/timeout") > 0).then_some(())
    });
    live.signal(Signal::INT);
    live.finish().code(0).says("the next run takes them up");
    assert_eq!(scene.figure("/findings"), 0);
    scene.fuzz(&["--max-execs", "1", "--seed", "1"]).code(0);
    let found = scene.only_finding("hang", "spin");
    // Twenty times the first run's timeout.
    let conditions = found.file("conditions-1.json");
    assert!(conditions.contains(":10000000"), "{conditions}");
}

#[test]
fn a_finding_keeps_the_heap_guard_that_it_needs() {
    let scene = Scene::planted("easy", &["overrun"], &[]);
    let unguarded = ["--max-execs", "300", "--fail-on-finding"];
    scene.fuzz(&unguarded).code(0);
    let found = scene.find("crash", "overrun", &["--heap-guard"]);
    let forgetting = [&unguarded[..], &["--forget", "heap-guard"]].concat();
    scene.fuzz(&forgetting).code(3);
    scene.recurs(&found, 2);
}

#[test]
fn limits_and_unemulated_calls_are_counted_and_are_no_findings() {
    let scene = Scene::planted("easy", &["unemulated"], &[]);
    let flags = ["--max-execs", "300", "--fail-on-finding"];
    let summary = scene.fuzz(&flags).code(0).prints("unemulated: acct ");
    assert!(!format!("{summary:?}").contains("got "), "{summary:?}");
    assert!(scene.figure("/run/env/unemulated/acct") > 0);
    scene
        .fuzz(&[&flags[..], &["--depth", "1"]].concat())
        .code(0);
    assert!(scene.figure("/run/env/endings/depth") > 0);
}

#[test]
fn a_recording_that_crashes_is_a_finding_without_changes() {
    let scene = Scene::new();
    scene.write("input", "x");
    let program = scene.compile("planted_easy", &[]);
    scene.record(&[&program, "crash"]).code(139);
    let outcome = scene.fuzz(&["--max-execs", "200", "--fail-on-finding"]);
    outcome.code(3).says("fails without any change");
    let found = scene.only_finding("crash", "stumble");
    scene.recurs(&found, 1);
    scene.repro(&found).code(0).prints("the recording itself");
}

#[test]
fn repro_shrinks_a_patch_while_a_run_is_live() {
    let scene = Scene::planted("easy", &["crash"], &[]);
    let found = scene.find("crash", "stumble", &[]);
    found.set_data("hello again");
    let missed = scene.replay(&[&found.id]).code(1);
    missed.says("did not recur: the program exited with status 0");
    scene.repro(&found).code(1).prints("0 of 10");

    found.set_data("jello, and a long tail that is of no account");
    let mut live = Running::start(&mut scene.env("fuzz", &[]));
    live.wait_for("the run", || {
        (scene.json("status")["live"] == true).then_some(())
    });
    scene.repro(&found).code(0).prints("10 of 10");
    assert!(!found.file("patch-shrunk.txt").contains("tail"));
    assert_eq!(scene.json("findings")[0]["reproduced"]["hits"], 10);
}

#[test]
fn an_interrupted_repro_keeps_what_it_has_shrunk() {
    let scene = Scene::planted("easy", &["crash"], &[]);
    let found = scene.find("crash", "stumble", &[]);
    found.set_data("jeLlo, wOrld, and a tail that is of no account");
    for last_try in 0.. {
        let stop = Arc::new(AtomicBool::new(false));
        let reproducer = Reproducer::open(&scene.campaign, &found.id, &stop).unwrap();
        let outcome = reproducer.repro(Duration::MAX, &|step| {
            if matches!(step, ReproStep::Shrinking(tried) if tried == last_try) {
                stop.store(true, Ordering::Relaxed);
            }
        });
        let error = outcome.err();
        assert!(
            error.as_ref().is_some_and(base::Error::is_interrupted),
            "{last_try}: {error:?}"
        );
        if reproducer.finding.path.join("patch-shrunk.txt").exists() {
            break;
        }
    }
    assert_ne!(found.file("patch-shrunk.txt"), found.file("patch.txt"));
    scene.recurs(&found, 1);
}

#[test]
fn what_a_findings_mutant_prints_is_escaped() {
    let scene = Scene::planted("easy", &["crash"], &[]);
    let found = scene.find("crash", "stumble", &[]);
    found.set_data(r"\x1b[2J\x9b");
    let shown = scene.replay(&[&found.id]).code(0);
    shown.prints("got \\u{1b}[2J\\x9b\n");
}

#[test]
fn gdb_stops_at_a_findings_fault() {
    let scene = Scene::planted("easy", &["crash"], &[]);
    let found = scene.find("crash", "stumble", &[]);
    let gdb = ["--gdb", "--", "-batch", "-ex", "continue", "-ex", "bt"];
    let shown = scene.replay(&[&[&*found.id], &gdb[..]].concat()).code(0);
    shown.prints("SIGSEGV").prints("stumble");
    let killed = [&*found.id, "--gdb", "--", "-batch", "-ex", "kill"];
    scene.replay(&killed).code(0);
}
