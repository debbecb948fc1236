//! Runs cases in real guests, and keeps a guest for as long as it survives them.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use kbuild::Kernel;
use vm::crashlog::{Report, Site};
use vm::{
    Abilities, Cause, Event, Execution, Guest, GuestOptions, Locator, Machine, POLL, Patience,
    Request, Stop,
};

use super::boots::{Boots, Start};
use super::case::Case;
use super::header::Header;
use crate::bugs::Bugs;
use crate::runner::{FRUITLESS_GUESTS, fruitless_guests};
use crate::standalone::{self, Binary, CONFIRMATION, End, Outcome};
use crate::{CFile, Calls, Error, Result};

/// No new round starts after this long: the search runs many candidates, and one with thousands of
/// slow rounds would hold it up. `kernel run` and rechecks lift the limit and run every round.
const LONGEST_TRIAL: Duration = Duration::from_secs(60);
/// The first round goes one by one, so that a report is put down to the right program.
const QUEUED_LATER: usize = 16;
/// Unless it has this many programs, which would take too long.
const MANY_PROGRAMS: usize = 256;

/// A machine for each set of options that has been asked for. It only grows, so that guests can
/// borrow from it meanwhile.
#[derive(Default)]
pub struct Machines(OnceCell<Box<(GuestOptions, Machine, Machines)>>);

impl Machines {
    fn get(&self, kernel: &Kernel, options: GuestOptions) -> Result<&Machine> {
        match self.0.get().map(|node| &**node) {
            Some((known, machine, _)) if *known == options => Ok(machine),
            Some((.., others)) => others.get(kernel, options),
            None => {
                let machine = Machine::new(kernel, &options)?;
                let node = Box::new((options, machine, Self::default()));
                Ok(&self.0.get_or_init(|| node).1)
            }
        }
    }
}

/// One run of a case.
pub struct Trial {
    /// Nothing had run in its guest before.
    pub fresh: bool,
    pub abilities: Abilities,
    /// The last round that was begun, from 0.
    pub round: u32,
    /// Of that round's programs, as far as it got.
    pub executions: Vec<Execution>,
    /// From the start of that round.
    pub elapsed: Duration,
    pub stop: Option<Box<Stop>>,
    /// The stop rests on [`Patience::Short`].
    pub(super) hurried: bool,
    /// Of the report, if there was one.
    pub(super) site: Option<Site>,
}

pub struct Lab<'m> {
    machines: &'m Machines,
    kernel: &'m Kernel,
    calls: &'m Calls,
    /// Gives the accelerator and the console's log.
    host: &'m GuestOptions,
    pub(super) stop: &'m AtomicBool,
    pub(super) boots: Boots<'m>,
    /// That of the last trial.
    guest: Option<Guest<'m>>,
    /// Its options, if it can run more.
    survivor: Option<GuestOptions>,
    pub(super) patience: Patience,
    locator: Locator,
    /// They give reports their titles.
    pub(super) bugs: Bugs,
    /// The title and the place of the bug that a reproducer is for.
    expected: Option<(String, Site)>,
    /// Calls then give their comparisons, and no coverage.
    pub compares: bool,
    /// Calls then give their traces too.
    pub traces: bool,
    /// [`LONGEST_TRIAL`], unless the caller changes it.
    pub longest_trial: Duration,
}

impl<'m> Lab<'m> {
    pub fn new(
        machines: &'m Machines,
        kernel: &'m Kernel,
        calls: &'m Calls,
        host: &'m GuestOptions,
        stop: &'m AtomicBool,
    ) -> Self {
        Self {
            machines,
            kernel,
            calls,
            host,
            stop,
            boots: Boots::default(),
            guest: None,
            survivor: None,
            patience: Patience::Usual,
            locator: Locator::new(kernel),
            bugs: Bugs::default(),
            expected: None,
            compares: false,
            traces: false,
            longest_trial: LONGEST_TRIAL,
        }
    }

    pub fn machine(&self, options: &GuestOptions) -> Result<&'m Machine> {
        let options = GuestOptions {
            accelerator: self.host.accelerator,
            console_log: self.host.console_log.clone(),
            ..options.clone()
        };
        self.machines.get(self.kernel, options)
    }

    /// From now on, a report has the title in a reproducer's header if it is of that bug, and
    /// another title if it is not.
    pub fn expect(&mut self, header: &Header) {
        self.patience = (header.title.as_deref()).map_or(Patience::Usual, patience_for);
        self.expected = header.title.clone().zip(header.place.clone());
        if let Some(title) = &header.title {
            self.bugs = Bugs::default();
            self.bugs.add(title, header.place.as_slice());
            self.bugs.expect(title);
        }
    }

    /// Gives `report` the title of its bug.
    pub(crate) fn name(&self, machine: &Machine, report: &mut Report) -> Site {
        let (site, source) = self.locator.site_and_source(machine, report);
        report.title = match (&self.expected, source) {
            (Some((title, place)), Some(source)) if site.is_renamed(place, &source) => {
                title.clone()
            }
            _ => self.bugs.name(&site),
        };
        site
    }

    /// Whether `case` could run in a guest that has run something else.
    pub fn has_used_guest(&self, case: &Case) -> bool {
        self.survivor.as_ref() == Some(&case.needs.guest)
    }

    pub fn run(&mut self, case: &Case, start: Start) -> Result<Trial> {
        let with_leaks = self.with_leaks(case);
        let (case, mut fruitless) = (with_leaks.as_ref().unwrap_or(case), 0);
        loop {
            let trial = self.run_once(case, start)?;
            match trial.stop.as_ref().map(|stop| &stop.cause) {
                // A guest that is lost before it begins says nothing about the case.
                Some(cause @ Cause::Lost(_)) if trial.executions.is_empty() => {
                    fruitless += 1;
                    if fruitless == FRUITLESS_GUESTS {
                        return Err(fruitless_guests(cause));
                    }
                }
                _ => return Ok(trial),
            }
        }
    }

    /// Runs a compiled reproducer in a fresh guest. Also returns what [`Trial::hurried`] says.
    pub(super) fn run_binary(
        &mut self,
        options: &GuestOptions,
        start: Start,
        binary: &Binary,
        limit: Duration,
    ) -> Result<(Outcome, bool)> {
        let mut guest = self.fresh_guest(options, start)?;
        (guest.patience, guest.stopping_races) = (self.patience, self.stopping_races());
        let mut outcome =
            standalone::run_in(&mut guest, binary, &[CONFIRMATION], limit, self.stop)?;
        self.take_leak(&mut guest, options, &mut outcome)?;
        Ok((outcome, self.retire(guest)))
    }

    /// Makes a report of the expected leak, if C has listed it. Its scans are too few to be sure of any other.
    fn take_leak(
        &self,
        guest: &mut Guest<'m>,
        options: &GuestOptions,
        outcome: &mut Outcome,
    ) -> Result<()> {
        if options.leaks && matches!(outcome.end, End::Exited(_)) {
            let leaks = guest.leaks_in(&outcome.output);
            if let Some(report) = self.expected_leak(self.machine(options)?, &leaks) {
                outcome.end = End::Stopped(Cause::Report(report));
            }
        }
        Ok(())
    }

    /// With [`Start::Used`], the guest must be one that was adopted and has run nothing.
    pub fn run_c(&mut self, options: &GuestOptions, start: Start, file: &CFile) -> Result<Outcome> {
        let (_, mut guest) = self.guest_for(options, start)?;
        let (binary, arguments) = (&file.binary, file.arguments());
        let mut outcome = standalone::run_in(&mut guest, binary, arguments, file.limit, self.stop)?;
        self.take_leak(&mut guest, options, &mut outcome)?;
        if let End::Stopped(cause) = &mut outcome.end {
            self.retire(guest);
            if let Cause::Report(report) = cause {
                self.name(self.machine(options)?, report);
            }
        } else {
            self.guest = Some(guest);
        }
        Ok(outcome)
    }

    /// It is the one for [`Start::Used`] from now on.
    pub fn adopt(&mut self, guest: Guest<'m>, options: &GuestOptions) {
        (self.guest, self.survivor) = (Some(guest), Some(options.clone()));
    }

    /// That of the last trial, as it was left.
    pub fn take_guest(&mut self) -> Option<Guest<'m>> {
        self.survivor = None;
        self.guest.take()
    }

    /// Also returns whether it is fresh.
    fn guest_for(&mut self, options: &GuestOptions, start: Start) -> Result<(bool, Guest<'m>)> {
        let is_fit = start == Start::Used && self.survivor.as_ref() == Some(options);
        let (fresh, mut guest) = match self.guest.take_if(|_| is_fit) {
            Some(guest) => (false, guest),
            None => (true, self.fresh_guest(options, start)?),
        };
        (self.survivor, guest.patience) = (None, self.patience);
        guest.stopping_races = self.stopping_races();
        guest.keep_traces(self.traces);
        Ok((fresh, guest))
    }

    fn fresh_guest(&mut self, options: &GuestOptions, start: Start) -> Result<Guest<'m>> {
        let machine = self.machine(options)?;
        self.survivor = None;
        (self.boots).fresh_guest(machine, start, self.guest.take(), self.stop)
    }

    /// Keeps a guest to be restored. Returns whether its stop was hurried.
    fn retire(&mut self, mut guest: Guest<'m>) -> bool {
        // One that is locked up would keep a core busy. Most have ended, which is as good.
        let _ = guest.pause();
        self.guest.insert(guest).was_hurried()
    }

    fn run_once(&mut self, case: &Case, start: Start) -> Result<Trial> {
        let (fresh, mut guest) = self.guest_for(&case.needs.guest, start)?;
        let mut trial = Trial {
            fresh,
            abilities: guest.abilities(),
            round: 0,
            executions: Vec::new(),
            elapsed: Duration::ZERO,
            stop: None,
            hurried: false,
            site: None,
        };
        self.feed(&mut guest, case, &mut trial)?;
        if trial.stop.is_none() && case.needs.guest.leaks {
            trial.stop = self.scan(&mut guest, &case.needs.guest)?;
        }
        if let Some(Cause::Report(report)) = trial.stop.as_mut().map(|stop| &mut stop.cause) {
            trial.site = Some(self.name(self.machine(&case.needs.guest)?, report));
        }
        if trial.stop.is_none() {
            (self.guest, self.survivor) = (Some(guest), Some(case.needs.guest.clone()));
        } else {
            trial.hurried = self.retire(guest);
        }
        Ok(trial)
    }

    fn feed(&self, guest: &mut Guest<'m>, case: &Case, trial: &mut Trial) -> Result<()> {
        let length = case.programs.len();
        let request = |number: usize| {
            let program = &case.programs[number % length];
            let request = match self.compares {
                true => self.calls.request_comparisons(program),
                false => self.calls.request(program, false),
            };
            match number == 0 || !case.needs.one_worker {
                true => request.clean(),
                false => request,
            }
        };
        let (mut total, mut finished) = (length * case.needs.rounds as usize, 0);
        let began = Instant::now();
        let (mut round_began, mut last_result) = (began, began);
        while trial.stop.is_none() {
            if self.stop.load(Ordering::Relaxed) {
                return Err(Error::interrupted());
            }
            let sent = finished + guest.under_way();
            if sent > 0 && began.elapsed() > self.longest_trial {
                total = sent.next_multiple_of(length);
            }
            let one_by_one = finished < length && length < MANY_PROGRAMS;
            let depth = if one_by_one { 1 } else { QUEUED_LATER };
            let mut unsent = sent..total.min(finished + depth);
            while unsent.next().is_some_and(|it| guest.submit(&request(it))) {}
            let execution = match guest.poll() {
                Some(Event::Finished(execution)) => Some(execution),
                Some(Event::Stopped(stop)) => trial.stop.insert(stop).unfinished.take(),
                None if finished == total
                    && last_result.elapsed() >= case.needs.wait
                    && !guest.is_reporting() =>
                {
                    break;
                }
                None => {
                    std::thread::sleep(POLL);
                    None
                }
            };
            if let Some(execution) = execution {
                if trial.executions.len() == length {
                    trial.executions.clear();
                    (trial.round, round_began) = (trial.round + 1, last_result);
                }
                trial.executions.push(execution);
                (finished, last_result) = (finished + 1, Instant::now());
            }
        }
        trial.elapsed = round_began.elapsed();
        if trial.stop.is_none() && !case.needs.wait.is_zero() {
            trial.stop = self.stop_unless_alive(guest)?;
        }
        Ok(())
    }

    /// Silence shows only while a request is under way, so a guest that froze during the wait
    /// would pass for a sound one.
    fn stop_unless_alive(&self, guest: &mut Guest<'m>) -> Result<Option<Box<Stop>>> {
        guest.submit(&Request::probing(&[]));
        while !self.stop.load(Ordering::Relaxed) {
            match guest.poll() {
                Some(Event::Finished(_)) => return Ok(None),
                Some(Event::Stopped(mut stop)) => {
                    stop.unfinished = None;
                    return Ok(Some(stop));
                }
                None => std::thread::sleep(POLL),
            }
        }
        Err(Error::interrupted())
    }
}

/// The host's early verdict on a loop would come before the reports with these titles.
pub(super) fn patience_for(title: &str) -> Patience {
    match title.starts_with("INFO: rcu detected stall")
        || title.starts_with("BUG: workqueue lockup")
    {
        true => Patience::Long,
        false => Patience::Usual,
    }
}
