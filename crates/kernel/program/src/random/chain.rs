//! Chains: two to four calls, chosen step by step, that may pass results on as numbers.

use rand::SeedableRng;
use syzlang::{CallId, ResourceId};

use super::builder::Builder;
use super::dice::Dice;
use super::thread::thread_result;
use super::{Maker, Rng};
use crate::tree::{Program, Var};

pub const LONGEST_CHAIN: usize = 4;
/// 30%, 40% and 30%.
const LENGTHS: [usize; 10] = [2, 2, 2, 3, 3, 3, 3, 4, 4, 4];
const THREADED_PERCENT: usize = 30;
const STEERED_PERCENT: usize = 50;

/// Steers the step after a producer to a consumer of what it made.
pub struct Typing {
    /// Otherwise it only counts.
    live: bool,
    /// Its own, so that counting changes no other draw.
    rng: Rng,
    /// By resource: steps that made one.
    pub produced: Vec<u64>,
    /// By resource: steps that were steered to take one, or would have been.
    pub steered: Vec<u64>,
}

impl Typing {
    pub fn new(resources: usize, live: bool, seed: u64) -> Self {
        Self {
            live,
            rng: Rng::seed_from_u64(!seed),
            produced: vec![0; resources],
            steered: vec![0; resources],
        }
    }

    /// A consumer for one of the objects that the last step made.
    fn steer(&mut self, builder: &Builder<'_>) -> Option<(CallId, Var)> {
        let mut made = Vec::new();
        builder.calls.last()?.each_definition(|var| made.push(var));
        let objects = made.iter().filter_map(|&var| builder.scope.object(var));
        let object = self.rng.weighted(objects.map(|it| (it, it.appeal)))?;
        if !self.rng.percent(STEERED_PERCENT) {
            return None;
        }
        // A kind with no calls of its own is used as its parent is.
        let mut kinds = builder.target.lineage(object.resource);
        let consumer = kinds.find_map(|kind| {
            let pool = builder.table.consumers(kind);
            (pool.breadth > 0.0).then(|| pool.draw(&mut self.rng))
        })?;
        self.steered[object.resource.0 as usize] += 1;
        self.live.then_some((consumer, object.var))
    }

    fn count(&mut self, resources: impl Iterator<Item = ResourceId>) {
        resources.for_each(|resource| self.produced[resource.0 as usize] += 1);
    }
}

impl Maker<'_> {
    /// A producer that a step pulls in is a step too.
    pub fn chain(&mut self, mut typing: Option<&mut Typing>) -> Program {
        let length = self.rng.pick(&LENGTHS);
        let mut builder = Builder::new(self, length);
        while builder.room > 0 {
            match typing.as_mut().and_then(|typing| typing.steer(&builder)) {
                Some((consumer, object)) => builder.add_chosen_call(consumer, Some(object)),
                None => builder.add_step(),
            }
        }
        if let Some(typing) = typing {
            typing.count(builder.scope.objects.iter().map(|object| object.resource));
        }
        for step in 1..builder.calls.len() {
            if builder.rng.percent(THREADED_PERCENT) {
                let (calls, next_var) = (&mut builder.calls, &mut builder.next_var);
                thread_result(builder.target, calls, step, next_var, builder.rng);
            }
        }
        builder.into_program()
    }
}
