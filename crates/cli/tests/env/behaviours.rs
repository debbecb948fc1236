//! One small program for each thing that makes runs differ.

use crate::harness::{Outcome, Scene, run};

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
    vdso vfork_writes
}

#[test]
fn static_programs_replay() {
    for name in ["clocks", "threads", "exec"] {
        replays(name, &["-static"], 0);
    }
    replays("layout", &["-static-pie"], 0);
}

#[test]
fn a_name_that_leads_elsewhere_for_trapline_is_no_sign_of_a_rebuild() {
    for command in [
        "ln -s /proc/self/exe me; exec $PWD/me -c 'echo ran'",
        "exec /dev/fd/0 ran </bin/echo",
        "mkdir in; cp /bin/echo in/tool; cp /bin/true tool; cd in; exec ./tool ran",
    ] {
        let scene = Scene::new();
        scene.record(&["sh", "-c", command]).code(0).prints("ran");
        let mut replay = scene.env("replay", &["--all"]);
        let input = std::fs::File::open("/bin/true").unwrap();
        let replayed = run(replay.stdin(input)).code(0).prints("ran");
        assert!(!replayed.stderr.contains("has changed"), "{replayed:?}");
    }
}

#[test]
fn a_sanitized_program_ends_as_it_does_alone() {
    replays("clocks", &["-fsanitize=address"], 0);
}

#[test]
fn a_sanitized_program_is_recorded_however_it_is_started() {
    for flags in [
        &["gcc", "-fsanitize=address"][..],
        &["gcc", "-fsanitize=address", "-static-libasan", "-s"],
        &["gcc", "-fsanitize=leak"],
        &["clang", "-fsanitize=address"],
    ] {
        let mut scene = Scene::new();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/env/programs/settings.c");
        let mut compiler = scene.command(flags[0]);
        run(compiler.args(&flags[1..]).args([source, "-o", "settings"])).code(0);
        let script = "../settings && env -i ../settings && \
            ASAN_OPTIONS=detect_leaks=1 LSAN_OPTIONS=detect_leaks=1 exec ../settings";
        let recorded = scene.record(&["sh", "-c", script]).code(0).checked();
        assert_eq!(
            recorded.stdout, "unset\nunset\ndetect_leaks=1\n",
            "{flags:?}"
        );
        scene.replays(&recorded.bytes, 1);
    }
}

#[test]
fn only_a_sanitizer_reads_a_changed_environment() {
    let recorded = Scene::new().record(&["env", "-i", "A=b", "cat", "/proc/self/environ"]);
    assert_eq!(recorded.code(0).stdout, "A=b\0");
}

#[test]
fn every_copy_of_a_standard_stream_is_printed_again() {
    // Where both streams go to one file, only a copy's origin tells which of them it is.
    for redirection in [
        "2>&1 | cat >/dev/null",
        "2>errors | cat >/dev/null",
        ">/dev/null 2>&1",
    ] {
        let scene = Scene::new();
        let program = scene.compile("stream_copies", &[]);
        let script = format!("\"$0\" env record campaign -- {program} {redirection}");
        run(scene
            .command("sh")
            .args(["-c", &script])
            .arg(&scene.trapline))
        .code(0);
        let replayed = scene.replay(&["--all"]).code(0);
        let ways = "pidfd high named link folder task passed batch";
        for (stream, text) in [(1, &replayed.stdout), (2, &replayed.stderr)] {
            let expected = String::from_iter(ways.split(' ').map(|it| format!("{it} {stream}\n")));
            let has_all = text.starts_with(&expected) && !text.contains("discarded");
            assert!(has_all, "{redirection}: {replayed:?}");
        }
    }
}

#[test]
fn an_inherited_copy_of_standard_output_is_printed_again() {
    let scene = Scene::new();
    let script = "\"$0\" env record campaign -- sh -c 'echo copied >&3' 3>&1";
    run(scene
        .command("sh")
        .args(["-c", script])
        .arg(&scene.trapline))
    .code(0);
    assert_eq!(scene.replay(&[]).code(0).stdout, "copied\n");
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
fn a_refused_32_bit_call_gets_a_warning() {
    replays("narrow_call", &[], 0).says("32-bit call");
}

#[test]
fn recording_does_not_change_what_a_program_sees() {
    for name in [
        "mappings",
        "growing_mapping",
        "mapped_file_changes",
        "vectors",
        "vfork_writes",
    ] {
        let scene = Scene::new();
        let mut native = scene.command(scene.compile(name, &[]));
        let native = run(native.current_dir(scene.path("work"))).code(0);
        assert_eq!(Scene::recorded(name).1.stdout, native.stdout, "{name}");
    }
}
