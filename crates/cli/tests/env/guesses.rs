//! What a mutant is told beyond its recording neither invents a bug nor hides one.

use std::fs;
use std::time::Duration;

use env::execute::{Ending, Snapshot};
use env::probes::Watch;

use crate::harness::Scene;
use crate::mutants::{Subject, data, text};

const FEW: [&str; 5] = ["--max-execs", "300", "--seed", "1", "--fail-on-finding"];

fn recorded(what: &str) -> (Scene, Subject) {
    recorded_with(what, &[])
}

fn recorded_with(what: &str, flags: &[&str]) -> (Scene, Subject) {
    let scene = Scene::new();
    fs::create_dir(scene.path("work/sub")).unwrap();
    scene.write("sub/known", "known");
    let folder = scene.path("work").canonicalize().unwrap();
    let subject = Subject::recorded(&scene, "guessing", flags, &[what, folder.to_str().unwrap()]);
    (scene, subject)
}

/// The output and the ending of a mutant with another input.
fn strayed(what: &str) -> (String, Ending) {
    let (_scene, mut subject) = recorded(what);
    subject.settings.timeout = Duration::from_secs(1);
    let patch = subject.replacing("hello", &[data("other")]);
    // Where a timer fires is chance, so two runs need not make the same calls.
    let outcomes = subject
        .executor(Snapshot::Restore)
        .run(&[patch], &Watch::New);
    let outcome = outcomes.unwrap().remove(0);
    (text(&outcome), outcome.ending)
}

#[track_caller]
fn passes_its_checks(what: &str) {
    let (output, ending) = strayed(what);
    assert!(output.ends_with("done"), "{what}: {output}");
    assert_eq!(ending, Ending::Exit(0), "{what}");
}

#[test]
fn a_crash_for_want_of_a_file_that_exists_is_unproven() {
    let (scene, _) = recorded("user");
    scene.fuzz(&FEW).code(0);
    let status = scene.on_campaign("status", &[]).code(0);
    status.prints("after the unrecorded /etc/");
}

#[test]
fn a_crash_for_want_of_a_file_that_is_missing_is_a_finding() {
    recorded("include").0.find("abort", "stray", &[]);
}

#[test]
fn a_fault_that_began_before_a_wrong_guess_stands() {
    for (what, flags) in [("caught", &[][..]), ("overflow", &["-fsanitize=undefined"])] {
        let (_scene, subject) = recorded_with(what, flags);
        let patch = subject.replacing("hello", &[data("other")]);
        let outcome = subject.run(&[patch]).remove(0);
        let faults = outcome.observed.faults().filter(|it| !it.is_sequel);
        assert_eq!((faults.count(), &outcome.wrong_guess), (1, &None), "{what}");
    }
}

#[test]
fn a_python_exception_is_a_finding_unless_an_unrecorded_module_causes_it() {
    for (statement, code) in [("import json", 0), ("1 / 0", 3)] {
        let scene = Scene::new();
        let script = format!("if open('input', 'rb').read(1) != b'h':\n    {statement}\n");
        scene.write("script.py", script);
        scene.record(&["python3", "script.py"]).code(0);
        let flags = [
            "--only",
            "input",
            "--finding-on-output",
            "ZeroDivision|NotFound",
        ];
        scene.fuzz(&[&FEW[..], &flags].concat()).code(code);
    }
}

#[test]
fn the_folders_above_known_paths_exist() {
    passes_its_checks("known");
}

#[test]
fn a_mutant_sees_its_own_changes_to_paths() {
    passes_its_checks("changes");
}

#[test]
fn a_pipe_or_a_pair_of_sockets_gives_back_what_was_written() {
    passes_its_checks("pipe");
    passes_its_checks("datagrams");
}

#[test]
fn a_timer_fires_before_a_loop_is_a_hang() {
    passes_its_checks("alarm");
    passes_its_checks("interval");
    assert_eq!(strayed("cancelled").1, Ending::Timeout);
}
