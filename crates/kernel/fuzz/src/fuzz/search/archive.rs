//! What is known about each kind of object: the operations that work on it, and the shortest
//! program that gave each of their outcomes. Such a program stands for a state of the object.

use std::sync::Arc;
use std::time::Duration;

use program::{Call, CallTable, Object, Rng};
use rustc_hash::FxHashMap;
use syzlang::{CallId, ResourceId, Target};

use super::operation::{Operation, Outcome};
use super::run::{CallRun, Run};
use super::weights::CallWeights;

const MOST_STATES: usize = 30_000;
const LONGEST_HISTORY: usize = 24;
/// What each kind of descriptor has code of its own for, though they are described for any.
const FILE_OPERATIONS: [&str; 6] = ["read", "write", "mmap", "poll", "close", "dup"];
/// An operation's weight falls with the kinds that it works on, to this power.
const SPREAD: f64 = 0.6;
/// It makes up for this much of that if it has shown code of its own on the kind.
const PARTICULAR: f64 = 5.0;
/// The weight of each falls with the variants of its system call, to this power.
const VARIANTS: f64 = 0.25;
// What is left of the weight of an operation that misses the focus, makes another object, only asks
// about its object, or closes it.
const OUT_OF_FOCUS: f64 = 0.1;
const MAKER: f64 = 0.3;
const ASKING: f64 = 0.25;
const CLOSING: f64 = 0.05;
/// What it takes to clean up after an object.
const RELEASE: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Resource(ResourceId),
    /// Calls that take no object still share memory, files or the task with others of their group.
    Group(usize),
}

impl Kind {
    /// Those that the call is an operation of, when it takes these objects.
    pub fn of(call: &Call, taken: &[Object], target: &Target, table: &CallTable) -> Vec<Self> {
        let group = (taken.is_empty()).then(|| Self::Group(table.group_number(call.id)));
        let resources = taken.iter().map(|it| it.kind).chain(call.kind_made(target));
        resources.map(Self::Resource).chain(group).collect()
    }
}

#[derive(Default)]
pub struct Archive {
    /// In the order in which they were first seen, which keeps a seeded run the same.
    pub kinds: Vec<(Kind, Vec<Operation>)>,
    numbers: FxHashMap<Kind, usize>,
    /// Each operation's place among those of its kind.
    places: FxHashMap<(Kind, CallId), usize>,
    /// By call: the kinds that it is an operation of.
    spread: FxHashMap<CallId, u32>,
    pub states: usize,
}

impl Archive {
    /// The kind's place in [`Self::kinds`].
    pub fn number(&self, kind: Kind) -> Option<usize> {
        self.numbers.get(&kind).copied()
    }

    /// Returns the number of the kind of each new state.
    pub fn learn(
        &mut self,
        run: &Run<'_>,
        target: &Target,
        weights: &CallWeights,
        rng: &mut Rng,
    ) -> Vec<usize> {
        let (program, table, mut found) = (&run.proposal.program, &weights.uniform, Vec::new());
        let taken = program.objects_taken(target);
        let is_plain = |it: &CallRun<'_>| it.call.properties == Default::default();
        // How many calls a history up to here has, at most.
        let mut length = 0;
        for (index, call) in run.traced().take_while(|(_, it)| is_plain(it)) {
            length += usize::from(call.result.succeeded());
            let is_fit = length <= LONGEST_HISTORY && !call.call.has_pinned();
            let outcome = Outcome::of(call, target).filter(|_| is_fit);
            let mut history = None;
            for kind in Kind::of(call.call, &taken[index], target, table) {
                let (own, others): (Vec<&Object>, _) =
                    (taken[index].iter()).partition(|it| Kind::Resource(it.kind) == kind);
                let is_maker = own.is_empty() && call.call.kind_made(target).is_some();
                if outcome.is_some() {
                    self.add(kind, call.id);
                }
                if is_maker && outcome.is_some() {
                    self.add_described(kind, call.id, target, table);
                }
                let (Some(number), Some(&place)) =
                    (self.number(kind), self.places.get(&(kind, call.id)))
                else {
                    continue;
                };
                let making = others
                    .iter()
                    .map(|it| run.calls[it.maker].result.duration + RELEASE);
                let operation = &mut self.kinds[number].1[place];
                operation.note(call, call.result.duration + making.sum(), weights);
                let Some(outcome) = outcome else { continue };
                operation.is_maker = is_maker;
                let before = operation.states.len();
                let is_new =
                    operation.offer(outcome, length, self.states < MOST_STATES, rng, || {
                        Arc::clone(history.get_or_insert_with(|| {
                            let succeeded = |at: usize| run.calls[at].result.succeeded();
                            Arc::new(program.history_of(target, index, succeeded))
                        }))
                    });
                self.states += operation.states.len() - before;
                found.extend(is_new.then_some(number));
            }
        }
        found
    }

    fn add(&mut self, kind: Kind, id: CallId) {
        if self.places.contains_key(&(kind, id)) {
            return;
        }
        let number = *self.numbers.entry(kind).or_insert(self.kinds.len());
        if number == self.kinds.len() {
            self.kinds.push((kind, Vec::new()));
        }
        let operations = &mut self.kinds[number].1;
        self.places.insert((kind, id), operations.len());
        *self.spread.entry(id).or_default() += 1;
        operations.push(Operation::new(id));
    }

    /// Adds the calls that are described for what `maker` makes, unless it has made the kind before.
    fn add_described(&mut self, kind: Kind, maker: CallId, target: &Target, table: &CallTable) {
        let (Kind::Resource(_), Some(number)) = (kind, self.number(kind)) else {
            return;
        };
        if self.kinds[number].1[self.places[&(kind, maker)]].is_maker {
            return;
        }
        for &made in &target[maker].produces {
            for resource in target.lineage(made) {
                let is_general = resource != made && target[resource].parent.is_none();
                let suits =
                    |id: &CallId| !is_general || FILE_OPERATIONS.contains(&&*target[*id].name);
                for id in table.takers(resource).filter(suits) {
                    self.add(kind, id);
                }
            }
        }
    }

    /// Brings the weights of the kind's operations up to date, and returns their sum, makers aside.
    pub fn reweigh(&mut self, number: usize, target: &Target, weights: &CallWeights) -> f64 {
        let operations = &mut self.kinds[number].1;
        let mut variants = FxHashMap::<&str, f64>::default();
        for it in operations.iter() {
            *variants.entry(target[it.id].base_name()).or_default() += 1.0;
        }
        for it in operations.iter_mut() {
            let def = &target[it.id];
            let by_spread = match FILE_OPERATIONS.contains(&&*def.name) {
                true => 1.0,
                false => f64::from(self.spread[&it.id]).powf(-SPREAD),
            };
            let factors = [
                (it.is_particular, PARTICULAR.min(by_spread.recip())),
                (!it.is_in_focus(weights), OUT_OF_FOCUS),
                (it.is_maker, MAKER),
                (def.base_name() == "close", CLOSING),
                (only_asks(&def.name), ASKING),
                (!weights.uniform.is_enabled(it.id), 0.0),
            ];
            let factors = factors.iter().filter(|it| it.0).map(|it| it.1);
            it.weight = by_spread * it.fitness() * factors.product::<f64>()
                / variants[def.base_name()].powf(VARIANTS);
        }
        let others = operations.iter().filter(|it| !it.is_maker);
        others.map(|it| it.weight).sum()
    }
}

/// A guess by the call's name.
fn only_asks(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["get", "stat", "info", "poll"]
        .iter()
        .any(|word| name.contains(word))
}
