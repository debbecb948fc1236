//! Records, replays and compares.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub const INPUT: &str = "hello, world\n";
/// Only a hang gets this far.
const PATIENCE: Duration = Duration::from_secs(300);

pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(3));
    }
}

/// A process of the test's, which does not outlive it.
pub struct Running {
    pub child: Child,
    outputs: [File; 2],
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
        // A server may open it again by name, for its log.
        rustix::fs::fcntl_setfl(&outputs[1], rustix::fs::OFlags::APPEND).unwrap();
        command
            .stdout(outputs[0].try_clone().unwrap())
            .stderr(outputs[1].try_clone().unwrap());
        let mut running = Self::with_own_streams(command);
        running.outputs = outputs;
        running
    }

    pub fn with_own_streams(command: &mut Command) -> Self {
        let child = command.spawn().unwrap_or_else(|error| {
            panic!("cannot start {command:?}: {error}\n  help: run crates/cli/tests/env/setup")
        });
        Self {
            child,
            outputs: [(); 2].map(|()| tempfile::tempfile().unwrap()),
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for `probe`, and fails with the process's own words if it ends first.
    pub fn wait_for<T>(&mut self, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
        wait_for(what, || {
            let ended = self.child.try_wait().unwrap().is_some();
            let found = probe();
            assert!(
                found.is_some() || !ended,
                "it ended before {what}: {:?}",
                self.finish()
            );
            found
        })
    }

    pub fn finish(&mut self) -> Outcome {
        let status = wait_for("a process to end", || self.child.try_wait().unwrap());
        let [bytes, errors] = self.outputs.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind()
                .and_then(|()| file.read_to_end(&mut bytes))
                .unwrap();
            bytes
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome {
            status,
            stdout: text(&bytes),
            stderr: text(&errors),
            bytes,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Asked first, so that it can end its own children.
        for signal in [Signal::TERM, Signal::KILL] {
            if matches!(self.child.try_wait(), Ok(None)) {
                self.signal(signal);
                let start = Instant::now();
                while matches!(self.child.try_wait(), Ok(None)) && start.elapsed().as_secs() < 5 {
                    std::thread::sleep(Duration::from_millis(3));
                }
            }
        }
    }
}

pub fn run(command: &mut Command) -> Outcome {
    Running::start(command).finish()
}

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// Standard output, exactly.
    pub bytes: Vec<u8>,
}

impl std::fmt::Debug for Outcome {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            out,
            "{}\n-- output:\n{:.2000}\n-- errors:\n{:.4000}",
            self.status, self.stdout, self.stderr
        )
    }
}

impl Outcome {
    #[track_caller]
    pub fn code(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{self:?}");
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text),
            "no {text:?} in the output: {self:?}"
        );
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text),
            "no {text:?} among the errors: {self:?}"
        );
        self
    }

    /// A refusal that names the cause and the next step.
    #[track_caller]
    pub fn refuses(self, cause: &str) -> Self {
        self.code(2).says("error: ").says(cause).says("\n  help: ")
    }

    /// The check that follows a recording found nothing.
    #[track_caller]
    pub fn checked(self) -> Self {
        assert!(!self.stderr.contains("not faithful"), "{self:?}");
        self.says("faithful")
    }
}

/// A folder that holds a program, the folder `work` in which it runs, and its recording.
pub struct Scene {
    root: TempDir,
    pub trapline: PathBuf,
    pub campaign: PathBuf,
}

impl Scene {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let scene = Self {
            campaign: root.path().join("campaign"),
            trapline: env!("CARGO_BIN_EXE_trapline").into(),
            root,
        };
        fs::create_dir(scene.path("work")).unwrap();
        scene.write("input", INPUT);
        scene
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Writes a file in the working folder.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path("work").join(name), contents).unwrap();
    }

    /// Builds `programs/NAME.c`.
    pub fn compile(&self, name: &str, flags: &[&str]) -> String {
        let source =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/env/programs/{name}.c"));
        let program = self.path(name);
        let mut gcc = self.command("gcc");
        run(gcc
            .args(["-O1", "-g", "-Wall", "-Werror", "-pthread", "-o"])
            .args([&program, &source])
            .args(flags))
        .code(0);
        program.into_os_string().into_string().unwrap()
    }

    /// A command that knows nothing of the user's settings, and runs the system's own programs.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", "/usr/bin:/usr/sbin:/bin")
            .env("HOME", self.path("work"));
        command
            .env("LANG", "C.UTF-8")
            .env("TMPDIR", self.root.path());
        command.current_dir(self.root.path()).stdin(Stdio::null());
        command
    }

    /// `trapline env VERB DIR ARGS`.
    pub fn env(&self, verb: &str, args: &[&str]) -> Command {
        let mut command = self.command(&self.trapline);
        command.args(["env", verb]).arg(&self.campaign).args(args);
        command
    }

    pub fn recorder(&self, options: &[&str], program: &[&str]) -> Command {
        let mut command = self.env("record", options);
        command
            .arg("--")
            .args(program)
            .current_dir(self.path("work"))
            .env("MARK", "recorded");
        command.stdin(File::open(self.path("work/input")).unwrap());
        command
    }

    pub fn record(&self, program: &[&str]) -> Outcome {
        run(&mut self.recorder(&[], program))
    }

    /// Builds and records `programs/NAME.c`, which must succeed.
    pub fn recorded(name: &str) -> (Self, Outcome) {
        let scene = Self::new();
        let outcome = scene.record(&[&scene.compile(name, &[])]).code(0).checked();
        (scene, outcome)
    }

    pub fn replay(&self, args: &[&str]) -> Outcome {
        run(&mut self.env("replay", args))
    }

    pub fn show(&self, args: &[&str]) -> Outcome {
        run(&mut self.env("show", args))
    }

    /// Deletes every input, moves the campaign, and requires replays to print `output`. A replay
    /// succeeds only if the program also ends as it did.
    #[track_caller]
    pub fn replays(&mut self, output: &[u8], times: usize) {
        fs::remove_dir_all(self.path("work")).unwrap();
        fs::rename(&self.campaign, self.path("moved")).unwrap();
        self.campaign = self.path("moved");
        for _ in 0..times {
            let replayed = self.replay(&["--all"]).code(0);
            assert!(
                replayed.bytes == output,
                "recorded:\n{:.2000}\nreplayed: {replayed:?}",
                String::from_utf8_lossy(output)
            );
        }
    }
}
