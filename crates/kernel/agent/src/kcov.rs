//! KCOV's buffers. Traces lie in each one after another, until the host has read them all.

use kernel_protocol::mailbox::{self, header};
use kernel_protocol::refusal::{KCOV_DISABLE, KCOV_ENABLE, KCOV_REMOTE_ENABLE};
use kernel_protocol::step::PAGE_SIZE;
use kernel_protocol::trace;

use crate::shared::{self, BUFFERS, Word, notes, words};
use crate::stacks;
use crate::sys::{self, syscall};

/// The worker's buffer and the first page of each other one are mapped from here on, below the data area.
const COUNTERS: u64 = 0x1100_0000;
/// One call's trace is cut to this many words, so that the calls after it still have room.
const LONGEST_TRACE: u64 = 64 << 10;
/// A longer trace of the worker's loses its repeats first.
const LONGEST_RAW_TRACE: u64 = 8 << 10;
const MAPPED_SIZE: u64 = (mailbox::TRACE_PAGES + mailbox::SIDE_BUFFERS) as u64 * PAGE_SIZE;

const KCOV_INIT_TRACE: u32 = 0x8008_6301;
const COMMON_HANDLE: u64 = 1;

/// What is traced. The numbers are KCOV's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Edges = 0,
    Comparisons = 1,
}

impl Mode {
    /// The mode of the latest request, in which a new worker starts.
    pub fn current() -> Self {
        match notes().compares.get() {
            0 => Self::Edges,
            _ => Self::Comparisons,
        }
    }

    pub fn make_current(self) {
        notes().compares.set(self as u64);
    }

    /// KCOV counts entries: this shift turns them into words.
    fn shift(self) -> u32 {
        self as u32 * mailbox::COMPARISON_WORDS.ilog2()
    }
}

/// The worker's buffer, a thread's, or that of remote work.
#[derive(Clone, Copy)]
pub struct Buffer(pub usize);

impl Buffer {
    pub const WORKER: Self = Self(0);
    pub const REMOTE: Self = Self(BUFFERS - 1);

    pub fn of_thread(index: usize) -> Self {
        Self(1 + index)
    }

    /// That of the calling task.
    pub fn own() -> Self {
        stacks::own_thread().map_or(Self::WORKER, Self::of_thread)
    }

    pub fn sides() -> impl Iterator<Item = Self> {
        (1..BUFFERS).map(Self)
    }

    fn address(self) -> u64 {
        let side = self.0.checked_sub(1);
        COUNTERS + side.map_or(0, |side| mailbox::TRACE_PAGES + side) as u64 * PAGE_SIZE
    }

    /// Where it lies as the host sees it, and its size, in pages.
    fn pages(self) -> (usize, usize) {
        match self.0.checked_sub(1) {
            None => (0, mailbox::TRACE_PAGES),
            Some(side) => (
                mailbox::TRACE_PAGES + side * mailbox::SIDE_PAGES,
                mailbox::SIDE_PAGES,
            ),
        }
    }

    /// KCOV's first word: how many entries it has written.
    pub fn counter(self) -> &'static Word {
        // SAFETY: `create` maps this before any other use, for good. Any bits are a valid `Word`.
        unsafe { &*(self.address() as *const Word) }
    }

    /// The word after the last trace.
    pub fn position(self) -> &'static Word {
        &notes().positions[self.0]
    }

    /// Starts a trace after the last call's, dropping what was traced since. Returns its start.
    #[inline]
    pub fn begin(self, mode: Mode) -> u64 {
        let start = (self.position().get() + (1 << mode.shift()) - 1) >> mode.shift();
        self.counter().set(start);
        start
    }

    /// Keeps the trace between two entries. Returns its words as the host counts them.
    #[inline]
    pub fn keep(self, mode: Mode, start: u64, end: u64) -> (u64, u64) {
        let (start, mut end) = (start << mode.shift(), end << mode.shift());
        if end > start + LONGEST_RAW_TRACE && mode == Mode::Edges && self.0 == Self::WORKER.0 {
            end = condense(start, end);
        }
        let end = end.min(start + LONGEST_TRACE).max(start);
        self.position().set(end);
        (self.base() + start, self.base() + end)
    }

    /// The host's index of its first word.
    #[inline]
    pub fn base(self) -> u64 {
        (self.pages().0 * mailbox::PAGE_WORDS) as u64
    }
}

/// Condenses a trace in the worker's buffer, and returns its new end.
#[cold]
#[inline(never)]
fn condense(start: u64, end: u64) -> u64 {
    let length = end
        .min(mailbox::TRACE_WORDS as u64 - 1)
        .saturating_sub(start);
    let first = (COUNTERS + (1 + start) * 8) as *mut u64;
    // SAFETY: the words lie in the buffer, after its counter. KCOV writes only past them now, and
    // the host reads them only once the program has finished.
    let words = unsafe { std::slice::from_raw_parts_mut(first, length as usize) };
    start + trace::condense(words) as u64
}

/// The descriptors of the buffers, which a worker has until it runs its first program.
#[derive(Clone, Copy)]
pub struct Kcov {
    fds: [u64; BUFFERS],
    pub has_comparisons: bool,
}

impl Kcov {
    /// Maps the buffers, and writes their page frames where the host looks for them.
    pub fn create(blind: bool) -> Result<Option<Self>, String> {
        if blind {
            // SAFETY: nothing else lies there. No counter then moves, so every trace is empty.
            return unsafe { sys::map_at(COUNTERS, MAPPED_SIZE, libc::MAP_SHARED, None) }
                .map(|_| None)
                .map_err(|errno| format!("cannot map memory: errno {errno}"));
        }
        let mut fds = [0; BUFFERS];
        for (index, fd) in fds.iter_mut().enumerate() {
            *fd = open(Buffer(index))?;
        }
        let own = fds[Buffer::WORKER.0];
        let has_comparisons = enable(own, Buffer::WORKER, Mode::Comparisons)
            .and_then(|_| disable(own))
            .is_ok();
        words()[header::HAS_COMPARISONS].set(has_comparisons.into());
        words()[header::HAS_REMOTE].set(enable_remote(fds[Buffer::REMOTE.0]).is_ok().into());
        sys::close(fds[Buffer::REMOTE.0]);
        Ok(Some(Self {
            fds,
            has_comparisons,
        }))
    }

    pub fn lowest_descriptor(self) -> u64 {
        self.fds[0]
    }

    /// Traces the calling task in the current mode, until it exits.
    pub fn enable(self, buffer: Buffer) -> sys::SysResult {
        enable(self.fds[buffer.0], buffer, Mode::current())
    }

    /// Moves the worker to the current mode. It thereby loses the handle for remote coverage.
    pub fn switch(self, has_descriptors: bool) -> sys::SysResult {
        let mut fd = self.fds[Buffer::WORKER.0];
        if !has_descriptors {
            // A descriptor that the worker kept would be within the programs' reach.
            // SAFETY: none of these takes a pointer.
            fd = unsafe {
                let keeper = syscall!(SYS_pidfd_open, syscall!(SYS_getppid)?, 0)?;
                syscall!(SYS_pidfd_getfd, keeper, fd, 0)?
            };
        }
        disable(fd)?;
        enable(fd, Buffer::WORKER, Mode::current())
    }
}

/// A child that a call forks exits at once, so copying these mappings would only slow the call.
pub fn keep_from_children() {
    // SAFETY: the advice changes nothing in this address space.
    let _ = unsafe { syscall!(SYS_madvise, COUNTERS, MAPPED_SIZE, libc::MADV_DONTFORK) };
}

fn open(buffer: Buffer) -> Result<u64, String> {
    let (first_page, pages) = buffer.pages();
    let (address, size) = (buffer.address(), pages as u64 * PAGE_SIZE);
    let fd = sys::open(c"/sys/kernel/debug/kcov", libc::O_RDWR)
        .map_err(|_| kernel_protocol::boot::NO_KCOV)?;
    // SAFETY: the ioctl takes no pointer, and only the earlier buffers lie near, below `address`.
    unsafe {
        syscall!(SYS_ioctl, fd, KCOV_INIT_TRACE, size / 8)
            .and_then(|_| sys::map_at(address, size, libc::MAP_SHARED, Some(fd)))
    }
    .map_err(|errno| format!("cannot set up KCOV: errno {errno}"))?;
    shared::publish_frames(
        address,
        &words()[mailbox::RING_START + first_page..][..pages],
    )?;
    if buffer.0 != Buffer::WORKER.0 {
        // SAFETY: only the host reads past the first page. Unmapped, the rest costs a fork nothing.
        let _ = unsafe { syscall!(SYS_munmap, address + PAGE_SIZE, size - PAGE_SIZE) };
    }
    Ok(fd)
}

fn enable(fd: u64, buffer: Buffer, mode: Mode) -> sys::SysResult {
    // A count from the other mode could point into traces that the host has yet to read.
    buffer.begin(mode);
    // SAFETY: takes no pointer.
    unsafe { syscall!(SYS_ioctl, fd, KCOV_ENABLE, mode) }
}

fn disable(fd: u64) -> sys::SysResult {
    // SAFETY: takes no pointer.
    unsafe { syscall!(SYS_ioctl, fd, KCOV_DISABLE, 0) }
}

/// The caller collects from now on, and every task that descends from it inherits the handle that
/// its calls pass to their deferred work.
fn enable_remote(fd: u64) -> sys::SysResult {
    let mode_and_size = Mode::Edges as u64 | (mailbox::SIDE_WORDS as u64) << 32;
    let argument = [mode_and_size, 0, COMMON_HANDLE];
    // SAFETY: the array has the layout of a kcov_remote_arg with no further handles.
    unsafe { syscall!(SYS_ioctl, fd, KCOV_REMOTE_ENABLE, argument.as_ptr()) }
}
