//! The messages of rtnetlink, xfrm, nfnetlink and the other protocols that are not generic.

use std::collections::BTreeMap;

use super::page::{Page, member};
use super::policies::sending;
use super::{Derived, InterfaceKind};
use crate::model::{Direction, Model, Request};

pub const NETLINK_ROUTE: u8 = 0;
pub const NETLINK_NETFILTER: u8 = 12;
/// Its requests can make the kernel panic, and flood the console.
pub const NETLINK_AUDIT: u8 = 9;
/// `NFPROTO_INET`, `NFPROTO_IPV4` and `NFPROTO_IPV6`.
const TABLE_FAMILIES: [(&str, u8); 3] = [("inet", 1), ("ipv4", 2), ("ipv6", 10)];

pub fn add(model: &Model, derived: &mut Derived) {
    let mut protocols = BTreeMap::<(u8, u16), Vec<&Request>>::new();
    for request in model
        .requests
        .iter()
        .filter(|it| it.protocol != NETLINK_AUDIT)
    {
        let subsystem = if request.protocol == NETLINK_NETFILTER {
            request.message_type >> 8
        } else {
            0
        };
        protocols
            .entry((request.protocol, subsystem))
            .or_default()
            .push(request);
    }
    for ((protocol, subsystem), requests) in protocols {
        let name = match protocol {
            NETLINK_ROUTE => "rtnetlink".into(),
            4 => "sock_diag".into(),
            6 => "xfrm".into(),
            NETLINK_NETFILTER => format!("nfnetlink_{subsystem}"),
            _ => format!("protocol_{protocol}"),
        };
        let interface = derived.describe(
            model,
            (InterfaceKind::Netlink, &name),
            &format!("nl_{name}"),
            |page| {
                let socket = page.netlink_socket(protocol);
                requests
                    .iter()
                    .for_each(|request| page.request(&socket, request));
            },
        );
        interface.members = requests.iter().map(|it| it.name.clone()).collect();
    }
}

impl Page<'_> {
    fn request(&mut self, socket: &str, request: &Request) {
        let (number, attributes) = (
            request.message_type,
            self.attributes(request.policy.as_ref()),
        );
        let header = match &request.header {
            Some(ty) => self.ty(ty, Direction::In, "header"),
            None if request.protocol == NETLINK_NETFILTER => {
                self.one_of("family", 4, &[0, 1, 2, 3, 7, 10])
            }
            None => "array[int32, 1:4]".into(),
        };
        let aligned = self.once("aligned", |page| {
            page.declare("aligned", |name| {
                format!("type {name}[HEADER] {{\n\theader\tHEADER\n}} [packed, align[4]]")
            })
        });
        // Each address family may have a handler of its own for one number.
        let variant = request.name.to_lowercase();
        let is_new = ["NEW", "ADD", "CREATE"]
            .iter()
            .any(|it| request.name.contains(it));
        let flags = if is_new {
            "nl_new_flags"
        } else {
            "nl_plain_flags"
        };
        let message =
            |flags| format!("nl_request[{number}, {flags}, {aligned}[{header}], {attributes}]");
        if request.does {
            let messages = match request.batched {
                true => self.batch(number, flags, &attributes),
                false => message(flags),
            };
            self.call("sendmsg", &variant, sending(socket, &messages, ""));
        }
        if request.dumps {
            let rest = sending(socket, &message("nl_dump_flags"), "");
            self.call("sendmsg", &format!("{variant}_dump"), rest);
        }
    }

    /// An nf_tables batch that ends in this message. The table, the chain on a hook and the set
    /// that it makes first are all named "a".
    pub fn batch(&mut self, number: u16, flags: &str, attributes: &str) -> String {
        let batch = self.once("batch", |page| {
            let name = |number: u8| member("name", format!("nl_attr[{number}, string[\"a\"]]"));
            let word = |number: u8, values| {
                member("word", format!("nl_attr[{number}, int32be[{values}]]"))
            };
            let hook = page.sequence("hook", &[word(1, "0:4"), word(2, "0:0")]);
            let chain = page.sequence(
                "chain",
                &[
                    name(1),
                    name(3),
                    member("hook", format!("nl_nest[4, {hook}]")),
                ],
            );
            let set = page.sequence("set", &[name(1), name(2), word(5, "4:4"), word(10, "1:1")]);
            let create = page.set("create", ["0x401".into()]);
            let message = |number, attributes: &str| {
                format!("nl_request[{number}, {create}, const[FAMILY, int32], {attributes}]")
            };
            let edge = |number| format!("nl_request[{number}, {create}, const[10, int32be], void]");
            let fields = [
                ("begin", edge("0x10")),
                ("table", message("0xa00", &name(1).1)),
                ("chain", message("0xa03", &chain)),
                ("set", message("0xa09", &set)),
                (
                    "own",
                    "nl_request[TYPE, FLAGS, const[FAMILY, int32], ATTRIBUTES]".into(),
                ),
                ("end", edge("0x11")),
            ];
            let fields = String::from_iter(fields.map(|(name, ty)| format!("\t{name}\t{ty}\n")));
            let one = page.declare("batch_of", |name| {
                format!("type {name}[FAMILY, TYPE, FLAGS, ATTRIBUTES] {{\n{fields}}} [packed]")
            });
            let option =
                |(name, family)| format!("\t{name}\t{one}[{family}, TYPE, FLAGS, ATTRIBUTES]\n");
            let options = String::from_iter(TABLE_FAMILIES.map(option));
            page.declare("batch", |name| {
                format!("type {name}[TYPE, FLAGS, ATTRIBUTES] [\n{options}] [varlen]")
            })
        });
        format!("{batch}[{number:#x}, {flags}, {attributes}]")
    }
}
