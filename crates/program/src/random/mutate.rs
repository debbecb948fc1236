//! Making a program from another.

use std::mem;

use syzlang::Target;

use super::builder::Builder;
use super::change::promises;
use super::dice::Dice;
use super::scope::Scope;
use super::{CallTable, Rng};
use crate::tree::{Call, Program};

const MAX_MUTATED_CALLS: usize = 24;
/// Attempts that change nothing count too, so this ends work on a program that cannot change.
const MAX_ATTEMPTS: usize = 12;

/// Makes a few changes, two on average, and says whether the program is now different. If it is
/// not, even its addresses are as they were.
pub fn mutate(
    target: &Target,
    table: &CallTable,
    rng: &mut Rng,
    program: &mut Program,
    donor: Option<&Program>,
) -> bool {
    let mut builder = Builder::new(target, table, rng, 0);
    builder.calls = program.calls.clone();
    for call in &program.calls {
        call.each_definition(|var| builder.next_var = builder.next_var.max(var.0 + 1));
    }
    let mut changed = false;
    for _ in 0..MAX_ATTEMPTS {
        builder.room = MAX_MUTATED_CALLS.saturating_sub(builder.calls.len());
        let done = match (builder.rng.index(100), donor) {
            (0..33, _) => builder.insert_call(),
            (33..42, Some(donor)) => builder.splice(donor),
            (42..47, _) => builder.repeat_call(),
            (47..53, _) => builder.remove_call(),
            _ => builder.change_call(),
        };
        changed |= done;
        if done && builder.rng.percent(50) {
            break;
        }
    }
    let mut mutant = Program {
        calls: builder.calls,
    };
    mutant.mend_uses(target, |known, wanted| {
        known
            .iter()
            .rev()
            .find(|(_, have)| target.satisfies(*have, wanted))
            .map(|(var, _)| *var)
    });
    mutant.finish(target);
    changed &= mutant != *program;
    if changed {
        *program = mutant;
    }
    changed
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
        self.scope.calls.extend(tail.first().map(|call| call.id));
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

    fn change_call(&mut self) -> bool {
        let len = self.calls.len();
        let weigh = |(index, call)| {
            // The root keeps one call with a huge struct from taking every turn.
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
