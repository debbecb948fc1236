//! Bringing calls over from another program.

use rustc_hash::FxHashMap;
use syzlang::Kind;

use super::builder::Builder;
use super::dice::Dice;
use super::scope::fresh;
use crate::tree::{Arg, Call, Handle, Program, Var};

impl Builder<'_> {
    pub(super) fn splice(&mut self, donor: &Program) -> bool {
        if self.room == 0 || donor.calls.is_empty() {
            return false;
        }
        let position = self.insertion_point();
        let tail = self.rewind(position);
        let mut calls = self.borrow_calls(donor);
        if self.rng.percent(75) {
            self.graft(&mut calls);
        }
        calls.truncate(self.room);
        let changed = !calls.is_empty();
        self.calls.extend(calls.into_iter().chain(tail));
        changed
    }

    /// All of the donor, or one call with those that it depends on, under new names.
    fn borrow_calls(&mut self, donor: &Program) -> Vec<Call> {
        let len = donor.calls.len();
        let mut chosen: Vec<usize> = (0..len).collect();
        if len > self.room || self.rng.percent(40) {
            let last = if self.rng.percent(60) {
                len - 1
            } else {
                self.rng.index(len)
            };
            chosen = donor.dependencies(last);
            chosen.push(last);
        }
        chosen.retain(|&index| self.table.allows_copy(donor.calls[index].id, self.rng));
        let mut names = FxHashMap::default();
        let mut rename = |var| {
            *names
                .entry(var)
                .or_insert_with(|| fresh(&mut self.next_var))
        };
        let mut calls: Vec<Call> = chosen
            .iter()
            .map(|&index| donor.calls[index].clone())
            .collect();
        for call in &mut calls {
            call.rename_definitions(|var| Some(rename(var)));
            call.rename_uses(&mut rename);
        }
        calls
    }

    /// Points borrowed calls at this program's objects, and drops the producers left unused.
    fn graft(&mut self, calls: &mut Vec<Call>) {
        let target = self.target;
        // An object is replaced everywhere or nowhere, so its stand-in must suit every use.
        let mut uses = Vec::new();
        for call in calls.iter() {
            call.walk(target, |site, arg| {
                if let (Kind::Resource { id, .. }, Arg::Resource { value, .. }) = (site.kind(), arg)
                    && let Handle::Result { var, .. } = value
                {
                    uses.push((*var, *id));
                }
            });
        }
        let mut stand_ins: FxHashMap<Var, Option<Var>> = FxHashMap::default();
        for &(var, _) in &uses {
            if stand_ins.contains_key(&var) {
                continue;
            }
            let suiting = self.scope.objects.iter().filter(|object| {
                let mut wanted = uses.iter().filter(|(used, _)| *used == var);
                // A wildcard does not say what it needs, so it keeps what it has.
                wanted.all(|&(_, id)| !target[id].wildcard && target.satisfies(object.resource, id))
            });
            let taken = |var| stand_ins.values().any(|other| *other == Some(var));
            let free = suiting.filter(|object| !taken(object.var));
            let choice = self
                .rng
                .weighted(free.map(|object| (object.var, object.appeal)));
            stand_ins.insert(var, choice);
        }
        let stand_in = |var| stand_ins.get(&var).copied().flatten();
        calls.retain_mut(|call| {
            let (mut replaced, mut needed) = (false, false);
            call.each_definition(|var| match stand_ins.get(&var) {
                Some(Some(_)) => replaced = true,
                Some(None) => needed = true,
                None => {}
            });
            call.walk_mut(target, |_, arg| {
                if let Arg::Resource {
                    value: Handle::Result { var, .. },
                    ..
                } = arg
                {
                    *var = stand_in(*var).unwrap_or(*var);
                }
            });
            needed || !replaced
        });
    }
}
