//! A QEMU process that cannot outlive trapline.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use base::{Context, Result};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
use serde_json::json;

use super::loss;
use super::machine::{Machine, memory_file};
use super::monitor::{Monitor, TIMEOUT};
use super::options::Accelerator;
use super::qemu_program::cannot_start;

const MAX_COMPLAINT_BYTES: usize = 4096;
/// QEMU closes the console a moment before it exits.
const EXIT_LOOKS: u32 = 400;
const EXIT_POLL: Duration = Duration::from_millis(5);
const LOAD_POLL: Duration = Duration::from_micros(500);

pub struct Qemu {
    child: Child,
    pub memory: File,
    monitor: Monitor,
    paused_since: Option<Instant>,
    /// Whether this process has run any of the guest's code.
    has_run: bool,
    /// The start of what QEMU itself has printed.
    complaints: Vec<u8>,
}

impl Qemu {
    pub fn start(machine: &Machine, initramfs: &File, accelerator: Accelerator) -> Result<Self> {
        Self::spawn(machine, initramfs, accelerator, new_memory(machine)?, false)
    }

    /// One that boots nothing, and waits for [`Self::load_devices`].
    pub fn start_empty(machine: &Machine) -> Result<Self> {
        Self::start_on(machine, new_memory(machine)?)
    }

    /// Ends the process, and starts one on the same memory that waits for [`Self::load_devices`].
    pub fn replace(&mut self, machine: &Machine) -> Result<()> {
        let _ = self.child.kill();
        let memory = self.memory.try_clone().cannot("share the guest's memory")?;
        *self = Self::start_on(machine, memory)?;
        Ok(())
    }

    fn start_on(machine: &Machine, memory: File) -> Result<Self> {
        Self::spawn(
            machine,
            &machine.initramfs,
            machine.accelerator(),
            memory,
            true,
        )
    }

    fn spawn(
        machine: &Machine,
        initramfs: &File,
        accelerator: Accelerator,
        memory: File,
        awaits_devices: bool,
    ) -> Result<Self> {
        let (monitor, theirs) = Monitor::new().cannot("make QEMU's monitor")?;
        let (mut command, inherited) = machine.command(
            initramfs,
            accelerator,
            memory.as_raw_fd(),
            theirs.as_raw_fd(),
        );
        if awaits_devices {
            command.args(["-S", "-incoming", "defer"]);
        }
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
        unsafe { command.pre_exec(prepare) };
        let child = spawn_from_lasting_thread(command).map_err(cannot_start)?;
        let qemu = Self {
            child,
            memory,
            monitor,
            paused_since: awaits_devices.then(Instant::now),
            has_run: !awaits_devices,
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
        let arguments = json!({"command-line": command});
        let answer = self.monitor.execute("human-monitor-command", arguments)?;
        Ok(answer.as_str().unwrap_or_default().to_owned())
    }

    /// Starts QEMU's debug stub on a socket that has no name, which stops the guest.
    pub fn open_stub(&mut self) -> io::Result<UnixStream> {
        let stream = self.monitor.connect("stub")?;
        let socket = json!({"addr": {"type": "fd", "data": {"str": "stub"}}, "server": false});
        let device = json!({"id": "stub", "backend": {"type": "socket", "data": socket}});
        self.monitor.execute("chardev-add", device)?;
        self.ask("gdbserver chardev:stub").map(|_| stream)
    }

    /// That of all its threads, or zero if it cannot be told.
    pub fn processor_time(&self) -> Duration {
        let (mut clock, mut time) = (0, libc::timespec::default());
        // SAFETY: each call writes only through its last argument, which has the right type.
        unsafe {
            if libc::clock_getcpuclockid(self.child.id() as i32, &mut clock) == 0 {
                libc::clock_gettime(clock, &mut time);
            }
        }
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    /// `None` while it runs.
    pub fn paused_for(&self) -> Option<Duration> {
        self.paused_since.map(|since| since.elapsed())
    }

    pub fn has_run(&self) -> bool {
        self.has_run
    }

    pub fn pause(&mut self) -> io::Result<()> {
        if self.paused_since.is_none() {
            self.monitor.execute("stop", json!({}))?;
            self.paused_since = Some(Instant::now());
        }
        Ok(())
    }

    /// It counts as running even if this fails, so that its silence is noticed.
    pub fn resume(&mut self) -> io::Result<()> {
        if self.paused_since.take().is_some() {
            self.has_run = true;
            self.monitor.execute("cont", json!({}))?;
        }
        Ok(())
    }

    /// All the state of a paused guest but its memory.
    pub fn save_devices(&mut self) -> Result<Vec<u8>> {
        let mut save = || {
            let mut state = Vec::new();
            self.migrate("migrate")?.read_to_end(&mut state)?;
            let outcome = self.monitor.execute("query-migrate", json!({}))?;
            match outcome["status"].as_str() {
                Some("completed") => Ok(state),
                _ => Err(io::Error::other(outcome.to_string())),
            }
        };
        save().cannot("save the guest's devices")
    }

    /// The memory must be as it was when `state` was saved, since
    /// devices read their queues from it.
    pub fn load_devices(&mut self, state: &[u8]) -> Result<()> {
        let mut load = || {
            self.migrate("migrate-incoming")?.write_all(state)?;
            for _ in 0..TIMEOUT.as_micros() / LOAD_POLL.as_micros() {
                if self.monitor.execute("query-status", json!({}))?["status"] != "inmigrate" {
                    return Ok(());
                }
                std::thread::sleep(LOAD_POLL);
            }
            Err(io::Error::from(io::ErrorKind::TimedOut))
        };
        load()
            .map_err(|error| io::Error::other(format!("{error} {}", self.complaints())))
            .cannot("load the guest's devices")
    }

    /// Starts a migration that leaves out the shared memory. Returns our end of its stream.
    fn migrate(&mut self, command: &str) -> io::Result<UnixStream> {
        let capabilities = json!([{"capability": "x-ignore-shared", "state": true}]);
        let capabilities = json!({"capabilities": capabilities});
        self.monitor
            .execute("migrate-set-capabilities", capabilities)?;
        let stream = self.monitor.connect("state")?;
        self.monitor.execute(command, json!({"uri": "fd:state"}))?;
        Ok(stream)
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn new_memory(machine: &Machine) -> Result<File> {
    let memory = memory_file("guest")?;
    (memory.set_len(machine.options.memory_megabytes << 20)).cannot("size the guest's memory")?;
    Ok(memory)
}

/// The signal for a parent's death is sent when the *thread* that made the child ends, and guests
/// move between threads.
fn spawn_from_lasting_thread(command: Command) -> io::Result<Child> {
    type Order = (Command, Sender<io::Result<Child>>);
    static ORDERS: LazyLock<Sender<Order>> = LazyLock::new(|| {
        let (sender, orders) = channel::<Order>();
        std::thread::spawn(move || {
            for (mut command, reply) in orders {
                let _ = reply.send(command.spawn());
            }
        });
        sender
    });
    let (reply, child) = channel();
    let _ = ORDERS.send((command, reply));
    child.recv().map_err(io::Error::other)?
}
