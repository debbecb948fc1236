//! Serving every process that a command starts.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use env_protocol::{Mode, Request, SLOTS};
use rustix::process::{Resource, Signal};

use super::libraries::Libraries;
use super::process::Live;
use super::warnings::Warnings;
use super::{console, image, leak_check};
use crate::proc::{self, Mapping};
use crate::recording::{Build, Ending, Folder, Growth, Index, Process, ProcessWriter};
use crate::shared::{self, Shared};
use crate::sources::Surroundings;
use crate::tracee::{self, Tracee};
use crate::{Result, command, error};

/// How long to sleep between steps, and how long if a change is due that rings no bell.
const IDLE_WAIT: Duration = Duration::from_millis(10);
const BUSY_WAIT: Duration = Duration::from_micros(100);
/// A fork whose parent has gone and whose child has not shown itself by then never happened.
const FORK_WAIT: Duration = Duration::from_secs(2);
/// The shared memory's descriptor is the highest that `select` allows, out of the program's way.
const DESCRIPTORS: u64 = 1024;

pub struct Tree<'a> {
    folder: &'a Folder,
    shared: Shared,
    /// By slot.
    live: BTreeMap<usize, Live>,
    /// Slots that are claimed and have no process yet, and since when.
    expected: BTreeMap<usize, Instant>,
    /// By number.
    ended: BTreeMap<u32, Process>,
    surroundings: Surroundings,
    build: Build,
    libraries: Libraries,
    warnings: Warnings,
    buffer: Vec<u8>,
    /// How the first process ended, once it has.
    pub ending: Option<Ending>,
}

impl<'a> Tree<'a> {
    pub fn start(folder: &'a Folder, command: &mut Command) -> Result<Self> {
        let shared = Shared::new(SLOTS).map_err(error::system("share memory with the program"))?;
        // Under Yama a process can be traced only by an ancestor, which a daemon would otherwise
        // lose.
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        let limit = rustix::process::getrlimit(Resource::Nofile).current;
        let place = limit.unwrap_or(u64::MAX).clamp(1, DESCRIPTORS) as u32 - 1;
        let stream = folder.stream(1)?;
        let child = tracee::spawn(command, shared.descriptor(), place as i32, false);
        let refusal = |error, help| command::refusal(command.get_program(), error, help);
        let child = child.map_err(|error| match error.raw_os_error() {
            Some(libc::EPERM) => error::system("trace the program")(error),
            _ => refusal(error, "check that it runs without trapline"),
        })?;
        // Only now, so that the program has the user's own limit.
        shared::raise_descriptor_limit();
        shared.hub().processes.store(1, SeqCst);
        shared.hub().slots[0].store(1, SeqCst);
        let channel = shared.channel(0);
        channel.number.store(1, SeqCst);
        channel.descriptor.store(place, SeqCst);
        console::find_streams(&shared.hub().streams, &channel.consoles);
        let surroundings = Surroundings::of_children();
        let out = ProcessWriter::new(1, child.id(), None, surroundings.folder.as_ref(), stream);
        let first = Live::new(out).map_err(error::system("watch the program"))?;
        let mut tree = Self {
            folder,
            shared,
            live: BTreeMap::from([(0, first)]),
            expected: BTreeMap::new(),
            ended: BTreeMap::new(),
            surroundings,
            build: Build::default(),
            libraries: Libraries::default(),
            warnings: Warnings::default(),
            buffer: vec![0; 256 << 10],
            ending: None,
        };
        let tracee =
            Tracee::spawned(child.id() as i32).map_err(error::system("trace the program"))?;
        let entered = tree.enter(0, tracee)?;
        entered.map_err(|error| refusal(error, "only ordinary x86-64 programs can be recorded"))?;
        Ok(tree)
    }

    pub fn running(&self) -> usize {
        self.live.len()
    }

    pub fn signal(&self, signal: Signal) {
        self.live.values().for_each(|live| live.signal(signal));
    }

    /// Lets a reader see the first process's events so far.
    pub fn publish(&mut self, growth: &Growth) -> Result<()> {
        match self
            .live
            .get_mut(&0)
            .filter(|live| live.out.summary.number == 1)
        {
            Some(first) => growth.reach(first.out.stream.publish()?),
            None => growth.end(),
        }
        Ok(())
    }

    /// Does what there is to do, and then waits a moment. False once every process has gone.
    pub fn step(&mut self) -> Result<bool> {
        let bell = self.shared.bell();
        // Whatever a process did before it went, its forks included, is seen by what follows.
        let gone = self.live.iter().filter(|(_, live)| live.has_gone());
        let gone = Vec::from_iter(gone.map(|(slot, _)| *slot));
        self.discover()?;
        self.reap()?;
        for slot in self.live.keys().copied().collect::<Vec<_>>() {
            self.serve(slot)?;
        }
        for slot in gone {
            self.finish(slot)?;
        }
        if self.live.is_empty() && self.expected.is_empty() {
            return Ok(false);
        }
        let is_busy = self.live.values().any(Live::is_changing);
        self.shared
            .wait(bell, if is_busy { BUSY_WAIT } else { IDLE_WAIT });
        Ok(true)
    }

    pub fn index(&mut self) -> Index {
        if self.shared.hub().refused_32_bit.load(SeqCst) != 0 {
            let warning =
                "a 32-bit call cannot be recorded, so the program was told that it failed";
            self.warnings.add(warning.to_owned());
        }
        let processes = std::mem::take(&mut self.ended).into_values().collect();
        Index {
            processes,
            warnings: std::mem::take(&mut self.warnings.0),
            surroundings: std::mem::take(&mut self.surroundings),
            build: Some(std::mem::take(&mut self.build)),
            adaptation: None,
        }
    }

    fn discover(&mut self) -> Result<()> {
        let numbers = self.shared.hub().slots.iter().map(|it| it.load(SeqCst));
        let numbers = numbers.zip(0..self.shared.slots());
        let mut new: Vec<_> = numbers
            .filter(|(number, slot)| *number != 0 && !self.live.contains_key(slot))
            .collect();
        new.sort_unstable();
        for (number, slot) in new {
            let channel = self.shared.channel(slot);
            let (pid, parent) = (channel.pid.load(SeqCst), channel.parent.load(SeqCst));
            let mut summaries = self.live.values().map(|live| &live.out.summary);
            let running = summaries.find(|process| process.number == parent);
            let since = *self.expected.entry(slot).or_insert_with(Instant::now);
            match running.or(self.ended.get(&parent)) {
                Some(parent) if pid != 0 && pid != u32::MAX && parent.number < number => {
                    let stream = self.folder.stream(number)?;
                    let out = ProcessWriter::new(number, pid, Some(parent), "".as_ref(), stream);
                    let live = Live::new(out);
                    self.live
                        .insert(slot, live.map_err(error::system("watch a process"))?);
                }
                _ if pid == u32::MAX || (running.is_none() && since.elapsed() > FORK_WAIT) => {
                    self.free(slot)?
                }
                _ => continue,
            }
            self.expected.remove(&slot);
        }
        Ok(())
    }

    fn free(&self, slot: usize) -> Result<()> {
        self.shared
            .free(slot)
            .map_err(error::system("free shared memory"))
    }

    fn finish(&mut self, slot: usize) -> Result<()> {
        if let Entry::Occupied(live) = self.live.entry(slot) {
            let (process, build, ending) = live
                .remove()
                .finish(self.shared.channel(slot), &mut self.warnings)?;
            self.build.add(build);
            if process.number == 1 {
                self.ending = Some(ending);
            }
            self.ended.insert(process.number, process);
        }
        self.free(slot)
    }

    /// Deals with the ends of children, and the stops of traced threads.
    fn reap(&mut self) -> Result<()> {
        while let Ok(Some((task, status))) = tracee::wait(-1, libc::WNOHANG) {
            let found = self
                .live
                .iter_mut()
                .find(|(_, live)| live.out.summary.pid == task as u32 || live.traced == Some(task));
            let Some((&slot, live)) = found else {
                continue;
            };
            if !libc::WIFSTOPPED(status) {
                live.traced = None;
                live.waited = Some(match libc::WIFEXITED(status) {
                    true => Ending::Exited(libc::WEXITSTATUS(status) as u8),
                    false => Ending::Killed(libc::WTERMSIG(status) as u8),
                });
            } else if status >> 16 == libc::PTRACE_EVENT_EXEC {
                live.traced = None;
                self.executed(slot, task)?;
            } else {
                let signal = match status >> 16 {
                    0 => libc::WSTOPSIG(status),
                    _ => 0,
                };
                if self.shared.channel(slot).request.load(SeqCst) == Request::Detach as u32 {
                    let _ = tracee::request(libc::PTRACE_DETACH, task, signal);
                    live.traced = None;
                } else {
                    let _ = tracee::request(libc::PTRACE_CONT, task, signal);
                }
            }
        }
        Ok(())
    }

    fn executed(&mut self, slot: usize, pid: i32) -> Result<()> {
        let link = image::executable(pid);
        let program = link.read_link().unwrap_or_default();
        if command::changes_identity(&link) && !rustix::process::geteuid().is_root() {
            self.warnings.add(format!(
                "{} is setuid or setgid, and ran without those privileges",
                program.display()
            ));
        }
        let entered = match Tracee::executing(pid) {
            Ok(tracee) => self.enter(slot, tracee)?,
            Err(error) => Err(error),
        };
        if let Err(error) = entered {
            let _ = tracee::request(libc::PTRACE_DETACH, pid, 0);
            self.warnings
                .add(format!("{} was not recorded: {error}", program.display()));
        }
        Ok(())
    }

    /// Starts to record an image. The inner error concerns only this process.
    fn enter(&mut self, slot: usize, tracee: Tracee) -> Result<io::Result<()>> {
        if !tracee.is_64_bit() {
            return Ok(Err(io::Error::other("it is a 32-bit program")));
        }
        let descriptor = self.shared.channel(slot).descriptor.load(SeqCst);
        let launch = tracee.launch(Mode::Record, descriptor, slot);
        let image = image::capture(&tracee, &launch, &mut self.libraries);
        let image = match image.and_then(|image| tracee.inject(&launch).map(|()| image)) {
            Ok(image) => image,
            Err(error) => return Ok(Err(error)),
        };
        if let Some(live) = self.live.get_mut(&slot) {
            live.begin_image(&image)?;
        }
        Ok(tracee.release())
    }

    fn serve(&mut self, slot: usize) -> Result<()> {
        let (channel, Some(live)) = (self.shared.channel(slot), self.live.get_mut(&slot)) else {
            return Ok(());
        };
        // A request concerns what follows all the events that were written before it.
        let request = Request::from_number(channel.request.load(SeqCst));
        live.drain(channel, &mut self.buffer, &mut self.warnings)?;
        let [first, start, length, offset, protection] =
            [0, 1, 2, 3, 4].map(|at| channel.words[at].load(SeqCst));
        let pid = live.out.summary.pid as i32;
        let granted = match request {
            None => return Ok(()),
            Some(Request::Attach) => {
                let task = first as i32;
                let seized = Path::new(&format!("/proc/{pid}/task/{task}")).metadata();
                match seized
                    .and_then(|_| tracee::request(libc::PTRACE_SEIZE, task, tracee::OPTIONS))
                {
                    Ok(()) => live.traced = Some(task),
                    Err(error) => {
                        let number = live.out.summary.number;
                        self.warnings.add(format!(
                            "process {number} could not be followed into another program: {error}"
                        ));
                    }
                }
                live.traced.is_some()
            }
            // It can be let go only at a stop, which `reap` sees. The answer waits until then.
            Some(Request::Detach) => match live.traced {
                Some(task) if tracee::request(libc::PTRACE_INTERRUPT, task, 0).is_ok() => {
                    return Ok(());
                }
                _ => true,
            },
            Some(Request::Environment) => {
                leak_check::write_environment(pid, first, start as u32).unwrap_or(false)
            }
            Some(Request::Stdio) => self.libraries.chooses_buffers(pid, first).unwrap_or(false),
            Some(Request::Library) => {
                let mapping = Mapping {
                    start,
                    length,
                    protection,
                    offset,
                    name: PathBuf::new(),
                };
                let file = PathBuf::from(format!("/proc/{pid}/fd/{}", first as u32));
                let pieces = proc::memory_of(pid)
                    .ok()
                    .and_then(|memory| self.libraries.name(&file, &mapping, &memory));
                live.library = pieces.unwrap_or_default();
                !live.library.is_empty()
            }
            Some(_) => false,
        };
        shared::answer(channel, granted);
        Ok(())
    }
}

/// A process whose recording has failed would wait for the host for ever.
impl Drop for Tree<'_> {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
