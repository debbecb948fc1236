//! The pages that mutants write to, and what they held at the snapshot.
//!
//! All writable memory starts out write-protected. The first write to a page saves it and leaves it
//! writable, and from then on each restore copies it back unasked. So mutants that write where
//! earlier ones did take no fault, and a restore makes no call.

use core::cell::Cell;
use core::ops::Range;

use env_protocol::place::{MAX_THREADS, PAGE, RESTORED, SAVED, THREAD_BYTES, THREADS};
use env_protocol::probes::fault::WRITING;
use linux_raw_sys::general::*;
use zerocopy_derive::FromZeros;

use super::regions::{self, Region};
use crate::context::{Context, Fault};
use crate::state::{Global, Thread, launch};
use crate::sys::{READ_WRITE, must, sys, whole_pages};
use crate::table::table;

/// One restore in so many looks at which pages have changed.
const LOOK_EVERY: u32 = 8;
/// Learning a page costs about as much as copying it 50 times. One that this many looks in a row
/// find unchanged is protected again.
const IDLE_LOOKS: u32 = 12;
/// One mutant adds this many pages for good, or as many as there are already. So a runaway does not
/// slow its successors much.
const ADMITTED: usize = 512;
/// A sweep over memory learns up to this many pages at each fault.
const LONGEST_STRIDE: u64 = 32;
/// Copies beyond this many go back to the system when the snapshot does.
const RESIDENT_COPIES: usize = 4096;
const BUCKETS: u64 = 1 << 14;

#[derive(Clone, Copy, FromZeros)]
struct Page {
    address: u64,
    /// Where its copy lies. An entry keeps this when it is no longer used.
    copy: u64,
    /// One more than the index of the next page in its bucket.
    next: u32,
    idle: u32,
}

table!(PAGES: Cell<Page> = KEPT[1]);
table!(HEADS: Cell<u32> = KEPT[2]);

#[derive(FromZeros)]
struct Learning {
    count: Cell<usize>,
    /// How many there were when the mutant began, and the most that there have been.
    settled: Cell<usize>,
    most: Cell<usize>,
    restores: Cell<u32>,
    faults: Cell<u64>,
    /// What the last fault learned.
    last: Cell<[u64; 2]>,
}

static LEARNING: Global<Learning> = Global::zeroed();

/// What a fault turned out to be.
#[derive(PartialEq, Eq)]
pub enum Write {
    /// The first to its page. It will now succeed.
    Learned,
    /// One too many for the memory that a mutant may use.
    Excessive,
    Forbidden,
}

/// The protection that memory has until it is written to.
pub fn guarded(protection: u32) -> u32 {
    match protection & PROT_WRITE {
        0 => protection,
        _ => protection & !PROT_WRITE | PROT_READ,
    }
}

/// The runtime's own memory that goes back with the program's: all but the stack that it runs on.
fn own() -> impl Iterator<Item = Region> {
    let first_thread = THREADS..THREADS + whole_pages(size_of::<Thread>() as u64);
    let others = THREADS + THREAD_BYTES..THREADS + u64::from(MAX_THREADS) * THREAD_BYTES;
    [first_thread, others, RESTORED]
        .into_iter()
        .map(|range| Region {
            start: range.start,
            end: range.end,
            protection: READ_WRITE,
            fresh: false,
        })
}

fn is_watched(region: &Region) -> bool {
    region.protection & PROT_WRITE != 0 && !region.fresh
}

/// The table of regions is among the runtime's own, and may be half written when those fault.
fn region_at(address: u64) -> Option<Region> {
    own()
        .find(|region| (region.start..region.end).contains(&address))
        .or_else(|| regions::at(address).filter(is_watched))
}

fn protect_all(protection: impl Fn(u32) -> u32) {
    for region in own().chain(regions::within(0..u64::MAX).filter(is_watched)) {
        let protection = protection(region.protection);
        must!(__NR_mprotect, region.start, region.length(), protection);
    }
}

fn learned() -> &'static [Cell<Page>] {
    &PAGES.items()[..LEARNING.count.get()]
}

/// How many pages there may be once the running mutant has ended.
fn admitted() -> usize {
    LEARNING.settled.get() + LEARNING.settled.get().max(ADMITTED)
}

/// How many faults there have been since the last time that this was asked.
pub fn take_faults() -> u64 {
    LEARNING.faults.take()
}

fn bucket(address: u64) -> &'static Cell<u32> {
    &HEADS.items()[(address / PAGE % BUCKETS) as usize]
}

fn is_learned(address: u64) -> bool {
    let page = |link: u32| {
        learned()
            .get((link as usize).wrapping_sub(1))
            .map(Cell::get)
    };
    core::iter::successors(page(bucket(address).get()), |before| page(before.next))
        .any(|page| page.address == address)
}

fn copy(to: u64, from: u64) {
    // SAFETY: one is a learned page, which is writable, and the other its copy. The runtime holds
    // only cells in the pages of its own.
    unsafe { (to as *mut u8).copy_from_nonoverlapping(from as *const u8, PAGE as usize) };
}

fn has_changed(page: &Page) -> bool {
    // SAFETY: as in `copy`, and nothing writes to either while they are compared.
    let [now, then] =
        [page.address, page.copy].map(|at| unsafe { &*(at as *const [[u64; 32]; 16]) });
    (now.iter().zip(then))
        .any(|(now, then)| now.iter().zip(then).fold(0, |bits, (a, b)| bits | (a ^ b)) != 0)
}

pub fn watch() {
    protect_all(guarded);
}

pub fn forget() {
    protect_all(|protection| protection);
    retain(|_, _| false);
    if LEARNING.most.get() > RESIDENT_COPIES {
        let length = LEARNING.most.get() as u64 * PAGE;
        sys!(__NR_madvise, SAVED, length, MADV_DONTNEED);
    }
    LEARNING.settled.set(0);
}

/// Looks into a `SIGSEGV`, of the program's or of the runtime's.
pub fn learn(context: &Context) -> Write {
    let Fault { error, address, .. } = context.fault;
    let is_watched_write = super::HELD.get() && error & WRITING != 0;
    let Some(region) = is_watched_write.then(|| region_at(address)).flatten() else {
        return Write::Forbidden;
    };
    let (page, [low, high]) = (address & !(PAGE - 1), LEARNING.last.get());
    let stride = (2 * (high - low)).min(LONGEST_STRIDE * PAGE);
    let range = match page {
        // What is admitted for good must really have been written.
        _ if LEARNING.count.get() < admitted() => page..page + PAGE,
        _ if page == high => page..region.end.min(page + stride.max(PAGE)),
        _ if page + PAGE == low => region.start.max(low.saturating_sub(stride))..low,
        _ => page..page + PAGE,
    };
    LEARNING.last.set([range.start, range.end]);
    LEARNING.faults.update(|faults| faults + 1);
    let allowed = launch().base_replay.memory / PAGE;
    let room = PAGES.items().len().min(allowed as usize);
    let length = range.end - range.start;
    if LEARNING.count.get() + (length / PAGE) as usize > room
        || sys!(__NR_mprotect, range.start, length, region.protection) != 0
    {
        return Write::Excessive;
    }
    for address in range.step_by(PAGE as usize) {
        if !is_learned(address) {
            add(address);
        }
    }
    Write::Learned
}

fn add(address: u64) {
    let index = LEARNING.count.get();
    let entry = &PAGES.items()[index];
    let page = Page {
        address,
        copy: match entry.get().copy {
            0 => SAVED + index as u64 * PAGE,
            copy => copy,
        },
        next: bucket(address).replace(index as u32 + 1),
        idle: 0,
    };
    copy(page.copy, address);
    entry.set(page);
    LEARNING.count.set(index + 1);
    LEARNING.most.update(|most| most.max(index + 1));
}

/// `keep` gets each page with its index.
fn retain(mut keep: impl FnMut(usize, Page) -> bool) {
    let (pages, mut kept) = (learned(), 0);
    pages
        .iter()
        .for_each(|page| bucket(page.get().address).set(0));
    for (index, entry) in pages.iter().enumerate() {
        let page = entry.get();
        if keep(index, page) {
            entry.set(pages[kept].get());
            let next = bucket(page.address).replace(kept as u32 + 1);
            pages[kept].set(Page { next, ..page });
            kept += 1;
        }
    }
    LEARNING.count.set(kept);
}

/// Puts back the pages of a range whose protection a mutant has changed, and forgets them. The
/// caller protects the range again.
pub fn give_up(range: Range<u64>) {
    if (learned().iter()).any(|page| range.contains(&page.get().address)) {
        let length = range.end - range.start;
        must!(__NR_mprotect, range.start, length, READ_WRITE);
        retain(|_, page| {
            let inside = range.contains(&page.address);
            if inside {
                copy(page.address, page.copy);
            }
            !inside
        });
    }
}

pub fn restore() {
    let restores = LEARNING.restores.get().wrapping_add(1);
    LEARNING.restores.set(restores);
    let mut prunes = LEARNING.count.get() > admitted();
    for entry in learned() {
        let mut page = entry.get();
        if restores.is_multiple_of(LOOK_EVERY) {
            page.idle = if has_changed(&page) { 0 } else { page.idle + 1 };
            prunes |= page.idle >= IDLE_LOOKS;
            entry.set(page);
            if page.idle > 0 {
                continue;
            }
        }
        copy(page.address, page.copy);
    }
    if prunes {
        prune(admitted());
    }
    LEARNING.settled.set(LEARNING.count.get());
    LEARNING.last.set([0; 2]);
}

/// Protects the idle pages again, and those from index `admitted` on. Neighbours share a call.
fn prune(admitted: usize) {
    let guard = |run: Region| {
        let protection = guarded(run.protection);
        must!(__NR_mprotect, run.start, run.length(), protection);
    };
    let mut run: Option<Region> = None;
    retain(|index, page| {
        let unwanted = index >= admitted || page.idle >= IDLE_LOOKS;
        let Some(region) = unwanted.then(|| region_at(page.address)).flatten() else {
            return true;
        };
        let (start, end) = (page.address, page.address + PAGE);
        match &mut run {
            Some(run) if run.end == start && run.protection == region.protection => run.end = end,
            _ => {
                let ended = run.replace(Region {
                    start,
                    end,
                    ..region
                });
                ended.into_iter().for_each(guard);
            }
        }
        false
    });
    run.into_iter().for_each(guard);
}
