//! Arithmetic on commands, pointers and inputs.

use super::places::Located;
use super::value::Typed;
use super::{CommandPart, Length, Place, Value, Walk};
use crate::c::{self, Ty};

impl<'a> Walk<'_, 'a> {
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
                let header = self
                    .facts(slot)
                    .target
                    .filter(|it| it.tag().is_some())
                    .and_then(Ty::size);
                let unit = ty.element().and_then(Ty::size).unwrap_or(1);
                let offset = right
                    .likely_number()
                    .map(|it| (it as u64).wrapping_mul(unit));
                match self.slots.place(slot) {
                    Place::Attribute(..) | Place::Each(_) | Place::Tail(_) => left,
                    _ if header.is_some() && header == offset => {
                        Value::Copy(self.slots.at(Place::Tail(slot)))
                    }
                    _ => left,
                }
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
            ("|" | "^" | "+", None)
                if operator != "+" || self.input(left).or(self.input(right)).is_none() =>
            {
                let joined = other.source().filter(|&it| self.slots.is_joined(it));
                Value::From(
                    self.input(value)
                        .or(self.input(other))
                        .or(joined)
                        .unwrap_or(slot),
                    1,
                )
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
}
