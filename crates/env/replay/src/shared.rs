//! The host's end of the memory that it shares with runtimes.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use env_protocol::control_block::ControlBlock;
use env_protocol::probes::Board;
use env_protocol::{Channel, Hub, RING_BYTES, Ring};
use rustix::fs::{FallocateFlags, MemfdFlags};
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::mapped::{MappedFile, Segment};

pub struct Shared {
    memory: MappedFile,
    slots: usize,
}

/// The shared memory of a base replay: one channel, a control block and a board.
pub struct BaseMemory {
    pub shared: Shared,
    pub control_block: Segment<ControlBlock>,
    pub board: Segment<Board>,
}

impl BaseMemory {
    pub fn new() -> io::Result<Self> {
        let shared = Shared::new(1)?;
        // SAFETY: both hold only atomics and cells of plain data.
        let (control_block, board) = unsafe { (Segment::new()?, Segment::new()?) };
        Ok(Self {
            shared,
            control_block,
            board,
        })
    }
}

/// Each recorded process and each image of a script costs a descriptor, and there may be thousands.
pub fn raise_descriptor_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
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
        let memory = MappedFile::new(file, length, protection, MapFlags::SHARED)?;
        let shared = Self { memory, slots };
        for missing in &shared.hub().slots[slots..] {
            missing.store(u32::MAX, SeqCst);
        }
        Ok(shared)
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    pub fn descriptor(&self) -> RawFd {
        self.memory.file.as_raw_fd()
    }

    pub fn hub(&self) -> &Hub {
        // SAFETY: the mapping starts with a hub, whose atomics take any value, and lives as long as
        // `self`.
        unsafe { &*(self.memory.address as *const Hub) }
    }

    pub fn channel(&self, slot: usize) -> &Channel {
        assert!(slot < self.slots);
        let address = self.memory.address + Channel::offset(slot as u64) as usize;
        // SAFETY: as for the hub, and the slot lies within the mapping.
        unsafe { &*(address as *const Channel) }
    }

    /// Wipes a channel, and offers it to the next process.
    pub fn free(&self, slot: usize) -> io::Result<()> {
        let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        rustix::fs::fallocate(
            &self.memory.file,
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
        let (word, limit) = (self.hub().bell.as_ptr(), &raw const limit);
        // SAFETY: the kernel only reads the word and the time, which both outlive the call.
        unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, seen, limit) };
    }
}

pub fn wake(word: &AtomicU32) {
    // SAFETY: the kernel uses only the word's address.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// Lets a process go on that waits for its request.
pub fn answer(channel: &Channel, granted: bool) {
    channel.granted.store(granted.into(), SeqCst);
    channel.request.store(0, SeqCst);
    wake(&channel.request);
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
