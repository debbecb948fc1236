//! Tells whether a function is the same code in two builds, wherever each has put it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Register};

use crate::{Binary, Function};

/// Where Linux and its modules lie. Small negative numbers are above it.
const ADDRESSES: Range<u64> = 0xffff_ffff_8000_0000..0xffff_ffff_ff00_0000;

impl Binary<'_> {
    /// A hash of the instructions, less the addresses in them. A call counts by the name of its
    /// target in `all`, which are in order of address.
    pub fn fingerprint(&self, function: &Function<'_>, all: &[Function<'_>]) -> u64 {
        let callee = |address| Function::at(all, address).map(Function::name);
        fingerprint(
            self.code(function).unwrap_or_default(),
            function.range.start,
            callee,
        )
    }
}

fn fingerprint<'n>(code: &[u8], start: u64, callee: impl Fn(u64) -> Option<&'n str>) -> u64 {
    let mut hasher = DefaultHasher::new();
    let inside = start..start.saturating_add(code.len() as u64);
    for instruction in Decoder::with_ip(64, code, start, DecoderOptions::NONE) {
        instruction.code().hash(&mut hasher);
        for operand in 0..instruction.op_count() {
            let number = instruction.try_immediate(operand).ok();
            let number = number.filter(|it| !ADDRESSES.contains(it));
            (instruction.op_register(operand), number).hash(&mut hasher);
        }
        let offset = instruction.memory_displacement64();
        let is_address = instruction.is_ip_rel_memory_operand()
            || instruction.segment_prefix() == Register::GS
            || ADDRESSES.contains(&offset);
        match instruction.near_branch_target() {
            0 if is_address => {}
            0 => (
                instruction.memory_base(),
                instruction.memory_index(),
                offset,
            )
                .hash(&mut hasher),
            target if inside.contains(&target) => (target - start).hash(&mut hasher),
            target => callee(target).hash(&mut hasher),
        }
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_do_not_count_and_constants_offsets_and_callees_do() {
        // cmp $limit,%edi; mov offset(%rsi),%eax; mov $table,%rdi; mov table(%rip),%eax; call
        let print = |start, limit, offset, table, name| {
            let code = [
                0x83, 0xff, limit, 0x8b, 0x46, offset, 0x48, 0xc7, 0xc7, table, 0, 0, 0x82, 0x8b,
                0x05, table, 0, 0, 0, 0xe8, table, 1, 0, 0,
            ];
            fingerprint(&code, start, |_| Some(name))
        };
        let usual = print(0x1000, 8, 16, 0x10, "kfree");
        assert_eq!(usual, print(0x2000, 8, 16, 0x50, "kfree"));
        assert_ne!(usual, print(0x1000, 9, 16, 0x10, "kfree"));
        assert_ne!(usual, print(0x1000, 8, 24, 0x10, "kfree"));
        assert_ne!(usual, print(0x1000, 8, 16, 0x10, "vfree"));
    }
}
