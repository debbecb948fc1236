//! The elements that the workers of a campaign have met.

use rustc_hash::FxHashSet;

#[derive(Default)]
pub(super) struct Seen {
    elements: FxHashSet<u64>,
    /// The elements that have come or gone, for each worker to follow.
    changes: Vec<u64>,
    /// Blocks that any run has reached. These never go.
    pub covered: FxHashSet<u64>,
}

impl Seen {
    pub fn contains(&self, element: u64) -> bool {
        self.elements.contains(&element)
    }

    pub fn changes(&self) -> usize {
        self.changes.len()
    }

    pub fn changes_from(&self, first: usize) -> &[u64] {
        &self.changes[first..]
    }

    /// Returns whether that is a change.
    pub fn set(&mut self, element: u64, seen: bool) -> bool {
        let changed = match seen {
            true => self.elements.insert(element),
            false => self.elements.remove(&element),
        };
        self.changes.extend(changed.then_some(element));
        changed
    }
}
