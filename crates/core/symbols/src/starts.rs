//! Where the basic blocks of uninstrumented code start.
//!
//! A breakpoint may be put at each, so none may lie in data or inside an instruction. Hand-written
//! functions can hold tables. One that gives any sign of that is only followed along its jumps.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use object::SectionKind;

use crate::Binary;
use crate::binary::{Sections, bytes_from};

/// The most entries that are read from one jump table.
const MAX_CASES: usize = 4096;

impl Binary<'_> {
    /// In order. Code that neither `.eh_frame` nor a symbol describes is left out.
    pub fn block_starts(&self) -> Vec<u64> {
        // The stubs that lead to other files hold no logic.
        let sections = |kinds| self.sections(kinds, |name| !name.starts_with(".plt"));
        let code = sections(&[SectionKind::Text]);
        let mut functions = self.unwind_ranges();
        // Symbols are second best: some name code that the program copies elsewhere, as V8 does.
        let listed = functions.iter().map(|range| range.end - range.start);
        let all: usize = code.iter().map(|(_, bytes)| bytes.len()).sum();
        if listed.fold(0, u64::saturating_add) < all as u64 / 2 {
            functions.extend(self.functions().into_iter().map(|function| function.range));
            functions.sort_by_key(|range| range.start);
        }
        find(&functions, &code, &sections(&[SectionKind::ReadOnlyData]))
    }
}

/// `functions` are in order of their starts.
fn find(functions: &[Range<u64>], code: &Sections, data: &Sections) -> Vec<u64> {
    let (mut bodies, mut pointed_at, mut end) = (Vec::new(), Vec::new(), 0);
    let (mut instructions, mut entered) = (Vec::new(), Vec::new());
    for range in functions {
        let length = range.end.saturating_sub(range.start) as usize;
        let body = bytes_from(code, range.start).and_then(|rest| rest.get(..length));
        let Some(body) = body.filter(|_| range.start >= end) else {
            continue;
        };
        end = range.end;
        decode(body, range.start, &mut instructions);
        let addressed = instructions
            .iter()
            .filter(|it| it.is_ip_rel_memory_operand());
        pointed_at.extend(addressed.map(Instruction::ip_rel_memory_address));
        let targets = instructions.iter().filter_map(jump_target);
        entered.extend(targets.filter(|target| !range.contains(target)));
        bodies.push((range, body, swept(&instructions, range, data)));
    }
    pointed_at.sort_unstable();
    entered.sort_unstable();
    let mut starts = Vec::new();
    for (range, body, swept) in bodies {
        let next = pointed_at.get(pointed_at.partition_point(|at| *at <= range.start));
        match swept.filter(|_| next.is_none_or(|at| *at >= range.end)) {
            Some(found) => {
                starts.extend(found);
                // A part that the compiler has split off, as it does cold code, jumps back in.
                let [first, end] = [range.start + 1, range.end]
                    .map(|address| entered.partition_point(|it| *it < address));
                if first < end {
                    decode(body, range.start, &mut instructions);
                    let is_start = |at: &&u64| index_of(&instructions, **at).is_some();
                    starts.extend(entered[first..end].iter().filter(is_start));
                }
            }
            None => {
                decode(body, range.start, &mut instructions);
                starts.extend(followed(&instructions));
            }
        }
    }
    starts.sort_unstable();
    starts.dedup();
    starts
}

/// Stops after the first instruction that is invalid.
fn decode(body: &[u8], address: u64, out: &mut Vec<Instruction>) {
    out.clear();
    for instruction in Decoder::with_ip(64, body, address, DecoderOptions::NONE) {
        out.push(instruction);
        if instruction.is_invalid() {
            break;
        }
    }
}

fn index_of(instructions: &[Instruction], address: u64) -> Option<usize> {
    let found = instructions.binary_search_by_key(&address, Instruction::ip);
    found.ok()
}

fn jump_target(instruction: &Instruction) -> Option<u64> {
    let jumps = matches!(
        instruction.flow_control(),
        FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch
    );
    jumps.then(|| instruction.near_branch_target())
}

fn falls_through(instruction: &Instruction) -> bool {
    !matches!(
        instruction.flow_control(),
        FlowControl::UnconditionalBranch
            | FlowControl::IndirectBranch
            | FlowControl::Return
            | FlowControl::Exception
    )
}

/// Every block of a function, or `None` if it does not look like code throughout.
fn swept(instructions: &[Instruction], range: &Range<u64>, data: &Sections) -> Option<Vec<u64>> {
    let switches = (instructions.iter()).any(|it| it.flow_control() == FlowControl::IndirectBranch);
    let (mut starts, mut begins, mut padded) = (Vec::new(), true, false);
    for instruction in instructions {
        if instruction.is_invalid() {
            return None;
        }
        if padded && matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) {
            continue;
        }
        if begins {
            starts.push(instruction.ip());
        }
        let target = jump_target(instruction);
        if let Some(target) = target.filter(|target| range.contains(target)) {
            index_of(instructions, target)?;
            starts.push(target);
        }
        if switches {
            let inside = |case: &u64| index_of(instructions, *case).is_some();
            starts.extend(cases(instruction, data).take_while(inside));
        }
        padded = !falls_through(instruction);
        begins = padded || target.is_some();
    }
    Some(starts)
}

/// The entries of the jump table that an instruction may name, with no regard for where it ends.
fn cases<'a>(instruction: &Instruction, data: &Sections<'a>) -> impl Iterator<Item = u64> + 'a {
    let table = instruction.memory_displacement64();
    let relative =
        instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand();
    let absolute = instruction.op_kinds().any(|kind| kind == OpKind::Memory)
        && instruction.memory_base() == Register::None
        && instruction.memory_index_scale() == 8;
    let bytes = (relative || absolute).then(|| bytes_from(data, table));
    let entries = (bytes.flatten().unwrap_or_default()).chunks_exact(if relative { 4 } else { 8 });
    entries.take(MAX_CASES).map(move |entry| match *entry {
        [a, b, c, d] => table.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()),
        _ => u64::from_le_bytes(entry.try_into().unwrap_or_default()),
    })
}

/// The blocks that direct jumps lead to from a function's start.
fn followed(instructions: &[Instruction]) -> Vec<u64> {
    let mut visited = vec![false; instructions.len()];
    let (mut starts, mut pending) = (Vec::new(), vec![0]);
    while let Some(first) = pending.pop() {
        let run = instructions.iter().enumerate().skip(first);
        for (index, instruction) in run.take_while(|(_, it)| !it.is_invalid()) {
            if index == first {
                starts.push(instruction.ip());
            }
            if std::mem::replace(&mut visited[index], true) {
                break;
            }
            if let Some(target) = jump_target(instruction) {
                pending.extend(index_of(instructions, target));
                pending.extend(falls_through(instruction).then_some(index + 1));
                break;
            }
            if !falls_through(instruction) {
                break;
            }
        }
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(code: &[u8], data: &[u8]) -> Vec<u64> {
        let function = 0..code.len() as u64;
        find(&[function], &[(0, code)], &[(0x100, data)])
    }

    #[test]
    fn blocks_start_at_targets_and_after_jumps_but_not_in_padding() {
        let code = [
            0x74, 4,    // 0: je 6
            0x50, // 2: push
            0xc3, // 3: ret
            0x90, 0x90, // 4: padding
            0x50, // 6: push
            0x50, // 7: push
            0x75, 0xfd, // 8: jne 7
            0xc3, // 10: ret
        ];
        assert_eq!(starts(&code, &[]), [0, 2, 6, 7, 10]);
    }

    #[test]
    fn a_jump_from_another_function_starts_a_block() {
        // push; push; ret; and a second function: jmp 1
        let code = [0x50, 0x50, 0xc3, 0xeb, 0xfc];
        assert_eq!(find(&[0..3, 3..5], &[(0, &code)], &[]), [0, 1, 3]);
    }

    #[test]
    fn a_case_that_another_falls_into_is_found_through_the_table() {
        let code = [
            0x48, 0x8d, 0x05, 0xf9, 0, 0, 0, // 0: lea rax, [0x100]
            0xff, 0xe0, // 7: jmp rax
            0x50, 0x50, 0x50, 0xc3, // 9
        ];
        // The third entry lies inside an instruction, so the table has ended.
        let table = [9, 11, 8, 10].map(|case: i32| (case - 0x100).to_le_bytes());
        assert_eq!(starts(&code, table.as_flattened()), [0, 9, 11]);
    }

    #[test]
    fn data_inside_a_function_gets_no_block() {
        // mov eax, [7]; ret; and then data that reads as a jump and pushes.
        let read = [0x8b, 0x05, 1, 0, 0, 0, 0xc3, 0x74, 1, 0x50, 0x50];
        assert_eq!(starts(&read, &[]), [0]);
        // je 3; ret; ret; and then data that is no instruction.
        assert_eq!(starts(&[0x74, 1, 0xc3, 0xc3, 0x50, 0x06], &[]), [0, 2, 3]);
    }

    #[test]
    fn a_jump_into_an_instruction_starts_no_block() {
        // je 3; lock inc dword [rax]; ret
        assert_eq!(starts(&[0x74, 1, 0xf0, 0xff, 0x00, 0xc3], &[]), [0, 2]);
    }

    #[test]
    fn any_two_bytes_give_only_starts_of_instructions() {
        let mut instructions = Vec::new();
        for bytes in (0..=u16::MAX).map(u16::to_le_bytes) {
            let code = [0x74, 2, bytes[0], bytes[1], 0xeb, 0xfc, 0xff, 0xe0];
            decode(&code, 0, &mut instructions);
            for start in starts(&code, &code) {
                let index = index_of(&instructions, start).unwrap();
                assert!(!instructions[index].is_invalid(), "{code:x?}");
            }
        }
    }
}
