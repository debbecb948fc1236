//! Runs a stored corpus again in fresh guests, to audit or distill it.

use std::path::Path;
use std::sync::atomic::AtomicBool;

use base::{Error, Result};
use campaign::{Executor, Signal, Stored};
use engine::location;
use kbuild::Kernel;
use program::Program;
use store::{Batch, Build, Campaign, Generation, Mode, Reader, Record};
use vm::{GuestOptions, Machine};

use crate::stored::{self, Conditions};
use crate::{Calls, Choice, DerivedTexts, Runner, Setting};

pub struct KernelExecutor<'a> {
    calls: &'a Calls,
    machine: Machine,
    build: Build,
    setting: Setting,
    choice: Choice,
    entries: Vec<Stored>,
    stop: &'a AtomicBool,
    warn: &'a dyn Fn(&str),
}

impl<'a> KernelExecutor<'a> {
    /// `kernel` must be the build that the campaign last ran on.
    pub fn new(
        reader: &Reader,
        kernel: &Kernel,
        calls: &'a Calls,
        setting: Setting,
        stop: &'a AtomicBool,
        warn: &'a dyn Fn(&str),
    ) -> Result<Self> {
        let measured = Conditions::of_claims(reader)?.and_then(|it| it.accelerator);
        let guest = GuestOptions {
            accelerator: setting.guest.accelerator.or(measured),
            ..setting.guest.clone()
        };
        let machine = Machine::new(kernel, &guest)?;
        let build = stored::build_of(kernel, &machine)?;
        if (reader.build()?).is_none_or(|last| last.identity != build.identity) {
            let mut problem = format!("the campaign's coverage was not measured on {}", build.path);
            if !guest.modules.is_empty() {
                problem += " with these modules";
            }
            return Err(Error::bad_input(problem).help(
                "pass that build with --kernel and --module, or run \
                 `trapline kernel fuzz --retriage-only` on this one first",
            ));
        }
        let mut entries = Stored::read_all(reader)?;
        let stored = entries.len();
        entries.retain(|it| Program::parse(&calls.target, &it.record.text).is_ok());
        if let unfit @ 1.. = stored - entries.len() {
            warn(&format!(
                "programs that do not fit the descriptions, and are skipped: {unfit}"
            ));
        }
        Ok(Self {
            calls,
            machine,
            build,
            setting,
            choice: Choice::read(reader)?,
            entries,
            stop,
            warn,
        })
    }
}

impl Executor for KernelExecutor<'_> {
    fn entries(&self) -> &[Stored] {
        &self.entries
    }

    fn run(
        &self,
        indexes: &[usize],
        _: &dyn Fn(usize) -> Vec<u64>,
        seen: &mut dyn FnMut(usize, Signal),
    ) -> Result<()> {
        let record = |at: usize| &self.entries[indexes[at]].record;
        let request = |at| {
            let program = Program::parse(&self.calls.target, &record(at).text);
            (self.calls).request(&program.expect("`new` kept only those that fit"), true)
        };
        Runner::new(&self.machine, self.stop).run(indexes.len(), request, |at, execution, stop| {
            if let Some(stop) = stop {
                let id = record(at).id;
                (self.warn)(&format!("in program {id}, the guest {}", stop.cause));
            }
            let signal = execution.calls.into_iter().flat_map(|call| call.signal);
            seen(indexes[at], signal.collect());
        })
    }

    fn covers(&self, element: u64) -> Option<u32> {
        Some(location(element))
    }

    fn describe(&self, location: u32) -> String {
        format!("{:#x}", self.build.location_base | u64::from(location))
    }

    /// One edge into each program counter is enough.
    fn class(&self, element: u64) -> u64 {
        location(element).into()
    }

    fn create_campaign(&self, dir: &Path, batch: &mut Batch) -> Result<Campaign> {
        self.setting.clone().absolute().save(batch);
        self.choice.save(batch);
        DerivedTexts(self.calls.derived.texts.clone()).save(batch);
        Conditions::new(&self.setting.guest, self.machine.accelerator()).save(batch);
        let mut campaign = Campaign::create_new(dir, Mode::Kernel)?;
        campaign.use_build(&self.build, Generation::Latest)?;
        Ok(campaign)
    }
}
