//! Choosing what to pass where a call takes a resource.

use syzlang::{CallId, Dir, ResourceId};

use super::builder::{Builder, Draft};
use super::dice::Dice;
use super::scope::Object;
use crate::tree::{Handle, Var};
use crate::walk::Site;

/// How long a chain of producers gets: enough to configure an interface, connect and accept.
pub(super) const MAX_CHAIN: usize = 8;
/// How often to draw a producer in search of one that works on the objects at hand.
const PRODUCER_DRAWS: usize = 6;

impl Draft {
    fn liking(&self, object: &Object, focus: Option<&Object>) -> f64 {
        let belongs = self.kin.contains(&object.var)
            || focus.is_some_and(|focus| focus.owners.contains(&Some(object.var)))
            || object
                .owners
                .iter()
                .flatten()
                .any(|owner| self.used.contains(owner));
        // Calls that take two objects mostly want two different ones.
        let repeated = self.used.contains(&object.var);
        object.appeal
            * if repeated {
                0.03
            } else if belongs {
                10.0
            } else {
                1.0
            }
    }
}

impl<'a> Builder<'a> {
    pub fn handle(&mut self, site: Site<'a>, wanted: ResourceId) -> Handle {
        if site.dir == Dir::Out {
            return Handle::default_for(self.target, wanted);
        }
        if self.strays() {
            return self.odd_handle(wanted);
        }
        match self.focus(wanted).or_else(|| self.object(site, wanted)) {
            Some(var) => {
                self.draft.used.push(var);
                Handle::of(var)
            }
            None => self.stand_in(wanted),
        }
    }

    fn focus(&mut self, wanted: ResourceId) -> Option<Var> {
        let mut suiting = self.scope.suiting(self.target, wanted);
        self.draft
            .focus
            .take_if(|focus| suiting.any(|object| object.var == *focus))
    }

    /// An old or a new object, or `None` where a special value should serve.
    fn object(&mut self, site: Site<'a>, wanted: ResourceId) -> Option<Var> {
        if site.ty.optional && self.rng.percent(30) {
            return None;
        }
        let can_make = self.room > 0 && self.draft.chain < MAX_CHAIN;
        // Values such as AT_FDCWD work as well as a new object, and cost no call.
        let spare = site.ty.optional || !self.working_values(wanted).is_empty();
        let focus = self.draft.focus.and_then(|var| self.scope.object(var));
        let old = self.scope.suiting(self.target, wanted);
        let old = old.map(|object| (Some(object.var), self.draft.liking(object, focus)));
        let other = if spare {
            0.4
        } else {
            0.04 * f64::from(can_make)
        };
        if let Some(var) = self.rng.weighted(old.chain([(None, other)]))? {
            return Some(var);
        }
        let chance = if self.draft.chain > 0 { 95 } else { 75 };
        if !can_make || (spare && self.rng.percent(chance)) {
            return None;
        }
        self.make(wanted)
    }

    /// Where producers take other objects, prefers one that can build on `kin`.
    fn producer(&mut self, wanted: ResourceId, kin: &[Var]) -> Option<CallId> {
        let target = self.target;
        let first = self.table.producer(wanted, self.rng)?;
        if kin.is_empty() || target[first].needs.is_empty() {
            return Some(first);
        }
        let takes_kin = |id: &CallId| {
            let specific = target[*id]
                .needs
                .iter()
                .filter(|&&need| target[need].parent.is_some());
            let mut suiting = specific.flat_map(|&need| self.scope.suiting(target, need));
            suiting.any(|object| kin.contains(&object.var))
        };
        let others = (1..PRODUCER_DRAWS).filter_map(|_| self.table.producer(wanted, self.rng));
        [first]
            .into_iter()
            .chain(others)
            .find(takes_kin)
            .or(Some(first))
    }

    fn make(&mut self, wanted: ResourceId) -> Option<Var> {
        let kin = [&self.draft.kin[..], &self.draft.used].concat();
        let id = self.producer(wanted, &kin)?;
        let earlier = self.scope.objects.len();
        self.add_call(
            id,
            Draft {
                chain: self.draft.chain + 1,
                zeros: 40,
                kin,
                ..Draft::default()
            },
        );
        // The producer's own results come last. It may have none, if they lie in a union.
        let mut own = Vec::new();
        self.calls.last()?.each_definition(|var| own.push(var));
        let new = self.scope.objects[earlier..].iter();
        let suiting = new.filter(|object| self.target.satisfies(object.resource, wanted));
        let weight = |var| if own.contains(&var) { 1.0 } else { 1e-6 };
        self.rng
            .weighted(suiting.map(|object| (object.var, weight(object.var))))
    }

    /// The special values that are likely to mean something: those that a subtype adds to its
    /// parent's, or those of a type that lists several.
    pub fn working_values(&self, wanted: ResourceId) -> &'a [u64] {
        let resource = &self.target[wanted];
        match resource.parent {
            Some(parent) => resource
                .special
                .get(self.target[parent].special.len()..)
                .unwrap_or(&[]),
            None if resource.special.len() > 1 && resource.special[0] == 0 => &resource.special,
            None => &[],
        }
    }

    fn stand_in(&mut self, wanted: ResourceId) -> Handle {
        let special = &self.target[wanted].special;
        Handle::Plain(match self.working_values(wanted) {
            [] if self.rng.percent(70) => special[0],
            [] => self.rng.pick(special),
            [first, ..] if self.rng.percent(60) => *first,
            values => self.rng.pick(values),
        })
    }

    /// An object of a related type, a neighbour of one, or any special value.
    pub fn odd_handle(&mut self, wanted: ResourceId) -> Handle {
        let root = self.target.lineage(wanted).last().unwrap_or(wanted);
        let cousins = self
            .scope
            .suiting(self.target, root)
            .map(|object| (object.var, 1.0));
        match self.rng.weighted(cousins) {
            Some(var) if self.rng.percent(70) => Handle::Result {
                var,
                divide: 0,
                add: self.rng.percent(10).into(),
            },
            _ => Handle::Plain(self.rng.pick(&self.target[wanted].special)),
        }
    }
}
