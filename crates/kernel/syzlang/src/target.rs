//! Checked descriptions: every name is resolved, and every size and offset is known.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use crate::{Condition, Glob};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CallId(pub u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TypeId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResourceId(pub u32);

/// Ends the name of a call through the 32-bit entry.
pub(crate) const TWIN_SUFFIX: &str = "@32";

/// Everything that a set of description files says about x86-64.
#[derive(Debug, Default)]
pub struct Target {
    /// The 64-bit calls sorted by name, then their 32-bit twins in the same order.
    pub calls: Vec<CallDef>,
    pub types: Vec<Type>,
    pub resources: Vec<Resource>,
    /// Calls that cannot be made: they are for other architectures, need a constant with no value,
    /// or do not fit a declaration that replaced the one that they were written for.
    pub unavailable: Vec<Unavailable>,
    /// The C expression of each constant that a description defines.
    pub defines: BTreeMap<String, String>,
    /// Each once, however many types have it.
    pub globs: Vec<Arc<Glob>>,
    /// What an `ANY` pointer points to: an array of unions of bytes and wildcard resources.
    pub squashed: TypeId,
}

#[derive(Debug)]
pub struct Unavailable {
    pub name: String,
    pub group: String,
    pub reason: String,
}

#[derive(Debug)]
pub struct CallDef {
    /// With its variant, such as `ioctl$FIONREAD`. A twin's ends in `@32`.
    pub name: String,
    /// The name of the file that describes it, without folder or extension.
    pub group: String,
    /// `None` for a pseudo-call (`syz_*`).
    pub number: Option<u64>,
    /// Whether this is a twin: the same call through the 32-bit entry, with that entry's number,
    /// constants and layouts.
    pub compat: bool,
    /// The call through the other entry. Its arguments have the same names, in the same order.
    pub twin: Option<CallId>,
    /// At most six, unless this is a pseudo-call. Each is an integer, a pointer, a memory area, or
    /// a union of those.
    pub args: Vec<Field>,
    /// What each register holds, for a twin that does not take one argument in each, in order.
    pub registers: Option<&'static [Register]>,
    /// The i386 call that a twin makes, if that has another name.
    pub substitute: Option<String>,
    pub returns: Option<ResourceId>,
    pub attributes: CallAttributes,
    /// Resources that the call cannot do without: inputs that are not `opt`, not behind an `opt`
    /// pointer, not in a union and not in an array that may be empty.
    pub needs: Vec<ResourceId>,
    /// Every resource that the call can take as an input.
    pub consumes: Vec<ResourceId>,
    /// Every resource that the call can return or write to memory.
    pub produces: Vec<ResourceId>,
    /// Whether it can hold a conditional field or option.
    pub has_conditions: bool,
    pub has_checksums: bool,
}

/// Holds the argument with this index, shifted right by this many bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    pub arg: u8,
    pub shift: u8,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CallAttributes {
    pub disabled: bool,
    pub no_generate: bool,
    pub no_minimize: bool,
    /// A tool wrote its file, which says `meta automatic`.
    pub automatic: bool,
    /// It was derived from the kernel, and comes from no file of anyone's.
    pub derived: bool,
    /// How much longer than others it may take.
    pub timeout_ms: u64,
}

#[derive(Debug)]
pub struct Resource {
    pub name: String,
    pub parent: Option<ResourceId>,
    pub format: IntFormat,
    /// Values that stand in when no call made one: the ancestors' first, then its own.
    /// Never empty; the first is the default.
    pub special: Vec<u64>,
    /// The named constants among them.
    pub constants: Constants,
    /// Any other resource can stand for it. Only [`Target::squashed`] has such.
    pub wildcard: bool,
}

/// Names with their values, in the order of the description.
pub type Constants = Arc<[(String, u64)]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dir {
    In,
    Out,
    InOut,
}

#[derive(Debug)]
pub struct Type {
    /// The struct's, union's or resource's name, or the built-in type's. An instance of a
    /// template has the template's name, without arguments.
    pub name: String,
    pub kind: Kind,
    /// In bytes, padding included. `None` when it depends on the value.
    pub size: Option<u64>,
    pub align: u64,
    /// `opt`: a pointer may be null, and a resource may take a special value.
    pub optional: bool,
    /// The named constants among the values of a constant, of flags or of a resource.
    pub constants: Constants,
}

#[derive(Debug)]
pub enum Kind {
    Int {
        format: IntFormat,
        values: IntValues,
    },
    Resource {
        id: ResourceId,
        format: IntFormat,
    },
    /// `Type::size` is the pointer's own width.
    Pointer {
        dir: Dir,
        to: TypeId,
    },
    /// The address of whole pages, with an inclusive range for their number.
    Vma {
        pages: Option<(u64, u64)>,
    },
    /// Bytes. `Type::size`, when known, is the exact length: shorter values are padded with zeros.
    Buffer(BufferKind),
    /// `count` is inclusive. An array of plain `int8` is a [`Kind::Buffer`] instead.
    Array {
        element: TypeId,
        count: Option<(u64, u64)>,
    },
    Struct(Struct),
    /// Padded with zeros to `Type::size` when that is known. A conditional field of a struct is a
    /// union too, of `value` and `void`, with opposite conditions.
    Union(Vec<Field>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IntFormat {
    /// 1, 2, 4 or 8. For a bitfield, the size of the unit that holds it.
    pub bytes: u8,
    pub big_endian: bool,
    /// The width of a bitfield.
    pub bits: Option<u8>,
}

#[derive(Debug)]
pub enum IntValues {
    Any,
    /// Inclusive, counting upwards from `min` with wrap-around, so `-1:5` is seven values.
    Range {
        min: u64,
        max: u64,
        step: u64,
    },
    Const(u64),
    /// Never empty. `bitmask` says that the values are meant to be combined.
    Flags {
        values: Vec<u64>,
        bitmask: bool,
    },
    Length {
        of: Vec<String>,
        unit: LengthUnit,
    },
    /// `proc[start, count]`. The value is an index below `count`, and `start` is added to it.
    Proc {
        start: u64,
        count: u64,
    },
    /// The 16-bit internet checksum of what a path like that of a length names. With a `protocol`,
    /// it also covers the pseudo-header of the IP packet around it.
    Checksum {
        of: Vec<String>,
        protocol: Option<u8>,
    },
}

/// What a length counts. Its path starts at a sibling field, at `parent` (the struct or union
/// that holds the length; `parent:parent` is the next one out), at `syscall`, or at the name of an
/// enclosing struct or union, and descends by field name, through pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LengthUnit {
    /// `len`: elements of an array, and bytes of anything else.
    Elements,
    /// `bytesize` and `bytesizeN`: units of this many bytes.
    Bytes(u8),
    Bits,
    /// `offsetof`.
    Offset,
}

#[derive(Debug)]
pub enum BufferKind {
    /// With an inclusive range for the length. `void` is a blob of size zero.
    Blob {
        length: Option<(u64, u64)>,
    },
    /// Any text when `values` is empty. The values already end in a zero when `terminated`.
    String {
        values: Vec<Vec<u8>>,
        terminated: bool,
    },
    Filename {
        terminated: bool,
    },
    /// `fmt`: an integer or a resource, written as text of a fixed width.
    Formatted {
        radix: Radix,
        value: TypeId,
    },
    /// The path of a file that the guest has, with a terminator.
    Glob(Arc<Glob>),
    /// `text`: machine code.
    Text(Machine),
    /// `compressed_image`: a zlib stream, or no bytes for an empty image.
    Image,
}

/// What runs a piece of machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    /// The calling process itself, whose addresses have this many bits.
    Process(u8),
    /// An x86 processor in real mode.
    X86Real,
    /// One in a protected or long mode of this many bits.
    X86(u8),
    /// Another, whose instructions all take four bytes.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Radix {
    /// 20 digits.
    Decimal,
    /// `0x` and 16 digits.
    Hex,
    /// 23 digits.
    Octal,
}

/// Fields lie in order. Each starts at the next multiple of its type's alignment unless the struct
/// is `packed`, or where `Field::place` says.
#[derive(Debug)]
pub struct Struct {
    pub fields: Vec<Field>,
    pub packed: bool,
    /// It is padded to a multiple of `Type::align` even if its size varies.
    pub padded: bool,
    /// `out_overlay`: the index of the first output field, which starts at offset zero again.
    pub overlay: Option<usize>,
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub ty: TypeId,
    /// Overrides the direction of the pointer that leads here.
    pub dir: Option<Dir>,
    /// Known for the fields of a struct up to and including the first of variable size.
    pub place: Option<Place>,
    /// When an option of a union may be chosen.
    pub condition: Option<Condition>,
    /// False for an option that lacks a constant, and so is never to be chosen.
    pub usable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// From the start of the struct. For a bitfield, the offset of the unit that holds it.
    pub offset: u64,
    /// Of a bitfield's lowest bit in its unit.
    pub shift: u8,
}

impl Target {
    pub fn call_ids(&self) -> impl Iterator<Item = CallId> + use<> {
        (0..self.calls.len() as u32).map(CallId)
    }

    pub fn call_named(&self, name: &str) -> Option<CallId> {
        let wanted = match name.strip_suffix(TWIN_SUFFIX) {
            Some(plain) => (true, plain),
            None => (false, name),
        };
        let found = self
            .calls
            .binary_search_by(|call| (call.compat, call.plain_name()).cmp(&wanted));
        found.ok().map(|index| CallId(index as u32))
    }

    /// The resource itself, then its ancestors.
    pub fn lineage(&self, id: ResourceId) -> impl Iterator<Item = ResourceId> + '_ {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    /// Whether `have` is `want` or one of its subtypes, or `want` is a wildcard.
    pub fn satisfies(&self, have: ResourceId, want: ResourceId) -> bool {
        self[want].wildcard || self.lineage(have).any(|id| id == want)
    }
}

impl Type {
    /// Whether it is a union whose choice depends on other values.
    pub fn is_conditional(&self) -> bool {
        matches!(&self.kind, Kind::Union(all) if all.iter().any(|it| it.condition.is_some()))
    }

    /// Whether it stands for a conditional field. No path sees such a union.
    pub fn is_conditional_field(&self) -> bool {
        // The last option of a described union has no condition.
        matches!(&self.kind, Kind::Union(all) if all.last().is_some_and(|it| it.condition.is_some()))
    }
}

impl Field {
    pub(crate) fn new(name: &str, ty: TypeId) -> Self {
        Self {
            name: name.into(),
            ty,
            dir: None,
            place: None,
            condition: None,
            usable: true,
        }
    }
}

impl Radix {
    pub(crate) fn width(self) -> u64 {
        match self {
            Self::Decimal => 20,
            Self::Hex => 18,
            Self::Octal => 23,
        }
    }
}

impl CallDef {
    /// The name as it is described, which a call shares with its twin.
    pub fn plain_name(&self) -> &str {
        self.name.strip_suffix(TWIN_SUFFIX).unwrap_or(&self.name)
    }

    /// Whether the two are variants of one system call or pseudo-call, through the same entry.
    pub fn is_same_system_call(&self, other: &Self) -> bool {
        (self.number, self.compat) == (other.number, other.compat)
            && (self.number.is_some() || self.base_name() == other.base_name())
    }

    /// The name without its variant.
    pub fn base_name(&self) -> &str {
        let name = self.plain_name();
        name.split_once('$').map_or(name, |(base, _)| base)
    }
}

impl Index<CallId> for Target {
    type Output = CallDef;
    fn index(&self, id: CallId) -> &CallDef {
        &self.calls[id.0 as usize]
    }
}

impl Index<TypeId> for Target {
    type Output = Type;
    fn index(&self, id: TypeId) -> &Type {
        &self.types[id.0 as usize]
    }
}

impl Index<ResourceId> for Target {
    type Output = Resource;
    fn index(&self, id: ResourceId) -> &Resource {
        &self.resources[id.0 as usize]
    }
}
