//! Netlink attributes, from a policy and from what the code does with each.

use std::collections::BTreeMap;

use super::shapes::{NAMES, Shapes};
use super::{Reader, addresses, values};
use crate::c::{Expr, Function, Ty};
use crate::flow::{Data, Facts, Place, Slot, Value};
use crate::model::{Attribute, Int, Payload, Policy, Type, Values};

const MAX_DEPTH: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Int(u8),
    BigEndian(u8),
    Flag,
    Text,
    Binary,
    Nested,
    NestedArray,
    Bitfield,
    Rejected,
    Unspecified,
}

const CLASSES: &[(&str, Class)] = &[
    ("NLA_U8", Class::Int(1)),
    ("NLA_S8", Class::Int(1)),
    ("NLA_U16", Class::Int(2)),
    ("NLA_S16", Class::Int(2)),
    ("NLA_U32", Class::Int(4)),
    ("NLA_S32", Class::Int(4)),
    ("NLA_UINT", Class::Int(4)),
    ("NLA_SINT", Class::Int(4)),
    ("NLA_U64", Class::Int(8)),
    ("NLA_S64", Class::Int(8)),
    ("NLA_MSECS", Class::Int(8)),
    ("NLA_BE16", Class::BigEndian(2)),
    ("NLA_BE32", Class::BigEndian(4)),
    ("NLA_FLAG", Class::Flag),
    ("NLA_STRING", Class::Text),
    ("NLA_NUL_STRING", Class::Text),
    ("NLA_BINARY", Class::Binary),
    ("NLA_NESTED", Class::Nested),
    ("NLA_NESTED_ARRAY", Class::NestedArray),
    ("NLA_BITFIELD32", Class::Bitfield),
    ("NLA_REJECT", Class::Rejected),
];

/// One row of a policy.
#[derive(Clone, Copy)]
struct Rule<'a> {
    class: Class,
    length: Option<i64>,
    min: Option<i64>,
    max: Option<i64>,
    mask: Option<i64>,
    nested: Option<&'a Data<'a>>,
}

const fn no_rule<'a>() -> Rule<'a> {
    Rule {
        class: Class::Unspecified,
        length: None,
        min: None,
        max: None,
        mask: None,
        nested: None,
    }
}

fn ends_with(name: Option<&str>, endings: &[&str]) -> bool {
    name.is_some_and(|name| endings.iter().any(|it| name.ends_with(it)))
}

impl<'a> Reader<'a> {
    /// The first policy that the handlers name, for when no walk shows what they do with it.
    pub fn named_policy(&mut self, handlers: &[&'a Function<'a>]) -> Option<&'a Data<'a>> {
        let mut names = handlers
            .iter()
            .flat_map(|it| it.tokens().iter().map(|name| (name, it.scope)));
        let policy = names.find_map(|(name, scope)| {
            let object = self.program.object(name, scope);
            object.filter(|it| it.ty.innermost_tag() == Some(("nla_policy", 1)))
        })?;
        Data::of(&mut self.program, policy).data()
    }
}

impl<'a> Shapes<'_, 'a> {
    /// The policy of the attributes in `nest`. Where several handlers may share it, those that this
    /// one does not read are left out.
    pub fn policy(
        &mut self,
        nest: Slot,
        declared: Option<&'a Data<'a>>,
        is_shared: bool,
    ) -> Option<String> {
        let facts = self.facts(nest);
        let declared = facts.policy.or(declared);
        let name = declared.map_or(self.variant, |it| it.name).to_owned();
        if self.within.len() >= MAX_DEPTH
            || declared.is_some_and(|it| self.within.contains(&it.name))
        {
            return None;
        }
        let mut rules = BTreeMap::new();
        for row in declared.map(|it| it.rows(self.program)).unwrap_or_default() {
            if let (Ok(number @ 1..), Value::Data(rule)) = (u16::try_from(row.position), row.value)
                && !rule.is_empty()
            {
                rules.insert(number, (row.label, self.rule(rule)));
            }
        }
        let is_complete = !facts.escapes && !self.found.is_partial;
        if (is_shared || facts.policy.is_some()) && is_complete && !facts.attributes.is_empty() {
            rules.retain(|number, _| facts.attributes.iter().any(|it| it.0 == *number));
        }
        for &(number, label) in &facts.attributes {
            let known = rules.entry(number).or_insert((label, no_rule()));
            known.0 = known.0.or(label);
        }
        self.within.push(declared.map_or("", |it| it.name));
        let mut attributes = Vec::new();
        for (number, (label, rule)) in rules
            .into_iter()
            .filter(|it| it.1.1.class != Class::Rejected)
        {
            let slot = self.slots.at(Place::Attribute(nest, number));
            attributes.push(Attribute {
                number,
                name: label.map(String::from),
                payload: self.payload(slot, rule, label),
                // The header of an ethtool request is handed on before it is looked at.
                required: self.facts(slot).is_required
                    || ends_with(label, &["_HEADER"]) && rule.nested.is_some(),
            });
        }
        self.within.pop();
        let scope = declared.map(|it| self.program.path(it.scope).file_stem().unwrap_or_default());
        let name = format!(
            "{name}${}",
            scope.unwrap_or("attributes".as_ref()).display()
        );
        (!attributes.is_empty())
            .then(|| super::enter(&mut self.model.policies, &name, Policy { attributes }))
    }

    fn rule(&mut self, row: &'a Data<'a>) -> Rule<'a> {
        let (kind, written) = (
            row.member(self.program, "type"),
            row.member_name(self.program, "type"),
        );
        let is_named = |&&(name, _): &&(&'a str, Class)| {
            written == Some(name)
                || kind.number().is_some_and(|it| {
                    self.program.constant(&Expr::Name(name), row.scope) == Some(it)
                })
        };
        let class = CLASSES
            .iter()
            .find(is_named)
            .map_or(Class::Unspecified, |it| it.1);
        let mut number = |paths: &[&[&str]]| {
            paths
                .iter()
                .find_map(|it| row.path(self.program, it).number())
        };
        Rule {
            class,
            length: number(&[&["len"]]).filter(|&it| it > 0),
            min: number(&[&["min"], &["range", "min"], &["range_signed", "min"]]),
            max: number(&[&["max"], &["range", "max"], &["range_signed", "max"]]),
            mask: number(&[&["mask"], &["bitfield32_valid"]]),
            nested: row.member(self.program, "nested_policy").data(),
        }
    }

    fn payload(&mut self, slot: Slot, rule: Rule<'a>, name: Option<&str>) -> Payload {
        let facts = self.facts(slot);
        let size = |it: Option<i64>| it.and_then(|it| u32::try_from(it).ok());
        let is_raw = |ty: Ty<'_>| matches!(ty, Ty::Int { .. }) && facts.length.is_some();
        let target = facts.target.filter(|&it| !is_raw(it));
        let measured = self.slots.at(Place::Size(slot));
        let measured = self.facts(measured);
        match (rule.class, target) {
            (Class::Flag, _) => Payload::Flag,
            (Class::Binary | Class::Unspecified, _)
                if rule.max.or(rule.length) == Some(16)
                    && name.is_some_and(addresses::is_named) =>
            {
                Payload::Value(addresses::ipv6(self.model))
            }
            (Class::Int(bytes), Some(ty @ Ty::Int { bytes: used, .. })) if used == bytes => {
                Payload::Value(self.number(slot, ty, rule, name))
            }
            (Class::Int(bytes) | Class::BigEndian(bytes), _) => {
                let big_endian = rule.class == Class::BigEndian(bytes);
                Payload::Value(self.number(
                    slot,
                    Ty::Int {
                        bytes,
                        signed: false,
                        big_endian,
                    },
                    rule,
                    name,
                ))
            }
            (Class::Bitfield, _) => {
                let values = values::flags(rule.mask.unwrap_or(0) as u64, 4);
                let of = Box::new(Type::Int(Int {
                    bytes: 4,
                    big_endian: false,
                    values,
                }));
                Payload::Value(Type::Array {
                    of,
                    length: Some(2),
                })
            }
            (Class::Nested | Class::NestedArray, _) => self.nest(slot, rule, &facts),
            _ if facts.is_nest => self.nest(slot, rule, &facts),
            (Class::Text, _) => self.name(slot, size(rule.length), name),
            _ if facts.is_text => self.name(slot, size(rule.length), name),
            (_, Some(ty @ Ty::Int { .. }))
                if rule
                    .length
                    .or(rule.min)
                    .is_none_or(|it| Some(it as u64) == ty.size()) =>
            {
                Payload::Value(self.number(slot, ty, no_rule(), name))
            }
            (_, Some(ty @ Ty::Record(_))) if ty.size() >= size(rule.min).map(u64::from) => {
                Payload::Value(self.target(slot, None, false))
            }
            _ if measured.exact.is_some() || measured.values.len() == 1 => {
                let size = size(measured.exact.or(measured.values.first().copied()));
                Payload::Binary {
                    min: size.unwrap_or(0),
                    max: size,
                }
            }
            (Class::Binary, _) => Payload::Binary {
                min: size(rule.min.max(measured.min)).unwrap_or(0),
                max: size(measured.max.or(rule.max).or(rule.length)),
            },
            _ => {
                let size = size(rule.length).or(target.and_then(|it| it.size()?.try_into().ok()));
                Payload::Binary {
                    min: size.unwrap_or(0),
                    max: size,
                }
            }
        }
    }

    fn nest(&mut self, slot: Slot, rule: Rule<'a>, facts: &Facts<'a>) -> Payload {
        let each = self.slots.at(Place::Each(slot));
        let of_each = self.facts(each);
        let is_listed = facts.attributes.is_empty() && facts.policy.is_none();
        if rule.class == Class::NestedArray || is_listed && of_each.is_nest {
            return Payload::NestedArray(self.policy(each, rule.nested, false));
        }
        if is_listed && rule.nested.is_none() && (of_each.target.is_some() || of_each.is_text) {
            let payload = self.payload(each, no_rule(), None);
            let attributes = vec![Attribute {
                number: 1,
                name: None,
                payload,
                required: false,
            }];
            let name = format!("list${}", self.variant);
            return Payload::Nested(Some(super::enter(
                &mut self.model.policies,
                &name,
                Policy { attributes },
            )));
        }
        Payload::Nested(self.policy(slot, rule.nested, false))
    }

    fn name(&mut self, slot: Slot, max: Option<u32>, name: Option<&str>) -> Payload {
        let values = match self.text(slot, None) {
            _ if ends_with(name, &["IFNAME", "DEV_NAME", "_DEV", "_INDEV"]) => vec!["lo".into()],
            Type::Text { values, .. } if values != NAMES || self.facts(slot).is_key => values,
            _ if ends_with(
                name,
                &["NAME", "_TABLE", "_CHAIN", "_SET", "_KEY", "_LABEL"],
            ) =>
            {
                NAMES.map(String::from).into()
            }
            _ => return Payload::Text { max },
        };
        Payload::Value(Type::Text { size: None, values })
    }

    fn number(&mut self, attribute: Slot, ty: Ty<'a>, rule: Rule<'a>, name: Option<&str>) -> Type {
        let slot = self.slots.at(Place::Target(attribute));
        let int = match self.integer(slot, ty) {
            Type::Int(int) => int,
            resource => return resource,
        };
        let (bytes, facts) = (int.bytes, self.facts(slot));
        if bytes == 4
            && !int.big_endian
            && ends_with(name, &["IFINDEX", "DEV_INDEX", "_OIF", "_IIF", "IFIDX"])
        {
            return Type::Resource {
                name: "ifindex".into(),
                bytes,
            };
        }
        if bytes == 4 && ends_with(name, &["_FD"]) {
            return Type::Resource {
                name: "fd".into(),
                bytes,
            };
        }
        if let Some(address) = name.and_then(|it| addresses::of_number(it, ty)) {
            return address;
        }
        let is_key =
            facts.is_key || ends_with(name, &["_ID", "_HANDLE", "_INDEX", "_IDX", "_COOKIE"]);
        let values = match rule {
            Rule {
                mask: Some(mask), ..
            } => values::flags(mask as u64, bytes),
            Rule {
                min: None,
                max: None,
                ..
            } if int.values == Values::Any && is_key => values::keys(bytes),
            Rule {
                min: None,
                max: None,
                ..
            } => int.values,
            Rule { min, max, .. } => {
                let max = max.map(|it| if it < min.unwrap_or(0) { i64::MAX } else { it });
                let max = max.into_iter().chain(facts.max).min();
                values::choose(
                    &Facts {
                        min: min.max(facts.min),
                        max,
                        is_key,
                        is_small: true,
                        ..facts
                    },
                    bytes,
                )
            }
        };
        Type::Int(Int { values, ..int })
    }
}
