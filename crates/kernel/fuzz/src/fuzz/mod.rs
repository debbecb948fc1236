//! Sets up one run of a campaign, in which each job keeps one guest at work.

mod costs;
mod entries;
mod entry_points;
mod feeder;
mod fuzzer;
mod leaks;
mod lives;
mod memory;
mod namer;
mod nearby;
mod options;
mod pace;
mod pump;
mod recheck;
mod reproduce;
mod resume;
mod search;
mod search_options;
mod seats;
mod sharing;
mod simulation;
mod subject;
mod unreached;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::{Duration, Instant};

use campaign::{Job, Supervisor, Update, Verdict};
use indicatif::HumanCount;
use kbuild::Kernel;
use store::{Campaign, Mode};
use vm::{Abilities, Cause, Machine, Modules, Request, Sites};

use self::fuzzer::KernelFuzzer;
use self::leaks::{LeakSearch, Recent};
use self::namer::Namer;
pub use self::options::FuzzOptions;
use self::pump::{Pump, Shared, Stopped};
use self::reproduce::Reproduction;
use self::search::KernelContext;
pub use self::search::learned_descriptions;
pub use self::search::switches as mechanisms;
pub use self::search_options::{ResourceTyping, SearchOptions, Strategy};
use self::seats::Seats;
pub use self::sharing::KernelHalf;
pub use self::simulation::simulate;
use self::unreached::Unreached;
use crate::bugs::Bugs;
use crate::focus::Focus;
use crate::repro::{Origin, history};
use crate::stored::Conditions;
use crate::{Calls, Provenance, Result, Runner, Selection, stored};

/// Runs until a limit is reached or `stop` is set.
pub fn fuzz(
    kernel: &Kernel,
    calls: &Calls,
    options: &FuzzOptions,
    stop: &AtomicBool,
    tell: &mut dyn FnMut(Update<'_>),
) -> Result<Verdict> {
    let (run, target) = (&options.run, &calls.target);
    let mut selection = Selection::new(target, &options.choice)?;
    selection.enabled()?;
    let modules = Modules::read(kernel, &options.setting.guest.modules)?;
    let focus = Focus::resolve_with(kernel, &modules, &options.focus)?;
    let focus = focus.map(|it| Arc::new(it.with_likely_calls(calls)));
    let warnings = focus.iter().flat_map(|it| it.report(|_| false).warnings);
    warnings.for_each(|text| tell(Update::Warning(&text)));
    let machine = Machine::new(kernel, &options.setting.guest)?;
    for module in (machine.modules.iter()).filter(|it| !it.is_traced && !machine.options.blind) {
        tell(Update::Warning(&format!(
            "{} gives no coverage; build it with KCOV_INSTRUMENT := y in its Makefile",
            module.path.display()
        )));
    }
    let build = stored::build_of(kernel, &machine)?;
    // Asked at once, before a rebuild can change the answer, and beside the boot.
    let (asked, identity) = (kernel.clone(), build.identity.clone());
    let asking = std::thread::spawn(move || Provenance::of(&asked, &identity));
    let provenance = LazyLock::new(|| asking.join().unwrap_or_default());
    let opening = Instant::now();
    let mut campaign = Campaign::create_or_open(&run.dir, Mode::Kernel)?;
    let open_time = opening.elapsed();

    let mut runner = Runner::new(&machine, stop);
    let casualties = selection.probe(calls, &mut runner)?;
    let enabled = selection.enabled()?;
    let abilities = runner.abilities()?;
    let sites = find_sites(kernel, &mut runner)?;
    let (release, count) = (&kernel.release, HumanCount(selection.count() as u64));
    let headline = format!("Linux {release}, seed {}, {count} calls enabled", run.seed);
    tell(Update::Note(&headline));
    if sites.is_none() && !machine.options.blind {
        let needs =
            "this build's System.map beside the kernel, and no --device that QEMU cannot save";
        tell(Update::Note(&format!(
            "fuzzing is several times faster with {needs}"
        )));
    }
    let mut warnings = machine.take_warnings();
    warnings.extend(idle_options(options, &selection, abilities));
    warnings.iter().for_each(|text| tell(Update::Warning(text)));

    let loading = Instant::now();
    let unreached_focus = focus.clone();
    let unreached_lines = Unreached::new(kernel, focus.as_ref(), runner.guest()?);
    let context = KernelContext {
        abilities,
        has_sites: sites.is_some(),
        focus,
    };
    let conditions = Conditions::new(&machine.options, machine.accelerator());
    let has_claims = resume::use_build(&mut campaign, &build, &conditions, options, tell)?;
    nearby::keep_functions(&mut campaign, kernel)?;
    let search = resume::resume(
        &mut campaign,
        has_claims,
        calls,
        &selection,
        options,
        context,
    )?;
    let mut supervisor = Supervisor::new(campaign, run, open_time + loading.elapsed(), tell)?;
    let bugs = Arc::new(Bugs::new(&supervisor.known));
    let names = Vec::from_iter(enabled.iter().map(|&id| &*target[id].name));
    let usable = (!machine.options.blind).then_some(&names[..]);
    supervisor.join_fleet(|| KernelHalf(bugs.clone()), usable)?;

    let shared = &Shared {
        calls,
        machine: &machine,
        namer: Namer::new(kernel, &machine, bugs.clone(), options),
        search: Mutex::new(search),
        seats: Seats::new(&machine, runner.into_guest()?, sites),
        recent: LeakSearch::is_wanted(kernel, options).then(Recent::default),
        halt: AtomicBool::new(false),
    };
    let (sender, news) = mpsc::channel();
    let origin = Origin::new(&build, &options.setting);
    let mut fuzzer = KernelFuzzer {
        options,
        shared,
        kernel,
        stop,
        news,
        build,
        provenance: &|| (*provenance).clone(),
        bugs,
        reasons: selection.reasons(),
        boot_report: None,
        unreached_focus,
        unreached_lines,
    };
    if let Some(mut stop) = machine.take_boot_report() {
        shared.namer.name(&mut stop.cause);
        if let Cause::Report(report) = &stop.cause {
            fuzzer.boot_report = Some(report.title.clone());
        }
        if shared.search().stopped(&stop.cause) {
            let stopped = Stopped::new(stop, history::WHILE_BOOTING.into());
            fuzzer.record_stop(stopped, &mut supervisor)?;
        }
    }
    for (mut stop, programs) in casualties {
        shared.namer.name(&mut stop.cause);
        (shared.search().counters.lives).end(Duration::ZERO, Some(&stop.cause));
        if shared.search().stopped(&stop.cause) {
            fuzzer.record_stop(Stopped::new(stop, programs), &mut supervisor)?;
        }
    }

    let mut jobs = Vec::<Job<'_>>::new();
    for _ in 0..run.jobs {
        let pump = Pump::new(shared, sender.clone());
        jobs.push(Box::new(|| pump.run()));
    }
    if shared.recent.is_some() {
        let leaks = LeakSearch::new(shared, kernel, options, stop, sender.clone());
        jobs.push(Box::new(|| leaks.run()));
    }
    if options.repro_percent > 0 && !options.retriage_only {
        let known = &supervisor.known;
        let reproduction = Reproduction::new(shared, kernel, options, origin, known, sender);
        jobs.push(Box::new(|| reproduction.run()));
    }
    supervisor.run(&mut fuzzer, jobs, stop, &shared.halt)
}

/// `None` if they cannot be silenced.
fn find_sites(kernel: &Kernel, runner: &mut Runner<'_>) -> Result<Option<Sites>> {
    let sample = Request::probing(&[libc::SYS_pipe as u32]);
    let mut locations = Vec::new();
    runner.run(
        1,
        |_| &sample,
        |_, ran, _| {
            locations.extend(
                ran.calls
                    .iter()
                    .flat_map(|it| &it.signal)
                    .map(|&it| engine::location(it)),
            );
        },
    )?;
    let guest = runner.guest()?;
    if guest.snapshot().is_err() {
        return Ok(None);
    }
    Sites::find(kernel, guest, &locations)
}

/// A warning for each option that can have no effect on this kernel.
fn idle_options(
    options: &FuzzOptions,
    selection: &Selection<'_>,
    abilities: Abilities,
) -> Vec<String> {
    let mut warnings = Vec::new();
    if options.choice.canary && !selection.has_canary() {
        warnings.push("--canary has no effect: no call of the canary is enabled".into());
    }
    for mechanism in &options.search.with {
        if let Some(lack) = search::lack(mechanism, abilities) {
            warnings.push(format!("--with {mechanism} has no effect without {lack}"));
        }
    }
    warnings
}
