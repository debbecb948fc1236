//! Reads what the generic netlink controller says of families and their policies.

use std::collections::BTreeMap;

use crate::model::{Attribute, Command, Family, Int, Model, Payload, Policy, Type, Values};

/// `CTRL_ATTR_*`
mod message {
    pub const ID: u16 = 1;
    pub const NAME: u16 = 2;
    pub const VERSION: u16 = 3;
    pub const HEADER_SIZE: u16 = 4;
    pub const OPERATIONS: u16 = 6;
    pub const POLICY: u16 = 8;
    pub const OPERATION_POLICY: u16 = 9;
}

/// `NL_POLICY_TYPE_ATTR_*`
mod rule {
    pub const TYPE: u16 = 1;
    pub const MIN_SIGNED: u16 = 2;
    pub const MAX_SIGNED: u16 = 3;
    pub const MIN: u16 = 4;
    pub const MAX: u16 = 5;
    pub const MIN_LENGTH: u16 = 6;
    pub const MAX_LENGTH: u16 = 7;
    pub const POLICY: u16 = 8;
    pub const MASK: u16 = 12;
}

const CAN_DO: u64 = 2;
const CAN_DUMP: u64 = 4;

/// Messages name a family by its number in that boot, and a policy by its place in the dump.
#[derive(Default)]
pub struct Controller {
    families: BTreeMap<u64, (String, Family)>,
    policies: BTreeMap<String, Policy>,
}

impl Controller {
    pub fn family(&mut self, bytes: &[u8]) {
        let message = Attributes(bytes);
        let (Some(id), Some(name)) = (message.number(message::ID), message.get(message::NAME))
        else {
            return;
        };
        let operations = message.get(message::OPERATIONS).unwrap_or_default();
        let command = |(_, operation): (u16, Attributes<'_>)| {
            let flags = operation.number(2).unwrap_or(CAN_DO);
            Some(Command {
                number: operation.number(1)? as u8,
                does: flags & CAN_DO != 0,
                dumps: flags & CAN_DUMP != 0,
                ..Command::default()
            })
        };
        let family = Family {
            version: message.number(message::VERSION).unwrap_or(1) as u8,
            header_size: message.number(message::HEADER_SIZE).unwrap_or(0) as u32,
            commands: operations.filter_map(command).collect(),
            ..Family::default()
        };
        let name = String::from_utf8_lossy(name.0);
        (self.families).insert(id, (name.trim_end_matches('\0').into(), family));
    }

    pub fn policy(&mut self, bytes: &[u8]) {
        let message = Attributes(bytes);
        let id = message.number(message::ID);
        let Some((name, family)) = id.and_then(|id| self.families.get_mut(&id)) else {
            return;
        };
        let key = |index: u64| format!("{name}${index}");
        for (number, indices) in message.get(message::OPERATION_POLICY).unwrap_or_default() {
            let mut commands = family.commands.iter_mut();
            if let Some(command) = commands.find(|it| u16::from(it.number) == number) {
                command.policy = indices.number(1).map(key);
                command.dump_policy = indices.number(2).map(key);
            }
        }
        for (index, attributes) in message.get(message::POLICY).unwrap_or_default() {
            let attribute = |(number, rules)| {
                let payload = payload(rules, key)?;
                Some(Attribute {
                    number,
                    name: None,
                    payload,
                    required: false,
                })
            };
            let policy = self.policies.entry(key(index.into())).or_default();
            policy.attributes.extend(attributes.filter_map(attribute));
        }
    }

    pub fn add_to(self, model: &mut Model) {
        model.families.extend(self.families.into_values());
        model.policies.extend(self.policies);
    }
}

/// The numbers are those of `enum netlink_attribute_type`.
fn payload(rules: Attributes<'_>, key: impl Fn(u64) -> String) -> Option<Payload> {
    let length = |rule| rules.number(rule).map(|it| it as u32);
    let int = |bytes: u8, values| {
        Payload::Value(Type::Int(Int {
            bytes,
            big_endian: false,
            values,
        }))
    };
    let sized = |bytes| int(bytes, values(rules, bytes));
    let max = length(rule::MAX_LENGTH);
    Some(match rules.number(rule::TYPE)? {
        1 => Payload::Flag,
        2 | 6 => sized(1),
        3 | 7 => sized(2),
        4 | 8 => sized(4),
        5 | 9 | 16 | 17 => sized(8),
        10 => Payload::Binary {
            min: length(rule::MIN_LENGTH).unwrap_or(0),
            max,
        },
        11 | 12 => Payload::Text { max },
        13 => Payload::Nested(rules.number(rule::POLICY).map(key)),
        14 => Payload::NestedArray(rules.number(rule::POLICY).map(key)),
        15 => Payload::Value(Type::Array {
            of: Box::new(Type::int(4)),
            length: Some(2),
        }),
        _ => return None,
    })
}

fn values(rules: Attributes<'_>, bytes: u8) -> Values {
    if let Some(mask) = rules.number(rule::MASK) {
        let bits = (0..64).map(|bit| 1 << bit);
        return Values::Set(bits.filter(|bit| mask & bit != 0).collect());
    }
    let range = |min, max| rules.number(min).zip(rules.number(max));
    let range = range(rule::MIN, rule::MAX).or(range(rule::MIN_SIGNED, rule::MAX_SIGNED));
    let whole = u64::MAX >> (64 - 8 * bytes);
    match range {
        Some((min, max)) if max.wrapping_sub(min) < whole => Values::Range(min as i64, max as i64),
        _ => Values::Any,
    }
}

/// Gives each attribute's type and payload, up to the first that makes no sense.
#[derive(Clone, Copy, Default)]
struct Attributes<'a>(&'a [u8]);

impl Attributes<'_> {
    fn get(mut self, wanted: u16) -> Option<Self> {
        Some(self.find(|it| it.0 == wanted)?.1)
    }

    fn number(self, wanted: u16) -> Option<u64> {
        let (bytes, mut word) = (self.get(wanted)?.0, [0; 8]);
        word.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(u64::from_le_bytes(word))
    }
}

impl Iterator for Attributes<'_> {
    type Item = (u16, Self);

    fn next(&mut self) -> Option<Self::Item> {
        const FLAGS: u16 = 0xc000;
        let &[a, b, c, d] = self.0.first_chunk()?;
        let length = usize::from(u16::from_le_bytes([a, b]));
        let payload = self.0.get(4..length)?;
        self.0 = self.0.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((u16::from_le_bytes([c, d]) & !FLAGS, Self(payload)))
    }
}
