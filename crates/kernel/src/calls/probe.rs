//! Asks a guest which calls its kernel lacks.

use std::collections::BTreeSet;

use program::Program;
use syzlang::{BufferKind, CallDef, CallId, Kind, Target};
use wire::step::MAX_CALLS;

use super::{Calls, Selection};
use crate::Result;
use crate::guest::{CallResult, Request};
use crate::runner::Runner;

impl Selection<'_> {
    /// Bars the calls that the guest's kernel lacks. A probe that stops the guest bars nothing.
    pub fn probe(&mut self, calls: &Calls, runner: &mut Runner<'_>) -> Result<()> {
        let target = &calls.target;
        let number = |id: CallId| target[id].number.map(|number| number as u32);
        let numbers: BTreeSet<_> = self.candidates().filter_map(number).collect();
        let numbers = Vec::from_iter(numbers);
        let requests: Vec<_> = numbers.chunks(MAX_CALLS).map(Request::probing).collect();
        let results = runner.calls_of(&requests)?;
        let doubtful: BTreeSet<_> = (numbers.chunks(MAX_CALLS).zip(&results))
            .flat_map(|(numbers, results)| numbers.iter().zip(results))
            .filter(|(_, result)| result.errno() == Some(libc::ENOSYS))
            .map(|(&number, _)| number)
            .collect();

        // Some calls give ENOSYS for an unknown command too, so each variant gets its own try.
        let tried: Vec<_> = (self.candidates())
            .filter(|&id| {
                let call = &target[id];
                number(id).is_some_and(|number| doubtful.contains(&number))
                    || call.base_name().starts_with("socket")
                    || opened_path(target, call).is_some()
            })
            .collect();
        let requests: Vec<_> = tried.iter().map(|&id| probing_request(calls, id)).collect();
        for (&id, results) in tried.iter().zip(runner.calls_of(&requests)?) {
            if let Some(reason) = results.first().and_then(|it| lack(target, &target[id], it)) {
                self.bar(id, reason);
            }
        }
        Ok(())
    }
}

/// Opening a file changes nothing, so it needs none of the slow containment of its later use.
fn probing_request(calls: &Calls, id: CallId) -> Request {
    let program = Program::minimal(&calls.target, id);
    let effects = match opened_path(&calls.target, &calls.target[id]) {
        Some(_) => wire::Effects::NONE,
        None => calls.effects(id).without(wire::Effects::CONTAINED),
    };
    Request::new(false, [effects].into_iter(), |mut emit| {
        program.lower(&calls.target, &mut emit)
    })
}

fn lack(target: &Target, call: &CallDef, result: &CallResult) -> Option<String> {
    match result.errno()? {
        libc::ENOSYS => Some("the kernel lacks this system call".into()),
        libc::EAFNOSUPPORT | libc::EPROTONOSUPPORT | libc::ESOCKTNOSUPPORT => {
            Some("the kernel lacks this kind of socket".into())
        }
        libc::ENOENT | libc::ENODEV | libc::ENXIO => {
            let path = String::from_utf8_lossy(opened_path(target, call)?);
            Some(format!(
                "the guest has no {}",
                path.trim_end_matches('\0').escape_debug()
            ))
        }
        _ => None,
    }
}

/// The first of the absolute paths that an `open` variant is described with.
fn opened_path<'t>(target: &'t Target, call: &CallDef) -> Option<&'t [u8]> {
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
        values
            .first()
            .filter(|path| path.starts_with(b"/"))
            .map(Vec::as_slice)
    })
}
