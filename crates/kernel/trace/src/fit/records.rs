//! Reads structs, unions and arrays.

use syzlang::{Dir, Field, IntValues, Kind, LengthUnit, Struct, Type};

use super::Value;
use super::decode::{Decoded, Decoder, Extent, Spot};

/// An output array needs only some room.
const MAX_OUTPUT_ELEMENTS: u64 = 16;
/// Bytes that are not zero lie past the value's end.
const DROPPED_BYTES: i32 = -20;

impl<'t> Decoder<'t, '_> {
    pub fn array(
        &mut self,
        element: &'t Type,
        count: Option<(u64, u64)>,
        spot: Spot,
    ) -> Option<Decoded<'t>> {
        let fixed = count.filter(|(min, max)| min == max).map(|(min, _)| min);
        let (wanted, room) = match spot.extent {
            Some(Extent::Elements(count)) => (fixed.or(Some(count)), spot.room),
            Some(Extent::Bytes(bytes)) => (fixed, spot.room.min(bytes)),
            None => (fixed, spot.room),
        };
        let most = match (wanted, spot.dir) {
            (_, Dir::Out) if fixed.is_none() => MAX_OUTPUT_ELEMENTS.min(wanted.unwrap_or(u64::MAX)),
            (Some(wanted), _) => wanted,
            // What comes next may look like one more element.
            (None, _) if !spot.fills => count.map_or(u64::MAX, |(_, max)| max),
            (None, _) => u64::MAX,
        };
        let (mut members, mut size, mut score) = (Vec::new(), 0, 0);
        while (members.len() as u64) < most && (size < room || fixed.is_some()) {
            let inner = Spot {
                address: spot.address.wrapping_add(size),
                room: room.saturating_sub(size),
                fills: false,
                extent: None,
                ..spot
            };
            let decoded = self.decode(element, inner);
            let Some(member) = decoded.filter(|it| it.size > 0 || fixed.is_some()) else {
                break;
            };
            members.push(member.value);
            size += member.size;
            score += member.score;
        }
        if fixed.is_some_and(|count| count != members.len() as u64) {
            return None;
        }
        let value = match fixed {
            Some(_) if members.iter().all(Value::is_nil) => Value::Nil,
            _ => Value::Array(members),
        };
        Some(Decoded { value, size, score })
    }

    pub fn union(&mut self, ty: &Type, options: &'t [Field], spot: Spot) -> Option<Decoded<'t>> {
        let mut best: Option<(&Field, Decoded)> = None;
        for option in options.iter().filter(|it| it.usable) {
            let inner = Spot {
                dir: option.dir.unwrap_or(spot.dir),
                ..spot
            };
            let Some(mut decoded) = self.decode(&self.target[option.ty], inner) else {
                continue;
            };
            let has_end = spot.fills || ty.size.is_some();
            if has_end && !self.is_blank(inner, decoded.size, spot.room) {
                decoded.score += DROPPED_BYTES;
            }
            if best
                .as_ref()
                .is_none_or(|(_, top)| decoded.score > top.score)
            {
                best = Some((option, decoded));
            }
        }
        let (option, decoded) = best?;
        Some(Decoded {
            value: Value::Union(&option.name, Box::new(decoded.value)),
            size: ty.size.unwrap_or(decoded.size),
            score: decoded.score,
        })
    }

    pub fn structure(&mut self, ty: &Type, layout: &'t Struct, spot: Spot) -> Option<Decoded<'t>> {
        let fields = &layout.fields;
        let stated = self.stated_size(ty, fields, spot);
        let align = ty.align.max(1);
        if stated.is_some_and(|it| it > spot.room.next_multiple_of(align)) {
            return None;
        }
        let room = ty.size.or(stated).unwrap_or(spot.room);
        let (mut members, mut cursor, mut end, mut score) = (Vec::new(), 0u64, 0, 0);
        for (index, field) in fields.iter().enumerate() {
            let inner = &self.target[field.ty];
            let (offset, shift) = match (field.place, &inner.kind) {
                (Some(place), _) => (place.offset, place.shift),
                (None, Kind::Int { format, .. }) if format.bits.is_some() => return None,
                (None, _) if layout.packed => (cursor, 0),
                (None, _) => (cursor.next_multiple_of(inner.align.max(1)), 0),
            };
            let later = || fields[index + 1..].iter().map(|it| self.target[it.ty].size);
            let (kept_back, is_last) = match inner.size {
                Some(_) => (0, false),
                None => (later().flatten().sum(), later().all(|it| it.is_some())),
            };
            let is_output = layout.overlay.is_some_and(|first| index >= first);
            let dir = if is_output { Dir::Out } else { spot.dir };
            let spot = Spot {
                address: spot.address.wrapping_add(offset),
                room: room.saturating_sub(offset + kept_back),
                fills: is_last && (spot.fills || stated.is_some()),
                dir: field.dir.unwrap_or(dir),
                extent: self.extent_of(field, fields, spot),
                shift,
            };
            let member = self.decode(inner, spot)?;
            cursor = offset + member.size;
            end = end.max(cursor);
            score += member.score;
            members.push(member.value);
        }
        let padded = end.next_multiple_of(align);
        let size = ty.size.unwrap_or(if layout.padded { padded } else { end });
        match stated {
            Some(stated) if stated.next_multiple_of(align) != size.next_multiple_of(align) => {
                return None;
            }
            Some(stated) if stated != end && stated != size => score -= 3,
            _ => {}
        }
        if size > padded && !self.is_blank(spot, end, size) {
            score += DROPPED_BYTES / 4;
        }
        let value = match ty.size {
            Some(_) if members.iter().all(Value::is_nil) => Value::Nil,
            _ => Value::Struct(members),
        };
        Some(Decoded { value, size, score })
    }

    /// The number in a field whose place is fixed.
    fn field_number(&self, field: &Field, outer: Spot) -> Option<u64> {
        let (Kind::Int { format, .. }, Some(place)) = (&self.target[field.ty].kind, field.place)
        else {
            return None;
        };
        let spot = Spot {
            address: outer.address.wrapping_add(place.offset),
            shift: place.shift,
            ..outer
        };
        (outer.dir != Dir::Out).then(|| self.number(*format, spot))
    }

    fn extent_of(&self, field: &Field, siblings: &[Field], outer: Spot) -> Option<Extent> {
        let ty = &self.target[field.ty];
        if ty.size.is_some() && !matches!(ty.kind, Kind::Pointer { .. } | Kind::Vma { .. }) {
            return None;
        }
        siblings.iter().find_map(|other| {
            let length = &self.target[other.ty];
            Extent::given_by(length, &field.name, 0)?;
            Extent::given_by(length, &field.name, self.field_number(other, outer)?)
        })
    }

    /// What a struct says of its own size, as netlink and control messages do.
    fn stated_size(&self, ty: &Type, fields: &[Field], spot: Spot) -> Option<u64> {
        let last = fields.last()?;
        let stated = fields.iter().find_map(|field| {
            let length = &self.target[field.ty];
            let Kind::Int {
                values: IntValues::Length { of, unit },
                ..
            } = &length.kind
            else {
                return None;
            };
            let number = self.field_number(field, spot)?;
            if *unit == LengthUnit::Offset {
                let marks_end = of[..] == [&*last.name] && self.target[last.ty].size == Some(0);
                return marks_end.then_some(number);
            }
            let given = |name| Extent::given_by(length, name, number);
            given("parent").or(given(&ty.name)).map(Extent::number)
        });
        // Some calls take a size of zero for the struct's first version.
        stated.filter(|it| *it > 0 || ty.size.is_none() || !spot.fills)
    }
}
