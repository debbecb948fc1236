//! A mutant gets as far as the recording did, and hangs only if it never pauses.

use std::io::Write;
use std::time::Duration;

use env::execute::{Ending, Snapshot};
use env::probes::Watch;

use crate::harness::{Scene, run};
use crate::mutants::{BOTH_WAYS, Subject, order};

fn far(work: &str) -> (Scene, Subject) {
    let scene = Scene::new();
    scene.write("zeros", [0; 2000]);
    let subject = Subject::recorded(&scene, "far", &[], &[work]);
    (scene, subject)
}

fn ending(subject: &Subject, line: &str) -> Ending {
    let mut executor = subject.executor(Snapshot::Restore);
    let outcomes = executor.run(&[order(subject, line)], &Watch::New);
    outcomes.unwrap().remove(0).ending
}

#[test]
fn a_mutant_that_is_out_of_step_gets_past_all_that_the_recording_did() {
    for work in ["logs", "reads", "sleeps", "waits", "busy until a signal"] {
        let (_scene, subject) = far(work);
        assert_eq!(ending(&subject, "x"), Ending::Signal(11), "{work}");
    }
}

#[test]
fn a_loop_of_calls_is_a_hang_that_is_titled_by_its_function() {
    let (_scene, mut subject) = far("nothing");
    subject.settings.timeout = Duration::from_millis(100);
    for way in BOTH_WAYS {
        for (line, title) in [
            ("e", "hang in read_for_ever"),
            ("c", "hang in call_for_ever"),
        ] {
            let outcomes = subject
                .executor(way)
                .run(&[order(&subject, line)], &Watch::New);
            let fault = outcomes.unwrap().remove(0).observed.fault.unwrap();
            assert_eq!(subject.settings.plan.explain(&fault).title, title);
        }
    }
}

#[test]
fn polling_for_input_or_for_a_sleeping_thread_is_no_hang() {
    let (_scene, subject) = far("nothing");
    let endings = ["p", "q", "t"].map(|line| ending(&subject, line));
    assert_eq!(endings, [Ending::Idle, Ending::Idle, Ending::Exit(0)]);
}

#[test]
fn a_crash_after_thousands_of_lines_is_found_unless_a_depth_is_chosen() {
    let (scene, _) = Scene::recorded("far_crash");
    let shallow = ["--depth", "50", "--max-execs", "500", "--fail-on-finding"];
    scene.fuzz(&shallow).code(0);
    scene.fuzz(&shallow[2..]).code(0).says("--depth=50");
    let found = scene.find(
        "crash",
        "stumble",
        &["--forget", "depth", "--only", "stdin"],
    );
    scene.recurs(&found, 1);
}

#[test]
fn a_crash_after_thousands_of_reads_that_needs_an_early_byte_is_found() {
    let scene = Scene::new();
    let program = scene.compile("far_byte", &[]);
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&[b'a'; 3000]).unwrap();
    drop(writer);
    run(scene.recorder(&[], &[&program]).stdin(reader)).code(0);
    let found = scene.find("crash", "stumble", &[]);
    scene.recurs(&found, 1);
}
