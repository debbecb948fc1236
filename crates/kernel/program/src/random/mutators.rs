//! The kinds of mutation, and how often each is tried.

use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mutator {
    Insert,
    Splice,
    Repeat,
    Remove,
    Change,
    GoodArguments,
}

impl Mutator {
    pub const ALL: [Self; 6] = [
        Self::Insert,
        Self::Splice,
        Self::Repeat,
        Self::Remove,
        Self::Change,
        Self::GoodArguments,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Splice => "splice",
            Self::Repeat => "repeat",
            Self::Remove => "remove",
            Self::Change => "change",
            Self::GoodArguments => "arguments",
        }
    }
}

/// A value for each mutator.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mutators<T>(pub [T; Mutator::ALL.len()]);

impl Mutators<f64> {
    /// The weights to start from.
    pub const PRIOR: Self = Self([33.0, 9.0, 5.0, 6.0, 47.0, 5.0]);
}

impl<T> Index<Mutator> for Mutators<T> {
    type Output = T;
    fn index(&self, mutator: Mutator) -> &T {
        &self.0[mutator as usize]
    }
}

impl<T> IndexMut<Mutator> for Mutators<T> {
    fn index_mut(&mut self, mutator: Mutator) -> &mut T {
        &mut self.0[mutator as usize]
    }
}
