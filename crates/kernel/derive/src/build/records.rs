//! Structs and unions, whose fields may hold each other's lengths.

use super::shapes::{Shapes, direction};
use super::{addresses, enter, values};
use crate::c::{self, Member, Ty};
use crate::flow::{Length, Place, Slot};
use crate::model::{Field, Int, Record, Type, Values};

/// How many records may lead to each other through pointers and members.
const MAX_DEPTH: usize = 8;
/// The field for what follows a struct that does not say so itself.
const TAIL: &str = "trailing_data";
const TEXT_NAMES: &[&str] = &["name", "label", "path", "str"];
const UNUSED_NAMES: &[&str] = &["pad", "reserved", "resv", "rsvd", "unused"];

#[derive(Clone, Copy)]
struct Part<'a> {
    member: Member<'a>,
    slot: Slot,
}

impl Part<'_> {
    /// Whether it follows the record's own bytes.
    fn is_extra(&self) -> bool {
        self.member.name == TAIL || matches!(self.member.ty, Ty::Array(_, None | Some(0)))
    }
}

/// What a field says of another.
enum Measure<'a> {
    /// It is the length of this field, or of `parent`.
    Length { of: &'a str, counts_elements: bool },
    /// It tells how much of an array of this size is used.
    Limit(u64),
}

impl<'a> Shapes<'_, 'a> {
    /// `pointer` is what leads to the record, if something may follow it there.
    pub fn record(&mut self, record: &'a c::Record<'a>, pointer: Option<Slot>) -> Type {
        if let Some(address) = addresses::of_record(record.name, self.model) {
            return address;
        }
        let is_new = self.within.len() < MAX_DEPTH && !self.within.contains(&record.name);
        let Some(size) = record.size.filter(|_| is_new) else {
            return Type::bytes(record.size);
        };
        let mut parts = self.parts(record, 0);
        if !record.union {
            self.add_tail(&mut parts, pointer, size);
        }
        self.within.push(record.name);
        let fields = self.fields(&parts, record);
        self.within.pop();
        let name = match record.name.starts_with('#') {
            true => fields.first().map_or("empty", |it| &it.name),
            false => record.name,
        };
        let name = format!("{name}${}", self.variant);
        let union = record.union && !fields.is_empty() && fields.iter().all(|it| it.offset == 0);
        Type::Record(enter(
            &mut self.model.records,
            &name,
            Record {
                union,
                size,
                fields,
            },
        ))
    }

    /// The members, with those of an unnamed struct in its place. Of a union, those that are used.
    fn parts(&mut self, record: &'a c::Record<'a>, start: u64) -> Vec<Part<'a>> {
        let mut all = Vec::new();
        for &member in record
            .members
            .iter()
            .filter(|it| !it.name.starts_with("__empty_"))
        {
            let member = Member {
                offset: start.saturating_add(member.offset),
                ..member
            };
            let slot = self
                .slots
                .at(Place::Field(self.found.argument, record.name, member.name));
            all.push(Part { member, slot });
        }
        if record.union && all.iter().any(|it| self.is_used(it)) {
            all.retain(|it| self.is_used(it));
        }
        if record.union && all.len() > 1 {
            return all;
        }
        let unfold = |part: Part<'a>| match part.member {
            Member {
                name: "",
                ty: Ty::Record(inner),
                offset,
                ..
            } => {
                let parts = self.parts(inner, offset);
                let overlap =
                    inner.union && parts.iter().filter(|it| it.member.offset == offset).count() > 1;
                if overlap { vec![part] } else { parts }
            }
            _ => vec![part],
        };
        all.into_iter().flat_map(unfold).collect()
    }

    fn add_tail(&mut self, parts: &mut Vec<Part<'a>>, pointer: Option<Slot>, offset: u64) {
        let Some(slot) = pointer.and_then(|it| self.slots.find(Place::Tail(it))) else {
            return;
        };
        let facts = self.facts(slot);
        match (parts.last_mut().filter(|it| it.is_extra()), facts.target) {
            (Some(last), Some(_)) if self.facts(last.slot).length.is_none() => last.slot = slot,
            (None, Some(mut ty)) => {
                if facts.length.is_some() {
                    ty = Ty::Array(self.program.arena.alloc(ty), None);
                }
                let member = Member {
                    name: TAIL,
                    ty,
                    offset,
                    bits: None,
                    shift: 0,
                };
                parts.push(Part { member, slot });
            }
            _ => {}
        }
    }

    fn is_used(&self, part: &Part<'a>) -> bool {
        match part.member {
            Member {
                name: "",
                ty: Ty::Record(inner),
                ..
            } => inner.members.iter().any(|&member| {
                let slot =
                    self.slots
                        .find(Place::Field(self.found.argument, inner.name, member.name));
                member.name.is_empty()
                    || slot.is_some_and(|slot| self.is_used(&Part { member, slot }))
            }),
            _ => (self.found.facts.get(&part.slot)).is_some_and(|it| it.is_read || it.is_written),
        }
    }

    fn measures(&self, parts: &[Part<'a>], record: &c::Record<'a>) -> Vec<(Slot, Measure<'a>)> {
        let mut all = Vec::new();
        for (at, Part { member, slot }) in parts.iter().enumerate() {
            let facts = self.facts(*slot);
            // As in interfaces that are meant to grow.
            let is_own_size = member.name == "argsz"
                || member.name.ends_with("size")
                    && facts.max.is_none()
                    && facts.min.is_some_and(|min| {
                        record.size == Some(min as u64)
                            || member.offset == 0 && min > 4 && record.size > Some(min as u64)
                    });
            let (count, of, counts_elements) = match facts.length {
                Some(Length::Bytes(count)) => (count, member.name, false),
                Some(Length::Elements(count)) => (count, member.name, true),
                Some(Length::Whole(count)) => (count, "parent", false),
                _ if is_own_size => (*slot, "parent", false),
                _ if let Some(size) = self.size_beside(parts, at) => (size, member.name, false),
                _ => continue,
            };
            let is_sibling = |it: &Part<'_>| {
                it.slot == count && it.member.bits.is_none() && it.member.ty.is_scalar()
            };
            if record.union
                || !parts.iter().any(is_sibling)
                || all.iter().any(|(it, _)| *it == count)
            {
                continue;
            }
            all.push((
                count,
                match member.ty {
                    Ty::Array(_, Some(length @ 1..)) if counts_elements => Measure::Limit(length),
                    Ty::Array(_, Some(1..)) => Measure::Limit(member.ty.size().unwrap_or(0)),
                    _ => Measure::Length {
                        of,
                        counts_elements,
                    },
                },
            ));
        }
        all
    }

    /// For a pointer, the field next to it that is named like its size and has no other job.
    fn size_beside(&self, parts: &[Part<'a>], at: usize) -> Option<Slot> {
        let (pointer, facts) = (parts[at].member, self.facts(parts[at].slot));
        let stem = pointer
            .name
            .rsplit_once('_')
            .map_or(pointer.name, |it| it.0);
        let is_bytes = facts.target.is_none_or(|it| it.size() == Some(1));
        let is_size = |part: &&Part<'a>| {
            let (start, end) = part
                .member
                .name
                .rsplit_once('_')
                .unwrap_or(("", part.member.name));
            let is_taken = |other: &Part<'a>| match self.facts(other.slot).length {
                Some(Length::Bytes(it) | Length::Elements(it) | Length::Whole(it)) => {
                    it == part.slot
                }
                _ => false,
            };
            matches!(end, "len" | "length" | "size")
                && (start == stem || start.is_empty() && is_bytes)
                && !parts.iter().any(is_taken)
        };
        let mut neighbours = parts
            .get(at + 1)
            .into_iter()
            .chain(at.checked_sub(1).map(|it| &parts[it]));
        let is_pointer = facts.is_pointer || matches!(pointer.ty, Ty::Pointer { .. });
        Some(neighbours.find(is_size).filter(|_| is_pointer)?.slot)
    }

    fn fields(&mut self, parts: &[Part<'a>], record: &c::Record<'a>) -> Vec<Field> {
        let measures = self.measures(parts, record);
        let (mut fields, mut free) = (Vec::new(), 0);
        for part in parts {
            let Member {
                name, offset, bits, ..
            } = part.member;
            if let Some(bits) = bits {
                for offset in offset.max(free)..offset + bits.div_ceil(8) {
                    let name = format!("bits{offset}");
                    fields.push(Field {
                        name,
                        offset,
                        ty: Type::int(1),
                        direction: None,
                    });
                    free = offset + 1;
                }
                continue;
            }
            let (ty, facts) = (self.field_type(part, &measures), self.facts(part.slot));
            // A field for an answer may have to be zero at first.
            let is_taken = facts.is_read && !(facts.is_written && facts.exact == Some(0));
            let has_direction =
                matches!(ty, Type::Resource { .. }) && (facts.is_read || facts.is_written);
            fields.push(Field {
                name: if name.is_empty() {
                    format!("part{}", fields.len())
                } else {
                    name.into()
                },
                offset,
                ty,
                direction: has_direction.then(|| direction(is_taken, facts.is_written)),
            });
        }
        fields
    }

    fn field_type(&mut self, part: &Part<'a>, measures: &[(Slot, Measure<'a>)]) -> Type {
        let (Member { name, ty, .. }, facts) = (part.member, self.facts(part.slot));
        let bytes = ty.size().unwrap_or(0).min(8) as u8;
        let is_counted = measures
            .iter()
            .any(|(_, it)| matches!(it, Measure::Length { of, .. } if *of == name));
        let measure = measures.iter().find(|it| it.0 == part.slot).map(|it| &it.1);
        let int = |bytes, values| {
            Type::Int(Int {
                bytes,
                big_endian: false,
                values,
            })
        };
        let ty = match (measure, ty) {
            (
                Some(&Measure::Length {
                    of,
                    counts_elements,
                }),
                _,
            ) => Type::Length {
                of: of.into(),
                bytes,
                counts_elements,
            },
            (Some(&Measure::Limit(limit)), _) if facts.max.is_none() => int(
                bytes,
                values::range(facts.min.unwrap_or(0), limit as i64, bytes),
            ),
            (_, Ty::Array(Ty::Int { bytes: 1, .. }, length))
                if let Some(Ty::Record(inner)) = facts.target
                    && length.is_none_or(|it| inner.size <= Some(it))
                    && facts.length.is_none() =>
            {
                self.record(inner, None)
            }
            (_, Ty::Array(of, _)) if is_counted => self.array(part.slot, *of, None, true),
            _ if is_counted => self.pointer(part.slot, ty.element(), ty.element().is_none(), true),
            (
                _,
                Ty::Array(
                    &Ty::Int {
                        bytes: bytes @ ..=8,
                        ..
                    },
                    length @ Some(1..),
                ),
            ) if UNUSED_NAMES
                .iter()
                .any(|it| name.trim_start_matches('_').starts_with(it)) =>
            {
                Type::Array {
                    of: Box::new(int(bytes, Values::Constant(0))),
                    length,
                }
            }
            (_, Ty::Array(Ty::Int { bytes: 1, .. }, length @ Some(1..)))
                if TEXT_NAMES.iter().any(|it| name.ends_with(it)) =>
            {
                self.text(part.slot, length)
            }
            _ => addresses::of_number(name, ty).unwrap_or_else(|| self.value(part.slot, ty)),
        };
        // What follows the record's own bytes counts as a list, even where its length is fixed.
        match ty {
            Type::Array {
                of,
                length: Some(length),
            } if part.is_extra() => Type::Bounded {
                of,
                min: length,
                max: length,
            },
            Type::Int(_) | Type::Record(_) if part.is_extra() => Type::Bounded {
                of: Box::new(ty),
                min: 1,
                max: 1,
            },
            _ => ty,
        }
    }
}
