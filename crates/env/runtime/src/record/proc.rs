//! What `/proc` says of the recorded process.

use core::ffi::CStr;
use core::ops::Range;

use env_protocol::place::RESERVED;
use linux_raw_sys::general::*;

use crate::sys::{self, sys};

/// Larger mappings are sanitizers' shadows, which take minutes to look through.
const MAX_MAPPING: u64 = 64 << 30;

pub struct Mapping {
    pub range: Range<u64>,
    pub is_shared: bool,
}

impl Mapping {
    pub fn is_huge(&self) -> bool {
        self.range.end - self.range.start > MAX_MAPPING
    }
}

/// The program's writable mappings, without the runtime's own.
pub fn writable_mappings() -> Option<impl Iterator<Item = Mapping>> {
    let mut maps = Text::open(c"/proc/thread-self/maps")?;
    Some(core::iter::from_fn(move || {
        loop {
            let range = maps.number(16)?..maps.number(16)?;
            let (is_writable, is_shared) = (maps.nth(1)? == b'w', maps.nth(1)? == b's');
            maps.find(|byte| *byte == b'\n');
            if is_writable && !RESERVED.contains(&range.start) {
                return Some(Mapping { range, is_shared });
            }
        }
    }))
}

/// The bytes of a file in `/proc`.
pub struct Text {
    pub descriptor: i64,
    buffer: [u8; 1024],
    unread: Range<usize>,
}

impl Text {
    pub fn open(path: &CStr) -> Option<Self> {
        let descriptor = sys!(__NR_open, path.as_ptr(), O_RDONLY | O_CLOEXEC);
        (!sys::failed(descriptor)).then(|| Self {
            descriptor,
            buffer: [0; 1024],
            unread: 0..0,
        })
    }

    /// Reads a number and the byte after it.
    pub fn number(&mut self, radix: u32) -> Option<u64> {
        let digits = self.map_while(|byte| char::from(byte).to_digit(radix));
        digits
            .map(u64::from)
            .reduce(|value, digit| value.wrapping_mul(radix.into()).wrapping_add(digit))
    }
}

impl Iterator for Text {
    type Item = u8;

    fn next(&mut self) -> Option<u8> {
        if self.unread.is_empty() {
            let (to, room) = (self.buffer.as_mut_ptr(), self.buffer.len());
            self.unread = 0..sys!(__NR_read, self.descriptor, to, room).max(0) as usize;
        }
        self.buffer.get(self.unread.next()?).copied()
    }
}

impl Drop for Text {
    fn drop(&mut self) {
        sys!(__NR_close, self.descriptor);
    }
}
