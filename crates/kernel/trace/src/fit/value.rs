//! A traced call's typed arguments, their shape and their text.

use std::fmt::Write;
use std::hash::{Hash, Hasher};

use syzlang::ResourceId;

use super::numbers::order_of_size;
use super::{Mark, STAND_IN_PATH};
use crate::graph::{HOLE, Hole, ObjectId, PlaceId, VariableId};
use crate::{LeftOut, Memory};

/// So much of a text, or of bytes that fit no type, tells calls apart.
const BYTES_IN_SHAPE: u64 = 256;

pub enum Value<'t> {
    Nil,
    /// The trace does not show it, so it is the plainest that its type allows.
    Guessed,
    Missing(LeftOut),
    Int {
        value: u64,
        is_pinned: bool,
        is_described: bool,
        /// As much of it as tells calls apart.
        key: u64,
    },
    Length(u64),
    Use(VariableId),
    /// An output, with the number that the traced call wrote there.
    Define(ResourceId, u64),
    Port {
        place: PlaceId,
        constant: Option<u16>,
    },
    /// Where one `is_resized`, the call's lengths have to be worked out again.
    Pointer {
        to: Box<Self>,
        is_resized: bool,
    },
    Squashed {
        address: u64,
        length: u64,
        is_resized: bool,
    },
    Area {
        mapping: Option<ObjectId>,
        offset: u32,
        size: u32,
        is_resized: bool,
    },
    Data {
        address: u64,
        length: u64,
        is_text: bool,
        /// It is one of the description's strings.
        is_listed: bool,
    },
    /// A pointer to a path, whose type has a fixed size.
    SizedPath(Hole),
    Space(u64),
    Struct(Vec<Self>),
    Array(Vec<Self>),
    Union(&'t str, Box<Self>),
}

impl Value<'_> {
    pub fn plain(value: u64) -> Self {
        Self::Int {
            value,
            is_pinned: false,
            is_described: true,
            key: order_of_size(value),
        }
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    /// Visits it and all within it, in the order of the text.
    pub fn walk(&self, visit: &mut impl FnMut(&Self)) {
        visit(self);
        match self {
            Self::Pointer { to: inner, .. } | Self::Union(_, inner) => inner.walk(visit),
            Self::Struct(members) | Self::Array(members) => {
                members.iter().for_each(|it| it.walk(visit));
            }
            _ => {}
        }
    }

    pub fn any_of(all: &[Self], test: impl Fn(&Self) -> bool) -> bool {
        let mut found = false;
        all.iter()
            .for_each(|it| it.walk(&mut |it| found |= test(it)));
        found
    }

    /// Calls of one shape have the same holes, and differ only in data and in exact sizes.
    pub fn hash_shape(&self, memory: &Memory, hasher: &mut impl Hasher) {
        self.walk(&mut |value| {
            std::mem::discriminant(value).hash(hasher);
            match value {
                Self::Int { key, .. } => key.hash(hasher),
                Self::Space(length) => (order_of_size(*length) / 4).hash(hasher),
                Self::Area { size, .. } => (order_of_size((*size).into()) / 2).hash(hasher),
                Self::Data {
                    length,
                    is_text: false,
                    ..
                } => (order_of_size(*length).div_ceil(2)).hash(hasher),
                Self::Data {
                    address, length, ..
                }
                | Self::Squashed {
                    address, length, ..
                } => (memory.within(*address, BYTES_IN_SHAPE.min(*length))).hash(hasher),
                Self::Array(members) => members.len().hash(hasher),
                Self::Union(option, _) => option.hash(hasher),
                _ => {}
            }
        });
    }
}

/// Writes arguments in the text form of programs, with holes.
pub struct Printer<'a> {
    pub memory: &'a Memory,
    pub marks: &'a [Mark],
    /// The number of the next output's variable.
    pub next_variable: VariableId,
    /// Without it, only the holes are right.
    pub wants_text: bool,
    pub text: String,
    pub holes: Vec<Hole>,
}

impl Printer<'_> {
    pub fn call(&mut self, name: &str, args: &[Value]) {
        let has_new_sizes = Value::any_of(args, |value| match value {
            Value::Pointer { is_resized, .. }
            | Value::Squashed { is_resized, .. }
            | Value::Area { is_resized, .. } => *is_resized,
            value => matches!(value, Value::Guessed),
        });
        self.text += name;
        self.list(['(', ')'], args, has_new_sizes);
    }

    fn list(&mut self, [open, close]: [char; 2], members: &[Value], has_new_sizes: bool) {
        self.text.push(open);
        for (index, member) in members.iter().enumerate() {
            self.text += if index == 0 { "" } else { ", " };
            self.value(member, has_new_sizes);
        }
        self.text.push(close);
    }

    fn hole(&mut self, hole: Hole) {
        self.text.push(HOLE);
        self.holes.push(hole);
    }

    fn value(&mut self, value: &Value, has_new_sizes: bool) {
        match *value {
            Value::Nil | Value::Missing(_) => self.text += "nil",
            Value::Guessed => self.text += "AUTO",
            Value::Length(_) if has_new_sizes => self.text += "AUTO",
            Value::Length(value) => self.text += &format!("{value:#x}"),
            Value::Int {
                value, is_pinned, ..
            } => self.text += &format!("{value:#x}{}", if is_pinned { "!" } else { "" }),
            Value::Use(variable) => self.hole(Hole::Use(variable)),
            Value::SizedPath(hole) => self.hole(hole),
            Value::Define(..) => {
                self.hole(Hole::Define(self.next_variable));
                self.next_variable += 1;
            }
            Value::Port { place, constant } => self.hole(Hole::Port { place, constant }),
            Value::Area {
                mapping,
                offset,
                size,
                ..
            } => self.hole(Hole::Area {
                mapping,
                offset,
                size,
            }),
            Value::Pointer { ref to, .. } => {
                self.text += "&AUTO=";
                self.value(to, has_new_sizes);
            }
            Value::Squashed {
                address, length, ..
            } => {
                self.text += "&AUTO=ANY=[@ANYBLOB=";
                self.bytes(address, length);
                self.text.push(']');
            }
            Value::Data {
                address, length, ..
            } => self.bytes(address, length),
            Value::Space(length) => self.text += &format!("\"\"/{length}"),
            Value::Struct(ref members) => self.list(['{', '}'], members, has_new_sizes),
            Value::Array(ref members) => self.list(['[', ']'], members, has_new_sizes),
            Value::Union(option, ref inner) => {
                self.text += &format!("@{option}=");
                self.value(inner, has_new_sizes);
            }
        }
    }

    fn bytes(&mut self, address: u64, length: u64) {
        let known = self.memory.within(address, length);
        let path = self.marks.iter().find_map(|mark| match *mark {
            Mark::Path(at, hole) => {
                let (before, rest) = known.split_at_checked(at.checked_sub(address)? as usize)?;
                Some((before, hole, rest.strip_prefix(STAND_IN_PATH)?))
            }
            Mark::Port(..) => None,
        });
        self.text.push('\'');
        match path {
            Some((before, hole, after)) => {
                self.escaped(before);
                self.hole(hole);
                self.escaped(after);
            }
            None => self.escaped(known),
        }
        self.text.push('\'');
        if (known.len() as u64) < length {
            let _ = write!(self.text, "/{length}");
        }
    }

    fn escaped(&mut self, bytes: &[u8]) {
        if self.wants_text {
            let _ = write!(self.text, "{}", bytes.escape_ascii());
        }
    }
}
