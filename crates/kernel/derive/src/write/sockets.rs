//! Socket families, with their types, protocols and options.

use std::collections::BTreeMap;

use super::page::{Page, member};
use super::policies::netlink_creation;
use super::requests::NETLINK_AUDIT;
use super::{Derived, InterfaceKind};
use crate::model::{Direction, Model, Socket, SocketOption, Type};

/// By number.
const FAMILIES: &str = "unspec unix inet ax25 ipx appletalk netrom bridge atmpvc x25 inet6 rose \
    decnet netbeui security key netlink packet ash econet atmsvc rds sna irda pppox wanpipe llc ib \
    mpls can tipc bluetooth iucv rxrpc isdn phonet ieee802154 caif alg nfc vsock kcm qipcrtr smc \
    xdp mctp";
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;
const AF_NETLINK: u16 = 16;
const SOCK_RAW: u16 = 3;
const SOL_IP: u32 = 0;
const SOL_SOCKET: u32 = 1;
const SOL_IPV6: u32 = 41;
/// These exist only in the first network namespace.
const FIRST_NETWORK_FAMILIES: [u16; 8] = [3, 6, 9, 11, 26, 31, 36, 39];
/// A type that takes more is one for any protocol, as a raw one is.
const MOST_PROTOCOLS: usize = 24;

pub fn add(model: &Model, derived: &mut Derived) {
    let mut families = BTreeMap::<u16, Vec<&Socket>>::new();
    // Netlink's two types are the same.
    for socket in model
        .sockets
        .iter()
        .filter(|it| it.family != AF_NETLINK || it.kind == SOCK_RAW)
    {
        families.entry(socket.family).or_default().push(socket);
    }
    for (family, sockets) in families {
        let name = FAMILIES.split(' ').nth(family.into());
        let name = name.map_or_else(|| format!("family_{family}"), String::from);
        let id = format!("socket_{name}");
        derived.describe(model, (InterfaceKind::Socket, &name), &id, |page| {
            page.sockets(family, &sockets)
        });
    }
}

impl Page<'_> {
    fn sockets(&mut self, family: u16, sockets: &[&Socket]) {
        let any = self.resource("socket", "sock");
        let creation = match FIRST_NETWORK_FAMILIES.contains(&family) {
            true => "syz_init_net_socket",
            false => "socket",
        };
        let mut by_protocol = BTreeMap::new();
        for &&Socket {
            kind,
            ref protocols,
            ..
        } in sockets
        {
            let first = format!("family const[{family}], type const[{kind}]");
            if protocols.is_empty() || protocols.len() > MOST_PROTOCOLS {
                self.call(
                    creation,
                    &kind.to_string(),
                    format!("({first}, protocol int32[0:255]) {any}"),
                );
                continue;
            }
            for &protocol in protocols
                .iter()
                .filter(|&&it| (family, it) != (AF_NETLINK, NETLINK_AUDIT.into()))
                // It stands for one of the others.
                .filter(|&&it| it != 0 || !matches!(family, AF_INET | AF_INET6))
            {
                let own = by_protocol
                    .entry(protocol)
                    .or_insert_with(|| self.resource(&format!("protocol_{protocol}"), &any));
                let rest = format!("({first}, protocol const[{protocol}]) {own}");
                let creation = if family == AF_NETLINK {
                    netlink_creation(protocol)
                } else {
                    creation
                };
                self.call(creation, &format!("{kind}_{protocol}"), rest);
            }
        }
        self.socket_calls(family, &any);
        for option in self
            .model
            .socket_options
            .iter()
            .filter(|it| it.level != SOL_SOCKET)
        {
            // Each protocol over IP passes IP's own options on.
            let socket = match (option.family, option.level) {
                (Some(AF_INET | AF_INET6), SOL_IP) => (family == AF_INET).then_some(&any),
                (Some(AF_INET | AF_INET6), SOL_IPV6) => (family == AF_INET6).then_some(&any),
                (own, _) => {
                    let socket = option.protocol.and_then(|it| by_protocol.get(&it));
                    (own == Some(family)).then_some(socket.unwrap_or(&any))
                }
            };
            socket
                .into_iter()
                .for_each(|it| self.socket_option(it, option));
        }
    }

    fn socket_calls(&mut self, family: u16, socket: &str) {
        let rest = [
            member("words", "array[int32, 1:7]"),
            member("bytes", "array[int8, 0:126]"),
        ];
        let rest = member("rest", self.choice("address_body", &rest));
        let address = [
            member("family", format!("const[{family}, int16]")),
            member("first", "int16"),
            rest,
        ];
        let address = self.sequence("address", &address);
        let to = format!("to ptr[in, {address}, opt], to_size bytesize[to]");
        for call in ["bind", "connect"] {
            self.call(
                call,
                "",
                format!("(fd {socket}, address ptr[in, {address}], size bytesize[address])"),
            );
        }
        let data = match family {
            AF_NETLINK => format!(
                "nl_message[int16[16:40], nl_get_flags, array[int32, 0:4], {}]",
                self.attributes(None)
            ),
            _ => "array[int8]".into(),
        };
        // MSG_DONTWAIT
        let flags = "flags const[0x40]";
        self.call(
            "sendto",
            "",
            format!("(fd {socket}, data ptr[in, {data}], size bytesize[data], {flags}, {to})"),
        );
        // Comparisons show the levels and names that the code looks for.
        let option = format!("fd {socket}, level int32[0:290], name int32[0:32]");
        self.call(
            "setsockopt",
            "",
            format!("({option}, value ptr[in, array[int8]], size bytesize[value])"),
        );
        let value = "value ptr[inout, array[int8]], size ptr[inout, bytesize[value, int32]]";
        self.call("getsockopt", "", format!("({option}, {value})"));
        self.call(
            "ioctl",
            "",
            format!("(fd {socket}, cmd int32, arg ptr[inout, array[int8]])"),
        );
    }

    fn socket_option(&mut self, socket: &str, option: &SocketOption) {
        let (call, direction, size) = match option.sets {
            true => ("setsockopt", Direction::In, "bytesize[value]"),
            false => (
                "getsockopt",
                Direction::InOut,
                "ptr[inout, bytesize[value, int32]]",
            ),
        };
        let value = option.value.clone().unwrap_or(Type::bytes(None));
        let value = self.ty(
            &Type::pointer(direction, value),
            direction,
            &option.name.to_lowercase(),
        );
        let (level, number) = (option.level, option.number);
        let rest = format!(
            "(fd {socket}, level const[{level}], name const[{number}], value {value}, size {size})"
        );
        self.noted_call(call, &format!("{level}_{number}"), rest, &option.name);
    }
}
