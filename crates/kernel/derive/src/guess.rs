//! What a field's name says of it, where no source knows more than its size.

use crate::model::{Direction, Field, Int, Type, Values};

pub fn refined(fields: &[Field]) -> Vec<Field> {
    let mut fields = fields.to_vec();
    for at in 0..fields.len() {
        let Type::Int(
            int @ Int {
                values: Values::Any,
                bytes,
                ..
            },
        ) = &fields[at].ty
        else {
            continue;
        };
        let (bytes, name) = (*bytes, fields[at].name.to_lowercase());
        let name = name.trim_end_matches(char::is_numeric).trim_matches('_');
        let resource = |name: &str| Type::Resource {
            name: name.into(),
            bytes,
        };
        let buffer = at.checked_sub(1).map(|before| &fields[before]).filter(|it| {
            let is_measured = |other: &Field| matches!(&other.ty, Type::Length { of, .. } if *of == it.name);
            matches!(&it.ty, Type::Pointer { to, .. } if matches!(**to, Type::Array { length: None, .. }))
                && !fields.iter().any(is_measured)
        });
        fields[at].ty = match (name.rsplit('_').next().unwrap_or_default(), buffer) {
            ("pad" | "padding" | "reserved" | "resv" | "rsvd" | "unused", _) => Type::Int(Int {
                values: Values::Constant(0),
                ..int.clone()
            }),
            ("fd", _) if bytes >= 4 => resource("fd"),
            ("ifindex", _) => resource("ifindex"),
            ("ptr" | "uptr" | "buf" | "buffer", _) if bytes == 8 => Type::Pointer {
                direction: Direction::InOut,
                to: Box::new(Type::bytes(None)),
                wide: true,
            },
            ("len" | "length" | "size" | "count", Some(buffer)) => Type::Length {
                of: buffer.name.clone(),
                bytes,
                counts_elements: true,
            },
            _ => continue,
        };
    }
    fields
}
