//! Making machine code: mostly the instructions that a hypervisor has to emulate.

use rand::Rng as _;
use syzlang::Machine;

use super::dice::Dice;
use super::{Rng, bytes, ints};

/// What follows an opcode.
#[derive(Clone, Copy)]
enum Tail {
    Nothing,
    Byte,
    /// A ModRM byte that names two registers.
    Registers,
    /// One that names the memory which a register points to, and holds this part of the opcode.
    Memory(u8),
}

use Tail::{Byte, Memory, Nothing, Registers};

/// None of these enters the kernel but by a fault.
const ORDINARY: &[(&[u8], Tail)] = &[
    (&[0x01], Registers),           // add
    (&[0x09], Registers),           // or
    (&[0x21], Registers),           // and
    (&[0x31], Registers),           // xor
    (&[0x39], Registers),           // cmp
    (&[0x89], Registers),           // mov
    (&[0x89], Memory(0)),           // mov to memory
    (&[0x8b], Memory(0)),           // mov from memory
    (&[0xf0, 0xff], Memory(0)),     // lock inc
    (&[0x0f, 0xae], Memory(0)),     // fxsave
    (&[0x0f, 0xae], Memory(1)),     // fxrstor
    (&[0xf3, 0xa4], Nothing),       // rep movsb
    (&[0xf3, 0x90], Nothing),       // pause
    (&[0x9c, 0x9d], Nothing),       // pushf; popf
    (&[0x0f, 0xa2], Nothing),       // cpuid
    (&[0x0f, 0x31], Nothing),       // rdtsc
    (&[0x0f, 0x01, 0xd0], Nothing), // xgetbv
];

const PRIVILEGED: &[(&[u8], Tail)] = &[
    (&[0x0f, 0x30], Nothing),       // wrmsr
    (&[0x0f, 0x32], Nothing),       // rdmsr
    (&[0x0f, 0x33], Nothing),       // rdpmc
    (&[0x0f, 0x20], Registers),     // mov from a control register
    (&[0x0f, 0x22], Registers),     // mov to one
    (&[0x0f, 0x21], Registers),     // mov from a debug register
    (&[0x0f, 0x23], Registers),     // mov to one
    (&[0x8e], Registers),           // mov to a segment register
    (&[0x0f, 0x00], Registers),     // lldt, ltr and their kin
    (&[0x0f, 0x01], Memory(0)),     // sgdt
    (&[0x0f, 0x01], Memory(2)),     // lgdt
    (&[0x0f, 0x01], Memory(3)),     // lidt
    (&[0x0f, 0x01], Memory(6)),     // lmsw
    (&[0x0f, 0x01], Memory(7)),     // invlpg
    (&[0x0f, 0x01], Registers),     // vmcall, vmrun, xsetbv, swapgs and their kin
    (&[0x0f, 0x01, 0xc1], Nothing), // vmcall
    (&[0x0f, 0x01, 0xd9], Nothing), // vmmcall
    (&[0x0f, 0xc7], Memory(6)),     // vmptrld
    (&[0x0f, 0x79], Registers),     // vmwrite
    (&[0x0f, 0x09], Nothing),       // wbinvd
    (&[0x0f, 0xaa], Nothing),       // rsm
    (&[0x0f, 0x05], Nothing),       // syscall
    (&[0x0f, 0x34], Nothing),       // sysenter
    (&[0xe4], Byte),                // in from a fixed port
    (&[0xe6], Byte),                // out to one
    (&[0xed], Nothing),             // in
    (&[0xef], Nothing),             // out
    (&[0xf3, 0x6e], Nothing),       // rep outsb
    (&[0xcd], Byte),                // int
    (&[0xcf], Nothing),             // iret
    (&[0xfa], Nothing),             // cli
    (&[0xfb], Nothing),             // sti
    (&[0xf4], Nothing),             // hlt
];

/// The first numbers of the ranges of model-specific registers: architectural, MTRR, VMX, x2APIC,
/// Hyper-V, KVM, long mode and AMD.
const MSR_RANGES: &[u32] = &[
    0,
    0x200,
    0x480,
    0x800,
    0x4000_0000,
    0x4b56_4d00,
    0xc000_0080,
    0xc001_0000,
];
/// `mov` of a number to the first register. The next seven opcodes are for the others.
const LOAD: u8 = 0xb8;
const ECX: u8 = 1;
const WIDE_OPERAND: u8 = 0x66;
const RETURN: u8 = 0xc3;

pub(super) fn routine(rng: &mut Rng, machine: Machine) -> Vec<u8> {
    let mut code = Vec::new();
    for _ in 0..=rng.magnitude(15) {
        code.extend(instruction(rng, machine));
    }
    code.extend(matches!(machine, Machine::Process(_)).then_some(RETURN));
    code
}

pub(super) fn mutate(rng: &mut Rng, code: &mut Vec<u8>, machine: Machine) {
    match rng.index(3) {
        // Only the two ends are sure to lie between instructions.
        0 => drop(code.splice(..0, instruction(rng, machine))),
        1 => code.extend(instruction(rng, machine)),
        _ => bytes::mutate(rng, code, (0, u64::MAX)),
    }
}

fn instruction(rng: &mut Rng, machine: Machine) -> Vec<u8> {
    let (is_narrow, is_privileged) = match machine {
        Machine::Other => return rng.next_u32().to_le_bytes().to_vec(),
        Machine::Process(_) => (false, false),
        Machine::X86Real => (true, true),
        Machine::X86(bits) => (bits == 16, true),
    };
    if rng.percent(35) {
        let (register, number) = if is_privileged && rng.percent(40) {
            (ECX, rng.pick(MSR_RANGES) + rng.magnitude(0x1ff) as u32)
        } else {
            (rng.index(8) as u8, ints::any(rng, 32) as u32)
        };
        let prefix = is_narrow.then_some(WIDE_OPERAND).into_iter();
        return (prefix.chain([LOAD + register]).chain(number.to_le_bytes())).collect();
    }
    let (opcode, tail) = if is_privileged && rng.percent(70) {
        rng.pick(PRIVILEGED)
    } else {
        rng.pick(ORDINARY)
    };
    let last = match tail {
        Nothing => None,
        Byte => Some(ints::any(rng, 8) as u8),
        Registers => Some(0xc0 | rng.index(64) as u8),
        // The first four forms take no displacement in any mode.
        Memory(part) => Some((part << 3) | rng.index(4) as u8),
    };
    opcode.iter().copied().chain(last).collect()
}
