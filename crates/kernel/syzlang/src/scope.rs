//! What each name means.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::ast::{Body, Decl, Expr, File};
use crate::{LengthUnit, Source};

/// The built-in types that the language can define for itself.
pub(crate) static PRELUDE: LazyLock<Source> = LazyLock::new(|| Source {
    path: "<built-in types>".into(),
    text: "type bool8 int8[0:1]
type bool16 int16[0:1]
type bool32 int32[0:1]
type bool64 int64[0:1]
type boolptr intptr[0:1]
type fileoff[BASE] BASE
type filename string[filename]
type buffer[DIRECTION] ptr[DIRECTION, array[int8]]
type optional[TYPE] [
    val TYPE
    void void
] [varlen]"
        .into(),
});

/// The one constant that needs no header.
pub(crate) const POINTER_SIZE: &str = "PTR_SIZE";
/// Names a set that only lists constants for the `.const` file. There may be many.
pub(crate) const UNNAMED_SET: &str = "_";

/// What C and syzkaller's descriptions call some of the built-in types.
const OTHER_NAMES: &[(&str, &str)] = &[
    ("nlattr", "nl_attr"),
    ("nlattr_t", "nl_attribute"),
    ("nlnest", "nl_nest"),
    ("netlink_msg", "nl_request"),
    ("netlink_msg_t", "nl_message"),
    ("msghdr_netlink", "net_plain_msghdr"),
    ("genlmsghdr_t", "genl_header"),
    ("timespec", "__kernel_timespec"),
    ("timeval", "__kernel_old_timeval"),
    ("iovec_in", "iovec$in"),
    ("iovec_out", "iovec$out"),
    ("mac_addr", "net_mac"),
    ("ipv4_addr", "inet_host"),
    ("ipv6_addr", "inet6_host"),
    ("u8", "int8"),
    ("u16", "int16"),
    ("u32", "int32"),
    ("u64", "int64"),
    ("__u8", "int8"),
    ("__u16", "int16"),
    ("__u32", "int32"),
    ("__u64", "int64"),
    ("__be16", "int16be"),
    ("__be32", "int32be"),
    ("char", "int8"),
    ("int", "int32"),
    ("long", "intptr"),
    ("bool", "bool8"),
];
/// The names of [`Primitive`] that are worth suggesting.
const PRIMITIVES: &str = "int8 int16 int32 int64 intptr const flags len bytesize bitsize offsetof \
    proc ptr ptr64 vma array string stringnoz void glob";

/// The other built-in types. `bytes` is `None` for the width of a pointer.
#[derive(Clone, Copy)]
pub(crate) enum Primitive {
    Int { bytes: Option<u8>, big_endian: bool },
    Const,
    Flags,
    Length(LengthUnit),
    Proc,
    Pointer { bytes: Option<u8> },
    Vma { bytes: Option<u8> },
    Array,
    String { terminated: bool },
    Fmt,
    Void,
    Checksum,
    Glob,
    Text,
    Image,
}

impl Primitive {
    pub fn named(name: &str) -> Option<Self> {
        let int = |bytes| Self::Int {
            bytes,
            big_endian: name.ends_with("be"),
        };
        Some(match name {
            "int8" => int(Some(1)),
            "int16" | "int16be" => int(Some(2)),
            "int32" | "int32be" => int(Some(4)),
            "int64" | "int64be" => int(Some(8)),
            "intptr" => int(None),
            "const" => Self::Const,
            "flags" => Self::Flags,
            "len" => Self::Length(LengthUnit::Elements),
            "bytesize" | "bytesize1" => Self::Length(LengthUnit::Bytes(1)),
            "bytesize2" => Self::Length(LengthUnit::Bytes(2)),
            "bytesize4" => Self::Length(LengthUnit::Bytes(4)),
            "bytesize8" => Self::Length(LengthUnit::Bytes(8)),
            "bitsize" => Self::Length(LengthUnit::Bits),
            "offsetof" => Self::Length(LengthUnit::Offset),
            "proc" => Self::Proc,
            "ptr" => Self::Pointer { bytes: None },
            "ptr64" => Self::Pointer { bytes: Some(8) },
            "vma" => Self::Vma { bytes: None },
            "vma64" => Self::Vma { bytes: Some(8) },
            "array" => Self::Array,
            "string" => Self::String { terminated: true },
            "stringnoz" => Self::String { terminated: false },
            "fmt" => Self::Fmt,
            "void" => Self::Void,
            "csum" => Self::Checksum,
            "glob" => Self::Glob,
            "text" => Self::Text,
            "compressed_image" => Self::Image,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Namespace {
    Type,
    Flags,
    Call,
    Define,
}

impl Decl<'_> {
    pub fn namespace(&self) -> Namespace {
        match self.body {
            Body::Resource { .. } | Body::Alias(_) | Body::Record(_) => Namespace::Type,
            Body::Flags(_) => Namespace::Flags,
            Body::Call(_) => Namespace::Call,
            Body::Define(_) => Namespace::Define,
        }
    }
}

#[derive(Default)]
pub(crate) struct Scope<'a> {
    latest: FxHashMap<(Namespace, &'a str), &'a Decl<'a>>,
    /// The aliases, structs and unions that others replaced.
    replaced: FxHashMap<&'a str, &'a Decl<'a>>,
}

impl<'a> Scope<'a> {
    /// Adds a file's declarations. Returns each that replaced another, with the one it replaced.
    pub fn add(&mut self, file: &'a File<'a>) -> Vec<(&'a Decl<'a>, &'a Decl<'a>)> {
        let insert = |decl: &'a Decl<'a>| {
            let old = self.latest.insert((decl.namespace(), decl.name), decl)?;
            if matches!(old.body, Body::Alias(_) | Body::Record(_)) {
                self.replaced.insert(old.name, old);
            }
            Some((decl, old))
        };
        file.decls.iter().filter_map(insert).collect()
    }

    pub fn get(&self, namespace: Namespace, name: &'a str) -> Option<&'a Decl<'a>> {
        self.latest.get(&(namespace, name)).copied()
    }

    /// A type that takes another number of arguments cannot stand in for the one that it replaced,
    /// which therefore still serves the declarations that were written for it.
    pub fn type_of(&self, written: &Expr<'a>) -> Option<&'a Decl<'a>> {
        let name = written.name()?;
        let latest = self.get(Namespace::Type, name)?;
        let suits = |decl: &Decl<'_>| decl.params.len() == written.split_opt().0.len();
        if suits(latest) {
            return Some(latest);
        }
        let replaced = self.replaced.get(name).copied();
        replaced.filter(|decl| suits(decl)).or(Some(latest))
    }

    /// The declared or built-in type that an unknown name most likely stands for.
    pub fn type_like(&self, name: &str) -> Option<&'a str> {
        let is_declared = |name| self.get(Namespace::Type, name).is_some();
        let known = OTHER_NAMES.iter().find(|(other, _)| *other == name);
        if let Some(&(_, ours)) = known
            && (is_declared(ours) || Primitive::named(ours).is_some())
        {
            return Some(ours);
        }
        let declared = self.latest.keys().filter(|it| it.0 == Namespace::Type);
        let names = declared.map(|it| it.1).chain(PRIMITIVES.split(' '));
        let nearest = names.map(|it| (strsim::osa_distance(name, it), it)).min();
        // One slip in each four letters, and two at most.
        let (distance, nearest) = nearest?;
        (distance <= (name.len() / 4).min(2)).then_some(nearest)
    }

    /// The declarations that nothing replaced, in the order of the sources.
    pub fn in_force(&self) -> Vec<&'a Decl<'a>> {
        let mut decls: Vec<_> = self.latest.values().copied().collect();
        decls.sort_by_key(|decl| decl.span);
        decls
    }
}
