//! Finding a function without its symbol, by a text that only it prints.

use memchr::memmem;
use object::{Object, SectionKind};

use crate::Binary;

const LEA: u8 = 0x8d;
/// The bits of an instruction's second byte that make its operand relative to `rip`.
const OPERAND_MASK: u8 = 0xc7;
const RIP_RELATIVE: u8 = 0x05;

impl Binary<'_> {
    /// Addresses within the instructions that take the address of this text, or of a pointer to it.
    pub fn users_of(&self, text: &[u8]) -> Vec<u64> {
        let sections = |kinds| self.sections(kinds, |_| true);
        let mut targets = Vec::new();
        for (start, bytes) in sections(&[SectionKind::ReadOnlyData, SectionKind::ReadOnlyString]) {
            targets.extend(memmem::find_iter(bytes, text).map(|at| start.wrapping_add(at as u64)));
        }
        if targets.is_empty() {
            return Vec::new();
        }
        let relocations = self.file.dynamic_relocations().into_iter().flatten();
        let pointers = relocations.filter(|(_, it)| targets.contains(&(it.addend() as u64)));
        let pointers = Vec::from_iter(pointers.map(|(place, _)| place));
        targets.extend(pointers);

        let mut users = Vec::new();
        for (start, code) in sections(&[SectionKind::Text]) {
            users.extend(memchr::memchr_iter(LEA, code).filter_map(|at| {
                let [_, operand, distance @ ..] = *code[at..].first_chunk::<6>()?;
                let address = start.wrapping_add(at as u64);
                let target =
                    address.wrapping_add_signed(6 + i64::from(i32::from_le_bytes(distance)));
                (operand & OPERAND_MASK == RIP_RELATIVE && targets.contains(&target))
                    .then_some(address)
            }));
        }
        users
    }
}
