//! The model's types as description text.

use super::page::{Member, Page, member, word};
use crate::guess;
use crate::model::{Direction, Field, Int, Record, Type, Values};

/// A longer array of anything else is written as bytes, which a program can afford.
const MOST_ELEMENTS: u64 = 64;
/// Of records and policies within one another.
pub const DEEPEST: usize = 10;
/// Of an array whose length the code leaves open.
const USUAL_ELEMENTS: u64 = 8;
/// Nothing larger fits in a program.
const MOST_BYTES: u64 = 64 << 10;
/// The loopback device, and those that derived calls make.
pub const DEVICE_INDICES: [u64; 4] = [1, 9, 11, 13];

impl Direction {
    fn as_str(self) -> &'static str {
        match self {
            Self::In => "in",
            Self::Out => "out",
            Self::InOut => "inout",
        }
    }
}

impl Page<'_> {
    /// `hint` names whatever has to be declared for it.
    pub fn ty(&mut self, ty: &Type, direction: Direction, hint: &str) -> String {
        match ty {
            Type::Int(int) => self.int(int, hint),
            Type::Length { bytes, .. } => base(*bytes, false),
            Type::Resource { name, bytes } => self.handle(name, *bytes, direction),
            Type::Pointer {
                direction,
                to,
                wide,
            } => {
                let (pointer, to) = (
                    if *wide { "ptr64" } else { "ptr" },
                    self.ty(to, *direction, hint),
                );
                format!("{pointer}[{}, {to}]", direction.as_str())
            }
            Type::Array { of, length: None } if **of == Type::int(1) => "array[int8]".into(),
            Type::Array { of, length: None } => {
                format!(
                    "array[{}, 0:{USUAL_ELEMENTS}]",
                    self.ty(of, direction, hint)
                )
            }
            Type::Array {
                of,
                length: Some(length),
            } => match self.size(ty) {
                Some(0) => "void".into(),
                Some(size) if *length > MOST_ELEMENTS => {
                    format!("array[int8, {}]", size.min(MOST_BYTES))
                }
                _ => format!(
                    "array[{}, {}]",
                    self.ty(of, direction, hint),
                    length.min(&MOST_ELEMENTS)
                ),
            },
            Type::Bounded { of, min, max } => {
                let most = if **of == Type::int(1) {
                    MOST_BYTES
                } else {
                    MOST_ELEMENTS
                };
                let max = (*max).clamp(1, most);
                format!(
                    "array[{}, {}:{max}]",
                    self.ty(of, direction, hint),
                    max.min(*min)
                )
            }
            Type::Text { size, values } => self.text(*size, values, hint),
            Type::Record(name) => self.named_record(name, direction),
        }
    }

    /// For a register.
    pub fn argument(&mut self, ty: &Type, hint: &str) -> String {
        match ty {
            Type::Int(int) => self.int(
                &Int {
                    big_endian: false,
                    ..int.clone()
                },
                hint,
            ),
            Type::Resource { name, bytes } => self.resource_of(name, *bytes).0,
            Type::Pointer { .. } => self.ty(ty, Direction::In, hint),
            _ => "intptr".into(),
        }
    }

    /// What the code checks for is written as a range or a set, which the search may leave.
    pub fn int(&mut self, int: &Int, hint: &str) -> String {
        let base = base(int.bytes, int.big_endian);
        let whole = u64::MAX >> (64 - 8 * u32::from(int.bytes.clamp(1, 8)));
        let (lowest, highest) = (-1 - i128::from(whole / 2), i128::from(whole));
        match &int.values {
            Values::Constant(value) => format!("{base}[{0:#x}:{0:#x}]", value & whole),
            Values::Range(min, max) if min <= max => {
                let [min, max] = [min, max].map(|&it| i128::from(it).clamp(lowest, highest));
                format!("{base}[{min}:{max}]")
            }
            Values::Set(values) if !values.is_empty() => {
                let values = values.iter().map(|it| format!("{:#x}", it & whole));
                format!(
                    "flags[{}, {base}]",
                    self.set(&format!("{hint}_values"), values)
                )
            }
            _ => base,
        }
    }

    pub fn one_of(&mut self, hint: &str, bytes: u8, values: &[u64]) -> String {
        let values = Values::Set(values.to_vec());
        self.int(
            &Int {
                bytes,
                big_endian: false,
                values,
            },
            hint,
        )
    }

    fn text(&mut self, size: Option<u64>, values: &[String], hint: &str) -> String {
        let fits = |it: &&String| size.is_none_or(|size| (it.len() as u64) < size);
        let mut values = Vec::from_iter(values.iter().filter(fits).map(String::as_str));
        match size {
            Some(size @ (0 | 1)) => return format!("array[int8, {size}]"),
            None if values.is_empty() => return "string".into(),
            // Few enough for one call to meet the name that another gave.
            _ if values.is_empty() => values.extend(["a", "b"]),
            _ => {}
        }
        let values = self.strings(&format!("{hint}_names"), &values);
        match size {
            Some(size) => format!("string[{values}, {}]", size.min(MOST_BYTES)),
            None => format!("string[{values}]"),
        }
    }

    /// The type for one of the model's resources, and its size.
    pub fn resource_of(&mut self, name: &str, bytes: u8) -> (String, u8) {
        match name {
            "fd" | "pid" => (name.into(), 4),
            "ifindex" => (self.one_of("ifindex", bytes, &DEVICE_INDICES), bytes),
            _ if self.resources.contains_key(name) => self.resources[name].clone(),
            _ => {
                let declared = match name.starts_with("fd_") {
                    true => (self.resource(name, "fd"), 4),
                    false => (self.resource(name, &base(bytes, false)), bytes),
                };
                self.resources.insert(name.into(), declared.clone());
                declared
            }
        }
    }

    /// The type for what a call returns.
    pub fn made_resource(&mut self, name: &str) -> String {
        self.made.insert(name.into());
        self.resource_of(name, 4).0
    }

    fn handle(&mut self, name: &str, bytes: u8, direction: Direction) -> String {
        let (mut ty, own_bytes) = self.resource_of(name, bytes);
        if direction != Direction::In {
            self.made.insert(name.into());
        }
        // Or the call that makes the first one would need one.
        if direction == Direction::InOut && name != "ifindex" {
            ty += "[opt]";
        }
        if own_bytes == bytes {
            ty
        } else if own_bytes > bytes {
            base(bytes, false)
        } else {
            let fields = [member("value", &ty), padding(u64::from(bytes - own_bytes))];
            self.once(&format!("{ty} {bytes}"), |page| {
                page.sequence(&format!("{name}_wide"), &fields)
            })
        }
    }

    /// `None` if it varies.
    pub fn size(&self, ty: &Type) -> Option<u64> {
        match ty {
            Type::Int(Int { bytes, .. })
            | Type::Length { bytes, .. }
            | Type::Resource { bytes, .. } => Some((*bytes).into()),
            Type::Pointer { .. } => Some(8),
            Type::Array { of, length } => self.size(of)?.checked_mul((*length)?),
            Type::Bounded { .. } => None,
            Type::Text { size, .. } => *size,
            Type::Record(name) => {
                let record = self.model.records.get(name)?;
                let is_open = |last: &Field| {
                    !record.union
                        && last.offset >= record.size
                        && matches!(
                            last.ty,
                            Type::Bounded { .. }
                                | Type::Array { length: None, .. }
                                | Type::Text { size: None, .. }
                        )
                };
                (!record.fields.last().is_some_and(is_open)).then_some(record.size)
            }
        }
    }

    fn named_record(&mut self, name: &str, direction: Direction) -> String {
        let Some((name, record)) = self.model.records.get_key_value(name) else {
            return "array[int8]".into();
        };
        if self.open.contains(&&**name) || self.open.len() > DEEPEST || record.size > MOST_BYTES {
            return format!("array[int8, {}]", record.size.min(MOST_BYTES));
        }
        self.once(&format!("record {name} {direction:?}"), |page| {
            page.open.push(name);
            let ty = match record.union {
                true => page.c_union(name, record, direction),
                false => page.c_struct(name, record, direction),
            };
            page.open.pop();
            ty
        })
    }

    fn c_union(&mut self, name: &str, record: &Record, direction: Direction) -> String {
        let options = Vec::from_iter(record.fields.iter().filter_map(|field| {
            let field = Field {
                ty: self.fitted(&field.ty, record.size)?,
                ..field.clone()
            };
            Some(self.field(&field, &[], direction))
        }));
        match options.is_empty() || record.size == 0 {
            true => format!("array[int8, {}]", record.size),
            false => self.union(name, &options, &format!("size[{}]", record.size)),
        }
    }

    fn c_struct(&mut self, name: &str, record: &Record, direction: Direction) -> String {
        let mut fields = guess::refined(&record.fields);
        fields.sort_by_key(|field| field.offset);
        fields.dedup_by_key(|field| field.offset);
        let ends = Vec::from_iter(
            fields
                .iter()
                .skip(1)
                .map(|it| it.offset)
                .chain([record.size]),
        );
        let mut ends = ends.into_iter();
        fields.retain_mut(|field| {
            let room = ends.next().unwrap_or_default().saturating_sub(field.offset);
            if field.offset >= record.size {
                return ends.len() == 0 && self.size(&field.ty).is_none();
            }
            self.fitted(&field.ty, room)
                .map(|ty| field.ty = ty)
                .is_some()
        });
        let (mut members, mut end) = (Vec::new(), 0);
        for field in &fields {
            members.extend((field.offset > end).then(|| padding(field.offset - end)));
            members.push(self.field(field, &fields, direction));
            end = field.offset + self.size(&field.ty).unwrap_or(0);
        }
        members.extend((record.size > end).then(|| padding(record.size - end)));
        match fields.is_empty() {
            true => format!("array[int8, {}]", record.size),
            false => self.sequence(name, &members),
        }
    }

    /// The type, with a fixed size of at most `room` bytes.
    fn fitted(&self, ty: &Type, room: u64) -> Option<Type> {
        let fitted = match ty {
            Type::Array { of, length: None } | Type::Bounded { of, .. } => {
                let length = Some(room.checked_div(self.size(of)?)?);
                Type::Array {
                    of: of.clone(),
                    length,
                }
            }
            Type::Text { size: None, values } => Type::Text {
                size: Some(room),
                values: values.clone(),
            },
            _ => ty.clone(),
        };
        (1..=room).contains(&self.size(&fitted)?).then_some(fitted)
    }

    fn field(&mut self, field: &Field, siblings: &[Field], outer: Direction) -> Member {
        let direction = field.direction.unwrap_or(outer);
        let is_made_here = |other: &Field| {
            other.ty == field.ty && other.direction.unwrap_or(outer) == Direction::Out
        };
        let ty = match &field.ty {
            Type::Length {
                of,
                bytes,
                counts_elements,
            } if *of != field.name
                && (of == "parent" || siblings.iter().any(|it| it.name == *of)) =>
            {
                let unit = if *counts_elements { "len" } else { "bytesize" };
                format!("{unit}[{}, {}]", word(of), base(*bytes, false))
            }
            Type::Resource { name, bytes }
                if direction == Direction::In && siblings.iter().any(is_made_here) =>
            {
                self.handle(name, *bytes, Direction::InOut)
            }
            ty => self.ty(ty, direction, &field.name),
        };
        match field.direction {
            Some(own) => member(&field.name, format!("{ty}\t({})", own.as_str())),
            None => member(&field.name, ty),
        }
    }
}

fn base(bytes: u8, big_endian: bool) -> String {
    let order = if big_endian && bytes > 1 { "be" } else { "" };
    format!("int{}{order}", 8 * u32::from(bytes))
}

pub fn padding(bytes: u64) -> Member {
    member("padding", format!("array[const[0, int8], {bytes}]"))
}
