//! Adapting each process of a recording. An image that uses no changed file is copied as it is.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use env_protocol::{Head, Kind, Role};

use super::run::{self, Run};
use super::shortfall::Needs;
use super::{Adaptation, RECORD_AGAIN, Shortfall, world};
use crate::execute::{self, Scripts, call_name};
use crate::record::libraries::Libraries;
use crate::recording::{
    Build, Ending, Event, Folder, Index, Invocation, Library, Process, ProcessWriter, Recording,
    destination, is_elf,
};
use crate::replay::history;
use crate::sources::text;
use crate::{Error, Result, error};

/// A new build gets this much processor time, and so many times what the recorded one took.
const LEAST_TIME: Duration = Duration::from_secs(10);
const SLOWDOWN: u32 = 20;
/// Likewise for its events. One that reads byte by byte may make far more than the recorded one.
const LEAST_EVENTS: usize = 2 << 20;

/// How a child was started.
struct Fork {
    /// The call, as the adapted recording has it.
    head: Head,
    folder: String,
    is_adapted: bool,
}

/// What a process does until it executes a program or ends.
struct Stretch {
    events: Vec<Event>,
    /// How many of the process's events came before it.
    first: u64,
    /// The working folder at the start of its image.
    folder: String,
}

struct Tree<'a> {
    old: &'a Recording,
    changed: &'a BTreeSet<PathBuf>,
    stop: &'a AtomicBool,
    scripts: Scripts,
    /// It has the processes that are done.
    new: Recording,
    libraries: Libraries,
    forks: HashMap<u32, Fork>,
    /// The children that the new build does not start.
    unstarted: HashSet<u32>,
    build: Build,
    shortfalls: Vec<Shortfall>,
}

pub fn adapt(
    old: &Recording,
    changed: &BTreeSet<PathBuf>,
    folder: &Folder,
    stop: &AtomicBool,
) -> Result<Recording> {
    let mut tree = Tree {
        old,
        changed,
        stop,
        scripts: Scripts::new(old)?,
        new: folder.unfinished(),
        libraries: Libraries::default(),
        forks: HashMap::new(),
        unstarted: HashSet::new(),
        build: Build::default(),
        shortfalls: Vec::new(),
    };
    for process in old.processes() {
        let has_parent = |parent| tree.new.process(parent).is_ok();
        if process.parent.is_none_or(has_parent) && !tree.unstarted.contains(&process.number) {
            tree.adapt_process(process, folder)?;
        }
    }
    let name = |path: &PathBuf| text(path.as_os_str().as_encoded_bytes());
    folder.finish(Index {
        processes: tree.new.processes().to_vec(),
        warnings: old.warnings().to_vec(),
        surroundings: old.surroundings().clone(),
        build: Some(tree.build),
        adaptation: Some(Adaptation {
            of: old.name(),
            changed: changed.iter().map(name).collect(),
            shortfalls: tree.shortfalls,
        }),
    })
}

impl Tree<'_> {
    fn stretches(&self, process: u32) -> Result<Vec<Stretch>> {
        let mut folders = self.scripts.folders(process).iter();
        let mut all = Vec::<Stretch>::new();
        for (first, event) in (0..).zip(self.old.events(process)?) {
            let event = event?;
            match all.last_mut() {
                Some(last) if !last.events.last().is_some_and(Event::executes) => {
                    last.events.push(event)
                }
                _ => {
                    let folder = match event.head.is(Kind::Start) {
                        true => folders.next(),
                        false => self.forks.get(&process).map(|fork| &fork.folder),
                    };
                    all.push(Stretch {
                        events: vec![event],
                        first,
                        folder: folder.cloned().unwrap_or_default(),
                    })
                }
            }
        }
        Ok(all)
    }

    fn is_stale(&self, process: u32, stretch: &Stretch) -> bool {
        let mut libraries = (stretch.events.iter())
            .filter_map(|event| event.piece(Role::Library).and_then(Library::from_bytes));
        stretch.first == 0 && self.forks.get(&process).is_some_and(|it| it.is_adapted)
            || libraries.any(|library| self.changed.contains(&library.path))
    }

    fn adapt_process(&mut self, old: &Process, folder: &Folder) -> Result<()> {
        let parent = old.parent.map(|it| self.new.process(it)).transpose()?;
        let stream = folder.stream(old.number)?;
        let first_folder = old.first_folder(self.old.surroundings());
        let mut out = ProcessWriter::new(old.number, old.pid, parent, first_folder, stream);
        let (stretches, mut needs) = (self.stretches(old.number)?, Needs::default());
        let events = stretches.iter().flat_map(|it| &it.events);
        self.unstarted
            .extend(events.clone().filter_map(Event::forked));
        let mut end = events.last().map(|it| it.head).unwrap_or_default();
        let mut ending = old.ending;
        for stretch in &stretches {
            if !self.is_stale(old.number, stretch) {
                let mut events = stretch.events.iter().filter(|it| !it.head.is(Kind::End));
                events.try_for_each(|event| self.keep(event, stretch, false, &mut out))?;
            } else if let Some(early) = self.run(old, stretch, &mut needs, &mut out)? {
                (ending, end.args[0]) = (early, early.status().into());
                break;
            }
        }
        let (process, build) = out.finish(ending, end.args[0] as u8, end.time)?;
        self.build.add(build);
        self.shortfalls
            .extend(needs.judge(old.number, old.ending, ending));
        self.new.add(process);
        Ok(())
    }

    fn keep(
        &mut self,
        event: &Event,
        stretch: &Stretch,
        is_adapted: bool,
        out: &mut ProcessWriter,
    ) -> Result<()> {
        if let Some(child) = event.forked() {
            self.unstarted.remove(&child);
            let fork = Fork {
                head: event.head,
                folder: stretch.folder.clone(),
                is_adapted,
            };
            self.forks.insert(child, fork);
        }
        out.store(event)
    }

    /// The events with which the present build starts in the place of a recorded image.
    fn load(&mut self, stretch: &Stretch) -> Result<Vec<Event>> {
        let mut invocation = Invocation::among(&stretch.events)
            .ok_or_else(|| error::damaged("the recording", "an image has no stack"))?;
        let executed = Path::new(&stretch.folder).join(&invocation.executed);
        if executed.is_absolute() && destination(&executed).is_some() && is_elf(&executed) {
            invocation.program = executed;
        }
        let program = invocation.program.display();
        let refuse = |how: &str| {
            let help = format!("build or install it there, or {RECORD_AGAIN}");
            Error::bad_input(format!("{program} {how}")).help(help)
        };
        if !invocation.program.exists() {
            return Err(refuse("has gone missing since it was recorded"));
        }
        if !is_elf(&invocation.program) {
            return Err(refuse(
                "has changed since it was recorded, and is no ELF program now",
            ));
        }
        let loaded = run::load(&invocation, &stretch.events, &mut self.libraries);
        loaded.map_err(|why| refuse(&format!("cannot be started: {why}")))
    }

    /// Stores what the present build does in a stretch. Returns how the process ends, unless it goes
    /// on to its next recorded program.
    fn run(
        &mut self,
        old: &Process,
        stretch: &Stretch,
        needs: &mut Needs,
        out: &mut ProcessWriter,
    ) -> Result<Option<Ending>> {
        let kept = world::of_the_world(&stretch.events);
        let all = (stretch.first..).zip(&stretch.events).zip(kept);
        let mut world = Vec::from_iter(all.filter_map(|(event, is_kept)| is_kept.then_some(event)));
        let forked;
        let history = match self.forks.get(&old.number).filter(|_| stretch.first == 0) {
            Some(fork) => {
                // The child's side of the call that the present build makes.
                forked = Event::new(Head {
                    number: fork.head.number,
                    thread: fork.head.thread,
                    args: fork.head.args,
                    ..stretch.events[0].head
                });
                world.splice(..1, [(0, &forked)]);
                let steps = history::before(&self.new, old)?;
                steps.map(|step| Ok(step?.event)).collect::<Result<_>>()?
            }
            None => {
                let events = self.load(stretch)?;
                events.iter().try_for_each(|event| out.store(event))?;
                events
            }
        };
        let script = self.scripts.world(old, &stretch.folder, &history, &world)?;
        let invocation = Invocation::among(&history).unwrap_or_default();
        let pwd = invocation.variables().find(|(name, _)| *name == "PWD");
        let [first, last] = [stretch.events.first(), stretch.events.last()];
        let time = |event: Option<&Event>| event.map_or(0, |it| it.head.time);
        let took = Duration::from_nanos(time(last).saturating_sub(time(first)));
        let run = Run {
            script: &script,
            history: &history,
            invocation: &invocation,
            folder: pwd.map_or(Path::new(""), |(_, value)| Path::new(value)),
            timeout: LEAST_TIME + took * SLOWDOWN,
            needs,
            stop: self.stop,
        };
        let (mut left, mut has_exited) = (LEAST_EVENTS + stretch.events.len() * 20, false);
        let mut libraries = std::mem::take(&mut self.libraries);
        let ending = run.finish(&mut libraries, &mut |event| {
            has_exited = event
                .call()
                .is_some_and(|it| it.class == calltable::Class::Exit);
            left -= 1;
            self.keep(&event, stretch, true, out).map(|()| left > 0)
        })?;
        self.libraries = libraries;
        let executes = last.is_some_and(Event::executes);
        Ok(conclude(ending, has_exited, executes, old.ending, needs))
    }
}

/// `executes` if the recorded image went on to another program.
fn conclude(
    ending: execute::Ending,
    has_exited: bool,
    executes: bool,
    recorded: Ending,
    needs: &mut Needs,
) -> Option<Ending> {
    use execute::Ending::*;
    let need = match ending {
        Exit(status) if has_exited => return Some(Ending::Exited(status)),
        Exit(status) => return Some(Ending::Killed(status.wrapping_sub(128))),
        Signal(signal) => return Some(Ending::Killed(signal as u8)),
        Executed if executes => return None,
        Executed => {
            needs.add("another program".into());
            return Some(Ending::Lost);
        }
        // It has taken all that there is, which is how a server ends.
        Idle if !executes => return Some(recorded),
        Idle => "more input".into(),
        Unemulated(call) => format!("an answer to {}", call_name(call)),
        Timeout | Calls | Depth => "a way out of a long loop".into(),
        Memory => "more memory".into(),
        OwnFault(what) => format!("something that stopped trapline's runtime ({what})"),
        Probe => "something that stopped trapline's runtime".into(),
    };
    needs.add(need);
    Some(Ending::Killed(libc::SIGKILL as u8))
}
