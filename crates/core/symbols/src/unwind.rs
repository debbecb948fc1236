//! `.eh_frame`: where functions lie, and how to get from one to its caller. Stripping keeps it.

use std::ops::Range;

use addr2line::gimli::{
    self, BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, EvaluationResult,
    LittleEndian, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};
use object::{Object, ObjectSection};

use crate::Binary;

/// By DWARF number. A register that cannot be recovered is `None`.
pub type Registers = [Option<u64>; 17];

pub const RBP: usize = 6;
pub const RSP: usize = 7;
pub const RIP: usize = 16;

const MAX_OPERATIONS: u32 = 256;

type Section<'a> = EhFrame<EndianSlice<'a, LittleEndian>>;

#[derive(Default)]
pub struct UnwindTable {
    bytes: Vec<u8>,
    bases: BaseAddresses,
    /// Each function and the offset of its entry, in order of address.
    functions: Vec<(Range<u64>, usize)>,
}

/// The frame above another.
pub struct Caller {
    pub registers: Registers,
    /// A signal interrupted it, so its `rip` is no return address.
    pub interrupted: bool,
}

impl Binary<'_> {
    /// Empty if there is none. A damaged one is read as far as it goes.
    pub fn unwind_table(&self) -> UnwindTable {
        let section = self.file.section_by_name(".eh_frame");
        let found = section.and_then(|section| Some((section.data().ok()?, section.address())));
        found.map_or_else(UnwindTable::default, |(bytes, at)| {
            UnwindTable::new(bytes, at)
        })
    }

    /// The functions that `.eh_frame` lists, in order of address.
    pub fn unwind_ranges(&self) -> Vec<Range<u64>> {
        let functions = self.unwind_table().functions.into_iter();
        functions.map(|(range, _)| range).collect()
    }
}

impl UnwindTable {
    fn new(bytes: &[u8], address: u64) -> Self {
        let (section, mut functions) = (Section::new(bytes, LittleEndian), Vec::new());
        let bases = BaseAddresses::default().set_eh_frame(address);
        let mut entries = section.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(entry) = entry
                && let Ok(entry) = entry.parse(Section::cie_from_offset)
                && entry.initial_address() < entry.end_address()
            {
                functions.push((entry.initial_address()..entry.end_address(), entry.offset()));
            }
        }
        functions.sort_by_key(|(range, _)| range.start);
        Self {
            bytes: bytes.to_vec(),
            bases,
            functions,
        }
    }

    fn entry(&self, address: u64) -> Option<&(Range<u64>, usize)> {
        let after = (self.functions).partition_point(|(range, _)| range.start <= address);
        let found = self.functions.get(after.checked_sub(1)?);
        found.filter(|(range, _)| range.contains(&address))
    }

    /// The start of the function that holds this address.
    pub fn function(&self, address: u64) -> Option<u64> {
        self.entry(address).map(|(range, _)| range.start)
    }

    /// Unwinds the frame that is at `address` in the file. `read` gives words of the stack.
    pub fn caller(
        &self,
        address: u64,
        registers: &Registers,
        read: &dyn Fn(u64) -> Option<u64>,
    ) -> Option<Caller> {
        let section = Section::new(&self.bytes, LittleEndian);
        let offset = EhFrameOffset(self.entry(address)?.1);
        let entry = section.fde_from_offset(&self.bases, offset, Section::cie_from_offset);
        let (entry, mut context) = (entry.ok()?, UnwindContext::new());
        let row = entry.unwind_info_for_address(&section, &self.bases, &mut context, address);
        let row = row.ok()?;
        let value = |register: gimli::Register| *registers.get(usize::from(register.0))?;
        let evaluate = |expression: &UnwindExpression<usize>, first: Option<u64>| {
            let expression = expression.get(&section).ok()?;
            evaluate(
                expression.evaluation(entry.cie().encoding()),
                first,
                &value,
                read,
            )
        };
        let frame = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                value(*register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let recover = |number: usize| match row.register(gimli::Register(number as u16)) {
            RegisterRule::Undefined if number == RSP => Some(frame),
            RegisterRule::Undefined if number == RIP => None,
            RegisterRule::Undefined | RegisterRule::SameValue => registers[number],
            RegisterRule::Offset(offset) => read(frame.wrapping_add_signed(offset)),
            RegisterRule::ValOffset(offset) => Some(frame.wrapping_add_signed(offset)),
            RegisterRule::Register(other) => value(other),
            RegisterRule::Expression(expression) => read(evaluate(&expression, Some(frame))?),
            RegisterRule::ValExpression(expression) => evaluate(&expression, Some(frame)),
            _ => None,
        };
        Some(Caller {
            registers: std::array::from_fn(recover),
            interrupted: entry.is_signal_trampoline(),
        })
    }
}

fn evaluate(
    mut evaluation: gimli::Evaluation<EndianSlice<'_, LittleEndian>>,
    first: Option<u64>,
    value: &dyn Fn(gimli::Register) -> Option<u64>,
    read: &dyn Fn(u64) -> Option<u64>,
) -> Option<u64> {
    evaluation.set_max_iterations(MAX_OPERATIONS);
    if let Some(first) = first {
        evaluation.set_initial_value(first);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => return evaluation.value_result()?.to_u64(!0).ok(),
            EvaluationResult::RequiresMemory { address, .. } => {
                evaluation.resume_with_memory(Value::Generic(read(address)?))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(value(register)?))
            }
            _ => return None,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One function at 0x1000..0x1010, which pushes `rbp` in its first byte.
    const TABLE: [u8; 52] = [
        20, 0, 0, 0, 0, 0, 0, 0, 1, b'z', b'R', 0, 1, 0x78, 16, 1, 0x03, // a common entry
        0x0c, 7, 8, 0x90, 1, 0, 0, // the frame is rsp + 8, and rip lies below it
        20, 0, 0, 0, 28, 0, 0, 0, 0, 0x10, 0, 0, 16, 0, 0, 0, 0, // the function's
        0x41, 0x0e, 16, 0x86, 2, 0, 0, // after a byte it is rsp + 16, with rbp saved
        0, 0, 0, 0,
    ];

    fn unwind(table: &[u8], address: u64) -> Option<[Option<u64>; 3]> {
        let mut registers = [Some(5); 17];
        registers[RSP] = Some(0x100);
        let read = |at: u64| Some(at.wrapping_add(0x7000));
        let caller = UnwindTable::new(table, 0).caller(address, &registers, &read)?;
        Some([RIP, RSP, RBP].map(|number| caller.registers[number]))
    }

    #[test]
    fn the_rules_follow_the_prologue() {
        assert_eq!(unwind(&TABLE, 0x1000), Some([0x7100, 0x108, 5].map(Some)));
        let pushed = [0x7108, 0x110, 0x7100].map(Some);
        assert_eq!(unwind(&TABLE, 0x100f), Some(pushed));
        assert_eq!(unwind(&TABLE, 0x1010), None);
    }

    #[test]
    fn no_damage_to_one_byte_causes_a_panic() {
        let damaged = (0..TABLE.len()).flat_map(|at| {
            (0..=u8::MAX).map(move |byte| {
                let mut table = TABLE;
                table[at] = byte;
                table
            })
        });
        let refused = damaged.filter(|table| unwind(table, 0x1008).is_none());
        assert!(refused.count() > 0);
    }
}
