//! Programs from other workers. Each runs once from a clean state, and is then judged as any
//! exploring program is.

use std::collections::VecDeque;
use std::sync::Arc;

#[derive(Clone)]
pub struct Import {
    pub delivery: u64,
    /// It reads as a program whose calls are all enabled.
    pub text: Arc<str>,
}

#[derive(Default)]
pub struct Imports {
    waiting: VecDeque<Import>,
    /// The deliveries of those that are planned and not finished.
    running: Vec<u64>,
}

impl Imports {
    pub fn add(&mut self, imports: Vec<Import>) {
        self.waiting.extend(imports);
    }

    pub(super) fn begin_next(&mut self) -> Option<Import> {
        let import = self.waiting.pop_front()?;
        self.running.push(import.delivery);
        Some(import)
    }

    /// It ran, stopped its guest, or was held back.
    pub(super) fn end(&mut self, import: &Import) {
        if let Some(index) = self.running.iter().position(|&it| it == import.delivery) {
            self.running.swap_remove(index);
        }
    }

    pub(super) fn put_back(&mut self, import: Import) {
        self.end(&import);
        self.waiting.push_front(import);
    }

    /// The delivery of each that has not finished.
    pub fn unfinished(&self) -> Vec<u64> {
        let waiting = self.waiting.iter().map(|import| import.delivery);
        waiting.chain(self.running.iter().copied()).collect()
    }
}
