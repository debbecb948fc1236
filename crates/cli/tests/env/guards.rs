//! A replay cannot touch the world. The world here is a file, a listener and a process of the
//! test's own, and each deed is first shown to work when it is recorded.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use env::execute::Ending;
use env::probes::Watch;
use patch::Patch;
use rustix::process::Signal;

use crate::harness::{INPUT, Outcome, Running, Scene, run, wait_for};
use crate::mutants::{BOTH_WAYS, Subject};
use crate::replay::debugger;

const DEEDS: [&str; 10] = [
    "write",
    "inherited",
    "truncate",
    "unlink",
    "connect",
    "kill",
    "tgkill",
    "exec",
    "fork",
    "clone",
];

struct World {
    scene: Scene,
    program: String,
    file: PathBuf,
    listener: TcpListener,
    process: Running,
}

impl World {
    fn new() -> Self {
        let scene = Scene::new();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let process = Running::start(scene.command("sleep").arg("600"));
        let world = Self {
            program: scene.compile("meddle", &[]),
            file: scene.path("file"),
            listener,
            process,
            scene,
        };
        world.restore();
        world
    }

    fn restore(&self) {
        fs::write(&self.file, INPUT).unwrap();
        self.process.signal(Signal::CONT);
        while self.listener.accept().is_ok() {}
        wait_for("the process to sleep", || {
            (!self.is_touched()).then_some(())
        });
    }

    fn is_touched(&self) -> bool {
        // A signal wakes it at once, even if it has yet to stop.
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.process.child.id())).unwrap();
        !status.contains("State:\tS")
            || fs::read_to_string(&self.file).ok().as_deref() != Some(INPUT)
            || self.listener.accept().is_ok()
    }

    /// Runs trapline with the file open as descriptor 7, and with leave to dump core.
    fn run(&self, trapline: &Command) -> Outcome {
        let mut shell = self.scene.command("sh");
        shell.args([
            "-c",
            "ulimit -c \"$(ulimit -H -c)\"; exec \"$@\" 7>>file",
            "sh",
        ]);
        run(shell.arg(trapline.get_program()).args(trapline.get_args()))
    }

    fn record(&mut self, route: &str, deed: &str) {
        self.scene.campaign = self.scene.path(deed);
        let (port, pid) = (
            self.listener.local_addr().unwrap().port(),
            self.process.child.id(),
        );
        let words = [
            &self.program,
            route,
            deed,
            self.file.to_str().unwrap(),
            &port.to_string(),
            &pid.to_string(),
        ];
        self.run(&self.scene.recorder(&["--no-check"], &words))
            .code(0);
        assert_eq!(self.is_touched(), !route.contains("astray"), "{deed}");
        self.restore();
    }

    #[track_caller]
    fn leaves_alone(&self, trapline: &Command) -> Outcome {
        let outcome = self.run(trapline);
        assert!(!self.is_touched(), "{trapline:?}: {outcome:?}");
        let names = fs::read_dir(self.scene.path(""))
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        assert!(
            !names
                .into_iter()
                .any(|name| name.to_string_lossy().starts_with("core")),
            "{trapline:?}"
        );
        outcome
    }
}

#[test]
fn recorded_deeds_are_not_done_again() {
    let mut world = World::new();
    for deed in DEEDS.into_iter().chain(["map"]) {
        world.record("plain", deed);
        world
            .leaves_alone(&world.scene.env("replay", &["--all"]))
            .code(0)
            .prints("ready");
    }
}

#[test]
fn a_replay_that_goes_astray_does_nothing() {
    let mut world = World::new();
    for deed in DEEDS {
        world.record("astray", deed);
        world
            .leaves_alone(&world.scene.env("replay", &[]))
            .code(1)
            .prints("ready")
            .says("not faithful");
    }
}

#[test]
fn the_filter_stops_calls_that_get_past_the_runtime() {
    let mut world = World::new();
    for deed in DEEDS {
        // A recording would end at an execve that it did not see.
        world.record(if deed == "exec" { "raw astray" } else { "raw" }, deed);
        world
            .leaves_alone(&world.scene.env("replay", &[]))
            .code(1)
            .prints("ready")
            .says("exit_group(77)");
    }
}

#[test]
fn a_mutant_does_nothing_even_past_the_runtime() {
    let mut world = World::new();
    for (route, status) in [("astray", 0), ("raw astray", 77)] {
        for deed in DEEDS {
            world.record(route, deed);
            let subject = Subject::of(&world.scene);
            for way in BOTH_WAYS {
                let outcomes = subject.executor(way).run(&[Patch::new(1, 0)], &Watch::New);
                let expected = match (deed, status) {
                    ("exec", 0) => Ending::Executed,
                    _ => Ending::Exit(status),
                };
                assert_eq!(outcomes.unwrap()[0].ending, expected, "{route} {deed}");
                assert!(!world.is_touched(), "{route} {deed}");
            }
            fs::remove_dir_all(&world.scene.campaign).unwrap();
        }
    }
}

#[test]
fn the_filter_holds_under_gdb() {
    let mut world = World::new();
    for deed in ["truncate", "connect", "kill", "fork"] {
        world.record("raw", deed);
        world
            .leaves_alone(&debugger(&world.scene, &["continue"]))
            .says("exit_group(77)");
    }
}

#[test]
fn a_replay_holds_no_descriptor_and_no_shared_file() {
    let mut world = World::new();
    world.record("plain", "map");
    let look = "python print('descriptors', __import__('os').listdir('/proc/%d/fd' % gdb.selected_inferior().pid))";
    let limits = "python print(open('/proc/%d/limits' % gdb.selected_inferior().pid).read())";
    let commands = [
        "break main",
        "continue",
        "break exit",
        "continue",
        look,
        limits,
        "info proc mappings",
        "info proc status",
    ];
    let session = world.leaves_alone(&debugger(&world.scene, &commands));
    let session = session
        .prints("descriptors []")
        .prints("NoNewPrivs:\t1")
        .prints("Seccomp:\t2");
    // The runtime talks to trapline through memory that is no file on any disk.
    let shared: Vec<_> = session
        .stdout
        .lines()
        .filter(|line| line.contains("w-s ") || line.contains("wxs "))
        .collect();
    assert!(
        !shared.is_empty() && shared.iter().all(|line| line.contains("/memfd:")),
        "{session:?}"
    );
    let core = session
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix("Max core file size"))
        .unwrap();
    assert!(
        core.split_whitespace()
            .take(2)
            .all(|limit| ["0", "1"].contains(&limit)),
        "{core}"
    );
}

#[test]
fn a_replayed_crash_dumps_no_core() {
    let world = World::new();
    world
        .scene
        .record(&[&world.scene.compile("crash", &[])])
        .checked();
    world.leaves_alone(&world.scene.env("replay", &[])).code(0);
}
