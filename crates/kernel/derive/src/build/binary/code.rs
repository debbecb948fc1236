//! The constants and the addresses in a handler's machine code.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};

use super::image::{Image, Symbol};

const MAX_DEPTH: usize = 2;
const MAX_FUNCTIONS: usize = 48;

#[derive(Default)]
pub struct Code {
    /// What is compared with something, each with how many calls away from the handler.
    pub compared: Vec<(u32, usize)>,
    /// The data that it refers to, in the same way.
    pub addresses: Vec<(u64, usize)>,
}

/// Reads a handler, and the nearest of the functions that it calls in its own file.
pub fn read(image: &Image<'_>, handler: Symbol<'_>) -> Code {
    let (mut code, mut functions, mut next) = (Code::default(), vec![(handler, 0)], 0);
    while let Some(&(function, depth)) = functions.get(next).filter(|_| next < MAX_FUNCTIONS) {
        next += 1;
        let bytes = image.bytes(function.address, function.size);
        for instruction in Decoder::with_ip(64, bytes, function.address, DecoderOptions::NONE) {
            for (operand, kind) in (0..).zip(instruction.op_kinds()) {
                match kind {
                    OpKind::NearBranch64 => {
                        let callee = image.at(instruction.near_branch_target());
                        let is_new = |it: &Symbol<'_>| {
                            functions.iter().all(|old| old.0.address != it.address)
                        };
                        let is_own = |it: &Symbol<'_>| {
                            !it.file.is_empty()
                                && (it.file == handler.file || handler.file.is_empty())
                        };
                        functions.extend(
                            callee
                                .filter(|it| depth < MAX_DEPTH && is_own(it) && is_new(it))
                                .map(|it| (it, depth + 1)),
                        );
                    }
                    OpKind::Immediate32 if instruction.mnemonic() == Mnemonic::Cmp => {
                        code.compared.push((instruction.immediate32(), depth));
                    }
                    OpKind::Immediate32to64 | OpKind::Immediate64 => {
                        code.addresses.push((instruction.immediate(operand), depth));
                    }
                    OpKind::Memory => code
                        .addresses
                        .push((instruction.memory_displacement64(), depth)),
                    _ => {}
                }
            }
        }
    }
    code.addresses
        .retain(|&(address, _)| !image.bytes(address, 1).is_empty());
    code
}
