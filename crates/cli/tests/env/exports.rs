//! Findings as reproducers that need no trapline. Each is run natively.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use crate::fuzz_harness::Found;
use crate::harness::{Outcome, Running, Scene, run};

const ABORT: i32 = 134;
const SEGMENTATION_FAULT: i32 = 139;
const SECRET: &str = "hunter2";

impl Scene {
    /// Exports a finding once the recorded files are gone, and requires the export to crash.
    #[track_caller]
    fn exports(&self, found: &Found) -> Outcome {
        fs::remove_dir_all(self.path("work")).unwrap();
        let exported = run(&mut self.env("export", &[&found.id, "-o", "an export"])).code(0);
        assert!(!exported.stderr.contains("warning"), "{exported:?}");
        self.run_export().code(SEGMENTATION_FAULT);
        run(self.command("grep").args(["-r", SECRET, "an export"])).code(1);
        assert!(!self.path("work").exists());
        exported
    }

    fn run_export(&self) -> Outcome {
        run(self.command(self.path("an export/run.sh")).current_dir("/"))
    }
}

#[test]
fn a_file_crashes_the_program_until_it_is_fixed() {
    let (scene, found) = Scene::with_bug(&["PROGRAM", "input"]);
    scene.exports(&found);
    let input = fs::read(scene.path("an export/inputs/input")).unwrap();
    assert!(matches!(input[..], [128..=255]), "{input:?}");
    run(&mut scene.env("export", &[&found.id, "-o", "an export"])).refuses("there already");

    scene.rebuild(&["-DFIXED"]);
    scene.run_export().code(0).prints("sum");
    run(&mut scene.env("export", &[&found.id, "-o", "later"]))
        .code(0)
        .says("does not recur");
    assert!(!scene.campaign.join("adapted").exists());
    scene.rebuild(&[]);
    run(&mut scene.command(scene.path("later/run.sh"))).code(SEGMENTATION_FAULT);
}

#[test]
fn absolute_paths_pipes_and_redirections_are_plain_files() {
    for command in [
        "PROGRAM \"$PWD/input\"",
        "echo hello | PROGRAM",
        "PROGRAM <input",
    ] {
        let (scene, found) =
            Scene::with_bug(&["sh", "-c", &format!("export KEY={SECRET}; {command}; :")]);
        scene.exports(&found);
        assert!(!scene.path("an export/launch.c").exists(), "{command}");
    }
}

#[test]
fn a_changed_variable_is_set() {
    let scene = Scene::new();
    let program = scene.rebuild(&["-DVARIABLE"]);
    let mut recorder = scene.recorder(&[], &[&program]);
    run(recorder.env("KEY", SECRET).env("RECORD", "hello")).code(0);
    let found = scene.find("crash", "digest", &["--only", "env:RECORD"]);
    scene.rebuild(&["-DVARIABLE", "-O2"]);
    scene.exports(&found);
}

#[test]
fn a_short_read_is_named_and_brought_about() {
    let scene = Scene::new();
    let command = format!("cat input | {}", scene.compile("planted_short_read", &[]));
    scene.record(&["sh", "-c", &command]).code(0);
    let found = scene.find("crash", "reassemble", &["--only", "pipe"]);
    scene.exports(&found).prints("short reads");
}

#[test]
fn an_error_is_injected_into_stdio_and_what_is_not_needed_is_left_out() {
    let scene = Scene::new();
    scene.write("secrets", SECRET);
    let program = scene.compile(
        "fragile",
        &[&format!("-DINPUT={:?}", scene.path("work/input"))],
    );
    run(scene.recorder(&[], &[&program]).env("KEY", SECRET)).code(0);
    let found = scene.find("crash", "recover", &[]);
    scene.exports(&found).prints("to fail with EIO");
}

#[test]
fn a_server_gets_a_client_even_after_a_rebuild() {
    for forks in [&[][..], &["forks"]] {
        let scene = Scene::new();
        let program = scene.compile("listener", &[]);
        let mut server = Running::start(&mut scene.recorder(&[], &[&[&*program], forks].concat()));
        let read_port = || {
            fs::read_to_string(scene.path("work/port"))
                .ok()?
                .strip_suffix('\n')?
                .parse()
                .ok()
        };
        let port: u16 = server.wait_for("its port", read_port);
        for requests in [&[SECRET][..], &["hello", "list", SECRET]] {
            let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
            for request in requests {
                stream.write_all(request.as_bytes()).unwrap();
                stream.read_exact(&mut [0; 2]).unwrap();
            }
        }
        server.finish().code(0);
        scene.compile("listener", &["-O0"]);
        let found = scene.find("crash", "overflow", &[]);
        scene.exports(&found).prints("on loopback");
    }
}

#[test]
fn a_finding_of_the_heap_guard_brings_its_own_guard() {
    let scene = Scene::planted("easy", &["overrun"], &[]);
    let found = scene.find("crash", "overrun", &["--heap-guard"]);
    run(&mut scene.env("export", &[&found.id, "-o", "an export"]))
        .code(0)
        .prints("guard.c");
    let status = scene.run_export().status.code();
    assert!(
        matches!(status, Some(ABORT | SEGMENTATION_FAULT)),
        "{status:?}"
    );
}
