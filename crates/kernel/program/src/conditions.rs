//! Keeping conditional fields and options in step with the values that they depend on.
//!
//! Like a wrong length, a wrong choice is still a valid program, and text may ask for one.

use syzlang::{Condition, Target};

use crate::defaults::Defaults;
use crate::limits::{Budget, MAX_DEPTH};
use crate::paths::{Surroundings, pointee};
use crate::tree::{Arg, Call, Program};
use crate::walk::Site;

impl Call {
    /// Replaces each `wanted` union whose option is ruled out. `remake` gets the options that are
    /// allowed, of which there is at least one. Says whether any was replaced.
    pub(crate) fn settle<'t>(
        &mut self,
        target: &'t Target,
        wanted: impl Fn(&Arg) -> bool,
        mut remake: impl FnMut(Site<'t>, &[usize]) -> Option<Arg>,
    ) -> bool {
        if !target[self.id].has_conditions {
            return false;
        }
        // A new value may hold conditions of its own, which lie deeper.
        let mut round = || {
            let mut verdicts = Vec::new();
            self.survey(target, |around, (site, arg)| {
                if !site.ty.is_conditional() {
                    return true;
                }
                let allowed = allowed(around, site);
                let stays = !wanted(arg)
                    || matches!(arg, Arg::Union { option, .. } if allowed.contains(option));
                verdicts.push((!stays).then_some(allowed));
                stays
            });
            let (mut verdicts, mut changed) = (verdicts.into_iter(), false);
            self.walk_mut_while(target, |site, arg| {
                let verdict = site.ty.is_conditional().then(|| verdicts.next());
                let Some(allowed) = verdict.flatten().flatten() else {
                    return true;
                };
                if let Some(new) = remake(site, &allowed) {
                    (*arg, changed) = (new, true);
                }
                false
            });
            changed
        };
        (0..=MAX_DEPTH).take_while(|_| round()).count() > 0
    }

    /// Settles with default values. New pointers have no address yet.
    pub(crate) fn settle_with(&mut self, target: &Target, defaults: Defaults) -> bool {
        let mut budget = Budget::default();
        self.settle(
            target,
            |_| true,
            |site, allowed| {
                let option = *allowed.last()?;
                let value = defaults.value(site.child(option), &mut budget)?;
                Some(Arg::union(option, value))
            },
        )
    }
}

impl Program {
    /// With its conditions met again after a change of numbers, unless that is past the limits.
    pub(crate) fn settled(self, target: &Target) -> Self {
        if !self.calls.iter().any(|call| target[call.id].has_conditions) {
            return self;
        }
        let (mut program, mut changed) = (self.clone(), false);
        for call in &mut program.calls {
            if call.settle_with(target, Defaults::Omitted) {
                call.update_lengths(target);
                changed = true;
            }
        }
        if !changed {
            return self;
        }
        program.forget_lost_results(target);
        program.lay_out(target);
        match program.first_excess(target) {
            None => program,
            Some(_) => self,
        }
    }
}

/// A condition on a value that is absent, or known only in the guest, rules nothing out.
fn allowed(around: &Surroundings<'_>, union: Site<'_>) -> Vec<usize> {
    let value = |path: &[String]| pointee(around.find(path).ok()?.node).ok()?.1.number();
    let holds = |condition: &Condition| condition.holds(&value) != Some(false);
    let options = union.fields().iter().enumerate();
    let allowed = options.filter(|(_, option)| option.condition.as_ref().is_none_or(holds));
    allowed.map(|(index, _)| index).collect()
}
