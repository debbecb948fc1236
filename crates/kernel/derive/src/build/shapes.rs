//! Turns C types, and the facts that a walk found about them, into the model's types.

use super::handles::{Shared, is_quantity};
use super::values::{self, SMALL};
use crate::c::{Program, Ty};
use crate::flow::{Facts, Findings, Length, Place, Role, Slot, Slots};
use crate::model::{Direction, Int, Model, Type, Values};

/// Arrays of any length stay below this many bytes: touching memory is slow under emulation.
const MAX_ARRAY_BYTES: u64 = 8192;
/// Names that programs choose must often be the same in two calls.
pub const NAMES: [&str; 2] = ["a", "b"];

pub struct Shapes<'s, 'a> {
    pub program: &'s mut Program<'a>,
    pub model: &'s mut Model,
    pub slots: &'s mut Slots<'a>,
    pub found: &'s Findings<'a>,
    pub shared: &'s Shared<'a>,
    /// Tells this walk's records from those of other walks.
    pub variant: &'s str,
    /// The records and policies that are being described.
    pub within: Vec<&'a str>,
}

pub fn direction(is_in: bool, is_out: bool) -> Direction {
    match (is_in, is_out) {
        (true, false) => Direction::In,
        (false, true) => Direction::Out,
        _ => Direction::InOut,
    }
}

impl<'a> Shapes<'_, 'a> {
    pub fn facts(&self, slot: Slot) -> Facts<'a> {
        let mut facts = self.found.facts.get(&slot).cloned().unwrap_or_default();
        self.shared.extend(&mut facts);
        facts.is_key &= !is_quantity(self.slots, slot);
        facts
    }

    /// The type of what a slot holds.
    pub fn value(&mut self, slot: Slot, ty: Ty<'a>) -> Type {
        let facts = self.facts(slot);
        match ty {
            Ty::Record(record) => self.record(record, None),
            Ty::Array(of, length @ (None | Some(0))) => {
                self.array(slot, *of, length.and(None), false)
            }
            Ty::Array(of, length) => self.array(slot, *of, length, false),
            Ty::Pointer { to, user } if user || facts.is_pointer || to.size().is_some() => {
                self.pointer(slot, Some(*to), false, false)
            }
            Ty::Int { bytes: 8, .. } if facts.is_pointer => self.pointer(slot, None, true, false),
            Ty::Int { bytes: 16, .. } => Type::bytes(Some(16)),
            _ => self.integer(slot, ty),
        }
    }

    /// The resource that a slot holds, if any.
    pub fn resource(&self, slot: Slot) -> Option<String> {
        let descriptor = |operations: Option<&str>| {
            let driver = operations.and_then(|it| self.shared.drivers.get(it));
            driver.map_or("fd".into(), |it| format!("fd_{it}"))
        };
        let facts = self.found.facts.get(&slot);
        match facts.and_then(|it| it.role) {
            Some(Role::Descriptor(operations)) => Some(descriptor(operations)),
            Some(Role::NewDescriptor) => Some(descriptor(self.found.new_file)),
            Some(Role::Interface) => Some("ifindex".into()),
            Some(Role::Process) => Some("pid".into()),
            // What is only stored with handles may be anything else too.
            _ if facts
                .is_some_and(|it| it.is_read && !it.is_key && !it.is_matched && !it.is_written) =>
            {
                None
            }
            _ => self.shared.handle(self.slots, slot).map(String::from),
        }
    }

    pub fn integer(&mut self, slot: Slot, ty: Ty<'a>) -> Type {
        let bytes = ty.size().unwrap_or(4).min(8) as u8;
        if let Some(name) = self.resource(slot) {
            return Type::Resource { name, bytes };
        }
        let values = match (values::choose(&self.facts(slot), bytes), ty) {
            (Values::Any, Ty::Enum(all)) => values::set(all.iter().copied(), bytes),
            (values, _) => values,
        };
        Type::Int(Int {
            bytes,
            big_endian: matches!(
                ty,
                Ty::Int {
                    big_endian: true,
                    ..
                }
            ),
            values,
        })
    }

    pub fn pointer(
        &mut self,
        slot: Slot,
        declared: Option<Ty<'a>>,
        wide: bool,
        is_counted: bool,
    ) -> Type {
        let facts = self.facts(slot);
        Type::Pointer {
            direction: direction(facts.is_copied_in, facts.is_copied_out),
            to: Box::new(self.target(slot, declared, is_counted)),
            wide,
        }
    }

    /// What a slot points to. With `is_counted`, a field will hold the length of an array.
    pub fn target(&mut self, pointer: Slot, declared: Option<Ty<'a>>, is_counted: bool) -> Type {
        let facts = self.facts(pointer);
        let is_listed = match facts.length {
            Some(Length::Bytes(length)) => matches!(self.slots.place(length), Place::Field(..)),
            length => length.is_some(),
        };
        match facts.target.or(declared).filter(|it| it.size().is_some()) {
            Some(Ty::Array(of, length)) => self.array(pointer, *of, length, is_counted),
            Some(ty) if is_listed => self.array(pointer, ty, None, is_counted),
            Some(ty @ Ty::Int { bytes: 1, .. })
                if facts.length.is_some() || facts.target.is_none() =>
            {
                self.array(pointer, ty, None, false)
            }
            Some(Ty::Record(record)) => self.record(record, Some(pointer)),
            Some(ty) => {
                let slot = self.slots.at(Place::Target(pointer));
                self.value(slot, ty)
            }
            None => self.array(pointer, Ty::int(1, false), None, is_counted),
        }
    }

    pub fn text(&self, slot: Slot, size: Option<u64>) -> Type {
        let facts = self.facts(slot);
        let mut words = match facts.role {
            Some(Role::InterfaceName) => vec!["lo"],
            _ if facts.is_key || facts.words.is_empty() => [&facts.words[..], &NAMES].concat(),
            _ => facts.words,
        };
        words.retain(|it| size.is_none_or(|size| (it.len() as u64) < size));
        words.sort_unstable();
        words.dedup();
        Type::Text {
            size,
            values: words.into_iter().map(String::from).collect(),
        }
    }

    pub fn array(&mut self, slot: Slot, of: Ty<'a>, length: Option<u64>, is_counted: bool) -> Type {
        let facts = self.facts(slot);
        if of.size() == Some(1) && (facts.is_text || facts.role.is_some()) && facts.exact.is_none()
        {
            return self.text(slot, length);
        }
        // Bytes whose number must be round come in groups.
        let of = match (facts.length, of.size(), length) {
            (Some(Length::Bytes(count)), Some(1), None)
                if let Some(step @ 2..=4096) = self.facts(count).step =>
            {
                Ty::Array(self.program.arena.alloc(of), Some(step as u64))
            }
            _ => of,
        };
        let element = self.slots.at(Place::Target(slot));
        let each = of.size().unwrap_or(1).max(1);
        let of = Box::new(match (facts.exact, of) {
            (
                Some(0),
                Ty::Int {
                    bytes: bytes @ ..=8,
                    ..
                },
            ) => Type::Int(Int {
                bytes,
                big_endian: false,
                values: Values::Constant(0),
            }),
            // What one byte of a buffer is compared with says nothing of the others.
            (_, Ty::Int { bytes: 1, .. }) => Type::int(1),
            _ => self.value(element, of),
        });
        let (count, unit) = match facts.length {
            Some(Length::Bytes(count)) if length.is_none() => (self.facts(count), each),
            Some(Length::Whole(_)) if length.is_none() => {
                return Type::Bounded {
                    of,
                    min: 0,
                    max: 2 * SMALL as u64 / each,
                };
            }
            Some(Length::Elements(count)) if length.is_none() => (self.facts(count), 1),
            _ => return Type::Array { of, length },
        };
        let elements =
            |number: i64| (number.max(0) as u64 / unit).min(MAX_ARRAY_BYTES.div_ceil(each));
        let min = count
            .exact
            .or(count.min)
            .map_or(0, |it| elements(it.saturating_add(unit as i64 - 1)));
        match count.exact.filter(|&it| it > 0).or(count.max).map(elements) {
            Some(max) if is_counted => Type::Bounded {
                of,
                min,
                max: max.max(min),
            },
            None if is_counted && min > 0 => Type::Bounded {
                of,
                min,
                max: min + elements(SMALL).max(4),
            },
            None if is_counted => Type::Array { of, length: None },
            // The length is chosen elsewhere, so there is room for any that is likely.
            max => Type::Array {
                of,
                length: Some(
                    max.unwrap_or(if each > 8 { 8 } else { elements(SMALL) })
                        .max(min)
                        .max(1),
                ),
            },
        }
    }
}
