//! Unwinding a copy of a stack.

use rustc_hash::FxHashMap;
use symbols::unwind::{Caller, RBP, RIP, RSP, Registers};
use zerocopy::IntoBytes;

use super::evidence::Memory;
use crate::probes::Plan;

/// Enough to see many turns of a recursion through a dozen functions.
const MAX_FRAMES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Frame {
    pub address: u64,
    /// The module, and an address in its file that lies within the running instruction or call.
    pub place: Option<(usize, u64)>,
}

impl Frame {
    pub fn symbol<'a>(&self, plan: &'a Plan) -> Option<&'a str> {
        self.place
            .and_then(|(module, at)| plan.module(module).symbol(at))
    }
}

pub(super) struct Unwinder<'a> {
    pub plan: &'a Plan,
    pub mapped: &'a [u32],
}

impl Unwinder<'_> {
    /// The frame of the instruction that holds this address.
    pub fn frame(&self, address: u64) -> Frame {
        Frame {
            address,
            place: self.plan.resolve(self.mapped, address),
        }
    }

    /// The innermost first. With `after`, `rip` has already passed the instruction that counts.
    pub fn stack(&self, registers: &[u64; 17], after: bool, memory: &Memory) -> Vec<Frame> {
        self.unwind(registers.map(Some), after, memory)
    }

    /// The stack of a call to the allocator.
    pub fn callers(&self, caller: &env_protocol::probes::Caller) -> Vec<Frame> {
        if caller.rsp == 0 {
            return Vec::new();
        }
        let mut registers = [None; 17];
        registers[RIP] = Some(caller.stack[0]);
        registers[RSP] = caller.rsp.checked_add(8);
        registers[RBP] = Some(caller.rbp);
        let memory = Memory(vec![(caller.rsp, caller.stack.as_bytes().to_vec())]);
        self.unwind(registers, true, &memory)
    }

    fn unwind(&self, mut registers: Registers, mut after: bool, memory: &Memory) -> Vec<Frame> {
        let mut frames = Vec::new();
        while let Some(address) = registers[RIP].filter(|_| frames.len() < MAX_FRAMES) {
            let frame = Frame {
                address,
                ..self.frame(address.wrapping_sub(after.into()))
            };
            let table = frame
                .place
                .map(|(module, at)| (&self.plan.module(module).unwind, at));
            let caller = match table {
                Some((table, at)) if table.function(at).is_some() => {
                    table.caller(at, &registers, &|address| memory.word(address))
                }
                Some(_) => by_frame_pointer(&registers, memory),
                // A call through a bad pointer has pushed its return address, and nothing else.
                None if !after => popped(registers, registers[RSP], memory),
                None => None,
            };
            // After an overflow, what lies in a return address's place may happen to point at code.
            let returns = |(module, at)| self.plan.module(module).ends_call(at);
            let signalled = caller.as_ref().is_some_and(|it| it.interrupted);
            if after && !frames.is_empty() && !signalled && !frame.place.is_some_and(returns) {
                frames.push(Frame {
                    address,
                    place: None,
                });
                break;
            }
            frames.push(frame);
            let rises = |it: &Caller| it.interrupted || it.registers[RSP] > registers[RSP];
            let Some(caller) = caller.filter(rises) else {
                break;
            };
            (registers, after) = (caller.registers, !caller.interrupted);
        }
        frames
    }
}

/// The caller whose return address lies at `slot`.
fn popped(mut registers: Registers, slot: Option<u64>, memory: &Memory) -> Option<Caller> {
    registers[RIP] = Some(memory.word(slot?)?);
    registers[RSP] = slot?.checked_add(8);
    Some(Caller {
        registers,
        interrupted: false,
    })
}

fn by_frame_pointer(registers: &Registers, memory: &Memory) -> Option<Caller> {
    let (pointer, mut registers) = (registers[RBP]?, *registers);
    registers[RBP] = memory.word(pointer);
    popped(registers, pointer.checked_add(8), memory)
}

/// The function that a recursion passes through most, wherever in it the stack ran out.
pub(super) fn recursing(frames: &[Frame], plan: &Plan) -> Option<Frame> {
    let mut counts = FxHashMap::<_, usize>::default();
    for (module, address) in frames.iter().filter_map(|frame| frame.place) {
        let function = plan.module(module).function(address);
        *counts.entry((module, function)).or_default() += 1;
    }
    let most = counts.values().copied().max().filter(|most| *most >= 3)?;
    // The functions of one cycle differ by a turn, according to where the stack is cut.
    let cycle = counts.into_iter().filter(|(_, count)| count + 1 >= most);
    let place = cycle
        .map(|(place, _)| place)
        .min_by_key(|place| (plan.module(place.0).is_runtime(), *place));
    Some(Frame { address: 0, place })
}
