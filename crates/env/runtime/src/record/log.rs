//! Writing events into the ring. Only the thread that holds the run lock may.

use core::sync::atomic::Ordering::SeqCst;

use calltable::Region;
use env_protocol::place::PAGE;
use env_protocol::{BELL_BYTES, Head, MAX_PIECE, PieceHead, RING_BYTES, Role};
use linux_raw_sys::general::{__NR_pread64, CLOCK_REALTIME};
use zerocopy::IntoBytes;

use crate::memory;
use crate::port::{self, channel};
use crate::state::Thread;
use crate::sys::{self, sys};

/// An event that is being written.
#[must_use]
pub struct Entry {
    written: u32,
}

impl Entry {
    pub fn begin(thread: &Thread, mut head: Head) -> Self {
        (head.thread, head.time) = (thread.number(), sys::now(CLOCK_REALTIME));
        Self::stamped(head)
    }

    /// For a head that has its thread and its time.
    pub fn stamped(head: Head) -> Self {
        let mut entry = Self {
            written: channel().ring.written.load(SeqCst),
        };
        entry.put(head.as_bytes());
        entry
    }

    pub fn end(mut self) {
        self.put(PieceHead::default().as_bytes());
        let before = channel().ring.written.swap(self.written, SeqCst);
        if before / BELL_BYTES != self.written / BELL_BYTES {
            port::ring_bell();
        }
    }

    pub fn bytes(&mut self, role: Role, address: u64, bytes: &[u8]) {
        self.put(PieceHead::new(role, address, bytes.len() as u64).as_bytes());
        self.put(bytes);
    }

    /// A range of the program's memory. Pages that cannot be read are logged as zeros.
    pub fn memory(&mut self, role: Role, address: u64, length: u64) {
        self.pieces(role, address, length, |to, done, room| {
            let from = address + done;
            match room - memory::copy(to, from, room) {
                0 => zeros(to, room.min(PAGE - from % PAGE)),
                copied => copied,
            }
        });
    }

    /// A range of a file. What cannot be read is logged as zeros.
    pub fn file(&mut self, role: Role, address: u64, descriptor: u64, offset: u64, length: u64) {
        self.pieces(role, address, length, |to, done, room| {
            match sys!(__NR_pread64, descriptor, to, room, offset + done) {
                ..=0 => zeros(to, room),
                read => read as u64,
            }
        });
    }

    pub fn output(&mut self, region: Region) {
        let role = match region.role {
            calltable::Role::Payload => Role::Received,
            calltable::Role::Address => Role::ReceivedAddress,
            calltable::Role::Control => Role::ReceivedControl,
            calltable::Role::Boundary => Role::ReceivedBoundary,
            calltable::Role::Path | calltable::Role::Other => Role::Written,
        };
        self.memory(role, region.address, region.length);
    }

    pub fn input(&mut self, region: Region) {
        let role = match region.role {
            calltable::Role::Payload => Role::Sent,
            calltable::Role::Address => Role::SentAddress,
            calltable::Role::Control => Role::SentControl,
            calltable::Role::Boundary => Role::SentBoundary,
            calltable::Role::Path => Role::Path,
            calltable::Role::Other => Role::Read,
        };
        self.memory(role, region.address, region.length);
    }

    pub fn given(&mut self, region: Region) {
        self.memory(Role::State, region.address, region.length);
    }

    fn pieces(
        &mut self,
        role: Role,
        address: u64,
        length: u64,
        fill: impl Fn(u64, u64, u64) -> u64,
    ) {
        for start in (0..length).step_by(MAX_PIECE as usize) {
            let part = (length - start).min(MAX_PIECE);
            self.put(PieceHead::new(role, address + start, part).as_bytes());
            self.fill(part, |to, done, room| fill(to, start + done, room));
        }
    }

    fn put(&mut self, bytes: &[u8]) {
        self.fill(bytes.len() as u64, |to, done, room| {
            room - memory::copy(to, bytes.as_ptr() as u64 + done, room)
        });
    }

    /// `fill` gets a place, the count of bytes done and the room there, and says how many it wrote.
    fn fill(&mut self, length: u64, fill: impl Fn(u64, u64, u64) -> u64) {
        let ring = &channel().ring;
        let mut done = 0;
        while done < length {
            let taken = ring.taken.load(SeqCst);
            let free = RING_BYTES.saturating_sub(self.written.wrapping_sub(taken) as usize);
            if free == 0 {
                ring.written.store(self.written, SeqCst);
                port::wait_for_ring(&ring.taken, taken);
                continue;
            }
            let (to, room) = ring.span(self.written, free.min((length - done) as usize));
            let count = fill(to as u64, done, room as u64);
            self.written = self.written.wrapping_add(count as u32);
            done += count;
        }
    }
}

fn zeros(to: u64, count: u64) -> u64 {
    // SAFETY: callers pass room in the ring that `fill` has given them.
    unsafe { (to as *mut u8).write_bytes(0, count as usize) };
    count
}
