//! A process of the host's own, which the runtime turns into the recorded one.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use env_protocol::{BaseReplay, Channel, Head, Kind, Mode, Role, Verdict};
use rustix::io::FdFlags;

use super::filter;
use crate::recording::Event;
use crate::shared::Shared;
use crate::tracee::{self, Tracee};
use crate::{Result, describe, error};

const IDLE: Duration = Duration::from_millis(10);
/// A replay that has strayed may never make another call. It gets this long between two events, and
/// so many times what the recorded program took.
const PATIENCE: Duration = Duration::from_secs(20);
const SLOWDOWN: u32 = 20;

pub enum State {
    Running,
    Finished,
    /// The user has left the debugger.
    Abandoned,
    /// By SIGKILL, which it cannot send itself: something else on the host did it.
    Killed,
    /// What it did in place of the next event.
    Diverged(String),
    Broken(io::Error),
}

/// How [`State::Killed`] reads as a divergence.
pub const KILLED: &str = "was killed by SIGKILL";

pub struct Process {
    child: Child,
    entry: u64,
    gdb: Option<Vec<OsString>>,
    debugger: Option<gdb::Gdb>,
    /// How many events it had matched when last looked at, and how long it has been there.
    matched: u64,
    waited: Duration,
    has_stopped: bool,
}

impl Process {
    /// With `gdb`, it runs under gdb, which gets these arguments.
    pub fn start(
        start: &Event,
        shared: &Shared,
        gdb: Option<&[OsString]>,
        base_replay: Option<BaseReplay>,
    ) -> Result<Self> {
        let spawn = |program: &OsStr| {
            let mut command = Command::new(program);
            command
                .arg0("trapline-replay")
                .env_clear()
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            if let Some(script) = base_replay.map(|it| it.script as i32) {
                // SAFETY: the caller keeps the script open, and the closure makes one call, which
                // neither allocates nor takes locks.
                unsafe {
                    command.pre_exec(move || {
                        let script = BorrowedFd::borrow_raw(script);
                        Ok(rustix::io::fcntl_setfd(script, FdFlags::empty())?)
                    })
                };
            }
            tracee::spawn(&mut command, shared.descriptor(), shared.descriptor(), true)
        };
        // None of the executed file runs, but gdb takes its symbols.
        let program = gdb
            .and(start.piece(Role::File))
            .and_then(|path| spawn(OsStr::from_bytes(path)).ok());
        let child = program
            .map_or_else(|| spawn("/proc/self/exe".as_ref()), Ok)
            .map_err(error::system("start the replay"))?;
        let process = Self {
            child,
            entry: start.head.args[2],
            gdb: gdb.map(<[_]>::to_vec),
            debugger: None,
            matched: 0,
            waited: Duration::ZERO,
            has_stopped: false,
        };
        process
            .inject(&start.head, shared, base_replay)
            .map_err(error::system("set up the replay"))?;
        Ok(process)
    }

    fn inject(
        &self,
        start: &Head,
        shared: &Shared,
        base_replay: Option<BaseReplay>,
    ) -> io::Result<()> {
        let tracee = Tracee::spawned(self.child.id() as i32)?;
        shared.channel(0).pid.store(self.child.id(), SeqCst);
        let mode = match self.gdb {
            Some(_) => Mode::Debug,
            None => Mode::Replay,
        };
        let mut launch = tracee.launch(mode, shared.descriptor() as u32, 0);
        [launch.entry, launch.stack] = [start.args[0], start.args[1]];
        launch.base_replay = base_replay.unwrap_or_default();
        let mappings = tracee.mappings()?;
        // gdb looks for the vDSO, which lies where it did if the same file was executed.
        let unwanted = mappings
            .iter()
            .filter(|it| self.gdb.is_none() || !it.is_the_kernels());
        for (place, mapping) in launch.unmap.iter_mut().zip(unwanted) {
            *place = [mapping.start, mapping.length];
        }
        filter::put(&mut launch, tracee.pid)?;
        tracee.inject(&launch)?;
        tracee.release()
    }

    /// Sees how it is doing. `expected` is how many nanoseconds its next step should take, if it
    /// has one to make.
    pub fn state(&mut self, shared: &Shared, expected: Option<u64>) -> Result<State> {
        let channel = shared.channel(0);
        let status = (self.child.try_wait()).map_err(error::system("wait for the replay"))?;
        let debugger_left = (self.debugger.as_mut()).is_some_and(gdb::Gdb::has_ended);
        if let Some(verdict) = Verdict::from_number(channel.verdict.load(SeqCst)) {
            self.has_stopped = true;
            return Ok(judge(verdict, channel));
        }
        if debugger_left || (status.is_some() && self.debugger.is_some()) {
            return Ok(State::Abandoned);
        }
        if let Some(status) = status {
            return Ok(State::Diverged(match status.signal() {
                Some(libc::SIGKILL) => return Ok(State::Killed),
                Some(signal) => format!("was killed by {}", describe::signal(signal as u64)),
                None => "ended".to_owned(),
            }));
        }
        let matched = channel.matched.load(SeqCst);
        if std::mem::replace(&mut self.matched, matched) != matched {
            self.note_progress();
        }
        if let Some(args) = &self.gdb {
            if self.debugger.is_none() && channel.waiting.load(SeqCst) != 0 {
                self.debugger = Some(super::gdb::attach(self.child.id(), self.entry, args)?);
            }
        } else if let Some(expected) = expected.map(Duration::from_nanos)
            && self.waited > PATIENCE + expected * SLOWDOWN
        {
            let seconds = self.waited.as_secs();
            return Ok(State::Diverged(format!(
                "ran for {seconds} s without a call"
            )));
        }
        Ok(State::Running)
    }

    pub fn note_progress(&mut self) {
        self.waited = Duration::ZERO;
    }

    /// Waits a moment, unless the bell has rung since it showed `bell`.
    pub fn wait(&mut self, shared: &Shared, bell: u32) {
        let before = Instant::now();
        shared.wait(bell, IDLE);
        // Time for which the host itself was stopped does not count.
        self.waited += before.elapsed().min(IDLE);
    }
}

fn judge(verdict: Verdict, channel: &Channel) -> State {
    let [first, args @ ..] = std::array::from_fn::<_, 7, _>(|at| channel.words[at].load(SeqCst));
    State::Diverged(match verdict {
        Verdict::Finished => return State::Finished,
        Verdict::Broken => return State::Broken(describe::breakage(channel)),
        Verdict::OtherCall => format!(
            "called {}",
            describe::call(&Event::new(Head {
                number: first as u32,
                args,
                ..Head::new(Kind::Call)
            }))
        ),
        Verdict::OtherSignal => format!("raised {} at {:#x}", describe::signal(first), args[0]),
        Verdict::OtherInstruction => {
            let name = describe::instruction(first as u32);
            format!("ran {name} at {:#x}", args[0])
        }
        Verdict::OtherData => {
            format!("made the same call, with data that differs from byte {first} on")
        }
        Verdict::Memory => format!(
            "could not repeat its effect on memory: {}",
            io::Error::from_raw_os_error(first as i32)
        ),
    })
}

impl Drop for Process {
    fn drop(&mut self) {
        // The user may still be looking at the program's last moment.
        if !self.has_stopped {
            let _ = self.child.kill();
        }
        if let Some(debugger) = &mut self.debugger {
            let _ = debugger.child.wait();
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
