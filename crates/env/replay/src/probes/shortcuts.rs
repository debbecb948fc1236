//! Finding room for a jump at each of the C library's `syscall` instructions.
//!
//! Only whole instructions and padding are replaced, so no jump of the library's can land inside.

use env_protocol::rewriting::{JUMP_BYTES, Shortcut};
use iced_x86::{Code as Opcode, FlowControl, Mnemonic};
use memchr::memmem;

use super::code::{Code, Decoded};
use super::module::Module;

/// How far a short jump is sure to reach.
const REACH: u32 = 124;

/// In order of location.
pub(super) fn find(module: &Module) -> Vec<Shortcut> {
    let (code, region) = (Code::of(module), &module.region);
    let (mut found, mut paddings, mut decoded_to) = (Vec::new(), Vec::new(), 0);
    let mut needy = Vec::new();
    for offset in memmem::find_iter(code.bytes, b"\x0f\x05") {
        let Some(function) = module.unwind.function(region.address + offset as u64) else {
            continue;
        };
        let start = u64::from(code.location) + function.wrapping_sub(region.address);
        let wanted = u64::from(code.location) + offset as u64;
        if wanted < decoded_to {
            continue;
        }
        let address = |it: &Decoded| region.address + u64::from(it.location() - code.location);
        // The padding after a function lies in no other.
        let own = code.from(start).take_while(|it| {
            let is_past =
                it.instruction.ip() > wanted && it.instruction.mnemonic() != Mnemonic::Nop;
            !is_past || module.unwind.function(address(it)) == Some(function)
        });
        let own = Vec::from_iter(own);
        decoded_to = own.last().map_or(wanted, |it| it.instruction.next_ip());
        scan(&own, &mut found, &mut needy, &mut paddings);
    }
    for location in needy {
        let near = |(at, _): &(u32, _)| at.abs_diff(location) <= REACH;
        if let Some(index) = paddings.iter().position(near) {
            let (at, code) = paddings.remove(index);
            found.push(Shortcut {
                location,
                jump_at: at.wrapping_sub(location) as i8,
                code,
                is_padding: 1,
                unused: 0,
            });
        }
    }
    found.sort_by_key(|it| it.location);
    found
}

/// Sorts a function's calls into those that follow an instruction as long as a jump, and the
/// `needy` ones, and lists its padding.
fn scan(
    function: &[Decoded],
    found: &mut Vec<Shortcut>,
    needy: &mut Vec<u32>,
    paddings: &mut Vec<(u32, [u8; JUMP_BYTES])>,
) {
    for [before, this] in function.array_windows() {
        match (this.instruction.mnemonic(), before.bytes.try_into()) {
            (Mnemonic::Syscall, Ok(code)) if before.instruction.code() == Opcode::Mov_r32_imm32 => {
                found.push(Shortcut {
                    location: this.location(),
                    jump_at: -(JUMP_BYTES as i8),
                    code,
                    ..Shortcut::default()
                });
            }
            (Mnemonic::Syscall, _) => needy.push(this.location()),
            (Mnemonic::Nop, _)
                if matches!(
                    before.instruction.flow_control(),
                    FlowControl::Return | FlowControl::UnconditionalBranch
                ) =>
            {
                paddings.extend(this.bytes.first_chunk().map(|it| (this.location(), *it)));
            }
            _ => {}
        }
    }
}
