//! Reading events from the ring, or in a base replay from the script.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use env_protocol::script::{Contents, Span};
use env_protocol::{BELL_BYTES, Head, PieceHead, Role};
use zerocopy::{FromBytes, IntoBytes};

use crate::base_replay::script;
use crate::memory;
use crate::port::{self, channel};
use crate::state::{Global, is_base_replay};

static TAKEN: Global<Cell<u32>> = Global::zeroed();
/// A base replay's place in its script, in bytes and in events.
static READ: Global<Cell<u64>> = Global(Cell::new(size_of::<Contents>() as u64));
static INDEX: Global<Cell<u32>> = Global::zeroed();
static HEAD: Global<Cell<Option<Head>>> = Global(Cell::new(None));

/// A piece whose bytes are next in the ring, and must be used or skipped.
#[must_use]
pub struct Piece {
    pub role: Role,
    pub address: u64,
    pub length: u64,
}

/// The next event's head. Its pieces follow, and [`matched`] moves on.
pub fn head() -> Head {
    let head = HEAD.get().unwrap_or_else(value);
    HEAD.set(Some(head));
    head
}

/// `None` at the end of the event, which must be read just once.
pub fn piece() -> Option<Piece> {
    let head: PieceHead = value();
    Some(Piece {
        role: Role::from_number(head.role)?,
        address: head.address,
        length: head.length.into(),
    })
}

/// How many events have been matched.
pub fn index() -> u32 {
    INDEX.get()
}

pub fn matched() {
    HEAD.set(None);
    INDEX.update(|index| index.wrapping_add(1));
    channel().matched.fetch_add(1, Relaxed);
    if channel().ring.taken.swap(TAKEN.get(), SeqCst) / BELL_BYTES != TAKEN.get() / BELL_BYTES {
        port::ring_bell();
    }
}

impl Piece {
    pub fn skip(self) {
        take(self.length, |_, _| {});
    }

    /// Leaves out what cannot be written.
    pub fn write_to(self, address: u64) {
        take(self.length, |bytes, done| {
            memory::write(address.wrapping_add(done), bytes);
        });
    }

    pub fn value<T: FromBytes + IntoBytes>(self) -> T {
        if self.length == size_of::<T>() as u64 {
            return value();
        }
        self.skip();
        T::new_zeroed()
    }

    /// The offset of the first byte that is not as in memory. What cannot be read counts as zeros.
    pub fn first_difference(self) -> Option<u64> {
        let mut first = None;
        take(self.length, |bytes, done| {
            let address = self.address.wrapping_add(done);
            first = first.or_else(|| Some(done + memory::first_difference(address, bytes)?));
        });
        first
    }
}

fn value<T: FromBytes + IntoBytes>() -> T {
    let mut value = T::new_zeroed();
    take(size_of::<T>() as u64, |bytes, done| {
        value.as_mut_bytes()[done as usize..][..bytes.len()].copy_from_slice(bytes)
    });
    value
}

/// Passes the next bytes to `visit`, in parts, each with the count of those before it.
fn take(length: u64, mut visit: impl FnMut(&[u8], u64)) {
    if is_base_replay() {
        let start = READ.replace(READ.get() + length);
        return visit(script::bytes(Span { start, length }), 0);
    }
    let ring = &channel().ring;
    let mut done = 0;
    while done < length {
        let (taken, written) = (TAKEN.get(), ring.written.load(SeqCst));
        if written == taken {
            ring.taken.store(taken, SeqCst);
            port::wait_for_ring(&ring.written, written);
            continue;
        }
        let (from, count) = ring.span(
            taken,
            (length - done).min(written.wrapping_sub(taken).into()) as usize,
        );
        // SAFETY: the span lies in the ring, and the host leaves it alone until `taken` passes it.
        visit(unsafe { core::slice::from_raw_parts(from, count) }, done);
        TAKEN.set(taken.wrapping_add(count as u32));
        done += count as u64;
    }
}
