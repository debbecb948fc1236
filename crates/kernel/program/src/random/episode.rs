//! An episode: a program that goes on from a start with one operation after another on its objects.

use syzlang::{CallId, ResourceId};

use super::builder::Builder;
use super::dice::Dice;
use super::scope::fresh;
use super::{Maker, Rng};
use crate::subjects::Object;
use crate::tree::{Arg, Call, Program, Properties, Var};

/// How often an operation that takes a second object gets one that the episode has, if any suits.
const OLD_OBJECT_PERCENT: usize = 80;

/// How often an operation gets the calls that its description wants before it. The point of an
/// episode is to try other orders.
const DESCRIBED_ORDER_PERCENT: usize = 10;

/// How often an operation with new arguments may bring the calls that make its other objects.
const COMPANY_PERCENT: usize = 40;

const CHANGE_DRAWS: usize = 3;

/// One name of an object that has not been closed.
#[derive(Clone, Copy)]
struct Handle {
    var: Var,
    resource: ResourceId,
    object: Object,
}

pub struct Episode<'a> {
    builder: Builder<'a>,
    handles: Vec<Handle>,
    /// How many calls the handles are up to date with.
    noted: usize,
}

impl Maker<'_> {
    /// The program with one value changed, and the same objects.
    pub fn vary(&mut self, program: &Program) -> Program {
        let mut builder = Builder::over(self, program);
        let index = builder.rng.index(program.calls.len());
        let mut rest = builder.rewind(index);
        rest.iter_mut()
            .take(1)
            .for_each(|call| builder.change_value(call));
        builder.calls.extend(rest);
        builder.into_program()
    }

    /// It takes about `room` calls more than `start` has.
    pub fn episode(&mut self, start: &Program, room: usize) -> Episode<'_> {
        let mut builder = Builder::over(self, start);
        builder.rewind(start.calls.len());
        builder.room = room;
        let mut episode = Episode {
            builder,
            handles: Vec::new(),
            noted: 0,
        };
        episode.note_calls();
        episode
    }
}

impl Builder<'_> {
    /// Changes an argument that is no object, if a few draws find one.
    fn change_value(&mut self, call: &mut Call) {
        let (room, taken) = (
            std::mem::take(&mut self.room),
            call.results_taken(self.target),
        );
        for _ in 0..CHANGE_DRAWS {
            let mut changed = call.clone();
            if self.change_argument(&mut changed) && changed.results_taken(self.target) == taken {
                *call = changed;
                break;
            }
        }
        self.room = room;
    }
}

impl Episode<'_> {
    pub fn rng(&mut self) -> &mut Rng {
        self.builder.rng
    }

    pub fn has_room(&self) -> bool {
        self.builder.room > 0
    }

    /// Those that are still open, the oldest first.
    pub fn objects(&self) -> Vec<Object> {
        let mut objects = Vec::new();
        for handle in &self.handles {
            if !objects.contains(&handle.object) {
                objects.push(handle.object);
            }
        }
        objects
    }

    /// Makes the last call of `example` on the object, after whatever else it takes and the episode
    /// lacks. `varies` changes one of its arguments.
    pub fn repeat(&mut self, example: &Program, object: Option<Object>, varies: bool) {
        let Some(last) = example.calls.last() else {
            return;
        };
        // The example's memory areas have nothing to do with the episode's.
        let mut has_area = false;
        last.walk(self.builder.target, |_, arg| {
            has_area |= matches!(arg, Arg::Area(_));
        });
        if has_area && !self.builder.scope.areas.is_empty() {
            return self.make(last.id, object);
        }
        let mut copying = Copying {
            example,
            object,
            names: Vec::new(),
        };
        let mut call = self.bound(&mut copying, example.calls.len() - 1);
        if varies {
            self.builder.change_value(&mut call);
        }
        self.push(call);
    }

    /// Makes the call on the object, with new arguments.
    pub fn make(&mut self, id: CallId, object: Option<Object>) {
        let own = self.handles.iter().filter(|it| Some(it.object) == object);
        let target = self.builder.target;
        let suits = |it: &&Handle| {
            (target[id].consumes.iter()).any(|&wanted| target.satisfies(it.resource, wanted))
        };
        let var = (self.builder.rng).weighted(own.filter(suits).map(|it| (it.var, 1.0)));
        // Without room for more, it brings no other calls along.
        let room = self.builder.room.max(1);
        let is_alone = var.is_some() && !self.builder.rng.percent(COMPANY_PERCENT);
        let allowed = if is_alone { 1 } else { room };
        self.builder.room = allowed;
        self.builder.add_chosen_call(id, var);
        self.builder.room += room - allowed;
        self.note_calls();
    }

    /// Any call that has to do with the objects, memory or files so far. There must be room.
    pub fn explore(&mut self) {
        self.builder.add_related_call();
        self.note_calls();
    }

    pub fn into_program(self) -> Program {
        self.builder.into_program()
    }

    fn push(&mut self, call: Call) {
        self.builder.room = self.builder.room.saturating_sub(1);
        self.builder.push(call);
        self.note_calls();
    }

    /// A copy of one of the example's calls that takes the episode's results.
    fn bound(&mut self, copying: &mut Copying<'_>, index: usize) -> Call {
        let mut call = copying.example.calls[index].clone();
        call.properties = Properties::default();
        for (var, only_waits) in call.results_taken(self.builder.target) {
            let is_wanted = !only_waits || self.builder.rng.percent(DESCRIBED_ORDER_PERCENT);
            if is_wanted && copying.name(var).is_none() {
                self.supply(copying, var);
            }
        }
        // What was left out gets a name that nothing defines, and so its default.
        let missing = fresh(&mut self.builder.next_var);
        call.rename_uses(|var| copying.name(var).unwrap_or(missing));
        call.rename_definitions(|old| {
            let new = fresh(&mut self.builder.next_var);
            copying.names.push((old, new));
            Some(new)
        });
        call
    }

    /// Gives one of the example's results a name in the episode.
    fn supply(&mut self, copying: &mut Copying<'_>, var: Var) {
        let (target, calls) = (self.builder.target, &copying.example.calls);
        let Some(maker) = calls.iter().position(|it| it.makes(var)) else {
            return;
        };
        if let Some(original) = calls[maker]
            .descriptor()
            .filter(|_| calls[maker].copies_descriptor(target))
        {
            if copying.name(original).is_none() {
                self.supply(copying, original);
            }
            return copying
                .names
                .extend(copying.name(original).map(|name| (var, name)));
        }
        let mut made = calls[maker].resources_made(target).into_iter();
        let resource = made.find(|it| it.0 == var).map(|it| it.1);
        let is_free = |it: &Handle| copying.names.iter().all(|name| name.1 != it.var);
        let suiting =
            (self.handles.iter()).filter(|it| Some(it.resource) == resource && is_free(it));
        let own = suiting
            .clone()
            .filter(|it| Some(it.object) == copying.object);
        let rng = &mut *self.builder.rng;
        let old = rng.weighted(own.map(|it| (it.var, 1.0))).or_else(|| {
            let other = rng.weighted(suiting.map(|it| (it.var, 1.0)));
            other.filter(|_| rng.percent(OLD_OBJECT_PERCENT))
        });
        match old {
            Some(old) => copying.names.push((var, old)),
            None => {
                let call = self.bound(copying, maker);
                self.push(call);
            }
        }
    }

    fn note_calls(&mut self) {
        let target = self.builder.target;
        for (maker, call) in self.builder.calls.iter().enumerate().skip(self.noted) {
            let taken = (self.handles.iter()).position(|it| Some(it.var) == call.descriptor());
            if let Some(kind) = call.kind_made(target) {
                let object = Object { maker, kind };
                let made = call.resources_made(target).into_iter();
                self.handles.extend(made.map(|(var, resource)| Handle {
                    var,
                    resource,
                    object,
                }));
            }
            match (taken, call.result) {
                (Some(at), _) if target[call.id].base_name() == "close" => {
                    self.handles.remove(at);
                }
                (Some(at), Some(var)) if call.copies_descriptor(target) => {
                    let original = self.handles[at];
                    self.handles.push(Handle { var, ..original });
                }
                _ => {}
            }
        }
        self.noted = self.builder.calls.len();
    }
}

struct Copying<'e> {
    example: &'e Program,
    object: Option<Object>,
    /// The example's results, and the episode's that stand for them.
    names: Vec<(Var, Var)>,
}

impl Copying<'_> {
    fn name(&self, var: Var) -> Option<Var> {
        self.names.iter().find(|it| it.0 == var).map(|it| it.1)
    }
}
