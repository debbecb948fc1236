//! Following up a mutant that reached new code.
//!
//! Where a word of the program was accepted, the words that lie beside it in the program are likely
//! to be of its kind: the other commands, keys or functions. And whatever new code was reached, it
//! probably reads on from the change, and compares what it reads with its own literals.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;

use super::draft::Spot;
use crate::Patch;
use crate::tokens::{Local, Word};

/// How many words a sweep tries on each side of its first, and past each one that pays. Most first
/// words pay only as any garbage would, so the first stretch is short.
const FIRST_REACH: usize = 16;
const LATER_REACH: usize = 96;
/// A change gets this many mutants nearby, and as many again for each doubling of what it reached.
const NEARBY_MUTANTS: u32 = 24;
/// Of each kind, at one branch.
const MAX_FOLLOW_UPS: usize = 256;
/// The patch of a follow-up is kept in memory, so a large one is left to the corpus.
const LARGEST_PATCH: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowUp {
    /// Other words in the place of one that paid.
    Sweep,
    /// Changes just after one that paid.
    Nearby,
}

pub(super) struct Sweep {
    pub id: u64,
    pub patch: Arc<Patch>,
    pub spot: Spot,
    pool: usize,
    /// The words of the pool that are worth a try, and those that have had it.
    wanted: Range<usize>,
    tried: Range<usize>,
}

pub(super) struct Nearby {
    pub patch: Arc<Patch>,
    pub spot: Spot,
    pub local: Local,
    left: u32,
}

/// The follow-ups of one branch.
#[derive(Default)]
pub(super) struct FollowUps {
    /// A finished sweep stays for a while, since its last mutants may yet pay.
    sweeps: VecDeque<Sweep>,
    begun: u64,
    nearby: Vec<Nearby>,
}

fn around(index: usize, reach: usize, words: usize) -> Range<usize> {
    index.saturating_sub(reach)..words.min(index + 1 + reach)
}

impl FollowUps {
    pub fn has(&self, follow_up: FollowUp) -> bool {
        match follow_up {
            FollowUp::Sweep => self.sweeps.iter().any(|it| it.tried != it.wanted),
            FollowUp::Nearby => !self.nearby.is_empty(),
        }
    }

    pub fn can_hold(patch: &Patch) -> bool {
        patch.size() <= LARGEST_PATCH
    }

    /// `words` is the size of the word's pool.
    pub fn begin_sweep(&mut self, patch: Arc<Patch>, spot: Spot, word: Word, words: usize) {
        if self.sweeps.len() == MAX_FOLLOW_UPS {
            self.sweeps.pop_front();
        }
        self.begun += 1;
        self.sweeps.push_back(Sweep {
            id: self.begun,
            patch,
            spot,
            pool: word.pool,
            wanted: around(word.index, FIRST_REACH, words),
            tried: word.index..word.index + 1,
        });
    }

    pub fn widen_sweep(&mut self, id: u64, word: Word, words: usize) {
        if let Some(Sweep { wanted, .. }) = self.sweeps.iter_mut().find(|it| it.id == id) {
            let more = around(word.index, LATER_REACH, words);
            *wanted = wanted.start.min(more.start)..wanted.end.max(more.end);
        }
    }

    /// The oldest sweep that has a word left, and that word.
    pub fn next_sweep(&mut self) -> Option<(&Sweep, Word)> {
        let sweep = self.sweeps.iter_mut().find(|it| it.tried != it.wanted)?;
        let index = if sweep.tried.end < sweep.wanted.end {
            sweep.tried.end += 1;
            sweep.tried.end - 1
        } else {
            sweep.tried.start -= 1;
            sweep.tried.start
        };
        let pool = sweep.pool;
        Some((sweep, Word { pool, index }))
    }

    /// `reached` counts the new elements.
    pub fn add_nearby(&mut self, patch: Arc<Patch>, spot: Spot, local: Local, reached: usize) {
        if self.nearby.len() == MAX_FOLLOW_UPS
            && let Some(least) = (0..MAX_FOLLOW_UPS).min_by_key(|&index| self.nearby[index].left)
        {
            self.nearby.swap_remove(least);
        }
        self.nearby.push(Nearby {
            patch,
            spot,
            local,
            left: NEARBY_MUTANTS * (1 + reached.max(1).ilog2()),
        });
    }

    /// Gives one turn to a follow-up, more likely to one that has many left.
    pub fn with_nearby<R: RngExt, T>(
        &mut self,
        rng: &mut R,
        turn: impl FnOnce(&Nearby, &mut R) -> Option<T>,
    ) -> Option<T> {
        let count = Some(self.nearby.len()).filter(|count| *count > 0)?;
        let drawn = [(); 2].map(|()| rng.random_range(0..count));
        let index = drawn.into_iter().max_by_key(|&it| self.nearby[it].left)?;
        let result = turn(&self.nearby[index], rng);
        self.nearby[index].left -= 1;
        if self.nearby[index].left == 0 {
            self.nearby.swap_remove(index);
        }
        result
    }
}
