//! One small program for each thing that makes runs differ.

use crate::harness::{Outcome, Scene};

fn replays(name: &str, flags: &[&str], status: i32) -> Outcome {
    let mut scene = Scene::new();
    let recorded = scene
        .record(&[&scene.compile(name, flags)])
        .code(status)
        .checked();
    assert!(!recorded.bytes.is_empty(), "{recorded:?}");
    scene.replays(&recorded.bytes, 2);
    recorded
}

macro_rules! replayed {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            replays(stringify!($name), &[], 0);
        }
    )*};
}

replayed! {
    bad_pointers clocks closed_descriptors connection datagrams exec files fork generated_code
    growing_mapping handled_fault interrupted killed_child layout mappings passed_descriptor
    randomness rdrand readiness requests signal_between_calls signal_in_loop signals spawn
    signalled_threads spinning_thread thread_endings threaded_fork threads vectors mapped_file_changes
}

#[test]
fn static_programs_replay() {
    for name in ["clocks", "threads", "exec"] {
        replays(name, &["-static"], 0);
    }
    replays("layout", &["-static-pie"], 0);
}

#[test]
fn a_sanitized_program_ends_as_it_does_alone() {
    replays("clocks", &["-fsanitize=address"], 0);
}

#[test]
fn a_program_at_a_fixed_address_replays() {
    replays("layout", &["-no-pie"], 0);
}

#[test]
fn the_recording_exits_as_the_program_did() {
    replays("stdin", &[], 7).prints("hello, world");
    replays("crash", &[], 128 + 11);
    replays("abort", &[], 128 + 6);
}

#[test]
fn a_program_is_made_to_do_without_io_uring() {
    replays("io_uring", &[], 0).says("io_uring");
}

#[test]
fn recording_does_not_change_what_a_program_sees() {
    for name in [
        "mappings",
        "growing_mapping",
        "mapped_file_changes",
        "vectors",
    ] {
        let scene = Scene::new();
        let mut native = scene.command(scene.compile(name, &[]));
        let native = crate::harness::run(native.current_dir(scene.path("work"))).code(0);
        assert_eq!(Scene::recorded(name).1.stdout, native.stdout, "{name}");
    }
}
