//! What a walk knows of the value of an expression.

use super::{Data, Slot};
use crate::c::{Function, Ty};

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Unknown,
    /// With the name of the constant that it was made from.
    Number(i64, Option<&'a str>),
    /// What a variable last got. It may have changed since, so it decides no branch.
    Perhaps(i64),
    Text(&'a str),
    /// Computed from the handler's command, which is unknown while commands are being looked for.
    Command(Option<i64>, CommandPart),
    /// What a slot holds.
    Of(Slot),
    /// Computed from what a slot holds, which was multiplied by the number.
    From(Slot, i64),
    Address(Slot),
    /// Points to the kernel's copy of what the slot points to, or to an attribute's payload.
    Copy(Slot),
    /// Points to a netlink attribute or message.
    Attribute(Slot),
    /// A table of the attributes that are nested in the slot.
    Attributes(Slot),
    AttributeType(Slot),
    Function(&'a Function<'a>),
    /// An initialised struct or array, or a pointer to it.
    Data(&'a Data<'a>),
    /// Any row of a table.
    Row(&'a Data<'a>),
    /// What each row of a table has in one place.
    Column(&'a Data<'a>, &'a [Value<'a>]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommandPart {
    /// These bits, where they were.
    Bits(u32),
    /// The byte that tells drivers apart.
    Type,
    Other,
}

pub type Typed<'a> = (Value<'a>, Ty<'a>);

pub fn unknown<'a>() -> Typed<'a> {
    (Value::Unknown, Ty::Unknown)
}

impl<'a> Value<'a> {
    pub fn command(number: Option<i64>) -> Self {
        Self::Command(number, CommandPart::Bits(u32::MAX))
    }

    /// The value, if it is certain.
    pub fn number(self) -> Option<i64> {
        match self {
            Self::Number(number, _) | Self::Command(Some(number), _) => Some(number),
            _ => None,
        }
    }

    pub fn likely_number(self) -> Option<i64> {
        match self {
            Self::Perhaps(number) => Some(number),
            _ => self.number(),
        }
    }

    pub fn label(self) -> Option<&'a str> {
        match self {
            Self::Number(_, label) => label,
            _ => None,
        }
    }

    pub fn text(self) -> Option<&'a str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn function(self) -> Option<&'a Function<'a>> {
        match self {
            Self::Function(function) => Some(function),
            _ => None,
        }
    }

    pub fn data(self) -> Option<&'a Data<'a>> {
        match self {
            Self::Data(data) => Some(data),
            _ => None,
        }
    }

    /// The slot that the value is taken or computed from.
    pub fn source(self) -> Option<Slot> {
        match self {
            Self::Of(slot) | Self::From(slot, _) => Some(slot),
            _ => None,
        }
    }

    /// The values that it may be.
    pub fn choices(&self) -> &[Self] {
        match self {
            Self::Column(_, values) => values,
            _ => std::slice::from_ref(self),
        }
    }
}
