//! Which descriptors lead to the standard output and error that trapline was given.
//!
//! A stream is named by its flag, [`flag::STDOUT`] or [`flag::STDERR`]. Zero names neither.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::flag;

const BOTH: u32 = flag::STDOUT | flag::STDERR;
/// A descriptor is below 2^30, which leaves room for the two flags.
const FLAG_BITS: u32 = 2;
const IN_FLIGHT: usize = 256;

/// A file's device and inode.
pub type FileId = [u64; 2];

/// Whether a file is `/dev/null` or one of its kin, which programs open for their own ends.
pub fn discards(mode: u32, device_number: u64) -> bool {
    const CHARACTER_DEVICE: u32 = 2;
    const MEMORY_DEVICES: u64 = 1;
    mode >> 12 == CHARACTER_DEVICE && device_number >> 8 == MEMORY_DEVICES
}

/// What all processes share.
#[repr(C)]
pub struct Streams {
    files: [[AtomicU64; 2]; 2],
    /// The stream of each descriptor of those files that is on its way through a socket.
    in_flight: [AtomicU32; IN_FLIGHT],
    sent: AtomicU32,
    received: AtomicU32,
}

impl Streams {
    pub fn set_files(&self, stdout: FileId, stderr: FileId) {
        let places = self.files.iter().flatten();
        for (place, word) in places.zip(stdout.into_iter().chain(stderr)) {
            place.store(word, Relaxed);
        }
    }

    /// The flags of the streams that go to a file. A terminal usually has both.
    pub fn going_to(&self, file: FileId) -> u32 {
        let is_same = |known: &[AtomicU64; 2]| known.each_ref().map(|it| it.load(Relaxed)) == file;
        let streams = self.files.iter().zip([flag::STDOUT, flag::STDERR]);
        streams
            .filter(|(known, _)| is_same(known))
            .map(|(_, stream)| stream)
            .sum()
    }

    /// The stream of a descriptor whose origin is unknown.
    pub fn guess(&self, file: FileId, discards: bool) -> u32 {
        match self.going_to(file) {
            _ if discards => 0,
            BOTH => flag::STDOUT,
            stream => stream,
        }
    }

    pub fn send(&self, stream: u32) {
        let place = self.sent.fetch_add(1, SeqCst) as usize % IN_FLIGHT;
        self.in_flight[place].store(stream, SeqCst);
    }

    /// Takes back the latest that were sent, since their message never left.
    pub fn unsend(&self, count: u32) {
        self.sent.fetch_sub(count, SeqCst);
    }

    pub fn receive(&self) -> Option<u32> {
        let sent = self.sent.load(SeqCst);
        let take = |next: u32| (sent.wrapping_sub(next) as i32 > 0).then(|| next.wrapping_add(1));
        let place = self.received.fetch_update(SeqCst, SeqCst, take).ok()?;
        Some(self.in_flight[place as usize % IN_FLIGHT].load(SeqCst) & BOTH)
    }
}

/// One process's copies of the streams: each a descriptor and a flag, up to the first zero.
#[repr(C)]
pub struct Consoles([AtomicU32; 1024]);

impl Consoles {
    fn entries(&self) -> impl Iterator<Item = u32> {
        let entries = self.0.iter().map(|entry| entry.load(Relaxed));
        entries.take_while(|entry| *entry != 0)
    }

    pub fn stream_of(&self, descriptor: u32) -> u32 {
        let found = self.entries().find(|it| it >> FLAG_BITS == descriptor);
        found.unwrap_or(0) & BOTH
    }

    pub fn set(&self, descriptor: u32, stream: u32) {
        self.retain(|other| other != descriptor);
        if let Some(free) = self.0.get(self.entries().count()).filter(|_| stream != 0) {
            free.store(descriptor << FLAG_BITS | stream, Relaxed);
        }
    }

    pub fn retain(&self, keep: impl Fn(u32) -> bool) {
        let mut kept = 0;
        for (at, entry) in self.entries().enumerate() {
            self.0[at].store(0, Relaxed);
            if keep(entry >> FLAG_BITS) {
                self.0[kept].store(entry, Relaxed);
                kept += 1;
            }
        }
    }

    /// Fills an empty list.
    pub fn copy_from(&self, other: &Self) {
        for (place, entry) in self.0.iter().zip(other.entries()) {
            place.store(entry, Relaxed);
        }
    }
}
