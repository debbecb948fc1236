//! Gives a call its types, and makes a step of it if it adds anything.

use std::hash::{DefaultHasher, Hash, Hasher};

use syzlang::{CallId, IntValues, Kind, ResourceId};

use super::descriptors::{Slot, duplicates, opens};
use super::scope::View;
use super::{Importer, Notes, Process, noise};
use crate::fit::{Fitted, Printer, Value, is_milestone, root, root_name};
use crate::graph::{Novelty, ObjectId, Step, StepId, Variable, VariableId};
use crate::{LeftOut, Traced};

/// A call on more, such as a large `poll`, bears only on its first.
const MAX_OBJECTS: usize = 8;

/// How a call stands to earlier ones.
#[derive(Default)]
struct Links {
    needs: Vec<StepId>,
    changed: Vec<ObjectId>,
    /// The kind and traced number of each result, with the returned one last.
    results: Vec<(ResourceId, u64)>,
}

impl<'t> Importer<'t> {
    pub(super) fn keep(
        &mut self,
        process: &mut Process,
        call: &Traced,
        notes: &Notes,
    ) -> Result<Option<StepId>, LeftOut> {
        let Fitted { id, args } = self.fit(process, call, notes)?;
        let def = &self.target[id];
        let mut links = self.links(&args, notes);
        let returned = def
            .returns
            .filter(|it| match is_milestone(self.target, *it) {
                true => call.has_worked(),
                false => call.errno() == 0,
            });
        (links.results).extend(returned.map(|kind| (kind, call.result as u64)));

        let mut hasher = DefaultHasher::new();
        (id, call.errno(), notes.marks.len()).hash(&mut hasher);
        (args.iter()).for_each(|it| it.hash_shape(&call.memory, &mut hasher));
        let shape = hasher.finish();
        let main = links.changed.first().copied();
        let novelty = match notes.is_added {
            true => Novelty::Known,
            false => self.graph.judge(id, shape, main),
        };
        let is_novel = matches!(novelty, Novelty::Novel);
        let is_change = call.has_worked() && !noise::only_asks(call);
        let objects = &self.graph.objects;
        let adds_change = is_change
            && links
                .changed
                .iter()
                .any(|it| !objects[*it].is_repeated(shape));
        let has_result = (links.results.iter()).any(|it| !is_milestone(self.target, it.0));
        if !(is_novel || adds_change || has_result || notes.place.is_some()) {
            return match novelty {
                Novelty::PastLimit => Err(LeftOut::Limit),
                _ => Ok(None),
            };
        }

        let borrowed = self.graph.borrowed_text(shape, is_novel);
        if borrowed.is_none() && !self.graph.has_room_for_text() {
            return Err(LeftOut::Limit);
        }
        let mut printer = Printer {
            memory: &call.memory,
            marks: &notes.marks,
            next_variable: self.graph.variables.len(),
            wants_text: borrowed.is_none(),
            text: String::new(),
            holes: Vec::new(),
        };
        printer.call(&def.name, &args);
        let text = borrowed.unwrap_or_else(|| self.graph.add_text(shape, printer.text));

        let step = self.graph.steps.len();
        self.define_results(process, call, notes, &mut links);
        for object in &links.changed {
            let object = &mut self.graph.objects[*object];
            if is_change {
                object.note_change(shape);
            }
            if is_change || is_novel || has_result {
                object.history.push(step);
            }
        }
        let is_guessed = Value::any_of(&args, |it| matches!(it, Value::Guessed));
        let shows_input = Value::any_of(&args, |it| {
            matches!(
                it,
                Value::Data { is_text: false, .. } | Value::Squashed { .. }
            )
        });
        self.graph.steps.push(Step {
            call: id,
            text,
            holes: printer.holes.into(),
            result: returned.map(|_| self.graph.variables.len() - 1),
            needs: links.needs.into(),
            objects: [links.changed, notes.consulted.clone()].concat().into(),
            is_novel,
            is_traced: !notes.is_added,
            is_incomplete: is_guessed || call.is_cut && shows_input,
        });
        Ok(Some(step))
    }

    fn fit(&self, process: &Process, call: &Traced, notes: &Notes) -> Result<Fitted<'t>, LeftOut> {
        let others = notes.changed.iter().chain(&notes.consulted).copied();
        let own = self.first_object(process, call).into_iter();
        let view = View {
            importer: self,
            process,
            call,
            nearby: own.chain(notes.opened).chain(others).collect(),
        };
        let fitted = self.variants.fit(call, &notes.marks, &view);
        let mut fitted = fitted.ok_or(LeftOut::Undescribed)?;
        let args = &mut fitted.args;
        for arg in args.iter() {
            if let Value::Missing(reason) = arg {
                return Err(*reason);
            }
        }
        let is_listed = |it: &Value| matches!(it, Value::Data { is_listed, .. } if *is_listed);
        if let Some(reason) = notes.needs_listing
            && (!Value::any_of(args, is_listed) || self.opens_only_to_read(fitted.id))
        {
            return Err(reason);
        }
        // A variant's name tells a run whether the request changes the network. That holds only
        // for the described requests, and a pinned number tells it so.
        let is_foreign = |it: &Value| match it {
            Value::Int { is_described, .. } => !is_described,
            it => matches!(it, Value::Squashed { .. }),
        };
        if notes.is_netlink_request
            && Value::any_of(args, is_foreign)
            && let Some(Value::Int { is_pinned, .. }) = args.get_mut(2)
        {
            *is_pinned = true;
        }
        Ok(fitted)
    }

    /// Whether it is a variant of `openat` whose described flags never write.
    fn opens_only_to_read(&self, id: CallId) -> bool {
        let def = &self.target[id];
        let flags = def.args.get(2).filter(|_| def.base_name() == "openat");
        let reads = |flags: &u64| flags & libc::O_ACCMODE as u64 == 0;
        match flags.map(|it| &self.target[it.ty].kind) {
            Some(Kind::Int {
                values: IntValues::Const(flags),
                ..
            }) => reads(flags),
            Some(Kind::Int {
                values: IntValues::Flags { values, .. },
                ..
            }) => values.iter().all(reads),
            _ => false,
        }
    }

    fn links(&self, args: &[Value], notes: &Notes) -> Links {
        let mut links = Links {
            needs: notes.needs.clone(),
            ..Links::default()
        };
        let mut objects = Vec::new();
        for arg in args {
            arg.walk(&mut |value| match *value {
                Value::Use(variable) => {
                    let variable = &self.graph.variables[variable];
                    links.needs.push(variable.maker);
                    objects.extend(variable.object);
                }
                Value::Area { mapping, .. } => objects.extend(mapping),
                Value::Define(kind, number) => links.results.push((kind, number)),
                _ => {}
            });
        }
        // An `accept` changes the new connection. The listener's history would otherwise fill up
        // with the other connections.
        if notes.peer.is_some() {
            objects.clear();
        }
        for object in objects.into_iter().chain(notes.changed.iter().copied()) {
            links.change(object);
        }
        links
    }

    fn define_results(
        &mut self,
        process: &mut Process,
        call: &Traced,
        notes: &Notes,
        links: &mut Links,
    ) {
        let (target, owners) = (self.target, self.owners(process, call));
        // The descriptors that one call makes are the ends of one object.
        let mut opened = notes.opened;
        for (kind, number) in std::mem::take(&mut links.results) {
            let id = self.graph.variables.len();
            let mut variable = Variable {
                maker: self.graph.steps.len(),
                kind,
                origin: id,
                object: None,
                holders: 0,
            };
            let name = root_name(target, kind);
            let is_descriptor = name == "fd" || opens(call) && !is_milestone(target, kind);
            if is_descriptor {
                variable.object = Some(*opened.get_or_insert_with(|| self.graph.new_object()));
                if let Some(like) = notes.like.map(|it| self.graph.variables[it]) {
                    if duplicates(call) {
                        variable.origin = like.origin;
                    }
                    if target.satisfies(like.kind, kind) {
                        variable.kind = like.kind;
                    }
                }
            } else if !is_milestone(target, kind) {
                let keys = owners.map(|it| (root(target, kind), it, self.id_bits(kind, number)));
                // Calls on one user or process have little to do with each other.
                if !matches!(name, "pid" | "uid" | "gid") {
                    let known = self.ids.get(&keys[0]);
                    let known = known.and_then(|it| self.graph.variables[*it].object);
                    variable.object = Some(known.unwrap_or_else(|| self.graph.new_object()));
                }
                self.ids.extend(keys.map(|key| (key, id)));
            }
            self.graph.variables.push(variable);
            variable.object.into_iter().for_each(|it| links.change(it));
            if is_descriptor {
                self.install(process, number as u32, Slot::Open(id));
                self.paths.note_open(id, notes.node);
            }
            if is_descriptor || is_milestone(target, kind) {
                self.note_milestone(id, &links.changed);
            }
        }
    }

    fn note_milestone(&mut self, variable: VariableId, objects: &[ObjectId]) {
        let variables = &self.graph.variables;
        for object in objects {
            let milestones = &mut self.graph.objects[*object].milestones;
            // With the latest, a call that gives the kind that it takes would need all before it.
            if (milestones.iter()).all(|it| variables[*it].kind != variables[variable].kind) {
                milestones.push(variable);
            }
        }
    }
}

impl Links {
    fn change(&mut self, object: ObjectId) {
        if self.changed.len() < MAX_OBJECTS && !self.changed.contains(&object) {
            self.changed.push(object);
        }
    }
}
