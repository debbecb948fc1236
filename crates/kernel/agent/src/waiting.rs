//! The wait for the first request, in which the host takes its snapshot. What follows it is done
//! anew after each restore.

use std::time::Duration;

use kernel_protocol::mailbox::{RING_START, header};

use crate::shared::words;
use crate::sys::{self, syscall};

const NAP: Duration = Duration::from_millis(1);
const RNDRESEEDCRNG: u64 = 0x5207;

/// The first request shows that the host is listening to the console. Gives `take` each part that
/// the host hands over meanwhile.
pub fn wait_for_host(mut take: impl FnMut(&[u8])) {
    while words()[header::SUBMITTED].get() == 0 {
        match words()[header::PART_LENGTH].get() as usize {
            0 => sys::sleep(NAP),
            length => {
                // SAFETY: the part lies within the ring, which the host leaves alone until the
                // length is zero again.
                take(unsafe {
                    std::slice::from_raw_parts(words()[RING_START..].as_ptr().cast(), length)
                });
                words()[header::PART_LENGTH].set(0);
            }
        }
    }
    reseed();
}

/// Otherwise every restore would draw the same random numbers, and hide what depends on them.
fn reseed() {
    if let Ok(random) = sys::open(c"/dev/urandom", libc::O_RDONLY) {
        // SAFETY: the command takes no argument.
        let _ = unsafe { syscall!(SYS_ioctl, random, RNDRESEEDCRNG) };
        sys::close(random);
    }
}
