//! What the runtime has taken down about a mutant's end. The program may have scribbled on any of it.

use tape::probes::{Entry, Misuse, Stop};

use crate::probes::plain;

/// Stretches of the program's stacks, each with its address.
#[derive(Default)]
pub(super) struct Memory(pub Vec<(u64, Vec<u8>)>);

impl Memory {
    pub fn word(&self, address: u64) -> Option<u64> {
        self.0.iter().find_map(|(start, bytes)| {
            let rest = bytes.get(address.checked_sub(*start)? as usize..)?;
            rest.first_chunk().copied().map(u64::from_le_bytes)
        })
    }

    /// The lowest address from `address` on that was readable.
    pub fn first_from(&self, address: u64) -> Option<u64> {
        let filled = self.0.iter().filter(|(_, bytes)| !bytes.is_empty());
        filled
            .map(|(start, _)| *start)
            .filter(|start| *start >= address)
            .min()
    }
}

#[derive(Default)]
pub(crate) struct Evidence {
    pub(super) mapped: Vec<u32>,
    pub(super) stop: Option<Stop>,
    pub(super) handled: Option<Stop>,
    pub(super) memory: Memory,
    pub(super) report: Vec<u8>,
    pub(super) misuse: Option<Misuse>,
}

impl Evidence {
    pub fn add(&mut self, entry: Entry, mut bytes: Vec<u8>) {
        match entry {
            Entry::Mapped => {
                let numbers = bytes.as_chunks().0.iter();
                self.mapped = numbers.copied().map(u32::from_le_bytes).collect();
            }
            Entry::Stop => self.stop = plain(&bytes),
            Entry::Handled => self.handled = plain(&bytes),
            Entry::Stack => {
                if let Some(address) = bytes.first_chunk().copied().map(u64::from_le_bytes) {
                    bytes.drain(..size_of_val(&address));
                    self.memory.0.push((address, bytes));
                }
            }
            Entry::Report => self.report.extend(bytes),
            Entry::Misuse => self.misuse = plain(&bytes),
            Entry::Block | Entry::Edge | Entry::Call => {}
        }
    }
}
