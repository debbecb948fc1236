//! Which instrumented block an instruction belongs to.
//!
//! A compiler that instruments blocks puts a call, the *mark*, near the start of each. It then
//! reorders them and moves instructions ahead of the call, so the nearest mark before an address
//! is often another block's. Following the jumps gives the right one.

mod evidence;
mod flow;

use std::collections::BTreeSet;
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl};

pub use self::evidence::Evidence;
pub use self::flow::{Approach, Approaches, Call, Flow};

const CALL_BYTES: u64 = 5;
/// How many runs are searched for the marks that lead to one without any.
const MAX_SEARCHED: usize = 64;

/// Instructions that always run one after another.
struct Run {
    start: u64,
    /// Return addresses.
    marks: Vec<u64>,
    entered_from: Vec<usize>,
    leads_to: Vec<usize>,
    /// It ends in a conditional jump.
    forks: bool,
}

/// The blocks of one function.
pub struct Blocks {
    runs: Vec<Run>,
    /// How far before its mark a block begins.
    mark_bytes: u64,
    /// Its jumps through a table. With any, not all ways into its runs are known.
    table_jumps: Vec<u64>,
}

impl Blocks {
    /// `code` lies at `start`, and marks are calls to `callee`.
    pub fn new(code: &[u8], start: u64, callee: u64) -> Self {
        Self::read(code, start, Some(callee), Vec::new())
    }

    /// For code whose blocks are marked by their own starts, which are in order.
    pub fn with_starts(code: &[u8], start: u64, starts: &[u64]) -> Self {
        Self::read(code, start, None, starts.to_vec())
    }

    fn read(code: &[u8], start: u64, callee: Option<u64>, mut marks: Vec<u64>) -> Self {
        let (mut starts, mut table_jumps) = (BTreeSet::from([start]), Vec::new());
        let (mut jumps, mut dead_ends) = (Vec::new(), BTreeSet::new());
        let mut forks = Vec::new();
        let inside = start..start.saturating_add(code.len() as u64);
        for instruction in Decoder::with_ip(64, code, start, DecoderOptions::NONE) {
            let (next, to) = (instruction.next_ip(), instruction.near_branch_target());
            match instruction.flow_control() {
                FlowControl::Call if Some(to) == callee => marks.push(next),
                flow @ (FlowControl::ConditionalBranch
                | FlowControl::UnconditionalBranch
                | FlowControl::IndirectBranch
                | FlowControl::Return) => {
                    starts.insert(next);
                    table_jumps.extend((flow == FlowControl::IndirectBranch).then_some(next - 1));
                    if flow == FlowControl::ConditionalBranch {
                        forks.push(instruction.ip());
                    } else {
                        dead_ends.insert(next);
                    }
                    if inside.contains(&to) {
                        starts.insert(to);
                        jumps.push((instruction.ip(), to));
                    }
                }
                _ => {}
            }
        }
        let runs = starts.iter().enumerate().map(|(index, &start)| Run {
            start,
            marks: Vec::new(),
            entered_from: (index.checked_sub(1).into_iter())
                .filter(|_| !dead_ends.contains(&start))
                .collect(),
            leads_to: Vec::new(),
            forks: false,
        });
        let mut blocks = Self {
            runs: runs.collect(),
            mark_bytes: callee.map_or(0, |_| CALL_BYTES),
            table_jumps,
        };
        for mark in marks {
            let run = blocks.run_at(mark.wrapping_sub(blocks.mark_bytes));
            blocks.runs[run].marks.push(mark);
        }
        for fork in forks {
            let run = blocks.run_at(fork);
            blocks.runs[run].forks = true;
        }
        for (from, to) in jumps {
            let (from, to) = (blocks.run_at(from), blocks.run_at(to));
            blocks.runs[to].entered_from.push(from);
        }
        for index in 0..blocks.runs.len() {
            for from in blocks.runs[index].entered_from.clone() {
                blocks.runs[from].leads_to.push(index);
            }
        }
        blocks
    }

    fn run_at(&self, address: u64) -> usize {
        let after = self.runs.partition_point(|run| run.start <= address);
        after.saturating_sub(1)
    }

    /// The marks of the blocks that hold these instructions. Code that has no mark of its own
    /// belongs to each block that leads to it.
    pub fn marks(&self, range: Range<u64>) -> BTreeSet<u64> {
        self.find_marks(range, false)
    }

    /// As [`Self::marks`], but without those that the program can pass and still skip this code.
    pub fn sure_marks(&self, range: Range<u64>) -> BTreeSet<u64> {
        self.find_marks(range, true)
    }

    fn find_marks(&self, range: Range<u64>, only_sure: bool) -> BTreeSet<u64> {
        let mut found = BTreeSet::new();
        for index in self.run_at(range.start)..=self.run_at(range.end.saturating_sub(1)) {
            let marks = &self.runs[index].marks;
            if marks.is_empty() {
                let (before, are_sure) = self.marks_before(index);
                if are_sure || !only_sure {
                    found.extend(before);
                }
                continue;
            }
            let owner = |address| self.owner(&self.runs[index], address);
            let owners = owner(range.start)..=owner(range.end.saturating_sub(1));
            found.extend(marks.get(owners).unwrap_or_default());
        }
        found
    }

    /// The index of the run's mark whose block holds the address. A mark's own call, which ends at
    /// the mark, is the first code of its block.
    fn owner(&self, run: &Run, address: u64) -> usize {
        let has_begun = |mark: &u64| mark.saturating_sub(self.mark_bytes) <= address;
        run.marks.partition_point(has_begun).saturating_sub(1)
    }

    /// Also says whether every way from them leads here.
    fn marks_before(&self, index: usize) -> (BTreeSet<u64>, bool) {
        let (mut seen, mut found, mut are_sure) = (vec![index], BTreeSet::new(), true);
        for next in 0..MAX_SEARCHED {
            let Some(&index) = seen.get(next) else { break };
            let run = &self.runs[index];
            if let Some(mark) = run.marks.last() {
                found.insert(*mark);
            } else if index == 0 {
                // A prologue may branch before the first mark.
                found.extend(self.runs.iter().find_map(|run| run.marks.first()));
            } else {
                for from in &run.entered_from {
                    are_sure &= !self.runs[*from].forks;
                    if !seen.contains(from) {
                        seen.push(*from);
                    }
                }
            }
        }
        (found, are_sure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_belongs_to_the_block_that_runs_it_wherever_it_lies() {
        const CALLEE: u8 = 0x70;
        let mark = |end: u8| [0xe8, CALLEE - end, 0, 0, 0];
        let code = [
            &[0x55][..], // 0: push
            &mark(6),    // 1
            &[0x74, 8],  // 6: je 16
            &[0x90],     // 8: moved ahead of its mark
            &mark(14),   // 9
            &[0xeb, 3],  // 14: jmp 19
            &[0x90],     // 16: has no mark
            &[0xeb, 0],  // 17: jmp 19
            &[0x90],     // 19: both ways lead here
            &mark(25),   // 20
            &[0x90],     // 25
            &mark(31),   // 26
            &[0xc3],     // 31: ret
        ]
        .concat();
        let blocks = Blocks::new(&code, 0, CALLEE.into());
        let marks = |range| Vec::from_iter(blocks.marks(range));
        for (address, mark) in [
            (0, 6),
            (6, 6),
            (8, 14),
            (16, 6),
            (19, 25),
            (25, 25),
            (26, 31),
        ] {
            assert_eq!(marks(address..address + 1), [mark], "at {address}");
        }
        assert_eq!(marks(6..26), [6, 14, 25]);
        assert_eq!(blocks.sure_marks(16..17), BTreeSet::new());
        assert_eq!(blocks.sure_marks(8..17), BTreeSet::from([14]));

        let evidence = |address, is_empty| {
            let Evidence { sure, needed } = blocks.evidence(&crate::Statement {
                address,
                file: 0,
                line: 1,
                is_empty,
            });
            [sure, needed].map(Vec::from_iter)
        };
        assert_eq!(evidence(6, false), [vec![6, 14], vec![6]]);
        assert_eq!(evidence(16, false), [vec![], vec![6]]);
        assert_eq!(evidence(19, false), [vec![25], vec![25, 31]]);
        assert_eq!(evidence(19, true), [vec![], vec![25, 31]]);
    }

    #[test]
    fn any_bytes_give_only_marks_inside_them() {
        let mut state = 1u64;
        for length in 0..200 {
            let code: Vec<u8> = std::iter::repeat_with(|| {
                state = state
                    .wrapping_mul(6_364_136_223_846_793_005)
                    .wrapping_add(1);
                [0xe8, 0x74, 0xeb, 0, 0, 0, 0, (state >> 40) as u8][(state >> 61) as usize]
            })
            .take(length)
            .collect();
            let marks = Blocks::new(&code, 0, 10).marks(0..u64::MAX);
            assert!(marks.iter().all(|mark| *mark <= length as u64));
        }
    }
}
