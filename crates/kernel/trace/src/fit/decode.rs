//! Reads a call's memory as values of described types.

use syzlang::{BufferKind, Dir, IntFormat, IntValues, Kind, LengthUnit, ResourceId, Target, Type};

use super::numbers::{self, low_bits};
use super::{AREA_BYTES, FIRST_PORT, Found, Mark, Scope, Value};
use crate::graph::Hole;
use crate::memory::MAX_BUFFER;
use crate::{LeftOut, Traced};

/// How many values are tried for one variant. Unions within arrays within unions have no other end.
const FUEL: u32 = 30_000;
const MAX_DEPTH: u32 = 48;
const PAGE: u64 = 4096;
/// The room for an output whose size nothing tells.
const USUAL_ROOM: u64 = 256;
/// No guest has memory here.
const BAD_ADDRESS: u64 = u64::MAX;

const LINKED_ID: i32 = 10;
const UNLINKED: i32 = -4;
const SQUASHED: i32 = -25;
const NO_POINTER: i32 = -15;
const OTHER_SIZE: i32 = -8;
const OTHER_PORT: i32 = -12;
const LISTED_TEXT: i32 = 30;
const UNLISTED_TEXT: i32 = -8;
/// The variant is for another file.
const OTHER_PATH: i32 = -40;

/// How much a pointer points to, as a length beside it says.
#[derive(Clone, Copy)]
pub enum Extent {
    Bytes(u64),
    /// Of an array. Of anything else, bytes.
    Elements(u64),
}

impl Extent {
    /// What `value` says of the field `name`, if `ty` is its length.
    pub fn given_by(ty: &Type, name: &str, value: u64) -> Option<Self> {
        let Kind::Int {
            values: IntValues::Length { of, unit },
            ..
        } = &ty.kind
        else {
            return None;
        };
        match unit {
            _ if of.len() != 1 || of[0] != name => None,
            LengthUnit::Elements => Some(Self::Elements(value)),
            LengthUnit::Bytes(each) => Some(Self::Bytes(value.saturating_mul((*each).into()))),
            LengthUnit::Bits => Some(Self::Bytes(value / 8)),
            LengthUnit::Offset => None,
        }
    }

    pub fn number(self) -> u64 {
        let (Self::Bytes(number) | Self::Elements(number)) = self;
        number
    }
}

/// Where a value lies.
#[derive(Clone, Copy)]
pub struct Spot {
    pub address: u64,
    /// The bytes that it may take.
    pub room: u64,
    /// Nothing comes after it, so it should take them all.
    pub fills: bool,
    pub dir: Dir,
    /// What a length beside it says.
    pub extent: Option<Extent>,
    /// Of a bitfield in its unit.
    pub shift: u8,
}

pub struct Decoded<'t> {
    pub value: Value<'t>,
    pub size: u64,
    pub score: i32,
}

pub struct Decoder<'t, 'a> {
    pub target: &'t Target,
    pub call: &'a Traced,
    pub scope: &'a dyn Scope,
    /// The registers that hold descriptors in this system call.
    pub descriptors: [bool; 6],
    marks: &'a [Mark],
    fuel: u32,
    depth: u32,
    /// A constant that is not as described rules its struct out.
    is_strict: bool,
}

impl<'t, 'a> Decoder<'t, 'a> {
    pub fn new(
        target: &'t Target,
        call: &'a Traced,
        marks: &'a [Mark],
        scope: &'a dyn Scope,
    ) -> Self {
        Self {
            target,
            call,
            scope,
            descriptors: [false; 6],
            marks,
            fuel: FUEL,
            depth: 0,
            is_strict: true,
        }
    }

    pub fn refuel(&mut self) {
        self.fuel = FUEL;
    }

    /// A description may give a descriptor a type that is no `fd`, to keep other calls off it. Only
    /// its place in the call then tells what it is.
    pub fn resource(
        &self,
        wanted: ResourceId,
        value: u64,
        is_descriptor: bool,
    ) -> (i32, Value<'t>) {
        let is_descriptor = is_descriptor || super::root_name(self.target, wanted) == "fd";
        let found = match is_descriptor {
            true => self.scope.descriptor(value),
            false => self.scope.id(wanted, value),
        };
        match found {
            Found::Variable(variable, kind) => {
                let score = numbers::affinity(self.target, kind, wanted);
                let bonus = if is_descriptor { 0 } else { LINKED_ID };
                (score + bonus, Value::Use(variable))
            }
            Found::Plain(value) => (0, Value::plain(value)),
            Found::Unknown => (UNLINKED, Value::plain(value)),
            Found::Missing(reason) => (0, Value::Missing(reason)),
        }
    }

    /// A pointer or a memory area, and what lies there.
    pub fn address(
        &mut self,
        ty: &'t Type,
        address: u64,
        extent: Option<Extent>,
    ) -> Option<(i32, Value<'t>)> {
        let is_known = !self.call.memory.at(address).is_empty();
        let is_bad = !is_known && self.call.errno() == libc::EFAULT;
        Some(match ty.kind {
            _ if address == 0 && ty.optional => (0, Value::plain(0)),
            _ if address == 0 && extent.is_some_and(|it| it.number() == 0) => (-1, Value::plain(0)),
            _ if address < PAGE => (NO_POINTER, Value::plain(address)),
            Kind::Vma { .. } if is_known => (SQUASHED, self.area(address, extent).1),
            Kind::Vma { .. } => self.area(address, extent),
            _ if is_bad => (0, Value::plain(BAD_ADDRESS)),
            Kind::Pointer { dir, to } => self.pointer(&self.target[to], dir, address, extent),
            _ => return None,
        })
    }

    fn area(&self, address: u64, extent: Option<Extent>) -> (i32, Value<'t>) {
        let mapping = self.scope.mapping(address);
        let offset = mapping.map_or(address % PAGE, |(_, offset)| offset % AREA_BYTES);
        let wanted = extent.map_or(PAGE, Extent::number);
        let size = wanted.min(AREA_BYTES - offset);
        let area = Value::Area {
            mapping: mapping.map(|(object, _)| object),
            offset: offset as u32,
            size: size as u32,
            is_resized: size < wanted,
        };
        match mapping {
            Some(_) => (0, area),
            None if matches!(&*self.call.name, "munmap" | "mprotect" | "mremap") => {
                (0, Value::Missing(LeftOut::Unmapped))
            }
            None => (NO_POINTER, area),
        }
    }

    fn pointer(
        &mut self,
        to: &'t Type,
        dir: Dir,
        address: u64,
        extent: Option<Extent>,
    ) -> (i32, Value<'t>) {
        let known = self.call.memory.at(address).len() as u64;
        let given = match (extent, &to.kind) {
            (Some(Extent::Elements(count)), Kind::Array { element, .. }) => {
                (self.target[*element].size).map(|size| size.saturating_mul(count))
            }
            _ => extent.map(Extent::number),
        };
        let is_plain = given.is_some() && matches!(to.kind, Kind::Buffer(BufferKind::Blob { .. }));
        if known == 0 && dir != Dir::Out && given != Some(0) && !is_plain {
            return (0, Value::Guessed);
        }
        let usual = if dir == Dir::Out { USUAL_ROOM } else { known };
        let wanted = given.or(to.size).unwrap_or(usual);
        let length = wanted.min(MAX_BUFFER);
        let spot = Spot {
            address,
            room: to.size.unwrap_or(length),
            fills: true,
            dir,
            extent,
            shift: 0,
        };
        let was_strict = self.is_strict;
        let typed = [true, false].into_iter().find_map(|is_strict| {
            self.is_strict = is_strict;
            let decoded = self.decode(to, spot)?;
            // Without a length, what is known may go on past the value.
            let is_whole = match (given, &decoded.value) {
                (Some(_), _) => self.is_blank(spot, decoded.size, length),
                (None, Value::Data { is_text: true, .. }) => {
                    (self.call.memory.text(address).len() as u64) < decoded.size.max(1)
                        || to.size.is_none()
                }
                (None, _) => true,
            };
            is_whole.then_some(decoded)
        });
        self.is_strict = was_strict;
        match typed {
            Some(Decoded { value, size, score }) if score > SQUASHED || dir == Dir::Out => {
                let is_exact = match given {
                    Some(_) => size.abs_diff(length) < to.align.max(1),
                    None => self.is_blank(spot, size, known),
                };
                if let Some(mut hole) = self
                    .path_at(address)
                    .filter(|_| to.size.is_some() && matches!(value, Value::Data { .. }))
                {
                    if let Hole::Path { is_sized, .. } = &mut hole {
                        *is_sized = true;
                    }
                    return (score, Value::SizedPath(hole));
                }
                let pointer = Value::Pointer {
                    to: Box::new(value),
                    is_resized: size < wanted && given.is_some()
                        || dir == Dir::Out && given.or(to.size).is_none(),
                };
                (score + if is_exact { 0 } else { OTHER_SIZE }, pointer)
            }
            _ => {
                let length = given.map_or(length.max(known), |_| length);
                let squashed = Value::Squashed {
                    address,
                    length,
                    is_resized: length < wanted,
                };
                let score = match (typed, &to.kind) {
                    (Some(decoded), _) => decoded.score,
                    (None, Kind::Buffer(BufferKind::String { .. })) => OTHER_PATH,
                    (None, _) => SQUASHED,
                };
                (score, squashed)
            }
        }
    }

    fn path_at(&self, wanted: u64) -> Option<Hole> {
        self.marks.iter().find_map(|mark| match *mark {
            Mark::Path(address, hole) if address == wanted => Some(hole),
            _ => None,
        })
    }

    /// Whether nothing is lost by dropping the bytes from `start` to `end` of a spot.
    pub fn is_blank(&self, spot: Spot, start: u64, end: u64) -> bool {
        let rest =
            (self.call.memory).within(spot.address.wrapping_add(start), end.saturating_sub(start));
        spot.dir == Dir::Out || rest.iter().all(|byte| *byte == 0)
    }

    pub fn decode(&mut self, ty: &'t Type, spot: Spot) -> Option<Decoded<'t>> {
        self.fuel = self.fuel.checked_sub(1)?;
        let room = spot.room.next_multiple_of(ty.align.max(1));
        if self.depth >= MAX_DEPTH || ty.size.is_some_and(|size| size > room) {
            return None;
        }
        let spot = Spot {
            room: ty.size.unwrap_or(spot.room),
            ..spot
        };
        self.depth += 1;
        let decoded = self.by_kind(ty, spot);
        self.depth -= 1;
        decoded
    }

    fn by_kind(&mut self, ty: &'t Type, spot: Spot) -> Option<Decoded<'t>> {
        let memory = &self.call.memory;
        let (score, value) = match &ty.kind {
            Kind::Int { .. } if spot.dir == Dir::Out => (0, Value::Nil),
            Kind::Int { format, values } => self.int(ty, *format, values, spot)?,
            Kind::Resource { id, format } if spot.dir == Dir::Out => {
                match memory.at(spot.address).is_empty() || self.call.errno() != 0 {
                    true => (0, Value::Nil),
                    false => (0, Value::Define(*id, self.number(*format, spot))),
                }
            }
            Kind::Resource { id, format } => {
                match self.resource(*id, self.number(*format, spot), false) {
                    (_, Value::Missing(_)) => (UNLINKED, Value::Nil),
                    found => found,
                }
            }
            Kind::Pointer { .. } | Kind::Vma { .. } => {
                self.address(ty, memory.number(spot.address, ty.size?), spot.extent)?
            }
            Kind::Buffer(kind) => return self.buffer(ty, kind, spot),
            Kind::Array { element, count } => {
                return self.array(&self.target[*element], *count, spot);
            }
            Kind::Struct(layout) => return self.structure(ty, layout, spot),
            Kind::Union(options) => return self.union(ty, options, spot),
        };
        let size = ty.size?;
        Some(Decoded { value, size, score })
    }

    pub fn number(&self, format: IntFormat, spot: Spot) -> u64 {
        let mut unit = self.call.memory.number(spot.address, format.bytes.into());
        if format.big_endian {
            unit = unit.swap_bytes() >> (64 - 8 * format.bytes);
        }
        unit >> spot.shift & low_bits(format.bits.map_or(64, u32::from))
    }

    fn int(
        &self,
        ty: &Type,
        format: IntFormat,
        values: &IntValues,
        spot: Spot,
    ) -> Option<(i32, Value<'t>)> {
        let constant = match values {
            IntValues::Const(constant) => Some(*constant),
            _ => None,
        };
        let port = self.marks.iter().find_map(|mark| match mark {
            Mark::Port(address, place) if *address == spot.address => Some(*place),
            _ => None,
        });
        if let Some(place) = port {
            let is_port = format.bytes == 2 && format.big_endian;
            let constant = constant.map(|it| it as u16);
            let score = if constant.is_some_and(|it| it != FIRST_PORT) {
                OTHER_PORT
            } else {
                0
            };
            return is_port.then_some((score, Value::Port { place, constant }));
        }
        let bits = format.bits.unwrap_or(8 * format.bytes).into();
        let (score, value) = numbers::in_memory(ty, values, self.number(format, spot), bits);
        let is_ruled_out = self.is_strict && score < 0 && constant.is_some_and(|it| it != 0);
        (!is_ruled_out).then_some((score, value))
    }

    fn buffer(&self, ty: &Type, kind: &BufferKind, spot: Spot) -> Option<Decoded<'t>> {
        let room = match (ty.size, spot.extent) {
            (None, Some(extent)) => spot.room.min(extent.number()),
            _ => spot.room,
        };
        let known = self.call.memory.within(spot.address, room);
        let text = known.split(|byte| *byte == 0).next().unwrap_or_default();
        let is_stand_in = self.path_at(spot.address).is_some();
        let (score, is_terminated) = match kind {
            BufferKind::Formatted { .. } | BufferKind::Image => return None,
            _ if spot.dir == Dir::Out => {
                let value = ty.size.map_or(Value::Space(room), |_| Value::Nil);
                return Some(Decoded {
                    value,
                    size: room,
                    score: 0,
                });
            }
            BufferKind::Blob { length } => {
                let fits = length.is_none_or(|(min, max)| (min..=max).contains(&room));
                (if fits { 0 } else { -1 }, false)
            }
            BufferKind::Text(_) => (0, false),
            BufferKind::Filename { terminated } => (if is_stand_in { 6 } else { 0 }, *terminated),
            BufferKind::Glob(_) => (if is_stand_in { OTHER_PATH } else { -1 }, true),
            BufferKind::String { values, terminated } => {
                let text = if *terminated { text } else { known };
                (text_score(values, text, is_stand_in), *terminated)
            }
        };
        let size = match ty.size {
            None if is_terminated => room.min(text.len() as u64 + 1),
            _ => room,
        };
        let value = Value::Data {
            address: spot.address,
            length: size,
            is_text: !matches!(kind, BufferKind::Blob { .. } | BufferKind::Text(_)),
            is_listed: score == LISTED_TEXT,
        };
        Some(Decoded { value, size, score })
    }
}

fn text_score(values: &[Vec<u8>], text: &[u8], is_stand_in: bool) -> i32 {
    let is_text = |value: &Vec<u8>| {
        let rest = value.strip_prefix(text);
        rest.is_some_and(|rest| rest.iter().all(|byte| *byte == 0))
    };
    let any_starts = |start: &[u8]| values.iter().any(|it| it.starts_with(start));
    match is_stand_in {
        _ if values.is_empty() => 0,
        true if any_starts(b"./") => 0,
        // An empty path, or `.`, says little.
        false if values.iter().any(is_text) && text.len() < 2 => 1,
        false if values.iter().any(is_text) => LISTED_TEXT,
        _ if values.iter().all(|it| it.starts_with(b"/")) => OTHER_PATH,
        true => SQUASHED + 1,
        false => UNLISTED_TEXT,
    }
}
