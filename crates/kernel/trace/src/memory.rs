//! The parts of a program's memory that one call is known to have used.

use std::collections::BTreeMap;

/// No program has memory here, so what has no address of its own can be given one.
const SPARE_START: u64 = 1 << 62;
/// No more than this is kept of one buffer.
pub(crate) const MAX_BUFFER: u64 = 32 << 10;

/// Ranges by their starts. None overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    ranges: BTreeMap<u64, Vec<u8>>,
    added: u64,
}

impl Memory {
    /// Stores bytes over those that were there.
    pub fn put(&mut self, address: u64, bytes: &[u8]) {
        let bytes = &bytes[..bytes.len().min(MAX_BUFFER as usize)];
        let Some(end) = address.checked_add(bytes.len() as u64) else {
            return;
        };
        let before = self.ranges.range(..=address).next_back();
        let around = before.filter(|(start, old)| address - **start < old.len() as u64);
        let start = around.map_or(address, |(start, _)| *start);
        let mut range = self.ranges.remove(&start).unwrap_or_default();
        let mut write = |at: u64, bytes: &[u8]| {
            let offset = (at - start) as usize;
            range.resize(range.len().max(offset + bytes.len()), 0);
            range[offset..][..bytes.len()].copy_from_slice(bytes);
        };
        for (at, old) in self.ranges.extract_if(address..end, |_, _| true) {
            write(at, &old);
        }
        write(address, bytes);
        self.ranges.insert(start, range);
    }

    /// Stores bytes at an unused address, and returns that.
    pub fn add(&mut self, bytes: &[u8]) -> u64 {
        self.added += 1;
        let address = SPARE_START + self.added * 2 * MAX_BUFFER;
        self.put(address, bytes);
        address
    }

    /// As [`Self::add`], for 64-bit words.
    pub fn add_words(&mut self, words: &[u64]) -> u64 {
        self.add(&Vec::from_iter(
            words.iter().flat_map(|it| it.to_le_bytes()),
        ))
    }

    /// The bytes that are known from this address on.
    pub fn at(&self, address: u64) -> &[u8] {
        let range = self.ranges.range(..=address).next_back();
        let rest = range.and_then(|(start, bytes)| bytes.get((address - start) as usize..));
        rest.unwrap_or_default()
    }

    /// As [`Self::at`], and no more than `length`.
    pub(crate) fn within(&self, address: u64, length: u64) -> &[u8] {
        let known = self.at(address);
        &known[..length.min(known.len() as u64) as usize]
    }

    /// A little-endian number. Unknown bytes count as zeros.
    pub(crate) fn number(&self, address: u64, width: u64) -> u64 {
        let bytes = self.within(address, width.min(8)).iter();
        bytes.rfold(0, |sum, byte| sum << 8 | u64::from(*byte))
    }

    /// The 64-bit word with this index.
    pub(crate) fn word(&self, address: u64, index: u64) -> u64 {
        self.number(address.wrapping_add(8 * index), 8)
    }

    /// Without its terminator.
    pub(crate) fn text(&self, address: u64) -> &[u8] {
        let mut parts = self.at(address).split(|byte| *byte == 0);
        parts.next().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_bytes_win_where_ranges_overlap() {
        let mut memory = Memory::default();
        memory.put(104, b"efgh");
        memory.put(100, b"ABCDE");
        memory.put(107, b"xy");
        memory.put(109, b"next");
        assert_eq!(memory.at(101), b"BCDEfgxy");
        assert_eq!((memory.at(109), memory.at(99)), (&b"next"[..], &[][..]));
    }
}
