//! Runs trapline in a scratch folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// Only ends a test that would otherwise never end. No test depends on speed.
const PATIENCE: Duration = Duration::from_secs(600);

/// A few quick calls, whose coverage is soon exhausted.
pub const SMALL: &str = "--enable eventfd,timerfd,pipe2,close";

pub struct Outcome {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trapline"));
        command
            .args(line.split_whitespace())
            .current_dir(self.0.path());
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        self.run_with(line, &[])
    }

    /// With these variables in its environment.
    pub fn run_with(&self, line: &str, variables: &[(&str, &str)]) -> Outcome {
        let mut command = self.command(line);
        let output = command.envs(variables.iter().copied()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome {
            code: output.status.code(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Outcome {
        let outcome = self.run(line);
        assert_eq!(
            outcome.code,
            Some(0),
            "{line}\n{}{}",
            outcome.out,
            outcome.err
        );
        outcome
    }

    #[track_caller]
    pub fn refused(&self, line: &str, cause: &str) {
        let outcome = self.run(line);
        assert_eq!(outcome.code, Some(2), "{line}\n{}", outcome.err);
        assert!(outcome.err.contains(cause), "{line}\n{}", outcome.err);
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json")).out).unwrap()
    }

    #[track_caller]
    pub fn list(&self, line: &str) -> Vec<Value> {
        self.json(line).as_array().unwrap().clone()
    }

    /// A figure of campaign `c`, such as `/run/calls`. It is zero until the campaign exists.
    pub fn figure(&self, pointer: &str) -> u64 {
        self.status().map_or(0, |status| {
            status.pointer(pointer).unwrap().as_u64().unwrap()
        })
    }

    fn status(&self) -> Option<Value> {
        serde_json::from_str(&self.run("status c --json").out).ok()
    }

    /// The ids of campaign `c`'s programs.
    pub fn ids(&self) -> Vec<u64> {
        self.list("corpus list c")
            .iter()
            .map(|entry| entry["id"].as_u64().unwrap())
            .collect()
    }

    /// Its standard error goes to the file `err`.
    pub fn start(&self, line: &str) -> Running {
        let file = |name| File::create(self.path(name)).unwrap();
        Running(
            self.command(line)
                .stdout(file("out"))
                .stderr(file("err"))
                .spawn()
                .unwrap(),
        )
    }

    /// Fuzzes campaign `c` until each of these figures is above its number.
    #[track_caller]
    pub fn fuzz_until(&self, options: &str, goals: &[(&str, u64)]) {
        let mut fuzzing = self.start(&format!("kernel fuzz c {options}"));
        fuzzing.until(|| {
            // The search's figures are missing until it first reports.
            let status = self.status().unwrap_or_default();
            let figure = |pointer| status.pointer(pointer).and_then(Value::as_u64);
            (goals.iter()).all(|&(pointer, goal)| figure(pointer) > Some(goal))
        });
        assert_eq!(fuzzing.end_with(Signal::INT), Some(0));
    }

    /// Compiles a static program for `--setup`.
    pub fn compile(&self, name: &str, source: &str) {
        self.write("source.c", source);
        let mut cc = Command::new("cc");
        assert!(
            cc.args(["-static", "source.c", "-o", name])
                .current_dir(self.0.path())
                .status()
                .unwrap()
                .success()
        );
    }
}

pub struct Running(Child);

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    #[track_caller]
    pub fn until(&mut self, mut reached: impl FnMut() -> bool) {
        wait_until(|| {
            let reached = reached();
            assert!(
                reached || self.0.try_wait().unwrap().is_none(),
                "trapline ended early"
            );
            reached
        });
    }

    pub fn end_with(self, signal: Signal) -> Option<i32> {
        kill_process(self.pid(), signal).unwrap();
        self.wait()
    }

    pub fn wait(mut self) -> Option<i32> {
        wait_until(|| self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }

    /// The ids of its QEMU processes.
    pub fn guests(&self) -> Vec<Pid> {
        let names = fs::read_dir("/proc")
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        let pids = names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?));
        pids.filter(|&pid| parent_of_living(pid) == Some(self.pid()))
            .collect()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// `None` once the process has ended.
pub fn parent_of_living(pid: Pid) -> Option<Pid> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|&state| state != "Z")?;
    Pid::from_raw(fields.next()?.parse().ok()?)
}

#[track_caller]
pub fn wait_until(mut reached: impl FnMut() -> bool) {
    let began = Instant::now();
    while !reached() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(200));
    }
}

pub fn kasan_kernel() -> String {
    let folder = kbuild::cached(kbuild::Profile::Kasan).expect("`make test` builds this kernel");
    folder.to_str().unwrap().into()
}

pub fn stock_kernel() -> String {
    let folder = fs::read_dir(kbuild::cache_dir().unwrap().join("stock"));
    let paths = folder
        .expect("`make test` fetches this kernel")
        .map(|entry| entry.unwrap().path());
    let mut paths = paths.map(|path| path.to_str().unwrap().to_owned());
    paths.find(|path| path.contains("/vmlinuz-")).unwrap()
}

/// The canary's program of this name, and the title on its first line.
pub fn canary_program(name: &str) -> (String, String) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testkernel/canary/programs");
    let text = fs::read_to_string(folder.join(format!("{name}.prog"))).unwrap();
    let title = text
        .lines()
        .next()
        .unwrap()
        .trim_start_matches("# ")
        .to_owned();
    (text, title)
}
