//! Stopping a recording, choosing what to replay, and looking into a replay.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Signal;

use crate::bad_input::files;
use crate::debian::Terminal;
use crate::harness::{Outcome, Running, Scene, run};

pub fn debugger(scene: &Scene, commands: &[&str]) -> Command {
    let mut command = scene.env(
        "replay",
        &[
            "--gdb",
            "--",
            "-nx",
            "-batch",
            "-iex",
            "set debuginfod enabled off",
        ],
    );
    command.args(commands.iter().flat_map(|line| ["-ex", line]));
    command
}

fn debug(scene: &Scene, commands: &[&str]) -> Outcome {
    run(&mut debugger(scene, commands))
}

#[test]
fn a_server_is_recorded_until_a_signal() {
    for signal in [Signal::INT, Signal::TERM] {
        let mut scene = Scene::new();
        let mut server = Running::start(&mut scene.recorder(&[], &[&scene.compile("server", &[])]));
        server.wait_for("it was ready", || {
            scene.path("work/ready").exists().then_some(())
        });
        server.signal(signal);
        let recorded = server.finish().code(0).checked().prints("signal ");
        scene.replays(&recorded.bytes, 1);
    }
}

#[test]
fn a_server_is_recorded_until_ctrl_c() {
    let mut scene = Scene::new();
    let (mut terminal, mut server) = Terminal::record(&scene, &[&scene.compile("server", &[])]);
    server.wait_for("it was ready", || terminal.shows("ready"));
    terminal.keyboard.write_all(b"\x03").unwrap();
    server.wait_for("the check", || terminal.shows("faithful"));
    server.finish().code(0);
    scene.replays(b"ready\nsignal 2\n", 1);
}

#[test]
fn a_server_is_recorded_until_its_time_is_up_even_if_it_will_not_go() {
    for (args, output) in [(&[][..], "ready\nsignal 15\n"), (&["stubborn"], "ready\n")] {
        let mut scene = Scene::new();
        let program = scene.compile("server", &[]);
        run(&mut scene.recorder(&["--time", "2s"], &[&[&*program], args].concat())).checked();
        scene.replays(output.as_bytes(), 1);
    }
}

#[test]
fn each_process_replays_alone() {
    let (scene, recorded) = Scene::recorded("fork");
    let lines: Vec<_> = recorded.stdout.split_inclusive('\n').rev().collect();
    assert_eq!(scene.replay(&[]).code(0).stdout, lines[0]);
    for (number, line) in ["1", "2", "3"].into_iter().zip(lines) {
        assert_eq!(scene.replay(&["--process", number]).code(0).stdout, line);
    }
}

#[test]
fn a_copy_replays_without_its_original() {
    let (mut scene, recorded) = Scene::recorded("layout");
    run(scene.command("cp").args(["-R", "campaign", "a copy"])).code(0);
    fs::remove_dir_all(&scene.campaign).unwrap();
    scene.campaign = scene.path("a copy");
    assert_eq!(
        run(scene.env("replay", &[]).env("MARK", "other".repeat(999)))
            .code(0)
            .stdout,
        recorded.stdout
    );
}

#[test]
fn the_check_names_the_first_call_that_differs() {
    let scene = Scene::new();
    scene
        .record(&[&scene.compile("shared_memory", &[])])
        .code(0)
        .says("not faithful")
        .says("write(1, ")
        .says("share");
    let replayed = scene.replay(&[]).code(1).says("write(1, ");
    assert!(!replayed.stdout.contains("from the child"), "{replayed:?}");
}

#[test]
fn a_trace_lists_the_calls() {
    let (scene, recorded) = Scene::recorded("files");
    let traced = scene
        .replay(&["--trace"])
        .code(0)
        .says("\"missing\"")
        .says("read(3, \"hello\", 5) = 5")
        .says("exit_group(0)");
    assert_eq!(traced.stdout, recorded.stdout);
}

#[test]
fn gdb_has_symbols_and_sees_none_of_our_traps() {
    let (scene, _) = Scene::recorded("clocks");
    let session = debug(
        &scene,
        &[
            "break main",
            "continue",
            "break sched_getcpu",
            "continue",
            "backtrace",
            "continue",
        ],
    );
    let session = session
        .prints(", main () at")
        .prints("in main () at")
        .prints("clocks.c:")
        .prints("exited normally");
    assert!(!session.stdout.contains("received signal"), "{session:?}");
}

#[test]
fn gdb_stops_at_the_programs_own_crash() {
    let scene = Scene::new();
    scene.record(&[&scene.compile("crash", &[])]).checked();
    debug(&scene, &["continue", "backtrace"])
        .prints("SIGSEGV")
        .prints("crash.c:7");
}

#[test]
fn an_ordinary_user_records_for_their_eyes_only() {
    const NOBODY: u32 = 65534;
    let mut scene = Scene::new();
    let program = scene.compile("spawn", &[]);
    let root = rustix::process::geteuid().is_root();
    if root {
        // The build folder may be closed to other users.
        let copy = scene.path("trapline");
        run(scene.command("cp").arg(&scene.trapline).arg(&copy)).code(0);
        scene.trapline = copy;
        fs::set_permissions(scene.path(""), Permissions::from_mode(0o755)).unwrap();
        chown(scene.path(""), Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let as_user = |mut command: Command| {
        run(if root {
            command.uid(NOBODY).gid(NOBODY)
        } else {
            &mut command
        })
    };
    let recorded = as_user(scene.recorder(&[], &[&program])).code(0).checked();
    assert_eq!(
        as_user(scene.env("replay", &["--all"])).code(0).stdout,
        recorded.stdout
    );
    as_user(debugger(&scene, &["break main", "continue"])).prints(", main () at");
    for path in files(&scene)
        .into_iter()
        .map(|(path, _)| path)
        .chain([scene.campaign.join("recording")])
    {
        let metadata = fs::metadata(&path).unwrap();
        assert!(
            metadata.uid() != 0 && metadata.mode() & 0o077 == 0,
            "{}",
            path.display()
        );
    }
}
