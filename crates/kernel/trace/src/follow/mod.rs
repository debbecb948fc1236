//! Follows a trace: which process holds what, and which objects each call works on.

mod descriptors;
mod keep;
mod mappings;
mod netlink;
mod noise;
pub mod paths;
mod scope;
mod sockets;

use std::collections::BTreeMap;

use program::Program;
use rustc_hash::{FxHashMap, FxHashSet};
use syzlang::{CallDef, ResourceId, Target};

use self::descriptors::Slot;
use self::mappings::Mapping;
use self::paths::{Paths, START};
use self::scope::Owner;
use self::sockets::Sockets;
use crate::cut::cut;
use crate::fit::{Mark, Variants};
use crate::graph::{Graph, NodeId, ObjectId, PlaceId, StepId, VariableId};
use crate::render::Renderer;
use crate::{Event, LeftOut, Summary, Traced, What};

/// Later calls are only counted.
const MAX_CALLS: u64 = 5_000_000;

#[derive(Clone)]
struct Process {
    /// No other has it.
    serial: usize,
    tasks: u32,
    descriptors: FxHashMap<u32, Slot>,
    /// By their starts.
    mappings: BTreeMap<u64, Mapping>,
    folder: NodeId,
    /// Its loader is mapping libraries.
    is_loading: bool,
    /// It has yet to make a call of its own.
    is_starting: bool,
    signals: Option<ObjectId>,
}

impl Default for Process {
    fn default() -> Self {
        Self {
            serial: 0,
            tasks: 1,
            descriptors: FxHashMap::default(),
            mappings: BTreeMap::new(),
            folder: START,
            is_loading: false,
            is_starting: false,
            signals: None,
        }
    }
}

/// What is known of a call before it is given types.
#[derive(Default)]
struct Notes {
    /// The trace does not have it.
    is_added: bool,
    marks: Vec<Mark>,
    /// Beside those of its resources: the objects that it changes, and those that it only depends on.
    changed: Vec<ObjectId>,
    consulted: Vec<ObjectId>,
    needs: Vec<StepId>,
    /// What a descriptor that it makes refers to, if that is no new object.
    opened: Option<ObjectId>,
    /// The descriptor whose kind that one has.
    like: Option<VariableId>,
    node: Option<NodeId>,
    /// The address that it binds, connects or sends to.
    place: Option<PlaceId>,
    /// The socket whose connection it accepts.
    peer: Option<VariableId>,
    /// It is of use only if a description lists one of its strings.
    needs_listing: Option<LeftOut>,
    is_netlink_request: bool,
}

impl Notes {
    fn added() -> Self {
        Self {
            is_added: true,
            ..Self::default()
        }
    }
}

/// Takes the events of any number of traces, and gives programs.
pub struct Importer<'t> {
    target: &'t Target,
    variants: Variants<'t>,
    graph: Graph,
    paths: Paths,
    sockets: Sockets,
    /// The serial of each task's process. A task whose start was not traced belongs to the first.
    tasks: FxHashMap<u32, usize>,
    processes: FxHashMap<usize, Process>,
    first_serial: usize,
    last_serial: usize,
    /// The results that are no descriptors, by their root resource and their number.
    ids: FxHashMap<(ResourceId, Owner, u64), VariableId>,
    summary: Summary,
}

impl<'t> Importer<'t> {
    pub fn new(target: &'t Target, is_usable: impl Fn(&CallDef) -> bool) -> Self {
        Self {
            target,
            variants: Variants::new(target, is_usable),
            graph: Graph::default(),
            paths: Paths::default(),
            sockets: Sockets::default(),
            tasks: FxHashMap::default(),
            processes: FxHashMap::default(),
            first_serial: 0,
            last_serial: 0,
            ids: FxHashMap::default(),
            summary: Summary::default(),
        }
    }

    /// The events from here on have nothing to do with the earlier ones.
    pub fn begin_trace(&mut self) {
        self.tasks.clear();
        self.processes.clear();
        self.ids.clear();
        self.paths.forget_names();
        self.sockets = Sockets::default();
        self.last_serial += 1;
        self.first_serial = self.last_serial;
    }

    pub fn take(&mut self, event: Event) {
        if matches!(event.what, What::Call(_) | What::Unusable(..)) {
            self.summary.calls += 1;
        }
        if self.summary.calls > MAX_CALLS {
            if let What::Call(Traced { name, .. }) | What::Unusable(_, name) = &event.what {
                self.summary.leave_out(LeftOut::Limit, name);
            }
            return;
        }
        let known = self.tasks.get(&event.task).copied();
        let serial = known.unwrap_or(self.first_serial);
        let mut process = self.processes.remove(&serial).unwrap_or(Process {
            serial,
            ..Process::default()
        });
        match event.what {
            What::Call(mut call) => {
                if let Err(reason) = self.call(&mut process, &mut call, Notes::default()) {
                    self.summary.leave_out(reason, &call.name);
                }
            }
            What::Unusable(reason, name) => self.summary.leave_out(reason, &name),
            What::Fork {
                child,
                shares_descriptors,
            } => self.fork(&mut process, child, shares_descriptors),
            What::Exec => {
                process.mappings.clear();
                (process.is_loading, process.is_starting) = (true, true);
                process.signals = None;
            }
            What::Exit if known.is_some() => {
                self.tasks.remove(&event.task);
                process.tasks -= 1;
            }
            What::Exit => {}
            What::Folder(path) => self.paths.locate(process.folder, &path),
            What::Holds(number, path) => self.open_inherited(&mut process, number, &path),
            What::Family(name, id) => self.learn_family(&mut process, &name, id),
        }
        if process.tasks > 0 {
            self.processes.insert(serial, process);
        } else {
            (process.descriptors.values()).for_each(|slot| self.release(*slot));
        }
    }

    fn fork(&mut self, parent: &mut Process, child: u32, shares_descriptors: bool) {
        if shares_descriptors {
            parent.tasks += 1;
            self.tasks.insert(child, parent.serial);
            return;
        }
        self.last_serial += 1;
        let process = Process {
            serial: self.last_serial,
            tasks: 1,
            signals: None,
            ..parent.clone()
        };
        (process.descriptors.values()).for_each(|slot| self.hold(*slot));
        self.tasks.insert(child, process.serial);
        self.processes.insert(process.serial, process);
    }

    /// Makes a step of a call that stands in for what the trace lacks.
    fn add_call(&mut self, process: &mut Process, mut call: Traced, notes: Notes) {
        // What needs it is left out in turn, and is counted then.
        let _ = self.call(process, &mut call, notes);
    }

    fn call(
        &mut self,
        process: &mut Process,
        call: &mut Traced,
        mut notes: Notes,
    ) -> Result<(), LeftOut> {
        let closed = descriptors::closed_by(process, call);
        let kept = self.rewrite_and_keep(process, call, &mut notes);
        for number in closed {
            self.close(process, number);
        }
        match kept {
            Ok(Some(step)) => {
                self.follow_mount(call, &notes, step);
                self.follow_socket(process, call, &notes, step);
            }
            Ok(None) => {}
            Err(reason) => {
                self.lose_descriptor(process, call, reason);
                mappings::lose(process, call);
            }
        }
        self.follow_family(process, call);
        mappings::follow(process, call);
        kept.map(drop)
    }

    /// `None` if the call adds nothing.
    fn rewrite_and_keep(
        &mut self,
        process: &mut Process,
        call: &mut Traced,
        notes: &mut Notes,
    ) -> Result<Option<StepId>, LeftOut> {
        noise::check(process, call)?;
        if !self.rewrite_descriptors(process, call, notes) {
            return Ok(None);
        }
        self.rewrite_paths(process, call, notes)?;
        self.rewrite_mappings(process, call);
        self.rewrite_socket_call(process, call, notes);
        self.rewrite_signal_call(process, call, notes);
        self.keep(process, call, notes)
    }

    fn rewrite_signal_call(&mut self, process: &mut Process, call: &mut Traced, notes: &mut Notes) {
        if call.name.contains("sig") || call.name.ends_with("kill") {
            let signals = (process.signals).get_or_insert_with(|| self.graph.new_object());
            notes.changed.push(*signals);
        }
        if call.name == "rt_sigaction" && !call.memory.at(call.args[1]).is_empty() {
            // A program has no code for a handler, so it ignores the signal.
            let [handler, flags, _, mask] =
                [0, 1, 2, 3].map(|it| call.memory.word(call.args[1], it));
            call.args[1] = call.memory.add_words(&[handler.min(1), flags, 0, mask]);
        }
    }

    /// The programs, each once and in the order of the trace.
    pub fn finish(self) -> (Vec<Program>, Summary) {
        let (target, graph, paths) = (self.target, &self.graph, &self.paths);
        let renderer = Renderer {
            target,
            graph,
            paths,
        };
        let (cuts, mut summary) = (cut(graph), self.summary);
        let (mut programs, mut texts) = (Vec::new(), FxHashSet::default());
        let (mut used, mut lost) = (FxHashSet::<StepId>::default(), cuts.too_deep);
        for steps in cuts.programs {
            match Program::parse(target, &renderer.render(&steps)) {
                Ok(program) if texts.insert(program.to_text(target)) => {
                    programs.push(program);
                    used.extend(steps);
                }
                Ok(_) => {}
                // It holds more than a program may.
                Err(_) => lost.extend(steps.last()),
            }
        }
        for step in lost.iter().filter(|it| !used.contains(it)) {
            summary.leave_out(LeftOut::Limit, target[graph.steps[*step].call].base_name());
        }
        for step in used.iter().map(|it| &graph.steps[*it]) {
            summary.used += u64::from(step.is_traced);
            summary.incomplete += u64::from(step.is_traced && step.is_incomplete);
        }
        (programs, summary)
    }
}
