//! Adding calls to the end of a program, along with the calls that make what they need.

use std::mem;

use syzlang::{CallId, Target};

use super::dice::Dice;
use super::scope::Scope;
use super::table::{CallTable, Pool};
use super::{GoodArguments, Maker, Picker, Rng};
use crate::limits::Budget;
use crate::tree::{Arg, Call, Program, Properties, Var};
use crate::walk::Site;

/// Each step from an object's own type towards plain `fd` keeps this much of the interest.
const ANCESTOR_INTEREST: f64 = 0.3;

// The shares of the reasons for choosing a call, where each applies.
const FOR_OBJECT: f64 = 0.75;
const FOR_AREA: f64 = 0.25;
const FOR_FILE: f64 = 0.15;
const FOR_GROUP: f64 = 0.12;
const FOR_NOTHING: f64 = 0.03;

/// How often the picker may name a call in a longer program, where objects mostly decide.
const PROPOSED_PERCENT: usize = 25;
/// Draws for one call, however many of them the picker refuses.
const MAX_DRAWS: usize = 12;
const GOOD_ARGUMENTS_PERCENT: usize = 20;

pub(super) struct Builder<'a> {
    pub target: &'a Target,
    pub table: &'a CallTable,
    pub rng: &'a mut Rng,
    picker: &'a mut dyn Picker,
    pub good: &'a GoodArguments,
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
    /// The command that an untyped ioctl is to make.
    pub lesson: Option<usize>,
    pub budget: Budget,
}

impl<'a> Builder<'a> {
    pub fn new(maker: &'a mut Maker<'_>, room: usize) -> Self {
        let (calls, scope, draft) = Default::default();
        Self {
            target: maker.target,
            table: maker.table,
            rng: maker.rng,
            picker: maker.picker,
            good: maker.good,
            calls,
            scope,
            next_var: 0,
            room,
            draft,
        }
    }

    /// Holds a copy of the program's calls. The scope is empty until a rewind.
    pub fn over(maker: &'a mut Maker<'_>, program: &Program) -> Self {
        let mut builder = Self::new(maker, 0);
        builder.calls = program.calls.clone();
        for call in &program.calls {
            call.each_definition(|var| builder.next_var = builder.next_var.max(var.0 + 1));
        }
        builder
    }

    pub fn into_program(self) -> Program {
        let target = self.target;
        let mut program = Program { calls: self.calls };
        program.mend_uses(target, |known, wanted| {
            let mut latest = known.iter().rev();
            let suiting = latest.find(|(_, have)| target.satisfies(*have, wanted));
            suiting.map(|(var, _)| *var)
        });
        program.finish(target);
        program
    }

    pub fn push(&mut self, mut call: Call) {
        self.scope.enter(self.target, &mut call, &mut self.next_var);
        self.restore_resource_types(&call);
        self.calls.push(call);
    }

    /// Adds a call that has to do with the calls so far. There must be room for it.
    pub fn add_related_call(&mut self) {
        self.add_picked_call(|builder, earlier| {
            if builder.rng.percent(PROPOSED_PERCENT)
                && let Some(id) = builder.proposal(earlier)
            {
                return (id, None);
            }
            let choice = builder.choose_call();
            // Small pools would otherwise fill a program with one call.
            if earlier.contains(&choice.0) && builder.rng.percent(70) {
                return builder.choose_call();
            }
            choice
        });
    }

    /// Adds a call of the picker's own choice. There must be room for it.
    pub fn add_step(&mut self) {
        self.add_picked_call(|builder, earlier| {
            let draws = (0..MAX_DRAWS).map(|_| {
                let id = builder.proposal(earlier);
                let id = id.unwrap_or_else(|| builder.table.all.draw(builder.rng));
                (id, builder.has_room_for(id))
            });
            let fitting = draws.filter(|draw| draw.1).map(|draw| draw.0).next();
            let id = fitting.unwrap_or_else(|| builder.table.all.draw(builder.rng));
            (id, None)
        });
    }

    fn proposal(&mut self, earlier: &[CallId]) -> Option<CallId> {
        let id = self.picker.propose(earlier, self.table, self.rng);
        id.filter(|&id| self.table.can_generate(id))
    }

    /// Whether the producers that it lacks would fit in as well.
    fn has_room_for(&self, id: CallId) -> bool {
        let lacking = self.target[id].needs.iter().filter(|&&need| {
            self.working_values(need).is_empty()
                && self.scope.suiting(self.target, need).next().is_none()
        });
        lacking.map(|&need| self.table.cost(need)).sum::<usize>() < self.room
    }

    fn add_picked_call(&mut self, draw: impl Fn(&mut Self, &[CallId]) -> (CallId, Option<Var>)) {
        let earlier = self.scope.calls.iter().map(|&id| self.table.primary(id));
        let earlier: Vec<CallId> = earlier.collect();
        let (mut id, mut focus) = draw(self, &earlier);
        for _ in 1..MAX_DRAWS {
            if !self.picker.skips(&earlier, id, self.rng) {
                break;
            }
            (id, focus) = draw(self, &earlier);
        }
        self.picker.chose(id);
        self.add_chosen_call(id, focus);
    }

    pub fn add_chosen_call(&mut self, id: CallId, focus: Option<Var>) {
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
        let neighbours = scope.calls.len() + usize::from(scope.next.is_some());
        let neighbour = scope.calls.get(self.rng.index(neighbours)).copied();
        if let Some(call) = neighbour.or(scope.next) {
            options.push((table.group(call), None, FOR_GROUP));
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
        let id = self.table.entry_for(id, self.rng);
        let waiting = mem::replace(&mut self.draft, draft);
        let target = self.target;
        let args = target[id]
            .args
            .iter()
            .map(|field| self.argument(Site::argument(target, field)));
        let mut call = Call {
            id,
            properties: Properties::default(),
            args: args.collect(),
            result: None,
        };
        self.settle(&mut call);
        call.fill_pending_lengths(target);
        if self.draft.stray > 0 {
            self.spoil_lengths(&mut call);
        } else if self.rng.percent(GOOD_ARGUMENTS_PERCENT) {
            self.use_good_arguments(&mut call);
        }
        self.apply_lesson(&mut call);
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
