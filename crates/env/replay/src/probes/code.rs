//! Decoding a module's code, with locations in the place of addresses.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};

use super::module::Module;

#[derive(Clone, Copy)]
pub(super) struct Code<'a> {
    pub bytes: &'a [u8],
    /// That of the first byte.
    pub location: u32,
}

pub(super) struct Decoded<'a> {
    pub instruction: Instruction,
    pub bytes: &'a [u8],
    /// Where in the bytes a distance to data lies, or zero.
    pub relative_at: u8,
}

impl Decoded<'_> {
    pub fn location(&self) -> u32 {
        self.instruction.ip() as u32
    }
}

pub(super) fn is_call(instruction: &Instruction) -> bool {
    instruction.is_call_near() || instruction.is_call_near_indirect()
}

impl<'a> Code<'a> {
    pub fn of(module: &'a Module) -> Self {
        Self {
            bytes: module.code(),
            location: module.region.location,
        }
    }

    /// The instructions from a location on, as they lie, up to the first that is invalid.
    pub fn from(self, location: u64) -> impl Iterator<Item = Decoded<'a>> {
        let offset = location.wrapping_sub(self.location.into()) as usize;
        let mut rest = self.bytes.get(offset..).unwrap_or_default();
        let mut decoder = Decoder::with_ip(64, rest, location, DecoderOptions::NONE);
        std::iter::from_fn(move || {
            let instruction = Some(decoder.decode()).filter(|it| !it.is_invalid())?;
            let displacement = decoder
                .get_constant_offsets(&instruction)
                .displacement_offset();
            Some(Decoded {
                instruction,
                bytes: rest.split_off(..instruction.len())?,
                relative_at: displacement as u8 * u8::from(instruction.is_ip_rel_memory_operand()),
            })
        })
    }

    /// The instructions of a block, which ends within a range, or at its first jump.
    pub fn block(self, range: Range<u32>) -> Vec<Decoded<'a>> {
        let mut block = Vec::new();
        let all = self.from(range.start.into());
        for decoded in all.take_while(|it| it.instruction.next_ip() <= range.end.into()) {
            let goes_on = matches!(
                decoded.instruction.flow_control(),
                FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall
            );
            block.push(decoded);
            if !goes_on {
                break;
            }
        }
        block
    }
}

#[cfg(test)]
impl<'a> Code<'a> {
    /// The code, at location zero, and its first block.
    pub fn with_first_block(bytes: &'a [u8]) -> (Self, Vec<Decoded<'a>>) {
        let code = Self { bytes, location: 0 };
        (code, code.block(0..u32::MAX))
    }
}
