//! Learns limits, flags and handles from the conditions that the code tests.

use super::facts::Candidate;
use super::{Place, Role, Slot, Value, Walk};
use crate::c::{self, Expr};

/// The most values that a range of cases stands for.
const MAX_CASES: i64 = 64;
const MAX_BOUND: i64 = 1 << 16;

/// `a < b` is `b > a`.
fn mirrored(operator: &str) -> &str {
    match operator {
        "<" => ">",
        "<=" => ">=",
        ">" => "<",
        ">=" => "<=",
        other => other,
    }
}

fn negated(operator: &str) -> &str {
    match operator {
        "<" => ">=",
        "<=" => ">",
        ">" => "<=",
        ">=" => "<",
        "==" => "!=",
        _ => "==",
    }
}

impl<'a> Walk<'_, 'a> {
    /// Whether a condition holds, if that is certain. The call fails unless it is as `wanted`.
    pub(super) fn test(&mut self, condition: &'a Expr<'a>, wanted: Option<bool>) -> Option<bool> {
        match *condition {
            Expr::Unary("!", inner) => self.test(inner, wanted.map(|it| !it)).map(|it| !it),
            Expr::Binary(operator @ ("&&" | "||"), left, right) => {
                let decisive = operator == "||";
                let wanted = wanted.filter(|&it| it != decisive);
                let left = self.test(left, wanted);
                if left == Some(decisive) {
                    return left;
                }
                let right = match wanted {
                    Some(_) => self.test(right, wanted),
                    None => self.perhaps(|this| this.test(right, None)),
                };
                right.filter(|&it| it == decisive || left.is_some())
            }
            Expr::Binary(
                operator @ ("==" | "!="),
                inner,
                Expr::Number(0) | Expr::Cast(_, Expr::Number(0)),
            ) if !matches!(inner, Expr::Name(_)) => {
                let as_written = |holds: bool| holds == (operator == "!=");
                self.test(inner, wanted.map(as_written)).map(as_written)
            }
            Expr::Binary(operator @ ("==" | "!=" | "<" | "<=" | ">" | ">="), left, right) => {
                let (left, right) = (self.evaluate(left).0, self.evaluate(right).0);
                if let (Some(mut first), Some(mut second)) = (left.number(), right.number()) {
                    if [left, right]
                        .iter()
                        .any(|it| matches!(it, Value::Command(..)))
                    {
                        (first, second) = ((first as u32).into(), (second as u32).into());
                    }
                    return c::binary(operator, first, second).map(|it| it != 0);
                }
                let operator = if wanted == Some(false) {
                    negated(operator)
                } else {
                    operator
                };
                self.note_comparison(left, operator, right, wanted.is_some());
                self.note_comparison(right, mirrored(operator), left, wanted.is_some());
                None
            }
            Expr::Binary("%", left, right) if wanted == Some(false) => {
                if let (Value::Of(slot), Value::Number(step @ 2.., _)) =
                    (self.evaluate(left).0, self.evaluate(right).0)
                {
                    self.facts(slot).step = Some(step);
                }
                None
            }
            Expr::Binary("&", left, right) => {
                let (left, right) = (self.evaluate(left), self.evaluate(right).0);
                match (
                    (left.0, right.likely_number()),
                    (right, left.0.likely_number()),
                ) {
                    ((Value::Of(slot), Some(mask)), _) | (_, (Value::Of(slot), Some(mask))) => {
                        self.note_bits(slot, mask, wanted);
                        None
                    }
                    _ => self.arithmetic("&", left, right).number().map(|it| it != 0),
                }
            }
            _ => {
                let value = match *condition {
                    Expr::Call(callee, arguments) => {
                        self.call(condition, callee, arguments, wanted).0
                    }
                    _ => self.evaluate(condition).0,
                };
                match (value, wanted) {
                    (Value::Attribute(slot), Some(true)) => self.note_required(slot),
                    (Value::Of(_), Some(wanted)) => {
                        let operator = if wanted { "!=" } else { "==" };
                        self.note_comparison(value, operator, Value::Number(0, None), true);
                    }
                    _ => {}
                }
                value.number().map(|it| it != 0)
            }
        }
    }

    /// With `is_needed`, the call fails unless the comparison holds.
    fn note_comparison(
        &mut self,
        value: Value<'a>,
        operator: &str,
        other: Value<'a>,
        is_needed: bool,
    ) {
        let is_equality = matches!(operator, "==" | "!=");
        match (value, other) {
            (Value::Command(Some(command), _), Value::Column(table, rows)) if is_equality => {
                let matches =
                    |it: &Value<'_>| it.number().is_some_and(|it| it as u32 == command as u32);
                (self.chosen_rows).extend(rows.iter().position(matches).map(|at| (table, at)));
            }
            (Value::Command(None, _) | Value::AttributeType(_), _) if is_equality => {
                for &choice in other.choices() {
                    self.note_case(value, [choice; 2]);
                }
            }
            (Value::Attribute(slot), Value::Number(0, _)) if is_needed && operator == "!=" => {
                self.note_required(slot)
            }
            (Value::Of(_), Value::Column(_, rows)) if is_equality => {
                for &row in rows {
                    self.note_case(value, [row; 2]);
                }
            }
            (Value::Of(_), Value::Data(operations)) if operations.holds("file_operations") => {
                if let Some(slot) = self.last_descriptor {
                    self.facts(slot).role = Some(Role::Descriptor(Some(operations.name)));
                }
            }
            (Value::Of(slot), Value::Number(number, _) | Value::Perhaps(number)) => {
                // A chain of `if` over named constants is a `switch`.
                if is_equality && other.label().is_some() {
                    let facts = self.facts(slot);
                    facts.selects |= facts
                        .last_named
                        .replace(number)
                        .is_some_and(|it| it != number);
                }
                self.note_constant(slot, operator, number, is_needed);
            }
            (Value::Of(slot) | Value::From(slot, _), _) if self.slots.is_input(slot) => {
                self.note_relation(slot, operator, other, is_needed);
            }
            (Value::Of(counter), Value::Of(limit))
                if operator == "<" && self.slots.is_input(limit) =>
            {
                self.facts(counter).below = Some(limit);
            }
            _ => {}
        }
    }

    fn note_constant(&mut self, slot: Slot, operator: &str, number: i64, is_needed: bool) {
        if self.slots.place(slot) == Place::Local {
            return;
        }
        let is_input = self.slots.is_input(slot);
        let facts = self.facts(slot);
        if facts.is_written && is_input {
            return;
        }
        let (above, below) = (number.saturating_add(1), number.saturating_sub(1));
        match (operator, is_needed) {
            ("==", true) if facts.exact.is_none() => facts.exact = Some(number),
            ("!=", true) if number == 0 => facts.min = facts.min.or(Some(1)),
            ("!=", true) if is_input => {}
            ("<", true) => self.note_limit(slot, below),
            ("<=", true) => self.note_limit(slot, number),
            (">", true) => facts.min = facts.min.max(Some(above)),
            (">=", true) => facts.min = facts.min.max(Some(number)),
            ("==" | "!=", _) => facts.values.push(number),
            // Such a bound guards against overflow, and random numbers cross it.
            _ if !(0..=MAX_BOUND).contains(&number) => {}
            ("<" | ">=", _) => facts.values.extend([below, number]),
            _ => facts.values.extend([number, above]),
        }
    }

    /// The first limit counts: it is the one that the code checks, even if an array is shorter.
    pub(super) fn note_limit(&mut self, slot: Slot, max: i64) {
        if max >= 0 && self.slots.is_input(slot) {
            self.facts(slot).max.get_or_insert(max);
        }
    }

    /// An input is compared with something that is no constant.
    fn note_relation(&mut self, input: Slot, operator: &str, other: Value<'a>, is_needed: bool) {
        if self.facts(input).is_written {
            return;
        }
        let kept = other.source().filter(|&it| !self.slots.is_input(it));
        let is_lookup = match (operator, kept) {
            ("==" | "!=", _) => true,
            // The walk down a tree asks for both orders.
            ("<" | ">", Some(kept)) => {
                let pair = if operator == "<" {
                    (input, kept)
                } else {
                    (kept, input)
                };
                self.orderings.insert(pair);
                self.orderings.contains(&(pair.1, pair.0))
            }
            _ => false,
        };
        match kept {
            Some(kept) if is_lookup => {
                self.slots.join(input, kept);
                // The comparison may stand in a helper of the loop that does nothing else.
                let function = self.frame().function;
                let frames = if self.program.body(function).len() == 1 {
                    2
                } else {
                    1
                };
                let is_in_loop = self.frames.iter().rev().take(frames).any(|it| it.loops > 0);
                let is_search = is_in_loop || is_needed && operator == "==";
                let facts = self.facts(input);
                facts.is_matched = true;
                facts.is_key |= is_search;
            }
            _ => self.facts(input).is_small |= !is_lookup,
        }
    }

    /// `slot & mask`, which must be as `wanted`.
    pub(super) fn note_bits(&mut self, slot: Slot, mask: i64, wanted: Option<bool>) {
        if self.slots.place(slot) == Place::Local {
            return;
        }
        let is_complement = mask < 0 || (mask as u32).leading_ones() > 8;
        match (is_complement, wanted) {
            (false, Some(false)) if mask >= 3 && mask & mask.wrapping_add(1) == 0 => {
                self.facts(slot).step = mask.checked_add(1)
            }
            (true, Some(false)) if mask == -1 => self.facts(slot).exact = Some(0),
            (true, Some(false)) => self.facts(slot).bits |= u64::from(!mask as u32),
            // A wide mask takes a number out, and tests no flag.
            (false, None | Some(true)) if mask.count_ones() <= 4 => {
                self.facts(slot).bits |= mask as u64
            }
            _ => {}
        }
    }

    /// A `switch` on `selector` has a case for the values from the first to the last.
    pub(super) fn note_case(&mut self, selector: Value<'a>, [first, last]: [Value<'a>; 2]) {
        let (Some(start), Some(end)) = (first.likely_number(), last.likely_number()) else {
            return;
        };
        let numbers = start..=end.min(start.saturating_add(MAX_CASES));
        match selector {
            Value::Command(None, part) => {
                let scope = self.scope();
                self.found
                    .candidates
                    .extend(numbers.map(|number| Candidate {
                        number,
                        label: first.label().filter(|_| number == start),
                        part,
                        scope,
                    }));
            }
            Value::AttributeType(each) => self.note_attribute_type(each, first),
            Value::Of(slot) => {
                let facts = self.facts(slot);
                facts.values.extend(numbers);
                facts.selects = true;
            }
            _ => {}
        }
    }

    /// `table` finds its entries by `key`.
    pub(super) fn note_key(&mut self, table: Slot, key: Value<'a>) {
        let Some(key) = key.source() else { return };
        let keys = self.slots.at(Place::Keys(table));
        self.slots.join(keys, key);
        let facts = self.facts(key);
        facts.is_key |= !facts.is_written;
        self.facts(keys).is_fresh |= !self.slots.is_input(key);
    }
}
