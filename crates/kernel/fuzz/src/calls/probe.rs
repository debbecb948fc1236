//! Asks a guest which calls its kernel lacks.

use std::collections::{BTreeMap, BTreeSet};

use kernel_protocol::pseudo::Pseudo;
use kernel_protocol::step::MAX_CALLS;
use kernel_protocol::{CallProperties, Effects};
use program::Program;
use syzlang::{CallDef, CallId};
use vm::{CallResult, Request, Stop};

use super::questions::{self, Question};
use super::{Arch, Calls, Selection, as_pseudo, globs};
use crate::runner::Runner;
use crate::{Error, Result};

/// With the longest paths, these many fit in one request.
const QUESTIONS_AT_ONCE: usize = 24;
const I386_GETPID: u32 = 20;
const NO_ENTRY: &str = "the kernel has no 32-bit entry";

/// Guests that stopped during a probe, each with the probe as text.
pub type Casualties = Vec<(Stop, String)>;

pub(super) struct Prober<'a, 'm> {
    runner: &'a mut Runner<'m>,
    casualties: Casualties,
}

impl Selection<'_> {
    /// Bars the calls that the guest's kernel lacks, and expands the descriptions' globs. A probe
    /// that stops the guest bars nothing.
    pub fn probe(&mut self, calls: &Calls, runner: &mut Runner<'_>) -> Result<Casualties> {
        let target = &calls.target;
        let mut prober = Prober {
            runner,
            casualties: Vec::new(),
        };
        // Twins are not tried one by one: that takes a second, and each shares its call's fate.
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
                || as_pseudo(call) == Some(Pseudo::InitNetSocket)
                || call.base_name().starts_with("socket")
        };
        let tried: Vec<_> = self
            .candidates()
            .filter(|&id| is_doubtful(&target[id]))
            .collect();
        for (&id, errno) in tried.iter().zip(prober.try_calls(calls, &tried)?) {
            match errno {
                Some(libc::ENOSYS) => self.bar(id, "the kernel lacks this system call".into()),
                Some(libc::EAFNOSUPPORT | libc::EPROTONOSUPPORT | libc::ESOCKTNOSUPPORT) => {
                    self.bar(id, "the kernel lacks this kind of socket".into());
                }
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

impl Prober<'_, '_> {
    /// Without the entry, its instruction only raises a signal.
    fn has_32_bit_entry(&mut self) -> Result<bool> {
        let request = |_| {
            Request::probing(&[I386_GETPID]).with_properties([CallProperties::COMPAT].into_iter())
        };
        let results = self.run(1, request, |_| "getpid() (arch: 32)\n".into())?;
        Ok(results.iter().flatten().any(CallResult::succeeded))
    }

    /// The system calls that answer ENOSYS to nonsense.
    fn doubtful(&mut self, numbers: impl Iterator<Item = u64>) -> Result<BTreeSet<u64>> {
        let numbers = Vec::from_iter(numbers.map(|number| number as u32).collect::<BTreeSet<_>>());
        let chunks: Vec<_> = numbers.chunks(MAX_CALLS).collect();
        let results = self.run(
            chunks.len(),
            |at| Request::probing(chunks[at]),
            |at| {
                format!(
                    "# system calls {:?}, with -1 for every argument\n",
                    chunks[at]
                )
            },
        )?;
        let answers = chunks
            .iter()
            .zip(&results)
            .flat_map(|(numbers, results)| numbers.iter().zip(results));
        let refused = answers.filter(|(_, result)| result.errno() == Some(libc::ENOSYS));
        Ok(refused.map(|(&number, _)| number.into()).collect())
    }

    /// The error of each call, made with plain arguments.
    fn try_calls(&mut self, calls: &Calls, ids: &[CallId]) -> Result<Vec<Option<i32>>> {
        let program = |at: usize| Program::minimal(&calls.target, ids[at]);
        let request = |at: usize| {
            // Containment is slow, and a call that is missing or has no resource changes nothing.
            let effects = [calls.effects(ids[at]).without(Effects::CONTAINED)].into_iter();
            Request::new(false, effects, |mut emit| {
                program(at).lower(&calls.target, &mut emit)
            })
        };
        let results = self.run(ids.len(), request, |at| program(at).to_text(&calls.target))?;
        Ok(first_errnos(&results))
    }

    /// The error that each question gets.
    pub fn ask(&mut self, questions: &[Question]) -> Result<Vec<Option<i32>>> {
        let chunks = Vec::from_iter(questions.chunks(QUESTIONS_AT_ONCE));
        let request = |at: usize| {
            let effects = chunks[at].iter().map(|_| Effects::NONE);
            Request::new(false, effects, |emit| {
                chunks[at].iter().for_each(|question| question.put(emit));
            })
        };
        let describe = |at: usize| chunks[at].iter().map(|it| format!("# {it}\n")).collect();
        let results = self.run(chunks.len(), request, describe)?;
        let answers = chunks.iter().zip(&results).flat_map(|(chunk, calls)| {
            (0..chunk.len()).map(move |index| calls.get(index)?.errno())
        });
        Ok(answers.collect())
    }

    pub fn run(
        &mut self,
        count: usize,
        request: impl Fn(usize) -> Request,
        describe: impl Fn(usize) -> String,
    ) -> Result<Vec<Vec<CallResult>>> {
        let mut results = Vec::new();
        self.runner.run(count, request, |at, execution, stop| {
            results.push(execution.calls);
            self.casualties
                .extend(stop.map(|stop| (stop, describe(at))));
        })?;
        Ok(results)
    }
}

fn first_errnos(results: &[Vec<CallResult>]) -> Vec<Option<i32>> {
    results.iter().map(|calls| calls.first()?.errno()).collect()
}
