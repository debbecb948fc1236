//! What a request selects by name: links, traffic control, nf_tables expressions and IP sets.
//!
//! Each call carries the messages that its kind needs before it, so it works on its own.

use super::page::{Member, Page, member, quoted};
use super::policies::sending;
use super::requests::{NETLINK_NETFILTER, NETLINK_ROUTE};
use super::types::DEVICE_INDICES;
use super::{Derived, InterfaceKind};
use crate::model::{Direction, Kind, KindClass, Model};

const RTM_NEWLINK: u16 = 16;
const RTM_DELLINK: u16 = 17;
const RTM_NEWQDISC: u16 = 36;
const RTM_DELQDISC: u16 = 37;
const RTM_NEWTCLASS: u16 = 40;
const RTM_NEWTFILTER: u16 = 44;
const RTM_NEWACTION: u16 = 48;
const NFT_MSG_NEWRULE: u16 = 0xa06;
const NFT_MSG_NEWOBJ: u16 = 0xa12;
const IPSET_CMD_CREATE: u16 = 0x602;

/// A handle and a parent in a `struct tcmsg`.
type Place = [&'static str; 2];
const ROOT: Place = ["0x10000:0x10000", "0xffffffff:0xffffffff"];
const CHILD: Place = ["0x20000:0x20000", "0x10001:0x10002"];
const INGRESS: Place = ["0xffff0000:0xffff0000", "0xfffffff1:0xfffffff1"];
const CLASS: Place = ["0x10001:0x10002", "0x10000:0x10000"];
const FILTER: Place = ["0:2", "0xfffffff2:0xfffffff3"];

pub fn add(model: &Model, derived: &mut Derived) {
    use KindClass::*;
    let groups: [(&str, u8, &[KindClass]); 4] = [
        ("links", NETLINK_ROUTE, &[Link, LinkPort]),
        ("tc", NETLINK_ROUTE, &[Qdisc, Class, Filter, Action]),
        ("nf_tables", NETLINK_NETFILTER, &[NftExpression, NftObject]),
        ("ipset", NETLINK_NETFILTER, &[IpSet, IpSetEntry]),
    ];
    for (name, protocol, classes) in groups {
        let kinds = Vec::from_iter(model.kinds.iter().filter(|it| classes.contains(&it.class)));
        if kinds.is_empty() {
            continue;
        }
        let interface = derived.describe(
            model,
            (InterfaceKind::Netlink, name),
            &format!("nl_{name}"),
            |page| {
                let (socket, made) = (page.netlink_socket(protocol), page.resource("made", "step"));
                for kind in &kinds {
                    let (class, messages) = page.kind(kind);
                    let rest = format!("{} {made}", sending(&socket, &messages, ""));
                    page.call("sendmsg", &format!("{class}_{}", kind.name), rest);
                }
                let after = format!(", after {made}");
                for (variant, message) in page.follow_ups(classes[0]) {
                    page.call("sendmsg", variant, sending(&socket, &message, &after));
                }
                if classes[0] != IpSet {
                    page.traffic(&after);
                }
            },
        );
        interface.members = kinds.iter().map(|it| it.name.clone()).collect();
        interface.members.sort();
        interface.members.dedup();
    }
}

fn text(number: u16, text: &str) -> Member {
    member(
        &format!("a{number}"),
        format!("nl_attr[{number}, string[{}]]", quoted(text)),
    )
}

fn plain(number: u16, payload: &str) -> Member {
    member(
        &format!("a{number}"),
        format!("nl_attr[{number}, {payload}]"),
    )
}

fn nest(number: u16, attributes: &str) -> Member {
    member(
        &format!("a{number}"),
        format!("nl_nest[{number}, {attributes}]"),
    )
}

fn creating(number: u16, header: &str, attributes: &str) -> String {
    format!("nl_request[{number}, nl_new_flags, {header}, {attributes}]")
}

impl Page<'_> {
    /// A word for its class, and the messages that make one of it.
    fn kind(&mut self, kind: &Kind) -> (&'static str, String) {
        let name = &*kind.name;
        match kind.class {
            KindClass::Link => ("link", self.link(kind, 1)),
            KindClass::LinkPort => ("port", self.link(kind, 4)),
            KindClass::Qdisc if matches!(name, "ingress" | "clsact") => {
                ("qdisc", self.tc(RTM_NEWQDISC, INGRESS, kind))
            }
            KindClass::Qdisc => {
                let places = [("root", ROOT), ("child", CHILD)];
                let options =
                    places.map(|(name, at)| member(name, self.tc(RTM_NEWQDISC, at, kind)));
                ("qdisc", self.choice(name, &options))
            }
            KindClass::Class => {
                let mut all = self.model.kinds.iter();
                let qdisc = all.find(|it| it.class == KindClass::Qdisc && it.name == name);
                let qdisc = member("qdisc", self.tc(RTM_NEWQDISC, ROOT, qdisc.unwrap_or(kind)));
                let class = member("class", self.tc(RTM_NEWTCLASS, CLASS, kind));
                ("class", self.sequence(name, &[qdisc, class]))
            }
            KindClass::Filter => {
                let filter = self.tc(RTM_NEWTFILTER, FILTER, kind);
                ("filter", self.on_both_hooks(name, &filter))
            }
            KindClass::Action => ("action", self.action(kind)),
            KindClass::NftExpression => ("expression", self.expression(kind)),
            KindClass::NftObject => {
                let ty = plain(
                    3,
                    &format!("const[{}, int32be]", name.parse().unwrap_or(0u32)),
                );
                let fields = [text(1, "a"), text(2, "a"), ty, self.options(4, kind)];
                let attributes = self.sequence("object", &fields);
                (
                    "object",
                    self.batch(NFT_MSG_NEWOBJ, "nl_new_flags", &attributes),
                )
            }
            KindClass::IpSet => ("set", self.ip_set(kind)),
            KindClass::IpSetEntry => ("entry", self.ip_set_entries(kind)),
        }
    }

    /// The attribute that holds the kind's own.
    fn options(&mut self, number: u16, kind: &Kind) -> Member {
        match (&kind.options, &kind.policy) {
            (None, policy) => nest(number, &self.attributes(policy.as_ref())),
            (Some(ty), None) => plain(number, &self.ty(ty, Direction::In, &kind.name)),
            (Some(ty), policy) => {
                let first = member("first", self.ty(ty, Direction::In, &kind.name));
                let fields = [first, member("rest", self.attributes(policy.as_ref()))];
                plain(number, &self.sequence(&kind.name, &fields))
            }
        }
    }

    /// The kind's name, and its options in the next attribute. Some kinds refuse any.
    fn named(&mut self, number: u16, kind: &Kind) -> String {
        self.once(&format!("{:?} {}", kind.class, kind.name), |page| {
            let (name, mut options) = page.options(number + 1, kind);
            if kind.policy.is_none() && kind.options.is_none() {
                options = format!("optional[{options}]");
            }
            page.sequence(&kind.name, &[text(number, &kind.name), (name, options)])
        })
    }

    fn link_header(&mut self) -> String {
        self.once("ifinfomsg", |page| {
            let index = member("index", page.one_of("own_index", 4, &DEVICE_INDICES[1..]));
            let up = |name| member(name, "int32[1:1]");
            page.sequence(
                "ifinfomsg",
                &[
                    member("family", "const[0, int32]"),
                    index,
                    up("flags"),
                    up("change"),
                ],
            )
        })
    }

    /// `number` is that of `IFLA_INFO_KIND` or of `IFLA_INFO_SLAVE_KIND`.
    fn link(&mut self, kind: &Kind, number: u16) -> String {
        let general = self.once("link", |page| {
            let index = page.one_of("ifindex", 4, &DEVICE_INDICES);
            page.choice(
                "link",
                &[
                    plain(5, &index),
                    plain(10, &index),
                    plain(4, "int32[68:9000]"),
                ],
            )
        });
        let fields = [
            nest(18, &self.named(number, kind)),
            member("others", format!("array[{general}, 0:2]")),
        ];
        creating(
            RTM_NEWLINK,
            &self.link_header(),
            &self.sequence(&kind.name, &fields),
        )
    }

    fn tc_header(&mut self, place @ [handle, parent]: Place) -> String {
        // A filter's priority, and every protocol.
        let info = if place == FILTER {
            "int32[0x300:0x20300, 0x10000]"
        } else {
            "const[0, int32]"
        };
        let fields = [
            member("family", "const[0, int32]"),
            member("ifindex", "int32[1:1]"),
            member("handle", format!("int32[{handle}]")),
            member("parent", format!("int32[{parent}]")),
            member("info", info),
        ];
        self.once(handle, |page| page.sequence("tcmsg", &fields))
    }

    fn tc(&mut self, number: u16, place: Place, kind: &Kind) -> String {
        creating(number, &self.tc_header(place), &self.named(1, kind))
    }

    fn on_both_hooks(&mut self, hint: &str, filter: &str) -> String {
        let (header, create) = (
            self.tc_header(INGRESS),
            self.set("create", ["0x401".into()]),
        );
        let clsact = format!(
            "nl_request[{RTM_NEWQDISC}, {create}, {header}, {}]",
            text(1, "clsact").1
        );
        self.sequence(hint, &[member("qdisc", clsact), member("filter", filter)])
    }

    fn action(&mut self, kind: &Kind) -> String {
        let list = nest(1, &self.named(1, kind)).1;
        let matchall = self.sequence(
            "matchall",
            &[text(1, "matchall"), nest(2, &nest(2, &list).1)],
        );
        let filter = creating(RTM_NEWTFILTER, &self.tc_header(FILTER), &matchall);
        let options = [
            member(
                "alone",
                creating(RTM_NEWACTION, "const[0, int32]", &nest(1, &list).1),
            ),
            member("in_filter", self.on_both_hooks(&kind.name, &filter)),
        ];
        self.choice(&kind.name, &options)
    }

    fn expression(&mut self, kind: &Kind) -> String {
        // No expression may load a register that none has stored to.
        let store = self.once("store", |page| {
            let data = [
                plain(1, "int32be[1:1]"),
                nest(2, &plain(1, "array[int8, 16]").1),
            ];
            let data = page.sequence("immediate", &data);
            page.sequence("store", &[text(1, "immediate"), nest(2, &data)])
        });
        let list = [nest(1, &store), nest(1, &self.named(1, kind))];
        let rule = [
            text(1, "a"),
            text(2, "a"),
            nest(4, &self.sequence("expressions", &list)),
        ];
        let rule = self.sequence("rule", &rule);
        self.batch(NFT_MSG_NEWRULE, "nl_new_flags", &rule)
    }

    /// A set is named after its type.
    fn ip_set(&mut self, kind: &Kind) -> String {
        self.once(&format!("set {}", kind.name), |page| {
            let (family, name) = (page.one_of("family", 1, &[2, 10]), &kind.name);
            let fields = [
                plain(1, "int8[7:7]"),
                text(2, name),
                text(3, name),
                plain(4, "int8[0:6]"),
                plain(5, &family),
                page.options(7, kind),
            ];
            creating(
                IPSET_CMD_CREATE,
                "const[2, int32]",
                &page.sequence(name, &fields),
            )
        })
    }

    fn ip_set_entries(&mut self, kind: &Kind) -> String {
        let fields = [
            plain(1, "int8[7:7]"),
            text(2, &kind.name),
            self.options(7, kind),
        ];
        let entry = self.sequence("entry", &fields);
        // IPSET_CMD_ADD, IPSET_CMD_DEL and IPSET_CMD_TEST
        let entries = format!(
            "array[nl_message[int16[0x609:0x60b], nl_plain_flags, const[2, int32], {entry}], 1:4]"
        );
        let mut all = self.model.kinds.iter();
        let set = all.find(|it| it.class == KindClass::IpSet && it.name == kind.name);
        let fields = [
            member("set", self.ip_set(set.unwrap_or(kind))),
            member("entries", entries),
        ];
        self.sequence(&kind.name, &fields)
    }

    /// Messages that list and remove what the class's calls have made.
    fn follow_ups(&mut self, class: KindClass) -> [(&'static str, String); 2] {
        let (listed, removing, header, attributes): (&[u64], &[u64], _, _) = match class {
            KindClass::Link => (
                &[18],
                &[RTM_DELLINK as u64],
                self.link_header(),
                "void".into(),
            ),
            KindClass::Qdisc => {
                let places = [
                    ("root", ROOT),
                    ("ingress", INGRESS),
                    ("class", CLASS),
                    ("filter", FILTER),
                ];
                let places = places.map(|(name, at)| member(name, self.tc_header(at)));
                (
                    &[38, 42, 46],
                    &[RTM_DELQDISC as u64, 41, 45],
                    self.choice("place", &places),
                    "void".into(),
                )
            }
            KindClass::IpSet => (
                &[0x607],
                &[0x603, 0x604],
                "const[2, int32]".into(),
                plain(1, "int8[7:7]").1,
            ),
            _ => (
                &[0xa07, 0xa0a, 0xa13],
                &[],
                "const[0, int32]".into(),
                "void".into(),
            ),
        };
        let mut message = |types, flags| {
            format!(
                "nl_message[{}, {flags}, {header}, {attributes}]",
                self.one_of("type", 2, types)
            )
        };
        let listing = message(listed, "nl_dump_flags");
        let removal = match removing {
            // NFT_MSG_DELTABLE
            [] => self.batch(0xa02, "nl_plain_flags", &text(1, "a").1),
            _ => message(removing, "nl_plain_flags"),
        };
        [("list", listing), ("remove", removal)]
    }

    /// Datagrams over the loopback device, so that what has been set up also runs.
    fn traffic(&mut self, after: &str) {
        let socket = self.resource("udp", "sock");
        self.call(
            "socket",
            "udp",
            format!("(family const[2], type const[0x802], protocol const[0]) {socket}"),
        );
        let address = [
            member("family", "const[2, int16]"),
            member("port", "int16be[20000:20003]"),
            member("address", "int32be[0x7f000001:0x7f000002]"),
            member("zeros", "const[0, int64]"),
        ];
        let address = format!(
            "to ptr[in, {}], to_size bytesize[to]",
            self.sequence("address", &address)
        );
        // `sendto` has no register left for a step, and connecting does.
        let connected = self.resource("connected", "step");
        self.call(
            "connect",
            "udp",
            format!("(fd {socket}, {address}{after}) {connected}"),
        );
        self.call(
            "write",
            "udp",
            format!("(fd {socket}, buf buffer[in], count len[buf], after {connected})"),
        );
    }
}
