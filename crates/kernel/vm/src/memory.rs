//! Scattered pages of a guest's memory, seen as one array of words.

use std::fs::File;
use std::ptr;
use std::sync::atomic::AtomicU64;

use base::Context;
use base::{Error, Result};
use kernel_protocol::mailbox::PAGE_WORDS;
use kernel_protocol::step::PAGE_SIZE;
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

/// Guest memory past this much lies at 4 GiB.
pub const LOW_MEMORY: u64 = 2 << 30;

const HIGH_MEMORY_START: u64 = 4 << 30;

/// The guest can change any word at any time. Read each once, and check it.
pub struct Pages {
    start: *mut AtomicU64,
    count: usize,
}

// SAFETY: the mapping belongs to no thread, and is only reached through atomics.
unsafe impl Send for Pages {}

impl Pages {
    /// `frames` come from the guest, and are checked against the size of `memory`.
    pub fn map(memory: &File, frames: &[u64]) -> Result<Self> {
        let size = memory.metadata().cannot("map the guest's memory")?.len();
        let length = frames.len() * PAGE_SIZE as usize;
        // SAFETY: the kernel picks an unused address.
        let start = unsafe {
            mmap_anonymous(
                ptr::null_mut(),
                length,
                ProtFlags::empty(),
                MapFlags::PRIVATE,
            )
        }
        .cannot("map the guest's memory")?;
        let pages = Self {
            start: start.cast(),
            count: frames.len(),
        };
        for (index, &frame) in frames.iter().enumerate() {
            let offset = file_offset(frame)
                .filter(|&offset| offset < size)
                .ok_or_else(|| {
                    Error::failed(format!(
                        "the agent named page frame {frame}, outside the guest"
                    ))
                })?;
            let page = pages.start.wrapping_add(index * PAGE_WORDS).cast();
            let (access, flags) = (
                ProtFlags::READ | ProtFlags::WRITE,
                MapFlags::SHARED | MapFlags::FIXED,
            );
            // SAFETY: this replaces one page of the range reserved above, which nothing uses yet.
            unsafe { mmap(page, PAGE_SIZE as usize, access, flags, memory, offset) }
                .cannot("map the guest's memory")?;
        }
        Ok(pages)
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: `map` mapped all of it, within a file that never shrinks. Any bits are valid.
        unsafe { std::slice::from_raw_parts(self.start, self.count * PAGE_WORDS) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and no borrow from `words` outlives `self`.
        let _ = unsafe { munmap(self.start.cast(), self.count * PAGE_SIZE as usize) };
    }
}

pub fn file_offset(frame: u64) -> Option<u64> {
    match frame.checked_mul(PAGE_SIZE)? {
        address @ ..LOW_MEMORY => Some(address),
        address => Some(address.checked_sub(HIGH_MEMORY_START)? + LOW_MEMORY),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_outside_the_guest_are_refused() {
        let memory = tempfile::tempfile().unwrap();
        memory.set_len(4 * PAGE_SIZE).unwrap();
        assert_eq!(
            Pages::map(&memory, &[3, 0]).unwrap().words().len(),
            2 * PAGE_WORDS
        );
        for frame in [4, LOW_MEMORY / PAGE_SIZE, u64::MAX] {
            assert!(Pages::map(&memory, &[0, frame]).is_err());
        }
    }
}
