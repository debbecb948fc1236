//! Finding the netlink messages and attributes that a [`Rejection`] speaks of.
//!
//! They are known by their layout, since every description has its own names for them.

use syzlang::{IntValues, Kind, Target};

use crate::places::{Placed, outwards};
use crate::replies::Rejection;
use crate::tree::{Arg, Call};
use crate::walk::Site;

/// The other bits of an attribute's type are flags.
const TYPE_MASK: u64 = 0x3fff;

/// Whether it is a struct that starts with a length of this many bytes, and has a type after that.
fn has_header(site: Site<'_>, length_bytes: u8) -> bool {
    matches!(site.ty.kind, Kind::Struct(_))
        && site.fields().len() > 1
        && site.child(1).ty.size == Some(2)
        && matches!(site.child(0).ty.kind, Kind::Int { format, .. } if format.bytes == length_bytes)
}

pub(crate) fn is_attribute(site: Site<'_>) -> bool {
    has_header(site, 2)
        && matches!(
            site.child(0).kind(),
            Kind::Int {
                values: IntValues::Length { .. },
                ..
            }
        )
}

/// Whether an attribute's type can be `wanted`.
pub(crate) fn can_have_type(attribute: Site<'_>, wanted: u16) -> bool {
    let wanted = u64::from(wanted);
    match attribute.child(1).kind() {
        Kind::Int { values, .. } => match values {
            IntValues::Const(value) => value & TYPE_MASK == wanted,
            IntValues::Range { min, max, .. } => (*min..=*max).contains(&wanted),
            IntValues::Flags { values, .. } => values.contains(&wanted),
            IntValues::Any => true,
            _ => false,
        },
        _ => false,
    }
}

impl Rejection {
    /// The positions of the messages that may be the rejected one.
    pub(crate) fn messages(&self, places: &[Placed<'_>]) -> Vec<usize> {
        let is_rejected = |it: &Placed<'_>| {
            let Arg::Group(fields) = it.arg else {
                return false;
            };
            // An error at the end of a dump comes without the request.
            let has_same_header = || {
                self.length == 0
                    || fields[0].number() == Some(self.length.into())
                        && fields[1].number().is_none_or(|it| it == self.kind.into())
            };
            has_header(it.site, 4) && has_same_header()
        };
        Vec::from_iter((0..places.len()).filter(|&at| is_rejected(&places[at])))
    }
}

/// The position of the attribute that starts `offset` bytes into a message.
pub(crate) fn attribute_at(places: &[Placed<'_>], message: usize, offset: u32) -> Option<usize> {
    let place = (
        places[message].pointer,
        places[message].offset + u64::from(offset),
    );
    let is_there = |it: &Placed<'_>| (it.pointer, it.offset) == place && has_header(it.site, 2);
    (message..places.len()).find(|&at| is_there(&places[at]))
}

impl Call {
    /// The names of the fields and options that lead from the message to the attribute at fault.
    pub fn bad_attribute(&self, target: &Target, rejection: &Rejection) -> Option<String> {
        let places = self.places(target);
        let &[message] = &rejection.messages(&places)[..] else {
            return None;
        };
        let attribute = attribute_at(&places, message, rejection.bad_offset?)?;
        let names = outwards(&places, attribute).take_while(|&at| at != message);
        let mut names = Vec::from_iter(names.filter_map(|at| {
            let fields = places[places[at].parent?].site.fields();
            Some(fields.get(places[at].index)?.name.as_str())
        }));
        names.reverse();
        Some(names.join("."))
    }
}
