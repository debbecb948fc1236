//! A QEMU process that cannot outlive trapline.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};
use std::time::Duration;

use base::{Context, Result};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
use serde_json::{Value, json};

use super::loss;
use super::machine::{Machine, memory_file};
use super::options::Accelerator;
use super::qemu_program::cannot_start;

const MAX_COMPLAINT_BYTES: usize = 4096;
const MONITOR_TIMEOUT: Duration = Duration::from_secs(10);
/// QEMU closes the console a moment before it exits.
const EXIT_LOOKS: u32 = 400;
const EXIT_POLL: Duration = Duration::from_millis(5);

pub struct Qemu {
    child: Child,
    pub memory: File,
    monitor: BufReader<UnixStream>,
    /// The start of what QEMU itself has printed.
    complaints: Vec<u8>,
}

impl Qemu {
    /// The kernel kills QEMU when the calling *thread* ends, so that thread must outlive it.
    pub fn start(machine: &Machine, initramfs: &File, accelerator: Accelerator) -> Result<Self> {
        let memory = memory_file("guest")?;
        memory
            .set_len(machine.options.memory_megabytes << 20)
            .cannot("size the guest's memory")?;
        let (monitor, theirs) = UnixStream::pair().cannot("make QEMU's monitor")?;
        monitor
            .set_read_timeout(Some(MONITOR_TIMEOUT))
            .cannot("make QEMU's monitor")?;
        let (mut command, inherited) = machine.command(
            initramfs,
            accelerator,
            memory.as_raw_fd(),
            theirs.as_raw_fd(),
        );
        // In a group of its own, so that Ctrl-C reaches trapline alone.
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let parent = getpid();
        let prepare = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            if getppid() != Some(parent) {
                return Err(io::ErrorKind::Interrupted.into());
            }
            for fd in inherited {
                // SAFETY: the arguments, `memory` and `theirs` hold these open until `spawn` returns.
                fcntl_setfd(unsafe { BorrowedFd::borrow_raw(fd) }, FdFlags::empty())?;
            }
            Ok(())
        };
        // SAFETY: `prepare` makes only system calls, and neither allocates nor locks.
        let child = unsafe { command.pre_exec(prepare) }
            .spawn()
            .map_err(cannot_start)?;
        let qemu = Self {
            child,
            memory,
            monitor: BufReader::new(monitor),
            complaints: Vec::new(),
        };
        let pipes = [
            qemu.child.stdout.as_ref().map(AsFd::as_fd),
            qemu.child.stderr.as_ref().map(AsFd::as_fd),
        ];
        for pipe in pipes.into_iter().flatten() {
            fcntl_setfl(pipe, OFlags::NONBLOCK).cannot("read from QEMU")?;
        }
        Ok(qemu)
    }

    /// What the guest has printed, without waiting. `None` once QEMU has ended and all is read.
    pub fn read_console<'a>(&mut self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        match self.child.stdout.as_mut()?.read(buffer) {
            Ok(0) => None,
            Ok(length) => Some(&buffer[..length]),
            Err(_) => Some(&[]),
        }
    }

    /// Also frees a QEMU that a talkative device has blocked on this pipe.
    pub fn complaints(&mut self) -> String {
        let mut buffer = [0; MAX_COMPLAINT_BYTES];
        while let Some(Ok(length @ 1..)) = self.child.stderr.as_mut().map(|it| it.read(&mut buffer))
        {
            let room = MAX_COMPLAINT_BYTES - self.complaints.len();
            self.complaints.extend(&buffer[..length.min(room)]);
        }
        String::from_utf8_lossy(&self.complaints).trim().to_owned()
    }

    /// Why the console has closed, as one of the texts in [`loss`].
    pub fn ending(&mut self) -> &'static str {
        let status = (0..EXIT_LOOKS).find_map(|_| {
            std::thread::sleep(EXIT_POLL);
            self.child.try_wait().ok()?
        });
        match status {
            Some(status) if status.signal() == Some(libc::SIGKILL) => loss::KILLED,
            _ if self.complaints().contains("terminating on signal") => loss::KILLED,
            // With -no-reboot, a reset ends QEMU.
            Some(status) if status.success() => loss::RESET,
            _ => loss::QEMU_FAILED,
        }
    }

    /// Runs a command of QEMU's human monitor, such as `info network`.
    pub fn ask(&mut self, command: &str) -> io::Result<String> {
        let handshake = json!({"execute": "qmp_capabilities"});
        let question = json!({
            "execute": "human-monitor-command",
            "arguments": {"command-line": command},
            "id": "question",
        });
        // QEMU refuses a second handshake, and goes on to the question.
        writeln!(self.monitor.get_mut(), "{handshake}{question}")?;
        for line in self.monitor.by_ref().lines() {
            let reply: Value = serde_json::from_str(&line?)?;
            if reply["id"] == "question" {
                let answer = reply["return"].as_str().map(str::to_owned);
                return answer.ok_or_else(|| io::Error::other(reply["error"].to_string()));
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
