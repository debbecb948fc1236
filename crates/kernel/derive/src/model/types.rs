//! The types of arguments.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Type {
    Int(Int),
    /// The size of the sibling field `of`, or of what it points to. `of` may be `parent`.
    Length {
        of: String,
        bytes: u8,
        counts_elements: bool,
    },
    /// A value that one call makes and others take. `fd` is any descriptor, a name that starts
    /// with `fd_` is a kind of descriptor, and `ifindex` and `pid` are what they say.
    Resource {
        name: String,
        bytes: u8,
    },
    /// `wide` pointers take 8 bytes for 32-bit callers too, like those kept in a `__u64`.
    Pointer {
        direction: Direction,
        to: Box<Type>,
        wide: bool,
    },
    /// With no `length`, it has any.
    Array {
        of: Box<Type>,
        length: Option<u64>,
    },
    /// An array of `min` to `max` elements.
    Bounded {
        of: Box<Type>,
        min: u64,
        max: u64,
    },
    /// Text that ends in a zero, padded to `size`. It is one of `values`, if there are any.
    Text {
        size: Option<u64>,
        values: Vec<String>,
    },
    /// A key of [`Model::records`](super::Model::records).
    Record(String),
}

impl Type {
    /// Any integer of this size.
    pub fn int(bytes: u8) -> Self {
        Self::Int(Int {
            bytes,
            big_endian: false,
            values: Values::Any,
        })
    }

    pub fn bytes(length: Option<u64>) -> Self {
        Self::Array {
            of: Box::new(Self::int(1)),
            length,
        }
    }

    pub fn pointer(direction: Direction, to: Self) -> Self {
        Self::Pointer {
            direction,
            to: Box::new(to),
            wide: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Int {
    /// 1, 2, 4 or 8.
    pub bytes: u8,
    pub big_endian: bool,
    pub values: Values,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Values {
    Any,
    Constant(u64),
    /// Both ends are included.
    Range(i64, i64),
    /// The values of an enum, or flags, which are combined if they look like bits.
    Set(Vec<u64>),
}

/// As the kernel sees it: it reads what goes `In`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    In,
    Out,
    InOut,
}

/// A struct or a union.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub union: bool,
    /// Its size in C, without a last array of any length.
    pub size: u64,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    /// In bytes. The writer fills the gaps. A run of bitfields is one integer.
    pub offset: u64,
    pub ty: Type,
    /// Where it differs from that of the pointer to the record.
    pub direction: Option<Direction>,
}
