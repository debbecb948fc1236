//! Turns C types, and the facts that a run found about them, into the model's types.

use super::handles::Shared;
use super::values::{self, SMALL};
use crate::c::{self, Member, Program, Ty};
use crate::flow::{Facts, Findings, Length, Place, Role, Slot, Slots};
use crate::model::{Direction, Field, Int, Model, Record, Type, Values};

/// How many records may lead to each other through pointers and members.
const MAX_DEPTH: usize = 8;
/// Arrays of any length stay below this many bytes: touching memory is slow under emulation.
const MAX_ARRAY_BYTES: u64 = 8192;
/// Names that programs choose must often be the same in two calls.
pub const NAMES: [&str; 2] = ["a", "b"];

/// The field for what follows a struct that does not say so itself.
const TAIL: &str = "trailing_data";

pub struct Shapes<'s, 'a> {
    pub program: &'s mut Program<'a>,
    pub model: &'s mut Model,
    pub slots: &'s mut Slots<'a>,
    pub found: &'s Findings<'a>,
    pub shared: &'s Shared<'a>,
    /// Tells this run's records from those of other runs.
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
        match self.found.facts.get(&slot).and_then(|it| it.role) {
            Some(Role::Descriptor(operations)) => Some(descriptor(operations)),
            Some(Role::NewDescriptor) => Some(descriptor(self.found.new_file)),
            Some(Role::Interface) => Some("ifindex".into()),
            Some(Role::Process) => Some("pid".into()),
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

    fn pointer(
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
            _ if facts.is_key => [&facts.words[..], &NAMES].concat(),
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

    fn array(&mut self, slot: Slot, of: Ty<'a>, length: Option<u64>, is_counted: bool) -> Type {
        let facts = self.facts(slot);
        let is_characters = matches!(
            of,
            Ty::Int {
                bytes: 1,
                signed: true,
                ..
            }
        ) && length.is_some();
        if of.size() == Some(1)
            && (facts.is_text || is_characters || facts.role.is_some())
            && facts.exact.is_none()
        {
            return self.text(slot, length);
        }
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
                length: Some(max.unwrap_or(elements(SMALL)).max(min).max(1)),
            },
        }
    }

    /// `pointer` is what leads to the record, if something may follow it there.
    fn record(&mut self, record: &'a c::Record<'a>, pointer: Option<Slot>) -> Type {
        let size = record
            .size
            .filter(|_| self.within.len() < MAX_DEPTH && !self.within.contains(&record.name));
        let Some(size) = size else {
            return Type::bytes(record.size);
        };
        self.within.push(record.name);
        let mut members = Vec::from_iter(
            record
                .members
                .iter()
                .map(|it| (*it, self.field(record, it))),
        );
        let tail = pointer.and_then(|it| self.slots.find(Place::Tail(it)));
        if let Some((tail, Some(ty))) = tail
            .map(|it| (it, self.facts(it).target))
            .filter(|_| !record.union)
        {
            match members.last_mut() {
                Some((
                    Member {
                        ty: Ty::Array(_, None | Some(0)),
                        ..
                    },
                    slot,
                )) => *slot = tail,
                _ => {
                    let ty = if self.facts(tail).length.is_some() {
                        Ty::Array(self.program.arena.alloc(ty), None)
                    } else {
                        ty
                    };
                    members.push((
                        Member {
                            name: TAIL,
                            ty,
                            offset: size,
                            bits: None,
                        },
                        tail,
                    ));
                }
            }
        }
        if record.union && members.iter().any(|it| self.is_used(it)) {
            members.retain(|it| self.is_used(it));
        }
        let fields = self.fields(&members, record.union);
        self.within.pop();
        let name = match record.name.starts_with('#') {
            true => fields.first().map_or("empty", |it| &it.name),
            false => record.name,
        };
        let name = format!("{name}${}", self.variant);
        let union = record.union && !fields.is_empty();
        Type::Record(super::enter(
            &mut self.model.records,
            &name,
            Record {
                union,
                size,
                fields,
            },
        ))
    }

    fn field(&mut self, record: &c::Record<'a>, member: &Member<'a>) -> Slot {
        self.slots
            .at(Place::Field(self.found.argument, record.name, member.name))
    }

    /// An unnamed member is used only through its own members, so it counts as used.
    fn is_used(&self, (member, slot): &(Member<'a>, Slot)) -> bool {
        member.name.is_empty()
            || self
                .found
                .facts
                .get(slot)
                .is_some_and(|it| it.is_read || it.is_written)
    }

    fn fields(&mut self, members: &[(Member<'a>, Slot)], is_union: bool) -> Vec<Field> {
        let (mut lengths, mut limits) = (Vec::new(), Vec::new());
        for (member, slot) in members {
            let (count, counts_elements) = match self.facts(*slot).length {
                Some(Length::Bytes(count)) => (count, false),
                Some(Length::Elements(count)) => (count, true),
                _ => continue,
            };
            let is_sibling = members
                .iter()
                .any(|(it, slot)| *slot == count && it.bits.is_none() && it.ty.is_scalar());
            match member.ty {
                Ty::Array(_, Some(length @ 1..)) => {
                    limits.push((
                        count,
                        if counts_elements {
                            Some(length)
                        } else {
                            member.ty.size()
                        },
                    ));
                }
                _ if is_sibling && !is_union && lengths.iter().all(|&(it, _, _)| it != count) => {
                    lengths.push((count, member.name, counts_elements));
                }
                _ => {}
            }
        }
        let (mut fields, mut free) = (Vec::new(), 0);
        for &(member, slot) in members {
            let Member {
                name,
                ty,
                offset,
                bits,
            } = member;
            if let Some(bits) = bits {
                for offset in offset.max(free)..offset + bits.div_ceil(8) {
                    fields.push(Field {
                        name: format!("bits{offset}"),
                        offset,
                        ty: Type::int(1),
                        direction: None,
                    });
                    free = offset + 1;
                }
                continue;
            }
            let facts = self.facts(slot);
            let bytes = ty.size().unwrap_or(0).min(8) as u8;
            let is_counted = lengths.iter().any(|it| it.1 == name);
            let limit = limits
                .iter()
                .find(|it| it.0 == slot && facts.max.is_none())
                .and_then(|it| it.1);
            let ty = match (lengths.iter().find(|it| it.0 == slot), ty) {
                (Some(&(_, of, counts_elements)), _) => Type::Length {
                    of: of.into(),
                    bytes,
                    counts_elements,
                },
                (_, Ty::Array(of, _)) if is_counted => self.array(slot, *of, None, true),
                _ if is_counted => self.pointer(slot, ty.element(), ty.element().is_none(), true),
                (_, Ty::Int { .. }) if is_own_size(name, &facts, members) => Type::Length {
                    of: "parent".into(),
                    bytes,
                    counts_elements: false,
                },
                _ => match (self.value(slot, ty), limit) {
                    (Type::Int(int), Some(limit)) => Type::Int(Int {
                        values: values::range(facts.min.unwrap_or(0), limit as i64, bytes),
                        ..int
                    }),
                    (ty, _) => ty,
                },
            };
            // What follows the record's own bytes counts as a list, even where its length is fixed.
            let ty = match ty {
                Type::Array {
                    of,
                    length: Some(length),
                } if is_extra(&member) => Type::Bounded {
                    of,
                    min: length,
                    max: length,
                },
                Type::Int(_) | Type::Record(_) if is_extra(&member) => Type::Bounded {
                    of: Box::new(ty),
                    min: 1,
                    max: 1,
                },
                _ => ty,
            };
            let direction = match (&ty, facts.is_read, facts.is_written) {
                (Type::Resource { .. }, is_read @ true, is_written)
                | (Type::Resource { .. }, is_read, is_written @ true) => {
                    Some(direction(is_read, is_written))
                }
                _ => None,
            };
            let name = if name.is_empty() {
                format!("part{}", fields.len())
            } else {
                name.into()
            };
            fields.push(Field {
                name,
                offset,
                ty,
                direction,
            });
        }
        fields
    }
}

fn is_extra(member: &Member<'_>) -> bool {
    member.name == TAIL || matches!(member.ty, Ty::Array(_, None | Some(0)))
}

/// Whether a field gives the size of its struct, as in interfaces that are meant to grow.
fn is_own_size(name: &str, facts: &Facts<'_>, members: &[(Member<'_>, Slot)]) -> bool {
    let mut ends = members
        .iter()
        .map(|(it, _)| (it.offset + it.ty.size().unwrap_or(0)) as i64);
    name == "argsz"
        || name.ends_with("size")
            && facts.max.is_none()
            && members.len() > 1
            && ends.next_back() == facts.min
}
