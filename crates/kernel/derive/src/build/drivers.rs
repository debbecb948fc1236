//! The `ioctl` commands of files, and what their `write` takes.

use std::collections::BTreeMap;

use super::commands::Command;
use super::handles::Shared;
use super::shapes::{Shapes, direction};
use super::variants::Variant;
use super::{Reader, arguments, guesses};
use crate::c::{Function, Ty};
use crate::flow::{Data, Findings, Place, Slots, Value, Walk};
use crate::model::{Driver, Int, Ioctl, Type, Values};

/// The structs that hold handlers, with their members for `ioctl` and for `write`.
const OPERATIONS: &[(&str, &str, &str)] = &[
    ("file_operations", "unlocked_ioctl", "write"),
    ("proc_ops", "proc_ioctl", "proc_write"),
    ("block_device_operations", "ioctl", ""),
    ("tty_operations", "ioctl", ""),
    ("tty_ldisc_ops", "ioctl", ""),
];

struct Operations<'a> {
    data: &'a Data<'a>,
    key: String,
    ioctl: Option<&'a Function<'a>>,
    write: Option<&'a Function<'a>>,
}

/// The walks of one driver's handlers.
struct Walked<'a> {
    commands: Vec<(u32, Command<'a>, Variant<'a>)>,
    writes: Vec<Variant<'a>>,
}

impl<'a> Reader<'a> {
    pub fn drivers(&mut self) {
        let mut all = Vec::new();
        for (tag, ioctl, write) in OPERATIONS {
            for data in Data::all(&mut self.program, tag) {
                let [ioctl, write] =
                    [ioctl, write].map(|it| data.member(&mut self.program, it).function());
                all.push(Operations {
                    data,
                    key: data.name.into(),
                    ioctl,
                    write,
                });
            }
        }
        let mut uses = BTreeMap::<_, usize>::new();
        all.iter()
            .for_each(|it| *uses.entry(it.data.name).or_default() += 1);
        // The files of one folder or module share their handles.
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for mut operations in all {
            let (name, scope) = (operations.data.name, operations.data.scope);
            if uses[name] > 1 || !name.contains('_') {
                operations.key = format!("{}_{name}", self.stem(scope));
            }
            let folder = self.program.part(scope).to_owned();
            folders.entry(folder).or_default().push(operations);
        }
        let paths = self.paths();
        for folder in folders.into_values() {
            let mut slots = Slots::default();
            let walked = Vec::from_iter(folder.iter().map(|it| self.walk_driver(it, &mut slots)));
            let walks = walked
                .iter()
                .flat_map(|it| it.commands.iter().map(|it| &it.2).chain(&it.writes))
                .map(|it| &it.found);
            let mut shared = Shared::new(&slots, walks);
            for (operations, walked) in folder.iter().zip(&walked) {
                if !walked.commands.is_empty() || !walked.writes.is_empty() {
                    shared
                        .drivers
                        .insert(operations.data.name, operations.key.clone());
                }
            }
            for (operations, walked) in folder.into_iter().zip(walked) {
                let mut driver = self.describe_driver(&operations, walked, &mut slots, &shared);
                guesses::add_handles(&operations.key, &driver, &mut self.model.records);
                let own = paths.iter().filter(|it| it.0.is(operations.data));
                driver.paths.extend(own.map(|it| it.1.clone()));
                if operations.ioctl.is_some() || operations.write.is_some() {
                    self.model.drivers.insert(operations.key, driver);
                }
            }
        }
    }

    fn walk_driver(&mut self, operations: &Operations<'a>, slots: &mut Slots<'a>) -> Walked<'a> {
        let mut commands = Vec::new();
        if let Some(handler) = operations.ioctl {
            // This walk takes every branch, so what it joins must not count.
            let found = walk_ioctl(
                Walk::new(&mut self.program, &mut Slots::default()),
                handler,
                None,
                None,
            );
            for (number, command) in
                self.commands(&found, handler.scope, found.candidates.is_empty())
            {
                let walks = self.variants(slots, |walk| {
                    walk_ioctl(walk, handler, Some(number), command.argument)
                });
                commands.extend(walks.into_iter().map(|it| (number, command, it)));
            }
        }
        let writes = operations
            .write
            .map(|handler| self.variants(slots, |walk| walk_write(walk, handler)));
        Walked {
            commands,
            writes: writes.unwrap_or_default(),
        }
    }

    pub fn shapes<'s>(
        &'s mut self,
        slots: &'s mut Slots<'a>,
        found: &'s Findings<'a>,
        shared: &'s Shared<'a>,
        variant: &'s str,
    ) -> Shapes<'s, 'a> {
        Shapes {
            program: &mut self.program,
            model: &mut self.model,
            slots,
            found,
            shared,
            variant,
            within: Vec::new(),
        }
    }

    fn describe_driver(
        &mut self,
        operations: &Operations<'a>,
        walked: Walked<'a>,
        slots: &mut Slots<'a>,
        shared: &Shared<'a>,
    ) -> Driver {
        let path = self.program.path(operations.data.scope);
        let relative = self
            .source
            .as_ref()
            .and_then(|it| path.strip_prefix(it).ok());
        // One from another file serves many drivers.
        let write = operations
            .write
            .filter(|it| it.scope == operations.data.scope);
        let mut driver = Driver {
            source: Some(relative.unwrap_or(path).to_string_lossy().into()),
            handlers: operations
                .ioctl
                .into_iter()
                .chain(write)
                .map(|it| it.name.into())
                .collect(),
            ..Driver::default()
        };
        for (number, command, Variant { value, found }) in &walked.commands {
            let mut name = command.name.map_or(format!("{number:#x}"), String::from);
            name.extend(value.map(|it| format!("_{it}")));
            let mut shapes = self.shapes(slots, found, shared, &name);
            let (argument, returns) = (shapes.argument(*number, command.argument), shapes.result());
            driver.ioctls.push(Ioctl {
                name,
                number: *number,
                variant: *value,
                argument,
                returns,
            });
        }
        for Variant { found, .. } in &walked.writes {
            let mut shapes = self.shapes(slots, found, shared, &operations.key);
            driver.lines.extend(shapes.lines(found.argument));
            let places = [
                Some(found.argument),
                shapes.slots.find(Place::Tail(found.argument)),
            ];
            for pointer in places.into_iter().flatten() {
                if shapes
                    .facts(pointer)
                    .target
                    .is_some_and(|it| it.element().unwrap_or(it).size() != Some(1))
                {
                    driver.written.push(shapes.target(pointer, None, false));
                    break;
                }
            }
        }
        driver
    }
}

fn walk_ioctl<'a>(
    mut walk: Walk<'_, 'a>,
    handler: &'a Function<'a>,
    number: Option<u32>,
    declared: Option<Ty<'a>>,
) -> Findings<'a> {
    let argument = walk.argument();
    if let Some(ty @ (Ty::Record(_) | Ty::Array(..))) = declared {
        walk.note_target(argument, ty);
    }
    let mut values = arguments(handler, |_| None);
    if let [.., command, last] = &mut values[..] {
        (*command, *last) = (Value::command(number.map(i64::from)), Value::Of(argument));
    }
    walk.through(handler, &values);
    walk.finish()
}

fn walk_write<'a>(mut walk: Walk<'_, 'a>, handler: &'a Function<'a>) -> Findings<'a> {
    let (buffer, count) = (walk.argument(), walk.slot(Place::Input));
    walk.through(
        handler,
        &[Value::Unknown, Value::Of(buffer), Value::Of(count)],
    );
    Findings {
        results: Vec::new(),
        ..walk.finish()
    }
}

impl<'a> Shapes<'_, 'a> {
    fn argument(&mut self, number: u32, declared: Option<Ty<'a>>) -> Option<Type> {
        let slot = self.found.argument;
        let facts = self.facts(slot);
        let (is_in, is_out) = (number & 1 << 30 != 0, number & 1 << 31 != 0);
        let is_copied = facts.is_copied_in || facts.is_copied_out;
        // Many a `_IOW(..., int)` takes the number itself.
        let as_number = self.integer(slot, Ty::int(8, false));
        let is_tested = !matches!(
            as_number,
            Type::Int(Int {
                values: Values::Any,
                ..
            })
        ) || !facts.kept_in.is_empty();
        let is_number = !facts.escapes || is_tested && !facts.is_pointer;
        if !is_copied && is_number && declared.or(facts.target).is_none_or(Ty::is_scalar) {
            return Some(as_number);
        }
        let size = u64::from(number >> 16 & 0x3fff);
        let direction = direction(is_in || facts.is_copied_in, is_out || facts.is_copied_out);
        let is_raw = |ty: Ty<'_>| ty.element().unwrap_or(ty).size() == Some(1) && !facts.is_text;
        let to = match (facts.target, declared) {
            (Some(found), Some(declared @ (Ty::Int { .. } | Ty::Enum(_))))
                if is_raw(found) && facts.length.is_none() =>
            {
                let first = self.slots.at(Place::Target(slot));
                self.value(first, declared)
            }
            (Some(found), None)
                if found.is_scalar() && found.size() < Some(size) && (is_in || is_out) =>
            {
                Type::bytes(Some(size))
            }
            (Some(Ty::Record(found)), Some(declared)) if found.union && declared.is_scalar() => {
                Type::bytes(Some(size))
            }
            (None, None) if size > 0 && (is_in || is_out) => Type::bytes(Some(size)),
            (None, None) if !is_copied => return None,
            // `_IOW(..., struct x *)` is a common slip.
            _ => self.target(
                slot,
                declared.map(|it| {
                    if let Ty::Pointer { to, .. } = it {
                        *to
                    } else {
                        it
                    }
                }),
                false,
            ),
        };
        Some(Type::pointer(direction, to))
    }

    /// What the call returns, unless it hands that out through its argument.
    fn result(&self) -> Option<String> {
        let written = self
            .found
            .facts
            .iter()
            .filter(|(slot, it)| it.is_written && self.slots.is_input(**slot));
        let outputs = Vec::from_iter(written.filter_map(|(&slot, _)| self.resource(slot)));
        let new_file = self
            .found
            .new_file
            .and_then(|it| self.shared.drivers.get(it));
        let results = self
            .found
            .results
            .iter()
            .filter_map(|&it| self.resource(it));
        let mut all = new_file
            .map(|it| format!("fd_{it}"))
            .into_iter()
            .chain(results);
        all.find(|it| !outputs.contains(it))
    }
}
