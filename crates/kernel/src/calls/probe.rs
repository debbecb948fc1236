//! Asks a guest which calls its kernel lacks.

use std::collections::BTreeSet;

use program::Program;
use syzlang::{BufferKind, CallDef, CallId, Kind, Target};
use wire::step::{DATA_START, MAX_CALLS, Operand, Step};
use wire::{Effects, Manner};

use super::{Arch, Calls, Selection};
use crate::guest::{CallResult, Request, Stop};
use crate::runner::Runner;
use crate::{Error, Result};

const KERNEL_FOLDERS: [&[u8]; 3] = [b"/dev/", b"/proc/", b"/sys/"];
const I386_GETPID: u32 = 20;
const NO_ENTRY: &str = "the kernel has no 32-bit entry";

/// Guests that stopped during a probe, each with the probe as text.
pub type Casualties = Vec<(Stop, String)>;

struct Prober<'a, 'm> {
    runner: &'a mut Runner<'m>,
    casualties: Casualties,
}

impl Selection<'_> {
    /// Bars the calls that the guest's kernel lacks. A probe that stops the guest bars nothing.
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
                return Err(Error::BadInput(format!(
                    "--arch 32: {NO_ENTRY}\n  help: build it with CONFIG_IA32_EMULATION=y and \
                     do not boot it with ia32_emulation=0, or use --arch 64"
                )));
            }
            twins.iter().for_each(|&id| self.bar(id, NO_ENTRY.into()));
        }

        let doubtful = prober.doubtful(self.candidates().filter_map(|id| target[id].number))?;

        // Some calls give ENOSYS for an unknown command too, so each variant gets its own try.
        let is_doubtful = |call: &CallDef| {
            call.number.is_some_and(|number| doubtful.contains(&number))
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

        // Nearly always the first path is there, and the others need no look.
        let mut openers: Vec<_> = self
            .candidates()
            .filter_map(|id| Some((id, opened_paths(target, &target[id])?)))
            .collect();
        for index in 0.. {
            for (id, paths) in openers.extract_if(.., |(_, paths)| paths.len() == index) {
                let path = String::from_utf8_lossy(&paths[0]);
                self.bar(
                    id,
                    format!(
                        "the guest has no {}",
                        path.trim_end_matches('\0').escape_debug()
                    ),
                );
            }
            if openers.is_empty() {
                break;
            }
            let paths: Vec<_> = openers
                .iter()
                .map(|(_, paths)| paths[index].as_slice())
                .collect();
            let mut errnos = prober.try_paths(&paths)?.into_iter();
            openers.retain(|_| errnos.next() == Some(Some(libc::ENOENT)));
        }
        Ok(prober.casualties)
    }
}

impl Prober<'_, '_> {
    /// Without the entry, its instruction only raises a signal.
    fn has_32_bit_entry(&mut self) -> Result<bool> {
        let request =
            |_| Request::probing(&[I386_GETPID]).with_manners([Manner::COMPAT].into_iter());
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

    /// The error from looking each path up. Nothing is opened, so no driver runs.
    fn try_paths(&mut self, paths: &[&[u8]]) -> Result<Vec<Option<i32>>> {
        let request = |at: usize| {
            Request::new(false, [Effects::NONE].into_iter(), |emit| {
                emit(Step::Write {
                    offset: 0,
                    bytes: &paths[at][..paths[at].len().min(libc::PATH_MAX as usize)],
                });
                let args = [DATA_START, 0, 0, 0, 0, 0].map(Operand::Const);
                emit(Step::Call {
                    number: libc::SYS_access as u32,
                    args,
                    slot: None,
                });
            })
        };
        let describe = |at: usize| format!("# access of {}\n", paths[at].escape_ascii());
        Ok(first_errnos(&self.run(paths.len(), request, describe)?))
    }

    fn run(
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

/// The paths that an `open` variant is described with, if the kernel provides them all.
fn opened_paths<'t>(target: &'t Target, call: &CallDef) -> Option<&'t [Vec<u8>]> {
    if !matches!(call.base_name(), "open" | "openat" | "openat2") {
        return None;
    }
    call.args.iter().find_map(|arg| {
        let Kind::Pointer { to, .. } = target[arg.ty].kind else {
            return None;
        };
        let Kind::Buffer(BufferKind::String { values, .. }) = &target[to].kind else {
            return None;
        };
        // Elsewhere a missing file may be one that the call makes.
        let is_the_kernels =
            |path: &Vec<u8>| KERNEL_FOLDERS.iter().any(|folder| path.starts_with(folder));
        (!values.is_empty() && values.iter().all(is_the_kernels)).then_some(values.as_slice())
    })
}
