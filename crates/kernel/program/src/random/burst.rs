//! Bursts: many tries at one call or one object in a single program, which pays for the
//! program's start and for the calls that lead up to them only once.

use syzlang::{CallId, Target};

use super::Maker;
use super::builder::Builder;
use super::change::promises;
use super::dice::Dice;
use crate::tree::{Call, Program};

/// What a call that takes nothing but a descriptor has to vary.
const LEAST_FREEDOM: f64 = 1.2;
/// With this much more to vary, half of a call's bursts vary it.
const EVEN_FREEDOM: f64 = 2.0;

impl Call {
    /// How much there is to vary in its arguments: about 2 for each free number.
    pub fn freedom(&self, target: &Target) -> f64 {
        (promises(target, self).iter().sum::<f64>() - LEAST_FREEDOM).max(0.0)
    }
}

impl Maker<'_> {
    /// `prefix` with up to `count` variations in the place of its last call, or with as many calls
    /// on that call's object after it. `None` if it has neither arguments nor an object.
    pub fn burst(
        &mut self,
        prefix: &Program,
        count: usize,
        is_welcome: impl Fn(CallId) -> bool,
    ) -> Option<Program> {
        let freedom = prefix.calls.last()?.freedom(self.target);
        let mut builder = Builder::over(self, prefix);
        builder.rewind(prefix.calls.len());
        let choices = [(true, freedom), (false, EVEN_FREEDOM)];
        let varies = builder.rng.weighted(choices.into_iter())?;
        let done = !varies && builder.add_siblings(count, is_welcome)
            || freedom > 0.0 && builder.vary_last_call(count);
        done.then(|| builder.into_program())
    }

    /// `prefix` and about `steps` more calls, mostly of its last call's group and on its objects.
    pub fn walk(&mut self, prefix: &Program, steps: usize) -> Program {
        let mut builder = Builder::over(self, prefix);
        builder.rewind(prefix.calls.len());
        builder.room = steps;
        while let (1.., Some(last)) = (builder.room, prefix.calls.last()) {
            let id = builder.table.primary(last.id);
            // An untyped ioctl stands for all of its commands.
            let others = builder.good.lessons.of_call(id).len().saturating_sub(1);
            let group = builder.table.draw_from_group_of(id, builder.rng);
            let id = match builder.rng.index(10 + 4 * others) {
                0 => builder.table.all.draw(builder.rng),
                1..10 => group.unwrap_or_else(|| builder.table.all.draw(builder.rng)),
                _ => id,
            };
            builder.add_chosen_call(id, last.descriptor());
        }
        builder.into_program()
    }
}

impl Builder<'_> {
    fn vary_last_call(&mut self, count: usize) -> bool {
        let Some(mut last) = self.rewind(self.calls.len() - 1).pop() else {
            return false;
        };
        last.rename_definitions(|_| None);
        let mut changed = false;
        for _ in 0..count {
            let mut copy = last.clone();
            changed |= self.change_argument(&mut copy);
            while self.rng.percent(35) {
                changed |= self.change_argument(&mut copy);
            }
            self.calls.push(copy);
        }
        changed
    }

    fn add_siblings(&mut self, count: usize, is_welcome: impl Fn(CallId) -> bool) -> bool {
        let (table, before) = (self.table, self.calls.len());
        let last = &self.calls[before - 1];
        let mut var = None;
        last.each_use(|used| var = var.or(Some(used)));
        last.each_definition(|made| var = var.or(Some(made)));
        let Some(&object) = var.and_then(|var| self.scope.object(var)) else {
            return false;
        };
        let mut pools = (self.target.lineage(object.resource)).map(|kind| table.consumers(kind));
        let Some(pool) = pools.find(|pool| pool.breadth > 0.0) else {
            return false;
        };
        self.room = count;
        for _ in 0..count {
            let id = pool.draw(self.rng);
            if self.room > 0 && is_welcome(id) {
                self.add_chosen_call(id, Some(object.var));
            }
        }
        self.calls.len() > before
    }
}
