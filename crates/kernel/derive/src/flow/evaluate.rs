//! Evaluates expressions: names, members, elements, arithmetic and assignments.

use super::facts::Candidate;
use super::run::Stored;
use super::value::{Typed, unknown};
use super::{CommandPart, Data, Length, Place, Role, Run, Slot, Value};
use crate::c::{self, Expr, Ty};

/// What an expression names.
pub(super) enum Located<'a> {
    Slot(Slot, Ty<'a>),
    Value(Typed<'a>),
}

impl<'a> Run<'_, 'a> {
    pub(super) fn evaluate(&mut self, expr: &'a Expr<'a>) -> Typed<'a> {
        self.steps += 1;
        let value = match *expr {
            Expr::Unknown => Value::Unknown,
            Expr::Number(number) => Value::Number(number, None),
            Expr::Text(text) => Value::Text(text),
            Expr::Type(ty) => return (Value::Unknown, *ty),
            Expr::Name(_) | Expr::Member(..) | Expr::Index(..) | Expr::Unary("*", _) => {
                let located = self.locate(expr);
                return self.load(located);
            }
            Expr::Unary("&", inner) => {
                let (value, ty) = match self.locate(inner) {
                    Located::Slot(slot, ty) => (Value::Address(slot), ty),
                    Located::Value(typed) => typed,
                };
                let to = self.program.arena.alloc(ty);
                return (value, Ty::Pointer { to, user: false });
            }
            Expr::Unary("!", _)
            | Expr::Binary("&&" | "||" | "==" | "!=" | "<" | "<=" | ">" | ">=", ..) => {
                let holds = self.test(expr, None);
                holds.map_or(Value::Unknown, |it| Value::Number(it.into(), None))
            }
            Expr::Unary(operator, inner) => {
                let number = self.evaluate(inner).0.number();
                let result = number.and_then(|it| c::unary(operator, it));
                result.map_or(Value::Unknown, |it| Value::Number(it, None))
            }
            Expr::Step(inner) => return self.step(inner),
            Expr::Binary(",", left, right) => {
                self.evaluate(left);
                return self.evaluate(right);
            }
            Expr::Binary(operator, left, right) => {
                let (left, right) = (self.evaluate(left), self.evaluate(right));
                return (self.arithmetic(operator, left, right.0), left.1);
            }
            Expr::Assign(left, right) => {
                let value = self.evaluate(right).0;
                let Located::Slot(slot, ty) = self.locate(left) else {
                    return unknown();
                };
                return (self.assign(slot, ty, value), ty);
            }
            Expr::Choice([condition, yes, no]) => {
                if let Some(holds) = self.test(condition, None) {
                    return self.evaluate(if holds { yes } else { no });
                }
                let (yes, no) = self.perhaps(|this| (this.evaluate(yes), this.evaluate(no)));
                return (self.best_of(&[no.0, yes.0]), yes.1);
            }
            Expr::Call(callee, arguments) => return self.call(expr, callee, arguments, None),
            Expr::Cast(ty, inner) => {
                let value = match self.evaluate(inner).0 {
                    Value::Number(number, label) => Value::Number(ty.narrow(number), label),
                    value => self.convert(value, *ty),
                };
                return (value, *ty);
            }
            Expr::SizeOf(inner) => {
                let ty = match self.locate(inner) {
                    Located::Slot(_, ty) | Located::Value((_, ty)) => self.complete(ty),
                };
                let size = ty.size();
                size.map_or(Value::Unknown, |it| Value::Number(it as i64, None))
            }
            Expr::Block(statements) => return self.block_value(statements),
            Expr::List(items) => {
                for (_, item) in items {
                    self.evaluate(item);
                }
                Value::Unknown
            }
        };
        (value, Ty::Unknown)
    }

    /// `struct x y = { .a = b }` stores into `y.a`.
    pub(super) fn initialise(&mut self, ty: Ty<'a>, items: &'a [(c::Key<'a>, Expr<'a>)]) {
        for (key, item) in items {
            let value = self.evaluate(item).0;
            if let c::Key::Member(name) = key
                && let Located::Slot(slot, ty) = self.member((Value::Unknown, ty), name)
            {
                self.assign(slot, ty, value);
            }
        }
    }

    pub(super) fn complete(&mut self, ty: Ty<'a>) -> Ty<'a> {
        let scope = self.scope();
        self.program.complete(ty, scope)
    }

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
            (Ty::Array(..) | Ty::Record(_), _) => Value::Address(slot),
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

    fn member(&mut self, (base, base_ty): Typed<'a>, name: &'a str) -> Located<'a> {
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

    fn element(&mut self, (base, base_ty): Typed<'a>, index: Value<'a>) -> Located<'a> {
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
            return Located::Value((table.row(self.program, position), ty));
        }
        let rows = table.rows(self.program);
        if let Value::Command(_, part) = index {
            for row in &rows {
                let members = row.value.data().map(|it| it.members(self.program));
                let labels = members.iter().flatten().map(|it| it.label());
                let labels = labels.filter(Option::is_some).chain([row.label]);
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

    /// The slot of the program's that a value is taken or computed from.
    pub(super) fn input(&self, value: Value<'a>) -> Option<Slot> {
        value.source().filter(|&slot| self.slots.is_input(slot))
    }

    fn step(&mut self, operand: &'a Expr<'a>) -> Typed<'a> {
        let Located::Slot(slot, ty) = self.locate(operand) else {
            return unknown();
        };
        match self.stored.get(&slot).map(|it| it.value) {
            Some(Value::Data(table)) => self.store(slot, Value::Row(table)),
            Some(Value::Number(..) | Value::Perhaps(_)) => self.store(slot, Value::Unknown),
            Some(Value::Of(input) | Value::Copy(input))
                if self.slots.is_input(input) && matches!(ty, Ty::Pointer { .. }) =>
            {
                self.note_length(input, Length::Any);
            }
            _ => {}
        }
        if !self.slots.is_input(slot) {
            self.facts(slot).is_fresh = true;
        }
        self.load(Located::Slot(slot, ty))
    }

    pub(super) fn arithmetic(
        &mut self,
        operator: &str,
        (left, ty): Typed<'a>,
        right: Value<'a>,
    ) -> Value<'a> {
        let computed = (left.likely_number().zip(right.likely_number()))
            .and_then(|(left, right)| c::binary(operator, left, right));
        let steps_over_records = matches!(
            ty.element(),
            Some(Ty::Record(_) | Ty::Tag(_) | Ty::Pointer { .. })
        );
        match (left, right) {
            (Value::Command(_, part), other) | (other, Value::Command(_, part)) => {
                let part = match (part, operator, other.number()) {
                    (CommandPart::Bits(bits), "&", Some(mask)) => {
                        CommandPart::Bits(bits & mask as u32)
                    }
                    (CommandPart::Bits(u32::MAX), ">>", Some(8)) | (CommandPart::Type, "&", _) => {
                        CommandPart::Type
                    }
                    _ => CommandPart::Other,
                };
                match other.number() {
                    Some(_) => Value::Command(computed, part),
                    None => Value::Unknown,
                }
            }
            (Value::Number(_, first), Value::Number(_, second)) => {
                computed.map_or(Value::Unknown, |it| Value::Number(it, first.or(second)))
            }
            _ if computed.is_some() => computed.map_or(Value::Unknown, Value::Perhaps),
            (Value::Data(_), _) | (Value::Of(_) | Value::Address(_), Value::Of(_))
                if operator == "+" && steps_over_records =>
            {
                match self.element((left, ty), right) {
                    Located::Slot(slot, _) => Value::Address(slot),
                    Located::Value((value, _)) => value,
                }
            }
            (Value::Copy(slot), _) if operator == "+" => {
                if let Some(offset) = right.likely_number() {
                    self.facts(slot).header_size.get_or_insert(offset);
                }
                left
            }
            (Value::Address(_) | Value::Attribute(_), _) => {
                if let Some(offset) = self.input(right) {
                    self.facts(offset).is_small = true;
                }
                left
            }
            _ => self.compute(operator, (left, ty), right),
        }
    }

    /// Arithmetic on what slots hold.
    fn compute(&mut self, operator: &str, (left, ty): Typed<'a>, right: Value<'a>) -> Value<'a> {
        let (value, other) = match left.source() {
            Some(_) => (left, right),
            None => (right, left),
        };
        let (slot, scale) = match value {
            Value::Of(slot) => (slot, 1),
            Value::From(slot, scale) => (slot, scale),
            _ => return Value::Unknown,
        };
        match (operator, other.likely_number()) {
            ("*", Some(factor)) => Value::From(slot, scale.wrapping_mul(factor)),
            ("&", Some(mask)) => {
                if let Value::Of(_) = value {
                    self.note_bits(slot, mask, None);
                }
                Value::From(slot, scale)
            }
            // `1 << x`
            ("<<", Some(_)) if left.source().is_none() => {
                self.note_limit(slot, 63);
                Value::Unknown
            }
            (_, Some(_)) => Value::From(slot, scale),
            // A handle may be put together from an index and a generation.
            ("|" | "^", None) => {
                let other = other.source().filter(|&it| self.slots.is_joined(it));
                Value::From(other.unwrap_or(slot), 1)
            }
            ("+", None) if matches!(ty, Ty::Pointer { user: true, .. }) => {
                if let Some(count) = right.source().and_then(|it| self.facts(it).below) {
                    self.note_length(slot, Length::Elements(count));
                }
                left
            }
            _ => {
                for input in [left, right].map(|it| self.input(it)).into_iter().flatten() {
                    self.facts(input).is_small |= matches!(operator, "+" | "-" | "*");
                }
                Value::Unknown
            }
        }
    }

    /// Returns what the slot holds afterwards.
    pub(super) fn assign(&mut self, slot: Slot, ty: Ty<'a>, value: Value<'a>) -> Value<'a> {
        let value = self.convert(value, ty);
        if self.slots.is_input(slot) {
            self.facts(slot).is_written = true;
            if let Some(source) = value.source() {
                self.note_output(slot, source);
            }
            return Value::Of(slot);
        }
        if self.slots.place(slot) == Place::Local {
            let value = match value {
                Value::Number(number @ 2.., _) => Value::Perhaps(number),
                Value::Number(..) | Value::Unknown => Value::Of(self.slots.at(Place::Local)),
                _ => value,
            };
            let old = self.stored.get(&slot);
            let old = old.filter(|old| old.doubt < self.doubt).map(|it| it.value);
            if old.is_none_or(|old| self.worth(old) <= self.worth(value)) {
                self.store(slot, value);
            }
            return value;
        }
        if let Some(source) = value.source().filter(|_| !matches!(ty, Ty::Pointer { .. })) {
            self.note_output(slot, source);
            self.facts(slot).is_written = true;
        }
        match (value, value.source()) {
            (_, Some(source)) if self.slots.is_input(source) => {
                let facts = self.facts(source);
                facts.is_kept = true;
                facts
                    .kept_in
                    .extend(matches!(value, Value::Of(_)).then_some(slot));
            }
            (_, Some(source)) if self.slots.place(source) != Place::Local => {}
            (Value::Unknown, _) | (_, Some(_)) => self.facts(slot).is_fresh = true,
            _ => {}
        }
        if self.is_followed(value) {
            self.store(slot, value);
            if let Place::Member(record, _) = self.slots.place(slot)
                && !matches!(
                    (value, ty),
                    (Value::Of(_) | Value::From(..), Ty::Int { .. })
                )
            {
                self.carriers.insert(record);
            }
        }
        value.source().map_or(Value::Of(slot), |_| value)
    }

    /// Notes that `output` gets what `source` holds.
    pub(super) fn note_output(&mut self, output: Slot, source: Slot) {
        let role = self.found.facts.get(&source).and_then(|it| it.role);
        if source == self.new_descriptor || role == Some(Role::NewDescriptor) {
            self.facts(output).role = Some(Role::NewDescriptor);
        } else {
            self.slots.join(output, source);
        }
    }

    /// Whether the value says something of what the program passed.
    pub(super) fn is_followed(&self, value: Value<'a>) -> bool {
        match self.contents(value) {
            Value::Of(slot) | Value::From(slot, _) | Value::Address(slot) => {
                self.slots.is_input(slot)
            }
            Value::Command(..) | Value::Copy(_) | Value::Attribute(_) | Value::Attributes(_) => {
                true
            }
            _ => false,
        }
    }

    /// How much would be lost by forgetting the value.
    fn worth(&self, value: Value<'a>) -> u8 {
        match value {
            Value::Unknown | Value::Number(..) => 0,
            Value::Perhaps(_) => 1,
            _ if self.is_followed(value) => 3,
            Value::Of(slot) | Value::From(slot, _) => {
                let is_plain = self.slots.place(slot) == Place::Local
                    && slot != self.new_descriptor
                    && !self.slots.is_joined(slot);
                if is_plain { 1 } else { 2 }
            }
            _ => 2,
        }
    }

    /// One value to stand for all that an expression may have. Of equals, the last.
    pub(super) fn best_of(&self, values: &[Value<'a>]) -> Value<'a> {
        match values.iter().max_by_key(|&&it| self.worth(it)) {
            Some(&only) if values.len() == 1 => only,
            Some(Value::Number(..) | Value::Command(Some(_), _)) | None => Value::Unknown,
            Some(&best) => best,
        }
    }
}
