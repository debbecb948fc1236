//! Programs from elsewhere that have yet to run: those of other workers, and what this run can make
//! of imported ones that have a disabled call.

use std::collections::VecDeque;

use program::Program;

pub struct Import {
    /// `None` if it is not from a fleet.
    pub delivery: Option<u64>,
    /// Its calls are all enabled.
    pub program: Program,
}

#[derive(Default)]
pub struct Imports {
    pub(super) waiting: VecDeque<Import>,
    /// The delivery of each that waits or runs.
    pub unfinished: Vec<u64>,
}

impl Imports {
    pub fn add(&mut self, imports: Vec<Import>) {
        self.unfinished
            .extend(imports.iter().filter_map(|it| it.delivery));
        self.waiting.extend(imports);
    }

    /// One of this delivery ran, stopped its guest, or was held back.
    pub(super) fn end(&mut self, delivery: Option<u64>) {
        let index = delivery.and_then(|it| self.unfinished.iter().position(|&other| other == it));
        if let Some(index) = index {
            self.unfinished.remove(index);
        }
    }
}
