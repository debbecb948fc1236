//! The comparisons in a block, and what a mutant has logged of them.

use env_protocol::rewriting::{
    self as shared, Form, Holder, NEXT_INSTRUCTION, NO_REGISTER, Operand,
};
use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic, OpKind, Register};
use zerocopy::FromBytes;

use super::code::{Code, Decoded, is_call};

/// How many instructions may lie between the steps of one comparison.
const REACH: usize = 8;
const MAX_CASES: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Equal,
    Order,
    /// The second operand is the last index of a switch's table.
    Switch,
}

/// What a program does with two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Meaning {
    pub location: u32,
    pub relation: Relation,
    /// The second operand is part of the code.
    pub is_constant: bool,
    /// What has just been taken from the first, as when a range is checked.
    pub subtracted: u64,
    /// The blocks between which it decides, if it is a branch's.
    pub successors: Option<[u32; 2]>,
}

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub meaning: Meaning,
    is_float: bool,
    pub(super) shared: shared::Comparison,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operands {
    /// Of `width` bytes each.
    Numbers { values: [u64; 2], width: usize },
    /// The starts of two buffers. `count` may be how much of them is compared.
    Buffers { sides: [Vec<u8>; 2], count: u64 },
}

/// One run of a comparison.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Compared {
    pub meaning: Meaning,
    pub operands: Operands,
}

impl Compared {
    /// Reads an entry of the log. `watched` are those on the board.
    pub(super) fn read(entry: &[u8], watched: &[Comparison]) -> Option<Self> {
        let (head, rest) = shared::Compared::read_from_prefix(entry).ok()?;
        let comparison = watched.get(head.number as usize)?;
        let sides: [&[u8]; 2] = rest.split_at_checked(head.lengths[0].into())?.into();
        let number = |bytes: &[u8]| (bytes.iter().rev()).fold(0, |sum, it| sum << 8 | *it as u64);
        let operands = match usize::from(comparison.shared.width) {
            width @ 1..=8 => {
                let values = sides.map(number);
                let whole = values.map(|bits| whole_number(bits, width));
                match whole {
                    [Some(a), Some(b)] if comparison.is_float => Operands::Numbers {
                        values: [a, b],
                        width: 8,
                    },
                    _ => Operands::Numbers { values, width },
                }
            }
            _ => Operands::Buffers {
                sides: sides.map(<[u8]>::to_vec),
                count: head.count,
            },
        };
        let meaning = comparison.meaning;
        Some(Self { meaning, operands })
    }
}

/// The value of a floating-point number, if text would spell it as an integer.
fn whole_number(bits: u64, width: usize) -> Option<u64> {
    let value = match width {
        4 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    };
    (value as i64 as f64 == value).then_some(value as i64 as u64)
}

fn register_number(register: Register) -> u8 {
    match register {
        Register::None => NO_REGISTER,
        Register::RIP => NEXT_INSTRUCTION,
        _ => register.full_register().number() as u8,
    }
}

fn operand(instruction: &Instruction, index: u32) -> Option<Operand> {
    let (register, base) = (instruction.op_register(index), instruction.memory_base());
    let (holder, base, value) = match instruction.op_kind(index) {
        OpKind::Register if (Register::AH..=Register::BH).contains(&register) => {
            (Holder::HighByte, register, 0)
        }
        OpKind::Register if register.is_gpr() => (Holder::Register, register, 0),
        OpKind::Register if register.is_xmm() && register.number() < 16 => {
            (Holder::Vector, register, 0)
        }
        OpKind::Memory if matches!(instruction.segment_prefix(), Register::FS | Register::GS) => {
            return None;
        }
        OpKind::Memory if base == Register::RIP => {
            let address = instruction.ip_rel_memory_address();
            (
                Holder::Memory,
                base,
                address.wrapping_sub(instruction.next_ip()),
            )
        }
        OpKind::Memory if base == Register::None || base.is_gpr64() => {
            (Holder::Memory, base, instruction.memory_displacement64())
        }
        _ => {
            let value = instruction.try_immediate(index).ok()?;
            (Holder::Constant, Register::None, value)
        }
    };
    Some(Operand {
        holder: holder as u8,
        base: register_number(base),
        index: register_number(instruction.memory_index()),
        scale: instruction.memory_index_scale() as u8,
        value: value as i32,
    })
}

fn is_test_of_itself(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Test
        && instruction.op0_kind() == OpKind::Register
        && instruction.op0_register() == instruction.op1_register()
}

/// Whether the first use of flags after a call looks at whether its result is zero.
fn is_tested(after: &[Decoded]) -> bool {
    let mut near = after.iter().take(REACH).map(|it| &it.instruction);
    let first = near.find(|it| it.rflags_modified() != 0 || is_call(it));
    first.is_some_and(|it| {
        is_test_of_itself(it)
            || it.mnemonic() == Mnemonic::Cmp && it.try_immediate(1).ok() == Some(0)
    })
}

/// The instruction that uses a result. Differences may be joined and tested on the way, as in an
/// inlined `memcmp`.
fn reader<'a>(after: &'a [Decoded], is_difference: bool) -> Option<&'a Instruction> {
    use Mnemonic::{Or, Test, Xor};
    let mut near = after.iter().take(REACH).map(|it| &it.instruction);
    let passes = |it: &Instruction| {
        !is_call(it)
            && (it.rflags_modified() == 0
                || is_difference && matches!(it.mnemonic(), Or | Test | Xor))
    };
    near.find(|it| it.rflags_read() != 0 || !passes(it))
        .filter(|it| it.rflags_read() != 0)
}

fn leads_to_indirect_jump(code: Code, location: u64, reach: usize) -> bool {
    let mut flows = (code.from(location).take(reach)).map(|it| it.instruction.flow_control());
    flows.find(|it| *it != FlowControl::Next) == Some(FlowControl::IndirectBranch)
}

/// What the instructions before a comparison have last taken from its register.
fn subtracted(before: &[Decoded], register: Register) -> Option<u64> {
    let mut near = before.iter().rev().take(3).map(|it| &it.instruction);
    let last = near.find(|it| it.op0_register().full_register() == register.full_register())?;
    match last.mnemonic() {
        _ if register == Register::None => None,
        Mnemonic::Sub => last.try_immediate(1).ok(),
        Mnemonic::Add => last.try_immediate(1).ok().map(u64::wrapping_neg),
        Mnemonic::Lea if last.memory_index() == Register::None => {
            Some(last.memory_displacement64().wrapping_neg())
        }
        _ => None,
    }
}

impl Comparison {
    fn new(at: &Decoded, form: Form) -> Self {
        let mut shared = shared::Comparison {
            location: at.location(),
            length: at.bytes.len() as u8,
            relative_at: at.relative_at,
            original: at.bytes[0],
            form: form as u8,
            ..Default::default()
        };
        shared.code[..at.bytes.len()].copy_from_slice(at.bytes);
        let meaning = Meaning {
            location: at.location(),
            relation: Relation::Equal,
            is_constant: false,
            subtracted: 0,
            successors: None,
        };
        Self {
            meaning,
            is_float: false,
            shared,
        }
    }

    /// Any function whose result is tested may be `memcmp`, `strcmp` or the program's own like.
    fn of_call(code: Code, at: &Decoded, after: &[Decoded]) -> Option<Self> {
        let instruction = &at.instruction;
        // A library's function is called through a stub, perhaps after an `endbr64`.
        let is_tail_call = instruction.is_jmp_near()
            && leads_to_indirect_jump(code, instruction.near_branch_target(), 2);
        let mut found = match is_tail_call {
            true => Self::new(at, Form::TailCall),
            false if is_call(instruction) && is_tested(after) => Self::new(at, Form::Call),
            false => return None,
        };
        let shared = &mut found.shared;
        if instruction.is_call_near_indirect() {
            // The return address is pushed first, which would move such an operand.
            (instruction.memory_base() != Register::RSP).then_some(())?;
            let opcode = at.bytes.iter().position(|byte| *byte == 0xff)?;
            shared.code[opcode + 1] ^= 0x30;
        } else {
            shared.relative_at = shared.length - 4;
            shared.code[usize::from(shared.relative_at) - 1] = 0xe9;
        }
        Some(found)
    }

    fn of_operands(
        code: Code,
        before: &[Decoded],
        at: &Decoded,
        after: &[Decoded],
    ) -> Option<Self> {
        use Mnemonic::*;
        let it = &at.instruction;
        let (first, second) = (it.op0_register(), it.op1_register());
        let size = match it.op0_kind() {
            OpKind::Register => first.size(),
            _ => it.memory_size().size(),
        };
        let is_result = || {
            before
                .iter()
                .rev()
                .take(3)
                .any(|it| is_call(&it.instruction))
        };
        let (width, is_float) = match it.mnemonic() {
            Cmp => (size, false),
            Sub | Xor if first.is_gpr() && first != second && first != Register::RSP => {
                (size, false)
            }
            // A sum that must be zero.
            Test if is_test_of_itself(it) && size < 8 && !is_result() => (size, false),
            Ucomisd | Comisd | Vucomisd | Vcomisd => (8, true),
            Ucomiss | Comiss | Vucomiss | Vcomiss => (4, true),
            Pcmpeqb if first != second => (16, false),
            _ => return None,
        };
        let is_difference = matches!(it.mnemonic(), Sub | Xor);
        let reader = reader(after, is_difference);
        if is_difference && reader.is_none() {
            return None;
        }
        let mut found = Self::new(at, Form::Operands);
        let mut operands = [operand(it, 0)?, operand(it, 1)?];
        if it.mnemonic() == Test {
            operands[1] = Operand {
                holder: Holder::Constant as u8,
                ..Operand::default()
            };
        }
        (found.shared.operands, found.shared.width) = (operands, width as u8);
        found.is_float = is_float;
        let meaning = &mut found.meaning;
        meaning.is_constant = operands[1].holder == Holder::Constant as u8;
        if meaning.is_constant {
            meaning.subtracted = subtracted(before, first).unwrap_or(0);
        }
        let jump = reader.filter(|it| it.is_jcc_short_or_near());
        let ways = jump.map(|it| [it.next_ip(), it.near_branch_target()]);
        meaning.successors = ways.map(|ways| ways.map(|way| way as u32));
        let is_switch = |way: usize| {
            meaning.is_constant
                && (operands[1].value as u64) < MAX_CASES
                && ways.is_some_and(|ways| leads_to_indirect_jump(code, ways[way], REACH))
        };
        meaning.relation = match reader.map(Instruction::condition_code) {
            Some(ConditionCode::e | ConditionCode::ne) => Relation::Equal,
            Some(ConditionCode::a) if is_switch(0) => Relation::Switch,
            Some(ConditionCode::be) if is_switch(1) => Relation::Switch,
            _ if it.mnemonic() == Pcmpeqb => Relation::Equal,
            _ => Relation::Order,
        };
        Some(found)
    }
}

pub(super) fn find(code: Code, block: &[Decoded]) -> Vec<Comparison> {
    let each = block.iter().enumerate().filter_map(|(index, at)| {
        let (before, after) = (&block[..index], &block[index + 1..]);
        Comparison::of_call(code, at, after)
            .or_else(|| Comparison::of_operands(code, before, at, after))
    });
    each.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn comparisons(code: &[&[u8]]) -> Vec<Comparison> {
        let bytes = code.concat();
        let (code, block) = Code::with_first_block(&bytes);
        find(code, &block)
    }

    #[test]
    fn a_switch_is_known_by_its_table_and_tells_its_first_case() {
        let found = comparisons(&[
            b"\x83\xe8\x41", // sub eax, 0x41
            b"\x3c\x19",     // cmp al, 25
            b"\x77\x02",     // ja
            b"\xff\xe2",     // jmp rdx
        ]);
        let meanings = found.iter().map(|it| it.meaning);
        let expected = Meaning {
            location: 3,
            relation: Relation::Switch,
            is_constant: true,
            subtracted: 0x41,
            successors: Some([7, 9]),
        };
        assert_eq!(Vec::from_iter(meanings), [expected]);
    }

    #[test]
    fn a_call_counts_only_if_its_result_is_tested_and_then_runs_as_a_jump() {
        let (direct, indirect) = (b"\xe8\x10\0\0\0", b"\xff\xd3");
        let found = comparisons(&[direct, direct, b"\x85\xc0", indirect, b"\x85\xc0"]);
        let [direct, indirect] = [0, 1].map(|index| found[index].shared);
        assert_eq!((found.len(), direct.location), (2, 5));
        assert_eq!((direct.code[0], direct.relative_at), (0xe9, 1));
        assert_eq!(indirect.code[..2], *b"\xff\xe3");
    }

    #[test]
    fn a_difference_counts_only_if_it_decides_something() {
        // xor eax, [rdi]; xor edx, [rdi + 4]; or eax, edx; and then a jump or a return.
        let joined = b"\x33\x07\x33\x57\x04\x09\xd0";
        assert_eq!(comparisons(&[joined, b"\x74\0"]).len(), 2);
        assert!(comparisons(&[joined, b"\xc3"]).is_empty());
    }
}
