//! Giving pointers their places in the data area.

use kernel_protocol::step::{DATA_SIZE, PAGE_SIZE};
use syzlang::Target;

use crate::layout::align_up;
use crate::tree::{Area, Arg, Program};
use crate::walk::Site;

/// Memory areas start here, clear of the pointers, which calls like `munmap` would otherwise cut
/// off from their data.
pub(crate) const AREAS_START: u64 = DATA_SIZE / 2;

impl Area {
    /// `pages` pages, `first` pages past [`AREAS_START`], moved down or cut short so as to fit.
    pub fn of_pages(first: u64, pages: u64) -> Self {
        let size = pages.saturating_mul(PAGE_SIZE).min(DATA_SIZE);
        let offset = (AREAS_START + first * PAGE_SIZE).min(DATA_SIZE - size);
        Self {
            offset: offset as u32,
            size: size as u32,
        }
    }
}

/// The size and alignment of the room that a pointee needs. Empty values get a byte, so that no
/// two pointers are equal.
fn room(site: Site<'_>, to: &Arg) -> (u64, u64) {
    (site.size_of(to).max(1), site.ty.align.max(8))
}

/// An offset past the data area stays past it, for the limits to refuse.
fn narrow(offset: u64) -> u32 {
    offset.try_into().unwrap_or(Arg::UNPLACED)
}

impl Program {
    /// Packs all pointees from the start of the data area: each page touched costs a fault.
    pub(crate) fn lay_out(&mut self, target: &Target) {
        let mut next = 0;
        for call in &mut self.calls {
            call.walk_mut(target, |site, arg| {
                if let Arg::Pointer {
                    offset,
                    to,
                    squashed,
                } = arg
                {
                    let (size, align) = room(site.pointee(*squashed), to);
                    let start = align_up(next, align);
                    *offset = narrow(start);
                    next = start.saturating_add(size);
                }
            });
        }
    }

    /// Places the pointers that have no address yet, around everything that has one.
    pub(crate) fn place_remaining(&mut self, target: &Target) {
        let mut taken = Vec::new();
        for call in &self.calls {
            call.walk(target, |site, arg| match arg {
                Arg::Pointer {
                    offset,
                    to,
                    squashed,
                } if *offset != Arg::UNPLACED => {
                    taken.push((u64::from(*offset), room(site.pointee(*squashed), to).0));
                }
                Arg::Area(area) => taken.push((area.offset.into(), area.size.into())),
                _ => {}
            });
        }
        taken.sort_unstable();
        let mut taken = taken.into_iter().peekable();
        let mut next = 0;
        for call in &mut self.calls {
            call.walk_mut(target, |site, arg| {
                if let Arg::Pointer {
                    offset: offset @ Arg::UNPLACED,
                    to,
                    squashed,
                } = arg
                {
                    let (size, align) = room(site.pointee(*squashed), to);
                    while let Some((start, length)) = taken
                        .next_if(|&(start, _)| start < align_up(next, align).saturating_add(size))
                    {
                        next = next.max(start.saturating_add(length));
                    }
                    let start = align_up(next, align);
                    *offset = narrow(start);
                    next = start.saturating_add(size);
                }
            });
        }
    }
}
