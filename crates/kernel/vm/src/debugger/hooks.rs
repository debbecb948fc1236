//! The kernel functions that its reports pass through, and the registers of the code at fault.
//!
//! gdb cannot unwind through an exception, an interrupt or a switch of tasks. So the registers that
//! the kernel saved there are noted during the report, and put back into the processor at its end.

use std::collections::BTreeMap;
use std::io;

use object::ObjectSymbol;
use symbols::Binary;

use super::stub::{RBP, RBX, RDI, RIP, RSP, Stub};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// A report that has begun is as good as over.
    Panic,
    /// The end of a panic, and of the guest.
    Restart,
    /// A report may just have ended, and the kernel is about to carry on.
    Taint,
    /// Its first argument is a `pt_regs`.
    Registers,
    /// The same, before anything is printed.
    Nmi,
    /// Its first argument is a task whose stack it reads, or null.
    Task,
    /// It prints the stack of its caller. A report may end with that.
    Dump,
    /// Where that returns to.
    AfterDump,
}

const HOOKS: [(&str, Hook); 9] = [
    ("panic", Hook::Panic),
    ("emergency_restart", Hook::Restart),
    ("add_taint", Hook::Taint),
    ("show_regs", Hook::Registers),
    ("nmi_panic", Hook::Nmi),
    ("stack_trace_save_tsk", Hook::Task),
    ("show_stack", Hook::Task),
    ("dump_stack", Hook::Dump),
    ("dump_stack_lvl", Hook::Dump),
];

const SWITCH: &str = "__switch_to_asm";
/// `mov %rsp, OFFSET(%rdi)`, by which that function saves a task's stack pointer.
const SAVE_STACK: [u8; 3] = [0x48, 0x89, 0xa7];

/// gdb's number for the register in each word of `struct pt_regs`, up to the stack pointer.
#[rustfmt::skip]
const PT_REGS: [Option<usize>; 20] = [
    Some(15), Some(14), Some(13), Some(12), Some(RBP), Some(RBX), Some(11), Some(10), Some(9), Some(8),
    Some(0), Some(2), Some(3), Some(4), Some(5), None, Some(RIP), None, None, Some(RSP),
];
const CODE_SEGMENT_OFFSET: u64 = 17 * 8;
/// The same for `struct inactive_task_frame`.
const TASK_FRAME: [usize; 7] = [15, 14, 13, 12, RBX, RBP, RIP];

/// Values by gdb's numbers.
pub type Registers = Vec<(usize, u64)>;

pub struct Hooks {
    pub at: BTreeMap<u64, Hook>,
    /// Where in a task its stack pointer is saved. Reduced debug information does not say.
    stack_offset: Option<u32>,
    /// The addresses of `printk` and of an empty string.
    printk: Option<(u64, u64)>,
}

impl Hooks {
    pub fn find(vmlinux: &Binary<'_>) -> Self {
        let functions = vmlinux.functions();
        let named = |name| functions.iter().find(|it| it.symbol == name);
        let at = (HOOKS.iter()).filter_map(|&(name, hook)| Some((named(name)?.range.start, hook)));
        let stack_offset = named(SWITCH).and_then(|function| {
            let code = vmlinux.code(function)?;
            let start = memchr::memmem::find(code, &SAVE_STACK)? + SAVE_STACK.len();
            Some(u32::from_le_bytes(*code[start..].first_chunk()?))
        });
        let zeros = (vmlinux.symbols()).find(|it| it.name() == Ok("empty_zero_page"));
        Self {
            printk: (named("_printk").map(|it| it.range.start)).zip(zeros.map(|it| it.address())),
            at: at.collect(),
            stack_offset,
        }
    }

    /// Linux holds a stack trace back from the console until its next message. This makes the
    /// processor, which has just returned from a call, print an empty one and come back.
    pub fn flush_console(&self, stub: &mut Stub) -> io::Result<bool> {
        let Some((printk, nothing)) = self.printk else {
            return Ok(false);
        };
        let (here, top) = (stub.register(RIP)?, stub.register(RSP)?.wrapping_sub(8));
        stub.set_word(top, here)?;
        for (number, value) in [(RSP, top), (RDI, nothing), (RIP, printk)] {
            stub.set_register(number, value)?;
        }
        Ok(true)
    }

    /// Those of a task that sleeps.
    pub fn task_registers(&self, stub: &mut Stub, task: u64) -> io::Result<Option<Registers>> {
        let Some(offset) = self.stack_offset.filter(|_| task != 0) else {
            return Ok(None);
        };
        let (mut stack, mut all) = (stub.word(task.wrapping_add(offset.into()))?, Vec::new());
        for number in TASK_FRAME {
            all.push((number, stub.word(stack)?));
            stack = stack.wrapping_add(8);
        }
        all.push((RSP, stack));
        Ok(Some(all))
    }
}

/// Those in a `pt_regs`, unless they are a program's.
pub fn saved_registers(stub: &mut Stub, address: u64) -> io::Result<Option<Registers>> {
    let segment = stub.word(address.wrapping_add(CODE_SEGMENT_OFFSET))? as u16;
    if segment == 0 || segment & 3 != 0 {
        return Ok(None);
    }
    let fields = (0..).zip(PT_REGS).filter_map(|(at, it)| Some((at, it?)));
    let read = |(at, number): (u64, _)| Ok((number, stub.word(address.wrapping_add(8 * at))?));
    fields.map(read).collect::<io::Result<_>>().map(Some)
}
