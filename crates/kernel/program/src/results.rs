//! The links between calls: which result each argument comes from.

use syzlang::{Kind, ResourceId, Target};

use crate::tree::{Arg, Call, Handle, Program, Var};

impl Arg {
    pub fn forget_definitions(&mut self) {
        self.resources_mut(&mut |_, defines| *defines = None);
    }

    pub(crate) fn each_use(&self, visit: &mut impl FnMut(Var)) {
        self.links(&mut |link| {
            if let Link::Uses(var) = link {
                visit(var);
            }
        });
    }

    fn links(&self, visit: &mut impl FnMut(Link)) {
        match self {
            Self::Resource { value, defines } => {
                if let Handle::Result { var, .. } = value {
                    visit(Link::Uses(*var));
                }
                if let Some(var) = defines {
                    visit(Link::Defines(*var));
                }
            }
            Self::Threaded { var, .. } => visit(Link::Uses(*var)),
            Self::Pointer { to: inner, .. } | Self::Union { value: inner, .. } => {
                inner.links(visit);
            }
            Self::Group(members) => members.iter().for_each(|member| member.links(visit)),
            _ => {}
        }
    }

    fn resources_mut(&mut self, visit: &mut impl FnMut(&mut Handle, &mut Option<Var>)) {
        match self {
            Self::Resource { value, defines } => visit(value, defines),
            Self::Pointer { to: inner, .. } | Self::Union { value: inner, .. } => {
                inner.resources_mut(visit);
            }
            Self::Group(members) => members.iter_mut().for_each(|arg| arg.resources_mut(visit)),
            _ => {}
        }
    }
}

enum Link {
    Uses(Var),
    Defines(Var),
}

impl Call {
    pub(crate) fn each_use(&self, mut visit: impl FnMut(Var)) {
        self.args.iter().for_each(|arg| arg.each_use(&mut visit));
    }

    /// In the order of the text: the return value, then the outputs.
    pub(crate) fn each_definition(&self, mut visit: impl FnMut(Var)) {
        self.result.into_iter().for_each(&mut visit);
        for arg in &self.args {
            arg.links(&mut |link| {
                if let Link::Defines(var) = link {
                    visit(var);
                }
            });
        }
    }

    pub(crate) fn makes(&self, wanted: Var) -> bool {
        let mut found = false;
        self.each_definition(|var| found |= var == wanted);
        found
    }

    /// Points each use of a result, threaded or not, at another.
    pub(crate) fn rename_uses(&mut self, mut rename: impl FnMut(Var) -> Var) {
        for arg in &mut self.args {
            if let Arg::Threaded { var, .. } = arg {
                *var = rename(*var);
            }
            arg.resources_mut(&mut |value, _| {
                if let Handle::Result { var, .. } = value {
                    *var = rename(*var);
                }
            });
        }
    }

    /// Gives each result a new name, or none.
    pub(crate) fn rename_definitions(&mut self, mut rename: impl FnMut(Var) -> Option<Var>) {
        self.result = self.result.and_then(&mut rename);
        for arg in &mut self.args {
            arg.resources_mut(&mut |_, defines| *defines = defines.and_then(&mut rename));
        }
    }
}

impl Program {
    /// The earlier calls that call `index` takes results from, directly or not, in order.
    pub fn dependencies(&self, index: usize) -> Vec<usize> {
        let Some(call) = self.calls.get(index) else {
            return Vec::new();
        };
        let mut wanted = Vec::new();
        call.each_use(|var| wanted.push(var));
        let mut found = Vec::new();
        for (earlier, call) in self.calls[..index].iter().enumerate().rev() {
            let mut needed = false;
            call.each_definition(|var| needed |= wanted.contains(&var));
            if needed {
                found.push(earlier);
                call.each_use(|var| wanted.push(var));
            }
        }
        found.reverse();
        found
    }

    /// Forgets the results that nothing uses, and numbers the others from zero.
    pub(crate) fn renumber(&mut self) {
        let mut names: Vec<Option<Var>> = Vec::new();
        for call in &self.calls {
            call.each_use(|var| {
                names.resize(names.len().max(var.index() + 1), None);
                names[var.index()] = Some(var);
            });
        }
        let mut count = 0;
        for call in &mut self.calls {
            call.rename_definitions(|old| {
                let name = names.get_mut(old.index())?.as_mut()?;
                *name = Var(count);
                count += 1;
                Some(*name)
            });
            call.rename_uses(|var| names[var.index()].unwrap_or(var));
        }
    }

    /// Mends each use of a result that is gone, with the earlier result that `substitute` picks
    /// for the wanted type, or else with the default value. A threaded one leaves its fall-back.
    pub(crate) fn mend_uses(
        &mut self,
        target: &Target,
        substitute: impl Fn(&[(Var, ResourceId)], ResourceId) -> Option<Var>,
    ) {
        let (mut known, mut defined) = (Vec::new(), Vec::new());
        for call in &mut self.calls {
            let earlier = known.len();
            known.extend(call.result.zip(target[call.id].returns));
            call.walk_mut(target, |site, arg| {
                if matches!(arg, Arg::Threaded { var, .. } if !defined.contains(var)) {
                    arg.unthread(site);
                }
                let (Arg::Resource { value, defines }, Kind::Resource { id, .. }) =
                    (arg, site.kind())
                else {
                    return;
                };
                if let Handle::Result { var, .. } = *value
                    && !known[..earlier].iter().any(|(name, _)| *name == var)
                    && !(target[*id].wildcard && defined.contains(&var))
                {
                    *value = substitute(&known[..earlier], *id)
                        .map_or(Handle::default_for(target, *id), Handle::of);
                }
                known.extend(defines.map(|var| (var, *id)));
            });
            call.each_definition(|var| defined.push(var));
        }
    }
}
