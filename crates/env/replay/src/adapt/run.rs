//! Running one image of a new build in the recorded world.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use env_protocol::control_block::{Order, Reset, UNLIMITED};
use env_protocol::{BaseReplay, Channel, Kind, Lack, Mode, Request};

use super::installed::Installation;
use super::shortfall::Needs;
use crate::execute::{Ending, Image, control_block};
use crate::proc::{self, Mapping};
use crate::record::image;
use crate::record::libraries::Libraries;
use crate::recording::{Event, Invocation, Parser, Piece};
use crate::replay::process::{Process, State};
use crate::shared::{self, BaseMemory, Shared};
use crate::tracee::{self, Tracee};
use crate::{Error, Result, error};

/// The longest path, or address, that a request can name.
const MAX_NAME: u64 = libc::PATH_MAX as u64;

/// The events with which a program starts, up to [`Kind::Enter`]. The kernel loads it, and it is
/// killed before its first instruction. `old` are those of the recorded start.
pub fn load(
    invocation: &Invocation,
    old: &[Event],
    libraries: &mut Libraries,
) -> io::Result<Vec<Event>> {
    let (shared, mut command) = (Shared::new(1)?, Command::new(&invocation.program));
    if let Some((name, arguments)) = invocation.arguments.split_first() {
        command.arg0(name).args(arguments);
    }
    command.env_clear().envs(invocation.variables());
    (command.stdin(Stdio::null()).stdout(Stdio::null())).stderr(Stdio::null());
    let mut child = tracee::spawn(&mut command, shared.descriptor(), shared.descriptor(), true)?;
    let mut capture = || {
        let tracee = Tracee::spawned(child.id() as i32)?;
        if !tracee.is_64_bit() {
            return Err(io::Error::other("it is a 32-bit program"));
        }
        let launch = tracee.launch(Mode::Replay, 0, 0);
        let mut events = image::capture(&tracee, &launch, libraries)?;
        let enter = old.iter().find(|event| event.head.is(Kind::Enter));
        let mut enter = enter.cloned().ok_or(io::ErrorKind::InvalidData)?;
        enter.head.args[0] = proc::first_break(tracee.pid)?;
        (events.iter_mut()).for_each(|event| event.head.time = enter.head.time);
        events.push(enter);
        Ok(events)
    };
    let captured = capture();
    child.kill().and_then(|()| child.wait())?;
    captured
}

pub struct Run<'a> {
    /// The new build's events so far, and then the recorded ones that stand for the world.
    pub script: &'a Image,
    pub history: &'a [Event],
    pub invocation: &'a Invocation,
    /// The working folder, from which a path counts if the runtime does not know that.
    pub folder: &'a Path,
    pub timeout: Duration,
    pub needs: &'a mut Needs,
    pub stop: &'a AtomicBool,
}

impl Run<'_> {
    fn start(&self, memory: &BaseMemory) -> Result<Process> {
        let setup = BaseReplay {
            reset: Reset::Never as u64,
            // It gets as much memory as it would in a recording.
            recorded_memory: u64::MAX,
            adapts: 1,
            ..self.script.setup(memory)
        };
        Process::start(&self.script.start, &memory.shared, None, Some(setup))
    }

    /// Passes each event to `keep`, until that says to stop.
    pub fn finish(
        mut self,
        libraries: &mut Libraries,
        keep: &mut dyn FnMut(Event) -> Result<bool>,
    ) -> Result<Ending> {
        let memory = BaseMemory::new().map_err(error::system("share memory with the program"))?;
        let (shared, channel) = (&memory.shared, memory.shared.channel(0));
        let mut process = self.start(&memory)?;
        let pid = channel.pid.load(SeqCst) as i32;
        let mut installation = Installation::new(pid, self.invocation, libraries)
            .map_err(error::system("read the program's memory"))?;
        self.history.iter().for_each(|it| installation.follow(it));
        // Only now, since a child may end without ever waiting for the host.
        let order = Order {
            number: 1,
            // A start is no event of a script.
            target: self.history.len() as u32 - 1,
            count: 1,
            depth: UNLIMITED,
            timeout: self.timeout.as_nanos().try_into().unwrap_or(u64::MAX),
            ..Order::default()
        };
        control_block::place(&memory.control_block, &order);
        let (mut parser, mut buffer, mut pending) = (Parser::default(), vec![0; 256 << 10], vec![]);
        loop {
            let (bell, state) = (shared.bell(), process.state(shared, None)?);
            // A request concerns what follows all the events that were written before it.
            let request = Request::from_number(channel.request.load(SeqCst));
            while let count @ 1.. = shared::take(&channel.ring, &mut buffer) {
                let mut bytes = &buffer[..count];
                while !bytes.is_empty() {
                    let mut event = match parser.take(&mut bytes) {
                        Ok(Some(event)) => event,
                        Ok(None) => continue,
                        Err(reason) => return Ok(Ending::OwnFault(reason.into())),
                    };
                    event.pieces.append(&mut pending);
                    installation.follow(&event);
                    self.needs.follow(&event);
                    if !keep(event)? {
                        return Ok(Ending::Calls);
                    }
                }
            }
            match state {
                State::Running if self.stop.load(Relaxed) => return Err(Error::interrupted()),
                State::Running => {}
                State::Finished => return Ok(Ending::of(&memory.control_block.reports[0].get())),
                State::Broken(how) => return Err(error::system("run the present build")(how)),
                State::Diverged(how) => return Ok(Ending::OwnFault(format!("it {how}"))),
                State::Killed | State::Abandoned => {
                    return Err(Error::failed("the present build was killed by SIGKILL"));
                }
            }
            match request {
                Some(request) => {
                    let served = self.serve(request, channel, &mut installation, &mut pending);
                    shared::answer(channel, served.is_some());
                }
                None => process.wait(shared, bell),
            }
        }
    }

    /// `pending` gets the pieces that belong to the next event.
    fn serve(
        &mut self,
        request: Request,
        channel: &Channel,
        installation: &mut Installation,
        pending: &mut Vec<Piece>,
    ) -> Option<()> {
        let words = channel.words.each_ref().map(|word| word.load(SeqCst));
        let [first, address, length, fourth, protection, flags, _] = words;
        let reply = |words: &[u64]| {
            let places = channel.words.iter().zip(words);
            places.for_each(|(place, word)| place.store(*word, SeqCst));
        };
        let named = || {
            let mut name = vec![0; length.min(MAX_NAME) as usize];
            installation.memory.read_exact_at(&mut name, address).ok()?;
            let path = self.folder.join(OsStr::from_bytes(&name));
            Some((name, path))
        };
        match request {
            Request::Stdio => installation.chooses_buffers(first).then_some(())?,
            Request::Lack => {
                let (name, path) = named()?;
                self.needs
                    .note(Lack::from_number(first as u32)?, &name, &path);
            }
            Request::Find => {
                let (_, path) = named()?;
                let file = installation.find(first as i64, &path, fourth)?;
                if matches!(first as i64, libc::SYS_open | libc::SYS_openat) {
                    pending.extend(installation.name(file));
                }
                reply(&[file]);
            }
            Request::Status => reply(&installation.status(first).unwrap_or_default()),
            Request::Read => reply(&[installation
                .read(first, address, length, fourth)
                .unwrap_or(0)]),
            Request::Library => {
                let mapping = Mapping {
                    start: address,
                    length,
                    protection,
                    offset: fourth,
                    name: PathBuf::new(),
                };
                *pending = installation.map(first, &mapping, flags as i32)?;
            }
            _ => return None,
        }
        Some(())
    }
}
