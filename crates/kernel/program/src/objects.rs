//! What a program does with the objects that it makes.

use syzlang::{Dir, Kind, ResourceId, Target};

use crate::tree::{Arg, Handle, Program, Var};

impl Program {
    /// The kinds of resource that one call makes and a later one takes, each once.
    pub fn passed_resources(&self, target: &Target) -> Vec<ResourceId> {
        let (mut made, mut passed) = (Vec::new(), Vec::new());
        for call in &self.calls {
            made.extend(call.result.zip(target[call.id].returns));
            call.walk(target, |site, arg| {
                if let (Kind::Resource { id, .. }, Arg::Resource { value, defines }) =
                    (site.kind(), arg)
                {
                    if let Handle::Result { var, .. } = value
                        && let Some(&(_, kind)) = made.iter().find(|(name, _)| name == var)
                        && target.satisfies(kind, *id)
                    {
                        passed.push(kind);
                    }
                    made.extend(defines.map(|var| (var, *id)));
                }
            });
        }
        passed.sort_unstable();
        passed.dedup();
        passed
    }

    /// For each descriptor that no `close` ended, the call that made it. `fd` is the resource
    /// that all descriptors descend from.
    pub fn left_open(
        &self,
        target: &Target,
        fd: ResourceId,
        succeeded: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let is_descriptor = |kind: ResourceId| target.satisfies(kind, fd);
        let mut open: Vec<(usize, Option<Var>)> = Vec::new();
        for (index, call) in self.calls.iter().enumerate().filter(|it| succeeded(it.0)) {
            let def = &target[call.id];
            if def.returns.is_some_and(is_descriptor) {
                open.push((index, call.result));
            } else if def.produces.iter().copied().any(is_descriptor) {
                call.walk(target, |site, arg| {
                    if let (Kind::Resource { id, .. }, Arg::Resource { defines, .. }) =
                        (site.kind(), arg)
                        && site.dir == Dir::Out
                        && is_descriptor(*id)
                    {
                        open.push((index, *defines));
                    }
                });
            } else if def.base_name() == "close" {
                call.each_use(|var| open.retain(|(_, name)| *name != Some(var)));
            }
        }
        open.into_iter().map(|(index, _)| index).collect()
    }
}
