//! Control flow across functions: back to the nearest blocks that ran, and on into a block's calls.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, HashSet};
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl};

use super::{Blocks, MAX_SEARCHED};
use crate::transfers::Transfer;
use crate::{Binary, Function};

/// Nearly any function can be reached from any other by enough calls, and that explains nothing.
const MAX_CALLS: usize = 4;
const MAX_STEPS: usize = 50_000;
const MAX_APPROACHES: usize = 32;

/// A block that ran, from which a way leads to code that did not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approach {
    pub mark: u64,
    /// Within the branch that went another way. `None` if there is none, as when a call did not return.
    pub fork: Option<u64>,
    /// The starts of the functions that the way enters, the last first.
    pub entered: Vec<u64>,
}

#[derive(Debug, Default)]
pub struct Approaches {
    /// The one with the fewest blocks between first.
    pub found: Vec<Approach>,
    /// The starts of the functions on the way that nothing calls directly.
    pub roots: Vec<u64>,
}

/// A call, or a jump that ends a function in another.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub from: u64,
    /// `None` if it goes through a pointer.
    pub to: Option<u64>,
}

pub struct Flow<'f, 'a> {
    binary: &'f Binary<'a>,
    functions: &'f [Function<'a>],
    callee: u64,
    transfers: OnceCell<Vec<Transfer>>,
    /// By the start of their function.
    blocks: HashMap<u64, Blocks>,
}

/// A place on the way back.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Step {
    /// The blocks that did not run, from here to the goal.
    distance: usize,
    address: u64,
    /// The last branch before the first of them.
    fork: Option<u64>,
    entered: Vec<u64>,
}

impl<'f, 'a> Flow<'f, 'a> {
    /// `functions` are in order of address, and marks are calls to `callee`.
    pub fn new(binary: &'f Binary<'a>, functions: &'f [Function<'a>], callee: u64) -> Self {
        Self {
            binary,
            functions,
            callee,
            transfers: OnceCell::new(),
            blocks: HashMap::new(),
        }
    }

    fn blocks_at(&mut self, address: u64) -> Option<&Blocks> {
        let function = Function::at(self.functions, address)?;
        let (code, start) = (self.binary.code(function)?, function.range.start);
        let read = || Blocks::new(code, start, self.callee);
        Some(self.blocks.entry(start).or_insert_with(read))
    }

    /// The ways to any of these marks.
    pub fn approaches(&mut self, goals: &[u64], is_reached: impl Fn(u64) -> bool) -> Approaches {
        let first = |&address: &u64| Step {
            distance: 0,
            address,
            fork: None,
            entered: Vec::new(),
        };
        let mut queue = BinaryHeap::from_iter(goals.iter().map(first).map(Reverse));
        let (mut all, mut seen) = (Approaches::default(), HashSet::new());
        while let Some(Reverse(mut step)) = queue.pop()
            && seen.len() < MAX_STEPS
            && all.found.len() < MAX_APPROACHES
        {
            if !seen.insert(step.address) {
                continue;
            }
            let Some(blocks) = self.blocks_at(step.address) else {
                continue;
            };
            let index = blocks.run_at(step.address);
            let run = &blocks.runs[index];
            let earlier = run.marks.iter().rev().filter(|it| **it <= step.address);
            let missed = earlier.clone().take_while(|it| !is_reached(**it)).count();
            if missed > 0 {
                (step.distance, step.fork) = (step.distance + missed, None);
            }
            if let Some(&mark) = earlier.clone().nth(missed) {
                let Step { fork, entered, .. } = step;
                all.found.push(Approach {
                    mark,
                    fork,
                    entered,
                });
                continue;
            }
            step.entered.extend((index == 0).then_some(run.start));
            step.entered.dedup();
            if step.entered.len() > MAX_CALLS {
                continue;
            }
            let (start, mut ways) = (run.start, blocks.ways_into(index));
            let may_be_a_case = index > 0 && !run.marks.is_empty();
            let tables = blocks.table_jumps.iter().filter(|_| may_be_a_case);
            let tables = Vec::from_iter(tables.map(|&jump| (jump, true)));
            let read = || self.binary.transfers(self.functions, self.callee);
            let transfers = self.transfers.get_or_init(read);
            let transfers = transfers[transfers.partition_point(|it| it.to < start)..].iter();
            let transfers = transfers.take_while(|it| it.to <= step.address);
            ways.extend(transfers.map(|it| (it.from, it.forks)));
            if ways.is_empty() {
                all.roots.extend((index == 0).then_some(start));
                ways = tables;
            }
            queue.extend(ways.into_iter().map(|(address, forks)| {
                Reverse(Step {
                    address,
                    fork: step.fork.or(forks.then_some(address)),
                    ..step.clone()
                })
            }));
        }
        all
    }

    /// The code that can run between a mark and the next.
    pub fn block(&mut self, mark: u64) -> Vec<Range<u64>> {
        let Some(blocks) = self.blocks_at(mark) else {
            return Vec::new();
        };
        let index = blocks.run_at(mark - 1);
        if let Some(&next) = blocks.runs[index].marks.iter().find(|it| **it > mark) {
            return Vec::from_iter(Some(mark..next));
        }
        let (between, _) = blocks.after(&blocks.runs[index].leads_to);
        let rest = (between.into_iter()).map(|it| blocks.runs[it].start..blocks.end_of(it));
        std::iter::once(mark..blocks.end_of(index))
            .chain(rest)
            .collect()
    }

    /// Whether this is the mark that its function begins with.
    pub fn is_first(&mut self, mark: u64) -> bool {
        let first = |blocks: &Blocks| blocks.runs.iter().find_map(|it| it.marks.first().copied());
        self.blocks_at(mark - 1).and_then(first) == Some(mark)
    }

    /// Those in the block of this mark, less the next mark's own.
    pub fn calls_after(&mut self, mark: u64) -> Vec<Call> {
        let Some(function) = Function::at(self.functions, mark) else {
            return Vec::new();
        };
        let (code, mut calls) = (self.binary.code(function).unwrap_or_default(), Vec::new());
        let offset = |address: u64| (address - function.range.start) as usize;
        let is_function =
            |to| Function::at(self.functions, to).is_some_and(|it| it.range.start == to);
        for range in self.block(mark) {
            let bytes = code.get(offset(range.start)..offset(range.end));
            let bytes = bytes.unwrap_or_default();
            for instruction in Decoder::with_ip(64, bytes, range.start, DecoderOptions::NONE) {
                let (from, to) = (instruction.ip(), instruction.near_branch_target());
                let to = match instruction.flow_control() {
                    _ if to == self.callee => continue,
                    FlowControl::Call => Some(to),
                    FlowControl::UnconditionalBranch if is_function(to) => Some(to),
                    FlowControl::IndirectCall | FlowControl::IndirectBranch => None,
                    _ => continue,
                };
                calls.push(Call { from, to });
            }
        }
        calls
    }
}

impl Blocks {
    fn end_of(&self, index: usize) -> u64 {
        let next = self.runs.get(index + 1);
        next.unwrap_or(&self.runs[index]).start
    }

    /// The last byte of each run that leads to this one, and whether it decides on the next block.
    /// A sanitizer's check also forks, but both of its ways lead to the same blocks.
    fn ways_into(&self, index: usize) -> Vec<(u64, bool)> {
        let way = |&from: &usize| {
            let run = &self.runs[from];
            let decides = match run.leads_to[..] {
                [one, other] => self.after(&[one]).1 != self.after(&[other]).1,
                _ => true,
            };
            (self.end_of(from) - 1, run.forks && decides)
        };
        self.runs[index].entered_from.iter().map(way).collect()
    }

    /// From these runs on: those without a mark, and the marks that come after them.
    fn after(&self, starts: &[usize]) -> (Vec<usize>, BTreeSet<u64>) {
        let (mut between, mut marks) = (Vec::new(), BTreeSet::new());
        let mut waiting = starts.to_vec();
        while let Some(index) = waiting.pop().filter(|_| between.len() < MAX_SEARCHED) {
            if let Some(&mark) = self.runs[index].marks.first() {
                marks.insert(mark);
            } else if !between.contains(&index) {
                between.push(index);
                waiting.extend(&self.runs[index].leads_to);
            }
        }
        (between, marks)
    }
}
