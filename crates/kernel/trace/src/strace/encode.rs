//! Turns a call's printed arguments back into registers and memory.

use super::Names;
use super::names::{Member, Width};
use super::syntax::{Item, Node};
use crate::memory::MAX_BUFFER;
use crate::{Memory, Traced};

/// The numbers that are given to the netlink families which strace prints by name. Linux gives out
/// lower ones.
const FIRST_FAMILY: u16 = 0x400;
const MAX_FAMILIES: usize = 256;

pub struct Encoder<'a> {
    pub names: &'a Names<'a>,
    pub memory: Memory,
    /// The names of the families that have been given numbers, in order.
    pub families: &'a mut Vec<String>,
}

pub fn family_number(index: usize) -> u16 {
    FIRST_FAMILY + index as u16
}

/// The number of a set's first bit, if the argument is a set.
fn first_of_set(call: &str, index: usize) -> Option<u64> {
    match (call, index) {
        ("rt_sigprocmask", 1 | 2)
        | ("rt_sigtimedwait" | "rt_sigsuspend" | "rt_sigpending", 0)
        | ("signalfd" | "signalfd4", 1)
        | ("ppoll", 3)
        | ("epoll_pwait" | "epoll_pwait2", 4) => Some(1),
        ("select" | "pselect6", 1..=3) | ("sched_setaffinity", 2) => Some(0),
        _ => None,
    }
}

fn set(items: &[Item], is_inverted: bool, first: u64) -> u64 {
    let bits = items.iter().map(|it| it.node.number().wrapping_sub(first));
    let set = bits
        .filter(|it| *it < 64)
        .fold(0, |set, bit| set | 1 << bit);
    if is_inverted { !set } else { set }
}

fn write(out: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    if offset < MAX_BUFFER as usize {
        out.resize(out.len().max(offset + bytes.len()), 0);
        out[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

/// The length in the header of a netlink message or attribute, or of a control message.
fn stated_length(node: &Node) -> Option<usize> {
    let Node::Struct(items) = node else {
        return None;
    };
    let is_length = match &items[..] {
        [first, second, ..] if first.name == "len" => second.name == "type",
        [first, ..] => matches!(first.name, "nlmsg_len" | "nla_len" | "cmsg_len"),
        [] => false,
    };
    is_length.then(|| items[0].node.number().min(MAX_BUFFER) as usize)
}

impl Encoder<'_> {
    /// Fails with the name of an argument whose value is unknown.
    pub fn call<'n>(
        mut self,
        name: &str,
        args: &[Item<'n>],
        result: i64,
    ) -> Result<Traced, &'n str> {
        let mut call = Traced::new(name, &[], result);
        for (index, arg) in args.iter().enumerate().take(6) {
            call.args[index] = match (&arg.node, first_of_set(name, index)) {
                (Node::Unknown(name), _) => return Err(name),
                (Node::List { items, is_inverted }, Some(first)) => {
                    self.memory.add_words(&[set(items, *is_inverted, first)])
                }
                (node, _) => self.word(node),
            };
        }
        // strace prints the two halves of the position as one.
        if matches!(name, "preadv2" | "pwritev2") {
            call.args.swap(4, 5);
        }
        call.memory = self.memory;
        Ok(call)
    }

    /// A number, or the address of anything else.
    fn word(&mut self, node: &Node) -> u64 {
        let bytes = match node {
            Node::Number(_) | Node::Unknown(_) => return node.number(),
            Node::Bytes(bytes) => [bytes, &[0][..]].concat(),
            // Its width is not shown, and the first bytes of a word are right for any.
            Node::List { items, .. } if items.len() == 1 => self.bytes(node, 8, None),
            _ => self.bytes(node, 4, None),
        };
        self.memory.add(&bytes)
    }

    /// `width` is that of numbers, and `size` that of the field which holds the node.
    fn bytes(&mut self, node: &Node, width: usize, size: Option<usize>) -> Vec<u8> {
        match node {
            Node::Number(_) | Node::Unknown(_) => {
                node.number().to_le_bytes()[..width.min(8)].into()
            }
            Node::Bytes(bytes) => bytes.clone(),
            Node::Struct(items) if items.iter().any(|it| !it.name.is_empty()) => {
                let mut bytes = self.structure(items, size);
                if items[0].name == "cmsg_len" {
                    bytes.resize(stated_length(node).unwrap_or(0).next_multiple_of(8), 0);
                }
                bytes
            }
            Node::Struct(items) | Node::List { items, .. } => self.row(items, width),
        }
    }

    fn row(&mut self, items: &[Item], width: usize) -> Vec<u8> {
        let is_header = |item: &&Item| matches!(&item.node, Node::Struct(fields) if fields.first().is_some_and(|it| it.name != "cmsg_len"));
        let length = items
            .first()
            .filter(is_header)
            .and_then(|it| stated_length(&it.node));
        let mut out = Vec::new();
        for item in items {
            // A number in an attribute is as wide as the attribute leaves room for.
            let room = length.map(|it| it.saturating_sub(out.len()));
            let is_number = matches!(item.node, Node::Number(_));
            let bytes = self.bytes(
                &item.node,
                room.filter(|_| is_number).unwrap_or(width),
                None,
            );
            let offset = match item.index {
                Some(index) => (index.min(MAX_BUFFER) as usize) * width,
                None if length.is_some() => out.len().next_multiple_of(4),
                None => out.len(),
            };
            write(&mut out, offset, &bytes);
        }
        // Several messages that have only their headers look like one with a payload.
        if let Some(length) = length
            && !items
                .get(1)
                .is_some_and(|it| stated_length(&it.node).is_some() && out.len() > length + 3)
        {
            out.resize(length.next_multiple_of(4), 0);
        }
        out
    }

    fn structure(&mut self, items: &[Item], size: Option<usize>) -> Vec<u8> {
        // strace has one name for the family of every kind of address.
        let family = items.first().filter(|it| it.name == "sa_family");
        let others = &items[usize::from(family.is_some() && items.len() > 1)..];
        let names = Vec::from_iter(others.iter().take(64).map(|it| it.name));
        let mut out = Vec::new();
        if let Some(layout) = self.names.layout(&names, size) {
            out.resize(layout.size, 0);
            for item in others {
                if let Some(member) = layout.member(item.name) {
                    self.member(&mut out, layout.size, member, &item.node);
                }
            }
        }
        if let Some(family) = family {
            write(&mut out, 0, &family.node.number().to_le_bytes()[..2]);
        }
        out
    }

    fn member(&mut self, out: &mut Vec<u8>, size: usize, member: &Member, node: &Node) {
        let (mut bytes, room) = match (member.width, node) {
            (Width::Bits(bits), _) => {
                for bit in (0..bits.min(64)).filter(|it| node.number() >> it & 1 == 1) {
                    let at = member.offset + bit;
                    out.get_mut(at / 8)
                        .into_iter()
                        .for_each(|it| *it |= 1 << (at % 8));
                }
                return;
            }
            (Width::Array { bytes, element }, _) => {
                let is_open = bytes <= element && member.offset + 8 >= size;
                let room = if is_open { usize::MAX } else { bytes };
                (self.bytes(node, element, None), room)
            }
            (Width::Bytes(room), Node::Unknown(name)) if member.name == "nlmsg_type" => {
                (self.family(name).to_le_bytes().into(), room)
            }
            (Width::Bytes(8), Node::List { items, is_inverted })
                if member.name.ends_with("mask") =>
            {
                let mut word = set(items, *is_inverted, 1);
                if member.name == "sigmask" {
                    word = self.memory.add_words(&[word]);
                }
                (word.to_le_bytes().into(), 8)
            }
            // Eight bytes are a pointer, unless what is shown fits in them.
            (Width::Bytes(8), Node::Struct(_)) => match self.bytes(node, 8, Some(8)) {
                inner if inner.len() <= 8 => (inner, 8),
                inner => (self.memory.add(&inner).to_le_bytes().into(), 8),
            },
            (Width::Bytes(8), _) => (self.word(node).to_le_bytes().into(), 8),
            (Width::Bytes(room), _) => (self.bytes(node, room, Some(room)), room),
        };
        bytes.truncate(room);
        write(out, member.offset, &bytes);
    }

    fn family(&mut self, name: &str) -> u16 {
        let known = self.families.iter().position(|it| it == name);
        if known.is_none() && self.families.len() < MAX_FAMILIES {
            self.families.push(name.into());
        }
        family_number(known.unwrap_or(self.families.len() - 1))
    }
}
