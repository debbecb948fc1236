//! Sizes and offsets of values in memory. Sums saturate, and the limits then refuse them.

use syzlang::{Dir, IntFormat, Kind, Place};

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

/// Where the last member ends.
#[derive(Default)]
struct Cursor {
    end: u64,
    /// The bits that a bitfield left free in its last byte.
    spare: u64,
}

impl Cursor {
    fn bytes_at(&mut self, place: Place, size: u64) -> Place {
        (self.end, self.spare) = (place.offset.saturating_add(size), 0);
        place
    }

    /// Places a bitfield next to the last one if a unit of `size` bytes holds it there.
    fn bits(&mut self, bits: u64, size: u64, align: u64) -> Place {
        let mut offset = (self.end - u64::from(self.spare > 0)) / align * align;
        let mut shift = 8 * (self.end - offset) - self.spare;
        if shift + bits > 8 * size {
            (offset, shift) = (align_up(self.end, align), 0);
        }
        let bytes = (shift + bits).div_ceil(8);
        (self.end, self.spare) = (offset.saturating_add(bytes), 8 * bytes - shift - bits);
        let shift = shift as u8;
        Place { offset, shift }
    }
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
                match &self.ty.kind {
                    Kind::Struct(layout) if layout.padded => align_up(end, self.ty.align),
                    _ => end,
                }
            }
            _ => 0,
        }
    }

    /// Reports the index and place of each member of a struct or array, and returns their end.
    pub fn place_members(self, members: &[Arg], mut report: impl FnMut(usize, Place)) -> u64 {
        let layout = match &self.ty.kind {
            Kind::Struct(layout) => Some(layout),
            _ => None,
        };
        let (mut cursor, mut end) = (Cursor::default(), 0);
        for (index, member) in members.iter().enumerate() {
            let site = self.child(index);
            let size = site.size_of(member);
            let align = layout.filter(|it| !it.packed).map_or(1, |_| site.ty.align);
            let place = match (layout.and_then(|it| it.fields[index].place), &site.ty.kind) {
                (Some(place), _) => cursor.bytes_at(place, size),
                (
                    None,
                    &Kind::Int {
                        format:
                            IntFormat {
                                bits: Some(bits), ..
                            },
                        ..
                    },
                ) => cursor.bits(bits.into(), size, align),
                (None, _) => {
                    let offset = align_up(cursor.end, align);
                    cursor.bytes_at(Place { offset, shift: 0 }, size)
                }
            };
            report(index, place);
            end = end.max(cursor.end);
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
