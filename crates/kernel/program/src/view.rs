//! A call's arguments as the kernel gets them, still with their types and names.

use kernel_protocol::step::{Encoding, Operand};
use syzlang::{BufferKind, Dir, Kind, Place, Target, Type};

use crate::checksums::Checksums;
use crate::lower::{bytes_of, encoding, operand};
use crate::tree::{Arg, Call};
use crate::walk::Site;

pub struct Value<'a> {
    /// For a `fmt` buffer, the type of the number in it.
    pub ty: &'a Type,
    /// In bytes. Whatever the content does not cover is zero.
    pub size: u64,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    /// An integer, a resource, or an address with no pointee.
    Number {
        /// `None` if it is only for the kernel to write.
        input: Option<Operand>,
        encoding: Encoding,
        /// The slot that is filled from it after the call.
        defines: Option<u8>,
    },
    /// The offset counts from the start of the data area.
    Pointer {
        offset: u32,
        to: Box<Value<'a>>,
    },
    Bytes(&'a [u8]),
    /// A struct's fields, an array's elements, or the chosen option of a union. The output fields
    /// of a struct may lie over its input fields.
    Members(Vec<Member<'a>>),
}

pub struct Member<'a> {
    /// Empty for an element.
    pub name: &'a str,
    /// For a bitfield, that of its unit.
    pub offset: u64,
    /// Of a bitfield's lowest bit in its unit.
    pub shift: u8,
    pub value: Value<'a>,
}

impl Call {
    /// One for each described argument.
    pub fn values<'a>(&'a self, target: &'a Target) -> Vec<Value<'a>> {
        let sums = Checksums::of_call(target, self, bytes_of);
        let registers = self.registers(target);
        registers
            .map(|(site, arg)| value(site, arg, &sums))
            .collect()
    }
}

impl<'a> Value<'a> {
    /// Visits it and all that it holds or points to, parents first.
    pub fn walk<'v>(&'v self, visit: &mut impl FnMut(&'v Self)) {
        visit(self);
        match &self.content {
            Content::Pointer { to, .. } => to.walk(visit),
            Content::Members(members) => members.iter().for_each(|it| it.value.walk(visit)),
            Content::Number { .. } | Content::Bytes(_) => {}
        }
    }
}

fn value<'a>(site: Site<'a>, arg: &'a Arg, sums: &Checksums<'_>) -> Value<'a> {
    let member = |index: usize, Place { offset, shift }: Place, arg: &'a Arg| Member {
        name: site.fields().get(index).map_or("", |field| &field.name),
        offset,
        shift,
        value: value(site.child(index), arg, sums),
    };
    let content = match arg {
        Arg::Pointer {
            offset,
            to,
            squashed,
        } => Content::Pointer {
            offset: *offset,
            to: Box::new(value(site.pointee(*squashed), to, sums)),
        },
        Arg::Data(bytes) => Content::Bytes(bytes),
        Arg::Space(_) => Content::Bytes(&[]),
        Arg::Union { option, value } => {
            let place = Place {
                offset: 0,
                shift: 0,
            };
            Content::Members(vec![member(*option, place, value)])
        }
        Arg::Group(args) => {
            let mut members = Vec::new();
            site.place_members(args, |at, place| {
                members.push(member(at, place, &args[at]));
            });
            Content::Members(members)
        }
        _ => Content::Number {
            input: (site.dir != Dir::Out || site.has_input(arg)).then(|| {
                sums.get(arg)
                    .map_or_else(|| operand(site, arg), Operand::Const)
            }),
            encoding: encoding(site),
            defines: match arg {
                Arg::Resource { defines, .. } => defines.map(|var| var.0 as u8),
                _ => None,
            },
        },
    };
    Value {
        ty: match site.ty.kind {
            Kind::Buffer(BufferKind::Formatted { value, .. }) => &site.target[value],
            _ => site.ty,
        },
        size: site.size_of(arg),
        content,
    }
}
