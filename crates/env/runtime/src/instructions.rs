//! Instructions whose results differ from run to run, and which are made to fault.

use core::arch::x86_64::{__cpuid_count, __rdtscp, _rdtsc};

use env_protocol::instruction::{CPUID, MARK, RDRAND, RDTSC, RDTSCP};
use linux_raw_sys::general::{__NR_getrandom, __NR_prctl};
use linux_raw_sys::prctl::{PR_SET_TSC, PR_TSC_ENABLE, PR_TSC_SIGSEGV};

use crate::context::Registers;
use crate::memory;
use crate::sys::sys;

const CARRY: u64 = 1;
const ARITHMETIC_FLAGS: u64 = 0x8d5;

#[derive(Clone, Copy)]
pub struct Instruction {
    pub number: u32,
    length: u64,
    /// For `rdrand`: the register, and the bits of it that are filled.
    register: u8,
    bits: u64,
}

pub fn trap_time_stamps(trap: bool) {
    sys!(
        __NR_prctl,
        PR_SET_TSC,
        if trap { PR_TSC_SIGSEGV } else { PR_TSC_ENABLE }
    );
}

impl Instruction {
    pub fn at(address: u64) -> Option<Self> {
        let byte = |offset: u64| memory::read::<u8>(address.wrapping_add(offset));
        let plain = |number, length| {
            Some(Self {
                number,
                length,
                register: 0,
                bits: 0,
            })
        };
        match (byte(0)?, byte(1)?) {
            (0x0f, 0x31) => return plain(RDTSC, 2),
            (0x0f, 0x01) if byte(2)? == 0xf9 => return plain(RDTSCP, 3),
            (MARK, 0xa2) => return plain(CPUID, 2),
            _ => {}
        }
        let short = byte(0)? == 0x66;
        let rex = byte(short.into()).filter(|byte| byte & 0xf0 == 0x40);
        let opcode = u64::from(short) + u64::from(rex.is_some());
        let [MARK, 0xc7, operand @ 0xf0..=0xff] = memory::read::<[u8; 3]>(address + opcode)? else {
            return None;
        };
        let rex = rex.unwrap_or(0);
        let bits = match (rex & 8 != 0, short) {
            (true, _) => u64::MAX,
            (false, true) => 0xffff,
            (false, false) => 0xffff_ffff,
        };
        Some(Self {
            number: RDRAND,
            length: opcode + 3,
            register: (rex & 1) << 3 | operand & 7,
            bits,
        })
    }

    /// Its form in one word, so that a replay need not decode code that holds breakpoints.
    pub fn form(&self) -> u64 {
        self.length | u64::from(self.register) << 8 | u64::from(self.bits.count_ones()) << 16
    }

    pub fn from_form(number: u32, form: u64) -> Self {
        let bits = !u64::MAX.unbounded_shl((form >> 16) as u32);
        Self {
            number,
            length: form & 0xff,
            register: (form >> 8) as u8,
            bits,
        }
    }

    /// Gets real results, for `rax`, `rbx`, `rcx` and `rdx`.
    pub fn run(&self, registers: &Registers) -> [u64; 4] {
        match self.number {
            CPUID => {
                let (leaf, part) = (registers.rax as u32, registers.rcx as u32);
                let mut found = __cpuid_count(leaf, part);
                // Programs do without transactions and `rdpid`, whose outcomes cannot be trapped.
                // Code that is made at run time is not marked, so `rdrand` and `rdseed` go too.
                match (leaf, part) {
                    (1, _) => found.ecx &= !(1 << 30),
                    (7, 0) => {
                        found.ebx &= !(1 << 4 | 1 << 11 | 1 << 18);
                        found.ecx &= !(1 << 22);
                    }
                    _ => {}
                }
                [found.eax, found.ebx, found.ecx, found.edx].map(u64::from)
            }
            RDRAND => {
                let mut value = 0u64;
                sys!(__NR_getrandom, &raw mut value, 8, 0);
                [value, 0, 0, 0]
            }
            _ => {
                let mut processor = 0;
                trap_time_stamps(false);
                // SAFETY: the counter may be read again, and `rdtscp` runs only where the
                // program's own was trapped and not refused as unknown.
                let time = unsafe {
                    if self.number == RDTSCP {
                        __rdtscp(&raw mut processor)
                    } else {
                        _rdtsc()
                    }
                };
                trap_time_stamps(true);
                [time & 0xffff_ffff, 0, processor.into(), time >> 32]
            }
        }
    }

    pub fn complete(&self, registers: &mut Registers, [a, b, c, d]: [u64; 4]) {
        registers.rip += self.length;
        match self.number {
            RDTSC => (registers.rax, registers.rdx) = (a, d),
            RDTSCP => (registers.rax, registers.rcx, registers.rdx) = (a, c, d),
            CPUID => (registers.rax, registers.rbx, registers.rcx, registers.rdx) = (a, b, c, d),
            _ => {
                let target = registers.numbered(self.register);
                let kept = if self.bits == 0xffff {
                    *target & !self.bits
                } else {
                    0
                };
                *target = kept | a & self.bits;
                registers.flags = registers.flags & !ARITHMETIC_FLAGS | CARRY;
            }
        }
    }
}
