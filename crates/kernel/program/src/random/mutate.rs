//! Making a program from another.

use std::mem;

use super::builder::Builder;
use super::change::promises;
use super::dice::Dice;
use super::scope::Scope;
use super::{Maker, Mutator, Mutators};
use crate::tree::{Call, Program};

const MAX_MUTATED_CALLS: usize = 24;
/// Attempts that change nothing count too, so this ends work on a program that cannot change.
const MAX_ATTEMPTS: usize = 12;

impl Maker<'_> {
    /// Makes a few changes, two on average, and returns the mutators that made them. If there are
    /// none, the program is as it was, down to its addresses.
    pub fn mutate(
        &mut self,
        program: &mut Program,
        donor: Option<&Program>,
        weights: &Mutators<f64>,
    ) -> Vec<Mutator> {
        let mut builder = Builder::over(self, program);
        let mut used = Vec::new();
        for _ in 0..MAX_ATTEMPTS {
            builder.room = MAX_MUTATED_CALLS.saturating_sub(builder.calls.len());
            let choices = Mutator::ALL.into_iter().zip(weights.0);
            let mutator = builder.rng.weighted(choices).unwrap_or(Mutator::Change);
            let done = match mutator {
                Mutator::Insert => builder.insert_call(),
                Mutator::Splice => donor.is_some_and(|donor| builder.splice(donor)),
                Mutator::Repeat => builder.repeat_call(),
                Mutator::Remove => builder.remove_call(),
                Mutator::Change => builder.change_call(),
                Mutator::GoodArguments => builder.improve_call(),
            };
            if done {
                used.push(mutator);
                if builder.rng.percent(50) {
                    break;
                }
            }
        }
        builder.leave_compat_entry();
        let mutant = builder.into_program();
        if used.is_empty() || mutant == *program {
            return Vec::new();
        }
        *program = mutant;
        used
    }
}

impl Builder<'_> {
    /// Makes `position` the end of the program, and returns the calls that were after it.
    pub(super) fn rewind(&mut self, position: usize) -> Vec<Call> {
        let tail = self.calls.split_off(position);
        self.scope = Scope::default();
        for call in mem::take(&mut self.calls) {
            self.push(call);
        }
        tail
    }

    /// Mostly the end, where all state is built up, or just before the last call: in a minimised
    /// program that is the one whose coverage earned it its place.
    pub(super) fn insertion_point(&mut self) -> usize {
        let len = self.calls.len();
        match self.rng.index(100) {
            0..52 => len,
            52..77 if len > 1 => len - 1,
            _ => self.rng.index(len + 1).max(self.rng.index(len + 1)),
        }
    }

    fn insert_call(&mut self) -> bool {
        if self.room == 0 {
            return false;
        }
        let position = self.insertion_point();
        let tail = self.rewind(position);
        // The call that follows says as much about what belongs here as those before.
        self.scope.next = tail.first().map(|call| call.id);
        self.add_related_call();
        self.calls.extend(tail);
        true
    }

    fn remove_call(&mut self) -> bool {
        if self.calls.len() < 2 {
            return false;
        }
        let mut used = Vec::new();
        self.calls
            .iter()
            .for_each(|call| call.each_use(|var| used.push(var)));
        let weights = self.calls.iter().map(|call| {
            let mut needed = false;
            call.each_definition(|var| needed |= used.contains(&var));
            if needed { 0.15 } else { 1.0 }
        });
        let index = self.rng.weighted(weights.enumerate());
        index.map(|index| self.calls.remove(index)).is_some()
    }

    /// Doing a thing twice finds the paths for "already done", and often with a difference.
    fn repeat_call(&mut self) -> bool {
        let len = self.calls.len();
        let index = self.rng.index(len).max(self.rng.index(len));
        if self.room == 0 || len == 0 || !self.table.allows_copy(self.calls[index].id, self.rng) {
            return false;
        }
        self.room -= 1;
        let mut copy = self.calls[index].clone();
        copy.rename_definitions(|_| None);
        let position = self.rng.pick(&[index + 1, len]);
        let tail = self.rewind(position);
        if self.rng.percent(60) {
            self.change_argument(&mut copy);
        }
        self.calls.push(copy);
        self.calls.extend(tail);
        true
    }

    fn improve_call(&mut self) -> bool {
        let mut calls = mem::take(&mut self.calls);
        let index = self.rng.index(calls.len());
        let call = calls.get_mut(index);
        let changed = call.is_some_and(|call| self.use_good_arguments(call));
        self.calls = calls;
        changed
    }

    /// Each 32-bit call has code of its own, so the corpus holds more of them than their share.
    fn leave_compat_entry(&mut self) {
        for call in &mut self.calls {
            if self.table.leaves_compat(call.id, self.rng)
                && !call.has_pinned()
                && let Some(native) = call.through_twin(self.target)
            {
                *call = native;
            }
        }
    }

    fn change_call(&mut self) -> bool {
        let len = self.calls.len();
        let weigh = |(index, call)| {
            // The square root keeps one call with a huge struct from taking every turn.
            let promise = promises(self.target, call).iter().sum::<f64>().sqrt();
            if index + 1 == len {
                2.5 * promise
            } else {
                promise
            }
        };
        let weights: Vec<f64> = self.calls.iter().enumerate().map(weigh).collect();
        let Some(index) = self.rng.weighted(weights.iter().copied().enumerate()) else {
            return false;
        };
        let mut tail = self.rewind(index);
        let mut changed = self.change_argument(&mut tail[0]);
        while self.rng.percent(25) {
            changed |= self.change_argument(&mut tail[0]);
        }
        self.calls.extend(tail);
        changed
    }
}
