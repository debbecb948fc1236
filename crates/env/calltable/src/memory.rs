//! The program's memory, and ranges of it.

/// The memory of the program that made a call.
pub trait Memory {
    /// Fills `out` from `address`. False if any of it cannot be read.
    fn read(&self, address: u64, out: &mut [u8]) -> bool;
}

/// A range that the kernel read or wrote. It is never empty, null or wrapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub address: u64,
    pub length: u64,
    pub role: Role,
}

/// What a region holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Other,
    /// Bytes of a message.
    Payload,
    /// A path or another string, without its final zero.
    Path,
    /// A socket address.
    Address,
    /// Control messages, which may pass descriptors.
    Control,
    /// The length field that ends each message of `recvmmsg` and `sendmmsg`.
    Boundary,
}

/// The most entries that the kernel takes in a vector (`UIO_MAXIOV`).
pub const MAX_VECTOR: u64 = 1024;
pub(crate) const PAGE: u64 = 4096;
const MAX_PATH: u64 = 4096;

pub(crate) fn read_u32(memory: &impl Memory, address: u64) -> Option<u32> {
    let mut bytes = [0; 4];
    (address != 0 && memory.read(address, &mut bytes)).then(|| u32::from_le_bytes(bytes))
}

pub(crate) fn read_words<const N: usize>(memory: &impl Memory, address: u64) -> Option<[u64; N]> {
    let mut bytes = [[0; 8]; N];
    (address != 0 && memory.read(address, bytes.as_flattened_mut()))
        .then(|| bytes.map(u64::from_le_bytes))
}

/// Reports the regions of one call.
pub(crate) struct Walk<'a, M, E> {
    pub memory: &'a M,
    pub emit: &'a mut E,
}

impl<M: Memory, E: FnMut(Region)> Walk<'_, M, E> {
    pub fn region(&mut self, address: u64, length: u64, role: Role) {
        if address != 0 && length != 0 && address.checked_add(length).is_some() {
            (self.emit)(Region {
                address,
                length,
                role,
            });
        }
    }

    pub fn other(&mut self, address: u64, length: u64) {
        self.region(address, length, Role::Other);
    }

    /// A range whose length is only an upper bound, cut where readable memory ends.
    pub fn at_most(&mut self, address: u64, length: u64) {
        let mut readable = 0;
        while readable < length && self.memory.read(address.wrapping_add(readable), &mut [0]) {
            readable += PAGE - address.wrapping_add(readable) % PAGE;
        }
        self.other(address, length.min(readable));
    }

    /// The first `total` bytes of an array of `iovec`.
    pub fn vector(&mut self, address: u64, count: u64, mut total: u64, role: Role) {
        for index in 0..count.min(MAX_VECTOR) {
            if total == 0 {
                return;
            }
            let Some([base, length]) = read_words(self.memory, address.wrapping_add(index * 16))
            else {
                return;
            };
            let length = length.min(total);
            self.region(base, length, role);
            total -= length;
        }
    }

    pub fn string(&mut self, address: u64) {
        let mut chunk = [0; 256];
        let mut length = 0;
        while address != 0 && length < MAX_PATH {
            // An aligned chunk never reaches into the next page, which may be unmapped.
            let at = address.wrapping_add(length);
            let part = chunk.get_mut((at % 256) as usize..).unwrap_or_default();
            if !self.memory.read(at, part) {
                return;
            }
            if let Some(end) = part.iter().position(|byte| *byte == 0) {
                return self.region(address, length + end as u64, Role::Path);
            }
            length += part.len() as u64;
        }
    }
}
