//! One image's replay: a process of the host's own, which the runtime turns into the recorded one.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use tape::{Head, Kind, Mode, PieceHead, Plain, Role, Verdict};

use super::files::Files;
use super::gdb::Debugger;
use super::history::Step;
use super::{Divergence, Outcome, filter};
use crate::recording::{Event, Library, Piece};
use crate::shared::{self, Shared};
use crate::tracee::{self, Tracee};
use crate::{Error, Result, describe};

const IDLE: Duration = Duration::from_millis(10);
/// A replay that has strayed may never make another call. It gets this long between two events, and
/// so many times what the recorded program took.
const PATIENCE: Duration = Duration::from_secs(20);
const SLOWDOWN: u32 = 20;
const LIBRARY_CHUNK: u64 = 256 << 10;
const DESCRIPTOR: u32 = 3;

/// Why feeding has stopped.
pub enum Halt {
    Over(Outcome),
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub struct Session<'a> {
    shared: Shared,
    child: Child,
    /// Fed, and not yet matched.
    ahead: VecDeque<Step>,
    matched: u64,
    /// The time stamp of the last event that was matched, and how long the next has been awaited.
    reached: u64,
    waited: Duration,
    entry: u64,
    gdb: Option<&'a [OsString]>,
    debugger: Option<Debugger>,
    observe: &'a mut dyn FnMut(&Step) -> Result<()>,
    cancelled: &'a dyn Fn() -> bool,
}

impl<'a> Session<'a> {
    pub fn start(
        start: &Event,
        gdb: Option<&'a [OsString]>,
        observe: &'a mut dyn FnMut(&Step) -> Result<()>,
        cancelled: &'a dyn Fn() -> bool,
    ) -> Result<Self> {
        let shared = Shared::new(1).map_err(Error::system("share memory with the replay"))?;
        let spawn = |program: &OsStr| {
            let mut command = Command::new(program);
            command
                .arg0("trapline-replay")
                .env_clear()
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            tracee::spawn(&mut command, shared.descriptor(), DESCRIPTOR as i32, true)
        };
        // None of the executed file runs, but gdb takes its symbols.
        let program = gdb
            .and(start.piece(Role::File))
            .and_then(|path| spawn(OsStr::from_bytes(path)).ok());
        let child = program
            .map_or_else(|| spawn("/proc/self/exe".as_ref()), Ok)
            .map_err(Error::system("start the replay"))?;
        let session = Self {
            shared,
            child,
            ahead: VecDeque::new(),
            matched: 0,
            reached: start.head.time,
            waited: Duration::ZERO,
            entry: start.head.args[2],
            gdb,
            debugger: None,
            observe,
            cancelled,
        };
        session
            .inject(&start.head)
            .map_err(Error::system("set up the replay"))?;
        Ok(session)
    }

    fn inject(&self, start: &Head) -> io::Result<()> {
        let tracee = Tracee::spawned(self.child.id() as i32)?;
        self.shared.channel(0).pid.store(self.child.id(), SeqCst);
        let mut launch = tracee.launch(
            if self.gdb.is_some() {
                Mode::Debug
            } else {
                Mode::Replay
            },
            DESCRIPTOR,
            0,
        );
        [launch.entry, launch.stack] = [start.args[0], start.args[1]];
        let mappings = tracee.mappings()?;
        // gdb looks for the vDSO, which lies where it did if the same file was executed.
        for (place, mapping) in launch.unmap.iter_mut().zip(
            mappings
                .iter()
                .filter(|mapping| self.gdb.is_none() || !mapping.is_the_kernels()),
        ) {
            *place = [mapping.start, mapping.length];
        }
        filter::put(&mut launch, tracee.pid)?;
        tracee.inject(&launch)?;
        tracee.release()
    }

    pub fn feed(&mut self, mut step: Step, files: &mut Files) -> std::result::Result<(), Halt> {
        // While it is fed, a report can name the event by its head.
        let pieces = std::mem::take(&mut step.event.pieces);
        let head = step.event.head;
        self.ahead.push_back(step);
        self.put(head.bytes())?;
        for piece in &pieces {
            match piece.role {
                Role::Library => self.put_library(piece, files)?,
                role => self.put_piece(role, piece.address, &piece.bytes)?,
            }
        }
        if let Some(step) = self.ahead.back_mut() {
            step.event.pieces = pieces;
        }
        self.put(PieceHead::default().bytes())
    }

    fn put_library(&mut self, piece: &Piece, files: &mut Files) -> std::result::Result<(), Halt> {
        let library = Library::from_bytes(&piece.bytes)
            .ok_or_else(|| Error::damaged("the recording", "a library has no name"))?;
        let file = files.verified(&library)?;
        let mut chunk = vec![0; library.length.min(LIBRARY_CHUNK) as usize];
        for done in (0..library.length).step_by(LIBRARY_CHUNK as usize) {
            chunk.truncate((library.length - done) as usize);
            file.read_exact_at(&mut chunk, library.offset.wrapping_add(done))
                .map_err(Error::file(&library.path))?;
            self.put_piece(Role::Content, piece.address.wrapping_add(done), &chunk)?;
        }
        Ok(())
    }

    fn put_piece(
        &mut self,
        role: Role,
        address: u64,
        bytes: &[u8],
    ) -> std::result::Result<(), Halt> {
        self.put(
            PieceHead {
                role: role as u32,
                length: bytes.len() as u32,
                address,
            }
            .bytes(),
        )?;
        self.put(bytes)
    }

    fn put(&mut self, mut bytes: &[u8]) -> std::result::Result<(), Halt> {
        while !bytes.is_empty() {
            let bell = self.shared.bell();
            match shared::put(&self.shared.channel(0).ring, bytes) {
                0 => self.attend(bell)?,
                count => bytes = &bytes[count..],
            }
        }
        Ok(())
    }

    /// Waits for the end, once all has been fed.
    pub fn finish(&mut self) -> Halt {
        loop {
            if let Err(halt) = self.attend(self.shared.bell()) {
                return halt;
            }
        }
    }

    /// Passes on the events that the runtime has matched.
    pub fn catch_up(&mut self) -> Result<()> {
        while self.matched < self.shared.channel(0).matched.load(SeqCst)
            && let Some(step) = self.ahead.pop_front()
        {
            (self.matched, self.reached, self.waited) =
                (self.matched + 1, step.event.head.time, Duration::ZERO);
            (self.observe)(&step)?;
        }
        Ok(())
    }

    /// Sees how the replay is doing, and waits a moment.
    fn attend(&mut self, bell: u32) -> std::result::Result<(), Halt> {
        let status = self
            .child
            .try_wait()
            .map_err(Error::system("wait for the replay"))?;
        let debugger_left = self
            .debugger
            .as_mut()
            .is_some_and(|debugger| !matches!(debugger.child.try_wait(), Ok(None)));
        let verdict = Verdict::from_number(self.shared.channel(0).verdict.load(SeqCst));
        self.catch_up()?;
        if let Some(verdict) = verdict {
            return Err(self.judge(verdict));
        }
        if debugger_left || (status.is_some() && self.debugger.is_some()) || (self.cancelled)() {
            return Err(Halt::Over(Outcome::Abandoned));
        }
        if let Some(status) = status {
            let how = status.signal().map_or("ended".to_owned(), |signal| {
                format!("was killed by {}", describe::signal(signal as u64))
            });
            return Err(self.diverged(how));
        }
        if let Some(args) = self.gdb {
            if self.debugger.is_none() && self.shared.channel(0).waiting.load(SeqCst) != 0 {
                self.debugger = Some(Debugger::attach(self.child.id(), self.entry, args)?);
            }
        } else if let Some(next) = self.ahead.front() {
            let recorded = Duration::from_nanos(next.event.head.time.saturating_sub(self.reached));
            if self.waited > PATIENCE + recorded * SLOWDOWN {
                return Err(self.diverged(format!(
                    "ran for {} s without a call",
                    self.waited.as_secs()
                )));
            }
        }
        let before = Instant::now();
        self.shared.wait(bell, IDLE);
        // Time for which the host itself was stopped does not count.
        self.waited += before.elapsed().min(IDLE);
        Ok(())
    }

    fn judge(&self, verdict: Verdict) -> Halt {
        let channel = self.shared.channel(0);
        let [first, args @ ..] =
            std::array::from_fn::<_, 7, _>(|at| channel.words[at].load(SeqCst));
        self.diverged(match verdict {
            Verdict::Finished => return Halt::Over(Outcome::Faithful),
            Verdict::Broken => {
                return Error::system("replay")(io::Error::other(describe::breakage(channel)))
                    .into();
            }
            Verdict::OtherCall => format!(
                "called {}",
                describe::call(&Event::new(Head {
                    number: first as u32,
                    args,
                    ..Head::new(Kind::Call)
                }))
            ),
            Verdict::OtherSignal => format!("raised {} at {:#x}", describe::signal(first), args[0]),
            Verdict::OtherInstruction => format!(
                "ran {} at {:#x}",
                describe::instruction(first as u32),
                args[0]
            ),
            Verdict::OtherData => {
                format!("made the same call, with data that differs from byte {first} on")
            }
            Verdict::Memory => format!(
                "could not repeat its effect on memory: {}",
                io::Error::from_raw_os_error(first as i32)
            ),
        })
    }

    fn diverged(&self, replayed: String) -> Halt {
        let Some(step) = self.ahead.front() else {
            return Error::system("replay")(io::Error::other(format!(
                "between two events it {replayed}"
            )))
            .into();
        };
        let recorded = describe::event(&step.event);
        Halt::Over(Outcome::Diverged(Divergence {
            process: step.process,
            call: step.calls + 1,
            recorded,
            replayed,
        }))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        // The user may still be looking at the program's last moment.
        let finished = self.shared.channel(0).verdict.load(SeqCst) != 0;
        if !finished {
            let _ = self.child.kill();
        }
        if let Some(debugger) = &mut self.debugger {
            let _ = debugger.child.wait();
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
