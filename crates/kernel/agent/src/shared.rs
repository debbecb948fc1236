//! Memory that outlives a worker: the mailbox and the agent's own notes.
//!
//! All of it lies below the data area. Calls name ranges that run upwards from there, so a wrong
//! length cannot reach it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use kernel_protocol::Effects;
use kernel_protocol::mailbox::{self, header};
use kernel_protocol::step::PAGE_SIZE;

use crate::sys::{self, syscall};

/// How many buffers KCOV traces into.
pub const BUFFERS: usize = 1 + mailbox::SIDE_BUFFERS;
const MAILBOX: u64 = 0x1000_0000;
const MAILBOX_SIZE: u64 = mailbox::PAGES as u64 * PAGE_SIZE;
const NOTES: u64 = MAILBOX + MAILBOX_SIZE;

#[repr(transparent)]
pub struct Word(AtomicU64);

impl Word {
    pub fn new(value: u64) -> Self {
        Self(AtomicU64::new(value))
    }

    pub fn get(&self) -> u64 {
        self.0.load(Acquire)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Release);
    }

    /// Not atomic, which is cheaper. Where several tasks write a word, only its changing matters.
    pub fn increment(&self) {
        self.set(self.get().wrapping_add(1));
    }

    /// Sleeps until another thread calls `wake`, unless the word has changed. It may end early.
    pub fn wait_while(&self, value: u32, limit: Option<Duration>) {
        let limit = limit.map(|time| [time.as_secs(), time.subsec_nanos().into()]);
        let limit = limit
            .as_ref()
            .map_or(std::ptr::null(), |time| time.as_ptr());
        let wait = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word's low half and the timespec, if any, are only read.
        let _ = unsafe { syscall!(SYS_futex, self.0.as_ptr(), wait, value, limit) };
    }

    pub fn wake(&self) {
        let wake = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the address only names the futex.
        let _ = unsafe { syscall!(SYS_futex, self.0.as_ptr(), wake, i32::MAX) };
    }
}

/// What signal handlers have seen of one thread's current call.
#[repr(C)]
pub struct Signals {
    /// Non-zero once it has been interrupted.
    pub interrupted: Word,
    /// Where its trace stood when a handler was first entered.
    pub trace_at_first: Word,
}

impl Signals {
    pub fn clear(&self) {
        self.interrupted.set(0);
        self.trace_at_first.set(0);
    }
}

/// What one worker must tell the next, the keeper and the supervisor.
#[repr(C)]
pub struct Notes {
    /// Changes whenever the worker makes progress.
    pub progress: Word,
    /// Non-zero while the worker waits for the host.
    pub idle: Word,
    /// How many more milliseconds the worker's current call may take before it is interrupted.
    pub patience: Word,
    /// One for each thread, by the index of its buffer.
    pub signals: [Signals; BUFFERS],
    /// When work on the current request began, or zero between requests.
    pub began: Word,
    /// Where the next trace goes, in each buffer.
    pub positions: [Word; BUFFERS],
    /// Non-zero while comparisons are traced.
    pub compares: Word,
    /// The worker's id, in the keeper's namespace.
    pub worker: Word,
    /// Programs that have run since the keeper was due for replacement.
    pub keeper_overdue: Word,
    /// The number of the working folder.
    pub folder: Word,
    /// Programs that have run in the spare network namespace.
    pub network_uses: Word,
    /// The effects that are yet to be undone.
    to_undo: Word,
}

impl Notes {
    pub fn to_undo(&self) -> Effects {
        Effects(self.to_undo.get())
    }

    pub fn mark_to_undo(&self, effects: Effects) {
        self.to_undo.set((self.to_undo() | effects).0);
    }

    pub fn mark_undone(&self, effects: Effects) {
        self.to_undo.set(self.to_undo().without(effects).0);
    }
}

pub fn words() -> &'static [Word] {
    // SAFETY: `create` maps this before any other use, for good. Any bits are a valid `Word`.
    unsafe { std::slice::from_raw_parts(MAILBOX as *const Word, mailbox::WORDS) }
}

pub fn notes() -> &'static Notes {
    // SAFETY: as for `words`. `Notes` is all words, and smaller than its page.
    unsafe { &*(NOTES as *const Notes) }
}

/// Maps the shared memory, and writes its page frames where the host looks for them.
pub fn create() -> Result<(), String> {
    let flags = libc::MAP_SHARED | libc::MAP_POPULATE | libc::MAP_LOCKED;
    // SAFETY: the agent is linked far below this address, and its heap stays small.
    unsafe { sys::map_at(MAILBOX, MAILBOX_SIZE + PAGE_SIZE, flags, None) }
        .map_err(|errno| format!("cannot map the mailbox: errno {errno}"))?;
    pin(MAILBOX, MAILBOX_SIZE).map_err(|errno| format!("cannot pin the mailbox: errno {errno}"))?;
    publish_frames(MAILBOX, &words()[header::FRAMES..][..mailbox::FIRST_PAGES])?;
    publish_frames(
        MAILBOX + mailbox::FIRST_PAGES as u64 * PAGE_SIZE,
        &words()[mailbox::LATER_FRAMES..][..mailbox::PAGES - mailbox::FIRST_PAGES],
    )?;
    words()[header::MAGIC].set(header::MAGIC_VALUE);
    Ok(())
}

/// Compaction moves even locked pages, but not those that a pipe refers to. The pipe stays open.
fn pin(address: u64, size: u64) -> sys::SysResult {
    let mut pipe = [0i32; 2];
    let range = [address, size];
    // SAFETY: `pipe` has room for two descriptors, and `range` has the layout of an iovec.
    unsafe {
        syscall!(SYS_pipe, pipe.as_mut_ptr())?;
        syscall!(SYS_fcntl, pipe[1], libc::F_SETPIPE_SZ, size)?;
        syscall!(SYS_vmsplice, pipe[1], range.as_ptr(), 1, 0)
    }
}

pub fn publish_frames(address: u64, out: &[Word]) -> Result<(), String> {
    const FRAME_MASK: u64 = (1 << 55) - 1;
    let mut entries = vec![0; out.len() * 8];
    File::open("/proc/self/pagemap")
        .and_then(|map| map.read_exact_at(&mut entries, address / PAGE_SIZE * 8))
        .map_err(|error| format!("cannot read the page map (CONFIG_PROC_PAGE_MONITOR): {error}"))?;
    for (word, entry) in out.iter().zip(entries.as_chunks().0) {
        match u64::from_le_bytes(*entry) & FRAME_MASK {
            0 => return Err("the page map hides a shared page's frame".into()),
            frame => word.set(frame),
        }
    }
    Ok(())
}
