//! A thread's registers, as the kernel lays them out for a signal handler.

use core::arch::asm;
use core::mem::offset_of;

use env_protocol::plain;

use crate::memory;

/// The length of the `syscall` instruction.
const SYSCALL_BYTES: u64 = 2;

/// Room for the extended state of any processor, tile registers included.
pub const FLOAT_BYTES: u64 = 16 << 10;
/// The part of the state in which the kernel describes the rest.
pub const FLOAT_NOTES: core::ops::Range<u64> = 464..512;
const FLOAT_MAGIC: u32 = 0x4650_5853;

plain! {
    Registers {
        r8: u64,
        r9: u64,
        r10: u64,
        r11: u64,
        r12: u64,
        r13: u64,
        r14: u64,
        r15: u64,
        rdi: u64,
        rsi: u64,
        rbp: u64,
        rbx: u64,
        rdx: u64,
        rax: u64,
        rcx: u64,
        rsp: u64,
        rip: u64,
        flags: u64,
    }

    /// `stack_t`
    Stack {
        base: u64,
        flags: u64,
        length: u64,
    }

    /// What the processor said of the thread's last fault.
    Fault {
        error: u64,
        trap: u64,
        old_mask: u64,
        address: u64,
    }

    /// `ucontext_t`
    Context {
        flags: u64,
        link: u64,
        stack: Stack,
        registers: Registers,
        segments: u64,
        fault: Fault,
        /// The address of the floating-point and vector registers.
        float: u64,
        reserved: [u64; 8],
        mask: u64,
    }

    /// `siginfo_t`
    Info {
        signal: u32,
        error: u32,
        code: i32,
        padding: u32,
        /// Where a fault was. For a signal that was sent, the sender's id is in the low half.
        address: u64,
        /// Of a trapped call.
        call: u32,
        architecture: u32,
        rest: [u32; 24],
    }
}

impl Registers {
    /// The register that an instruction names by this number.
    pub fn numbered(&mut self, number: u8) -> &mut u64 {
        match number {
            0 => &mut self.rax,
            1 => &mut self.rcx,
            2 => &mut self.rdx,
            3 => &mut self.rbx,
            4 => &mut self.rsp,
            5 => &mut self.rbp,
            6 => &mut self.rsi,
            7 => &mut self.rdi,
            8 => &mut self.r8,
            9 => &mut self.r9,
            10 => &mut self.r10,
            11 => &mut self.r11,
            12 => &mut self.r12,
            13 => &mut self.r13,
            14 => &mut self.r14,
            _ => &mut self.r15,
        }
    }
}

impl Context {
    /// The number and arguments of the call that has trapped.
    pub fn call(&self) -> (u32, [u64; 6]) {
        let at = &self.registers;
        (
            at.rax as u32,
            [at.rdi, at.rsi, at.rdx, at.r10, at.r8, at.r9],
        )
    }

    /// Makes the program run the call that has trapped once more.
    pub fn rewind(&mut self) {
        self.registers.rip -= SYSCALL_BYTES;
    }

    /// Goes on from this frame of the kernel's as `rt_sigreturn` would, but leaves the signal mask
    /// alone. It returns if only the kernel can do that.
    pub fn resume(&self) {
        // SAFETY: the frame's floating-point area has these notes, at a multiple of their size.
        let [magic, _, low, high] =
            unsafe { *((self.float + FLOAT_NOTES.start) as *const [u32; 4]) };
        // The kernel knows what to do with an address that `iretq` would fault on.
        if magic != FLOAT_MAGIC || self.registers.rip >> 47 != 0 {
            return;
        }
        // SAFETY: the handler's stack holds nothing that must be dropped. The stack pointer stays
        // below the frame to the end, so a signal in between does not overwrite it.
        unsafe {
            asm!(
                "xrstor64 [rsi]",
                "movzx eax, word ptr [rdi + {segments} + 6]", "push rax",
                "push qword ptr [rdi + 120]",
                "push qword ptr [rdi + 136]",
                "movzx eax, word ptr [rdi + {segments}]", "push rax",
                "push qword ptr [rdi + 128]",
                "mov r8, [rdi]", "mov r9, [rdi + 8]", "mov r10, [rdi + 16]", "mov r11, [rdi + 24]",
                "mov r12, [rdi + 32]", "mov r13, [rdi + 40]", "mov r14, [rdi + 48]",
                "mov r15, [rdi + 56]", "mov rsi, [rdi + 72]", "mov rbp, [rdi + 80]",
                "mov rbx, [rdi + 88]", "mov rdx, [rdi + 96]", "mov rax, [rdi + 104]",
                "mov rcx, [rdi + 112]", "mov rdi, [rdi + 64]",
                "iretq",
                segments = const offset_of!(Self, segments) - offset_of!(Self, registers),
                in("rdi") &raw const *self as u64 + offset_of!(Self, registers) as u64,
                in("rsi") self.float, in("eax") low, in("edx") high,
                options(noreturn),
            )
        }
    }

    pub fn float_bytes(&self) -> u64 {
        match memory::read::<[u32; 2]>(self.float + FLOAT_NOTES.start) {
            Some([FLOAT_MAGIC, length]) => u64::from(length).min(FLOAT_BYTES),
            _ => FLOAT_NOTES.end,
        }
    }

    /// Takes floating-point registers from another frame, and keeps this frame's own markers.
    pub fn load_float(&mut self, from: u64) {
        let rest = self.float_bytes().saturating_sub(FLOAT_NOTES.end + 4);
        memory::copy(self.float, from, FLOAT_NOTES.start);
        memory::copy(
            self.float + FLOAT_NOTES.end,
            from.wrapping_add(FLOAT_NOTES.end),
            rest,
        );
    }

    /// Gives the x87 and SSE registers the values with which programs and handlers start.
    pub fn reset_float(&mut self) {
        let mut legacy = [0u32; 104];
        legacy[0] = 0x37f;
        legacy[6] = 0x1f80;
        legacy[7] = memory::read(self.float + 28).unwrap_or(0);
        memory::write(self.float, &legacy);
    }
}
