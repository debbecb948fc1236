//! Leading the C library's calls straight to the runtime, which spares each of them a signal.
//!
//! The runtime gets the same context as from the kernel, so nothing else needs to know.

use core::arch::global_asm;
use core::cell::Cell;

use env_protocol::place::{THREAD_BYTES, THREADS};
use env_protocol::probes::Mapping;
use env_protocol::rewriting::Shortcut;

use super::stubs::{self, SHORTCUTS, STUB_BYTES, Stub};
use super::{board, code};
use crate::context::{Context, FLOAT_BYTES, FLOAT_NOTES, Registers};
use crate::state::Global;
use crate::trap::Trap;
use crate::{base_replay, memory, sys};

const SYSCALL: [u8; 2] = [0x0f, 0x05];
const SHORT_JUMP: u8 = 0xeb;

/// `xsave` needs this alignment.
#[repr(C, align(64))]
struct Float(Global<Cell<[u8; FLOAT_BYTES as usize]>>);

/// A frame of the kernel's making, in which only the registers change.
static FRAME: Global<Cell<Context>> = Global::zeroed();
static FLOAT: Float = Float(Global::zeroed());
static ARE_IN: Global<Cell<bool>> = Global::zeroed();

// `rcx` holds the address after the `syscall`. It and `r11` are the kernel's to overwrite.
global_asm!(
    ".globl trapline_shortcut",
    "trapline_shortcut:",
    "mov r11, rsp",
    "mov esp, {stack}",
    "pushfq",
    "push rcx", "push r11", "push rcx", "push rax", "push rdx", "push rbx", "push rbp",
    "push rsi", "push rdi", "push r15", "push r14", "push r13", "push r12",
    "push qword ptr [rsp + 13 * 8]",
    "push r10", "push r9", "push r8",
    "cld",
    "mov eax, dword ptr [rip + {float} + {features}]",
    "mov edx, dword ptr [rip + {float} + {features} + 4]",
    "xsave64 [rip + {float}]",
    "mov rdi, rsp",
    "call {called}",
    stack = const THREADS + THREAD_BYTES,
    float = sym FLOAT,
    features = const FLOAT_NOTES.start + 8,
    called = sym called,
);

unsafe extern "C" {
    fn trapline_shortcut();
}

extern "C" fn called(registers: &Registers) -> ! {
    let mut context = Context {
        registers: *registers,
        ..FRAME.get()
    };
    base_replay::trapped(&mut context, Trap::Call);
    context.resume();
    // SAFETY: but for its registers, the context is one that the kernel has made.
    unsafe { sys::trapline_resume(&raw const context) }
}

/// Visits the mapped ones with their numbers and addresses, while their code is writable.
fn each(mut visit: impl FnMut(&Mapping, usize, &Shortcut, u64)) {
    let all = board().shortcuts.items();
    for mapping in code::mapped() {
        let first = all.partition_point(|it| it.get().location < mapping.location);
        let own = (all.iter().enumerate().skip(first)).map_while(|(number, slot)| {
            let shortcut = slot.get();
            Some((
                number,
                shortcut,
                code::address_in(&mapping, shortcut.location)?,
            ))
        });
        let mut own = own.peekable();
        if own.peek().is_some() && code::protect(&mapping, true) {
            own.for_each(|(number, shortcut, at)| visit(&mapping, number, &shortcut, at));
            code::protect(&mapping, false);
        }
    }
}

fn put(mapping: &Mapping, number: usize, shortcut: &Shortcut, address: u64) -> Option<()> {
    let jump_at = address.wrapping_add_signed(shortcut.jump_at.into());
    // The program may have put something else there.
    (memory::read(jump_at) == Some(shortcut.code) && memory::read(address) == Some(SYSCALL))
        .then_some(())?;
    let stub_at = stubs::make_area(mapping)? + SHORTCUTS + number as u64 * STUB_BYTES;
    let mut stub = Stub::at(stub_at);
    if shortcut.is_padding == 0 {
        stub.put(&shortcut.code)?;
    }
    stub.put(&[0x48, 0xb9])?; // mov rcx,
    stub.put(&(address + SYSCALL.len() as u64).to_le_bytes())?;
    stub.put(&[0x41, 0xbb])?; // mov r11d,
    stub.put(&(trapline_shortcut as *const () as u32).to_le_bytes())?;
    stub.put(&[0x41, 0xff, 0xe3])?; // jmp r11
    stub.write()?;
    memory::write(jump_at, &stubs::jump(jump_at, stub_at)?);
    if shortcut.is_padding != 0 {
        let distance = shortcut.jump_at.wrapping_sub(SYSCALL.len() as i8);
        memory::write(address, &[SHORT_JUMP, distance as u8]);
    }
    Some(())
}

pub fn put_in(context: &Context) {
    // Without `xsave`, the kernel's frame has no notes.
    if context.float_bytes() > FLOAT_NOTES.end {
        let float = FLOAT.0.as_ptr() as u64;
        memory::copy(float, context.float, context.float_bytes());
        FRAME.set(Context { float, ..*context });
        ARE_IN.set(true);
        each(|mapping, number, shortcut, address| _ = put(mapping, number, shortcut, address));
    }
}

pub fn take_out() {
    if !ARE_IN.take() {
        return;
    }
    each(|mapping, number, shortcut, address| {
        let jump_at = address.wrapping_add_signed(shortcut.jump_at.into());
        let stub = stubs::area_of(mapping).map(|it| it + SHORTCUTS + number as u64 * STUB_BYTES);
        if stub.is_some_and(|stub| memory::read(jump_at) == stubs::jump(jump_at, stub)) {
            memory::write(jump_at, &shortcut.code);
            memory::write(address, &SYSCALL);
        }
    });
}
