//! Reading a whole program, strictly or with repairs.

use kernel_protocol::step::MAX_CALLS;
use syzlang::Target;

use super::bind::Binder;
use super::error::{CALL_HELP, Fault, ParseError};
use super::repair::{Repair, RepairKind};
use super::syntax;
use crate::limits::Excess;
use crate::tree::Program;

const MAX_TEXT_BYTES: usize = 8 << 20;

impl Program {
    /// Reads a program of at least one call that fits the descriptions exactly.
    pub fn parse(target: &Target, text: &str) -> Result<Self, ParseError> {
        read(Binder::new(target), target, text, |_, mismatch| {
            Err(mismatch)
        })
    }

    /// As [`Program::parse`], for the text of a program that is known to be sound. It does not
    /// inflate images to check them, which takes longer than many runs.
    pub fn parse_again(target: &Target, text: &str) -> Result<Self, ParseError> {
        let mut binder = Binder::new(target);
        binder.image_room = None;
        read(binder, target, text, |_, mismatch| Err(mismatch))
    }

    /// Reads a program that trapline stored, perhaps under earlier descriptions. Says whether its
    /// arguments had to be fitted to these. A call that is not described is an error, since it may
    /// well be described again.
    pub fn parse_stored(target: &Target, text: &str) -> Result<(Self, bool), ParseError> {
        // The first release stored an imported file as it was saved.
        let text = base::file::plain_text(text);
        let mut was_fitted = false;
        let program = read(Binder::new(target), target, &text, |kind, mismatch| {
            if kind == RepairKind::Call {
                return Err(mismatch);
            }
            was_fitted = true;
            Ok(())
        })?;
        Ok((program, was_fitted))
    }

    /// This program of `own` descriptions, for `target`, in which its structs and constants may
    /// differ. If any of its lengths is wrong on purpose, they all stay as they are.
    pub fn carried(&self, own: &Target, target: &Target) -> Result<Self, ParseError> {
        let text = self.to_text(own);
        let read_for = |target, refits_lengths| {
            let mut binder = Binder::new(target);
            (binder.written_for, binder.refits_lengths) = (Some(own), refits_lengths);
            read(binder, target, &text, |kind, mismatch| match kind {
                RepairKind::Call => Err(mismatch),
                _ => Ok(()),
            })
        };
        read_for(target, read_for(own, true)? == read_for(own, false)?)
    }

    /// Reads a program that was written for other descriptions, and says what it had to change.
    /// It changes nothing that [`Program::parse`] accepts, and damaged text is still an error.
    pub fn repair(target: &Target, text: &str) -> Result<(Self, Vec<Repair>), ParseError> {
        let mut repairs = Vec::new();
        let outcome = read(
            Binder::new(target),
            target,
            text,
            |kind, ParseError { line, message, .. }| {
                repairs.push(Repair {
                    line,
                    kind,
                    message,
                });
                Ok(())
            },
        );
        outcome.map(|program| (program, repairs))
    }
}

/// `tolerate` hears of each place where the text and the descriptions disagree.
fn read<'a>(
    mut binder: Binder<'a>,
    target: &'a Target,
    text: &'a str,
    mut tolerate: impl FnMut(RepairKind, ParseError) -> Result<(), ParseError>,
) -> Result<Program, ParseError> {
    if text.len() > MAX_TEXT_BYTES {
        let message = format!("the text is longer than {} MiB", MAX_TEXT_BYTES >> 20);
        return Err(Fault::new(0, message, "check that this file is a program").locate(1, ""));
    }
    let mut program = Program::default();
    let mut origins = Vec::new();
    let mut dropped = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let locate = |fault: Fault| fault.locate(number, line);
        let Some(parsed) = syntax::line(line).map_err(locate)? else {
            continue;
        };
        if origins.len() + dropped.len() == MAX_CALLS {
            return Err(locate(Fault::excess(line.len(), Excess::Calls)));
        }
        let call = binder.call(parsed).map_err(locate)?;
        for (kind, fault) in binder.mismatches.drain(..) {
            let mismatch = locate(fault);
            if call.is_none() {
                dropped.push(mismatch.clone());
            }
            tolerate(kind, mismatch)?;
        }
        if let Some(call) = call {
            program.calls.push(call);
            origins.push((number, line));
        }
    }
    if program.calls.is_empty() {
        return Err(match dropped.into_iter().next() {
            Some(first) => ParseError {
                message: format!("{}, and no call is left", first.message),
                ..first
            },
            None => Fault::new(0, "the program has no calls", CALL_HELP).locate(1, ""),
        });
    }
    program.renumber();
    if binder.needs_addresses {
        program.place_remaining(target);
    }
    match program.first_excess(target) {
        Some((index, excess)) => {
            let (number, line) = origins[index];
            Err(Fault::excess(line.len(), excess).locate(number, line))
        }
        None => Ok(program),
    }
}
