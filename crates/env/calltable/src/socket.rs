//! Socket addresses, message headers and control messages.

use header::{CONTROL_LENGTH, MESSAGE_LENGTH, NAME_LENGTH};

use crate::memory::{Walk, read_u32, read_words};
use crate::{Memory, Region, Role};

/// The layout of `mmsghdr`, which starts with a `msghdr`.
pub mod header {
    pub const NAME_LENGTH: u64 = 8;
    pub const CONTROL: u64 = 32;
    pub const CONTROL_LENGTH: u64 = 40;
    pub const FLAGS: u64 = 48;
    pub const MESSAGE_LENGTH: u64 = 56;
    const BYTES: u64 = 64;

    /// The address of each header in an array, as far as the kernel reads it.
    pub fn each(address: u64, count: u64) -> impl Iterator<Item = u64> {
        (0..count.min(crate::MAX_VECTOR)).map(move |index| address.wrapping_add(index * BYTES))
    }
}

const AF_UNIX: u16 = 1;
const AF_INET: u16 = 2;
const CMSGHDR: usize = 16;
/// `SOL_SOCKET` and `SCM_RIGHTS`, as they lie in a `cmsghdr`.
const RIGHTS: [u8; 8] = [1, 0, 0, 0, 1, 0, 0, 0];

/// The most room that any of the headers gives for an address.
pub(crate) fn address_room(memory: &impl Memory, address: u64, count: u64) -> u32 {
    header::each(address, count)
        .map_while(|header| read_u32(memory, header.wrapping_add(NAME_LENGTH)))
        .max()
        .unwrap_or(0)
}

impl<M: Memory, E: FnMut(Region)> Walk<'_, M, E> {
    /// A buffer and its length. The kernel stores the full length even when less fitted.
    pub fn sized(&mut self, address: u64, length_at: u64, room: u32, role: Role) {
        if let Some(length) = read_u32(self.memory, length_at) {
            self.region(address, length.min(room).into(), role);
            self.other(length_at, 4);
        }
    }

    /// An address that the program gave, without the padding that programs leave uninitialised.
    pub fn address(&mut self, address: u64, length: u64) {
        let mut bytes = [0; 128];
        let bytes = bytes.get_mut(..length as usize).unwrap_or_default();
        if address == 0 || !self.memory.read(address, bytes) {
            return;
        }
        let used = match &*bytes {
            [low, high, rest @ ..] => match u16::from_le_bytes([*low, *high]) {
                AF_INET => 8,
                AF_UNIX => match rest.iter().position(|byte| *byte == 0) {
                    // An abstract name starts with a zero, and all of it counts.
                    Some(0) | None => length,
                    Some(end) => 2 + end as u64,
                },
                _ => length,
            },
            _ => length,
        };
        self.region(address, used.min(length), Role::Address);
    }

    pub fn received(&mut self, header: u64, length: u64, room: u32) {
        let Some([name, _, vector, count, control, control_length]) =
            read_words(self.memory, header)
        else {
            return;
        };
        self.vector(vector, count, length, Role::Payload);
        if name != 0 {
            self.sized(name, header.wrapping_add(NAME_LENGTH), room, Role::Address);
        }
        self.region(control, control_length, Role::Control);
        // The flags follow the control length.
        self.other(header.wrapping_add(CONTROL_LENGTH), 12);
    }

    pub fn sent(&mut self, header: u64, length: u64) {
        let Some([name, name_length, vector, count, control, control_length]) =
            read_words(self.memory, header)
        else {
            return;
        };
        self.vector(vector, count, length, Role::Payload);
        self.address(name, u64::from(name_length as u32).min(128));
        self.region(control, control_length, Role::Control);
    }

    /// Visits `count` entries of an array of `mmsghdr`, each with the length of its message.
    pub fn batch(&mut self, address: u64, count: u64, mut visit: impl FnMut(&mut Self, u64, u64)) {
        for header in header::each(address, count) {
            let length_at = header.wrapping_add(MESSAGE_LENGTH);
            let Some(length) = read_u32(self.memory, length_at) else {
                return;
            };
            visit(self, header, length.into());
            self.region(length_at, 4, Role::Boundary);
        }
    }
}

/// Reports the descriptors that the bytes of a [`Role::Control`] region pass, up to the 253 that
/// the kernel allows in one message.
pub fn passed_descriptors(mut control: &[u8], emit: &mut impl FnMut(i32)) {
    const SCM_MAX_FD: usize = 253;
    let mut room = SCM_MAX_FD;
    while let Some(length) = control
        .first_chunk()
        .map(|bytes| usize::from_le_bytes(*bytes))
    {
        let Some(data) = control.get(CMSGHDR..length) else {
            return;
        };
        if control.get(8..CMSGHDR) == Some(&RIGHTS) {
            for descriptor in data.as_chunks().0.iter().take(room) {
                room -= 1;
                emit(i32::from_le_bytes(*descriptor));
            }
        }
        control = control
            .get(length.next_multiple_of(8)..)
            .unwrap_or_default();
    }
}
