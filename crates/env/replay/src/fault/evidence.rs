//! What the runtime has taken down about a mutant's end. The program may have scribbled on any of it.

use std::collections::BTreeMap;

use env_protocol::probes::{Alarm, Entry, Misuse, Raised, Registers, Stop};
use symbols::unwind::RSP;
use zerocopy::FromBytes;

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

/// A mutant has entered the function of an alarm.
pub(super) struct Alarmed {
    pub alarm: Alarm,
    pub registers: Registers,
    pub memory: Memory,
    /// What it wrote next, which may go on past the report.
    pub said: Vec<u8>,
}

impl Alarmed {
    fn read(bytes: &[u8]) -> Option<Self> {
        let (Raised { alarm, registers }, stack) = Raised::read_from_prefix(bytes).ok()?;
        Some(Self {
            alarm: Alarm::from_number(alarm as u32)?,
            registers,
            memory: Memory(vec![(registers[RSP], stack.to_vec())]),
            said: Vec::new(),
        })
    }
}

#[derive(Default)]
pub(crate) struct Evidence {
    pub(super) mapped: Vec<u32>,
    pub(super) stop: Option<Stop>,
    pub(super) handled: Option<Stop>,
    pub(super) memory: Memory,
    pub(super) report: Vec<u8>,
    /// The reports of a sanitizer after which the program went on.
    pub(super) survived: Vec<Vec<u8>>,
    pub(super) misuse: Option<Misuse>,
    pub(super) alarms: Vec<Alarmed>,
    /// By descriptor.
    pub(super) outputs: BTreeMap<u32, Vec<u8>>,
    /// The status with which it exited, if the user counts that as a finding.
    pub(super) status: Option<u8>,
}

impl Evidence {
    pub fn add(&mut self, entry: Entry, mut bytes: Vec<u8>) {
        match entry {
            Entry::Mapped => {
                let numbers = bytes.as_chunks().0.iter();
                self.mapped = numbers.copied().map(u32::from_le_bytes).collect();
            }
            Entry::Stop => self.stop = FromBytes::read_from_bytes(&bytes).ok(),
            Entry::Handled => self.handled = FromBytes::read_from_bytes(&bytes).ok(),
            Entry::Stack => {
                if let Some(address) = bytes.first_chunk().copied().map(u64::from_le_bytes) {
                    bytes.drain(..size_of_val(&address));
                    self.memory.0.push((address, bytes));
                }
            }
            Entry::Report => self.report.extend(bytes),
            Entry::Misuse => self.misuse = FromBytes::read_from_bytes(&bytes).ok(),
            Entry::Survived => self.survived.push(std::mem::take(&mut self.report)),
            Entry::Alarm => self.alarms.extend(Alarmed::read(&bytes)),
            Entry::AlarmText => {
                if let Some(alarmed) = self.alarms.last_mut() {
                    alarmed.said.extend(bytes);
                }
            }
            Entry::Output => {
                if let Some((descriptor, bytes)) = bytes.split_first_chunk() {
                    let output = self.outputs.entry(u32::from_le_bytes(*descriptor));
                    output.or_default().extend(bytes);
                }
            }
            Entry::Exit => self.status = bytes.first().copied(),
            Entry::Block | Entry::Edge | Entry::Call | Entry::Compared => {}
        }
    }
}
