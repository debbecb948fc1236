//! C types, laid out for x86-64.

use super::Variable;

#[derive(Clone, Copy, Debug)]
pub enum Ty<'a> {
    Unknown,
    Void,
    Int {
        bytes: u8,
        signed: bool,
        big_endian: bool,
    },
    /// With its values.
    Enum(&'a [i64]),
    Pointer {
        to: &'a Ty<'a>,
        /// Whether it is marked `__user`.
        user: bool,
    },
    Array(&'a Ty<'a>, Option<u64>),
    Record(&'a Record<'a>),
    /// A struct or a union that was not defined where it was named.
    Tag(&'a str),
    Function(&'a Ty<'a>, &'a [Variable<'a>]),
}

#[derive(Debug)]
pub struct Record<'a> {
    /// One without a tag gets a name that starts with `#`.
    pub name: &'a str,
    pub union: bool,
    /// `None` if a member's type is unknown.
    pub size: Option<u64>,
    pub align: u64,
    pub members: &'a [Member<'a>],
}

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// Empty for a struct or a union whose members count as the outer one's.
    pub name: &'a str,
    pub ty: Ty<'a>,
    /// For a bitfield, that of the byte with its first bit.
    pub offset: u64,
    pub bits: Option<u64>,
    /// The bits before a bitfield in that byte.
    pub shift: u8,
}

/// What `__attribute__` says of a record or a member.
#[derive(Clone, Copy, Default)]
pub struct Packing {
    pub packed: bool,
    /// The largest alignment, from `#pragma pack`.
    pub limit: Option<u64>,
    pub align: u64,
}

impl<'a> Ty<'a> {
    pub const fn int(bytes: u8, signed: bool) -> Self {
        Self::Int {
            bytes,
            signed,
            big_endian: false,
        }
    }

    pub fn size(self) -> Option<u64> {
        match self {
            Self::Int { bytes, .. } => Some(bytes.into()),
            Self::Enum(_) => Some(4),
            Self::Pointer { .. } => Some(8),
            Self::Array(of, length) => of.size()?.checked_mul(length.unwrap_or(0)),
            Self::Record(record) => record.size,
            Self::Unknown | Self::Void | Self::Tag(_) | Self::Function(..) => None,
        }
    }

    fn align(self) -> u64 {
        match self {
            Self::Array(of, _) => of.align(),
            Self::Record(record) => record.align,
            other => other.size().unwrap_or(1),
        }
    }

    /// What a pointer points to, or an array holds.
    pub fn element(self) -> Option<Self> {
        match self {
            Self::Pointer { to, .. } | Self::Array(to, _) => Some(*to),
            _ => None,
        }
    }

    /// The name of a struct or a union.
    pub fn tag(self) -> Option<&'a str> {
        match self {
            Self::Record(record) => Some(record.name),
            Self::Tag(tag) => Some(tag),
            _ => None,
        }
    }

    /// The struct at the end of any pointers and arrays, and how many there are of those.
    pub fn innermost_tag(self) -> Option<(&'a str, usize)> {
        match self.element() {
            Some(inner) => inner.innermost_tag().map(|(tag, depth)| (tag, depth + 1)),
            None => Some((self.tag()?, 0)),
        }
    }

    /// Whether a program could pass it: it holds no pointer into the kernel.
    pub fn is_plain(self) -> bool {
        match self {
            Self::Pointer { to, user } => {
                user || to.is_scalar() && to.is_plain() || matches!(to, Self::Void)
            }
            Self::Array(of, _) => of.is_plain(),
            Self::Record(record) => record.members.iter().all(|it| it.ty.is_plain()),
            _ => true,
        }
    }

    pub fn is_scalar(self) -> bool {
        matches!(
            self,
            Self::Int { .. } | Self::Enum(_) | Self::Pointer { .. }
        )
    }
}

impl<'a> Record<'a> {
    /// Fills in the members' offsets.
    pub(super) fn lay_out(
        name: &'a str,
        union: bool,
        members: &'a mut [Member<'a>],
        packings: &[Packing],
        whole: Packing,
    ) -> Self {
        /// Keeps sums of bits far from overflowing.
        const MAX_BYTES: u64 = 1 << 32;
        let (mut next_bit, mut end_bit, mut align, mut is_known) = (0u64, 0, whole.align, true);
        for (member, own) in members.iter_mut().zip(packings) {
            let size = member.ty.size().filter(|&size| size < MAX_BYTES);
            is_known &= size.is_some();
            let unit = size.unwrap_or(0) * 8;
            let packed = (whole.packed || own.packed) && member.bits != Some(0);
            let wanted = own.align.max(if packed { 1 } else { member.ty.align() });
            let wanted = wanted.min(whole.limit.unwrap_or(u64::MAX));
            let from = if union { 0 } else { next_bit };
            let start = match member.bits {
                Some(1..) if packed || whole.limit.is_some() => from,
                Some(bits @ 1..) if from % unit.max(1) + bits <= unit => from,
                _ => from.next_multiple_of(wanted * 8),
            };
            (member.offset, member.shift) = (start / 8, (start % 8) as u8);
            next_bit = start + member.bits.unwrap_or(unit);
            end_bit = end_bit.max(next_bit);
            if member.bits.is_none() || !member.name.is_empty() {
                align = align.max(wanted);
            }
        }
        let align = align.max(1);
        Self {
            name,
            union,
            size: is_known.then(|| end_bit.div_ceil(8).next_multiple_of(align)),
            align,
            members,
        }
    }

    /// Looks into unnamed members too. Returns the record that really has the member, and the
    /// member with its offset in this one.
    pub fn member(&'a self, name: &str) -> Option<(&'a Self, Member<'a>)> {
        self.members.iter().find_map(|member| match member.ty {
            _ if member.name == name => Some((self, *member)),
            Ty::Record(inner) if member.name.is_empty() => {
                let (owner, mut found) = inner.member(name)?;
                found.offset += member.offset;
                Some((owner, found))
            }
            _ => None,
        })
    }
}
