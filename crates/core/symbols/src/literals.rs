//! The strings and numbers that a program is likely to look for in its input.

use std::collections::BTreeMap;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use object::{Object, SectionKind};

use crate::Binary;
use crate::binary::{Sections, bytes_from};

/// Longer strings are messages to people.
const MAX_STRING: usize = 64;
/// How many instructions may lie between the steps of one comparison.
const REACH: usize = 8;

/// Strings are in the order of the file, where those of one kind lie together. They may repeat.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Literals {
    /// Strings given to a function whose result is tested at once, and those that the compiler
    /// turned into comparisons with numbers. Each has the address of its comparison.
    pub compared: Vec<(u64, Vec<u8>)>,
    /// Strings that the data points to, as a table of keywords does.
    pub listed: Vec<Vec<u8>>,
    /// Every short string in the data.
    pub strings: Vec<Vec<u8>>,
    /// What comparisons use, each with its address. A number with its top bit set is listed both
    /// signed and unsigned.
    pub numbers: Vec<(u64, u64)>,
}

impl Binary<'_> {
    /// Needs no symbols.
    pub fn literals(&self) -> Literals {
        // Unwinding tables and the loader's own sections only look like text.
        let is_own = |name: &str| {
            [".text", ".rodata", ".data"]
                .iter()
                .any(|it| name.starts_with(it))
        };
        let sections = |kinds| self.sections(kinds, is_own);
        let data = sections(&[
            SectionKind::ReadOnlyData,
            SectionKind::ReadOnlyString,
            SectionKind::Data,
        ]);
        let mut literals = Literals::default();
        for (_, bytes) in &data {
            let strings = bytes.split(|byte| *byte == 0);
            let strings = strings.filter(|string| string.len() > 1 && is_text(string));
            literals.strings.extend(strings.map(<[u8]>::to_vec));
        }
        for (address, code) in sections(&[SectionKind::Text]) {
            literals.scan(code, address, &data);
        }
        let strings = self.pointers(&data).into_values();
        let strings = strings.filter_map(|address| string_at(&data, address));
        literals.listed.extend(strings.map(<[u8]>::to_vec));
        literals
    }

    /// What may be pointers to the data, by their own addresses. Some linkers leave one that the
    /// loader relocates at zero.
    fn pointers(&self, data: &Sections) -> BTreeMap<u64, u64> {
        let stored = data.iter().flat_map(|&(start, bytes)| {
            let words = bytes.as_chunks().0.iter().zip(0..);
            words.map(move |(word, n)| (start.wrapping_add(8 * n), u64::from_le_bytes(*word)))
        });
        let relocations = self.file.dynamic_relocations().into_iter().flatten();
        let relocated = relocations.map(|(at, it)| (at, it.addend().cast_unsigned()));
        let is_inside = |(_, to): &(u64, u64)| bytes_from(data, *to).is_some();
        stored.chain(relocated).filter(is_inside).collect()
    }
}

fn is_text(bytes: &[u8]) -> bool {
    let plain = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    (1..=MAX_STRING).contains(&bytes.len()) && bytes.iter().all(plain)
}

/// It may be the tail of another, since linkers merge strings.
fn string_at<'a>(data: &Sections<'a>, address: u64) -> Option<&'a [u8]> {
    let rest = bytes_from(data, address)?;
    let length = rest
        .iter()
        .take(MAX_STRING + 1)
        .position(|byte| *byte == 0)?;
    Some(&rest[..length]).filter(|string| is_text(string))
}

/// The second operand and its width in bytes, if it is a number.
fn immediate(instruction: &Instruction) -> Option<(u64, usize)> {
    let width = match instruction.op1_kind() {
        OpKind::Immediate8 => 1,
        OpKind::Immediate16 | OpKind::Immediate8to16 => 2,
        OpKind::Immediate32 | OpKind::Immediate8to32 => 4,
        OpKind::Immediate64 | OpKind::Immediate8to64 | OpKind::Immediate32to64 => 8,
        _ => return None,
    };
    Some((instruction.immediate(1), width))
}

/// Comparisons of neighbouring bytes of memory, as an inlined `memcmp` makes.
#[derive(Default)]
struct Chain {
    bytes: Vec<u8>,
    base: Register,
    /// The displacement that would continue it, and the index of its last instruction.
    next: u64,
    last: usize,
}

impl Literals {
    fn scan(&mut self, code: &[u8], address: u64, data: &Sections) {
        // Strings whose address was taken, each with the index of the latest step that used it.
        let (mut loaded, mut passed) = (Vec::new(), Vec::new());
        let mut chain = Chain::default();
        // The last number put in a register, which is how one of 64 bits is compared.
        let (mut holder, mut held, mut held_at) = (Register::None, 0, 0);
        let decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
        for (index, instruction) in decoder.into_iter().enumerate() {
            let ip = instruction.ip();
            let recent = |&(_, at): &(&[u8], usize)| index - at <= REACH;
            let (first, number) = (instruction.op0_register(), immediate(&instruction));
            match (instruction.mnemonic(), number) {
                (Mnemonic::Lea, _) if instruction.is_ip_rel_memory_operand() => {
                    let string = string_at(data, instruction.ip_rel_memory_address());
                    loaded.retain(recent);
                    loaded.extend(string.map(|string| (string, index)));
                }
                (Mnemonic::Mov, Some((value, _))) if first != Register::None => {
                    loaded.retain(recent);
                    loaded.extend(string_at(data, value).map(|string| (string, index)));
                    (holder, held, held_at) = (first, value, index);
                }
                (mnemonic @ (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Xor), _) => {
                    if mnemonic != Mnemonic::Xor && first.full_register() == Register::RAX {
                        let tested = passed.drain(..).filter(recent);
                        self.compared
                            .extend(tested.map(|(it, _)| (ip, it.to_vec())));
                    }
                    let second = instruction.op1_register();
                    let is_held = first != second && [first, second].contains(&holder);
                    let held = (is_held && holder.is_gpr() && index - held_at <= REACH)
                        .then(|| (held, holder.size()));
                    if let Some(number) = number.or(held).filter(|_| mnemonic != Mnemonic::Test) {
                        self.add_number(ip, number);
                        self.follow(&mut chain, &instruction, number, index);
                    }
                }
                // A range is checked by subtracting its start.
                (Mnemonic::Sub, Some(number)) if first != Register::RSP => {
                    self.add_number(ip, number)
                }
                (Mnemonic::Lea, _) if first.is_gpr32() => {
                    let start = instruction.memory_displacement32().wrapping_neg();
                    if start.cast_signed() > 0 {
                        self.add_number(ip, (start.into(), 4));
                    }
                }
                _ if matches!(
                    instruction.flow_control(),
                    FlowControl::Call | FlowControl::IndirectCall
                ) =>
                {
                    let given = loaded.drain(..).filter(recent);
                    passed = given.map(|(string, _)| (string, index)).collect();
                }
                _ => {}
            }
        }
    }

    fn add_number(&mut self, ip: u64, (value, width): (u64, usize)) {
        let spare = 64 - 8 * width as u32;
        let signed = ((value << spare).cast_signed() >> spare).cast_unsigned();
        let unsigned = value << spare >> spare;
        self.numbers.push((ip, unsigned));
        if signed != unsigned {
            self.numbers.push((ip, signed));
        }
        self.add_text(ip, &unsigned.to_le_bytes());
    }

    /// Without the zeros that end it.
    fn add_text(&mut self, ip: u64, bytes: &[u8]) {
        let length = bytes.iter().rposition(|byte| *byte != 0);
        let text = &bytes[..length.map_or(0, |last| last + 1)];
        if text.len() > 1 && is_text(text) {
            self.compared.push((ip, text.to_vec()));
        }
    }

    fn follow(&mut self, chain: &mut Chain, it: &Instruction, number: (u64, usize), index: usize) {
        if it.op0_kind() != OpKind::Memory && it.op1_kind() != OpKind::Memory {
            return;
        }
        let (value, width) = number;
        let (base, start) = (it.memory_base(), it.memory_displacement64());
        // Two loads may overlap to cover an odd length.
        let overlap = chain.next.wrapping_sub(start) as usize;
        let goes_on = base == chain.base && index - chain.last <= REACH;
        let continues = goes_on && overlap < width && chain.bytes.len() < MAX_STRING;
        let kept = chain.bytes.len().saturating_sub(overlap);
        chain.bytes.truncate(if continues { kept } else { 0 });
        let is_longer = !chain.bytes.is_empty();
        chain.bytes.extend(&value.to_le_bytes()[..width]);
        (chain.base, chain.next, chain.last) = (base, start.wrapping_add(width as u64), index);
        if is_longer && chain.bytes.iter().any(|byte| *byte != 0) {
            self.compared.push((it.ip(), chain.bytes.clone()));
            if chain.bytes.last() == Some(&0) {
                self.add_text(it.ip(), &chain.bytes);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(code: &[&[u8]]) -> Literals {
        let mut literals = Literals::default();
        literals.scan(&code.concat(), 0, &[(0x100, b"say open\0usage\0")]);
        literals
    }

    fn compared(literals: &Literals) -> Vec<String> {
        let strings = literals.compared.iter();
        strings.map(|it| it.1.escape_ascii().to_string()).collect()
    }

    #[test]
    fn a_string_counts_as_compared_only_if_the_result_is_tested() {
        let literals = scan(&[
            b"\x48\x8d\x35\xfd\0\0\0", // lea rsi, [0x104]
            b"\xe8\0\0\0\0",           // call
            b"\x85\xc0",               // test eax, eax
            b"\xbf\x09\x01\0\0",       // mov edi, 0x109
            b"\xe8\0\0\0\0",           // call
            b"\x31\xc0",               // xor eax, eax
        ]);
        assert_eq!(compared(&literals), ["open"]);
        assert!(literals.numbers.is_empty());
    }

    #[test]
    fn an_inlined_comparison_gives_its_whole_string() {
        let literals = scan(&[
            b"\x48\xb8overflow",   // mov rax, "overflow"
            b"\x48\x39\x07",       // cmp [rdi], rax
            b"\x75\0",             // jne
            b"\x66\x81\x7f\x08ed", // cmp word [rdi + 8], "ed"
        ]);
        assert_eq!(compared(&literals), ["overflow", "ed", "overflowed"]);
    }

    #[test]
    fn numbers_come_from_comparisons_and_ranges_but_not_from_the_stack() {
        let literals = scan(&[
            b"\x48\x83\xec\x28",         // sub rsp, 40
            b"\x3d\x00\xff\xff\xff",     // cmp eax, -256
            b"\x8d\x87\x18\xfc\xff\xff", // lea eax, [rdi - 1000]
        ]);
        let expected = [(4, 0xffff_ff00), (4, (-256i64).cast_unsigned()), (9, 1000)];
        assert_eq!(literals.numbers, expected);
    }
}
