//! The host's end of the memory that it shares with runtimes.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rustix::fs::{FallocateFlags, MemfdFlags};
use rustix::mm::{MapFlags, ProtFlags};
use tape::desk::{BOARD_OFFSET, DESK_OFFSET, Desk};
use tape::probes::Board;
use tape::{Channel, Hub, RING_BYTES, Ring};

pub struct Shared {
    file: File,
    address: *mut u8,
    slots: usize,
    length: u64,
}

/// The shared memory of a spine: one channel, a desk and a board.
pub struct Workplace(pub Shared);

impl Workplace {
    pub fn new() -> io::Result<Self> {
        Shared::of_length(1, BOARD_OFFSET + size_of::<Board>() as u64).map(Self)
    }

    pub fn desk(&self) -> &Desk {
        // SAFETY: it lies within the mapping, on a page boundary, and holds only atomics and cells.
        unsafe { &*self.0.address.add(DESK_OFFSET as usize).cast() }
    }

    pub fn board(&self) -> &Board {
        // SAFETY: as for the desk.
        unsafe { &*self.0.address.add(BOARD_OFFSET as usize).cast() }
    }
}

impl Shared {
    pub fn new(slots: usize) -> io::Result<Self> {
        Self::of_length(slots, Channel::offset(slots as u64))
    }

    fn of_length(slots: usize, length: u64) -> io::Result<Self> {
        let file = File::from(rustix::fs::memfd_create("trapline", MemfdFlags::CLOEXEC)?);
        file.set_len(length)?;
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let address = unsafe {
            rustix::mm::mmap(
                null_mut(),
                length as usize,
                protection,
                MapFlags::SHARED,
                &file,
                0,
            )
        }?;
        Ok(Self {
            file,
            address: address.cast(),
            slots,
            length,
        })
    }

    pub fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    pub fn hub(&self) -> &Hub {
        // SAFETY: the mapping starts with a hub, whose atomics take any value, and lives as long as `self`.
        unsafe { &*self.address.cast() }
    }

    pub fn channel(&self, slot: usize) -> &Channel {
        assert!(slot < self.slots);
        // SAFETY: as for the hub, and the slot lies within the mapping.
        unsafe {
            &*self
                .address
                .add(Channel::offset(slot as u64) as usize)
                .cast()
        }
    }

    /// Wipes a channel, and offers it to the next process.
    pub fn free(&self, slot: usize) -> io::Result<()> {
        let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        rustix::fs::fallocate(
            &self.file,
            mode,
            Channel::offset(slot as u64),
            size_of::<Channel>() as u64,
        )?;
        self.hub().slots[slot].store(0, SeqCst);
        Ok(())
    }

    pub fn bell(&self) -> u32 {
        self.hub().bell.load(SeqCst)
    }

    /// Sleeps unless the bell has rung since it showed `seen`.
    pub fn wait(&self, seen: u32, limit: Duration) {
        let limit = libc::timespec {
            tv_sec: limit.as_secs() as i64,
            tv_nsec: limit.subsec_nanos().into(),
        };
        // SAFETY: the kernel only reads the word and the time, which both outlive the call.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                self.hub().bell.as_ptr(),
                libc::FUTEX_WAIT,
                seen,
                &raw const limit,
            )
        };
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and all references to it borrow `self`.
        let _ = unsafe { rustix::mm::munmap(self.address.cast(), self.length as usize) };
    }
}

pub fn wake(word: &AtomicU32) {
    // SAFETY: the kernel uses only the word's address.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

fn advance(ring: &Ring, counter: &AtomicU32, count: usize) {
    counter.fetch_add(count as u32, SeqCst);
    if count > 0 && ring.asleep.swap(0, SeqCst) != 0 {
        wake(counter);
    }
}

/// Moves bytes out of a ring, and returns how many.
pub fn take(ring: &Ring, out: &mut [u8]) -> usize {
    let (from, count) = ring.span(ring.taken.load(SeqCst), ring.len().min(out.len()));
    // SAFETY: the span lies within the ring whatever the counters hold, and `out` is long enough.
    unsafe { from.copy_to_nonoverlapping(out.as_mut_ptr(), count) };
    advance(ring, &ring.taken, count);
    count
}

/// Moves bytes into a ring, and returns how many.
pub fn put(ring: &Ring, bytes: &[u8]) -> usize {
    let (to, count) = ring.span(
        ring.written.load(SeqCst),
        (RING_BYTES - ring.len()).min(bytes.len()),
    );
    // SAFETY: as in `take`.
    unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), count) };
    advance(ring, &ring.written, count);
    count
}
