//! Copies between the program's memory and the kernel's, which show what a pointer points to.

use super::places::Located;
use super::value::{Typed, unknown};
use super::{Length, Place, Slot, Value, Walk};
use crate::c::{Expr, Ty};

/// Where in the program's memory a copy starts.
#[derive(Clone, Copy)]
enum Remote {
    /// At what this pointer points to, or at this array.
    Target(Slot),
    /// At a field of a struct whose type is known already.
    Field(Slot),
}

fn is_bytes(ty: Ty<'_>) -> bool {
    matches!(ty, Ty::Unknown | Ty::Void | Ty::Int { bytes: 1, .. })
}

/// Whether the type is a union of the arguments of all commands.
fn is_medley(ty: Ty<'_>) -> bool {
    matches!(ty, Ty::Record(record) if record.union && record.name.starts_with('#'))
}

impl<'a> Walk<'_, 'a> {
    /// A value takes a type, which for a pointer tells what the input holds.
    pub(super) fn convert(&mut self, value: Value<'a>, ty: Ty<'a>) -> Value<'a> {
        let Ty::Pointer { to, user } = ty else {
            return value;
        };
        let to = self.complete(*to);
        let pointer = match self.contents(value) {
            Value::Of(slot) if user && self.slots.is_input(slot) => {
                self.facts(slot).is_pointer = true;
                slot
            }
            Value::Copy(slot) => slot,
            // An array of bytes that holds a struct.
            Value::Address(slot)
                if self.slots.is_input(slot)
                    && to.tag().is_some()
                    && matches!(
                        self.types.get(&slot),
                        Some(Ty::Array(Ty::Int { bytes: 1, .. }, _))
                    ) =>
            {
                slot
            }
            _ => return value,
        };
        let is_netlink = matches!(to.tag(), Some("nlattr" | "nlmsghdr"));
        // The kernel's helpers read bytes in larger units, as those for addresses do.
        let is_shortcut = to.is_scalar() && !user && self.frame().function.is_library;
        if to.size().is_some()
            && !is_shortcut
            && (user || to.is_plain())
            && !is_bytes(to)
            && !is_netlink
        {
            self.note_target(pointer, to);
        }
        value
    }

    /// Says what a pointer points to. The first struct counts, or a later one that starts with it.
    pub fn note_target(&mut self, pointer: Slot, ty: Ty<'a>) {
        let is_better = match (self.facts(pointer).target, ty) {
            (None, _) => true,
            (Some(Ty::Record(old)), Ty::Record(new)) => {
                let first = new.members.first().and_then(|it| it.ty.tag());
                is_medley(Ty::Record(old)) || first == Some(old.name)
            }
            (Some(old @ Ty::Record(_)), _) => is_medley(old) && !is_bytes(ty),
            (Some(_), new) if is_medley(new) => false,
            (Some(old), new) => is_bytes(old) || matches!(new, Ty::Record(_)),
        };
        if is_better {
            let facts = self.facts(pointer);
            facts.target = Some(ty);
            facts.length.take_if(|it| *it == Length::Any);
            // The handler may have looked at the first field by itself.
            let peeked = self
                .slots
                .find(Place::Target(pointer))
                .and_then(|it| self.found.facts.get(&it));
            if let (Some(peeked), Some(field)) =
                (peeked.cloned(), self.first_field(Remote::Target(pointer)))
            {
                self.found.facts.entry(field).or_insert(peeked);
            }
        }
        self.note_passed(pointer, ty);
    }

    fn note_passed(&mut self, pointer: Slot, ty: Ty<'a>) {
        let record = match ty {
            Ty::Array(of, _) => return self.note_passed(pointer, *of),
            Ty::Record(record) if !self.passed.contains_key(record.name) => record,
            _ => return,
        };
        self.passed.insert(record.name, pointer);
        for member in record.members {
            // An answer is filled in before the copy shows that it is one.
            let earlier = self.slots.find(Place::Member(record.name, member.name));
            if let Some(earlier) = earlier.filter(|it| self.found.facts.contains_key(it)) {
                let field = Place::Field(self.found.argument, record.name, member.name);
                let field = self.slots.at(field);
                self.note_output(field, earlier);
                self.facts(field).is_written = self.facts(earlier).is_written;
            }
            self.note_passed(pointer, member.ty);
        }
    }

    pub(super) fn note_length(&mut self, array: Slot, length: Length) {
        let known = &mut self.facts(array).length;
        if matches!(known, None | Some(Length::Any)) {
            *known = Some(length);
        }
    }

    fn remote(&mut self, (value, ty): Typed<'a>) -> Option<Remote> {
        let remote = match value {
            Value::Of(slot) => Remote::Target(slot),
            Value::From(slot, _) => Remote::Target(self.slots.at(Place::Tail(slot))),
            Value::Address(slot) => match self.slots.place(slot) {
                Place::Target(pointer) => Remote::Target(pointer),
                _ if matches!(ty, Ty::Array(..)) => Remote::Target(slot),
                _ => Remote::Field(slot),
            },
            _ => return None,
        };
        let (Remote::Target(slot) | Remote::Field(slot)) = remote;
        self.slots.is_input(slot).then_some(remote)
    }

    /// Notes the direction of a copy, and returns the slot of its first value.
    fn note_copy(&mut self, remote: Remote, is_in: bool) -> Slot {
        let (Remote::Target(slot) | Remote::Field(slot)) = remote;
        let outer = match self.slots.place(slot) {
            Place::Field(_, record, _) if !self.facts(slot).is_pointer => {
                self.passed.get(record).copied()
            }
            Place::Tail(pointer) => Some(pointer),
            _ => None,
        };
        for slot in outer.into_iter().chain([slot]) {
            let facts = self.facts(slot);
            facts.is_copied_in |= is_in;
            facts.is_copied_out |= !is_in;
        }
        match remote {
            Remote::Target(pointer) => self.slots.at(Place::Target(pointer)),
            Remote::Field(field) => field,
        }
    }

    /// `get_user` and `put_user`, which are macros that take a variable.
    pub(super) fn single_transfer(
        &mut self,
        name: &str,
        written: &'a [Expr<'a>],
    ) -> Option<Typed<'a>> {
        let is_in = match name.trim_start_matches("unsafe_") {
            "get_user" => true,
            "put_user" => false,
            _ => return None,
        };
        let [near, pointer, ..] = written else {
            return None;
        };
        let (near, pointer) = (self.locate(near), self.evaluate(pointer));
        let Some(remote) = self.remote(pointer) else {
            return Some(unknown());
        };
        if let (Remote::Target(slot), Some(ty)) = (remote, pointer.1.element()) {
            self.note_target(slot, ty);
        }
        let far = self.note_copy(remote, is_in);
        let far = self.first_field(remote).unwrap_or(far);
        match near {
            Located::Slot(slot, ty) if is_in => self.receive(slot, ty, far),
            _ if is_in => {}
            near => {
                let value = self.load(near).0;
                self.assign(far, Ty::Unknown, value);
            }
        }
        Some(unknown())
    }

    /// One number that is taken from the start of a struct is its first field.
    fn first_field(&mut self, remote: Remote) -> Option<Slot> {
        let Remote::Target(pointer) = remote else {
            return None;
        };
        let Ty::Record(record) = self.facts(pointer).target? else {
            return None;
        };
        Some(self.slots.at(Place::Field(
            self.found.argument,
            record.name,
            record.members.first()?.name,
        )))
    }

    fn receive(&mut self, near: Slot, ty: Ty<'a>, far: Slot) {
        self.facts(far).is_read = true;
        if !self.slots.is_input(near) {
            self.assign(near, ty, Value::Of(far));
        }
    }

    pub(super) fn transfer(&mut self, name: &str, arguments: &[Typed<'a>]) -> Option<Typed<'a>> {
        let text = (Value::Unknown, Ty::Unknown);
        let (near, far, size, is_in) = match (name, arguments) {
            (
                "copy_from_user"
                | "copy_from_sockptr"
                | "copy_safe_from_sockptr"
                | "strncpy_from_user"
                | "strncpy_from_sockptr",
                &[near, far, size, ..],
            ) => match name {
                "copy_safe_from_sockptr" => (near, size, far.0, true),
                _ => (near, far, size.0, true),
            },
            ("copy_struct_from_user" | "copy_struct_from_sockptr", &[near, size, far, _]) => {
                (near, far, size.0, true)
            }
            ("simple_write_to_buffer", &[near, _, _, far, size]) => (near, far, size.0, true),
            ("copy_to_user" | "copy_to_sockptr", &[far, near, size]) => (near, far, size.0, false),
            ("clear_user", &[far, size]) => (text, far, size.0, false),
            (
                "memdup_user" | "vmemdup_user" | "memdup_user_nul" | "strndup_user"
                | "memdup_sockptr" | "memdup_sockptr_nul",
                &[far, size],
            ) => (text, far, size.0, true),
            ("memdup_array_user" | "vmemdup_array_user", &[far, count, size]) => {
                (text, far, self.arithmetic("*", count, size.0), true)
            }
            ("import_ubuf", &[_, far, size, _]) => (text, far, size.0, true),
            _ => return None,
        };
        let Some(remote) = self.remote(far) else {
            return Some(unknown());
        };
        if let (Value::Of(pointer), Remote::Target(_)) = (far.0, remote) {
            self.facts(pointer).is_pointer = true;
        }
        let (first, near) = (self.note_copy(remote, is_in), self.with_own_type(near));
        let element = self.complete(near.1.element().unwrap_or(Ty::Unknown));
        let is_single = element.is_scalar()
            && !matches!(near.1, Ty::Array(..))
            && match size.likely_number() {
                Some(size) => element.size() == Some(size as u64),
                None => {
                    matches!(near.0, Value::Address(_))
                        && !is_bytes(element)
                        && !self.is_allocated(near.0)
                }
            };
        if is_single {
            match near.0 {
                Value::Address(slot) if is_in => self.receive(slot, element, first),
                _ if is_in => {}
                _ => {
                    let located = self.target(near);
                    let value = self.load(located).0;
                    self.assign(first, Ty::Unknown, value);
                }
            }
        }
        let Remote::Target(pointer) = remote else {
            return Some(unknown());
        };
        self.facts(pointer).is_text |= name.starts_with("strn");
        self.note_extent(
            pointer,
            near.1,
            if is_single {
                Value::Number(0, None)
            } else {
                size
            },
        );
        if let (Value::Address(buffer) | Value::Of(buffer), true) = (near.0, is_in && !is_single) {
            self.store(buffer, Value::Copy(pointer));
        }
        Some(match name.contains("dup") {
            true => (Value::Copy(pointer), Ty::Unknown),
            false => unknown(),
        })
    }

    /// Undoes a cast to `void *`, as by a helper that copies for all commands.
    fn with_own_type(&self, (value, ty): Typed<'a>) -> Typed<'a> {
        let own = match (value, ty.element()) {
            (Value::Address(slot), Some(Ty::Void)) => self.types.get(&slot),
            _ => None,
        };
        match own {
            Some(&array @ Ty::Array(..)) => (value, array),
            Some(&own) => (
                value,
                Ty::Pointer {
                    to: self.program.arena.alloc(own),
                    user: false,
                },
            ),
            None => (value, ty),
        }
    }

    fn is_allocated(&self, value: Value<'a>) -> bool {
        let mut locals = self.frames.iter().flat_map(|it| &it.locals);
        let Value::Address(slot) = value else {
            return false;
        };
        self.slots.place(slot) == Place::Local && locals.all(|it| it.slot != slot)
    }

    /// `size` bytes are copied between the pointer's target and a buffer of this type.
    pub(super) fn note_extent(&mut self, pointer: Slot, buffer: Ty<'a>, size: Value<'a>) {
        // A second copy takes the struct again, with as much as one of its fields asks for.
        if let (Some(Ty::Record(record)), Some(count)) =
            (self.facts(pointer).target, self.input(size))
            && matches!(self.slots.place(count), Place::Field(_, owner, _) if owner == record.name)
        {
            let tail = self.slots.at(Place::Tail(pointer));
            self.facts(tail).target.get_or_insert(Ty::int(1, false));
            return self.note_length(
                tail,
                match size {
                    Value::Of(_) => Length::Whole(count),
                    Value::From(_, 1) => Length::Bytes(count),
                    _ => Length::Elements(count),
                },
            );
        }
        let element = self.complete(buffer.element().unwrap_or(Ty::Unknown));
        let element = match element {
            Ty::Array(of, _) => *of,
            _ if element.size().is_none() => Ty::int(1, false),
            _ => element,
        };
        let each = element.size().unwrap_or(1).max(1) as i64;
        let is_open = match element {
            Ty::Record(record) => {
                let last = record.members.last().map(|it| it.ty);
                record.union || matches!(last, Some(Ty::Array(_, None | Some(0))))
            }
            _ => false,
        };
        let (ty, length) = match (size, size.likely_number()) {
            _ if is_open => (element, None),
            (_, Some(bytes)) if bytes <= each => (element, None),
            (_, Some(bytes)) => {
                let of = self.program.arena.alloc(element);
                (Ty::Array(of, Some((bytes / each) as u64)), None)
            }
            (Value::Of(slot) | Value::From(slot, 1), _) if self.slots.is_input(slot) => {
                (element, Some(Length::Bytes(slot)))
            }
            (Value::From(slot, scale @ (2 | 4 | 8)), _)
                if self.slots.is_input(slot) && each == 1 =>
            {
                (Ty::int(scale as u8, false), Some(Length::Elements(slot)))
            }
            (Value::From(slot, _), _) if self.slots.is_input(slot) => {
                (element, Some(Length::Elements(slot)))
            }
            _ => (
                element,
                (each == 1 || matches!(buffer, Ty::Array(..))).then_some(Length::Any),
            ),
        };
        let known = self.facts(pointer).target;
        if let (Some(Ty::Record(_)), true) = (known, is_bytes(ty.element().unwrap_or(ty))) {
            return;
        }
        match (known, ty) {
            (Some(Ty::Array(Ty::Int { bytes: 1, .. }, _)), _) | (None, _) => {
                self.facts(pointer).target = None;
            }
            _ => {}
        }
        self.note_target(pointer, ty);
        if let Some(length) = length {
            self.note_length(pointer, length);
        }
    }
}
