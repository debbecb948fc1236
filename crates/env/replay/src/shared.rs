//! The host's end of the memory that it shares with runtimes.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use env_protocol::control_block::ControlBlock;
use env_protocol::probes::Board;
use env_protocol::{Channel, Hub, RING_BYTES, Ring};
use rustix::fs::{FallocateFlags, MemfdFlags};
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

pub struct Shared {
    file: File,
    address: *mut u8,
    slots: usize,
    length: u64,
}

/// The shared memory of a base replay: one channel, a control block and a board.
pub struct Workplace {
    pub shared: Shared,
    control_block: Segment,
    board: Segment,
}

impl Workplace {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            shared: Shared::new(1)?,
            control_block: Segment::new(size_of::<ControlBlock>())?,
            board: Segment::new(size_of::<Board>())?,
        })
    }

    pub fn segments(&self) -> [u64; 2] {
        [self.control_block.id as u64, self.board.id as u64]
    }

    pub fn control_block(&self) -> &ControlBlock {
        // SAFETY: the segment has its size, starts on a page, and it holds only atomics and cells.
        unsafe { &*self.control_block.address.cast() }
    }

    pub fn board(&self) -> &Board {
        // SAFETY: as for the control block.
        unsafe { &*self.board.address.cast() }
    }
}

/// System V shared memory. The limit on file size would count all of a memory file as large as a
/// control block, though little of it is ever touched.
struct Segment {
    id: i32,
    address: *mut libc::c_void,
}

impl Segment {
    fn new(length: usize) -> io::Result<Self> {
        // SAFETY: it takes no pointer.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, length, libc::SHM_NORESERVE | 0o600) };
        if id < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let address = unsafe { libc::shmat(id, null_mut(), 0) };
        let segment = match address as isize {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(Self { id, address }),
        };
        // It now goes with its last user, however that ends. Until then Linux lets a base replay
        // attach it. SAFETY: this command uses no buffer.
        unsafe { libc::shmctl(id, libc::IPC_RMID, null_mut()) };
        segment
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: `new` attached it here, and all references to it borrow its workplace.
        unsafe { libc::shmdt(self.address) };
    }
}

/// How many channels fit in the limit on file size, and in a quarter of that on address space.
fn room_for_channels() -> usize {
    let limit = |resource| getrlimit(resource).current.unwrap_or(u64::MAX);
    let room = limit(Resource::Fsize).min(limit(Resource::As) / 4);
    room.saturating_sub(Channel::offset(0)) as usize / size_of::<Channel>()
}

impl Shared {
    /// It has fewer slots than `wanted` if the user's limits leave no room for so many.
    pub fn new(wanted: usize) -> io::Result<Self> {
        let slots = wanted.min(room_for_channels()).max(1);
        let length = Channel::offset(slots as u64);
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
        let shared = Self {
            file,
            address: address.cast(),
            slots,
            length,
        };
        for missing in &shared.hub().slots[slots..] {
            missing.store(u32::MAX, SeqCst);
        }
        Ok(shared)
    }

    pub fn slots(&self) -> usize {
        self.slots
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
