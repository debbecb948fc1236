//! Telling whether two calls ask the same thing, wherever their buffers lie.

use crate::table::number_of;
use crate::{Arg, Descriptors, Flow, lookup};

const FUTEX: u32 = number_of("futex");

/// A hash that the host and the runtime both work out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub u64);

impl Key {
    pub const EMPTY: Self = Self(0x243f_6a88_85a3_08d3);

    #[must_use]
    pub fn with(self, word: u64) -> Self {
        Self((self.0.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    pub fn of_text(bytes: &[u8]) -> Self {
        (bytes.iter()).fold(Self::EMPTY, |key, byte| key.with((*byte).into()))
    }

    /// Those of the root, of each folder on the way to a path, and of the path itself.
    pub fn along(path: &[u8]) -> impl Iterator<Item = Self> {
        let parts = (path.split(|byte| *byte == b'/')).filter(|part| !matches!(*part, b"" | b"."));
        core::iter::once(Self::EMPTY).chain(parts.scan(Self::EMPTY, |key, part| {
            *key = key.with(Self::of_text(part).0);
            Some(*key)
        }))
    }

    pub fn of_path(path: &[u8]) -> Self {
        Self::along(path).last().unwrap_or(Self::EMPTY)
    }

    /// `object` tells what a descriptor refers to, if it is open. `text` hashes the string at an
    /// address. The sizes of transfers, the timeouts of waits and the flags of opens do not count.
    pub fn of_call(
        number: u32,
        args: &[u64; 6],
        object: impl Fn(u32) -> Option<u32>,
        text: impl Fn(u64) -> Self,
    ) -> Self {
        let key = Self::EMPTY.with(number.into());
        let call = match lookup(number) {
            // Its later arguments are often left as they happen to be.
            _ if number == FUTEX => return key.with(args[0]).with(args[1] & 0x7f),
            Some(call) => call,
            None => return key,
        };
        let opens_path = call.descriptors == Descriptors::Opens && call.path_arg().is_some();
        let sizes_count = call.flow == Flow::None && !call.awaits_descriptors();
        let word = |kind: &Arg, value: u64| match kind {
            Arg::Fd | Arg::DirFd => object(value as u32).map_or(value | !0 << 32, u64::from),
            Arg::Path | Arg::Text => text(value).0,
            Arg::Flags if !opens_path => (value as u32).into(),
            Arg::Int if sizes_count => (value as u32).into(),
            Arg::Long if sizes_count => value,
            Arg::Out(_) | Arg::OutIfAny(_) | Arg::Items { .. } => (value != 0).into(),
            _ => 0,
        };
        (call.args().iter().zip(args)).fold(key, |key, (kind, value)| key.with(word(kind, *value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str, args: [u64; 6]) -> Key {
        let object = |descriptor| (descriptor < 10).then_some(descriptor / 2);
        let text = |address: u64| Key::of_text(&[address as u8]);
        Key::of_call(number_of(name), &args, object, text)
    }

    #[test]
    fn buffers_sizes_and_copies_of_a_descriptor_do_not_count() {
        let read = key("read", [4, 0x1000, 9, 0, 0, 0]);
        assert_eq!(read, key("read", [5, 0x2000, 80, 1, 2, 3]));
        assert_ne!(read, key("read", [6, 0x1000, 9, 0, 0, 0]));
        assert_ne!(read, key("write", [4, 0x1000, 9, 0, 0, 0]));
    }

    #[test]
    fn paths_and_the_room_for_an_answer_count() {
        let link = key("readlink", [0x101, 0x1000, 9, 0, 0, 0]);
        assert_eq!(link, key("readlink", [0x201, 0x2000, 9, 0, 0, 0]));
        assert_ne!(link, key("readlink", [0x102, 0x1000, 9, 0, 0, 0]));
        assert_ne!(link, key("readlink", [0x101, 0x1000, 8, 0, 0, 0]));
    }
}
