//! Sizes and offsets of values in memory. Sums saturate, and the limits then refuse them.

use syzlang::{Dir, Kind};

use crate::tree::Arg;
use crate::walk::Site;

pub(crate) fn align_up(offset: u64, align: u64) -> u64 {
    offset
        .checked_next_multiple_of(align.max(1))
        .unwrap_or(u64::MAX)
}

/// A value with its lowest `bits` bits set.
pub(crate) fn low_bits(bits: u32) -> u64 {
    1u64.checked_shl(bits).map_or(u64::MAX, |bit| bit - 1)
}

impl<'t> Site<'t> {
    pub fn size_of(self, arg: &Arg) -> u64 {
        if let Some(size) = self.ty.size {
            return size;
        }
        match arg {
            Arg::Data(bytes) => bytes.len() as u64,
            Arg::Space(length) => *length,
            Arg::Union { option, value } => self.child(*option).size_of(value),
            Arg::Group(members) => {
                let end = self.place_members(members, |_, _| {});
                match self.ty.kind {
                    Kind::Struct(_) => align_up(end, self.ty.align),
                    _ => end,
                }
            }
            _ => 0,
        }
    }

    /// Reports the index and offset of each member of a struct or array, and returns their end.
    pub fn place_members(self, members: &[Arg], mut report: impl FnMut(usize, u64)) -> u64 {
        let mut end = 0;
        for (index, member) in members.iter().enumerate() {
            let site = self.child(index);
            let offset = match &self.ty.kind {
                Kind::Struct(layout) => match layout.fields[index].place {
                    Some(place) => place.offset,
                    None if layout.packed => end,
                    None => align_up(end, site.ty.align),
                },
                _ => end,
            };
            report(index, offset);
            end = end.max(offset.saturating_add(site.size_of(member)));
        }
        end
    }

    /// Whether any of the value's own bytes are for the kernel to read. A pointer counts even in
    /// an output, since the kernel could not find the pointee without it.
    pub fn has_input(self, arg: &Arg) -> bool {
        match arg {
            Arg::Pointer { .. } | Arg::Area(_) => true,
            Arg::Union { option, value } => self.child(*option).has_input(value),
            Arg::Group(members) => members
                .iter()
                .enumerate()
                .any(|(index, arg)| self.child(index).has_input(arg)),
            _ => self.dir != Dir::Out,
        }
    }
}
