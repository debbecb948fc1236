//! Runs a stored corpus again in fresh guests, and changes nothing in its campaign.

mod audit;
mod distill;

use std::sync::atomic::AtomicBool;

use engine::Observation;
use kbuild::Kernel;
use program::Program;
use store::{Build, Claim, Reader, Record};
use vm::{Cause, GuestOptions, Machine};

pub use self::audit::Audit;
pub use self::distill::Distilled;
use crate::fuzz::observation;
use crate::{Calls, Choice, Error, Result, Runner, Setting, stored};

/// A program that is not dormant, and what it claims.
struct Stored {
    record: store::Program,
    claims: Vec<Claim>,
}

pub enum Progress<'a> {
    /// How many programs of this round have run, and how many it has.
    Ran(usize, usize),
    /// The guest stopped in the program with this id.
    Stopped(u64, &'a Cause),
}

pub struct Replay<'a> {
    calls: &'a Calls,
    machine: Machine,
    build: Build,
    setting: Setting,
    choice: Choice,
    programs: Vec<Stored>,
    stop: &'a AtomicBool,
    progress: &'a dyn Fn(Progress<'_>),
}

impl<'a> Replay<'a> {
    /// `kernel` must be the build that the campaign last ran on.
    pub fn new(
        reader: &Reader,
        kernel: &Kernel,
        calls: &'a Calls,
        setting: Setting,
        stop: &'a AtomicBool,
        progress: &'a dyn Fn(Progress<'_>),
    ) -> Result<Self> {
        let measured = stored::Conditions::of_claims(reader)?.and_then(|it| it.accelerator);
        let guest = GuestOptions {
            accelerator: setting.guest.accelerator.or(measured),
            ..setting.guest.clone()
        };
        let machine = Machine::new(kernel, &guest)?;
        let build = stored::build_of(kernel, &machine)?;
        if reader
            .build()?
            .is_none_or(|last| last.identity != build.identity)
        {
            return Err(Error::bad_input(format!("the campaign's coverage was not measured on {}{}", build.path, if setting.guest.modules.is_empty() {
                    ""
                } else {
                    " with these modules"
                })).help("pass that build with --kernel and --module, or run `trapline kernel fuzz --retriage-only` \
                 on this one first"));
        }
        let mut programs = Vec::new();
        reader.programs(|entry| {
            let standing = entry.standing.unwrap_or_default();
            if standing.dormant.is_none() {
                programs.push(Stored {
                    record: entry.program,
                    claims: standing.claims,
                });
            }
            Ok::<_, Error>(())
        })?;
        Ok(Self {
            calls,
            machine,
            build,
            setting,
            choice: Choice::read(reader)?,
            programs,
            stop,
            progress,
        })
    }

    /// Runs each of these programs once, from a clean state, starting in a fresh guest. One that
    /// no longer fits the descriptions runs as an empty program, and so reaches nothing.
    fn round(&self, indexes: &[usize], mut seen: impl FnMut(usize, Observation)) -> Result<()> {
        let request = |at: usize| {
            let text = &self.programs[indexes[at]].record.text;
            self.calls.request(
                &Program::parse(&self.calls.target, text).unwrap_or_default(),
                true,
            )
        };
        Runner::new(&self.machine, self.stop).run(indexes.len(), request, |at, execution, stop| {
            if let Some(stop) = &stop {
                (self.progress)(Progress::Stopped(
                    self.programs[indexes[at]].record.id,
                    &stop.cause,
                ));
            }
            (self.progress)(Progress::Ran(at + 1, indexes.len()));
            seen(indexes[at], observation(execution));
        })
    }
}
