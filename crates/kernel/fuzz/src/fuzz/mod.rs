//! One run of a campaign. Each guest has a thread; the caller's thread does the saving.

mod costs;
mod entries;
mod lives;
mod memory;
mod namer;
mod options;
mod pace;
mod pump;
mod recheck;
mod recorder;
mod reproduce;
mod resume;
mod search;
mod sharing;
mod subject;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kbuild::Kernel;
use store::{Campaign, Finding, Mode, Status};
use vm::{Booting, GuestOptions, Machine, Stop};

use self::namer::Namer;
pub use self::options::FuzzOptions;
use self::pump::{First, News, Pump, Shared};
use self::recheck::Recheck;
use self::recorder::Recorder;
use self::reproduce::{Note, Reproduction};
use self::search::KernelContext;
pub(crate) use self::search::observation;
pub use self::search::options::{ResourceTyping, SearchOptions, Strategy};
pub use self::search::switches as mechanisms;
pub use self::sharing::KernelHalf;
use crate::focus::Focus;
use crate::repro::Outcome;
use crate::stored::Conditions;
use crate::{Calls, Result, Runner, Selection, stored};

const SAVE_INTERVAL: Duration = Duration::from_millis(500);
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub enum Update<'a> {
    /// The first guest is up, with this many calls enabled.
    Started {
        calls: usize,
    },
    Saved(&'a Status),
    Finding(&'a Finding),
    /// A stored finding is about to be tried on this build.
    Rechecking(&'a Finding),
    /// It did not recur. With a reason, that does not show that it is gone.
    Rechecked(&'a Finding, Option<String>),
    /// The work on a finding's reproducer has ended, with one or without.
    Reproduced(&'a Finding, &'a Outcome),
    /// A guest stopped without a report. `how` completes "the guest ...".
    GuestLost {
        how: &'a str,
        log: &'a Path,
    },
    Sync(fleet::News),
    Warning(String),
}

pub struct Ending {
    /// How many times a finding occurred.
    pub occurrences: u64,
    /// The stored findings that were tried, and could not be shown to be gone.
    pub unclear_findings: u64,
    pub lost_every_guest: bool,
}

/// Runs until a limit is reached or `stop` is set.
pub fn fuzz(
    kernel: &Kernel,
    calls: &Calls,
    options: &FuzzOptions,
    stop: &AtomicBool,
    tell: &mut dyn FnMut(Update<'_>),
) -> Result<Ending> {
    let mut selection = Selection::new(&calls.target, &options.choice)?;
    selection.enabled()?;
    let focus = Focus::resolve(kernel, &options.focus)?.map(Arc::new);
    let warnings = focus.iter().flat_map(|it| it.report(|_| false).warnings);
    warnings.for_each(|text| tell(Update::Warning(text)));
    let machine = Machine::new(kernel, &options.setting.guest)?;
    for module in (machine.modules.iter()).filter(|it| !it.is_traced && !machine.options.blind) {
        tell(Update::Warning(format!(
            "{} gives no coverage; build it with KCOV_INSTRUMENT := y in its Makefile",
            module.path.display()
        )));
    }
    let build = stored::build_of(kernel, &machine)?;
    let opening = Instant::now();
    let mut campaign = Campaign::create_or_open(&options.campaign, Mode::Kernel)?;
    let open_time = opening.elapsed();

    let others: Vec<_> = (1..options.jobs)
        .map(|_| Booting::start(&machine))
        .collect::<Result<_>>()?;
    let mut runner = Runner::new(&machine, stop);
    let casualties = selection.probe(calls, &mut runner)?;
    selection.enabled()?;
    let abilities = runner.abilities()?;
    tell(Update::Started {
        calls: selection.count(),
    });
    (machine.take_warnings().into_iter()).for_each(|text| tell(Update::Warning(text)));
    if options.choice.canary && !selection.has_canary() {
        tell(Update::Warning(
            "--canary has no effect: no call of the canary is enabled".into(),
        ));
    }
    for mechanism in &options.search.with {
        if let Some(lack) = search::lack(mechanism, abilities) {
            tell(Update::Warning(format!(
                "--with {mechanism} has no effect without {lack}"
            )));
        }
    }

    let loading = Instant::now();
    let context = KernelContext { abilities, focus };
    let conditions = Conditions::new(&machine.options, machine.accelerator());
    let has_claims = resume::use_build(&mut campaign, &build, &conditions, options, tell)?;
    let mut search = resume::resume(
        &mut campaign,
        has_claims,
        calls,
        &selection,
        options,
        context,
    )?;
    let mut recorder = Recorder::new(
        campaign,
        build,
        &machine,
        options,
        open_time + loading.elapsed(),
        tell,
    )?;
    let namer = Namer::new(kernel, &machine, recorder.bugs(), options);
    recorder.join_fleet(&calls.target, selection.reasons())?;
    let known = recorder.findings()?;
    for (
        Stop {
            mut cause, console, ..
        },
        programs,
    ) in casualties
    {
        namer.name(&mut cause);
        search.counters.lives.end(Duration::ZERO, Some(&cause));
        if !search.stopped(&cause) {
            continue;
        }
        recorder.hear(News::Stopped {
            cause,
            console,
            programs,
        })?;
    }
    let recheck = Recheck {
        kernel,
        calls,
        options,
        guest: GuestOptions {
            accelerator: Some(machine.accelerator()),
            console_log: None,
            ..options.setting.guest.clone()
        },
        namer: &namer,
        stop,
    };
    let unclear_findings = match options.recheck {
        true => recheck.run(&known, &mut recorder)?,
        false => 0,
    };
    let shared = Shared {
        calls,
        machine: &machine,
        namer,
        search: Mutex::new(search),
        halt: AtomicBool::new(false),
    };
    let first = runner
        .into_guest()
        .map(|guest| First::Ready(Box::new(guest)));
    let firsts = [first]
        .into_iter()
        .chain(others.into_iter().map(|it| Some(First::Booting(it))));

    let (sender, news) = mpsc::channel();
    let (noter, notes) = mpsc::channel();
    let watched = std::thread::scope(|scope| {
        if options.repro_percent > 0 && !options.retriage_only {
            let origin = recorder.origin();
            let reproduction = Reproduction::new(&shared, kernel, options, origin, known, noter);
            scope.spawn(|| reproduction.run());
        }
        for (first, number) in firsts.zip(0..) {
            let pump = Pump::new(&shared, sender.clone(), number);
            scope.spawn(|| pump.run(first));
        }
        drop(sender);
        let _halt = Halt(&shared.halt);
        watch(&shared, &news, &notes, &mut recorder, options, stop)
    });
    let heard = news.try_iter().try_for_each(|item| recorder.hear(item));
    let saved = match &watched {
        // The changes in the batch that failed are gone, and later ones may build on them.
        Err(error) if error.is::<store::Failure>() => Ok(()),
        _ => (recorder.save(&shared, true)).and_then(|()| recorder.leave_fleet()),
    };
    watched.and(heard).and(saved)?;
    Ok(Ending {
        occurrences: recorder.occurrences,
        unclear_findings,
        lost_every_guest: shared.search().counters.lives.are_all_lost(),
    })
}

/// Ends the pumps however the watching ends, a panic included.
struct Halt<'a>(&'a AtomicBool);

impl Drop for Halt<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn watch(
    shared: &Shared<'_>,
    news: &Receiver<News>,
    notes: &Receiver<Note>,
    recorder: &mut Recorder<'_>,
    options: &FuzzOptions,
    stop: &AtomicBool,
) -> Result<()> {
    let mut saved = Instant::now();
    recorder.save(shared, false)?;
    while !stop.load(Ordering::Relaxed) {
        match news.recv_timeout(CHECK_INTERVAL) {
            Ok(item) => recorder.hear(item)?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        notes.try_iter().for_each(|note| note.tell(recorder.tell));
        let mut search = shared.search();
        let elapsed = search.counters.first_result.map(|began| began.elapsed());
        if search.is_done()
            || elapsed
                .zip(options.time)
                .is_some_and(|(now, limit)| now >= limit)
        {
            break;
        }
        if saved.elapsed() >= SAVE_INTERVAL {
            search.reweigh();
            drop(search);
            recorder.save(shared, false)?;
            saved = Instant::now();
        }
    }
    Ok(())
}
