//! What a program is made of. Arguments do not hold their types: those come from the call.

use syzlang::{CallId, Kind, ResourceId, Target};

/// Only results that a later call uses have a [`Var`], and those count from zero in order. So
/// equal programs compare equal, and a variable's number is its slot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub id: CallId,
    pub properties: Properties,
    pub(crate) args: Vec<Arg>,
    pub(crate) result: Option<Var>,
}

/// How a call is made, whatever its arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Properties {
    /// Which of the call's allocations fails, counted from 1. With 0, none does.
    pub fail_nth: u32,
    /// It runs in another thread, beside the calls after it.
    pub concurrent: bool,
    /// How many more times it is made.
    pub rerun: u32,
    /// The work that it hands to kernel threads is traced too.
    pub remote: bool,
}

/// Takes one property away.
pub(crate) type Removal = fn(&mut Properties);

/// The name of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Var(pub u32);

/// A `fmt` buffer holds the argument of the type that it formats.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Arg {
    Int(u64),
    /// An integer that keeps its value even where the description names a constant.
    Pinned(u64),
    /// What an earlier call returned, or `fallback` if it has not succeeded. It stands for an
    /// integer or a resource, and only in a register.
    Threaded {
        var: Var,
        fallback: u64,
    },
    /// A length that has yet to be worked out. No finished program holds one.
    PendingLength,
    /// Likewise a conditional field that text left out, until the rest of its call is read.
    PendingOption,
    Resource {
        value: Handle,
        defines: Option<Var>,
    },
    /// Offsets count from the start of the data area.
    Pointer {
        offset: u32,
        to: Box<Arg>,
        /// `ANY`: the pointee is a row of bytes and resources, whatever type is described.
        squashed: bool,
    },
    Area(Area),
    /// A pointer or memory area that is null, or otherwise points to nothing of the program's.
    Address(u64),
    Data(Vec<u8>),
    /// A buffer of this length for the kernel to fill.
    Space(u64),
    /// The fields of a struct or the elements of an array.
    Group(Vec<Arg>),
    Union {
        option: usize,
        value: Box<Arg>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Handle {
    Plain(u64),
    /// A `divide` of 0 means no division.
    Result {
        var: Var,
        divide: u64,
        add: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Area {
    pub offset: u32,
    pub size: u32,
}

impl Call {
    /// Whether it holds a value that was put in the place of a described constant.
    pub fn has_pinned(&self) -> bool {
        self.args.iter().any(Arg::has_pinned)
    }

    /// The number in register argument `index`, unless it is known only when the call is made.
    pub fn number_at(&self, index: usize) -> Option<u64> {
        self.args.get(index)?.number()
    }
}

impl Properties {
    pub const MAX_FAIL_NTH: u32 = 100_000;
    pub const MAX_RERUN: u32 = 1000;

    /// One for each property that it has.
    pub(crate) fn removals(self) -> impl Iterator<Item = Removal> {
        let all: [(bool, Removal); 4] = [
            (self.fail_nth > 0, |it| it.fail_nth = 0),
            (self.concurrent, |it| it.concurrent = false),
            (self.rerun > 0, |it| it.rerun = 0),
            (self.remote, |it| it.remote = false),
        ];
        (all.into_iter()).filter_map(|(has, remove)| has.then_some(remove))
    }
}

impl Var {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Handle {
    pub fn of(var: Var) -> Self {
        Self::Result {
            var,
            divide: 0,
            add: 0,
        }
    }

    pub fn default_for(target: &Target, id: ResourceId) -> Self {
        Self::Plain(target[id].special[0])
    }
}

impl Arg {
    pub const NULL: Self = Self::Address(0);
    /// The offset of a pointer that has yet to be laid out.
    pub const UNPLACED: u32 = u32::MAX;

    pub fn pointer_to(value: Self) -> Self {
        Self::Pointer {
            offset: Self::UNPLACED,
            to: Box::new(value),
            squashed: false,
        }
    }

    pub fn union(option: usize, value: Self) -> Self {
        let value = Box::new(value);
        Self::Union { option, value }
    }

    pub fn pinned(value: u64) -> Self {
        Self::Pinned(value)
    }

    /// The value of a plain or pinned integer.
    pub fn number(&self) -> Option<u64> {
        match *self {
            Self::Int(value) | Self::Pinned(value) => Some(value),
            _ => None,
        }
    }

    fn has_pinned(&self) -> bool {
        match self {
            Self::Pinned(_) => true,
            Self::Pointer { to: inner, .. } | Self::Union { value: inner, .. } => {
                inner.has_pinned()
            }
            Self::Group(members) => members.iter().any(Self::has_pinned),
            _ => false,
        }
    }

    pub fn resource(value: Handle) -> Self {
        Self::Resource {
            value,
            defines: None,
        }
    }
}

/// The least and the most elements that an array takes.
pub(crate) fn count_range(kind: &Kind) -> (u64, u64) {
    match kind {
        Kind::Array {
            count: Some(range), ..
        } => *range,
        _ => (0, u64::MAX),
    }
}
