//! Finds what a name, a member or an element stands for.

use super::facts::Candidate;
use super::value::{Typed, unknown};
use super::walk::Stored;
use super::{CommandPart, Data, Length, Place, Slot, Value, Walk};
use crate::c::{Expr, Ty};

/// What an expression names.
pub(super) enum Located<'a> {
    Slot(Slot, Ty<'a>),
    Value(Typed<'a>),
}

impl<'a> Walk<'_, 'a> {
    pub(super) fn locate(&mut self, expr: &'a Expr<'a>) -> Located<'a> {
        match *expr {
            Expr::Name(name) => self.name(name),
            Expr::Member(base, name) => {
                let base = self.evaluate(base);
                self.member(base, name)
            }
            Expr::Index(base, index) => {
                let (base, index) = (self.evaluate(base), self.evaluate(index).0);
                self.element(base, index)
            }
            Expr::Unary("*", pointer) => {
                let pointer = self.evaluate(pointer);
                self.target(pointer)
            }
            _ => Located::Value(self.evaluate(expr)),
        }
    }

    pub(super) fn load(&mut self, located: Located<'a>) -> Typed<'a> {
        let (slot, ty) = match located {
            Located::Slot(slot, ty) => (slot, ty),
            Located::Value(typed) => return typed,
        };
        if self.slots.is_input(slot) {
            let facts = self.facts(slot);
            facts.is_read |= !facts.is_written;
        }
        let value = match (ty, self.stored.get(&slot)) {
            // A `sockptr_t` is a pointer in a struct.
            (
                Ty::Record(_),
                Some(&Stored {
                    value: value @ Value::Of(_),
                    ..
                }),
            ) => value,
            (Ty::Array(..) | Ty::Record(_), _) => {
                self.types.insert(slot, ty);
                Value::Address(slot)
            }
            (_, Some(stored)) => stored.value,
            (_, None) => Value::Of(slot),
        };
        (value, ty)
    }

    fn name(&mut self, name: &'a str) -> Located<'a> {
        if let Some(local) = self.local(name) {
            return Located::Slot(local.slot, local.ty);
        }
        let scope = self.scope();
        let value = if let Some(number) = self.program.constant(&Expr::Name(name), scope) {
            Value::Number(number, Some(name))
        } else if let Some(function) = self.program.function(name, scope) {
            Value::Function(function)
        } else if let Some(object) = self.program.object(name, scope) {
            let is_fixed =
                |data: &Data<'_>| data.is_table() || !matches!(object.ty, Ty::Pointer { .. });
            return match Data::of(self.program, object) {
                value @ Value::Data(data) if is_fixed(data) && !data.is_empty() => {
                    Located::Value((value, object.ty))
                }
                value @ (Value::Number(..) | Value::Text(_)) if object.is_const => {
                    Located::Value((value, object.ty))
                }
                _ => Located::Slot(self.slots.at(Place::Global(name)), object.ty),
            };
        } else {
            return Located::Slot(self.slots.at(Place::Global(name)), Ty::Unknown);
        };
        Located::Value((value, Ty::Unknown))
    }

    pub(super) fn member(&mut self, (base, base_ty): Typed<'a>, name: &'a str) -> Located<'a> {
        let scope = self.scope();
        let record = self.program.record(base_ty, scope);
        let found = record.and_then(|it| it.member(name));
        let ty = found.map_or(Ty::Unknown, |it| it.1.ty);
        match base {
            Value::Data(data) if !data.is_table() => match data.member(self.program, name) {
                value @ (Value::Function(_) | Value::Text(_)) => {
                    return Located::Value((value, ty));
                }
                value @ (Value::Data(_) | Value::Number(..)) if data.is_fixed => {
                    return Located::Value((value, ty));
                }
                _ => {}
            },
            Value::Data(table) | Value::Row(table) => {
                let rows = Vec::from_iter(table.rows(self.program).iter().map(|it| it.value));
                return Located::Value((self.column(table, &rows, name), ty));
            }
            Value::Column(table, rows) => {
                return Located::Value((self.column(table, rows, name), ty));
            }
            Value::Attribute(slot) if name == "nla_type" => {
                return Located::Value((Value::AttributeType(slot), ty));
            }
            _ => {}
        }
        let tag = found.map(|it| it.0.name);
        let Some(tag) = tag.or_else(|| Some(base_ty.innermost_tag()?.0)) else {
            return Located::Value(unknown());
        };
        let place = match self.passed.contains_key(tag) {
            true => Place::Field(self.found.argument, tag, name),
            false => Place::Member(tag, name),
        };
        let slot = self.slots.at(place);
        if let Some(choice) = self
            .choice
            .filter(|it| (it.record, it.member) == (tag, name) && self.slots.is_input(slot))
        {
            self.facts(slot).exact = Some(choice.value);
            self.facts(slot).is_read = true;
            return Located::Value((Value::Command(Some(choice.value), CommandPart::Other), ty));
        }
        // A union of the arguments of all commands: the member that is used is this command's.
        if let (Value::Copy(pointer), Some((owner, _))) = (self.contents(base), found)
            && owner.union
            && let Ty::Record(_) = ty
        {
            self.note_target(pointer, ty);
        }
        Located::Slot(slot, ty)
    }

    fn column(&mut self, table: &'a Data<'a>, rows: &[Value<'a>], name: &str) -> Value<'a> {
        let mut member = |row: &Value<'a>| match row {
            Value::Data(row) => row.member(self.program, name),
            _ => Value::Unknown,
        };
        let chosen = self.chosen_rows.iter().find(|(it, _)| it.is(table));
        if let Some(row) = chosen.and_then(|&(_, at)| rows.get(at)) {
            return member(row);
        }
        let values = Vec::from_iter(rows.iter().map(member));
        Value::Column(table, self.program.arena.alloc_slice_copy(&values))
    }

    /// What a buffer or a table was filled with, or else the value itself.
    pub(super) fn contents(&self, value: Value<'a>) -> Value<'a> {
        let (Value::Address(slot) | Value::Of(slot)) = value else {
            return value;
        };
        match self.stored.get(&slot).map(|it| it.value) {
            Some(filled @ (Value::Copy(_) | Value::Attributes(_))) => filled,
            Some(inner @ Value::Address(next)) if next > slot => self.contents(inner),
            _ => value,
        }
    }

    /// `*pointer`.
    pub(super) fn target(&mut self, (pointer, ty): Typed<'a>) -> Located<'a> {
        let to = self.complete(ty.element().unwrap_or(Ty::Unknown));
        match (pointer, self.contents(pointer)) {
            (Value::Address(slot), _) if matches!(to, Ty::Pointer { .. }) => {
                Located::Slot(slot, to)
            }
            (_, Value::Copy(slot) | Value::Of(slot)) => {
                Located::Slot(self.slots.at(Place::Target(slot)), to)
            }
            (Value::Address(slot), _) if matches!(ty, Ty::Array(..)) => {
                Located::Slot(self.slots.at(Place::Target(slot)), to)
            }
            (Value::Address(slot), _) => Located::Slot(slot, to),
            (Value::Row(table), _) => self.row(table, Value::Unknown, to),
            _ => Located::Value((pointer, to)),
        }
    }

    pub(super) fn element(&mut self, (base, base_ty): Typed<'a>, index: Value<'a>) -> Located<'a> {
        let ty = self.complete(base_ty.element().unwrap_or(Ty::Unknown));
        let input = self.input(index);
        if let (Some(index), Ty::Array(_, Some(length @ 1..=0xffff_ffff))) = (input, base_ty) {
            self.note_limit(index, length as i64 - 1);
        }
        let array = match self.contents(base) {
            Value::Attributes(nest) => return Located::Value((self.attribute(nest, index), ty)),
            Value::Data(table) | Value::Row(table) => return self.row(table, index, ty),
            Value::Copy(slot) | Value::Of(slot) | Value::Address(slot) => slot,
            _ => return Located::Value((Value::Unknown, ty)),
        };
        let counter = index.source().and_then(|it| self.found.facts.get(&it));
        match counter.and_then(|it| it.below) {
            Some(count) if self.slots.is_input(array) => {
                self.note_length(array, Length::Elements(count));
            }
            _ if self.slots.is_input(array) => {}
            // Plain numbers are data, and their positions no handles.
            _ if matches!(ty, Ty::Pointer { .. } | Ty::Record(_)) => self.note_key(array, index),
            _ => input
                .into_iter()
                .for_each(|it| self.facts(it).is_small = true),
        }
        Located::Slot(self.slots.at(Place::Target(array)), ty)
    }

    fn row(&mut self, table: &'a Data<'a>, index: Value<'a>, ty: Ty<'a>) -> Located<'a> {
        if let Some(position) = index.likely_number() {
            let value = match (index, table.row(self.program, position)) {
                // A table that turns one command into another.
                (Value::Command(..), Value::Number(number, _)) => Value::command(Some(number)),
                (_, value) => value,
            };
            return Located::Value((value, ty));
        }
        let rows = table.rows(self.program);
        if let Value::Command(_, part) = index {
            for row in &rows {
                let members = row.value.data().map(|it| it.members(self.program));
                let labels = members.iter().flatten().map(|it| it.label());
                let labels = labels
                    .filter(Option::is_some)
                    .chain([row.label.or(row.value.label())]);
                self.found.candidates.extend(labels.map(|label| Candidate {
                    number: row.position,
                    label,
                    part,
                    scope: table.scope,
                }));
            }
        }
        if let Some(input) = self.input(index) {
            let facts = self.facts(input);
            facts.values.extend(rows.iter().map(|it| it.position));
            facts.selects = true;
        }
        let values = Vec::from_iter(rows.iter().map(|it| it.value));
        let chosen = self.chosen_rows.iter().find(|(it, _)| it.is(table));
        let value = match chosen.and_then(|&(_, at)| values.get(at)) {
            Some(&value) => value,
            None => Value::Column(table, self.program.arena.alloc_slice_copy(&values)),
        };
        Located::Value((value, ty))
    }
}
