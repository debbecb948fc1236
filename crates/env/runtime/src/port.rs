//! The runtime's end of the memory that it shares with the host.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use env_protocol::place::{CHANNEL, HUB};
use env_protocol::{Channel, Hub, Request, Verdict};
use linux_raw_sys::errno::ESRCH;
use linux_raw_sys::general::*;

use crate::state::{launch, recording};
use crate::sys::{self, READ_WRITE, sys};

/// The status with which the runtime ends a process that it cannot go on with.
const STOPPED: u32 = 125;

pub fn hub() -> &'static Hub {
    // SAFETY: `connect` maps it before anything else runs, and it holds only atomics.
    unsafe { &*(HUB as *const Hub) }
}

pub fn channel() -> &'static Channel {
    // SAFETY: as for the hub; the ring's bytes lie in a cell.
    unsafe { &*(CHANNEL as *const Channel) }
}

fn map_shared(address: u64, length: usize, descriptor: u64, offset: u64) -> bool {
    let flags = MAP_SHARED | MAP_FIXED;
    let mapped = sys!(
        __NR_mmap, address, length, READ_WRITE, flags, descriptor, offset
    );
    !sys::failed(mapped)
}

pub fn connect(descriptor: u64, slot: u64) {
    if !map_shared(HUB, size_of::<Hub>(), descriptor, 0)
        || map_channel(CHANNEL, descriptor, slot).is_none()
    {
        sys::exit(STOPPED);
    }
}

/// `address` is one of the two that are reserved for channels.
pub fn map_channel(address: u64, descriptor: u64, slot: u64) -> Option<&'static Channel> {
    let offset = Channel::offset(slot);
    let is_mapped = map_shared(address, size_of::<Channel>(), descriptor, offset);
    // SAFETY: it has just been mapped, and is only ever replaced by another channel.
    is_mapped.then(|| unsafe { &*(address as *const Channel) })
}

pub fn ring_bell() {
    hub().bell.fetch_add(1, SeqCst);
    sys::wake(&hub().bell);
}

/// Waits a while for the host to change a word. A recorded process does not outlive its host; for
/// a replay the kernel sees to that.
pub fn wait_for_host(word: &AtomicU32, value: u32) {
    if sys::wait(word, value, 200)
        && recording()
        && sys!(__NR_kill, launch().host, 0) == sys::error(ESRCH)
    {
        sys::exit(STOPPED);
    }
}

/// Waits for the host to move the ring's counter `word` on from `value`.
pub fn wait_for_ring(word: &AtomicU32, value: u32) {
    channel().ring.asleep.store(1, SeqCst);
    ring_bell();
    wait_for_host(word, value);
    channel().ring.asleep.store(0, SeqCst);
}

fn leave_words(words: &[u64]) {
    for (place, word) in channel().words.iter().zip(words) {
        place.store(*word, SeqCst);
    }
}

pub fn ask(request: Request, words: &[u64]) -> bool {
    leave_words(words);
    channel().request.store(request as u32, SeqCst);
    ring_bell();
    while channel().request.load(SeqCst) != 0 {
        wait_for_host(&channel().request, request as u32);
    }
    channel().granted.load(SeqCst) != 0
}

/// Ends the process, and tells the host why.
pub fn stop(verdict: Verdict, words: &[u64]) -> ! {
    leave_words(words);
    channel().verdict.store(verdict as u32, SeqCst);
    ring_bell();
    sys::exit(match (verdict, words) {
        (Verdict::Finished, [status]) => *status as u32,
        _ => STOPPED,
    })
}

/// Gives up over a failure of the runtime's own.
pub fn broken(call: u32, error: i64) -> ! {
    stop(Verdict::Broken, &[call.into(), error as u64])
}
