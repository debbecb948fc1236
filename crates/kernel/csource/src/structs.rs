//! C types that lay a value out as its description does.
//!
//! Every struct is packed, with its padding spelled out: i386's layouts then hold too, and an
//! initialiser clears every byte. A value of variable size gets a type that fits it alone, and a
//! union stands for the option that it holds.

use std::collections::BTreeMap;
use std::fmt::Write;

use kernel_protocol::step::Encoding;
use program::view::{Content, Member, Value};
use syzlang::{BufferKind, IntFormat, Kind};

use crate::names::Scope;

/// Such as `u32` and `[2][4]`.
#[derive(Clone, PartialEq, Eq)]
pub struct CType {
    pub base: String,
    pub dimensions: String,
}

pub struct Layout<'v, 'a> {
    pub ty: CType,
    pub form: Form<'v, 'a>,
}

pub enum Form<'v, 'a> {
    /// A number, a pointer or bytes.
    Leaf(&'v Value<'a>),
    Array(Vec<Layout<'v, 'a>>),
    Struct(Vec<(String, Layout<'v, 'a>)>),
}

/// A member, with each union in it replaced by the option that it holds.
struct Chosen<'v, 'a> {
    member: &'v Member<'a>,
    options: Vec<&'a str>,
    value: &'v Value<'a>,
    layout: Layout<'v, 'a>,
}

pub struct Structs {
    tags: Scope,
    /// By the described name and the body.
    known: BTreeMap<(String, String), String>,
    /// Each comes after those that it holds.
    pub definitions: String,
}

fn bitfield(value: &Value<'_>) -> Option<(IntFormat, u8)> {
    match value.ty.kind {
        Kind::Int { format, .. } => Some((format, format.bits?)),
        _ => None,
    }
}

/// How many bits the value takes in memory.
pub fn bits(value: &Value<'_>) -> u64 {
    bitfield(value).map_or(8 * value.size, |(_, bits)| bits.into())
}

/// Whether C has no type for it. Its bits need not even be adjacent.
pub fn is_big_endian_bitfield(value: &Value<'_>) -> bool {
    bitfield(value).is_some_and(|(format, _)| format.big_endian)
}

/// Whether some share their bytes, as the input and the output of an `out_overlay` do.
pub fn overlap(members: &[Member<'_>]) -> bool {
    let mut end = 0;
    members.iter().filter(|it| it.value.size > 0).any(|member| {
        let start = 8 * member.offset + u64::from(member.shift);
        let overlaps = start < end;
        end = start + bits(&member.value);
        overlaps
    })
}

pub fn is_text(value: &Value<'_>) -> bool {
    match value.content {
        Content::Number { encoding, .. } => crate::memory::base(encoding).is_some(),
        _ => matches!(
            value.ty.kind,
            Kind::Buffer(BufferKind::String { .. } | BufferKind::Filename { .. })
        ),
    }
}

/// What a union holds, through any unions in that, with the names of the options.
fn chosen<'v, 'a>(mut value: &'v Value<'a>) -> (Vec<&'a str>, &'v Value<'a>) {
    let mut names = Vec::new();
    while let (Kind::Union(_), Content::Members(members)) = (&value.ty.kind, &value.content) {
        names.push(members[0].name);
        value = &members[0].value;
    }
    (names, value)
}

impl Structs {
    pub fn new(tags: Scope) -> Self {
        Self {
            tags,
            known: BTreeMap::new(),
            definitions: String::new(),
        }
    }

    /// The value must have a size, and hold no big-endian bitfield and no members that overlap.
    pub fn lay_out<'v, 'a>(&mut self, value: &'v Value<'a>) -> Layout<'v, 'a> {
        let (base, dimensions) = match &value.content {
            Content::Members(members) => return self.lay_out_members(value, members),
            _ if is_text(value) => ("char".into(), format!("[{}]", value.size)),
            Content::Bytes(_) => ("u8".into(), format!("[{}]", value.size)),
            Content::Number {
                encoding: Encoding::Big { .. },
                ..
            } => (format!("be{}", 8 * value.size), String::new()),
            _ => (format!("u{}", 8 * value.size), String::new()),
        };
        Layout {
            ty: CType { base, dimensions },
            form: Form::Leaf(value),
        }
    }

    fn lay_out_members<'v, 'a>(
        &mut self,
        whole: &Value<'a>,
        all: &'v [Member<'a>],
    ) -> Layout<'v, 'a> {
        let mut members = Vec::new();
        for member in all {
            let (options, value) = chosen(&member.value);
            if value.size > 0 {
                let layout = self.lay_out(value);
                members.push(Chosen {
                    member,
                    options,
                    value,
                    layout,
                });
            }
        }
        let is_full = members.iter().map(|it| it.value.size).sum::<u64>() == whole.size;
        let is_uniform = (members.windows(2))
            .all(|two| two[0].options == two[1].options && two[0].layout.ty == two[1].layout.ty);
        match whole.ty.kind {
            Kind::Union(_) if is_full => return members.remove(0).layout,
            Kind::Array { .. } if is_full && is_uniform => {
                let mut ty = members[0].layout.ty.clone();
                ty.dimensions.insert_str(0, &format!("[{}]", members.len()));
                let form = Form::Array(members.into_iter().map(|it| it.layout).collect());
                return Layout { ty, form };
            }
            _ => {}
        }
        let (mut body, mut names, mut fields) = (Body::default(), Scope::default(), Vec::new());
        for Chosen {
            member,
            options,
            value,
            layout,
        } in members
        {
            let name = match (member.name, options.last()) {
                ("", None) => names.fresh("item"),
                ("", Some(option)) => names.fresh(option),
                (own, None) => names.fresh(own),
                (own, Some(option)) => names.fresh(&format!("{own}_{option}")),
            };
            body.pad(8 * member.offset + u64::from(member.shift), &mut names);
            let width = bitfield(value).map_or(String::new(), |(_, bits)| format!(":{bits}"));
            let CType { base, dimensions } = &layout.ty;
            body.add(&format!("{base} {name}{dimensions}{width}"), bits(value));
            fields.push((name, layout));
        }
        body.pad(8 * whole.size, &mut names);
        let name = match (&whole.ty.kind, all.first()) {
            (Kind::Array { .. }, Some(first)) => format!("{}_list", plain_name(&first.value)),
            _ => plain_name(whole).into(),
        };
        let ty = CType {
            base: format!("struct {}", self.tag(name, body.text)),
            dimensions: String::new(),
        };
        let form = Form::Struct(fields);
        Layout { ty, form }
    }

    fn tag(&mut self, name: String, body: String) -> &str {
        let entry = self.known.entry((name, body));
        entry.or_insert_with_key(|(name, body)| {
            let tag = self.tags.fresh(name);
            let _ = write!(self.definitions, "\nstruct {tag} {{\n{body}}};\n");
            tag
        })
    }
}

/// Without its variant, as the kernel's source has it.
fn plain_name<'a>(value: &Value<'a>) -> &'a str {
    value.ty.name.split('$').next().unwrap_or_default()
}

#[derive(Default)]
struct Body {
    text: String,
    bits: u64,
}

impl Body {
    fn add(&mut self, declaration: &str, bits: u64) {
        let _ = writeln!(self.text, "\t{declaration};");
        self.bits += bits;
    }

    /// Up to this bit.
    fn pad(&mut self, end: u64, names: &mut Scope) {
        while self.bits < end {
            let (name, gap) = (names.fresh("padding"), end - self.bits);
            match gap.min(8 - self.bits % 8) {
                8 => self.add(&format!("u8 {name}[{}]", gap / 8), gap / 8 * 8),
                bits => self.add(&format!("u8 {name}:{bits}"), bits),
            }
        }
    }
}
