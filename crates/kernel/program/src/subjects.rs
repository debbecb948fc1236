//! What each call of a program works on.

use syzlang::{Kind, ResourceId, Target};

use crate::tree::{Arg, Call, Program, Var};

/// All that one call made, such as both ends of a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object {
    /// The index of that call.
    pub maker: usize,
    /// The first resource that the call makes.
    pub kind: ResourceId,
}

/// An argument of this name only says which call should come first.
const ORDERING: &str = "after";

impl Call {
    /// The results that it takes, each with whether it only waits for it.
    pub(crate) fn results_taken(&self, target: &Target) -> Vec<(Var, bool)> {
        let mut taken = Vec::new();
        for (field, arg) in target[self.id].args.iter().zip(&self.args) {
            arg.each_use(&mut |var| taken.push((var, field.name == ORDERING)));
        }
        taken
    }

    /// Its named results that are resources.
    pub(crate) fn resources_made(&self, target: &Target) -> Vec<(Var, ResourceId)> {
        let def = &target[self.id];
        let mut made = Vec::from_iter(self.result.zip(def.returns));
        if !def.produces.is_empty() {
            self.walk(target, |site, arg| {
                if let (Kind::Resource { id, .. }, Arg::Resource { defines, .. }) =
                    (site.kind(), arg)
                {
                    made.extend(defines.map(|var| (var, *id)));
                }
            });
        }
        made
    }

    /// The kind of object that it makes. A copy of a descriptor is no new object.
    pub fn kind_made(&self, target: &Target) -> Option<ResourceId> {
        let def = &target[self.id];
        let kind = def.returns.or(def.produces.first().copied());
        kind.filter(|_| !self.copies_descriptor(target))
    }

    pub(crate) fn copies_descriptor(&self, target: &Target) -> bool {
        matches!(target[self.id].base_name(), "dup" | "dup2" | "dup3")
    }
}

impl Program {
    /// For each call, the earlier objects that it takes.
    pub fn objects_taken(&self, target: &Target) -> Vec<Vec<Object>> {
        let mut names: Vec<(Var, Object)> = Vec::new();
        let taken = self.calls.iter().enumerate().map(|(maker, call)| {
            let mut taken = Vec::new();
            for (var, only_waits) in call.results_taken(target) {
                let object = names.iter().find(|it| it.0 == var).map(|it| it.1);
                taken.extend(object.filter(|it| !only_waits && !taken.contains(it)));
            }
            let made = call.kind_made(target).map(|kind| Object { maker, kind });
            if let Some(object) = made.or(taken.first().copied()) {
                call.each_definition(|var| names.push((var, object)));
            }
            taken
        });
        taken.collect()
    }

    /// Call `index`, after all that it takes results from, and after the calls that are `kept` and
    /// work on the same objects or on none.
    pub fn history_of(&self, target: &Target, index: usize, kept: impl Fn(usize) -> bool) -> Self {
        let taken = self.objects_taken(target);
        let mut is_in = vec![false; index + 1];
        is_in[index] = true;
        let mut own = taken[index].clone();
        let is_loose =
            |at: usize| taken[at].is_empty() && self.calls[at].kind_made(target).is_none();
        for at in (0..index).rev() {
            let is_maker = own.iter().any(|it| it.maker == at);
            let bears =
                is_loose(at) || is_loose(index) || taken[at].iter().any(|it| own.contains(it));
            if is_maker || kept(at) && bears {
                is_in[at] = true;
                own.extend(&taken[at]);
            }
        }
        for at in (0..=index).rev() {
            if is_in[at] {
                (self.dependencies(at).into_iter()).for_each(|needed| is_in[needed] = true);
            }
        }
        self.with_calls(target, |at| is_in.get(at) == Some(&true))
    }
}
