//! Passing bytes to the agent through the mailbox's ring, before the first request needs that.

use kernel_protocol::mailbox::{RING_START, header};

use super::guest::Guest;

impl Guest<'_> {
    /// Takes at most [`kernel_protocol::standalone::PART_BYTES`], and resumes a paused guest.
    /// Returns false while the agent has yet to take the last part.
    pub fn hand_over(&mut self, part: &[u8]) -> bool {
        // `poll` tells of a QEMU that has ended.
        let _ = self.resume();
        if self.mailbox.get(header::PART_LENGTH) != 0 {
            return false;
        }
        for (index, bytes) in (RING_START..).zip(part.chunks(8)) {
            let mut word = [0; 8];
            word[..bytes.len()].copy_from_slice(bytes);
            self.mailbox.set(index, u64::from_le_bytes(word));
        }
        self.mailbox.set(header::PART_LENGTH, part.len() as u64);
        true
    }
}
