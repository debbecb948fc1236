//! Netlink policies as description text, and the messages that carry their attributes.

use super::page::{Member, Page, comment, member};
use super::types::{DEEPEST, DEVICE_INDICES};
use crate::model::{Attribute, Direction, Int, Payload, Type, Values};

/// Of one nest, beside those that it requires. Each further one is a chance to be refused.
const MOST_ATTRIBUTES: usize = 10;
const LONGEST_BINARY: u32 = 256;
/// `NLA_F_NET_BYTEORDER`. ipset demands it, and the others ignore it.
const NETWORK_ORDER: u16 = 0x4000;

impl Page<'_> {
    /// The attributes of a policy, or arbitrary ones if it is not known.
    pub fn attributes(&mut self, policy: Option<&String>) -> String {
        let known = policy.and_then(|name| self.model.policies.get_key_value(name));
        let is_writable = |name: &str| !self.open.contains(&name) && self.open.len() <= DEEPEST;
        let Some((name, policy)) = known.filter(|it| is_writable(it.0)) else {
            return self.any_attributes();
        };
        self.once(&format!("policy {name}"), |page| {
            page.open.push(name);
            let all = Vec::from_iter(policy.attributes.iter().map(|it| page.attribute(it)));
            page.open.pop();
            let required = all
                .iter()
                .zip(&policy.attributes)
                .filter(|it| it.1.required);
            let mut fields = Vec::from_iter(required.map(|it| it.0.clone()));
            let others = all
                .into_iter()
                .zip(&policy.attributes)
                .filter(|it| !it.1.required);
            let others = Vec::from_iter(others.map(|it| it.0));
            if !others.is_empty() {
                let (one, most) = (
                    page.choice(name, &others),
                    MOST_ATTRIBUTES.min(2 * others.len()),
                );
                let some = format!("array[{one}, 0:{most}]");
                if fields.is_empty() {
                    return some;
                }
                fields.push(member("others", some));
            }
            match fields.is_empty() {
                true => "void".into(),
                false => page.sequence(&format!("{name}_all"), &fields),
            }
        })
    }

    fn any_attributes(&mut self) -> String {
        self.once("any attributes", |page| {
            let payloads = [
                "int8",
                "int16",
                "int32",
                "int64",
                "string",
                "array[int8, 0:64]",
            ];
            let names = ["byte", "short", "word", "long", "text", "bytes"];
            let option = |(name, ty)| member(name, format!("nl_attribute[int16[1:12], {ty}]"));
            let options = Vec::from_iter(names.into_iter().zip(payloads).map(option));
            format!("array[{}, 0:4]", page.choice("any_attribute", &options))
        })
    }

    fn attribute(&mut self, attribute: &Attribute) -> Member {
        let (number, name) = (
            attribute.number & !0xc000,
            attribute.name.as_deref().unwrap_or_default(),
        );
        let hint = if name.is_empty() {
            format!("a{number}")
        } else {
            name.to_lowercase()
        };
        let plain = |payload: &str| format!("nl_attr[{number}, {payload}]");
        let ty = match &attribute.payload {
            Payload::Flag => plain("void"),
            Payload::Value(Type::Int(Int {
                bytes: 4,
                values: Values::Any,
                big_endian: false,
            })) if name.contains("IFINDEX") => plain(&self.one_of("ifindex", 4, &DEVICE_INDICES)),
            Payload::Value(Type::Int(int)) if int.big_endian => {
                format!(
                    "nl_attr[{:#x}, {}]",
                    number | NETWORK_ORDER,
                    self.int(int, &hint)
                )
            }
            Payload::Value(ty) => plain(&self.ty(ty, Direction::In, &hint)),
            Payload::Binary { min, max } => {
                let max = max
                    .filter(|max| max >= min)
                    .unwrap_or(min.saturating_add(64));
                let min = (*min).min(u16::MAX.into());
                plain(&format!(
                    "array[int8, {min}:{}]",
                    max.min(min + LONGEST_BINARY).max(1)
                ))
            }
            Payload::Text { .. } if name.contains("IFNAME") || name.ends_with("DEV_NAME") => {
                plain("string[\"lo\"]")
            }
            Payload::Text { .. } => plain(&self.name()),
            Payload::Nested(policy) => {
                format!("nl_nest[{number}, {}]", self.attributes(policy.as_ref()))
            }
            Payload::NestedArray(policy) => {
                format!(
                    "nl_nest[{number}, array[nl_nest[1, {}], 1:3]]",
                    self.attributes(policy.as_ref())
                )
            }
        };
        member(&format!("a{number}"), ty + &comment(name))
    }

    /// Mostly the same text, so that a request meets the object that an earlier one has named.
    fn name(&mut self) -> String {
        self.once("name", |page| {
            let (usual, other) = ("string[\"a\"]", page.strings("names", &["a", "b", "lo"]));
            let options = [
                member("usual", usual),
                member("other", format!("string[{other}]")),
                member("any", "string"),
            ];
            page.choice("name", &options)
        })
    }

    /// Declares the group's netlink socket.
    pub fn netlink_socket(&mut self, protocol: u8) -> String {
        let socket = self.resource("socket", "sock_netlink");
        self.call(
            netlink_creation(protocol.into()),
            "",
            format!("(family const[16], type const[3], protocol const[{protocol}]) {socket}"),
        );
        socket
    }
}

/// What follows the name of a call that sends `messages`. `more` are further arguments.
pub fn sending(socket: &str, messages: &str, more: &str) -> String {
    format!("(fd {socket}, message ptr[in, net_plain_msghdr[{messages}]], flags const[0]{more})")
}

/// A driver's own protocol mostly exists only in the first network namespace. The others are
/// routing, socket diagnostics, xfrm, netfilter and generic netlink.
pub fn netlink_creation(protocol: u16) -> &'static str {
    match protocol {
        0 | 4 | 6 | 12 | 16 => "socket",
        _ => "syz_init_net_socket",
    }
}
