//! Cutting a program down to one call and what bears on it, and growing it again from there.

use syzlang::Target;

use crate::tree::{Call, Program, Var};

/// Of the calls that bear on it, a prefix keeps the first, which set its objects up, and the last.
const FIRST_KEPT: usize = 8;
const LAST_KEPT: usize = 4;

impl Program {
    /// Call `index`, after the earlier calls that it is likely to depend on: those that make its
    /// arguments, and those that succeeded and do not work on other objects alone.
    pub fn prefix(&self, target: &Target, index: usize, succeeded: impl Fn(usize) -> bool) -> Self {
        let needed = self.dependencies(index);
        let own: Vec<Var> = needed
            .iter()
            .flat_map(|&at| self.calls[at].links())
            .collect();
        let bears = |at: &usize| {
            let links = self.calls[*at].links();
            // What has no objects may still depend on files, memory or credentials.
            own.is_empty() || links.is_empty() || links.iter().any(|var| own.contains(var))
        };
        let others = (0..index).filter(|at| !needed.contains(at) && succeeded(*at));
        let mut kept: Vec<usize> = others.filter(bears).collect();
        if kept.len() > FIRST_KEPT + LAST_KEPT {
            kept.drain(FIRST_KEPT..kept.len() - LAST_KEPT);
        }
        let mut kept: Vec<usize> = (kept.iter().flat_map(|&at| self.dependencies(at)))
            .chain(kept.iter().chain(&needed).copied())
            .chain([index])
            .collect();
        kept.sort_unstable();
        kept.dedup();
        let mut prefix = Self {
            calls: kept.into_iter().map(|at| self.calls[at].clone()).collect(),
        };
        prefix.finish(target);
        prefix
    }

    /// The first `len` calls, and then as many of `calls` as the limits allow. Those may take
    /// results only from the first.
    pub fn followed_by(
        &self,
        target: &Target,
        len: usize,
        calls: impl IntoIterator<Item = Call>,
    ) -> Self {
        let mut program = Self {
            calls: self.calls[..len].to_vec(),
        };
        for mut call in calls {
            call.rename_definitions(|_| None);
            program.calls.push(call);
        }
        program.finish(target);
        program
    }
}

impl Call {
    /// The results that it takes or makes.
    fn links(&self) -> Vec<Var> {
        let mut links = Vec::new();
        self.each_use(|var| links.push(var));
        self.each_definition(|var| links.push(var));
        links
    }
}
