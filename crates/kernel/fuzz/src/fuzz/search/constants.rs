//! The constants that the kernel has been seen to compare with. Like an edge, each is new once.

use program::Comparison;
use rustc_hash::FxHashMap;

/// Only a guest that lies has this many.
const MAX_CONSTANTS: usize = 1 << 19;

/// A place in the kernel, and a value that it compares with.
pub type Operand = (u32, u64);

#[derive(Clone, Copy)]
pub struct Constant {
    /// The number of the run that first showed it.
    pub first_run: u32,
    /// The other operand has been seen equal to it.
    pub met: bool,
}

#[derive(Default)]
pub struct Constants {
    pub seen: FxHashMap<Operand, Constant>,
    /// Those that traced comparisons.
    pub runs: u64,
}

impl Constants {
    /// Takes a call's comparisons, and returns how many of its constants are new.
    pub fn add(&mut self, comparisons: &[Comparison]) -> u64 {
        let before = self.seen.len();
        for comparison in comparisons.iter().filter(|it| it.constant) {
            if self.seen.len() >= MAX_CONSTANTS {
                break;
            }
            let new = Constant {
                first_run: self.runs as u32,
                met: false,
            };
            let constant = self.seen.entry((comparison.site, comparison.first));
            constant.or_insert(new).met |= comparison.first == comparison.second;
        }
        (self.seen.len() - before) as u64
    }
}
