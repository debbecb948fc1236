//! Evaluates expressions, and assignments.

use super::places::Located;
use super::value::{Typed, unknown};
use super::{Length, Place, Role, Slot, Value, Walk};
use crate::c::{self, Expr, Ty};

impl<'a> Walk<'_, 'a> {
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
                    Located::Slot(slot, ty) => {
                        self.types.insert(slot, ty);
                        (Value::Address(slot), ty)
                    }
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
