//! What the agent would be sent, call by call.

use kernel_protocol::refusal::refusal;
use kernel_protocol::step::{Encoding, Operand, Step};
use program::Program;
use syzlang::Target;

/// The steps of one call.
pub struct Steps {
    /// With their bytes, which a [`Step::Write`] only borrows.
    writes: Vec<(Step<'static>, Vec<u8>)>,
    pub number: u32,
    /// The seventh is only for pseudo-calls.
    pub registers: [Operand; 7],
    pub slot: Option<u8>,
    /// The numbers to read after the call: offset, encoding and slot.
    pub reads: Vec<(u32, Encoding, u8)>,
}

impl Steps {
    pub fn of(target: &Target, program: &Program) -> Vec<Self> {
        let (mut calls, mut writes) = (Vec::<Self>::new(), Vec::new());
        let mut seventh = Operand::Const(0);
        program.lower(target, &mut |step| match step {
            Step::Write { offset, bytes } => {
                writes.push((Step::Write { offset, bytes: &[] }, bytes.to_vec()));
            }
            Step::Zero { offset, length } => writes.push((Step::Zero { offset, length }, vec![])),
            Step::WriteResult {
                offset,
                encoding,
                value,
            } => {
                let step = Step::WriteResult {
                    offset,
                    encoding,
                    value,
                };
                writes.push((step, vec![]));
            }
            Step::Seventh(value) => seventh = value,
            Step::Call { number, args, slot } => calls.push(Self {
                writes: std::mem::take(&mut writes),
                number,
                registers: std::array::from_fn(|index| match args.get(index) {
                    Some(&arg) => arg,
                    None => std::mem::replace(&mut seventh, Operand::Const(0)),
                }),
                slot,
                reads: Vec::new(),
            }),
            Step::ReadResult {
                offset,
                encoding,
                slot,
            } => {
                if let Some(call) = calls.last_mut() {
                    call.reads.push((offset, encoding, slot));
                }
            }
        });
        // A 32-bit call drops an ignored argument for which it has no register. A result that only
        // such arguments use would be an unused variable.
        let operands: Vec<_> = calls.iter().flat_map(Self::operands).collect();
        let is_used = |filled: u8| {
            let mut operands = operands.iter();
            operands.any(|it| matches!(*it, Operand::Result { slot, .. } if slot == filled))
        };
        for call in &mut calls {
            call.slot = call.slot.filter(|&slot| is_used(slot));
            call.reads.retain(|&(_, _, slot)| is_used(slot));
        }
        calls
    }

    pub fn writes(&self) -> impl Iterator<Item = Step<'_>> {
        self.writes.iter().map(|(step, bytes)| match *step {
            Step::Write { offset, .. } => Step::Write { offset, bytes },
            other => other,
        })
    }

    pub fn operands(&self) -> impl Iterator<Item = Operand> {
        let written = self.writes().filter_map(|step| match step {
            Step::WriteResult { value, .. } => Some(value),
            _ => None,
        });
        written.chain(self.registers)
    }

    /// The operand by which the agent may refuse the call, and the values that it refuses.
    pub fn refusal(&self, compat: bool) -> Option<(Operand, &'static [u32])> {
        let refusal = refusal(compat, self.number)?;
        match self.registers[refusal.argument] {
            Operand::Const(value) if !refusal.values.contains(&(value as u32)) => None,
            operand => Some((operand, refusal.values)),
        }
    }
}
