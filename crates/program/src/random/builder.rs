//! Adding calls to the end of a program, along with the calls that make what they need.

use std::mem;

use syzlang::{CallId, Target};

use super::Rng;
use super::dice::Dice;
use super::scope::Scope;
use super::table::{CallTable, Pool};
use crate::limits::Budget;
use crate::tree::{Arg, Call, Var};
use crate::walk::Site;

/// Each step from an object's own type towards plain `fd` keeps this much of the interest.
const ANCESTOR_INTEREST: f64 = 0.3;

// The shares of the reasons for choosing a call, where each applies.
const FOR_OBJECT: f64 = 0.75;
const FOR_AREA: f64 = 0.25;
const FOR_FILE: f64 = 0.15;
const FOR_GROUP: f64 = 0.12;
const FOR_NOTHING: f64 = 0.03;

pub(super) struct Builder<'a> {
    pub target: &'a Target,
    pub table: &'a CallTable,
    pub rng: &'a mut Rng,
    pub calls: Vec<Call>,
    pub scope: Scope,
    pub next_var: u32,
    /// How many more calls may be started.
    pub room: usize,
    pub draft: Draft,
}

/// The state of the call whose arguments are being made.
#[derive(Default)]
pub(super) struct Draft {
    /// The object for which the call was chosen.
    pub focus: Option<Var>,
    pub used: Vec<Var>,
    /// The objects of the calls that are waiting for this one, which it should work on too.
    pub kin: Vec<Var>,
    /// How many calls are waiting for this one's result.
    pub chain: usize,
    /// The chance, in percent, that a value is deliberately invalid. Most calls have none, since
    /// even 2% a value would spoil half of all calls with 35 values.
    pub stray: usize,
    /// The chance, in percent, that a free number is zero, as reserved fields must be.
    pub zeros: usize,
    pub budget: Budget,
}

impl<'a> Builder<'a> {
    pub fn new(target: &'a Target, table: &'a CallTable, rng: &'a mut Rng, room: usize) -> Self {
        let (calls, scope, draft) = Default::default();
        Self {
            target,
            table,
            rng,
            calls,
            scope,
            next_var: 0,
            room,
            draft,
        }
    }

    pub fn push(&mut self, mut call: Call) {
        self.scope.enter(self.target, &mut call, &mut self.next_var);
        self.calls.push(call);
    }

    /// Adds a call that has to do with the calls so far. There must be room for it.
    pub fn add_related_call(&mut self) {
        let (mut id, mut focus) = self.choose_call();
        // Small pools would otherwise fill a program with one call.
        if self.scope.calls.contains(&id) && self.rng.percent(70) {
            (id, focus) = self.choose_call();
        }
        let stray = if self.rng.percent(15) { 10 } else { 0 };
        let zeros = self.rng.pick(&[5, 15, 30, 60]);
        self.add_call(
            id,
            Draft {
                focus,
                stray,
                zeros,
                ..Draft::default()
            },
        );
    }

    fn choose_call(&mut self) -> (CallId, Option<Var>) {
        let (table, scope) = (self.table, &self.scope);
        let mut options: Vec<(&Pool, Option<Var>, f64)> = Vec::with_capacity(32);
        for object in &scope.objects {
            let mut interest = object.appeal;
            let pools = self
                .target
                .lineage(object.resource)
                .map(|id| table.consumers(id));
            for pool in pools.filter(|pool| pool.breadth > 0.0) {
                options.push((pool, Some(object.var), interest * pool.breadth));
                interest *= ANCESTOR_INTEREST;
            }
        }
        let total = options.iter().map(|option| option.2).sum::<f64>().max(1.0);
        options
            .iter_mut()
            .for_each(|option| option.2 *= FOR_OBJECT / total);
        if !scope.calls.is_empty() {
            options.push((table.group(self.rng.pick(&scope.calls)), None, FOR_GROUP));
        }
        if !scope.areas.is_empty() {
            options.push((&table.area_users, None, FOR_AREA));
        }
        if !scope.files.is_empty() {
            options.push((&table.file_users, None, FOR_FILE));
        }
        options.push((&table.all, None, FOR_NOTHING));
        let weighed = options
            .iter()
            .map(|&(pool, focus, share)| ((pool, focus), share * pool.mean_weight));
        let (pool, focus) = self.rng.weighted(weighed).unwrap_or((&table.all, None));
        (pool.draw(self.rng), focus)
    }

    pub fn add_call(&mut self, id: CallId, draft: Draft) {
        self.room -= 1;
        let waiting = mem::replace(&mut self.draft, draft);
        let target = self.target;
        let args = target[id]
            .args
            .iter()
            .map(|field| self.argument(Site::argument(target, field)));
        let mut call = Call {
            id,
            manner: Default::default(),
            args: args.collect(),
            result: None,
        };
        call.fill_pending_lengths(target);
        if self.draft.stray > 0 {
            self.spoil_lengths(&mut call);
        }
        self.draft = waiting;
        self.push(call);
    }

    /// Unlike what lies in memory, an argument in a register cannot be too large to make.
    fn argument(&mut self, site: Site<'a>) -> Arg {
        self.draft.budget = Budget::default();
        self.value(site).unwrap_or(Arg::NULL)
    }

    pub fn strays(&mut self) -> bool {
        self.draft.stray > 0 && self.rng.percent(self.draft.stray)
    }
}
