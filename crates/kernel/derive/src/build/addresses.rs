//! Internet addresses, of which a guest has only a few that lead anywhere.

use super::enter;
use crate::c::Ty;
use crate::model::{Field, Int, Model, Record, Type, Values};

/// None, two of the loopback device's, and a group.
const IPV4: [u64; 4] = [0, 0x7f00_0001, 0x7f00_0002, 0xe000_0001];
/// The first halves of the loopback address, a local one and a group.
const IPV6_NETWORKS: [u64; 3] = [0, 0xfe80 << 48, 0xff02 << 48];
/// Those of the built-in descriptions, so that one socket finds another.
const PORTS: Values = Values::Range(7000, 7001);
const AF_INET: u64 = 2;
const AF_INET6: u64 = 10;
const STORAGE_BYTES: u64 = 128;

fn int(bytes: u8, big_endian: bool, values: Values) -> Type {
    Type::Int(Int {
        bytes,
        big_endian,
        values,
    })
}

fn record(
    model: &mut Model,
    name: &str,
    union: bool,
    size: u64,
    fields: Vec<(&str, u64, Type)>,
) -> Type {
    let field = |(name, offset, ty): (&str, _, _)| Field {
        name: name.into(),
        offset,
        ty,
        direction: None,
    };
    let record = Record {
        union,
        size,
        fields: fields.into_iter().map(field).collect(),
    };
    Type::Record(enter(&mut model.records, &format!("{name}$local"), record))
}

pub fn is_named(name: &str) -> bool {
    const WORDS: &[&str] = &["src", "dst", "a4", "local", "remote", "gateway"];
    let name = name.to_lowercase();
    !name.contains("mask")
        && name
            .split('_')
            .any(|it| it.contains("addr") || WORDS.contains(&it))
}

fn ipv4() -> Type {
    int(4, true, Values::Set(IPV4.into()))
}

pub fn ipv6(model: &mut Model) -> Type {
    let network = int(8, true, Values::Set(IPV6_NETWORKS.into()));
    let host = int(8, true, Values::Range(0, 1));
    record(
        model,
        "in6_addr",
        false,
        16,
        vec![("network", 0, network), ("host", 8, host)],
    )
}

/// For a field or an attribute that is an IPv4 address.
pub fn of_number(name: &str, ty: Ty<'_>) -> Option<Type> {
    (matches!(
        ty,
        Ty::Int {
            bytes: 4,
            big_endian: true,
            ..
        }
    ) && is_named(name))
    .then(ipv4)
}

pub fn of_record(name: &str, model: &mut Model) -> Option<Type> {
    let start = |family| {
        vec![
            ("family", 0, int(2, false, Values::Constant(family))),
            ("port", 2, int(2, true, PORTS)),
        ]
    };
    Some(match name {
        "in6_addr" => ipv6(model),
        "sockaddr_in" => record(
            model,
            name,
            false,
            16,
            [start(AF_INET), vec![("address", 4, ipv4())]].concat(),
        ),
        "sockaddr_in6" => {
            let address = vec![("address", 8, ipv6(model))];
            record(model, name, false, 28, [start(AF_INET6), address].concat())
        }
        "__kernel_sockaddr_storage" => {
            let options =
                ["sockaddr_in", "sockaddr_in6"].map(|it| Some((it, 0, of_record(it, model)?)));
            record(
                model,
                "sockaddr_storage",
                true,
                STORAGE_BYTES,
                options.into_iter().flatten().collect(),
            )
        }
        _ => return None,
    })
}
