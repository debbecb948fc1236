//! Asks a guest which calls its kernel lacks.

use std::collections::{BTreeMap, BTreeSet};

use syzlang::CallDef;

use super::prober::{Casualties, Prober};
use super::questions::{self, Question};
use super::{Arch, Calls, Selection, as_pseudo, globs};
use crate::runner::Runner;
use crate::{Error, Result};

const NO_ENTRY: &str = "the kernel has no 32-bit entry";

impl Selection<'_> {
    /// Bars the calls that the guest's kernel lacks, and expands the descriptions' globs. A probe
    /// that stops the guest bars nothing.
    pub fn probe(&mut self, calls: &Calls, runner: &mut Runner<'_>) -> Result<Casualties> {
        let target = &calls.target;
        let mut prober = Prober {
            runner,
            casualties: Vec::new(),
        };
        // Twins are not tried one by one: that takes a second, and each is barred with its call.
        let twins: Vec<_> = self.twins().collect();
        if !twins.is_empty() && !prober.has_32_bit_entry()? {
            if self.arch == Arch::Bits32 {
                return Err(Error::bad_input(format!("--arch 32: {NO_ENTRY}")).help(
                    "build it with CONFIG_IA32_EMULATION=y and \
                     do not boot it with ia32_emulation=0, or use --arch 64",
                ));
            }
            twins.iter().for_each(|&id| self.bar(id, NO_ENTRY.into()));
        }

        let numbers = self.candidates().filter_map(|id| system_call(&target[id]));
        let doubtful = prober.doubtful(numbers)?;

        // Some calls give ENOSYS for an unknown command too, so each variant gets its own try.
        let is_doubtful = |call: &CallDef| {
            system_call(call).is_some_and(|number| doubtful.contains(&number))
                || as_pseudo(call).is_some_and(|it| it.definition().is_tried)
                || call.base_name().starts_with("socket")
        };
        let tried: Vec<_> = self
            .candidates()
            .filter(|&id| !target[id].attributes.derived && is_doubtful(&target[id]))
            .collect();
        for (&id, errno) in tried.iter().zip(prober.try_calls(calls, &tried)?) {
            match errno {
                Some(libc::ENOSYS) => self.bar(id, "the kernel lacks this system call".into()),
                Some(libc::EAFNOSUPPORT | libc::EPROTONOSUPPORT | libc::ESOCKTNOSUPPORT) => {
                    self.bar(id, "the kernel lacks this kind of socket".into());
                }
                Some(libc::ENOPKG) => self.bar(id, "the kernel lacks what it sets up".into()),
                _ => {}
            }
        }

        self.bar_unmet(&mut prober)?;
        for glob in &target.globs {
            glob.fill(globs::expand(&mut prober, &glob.patterns)?);
        }
        Ok(prober.casualties)
    }

    fn bar_unmet(&mut self, prober: &mut Prober<'_, '_>) -> Result<()> {
        let target = self.target;
        let of_call = |id| questions::needs(target, &target[id]).into_iter();
        let needs = self
            .candidates()
            .flat_map(|id| of_call(id).map(move |need| (id, need)));
        let mut open = Vec::from_iter(needs);
        let mut lacks = BTreeMap::<Question, bool>::new();
        // Nearly always the first thing that would do is there, and the others need no look.
        for index in 0.. {
            for (id, need) in open.extract_if(.., |(_, need)| need.len() == index) {
                self.bar(id, need[0].lack());
            }
            if open.is_empty() {
                break;
            }
            let due = open.iter().map(|(_, need)| &need[index]);
            let new = BTreeSet::from_iter(due.filter(|it| !lacks.contains_key(*it)).cloned());
            let new = Vec::from_iter(new);
            let errnos = prober.ask(&new)?;
            for (question, errno) in new.into_iter().zip(errnos) {
                let is_lacking = errno == Some(question.errno_of_lack());
                lacks.insert(question, is_lacking);
            }
            open.retain(|(_, need)| lacks[&need[index]]);
        }
        Ok(())
    }
}

/// The one without which the call is of no use, unless that is on every kernel.
fn system_call(call: &CallDef) -> Option<u64> {
    call.number
        .or_else(|| as_pseudo(call)?.definition().system_call)
}
