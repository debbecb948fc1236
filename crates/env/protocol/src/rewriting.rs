//! The instructions that the runtime changes for mutants, as the host has decoded them.

use crate::macros::numbered;
use crate::plain;

pub const MAX_BRANCHES: usize = 1 << 17;
pub const MAX_COMPARISONS: usize = 1 << 16;
pub const MAX_SHORTCUTS: usize = 1 << 13;

/// The length of the jump that leads to a stub.
pub const JUMP_BYTES: usize = 5;
/// The most of each buffer that is logged when a function compares two.
pub const COMPARED_BYTES: usize = 128;

/// In place of a register's number in an address.
pub const NO_REGISTER: u8 = 0xff;
pub const NEXT_INSTRUCTION: u8 = 0xfe;

plain! {
    /// A conditional jump, and enough of the instructions before it to make room for a detour.
    Branch {
        location: u32,
        /// Where the jump leads, counted from `location`.
        target: i32,
        /// Their first bytes.
        code: [u8; 22],
        /// How many bytes lie before the jump, and how many there are in all.
        before: u8,
        length: u8,
        /// The low half of the jump's opcode.
        condition: u8,
        /// Where in `code` a distance from the next instruction lies, or zero.
        relative_at: u8,
        /// Not zero for each way on which counting harms no flag: straight on, and by the jump.
        counted: [u8; 2],
    }

    /// An instruction whose operands are logged.
    Comparison {
        location: u32,
        /// The runtime counts this down.
        hits_left: u32,
        operands: [Operand; 2],
        /// What runs in its place. A call has become a jump.
        code: [u8; 15],
        length: u8,
        relative_at: u8,
        /// The byte that its `int3` replaces.
        original: u8,
        /// A [`Form`].
        form: u8,
        /// Of each operand, in bytes.
        width: u8,
    }

    Operand {
        /// A [`Holder`].
        holder: u8,
        /// Registers, by the numbers that instructions give them.
        base: u8,
        index: u8,
        scale: u8,
        /// A constant, or the displacement of an address.
        value: i32,
    }

    /// What a [`Comparison`] logs. The bytes of its two operands follow.
    Compared {
        /// Its place on the board.
        number: u32,
        lengths: [u16; 2],
        /// The third argument of a call.
        count: u64,
    }

    /// A `syscall` that can be led to the runtime by a jump.
    Shortcut {
        location: u32,
        /// Where the jump goes, counted from `location`. It replaces the instruction just before,
        /// or else padding, to which the `syscall` then jumps.
        jump_at: i8,
        /// What lay there.
        code: [u8; JUMP_BYTES],
        is_padding: u8,
        unused: u8,
    }
}

numbered! {
    Form {
        Operands = 1,
        /// Its first two arguments may point to what it compares.
        Call = 2,
        TailCall = 3,
    }
}

numbered! {
    Holder {
        Register = 1,
        /// `ah` and its like.
        HighByte = 2,
        Vector = 3,
        Memory = 4,
        Constant = 5,
    }
}
