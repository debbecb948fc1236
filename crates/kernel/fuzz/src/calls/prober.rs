//! Puts questions to a guest's kernel, and keeps the stops that they cause.

use std::collections::BTreeSet;

use kernel_protocol::step::MAX_CALLS;
use kernel_protocol::{CallProperties, Effects};
use program::Program;
use syzlang::CallId;
use vm::{CallResult, Request, Stop};

use super::Calls;
use super::questions::Question;
use crate::Result;
use crate::runner::Runner;

/// With the longest paths, these many fit in one request.
const QUESTIONS_AT_ONCE: usize = 24;
const I386_GETPID: u32 = 20;

/// Guests that stopped during a probe, each with the probe as text.
pub type Casualties = Vec<(Stop, String)>;

pub(super) struct Prober<'a, 'm> {
    pub runner: &'a mut Runner<'m>,
    pub casualties: Casualties,
}

impl Prober<'_, '_> {
    /// Without the entry, its instruction only raises a signal.
    pub fn has_32_bit_entry(&mut self) -> Result<bool> {
        let request = |_| {
            Request::probing(&[I386_GETPID]).with_properties([CallProperties::COMPAT].into_iter())
        };
        let results = self.run(1, request, |_| "getpid() (arch: 32)\n".into())?;
        Ok(results.iter().flatten().any(CallResult::succeeded))
    }

    /// The system calls that answer ENOSYS to nonsense.
    pub fn doubtful(&mut self, numbers: impl Iterator<Item = u64>) -> Result<BTreeSet<u64>> {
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
    pub fn try_calls(&mut self, calls: &Calls, ids: &[CallId]) -> Result<Vec<Option<i32>>> {
        let program = |at: usize| Program::minimal(&calls.target, ids[at]);
        let request = |at: usize| {
            // Containment is slow, and a system call that is missing or has no resource changes
            // nothing.
            let skipped = match calls.target[ids[at]].number {
                Some(_) => Effects::CONTAINED,
                None => Effects::NONE,
            };
            let effects = [calls.effects(ids[at]).without(skipped)].into_iter();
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
