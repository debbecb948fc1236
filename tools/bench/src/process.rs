//! Child processes that cannot outlive the benchmark, and what they cost.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base::Error;
use rustix::process::{self, Pid, Signal, WaitOptions};

pub const POLL: Duration = Duration::from_millis(20);

/// A command whose process the kernel kills when the calling thread ends, even by `kill -9`.
pub fn command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.stdin(Stdio::null());
    let parent = process::getpid();
    // SAFETY: the closure runs between fork and exec. It makes two plain system calls and
    // neither allocates nor locks, so it cannot wait for a thread that the fork left behind.
    unsafe {
        command.pre_exec(move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            // A parent that died before the request was made sends no signal.
            if process::getppid() == Some(parent) {
                Ok(())
            } else {
                Err(rustix::io::Errno::SRCH.into())
            }
        });
    }
    command
}

/// Runs a command to its end and returns its standard output.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| cannot_start(command))?;
    ensure!(
        output.status.success(),
        "{command:?} failed ({})\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

/// A running child that writes to a log. Dropping it kills the child.
pub struct Process {
    child: Child,
    log: PathBuf,
    reader: BufReader<File>,
    unfinished_line: Vec<u8>,
    peak_kilobytes: u64,
}

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        let reader = BufReader::new(File::open(log)?);
        command.stdout(file.try_clone()?).stderr(file);
        Ok(Self {
            child: command.spawn().with_context(|| cannot_start(command))?,
            log: log.to_owned(),
            reader,
            unfinished_line: Vec::new(),
            peak_kilobytes: 0,
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// How the child ended, if it has. Also samples its memory.
    pub fn ended(&mut self) -> Result<Option<ExitStatus>> {
        let ended = self.child.try_wait()?;
        if ended.is_none() {
            // The usage that `wait4` gives would include the child's own children, such as QEMU.
            let status = fs::read_to_string(format!("/proc/{}/status", self.id()))?;
            let peak = status_field(&status, "VmHWM:").unwrap_or(0);
            self.peak_kilobytes = self.peak_kilobytes.max(peak);
        }
        Ok(ended)
    }

    /// Fails if the child has ended.
    pub fn expect_running(&mut self) -> Result<()> {
        match self.ended()? {
            None => Ok(()),
            Some(status) => Err(self.failure(&format!("ended early ({status})"))),
        }
    }

    /// Asks the child to stop, as Ctrl-C would.
    pub fn interrupt(&mut self) -> Result<()> {
        // Until the child has been waited for, its id cannot pass to another process.
        if self.ended()?.is_none() {
            process::kill_process(Pid::from_child(&self.child), Signal::INT)?;
        }
        Ok(())
    }

    /// Waits for the child to end well, within `limit`.
    pub fn finish(&mut self, limit: Duration) -> Result<()> {
        match self.wait(limit)? {
            status if status.success() => Ok(()),
            status => Err(self.failure(&format!("failed ({status})"))),
        }
    }

    /// Waits for the child to end in any way, within `limit`.
    pub fn wait(&mut self, limit: Duration) -> Result<ExitStatus> {
        let start = Instant::now();
        loop {
            match self.ended()? {
                Some(status) => return Ok(status),
                None if start.elapsed() > limit => return Err(self.failure("did not end in time")),
                None => sleep(POLL),
            }
        }
    }

    pub fn failure(&self, what: &str) -> anyhow::Error {
        Error::failed(format!("a process {what}"))
            .help(format!("its output is in {}", self.log.display()))
            .into()
    }

    /// The most resident memory that the process alone has held, as of the last sample.
    pub fn peak_megabytes(&self) -> f64 {
        self.peak_kilobytes as f64 / 1024.0
    }

    /// The whole lines that the child has written since the last call.
    pub fn new_lines(&mut self) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        while self.reader.read_until(b'\n', &mut self.unfinished_line)? > 0 {
            if self.unfinished_line.ends_with(b"\n") {
                lines.push(
                    String::from_utf8_lossy(&self.unfinished_line)
                        .trim_end()
                        .to_owned(),
                );
                self.unfinished_line.clear();
            }
        }
        Ok(lines)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only for a child that is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Makes this process the parent of whatever its children leave behind, so that
/// [`end_orphans`] finds those as its children and never by name.
pub fn adopt_orphans() -> Result<()> {
    process::set_child_subreaper(Some(process::getpid())).context("cannot adopt orphans")
}

/// Gives the processes that ended children left behind time to go, kills those that stay, and
/// counts them. No [`Process`] may be alive.
pub fn end_orphans() -> Result<usize> {
    // Freeing a guest's memory takes a while on a busy machine.
    const GRACE: Duration = Duration::from_secs(5);
    let start = Instant::now();
    let mut killed = Vec::new();
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Err(rustix::io::Errno::CHILD) => return Ok(killed.len()),
            Err(error) => return Err(error.into()),
            Ok(Some(_)) => continue,
            Ok(None) if start.elapsed() < GRACE => {}
            Ok(None) => {
                for orphan in children(std::process::id())? {
                    process::kill_process(orphan, Signal::KILL)?;
                    if !killed.contains(&orphan) {
                        killed.push(orphan);
                    }
                }
            }
        }
        sleep(POLL);
    }
}

pub fn children(parent: u32) -> Result<Vec<Pid>> {
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        (status_field(&status, "PPid:")? == u64::from(parent)).then_some(pid)
    };
    Ok(fs::read_dir("/proc")?.flatten().filter_map(child).collect())
}

/// The resident memory of a process and its descendants, with shared pages counted once.
pub fn tree_megabytes(root: u32) -> Result<f64> {
    // One that has just ended holds nothing.
    let sums = fs::read_to_string(format!("/proc/{root}/smaps_rollup")).unwrap_or_default();
    let mut megabytes = status_field(&sums, "Pss:").unwrap_or(0) as f64 / 1024.0;
    for child in children(root)? {
        megabytes += tree_megabytes(child.as_raw_nonzero().get().cast_unsigned())?;
    }
    Ok(megabytes)
}

pub fn status_field(status: &str, name: &str) -> Option<u64> {
    let value = status.lines().find_map(|line| line.strip_prefix(name))?;
    value.split_whitespace().next()?.parse().ok()
}
