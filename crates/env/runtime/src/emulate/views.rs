//! Mappings of files. They are plain memory, which is kept in step with the file's [`Content`].

use core::cell::Cell;
use core::ops::Range;

use env_protocol::Head;
use env_protocol::place::PAGE;
use linux_raw_sys::general::*;

use super::adapt;
use super::buffers::{self, Buffers};
use super::call::Halt;
use super::content::Content;
use super::descriptors::{self, Open};
use crate::context::Info;
use crate::space::{self, regions, span};
use crate::state::Global;
use crate::sys::{READ_WRITE, whole_pages};

/// Mappings past this many are filled once, and not followed.
const FOLLOWED: usize = 64;

#[derive(Clone, Copy)]
struct View {
    start: u64,
    end: u64,
    offset: u64,
    object: u32,
    key: u64,
    is_shared: bool,
    /// Whether the program's stores can reach the file.
    stores: bool,
}

#[unsafe(link_section = ".restored")]
static VIEWS: Global<[Cell<Option<View>>; FOLLOWED]> =
    Global([const { Cell::new(None) }; FOLLOWED]);

fn all() -> impl Iterator<Item = View> {
    VIEWS.iter().filter_map(Cell::get)
}

fn add(view: View) {
    if let Some(place) = VIEWS.iter().find(|place| place.get().is_none()) {
        place.set(Some(view));
    }
}

impl View {
    fn content(&self) -> Content {
        Content::of_object(self.object, self.key)
    }

    fn within(&self, range: Range<u64>) -> Option<Self> {
        let (start, end) = (self.start.max(range.start), self.end.min(range.end));
        (start < end).then(|| Self {
            start,
            end,
            offset: self.offset + (start - self.start),
            ..*self
        })
    }

    /// How many of its bytes the file has.
    fn filled(&self) -> u64 {
        (self.content().size().saturating_sub(self.offset)).min(self.end - self.start)
    }

    /// Gives it the file's bytes, whatever its protection.
    fn fill(&self) -> Result<(), Halt> {
        let mut next = self.start;
        while let Some(region) = regions::at(next).filter(|_| next < self.end) {
            let Some(part) = self.within(next..region.end) else {
                break;
            };
            let pages = part.start & !(PAGE - 1);
            space::protect(pages, part.end - pages, READ_WRITE);
            let mut put = |at: u64, bytes: &[u8]| buffers::put(part.start + at, bytes);
            part.content()
                .deliver(part.offset, part.filled(), &mut put)?;
            space::protect(pages, part.end - pages, region.protection);
            adapt::refilled(pages..part.end, region.protection);
            next = region.end;
        }
        Ok(())
    }

    fn store(&self) {
        let count = self.filled();
        let buffers = Buffers::one(self.start, count);
        self.content().write(Some(self.offset), buffers, count);
    }
}

fn remove(range: Range<u64>) {
    for place in VIEWS.iter() {
        if let Some(view) = place.get().filter(|it| it.within(range.clone()).is_some()) {
            place.set(view.within(0..range.start));
            view.within(range.end..u64::MAX).into_iter().for_each(add);
        }
    }
}

/// Takes a successful call's effect.
pub fn follow(head: &Head) {
    let [address, length, third, flags, descriptor, offset] = head.args;
    let (result, flags) = (head.result as u64, flags as u32);
    match head.number {
        __NR_munmap => remove(span(address, length)),
        __NR_mremap => {
            let moved = all().find_map(|view| view.within(span(address, length)));
            remove(span(address, length));
            let Range { start, end } = span(result, third);
            if let Some(view) = moved {
                add(View { start, end, ..view });
            }
        }
        __NR_mmap => {
            let Range { start, end } = span(result, length);
            remove(start..end);
            let is_code = flags & MAP_DENYWRITE != 0 || third as u32 & PROT_EXEC != 0;
            let is_data = flags & MAP_ANONYMOUS == 0 && !is_code;
            if let Some(open) = descriptors::get(descriptor).ok().filter(|_| is_data) {
                let is_shared = flags & MAP_SHARED != 0;
                add(View {
                    start,
                    end,
                    offset,
                    object: open.object.get(),
                    key: open.file.get(),
                    is_shared,
                    stores: is_shared && open.flags.get() & O_ACCMODE == O_RDWR,
                });
            }
        }
        _ => {}
    }
}

/// Comes before a file is read, which must show what was stored through its mappings.
pub fn collect_stores(open: &Open) {
    let storing = all().filter(|view| view.stores && view.key == open.file.get());
    storing.for_each(|view| view.store());
}

/// Comes before a range is unmapped. Its stores are kept if the recorded program read such back.
pub fn keep_stores(range: Range<u64>) {
    let storing = all().filter_map(|view| view.within(range.clone()).filter(|it| it.stores));
    (storing.filter(|view| !view.content().is_steady())).for_each(|view| view.store());
}

/// Shows a write to a file in its shared mappings.
pub fn show_write(open: &Open, offsets: Range<u64>) -> Result<(), Halt> {
    let shared = all().filter(|view| view.is_shared && view.key == open.file.get());
    let mut parts = shared.filter_map(|view| {
        let address = |offset: u64| {
            view.start
                .saturating_add(offset.saturating_sub(view.offset))
        };
        view.within(address(offsets.start)..address(offsets.end))
    });
    parts.try_for_each(|part| part.fill())
}

/// Gives fresh pages in a range their files' bytes. `is_repeated` if they have the recorded ones.
pub fn refill(range: Range<u64>, is_repeated: bool) -> Result<(), Halt> {
    let parts = all().filter_map(|view| view.within(range.clone()));
    let mut stale = parts.filter(|part| !is_repeated || part.content().is_spliced());
    stale.try_for_each(|part| part.fill())
}

/// Likewise for what a mapping at `old` has gained, now that it lies at `new`.
pub fn extend(old: u64, new: u64, lengths: Range<u64>, is_repeated: bool) -> Result<(), Halt> {
    let view = all().find_map(|view| view.within(old..old + 1));
    let stale = view.filter(|view| !is_repeated || view.content().is_spliced());
    let (start, end) = (new, new + lengths.end);
    let gained =
        stale.and_then(|view| View { start, end, ..view }.within(new + lengths.start..end));
    gained.map_or(Ok(()), |part| part.fill())
}

/// Makes the pages of a new mapping fault that lie past the `filled` bytes of its file. A file that
/// the program may yet extend keeps its zeros.
pub fn guard_tail(open: &Open, range: Range<u64>, filled: u64) {
    let tail = range.start + whole_pages(filled);
    if tail < range.end && open.flags.get() & O_ACCMODE == O_RDONLY && Content::of(open).is_fixed()
    {
        space::protect(tail, range.end - tail, PROT_NONE);
    }
}

/// The signal that Linux gives for a fault past the end of a mapped file, if this is one.
pub fn bus_error(fault: &Info) -> Option<Info> {
    let is_past_end =
        |view: View| (view.start + whole_pages(view.filled())..view.end).contains(&fault.address);
    (fault.signal == SIGSEGV && all().any(is_past_end)).then_some(Info {
        signal: SIGBUS,
        code: BUS_ADRERR as i32,
        ..*fault
    })
}
