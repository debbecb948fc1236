//! Counts of branches in plain code: which can have a detour, and which of those a worker has.
//!
//! A branch gets its detour once its block has been seen, so code that never runs costs nothing.
//! Its two edges have the location of the jump's first and second byte.

use env_protocol::probes::Board;
use env_protocol::rewriting::{Branch, JUMP_BYTES};
use iced_x86::{FlowControl, Instruction, Mnemonic, RflagsBits};
use rustc_hash::FxHashMap;

use super::code::{Code, Decoded, is_call};
use super::{EDGE, Plan, is_block};

/// How many instructions are searched for one that overwrites the flags.
const FLAG_REACH: usize = 32;
/// Those that counting changes, and that a compiler can use.
const COUNTING_FLAGS: u32 = RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::PF;

/// The runtime knows some by their addresses, and a jump that is not known may land after padding.
fn can_move(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    instruction.flow_control() == FlowControl::Next
        && !matches!(
            instruction.mnemonic(),
            Cpuid | Rdtsc | Rdtscp | Rdrand | Rdseed | Hlt | Nop | Endbr64
        )
}

/// Whether the code at a location is sure to do without the flags that it is entered with.
fn ignores_flags(code: Code, mut location: u64) -> bool {
    for _ in 0..FLAG_REACH {
        let Some(Decoded { instruction, .. }) = code.from(location).next() else {
            break;
        };
        if instruction.rflags_read() & COUNTING_FLAGS != 0 {
            break;
        }
        location = match instruction.flow_control() {
            _ if instruction.rflags_modified() & COUNTING_FLAGS == COUNTING_FLAGS => return true,
            _ if is_call(&instruction) => return true,
            FlowControl::Return => return true,
            FlowControl::Next => instruction.next_ip(),
            FlowControl::UnconditionalBranch => instruction.near_branch_target(),
            _ => break,
        };
    }
    false
}

/// The branch that ends a block, if there is room for a detour.
fn find(code: Code, block: &[Decoded]) -> Option<Branch> {
    let (last, mut rest) = block.split_last()?;
    let jump = Some(&last.instruction).filter(|it| it.is_jcc_short_or_near())?;
    let mut first = last;
    while jump.next_ip() - first.instruction.ip() < JUMP_BYTES as u64 {
        first = rest
            .split_off_last()
            .filter(|it| can_move(&it.instruction))?;
    }
    let ways = [jump.next_ip(), jump.near_branch_target()];
    let mut branch = Branch {
        location: first.location(),
        target: ways[1].wrapping_sub(first.instruction.ip()) as i32,
        before: (last.location() - first.location()) as u8,
        length: (jump.next_ip() - first.instruction.ip()) as u8,
        condition: jump.condition_code() as u8 - 1,
        // Any instruction that has one is long enough to be the first.
        relative_at: first.relative_at,
        counted: ways.map(|way| ignores_flags(code, way).into()),
        ..Branch::default()
    };
    let bytes = block[rest.len()..].iter().flat_map(|it| it.bytes);
    (branch.code.iter_mut().zip(bytes)).for_each(|(place, byte)| *place = *byte);
    (branch.counted != [0; 2]).then_some(branch)
}

/// The branches on one board.
#[derive(Default)]
pub(super) struct Branches {
    /// By the start of each block that has been looked at: the number of its branch.
    numbers: FxHashMap<u32, Option<u32>>,
    /// By number: the location of the jump.
    jumps: Vec<u32>,
    /// How many of the plan's changes the board has, and what it was last asked about.
    followed: usize,
    lent: Vec<u64>,
}

impl Branches {
    /// Brings the board up to date with what has been seen. `asked` is reported all the same.
    pub fn follow(&mut self, plan: &Plan, board: &Board, asked: &[u64]) {
        let seen = plan.seen();
        let lent = std::mem::replace(&mut self.lent, asked.to_vec());
        for &element in lent.iter().chain(seen.changes_from(self.followed)) {
            self.mark(plan, board, element, seen.contains(element));
        }
        self.followed = seen.changes();
        for &element in asked {
            self.mark(plan, board, element, false);
        }
    }

    fn mark(&mut self, plan: &Plan, board: &Board, element: u64, is_seen: bool) -> Option<()> {
        let location = element as u32 & !EDGE;
        let (code, range) = plan.block_around(location)?;
        let number = (*self.numbers.entry(range.start).or_insert_with(|| {
            let branch = find(code, &code.block(range)).filter(|it| board.branches.push(*it))?;
            self.jumps.push(branch.location + u32::from(branch.before));
            Some(self.jumps.len() as u32 - 1)
        }))? as usize;
        let way = location.wrapping_sub(self.jumps[number]) as usize;
        if !is_block(element) && way < 2 {
            let bit = 1u8.checked_shl(((element >> 32) as u32).checked_sub(1)?)?;
            let bits = &board.edges[2 * number + way];
            bits.set(bits.get() & !bit | if is_seen { bit } else { 0 });
        }
        Some(())
    }

    /// The element for what the runtime has logged of an edge, without the bit of edges.
    pub fn element(&self, logged: u64) -> Option<u64> {
        let edge = logged as u32;
        let jump = self.jumps.get(edge as usize / 2)?;
        Some(logged - u64::from(edge) + u64::from(jump + edge % 2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn branch(code: &[&[u8]]) -> Option<Branch> {
        let bytes = code.concat();
        let (code, block) = Code::with_first_block(&bytes);
        find(code, &block)
    }

    #[test]
    fn a_detour_displaces_as_little_as_it_can_and_never_a_call() {
        // push; mov eax, ebx; test eax, eax; je +1; ret; ret
        let found = branch(&[b"\x50\x89\xd8\x85\xc0\x74\x01\xc3\xc3"]).unwrap();
        assert_eq!((found.location, found.before, found.length), (1, 4, 6));
        assert_eq!((found.target, found.condition), (7, 4));
        // call; test eax, eax; je +1; ret; ret
        assert!(branch(&[b"\xe8\0\0\0\0", b"\x85\xc0\x74\x01\xc3\xc3"]).is_none());
    }

    #[test]
    fn a_way_that_still_needs_the_flags_is_not_counted() {
        // cmp byte [rip], 7; je +3; jg +0; ret; ret
        let found = branch(&[b"\x80\x3d\0\0\0\0\x07", b"\x74\x03\x7f\0\xc3\xc3"]).unwrap();
        assert_eq!((found.counted, found.relative_at), ([0, 1], 2));
    }
}
