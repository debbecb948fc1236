//! The kernel's functions that parse netlink messages.

use super::value::{Typed, unknown};
use super::{Place, Slot, Value, Walk};
use crate::c::Ty;

/// The bits of an attribute's type that are no flags.
const MAX_TYPE: i64 = 0x3fff;

/// The integer type at the end of `nla_get_be16` and its kin.
fn integer<'a>(suffix: &str) -> Option<Ty<'a>> {
    let suffix = suffix.trim_end_matches("_default");
    let bits = match suffix {
        "uint" | "sint" | "in_addr" => 32,
        "msecs" => 64,
        _ => suffix
            .trim_start_matches(['u', 's', 'b', 'l', 'e'])
            .parse::<u8>()
            .ok()?,
    };
    Some(Ty::Int {
        bytes: bits / 8,
        signed: suffix.starts_with('s'),
        big_endian: suffix.starts_with("be") || suffix == "in_addr",
    })
}

impl<'a> Walk<'_, 'a> {
    /// `table[index]`.
    pub(super) fn attribute(&mut self, nest: Slot, index: Value<'a>) -> Value<'a> {
        let mut last = Value::Unknown;
        for choice in index.choices() {
            let Some(number @ 1..=MAX_TYPE) = choice.likely_number() else {
                continue;
            };
            let (number, known) = (number as u16, &mut self.facts(nest).attributes);
            if known.iter().all(|it| it.0 != number) {
                known.push((number, choice.label()));
            }
            last = Value::Attribute(self.slots.at(Place::Attribute(nest, number)));
        }
        if let Value::Unknown = last {
            self.facts(nest).escapes = true;
            return Value::Attribute(self.slots.at(Place::Each(nest)));
        }
        last
    }

    /// From here on, any attribute of a nest is known to have this type.
    pub(super) fn note_attribute_type(&mut self, each: Slot, number: Value<'a>) {
        if let Place::Each(nest) = self.slots.place(each)
            && let Value::Attribute(attribute) = self.attribute(nest, number)
        {
            self.attribute_types.insert(each, attribute);
        }
    }

    pub(super) fn note_required(&mut self, attribute: Slot) {
        if let Place::Attribute(nest, _) = self.slots.place(attribute) {
            let always = self.parsed_at.get(&nest).copied().unwrap_or(0);
            self.facts(attribute).is_required |= self.notes_required && self.doubt <= always;
        }
    }

    /// The attribute or message that a value points to, or into.
    fn attribute_of(&self, value: Value<'a>) -> Option<Slot> {
        let (Value::Attribute(slot) | Value::Copy(slot)) = value else {
            return None;
        };
        Some(self.attribute_types.get(&slot).copied().unwrap_or(slot))
    }

    pub(super) fn netlink_call(
        &mut self,
        name: &str,
        arguments: &[Typed<'a>],
    ) -> Option<Typed<'a>> {
        if !["nla_", "nlmsg_", "genlmsg_", "each"]
            .iter()
            .any(|it| name.starts_with(it))
        {
            return None;
        }
        let Some(slot) = arguments.iter().find_map(|it| self.attribute_of(it.0)) else {
            return Some(unknown());
        };
        let value = match (name, arguments) {
            ("nla_data" | "nlmsg_data" | "nlmsg_payload", _) => Value::Copy(slot),
            ("nla_len", _) => Value::Of(self.slots.at(Place::Size(slot))),
            ("nlmsg_attrdata" | "nla_next", _) => arguments[0].0,
            ("nla_type", [(Value::Attribute(each), _)]) => Value::AttributeType(*each),
            ("each", [_, number @ ..]) => {
                self.facts(slot).is_nest = true;
                let each = self.slots.at(Place::Each(slot));
                self.attribute_types.remove(&each);
                number
                    .first()
                    .map_or(Value::Attribute(each), |it| self.attribute(slot, it.0))
            }
            ("nla_find" | "nla_find_nested" | "nlmsg_find_attr", [.., number]) => {
                self.facts(slot).is_nest = true;
                self.attribute(slot, number.0)
            }
            ("nla_memcpy", &[to, _, size]) => {
                self.note_extent(slot, to.1, size.0);
                Value::Unknown
            }
            ("nla_strcmp", &[_, word]) => {
                self.note_words(slot, word.0);
                Value::Unknown
            }
            ("nla_strscpy" | "nla_strlcpy" | "nla_strdup", _) => {
                self.facts(slot).is_text = true;
                if let Value::Address(buffer) = arguments[0].0 {
                    self.store(buffer, Value::Copy(slot));
                }
                Value::Copy(slot)
            }
            ("nla_get_in6_addr", _) => {
                self.note_target(slot, Ty::Array(&const { Ty::int(1, false) }, Some(16)));
                Value::Unknown
            }
            _ if name.contains("_parse") || name.contains("_validate") => {
                self.parse(name, slot, arguments);
                Value::Unknown
            }
            _ => match name.strip_prefix("nla_get_").and_then(integer) {
                Some(ty) => {
                    self.note_target(slot, ty);
                    return Some((Value::Of(self.slots.at(Place::Target(slot))), ty));
                }
                None => Value::Unknown,
            },
        };
        Some((value, Ty::Unknown))
    }

    fn parse(&mut self, name: &str, nest: Slot, arguments: &[Typed<'a>]) {
        let is_message = !name.starts_with("nla_");
        let table = arguments.get(if is_message { 2 } else { 0 });
        if let Some((Value::Address(table) | Value::Of(table), _)) = table
            && name.contains("_parse")
        {
            self.store(*table, Value::Attributes(nest));
            if let Place::Member(record, _) = self.slots.place(*table) {
                self.carriers.insert(record);
            }
        }
        self.parsed_at.insert(nest, self.doubt);
        let mut choices = arguments.iter().flat_map(|it| it.0.choices());
        let policy = choices.find_map(|it| it.data().filter(|it| it.holds("nla_policy")));
        let facts = self.facts(nest);
        facts.is_nest = true;
        facts.policy = facts.policy.or(policy);
        if is_message {
            facts.header_size = arguments.get(1).and_then(|it| it.0.number());
        }
    }
}
