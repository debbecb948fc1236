//! Default values, which take no random draws.

use syzlang::{BufferKind, CallId, Dir, IntValues, Kind, Target};

use crate::layout::low_bits;
use crate::limits::{Budget, MAX_DEPTH};
use crate::tree::{Area, Arg, Call, Handle, Program, count_range};
use crate::walk::Site;

/// The value of a `proc` that stands for a plain zero.
pub(crate) const NO_PROC: u64 = u64::MAX;
/// Deeper than this, a plain value's optional pointers are null, which ends linked lists.
const PLAIN_POINTER_DEPTH: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Defaults {
    /// What the text form means by leaving a value out: mostly zeros.
    Omitted,
    /// The first value that the description allows, with lengths pending.
    Plain,
}

impl Defaults {
    /// `None` if the value is too large or too deep.
    pub fn value(self, site: Site<'_>, budget: &mut Budget) -> Option<Arg> {
        budget.spend(1).filter(|()| site.depth <= MAX_DEPTH)?;
        let plain = self == Self::Plain;
        Some(match site.kind() {
            Kind::Int { values, .. } => self.int(values),
            Kind::Resource { id, .. } => Arg::resource(Handle::default_for(site.target, *id)),
            Kind::Pointer { .. } | Kind::Vma { .. }
                if site.ty.optional && !(plain && site.depth < PLAIN_POINTER_DEPTH) =>
            {
                Arg::NULL
            }
            Kind::Pointer { .. } => self
                .value(site.child(0), budget)
                .map_or(Arg::NULL, Arg::pointer_to),
            Kind::Vma { pages } => Arg::Area(Area::of_pages(0, pages.map_or(1, |(min, _)| min))),
            Kind::Buffer(kind) => {
                let (text, length) = self.buffer(site, kind);
                if site.dir == Dir::Out {
                    return Some(Arg::Space(length));
                }
                budget.spend(length)?;
                let mut bytes = text.to_vec();
                bytes.resize(length as usize, 0);
                Arg::Data(bytes)
            }
            kind @ (Kind::Array { .. } | Kind::Struct(_)) => {
                let least = if plain { count_range(kind).0 } else { 0 };
                let count = site.fixed_count().unwrap_or(least) as usize;
                let members = (0..count).map(|index| self.value(site.child(index), budget));
                Arg::Group(members.collect::<Option<_>>()?)
            }
            Kind::Union(_) => {
                let option = self.option(site);
                Arg::union(option, self.value(site.child(option), budget)?)
            }
        })
    }

    /// Of a union. Where there are conditions, the last is the one to fall back on.
    fn option(self, union: Site<'_>) -> usize {
        let options = union.fields();
        match self {
            _ if union.ty.is_conditional() => options.len() - 1,
            Self::Omitted => 0,
            Self::Plain => options.iter().position(|it| it.usable).unwrap_or(0),
        }
    }

    pub fn int(self, values: &IntValues) -> Arg {
        Arg::Int(match (self, values) {
            (_, IntValues::Const(value)) => *value,
            (Self::Omitted, IntValues::Proc { .. }) => NO_PROC,
            (Self::Plain, IntValues::Range { min, .. }) => *min,
            (Self::Plain, IntValues::Flags { values, .. }) => values[0],
            (Self::Plain, IntValues::Length { .. }) => return Arg::PendingLength,
            _ => 0,
        })
    }

    /// The start of a buffer, and the length to which zeros fill it.
    fn buffer<'t>(self, site: Site<'t>, kind: &'t BufferKind) -> (&'t [u8], u64) {
        let plain = self == Self::Plain;
        let text: &[u8] = match kind {
            BufferKind::String { values, .. } if values.len() == 1 => &values[0],
            _ if !plain => b"",
            BufferKind::String { values, .. } if !values.is_empty() => &values[0],
            BufferKind::String {
                terminated: true, ..
            } => b"\0",
            BufferKind::Filename { terminated: true } => b"./file0\0",
            BufferKind::Filename { terminated: false } => b"./file0",
            BufferKind::Glob(glob) => {
                let path = glob.paths()[0].as_slice();
                return (path, path.len() as u64 + 1);
            }
            _ => b"",
        };
        let least = if plain { site.length_range().0 } else { 0 };
        (text, site.ty.size.unwrap_or(least.max(text.len() as u64)))
    }
}

impl Site<'_> {
    /// Whether the text form can leave the value out and get it back.
    pub fn can_omit(self, arg: &Arg) -> bool {
        match (self.kind(), arg) {
            (Kind::Int { values, .. }, _) => *arg == Defaults::Omitted.int(values),
            (
                Kind::Resource { id, .. },
                Arg::Resource {
                    value,
                    defines: None,
                },
            ) => *value == Handle::default_for(self.target, *id),
            (_, Arg::Address(0)) => self.ty.optional,
            (Kind::Buffer(kind), Arg::Space(length)) => {
                *length == Defaults::Omitted.buffer(self, kind).1
            }
            (Kind::Buffer(kind), Arg::Data(bytes)) => {
                let (text, length) = Defaults::Omitted.buffer(self, kind);
                bytes.len() as u64 == length
                    && bytes
                        .strip_prefix(text)
                        .is_some_and(|rest| rest.iter().all(|&b| b == 0))
            }
            (_, Arg::Group(members)) => {
                members.len() as u64 == self.fixed_count().unwrap_or(0)
                    && members
                        .iter()
                        .enumerate()
                        .all(|(at, arg)| self.child(at).can_omit(arg))
            }
            // Whether a conditional field that is left out is there depends on other values.
            (_, Arg::Union { option, value }) if !self.ty.is_conditional_field() => {
                *option == Defaults::Omitted.option(self) && self.child(*option).can_omit(value)
            }
            _ => false,
        }
    }
}

impl Program {
    /// One call with the plainest arguments that its description allows.
    pub fn minimal(target: &Target, id: CallId) -> Self {
        let args = target[id].args.iter().map(|field| {
            let value =
                Defaults::Plain.value(Site::argument(target, field), &mut Budget::default());
            value.unwrap_or(Arg::NULL)
        });
        let mut call = Call {
            id,
            properties: Default::default(),
            args: args.collect(),
            result: None,
        };
        call.settle_with(target, Defaults::Plain);
        call.update_lengths(target);
        let mut program = Self { calls: vec![call] };
        program.finish(target);
        program
    }

    /// Gives each constant that is not pinned the value that its description has now. Says
    /// whether any changed.
    pub fn refresh_constants(&mut self, target: &Target) -> bool {
        let mut changed = false;
        for call in &mut self.calls {
            call.walk_mut(target, |site, arg| {
                if let (
                    Kind::Int {
                        values: IntValues::Const(now),
                        format,
                    },
                    Arg::Int(value),
                ) = (site.kind(), arg)
                    && site.dir != Dir::Out
                    // syzkaller writes a negative constant with just the bits of its field.
                    && *value != *now & low_bits(format.bits.unwrap_or(8 * format.bytes).into())
                {
                    changed |= std::mem::replace(value, *now) != *now;
                }
            });
        }
        changed
    }
}
