//! The type of what an `ANY` pointer points to, whatever its description says: a row of bytes,
//! resources and pointers. The names are those of the text form of programs.

use crate::{
    BufferKind, Constants, Dir, Field, IntFormat, Kind, Radix, Resource, ResourceId, Target, Type,
    TypeId,
};

const RADIXES: [(&str, Radix); 3] = [
    ("ANYRESDEC", Radix::Decimal),
    ("ANYRESHEX", Radix::Hex),
    ("ANYRESOCT", Radix::Octal),
];

pub(super) fn add(target: &mut Target) {
    let bytes = Kind::Buffer(BufferKind::Blob { length: None });
    let bytes = push(target, "array", bytes, None);
    let mut options = vec![Field::new("ANYBLOB", bytes)];
    for bytes in [1, 2, 4, 8] {
        let name = format!("ANYRES{}", 8 * bytes);
        let id = ResourceId(target.resources.len() as u32);
        let format = IntFormat {
            bytes,
            big_endian: false,
            bits: None,
        };
        let kind = Kind::Resource { id, format };
        let ty = push(target, &name, kind, Some(bytes.into()));
        options.push(Field::new(&name, ty));
        target.resources.push(Resource {
            name,
            parent: None,
            format,
            special: vec![u64::MAX, 0],
            constants: Constants::default(),
            wildcard: true,
        });
    }
    let value = options[options.len() - 1].ty;
    for (name, radix) in RADIXES {
        let kind = Kind::Buffer(BufferKind::Formatted { radix, value });
        options.push(Field {
            dir: Some(Dir::In),
            ..Field::new(name, push(target, "fmt", kind, Some(radix.width())))
        });
    }
    let pointer = Kind::Pointer {
        dir: Dir::InOut,
        to: bytes,
    };
    options.push(Field::new(
        "ANYPTR64",
        push(target, "ptr64", pointer, Some(8)),
    ));
    let element = push(target, "ANYUNION", Kind::Union(options), None);
    let count = None;
    target.squashed = push(target, "ANY", Kind::Array { element, count }, None);
}

fn push(target: &mut Target, name: &str, kind: Kind, size: Option<u64>) -> TypeId {
    target.types.push(Type {
        name: name.into(),
        kind,
        size,
        align: 1,
        optional: false,
        constants: Constants::default(),
    });
    TypeId(target.types.len() as u32 - 1)
}
