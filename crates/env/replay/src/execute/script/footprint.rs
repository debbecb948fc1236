//! How much writable memory a recorded program can have had, and whether any lay in trapline's way.

use env_protocol::place::{ARENA, BASE_REPLAY, MAX_STACK, overlaps};
use env_protocol::{Head, Kind, flag, probes};

#[derive(Default)]
pub struct Footprint {
    mapped: u64,
    first_break: u64,
    highest_break: u64,
}

impl Footprint {
    /// Returns the start of a range that a base replay needs, if the event maps memory there.
    pub fn add(&mut self, head: &Head) -> Option<u64> {
        let [first, second, third, fourth, _, segment] = head.args;
        let result = head.result as u64;
        let is_writable = third as i32 & libc::PROT_WRITE != 0 || head.has(flag::BACKED);
        let writable = if is_writable { second } else { 0 };
        let range = |start: u64, length| start..start.saturating_add(length);
        let (mapped, gained) = match (Kind::from_number(head.kind)?, head.number.into()) {
            (Kind::Map, _) => (range(first, second), second),
            (Kind::Enter, _) => {
                (self.first_break, self.highest_break) = (first, first);
                (0..0, fourth.min(MAX_STACK))
            }
            _ if !head.is(Kind::Call) || head.result < 0 => return None,
            (_, libc::SYS_mmap) => (range(result, second), writable),
            (_, libc::SYS_mprotect | libc::SYS_pkey_mprotect) => (0..0, writable),
            (_, libc::SYS_mremap) => (range(result, third), third.saturating_sub(second)),
            (_, libc::SYS_shmat) => (range(result, segment), segment),
            (_, libc::SYS_brk) => {
                self.highest_break = self.highest_break.max(result);
                return None;
            }
            _ => return None,
        };
        self.mapped = self.mapped.saturating_add(gained);
        let mut needed = [BASE_REPLAY.start..ARENA.end, probes::RANGE].into_iter();
        Some(needed.find(|it| overlaps(it, &mapped))?.start)
    }

    pub fn writable_bytes(&self) -> u64 {
        (self.mapped).saturating_add(self.highest_break - self.first_break)
    }
}
