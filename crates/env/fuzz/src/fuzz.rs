//! One run of a campaign. Each job has a thread; the caller's thread does the saving.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use env::execute::Snapshot;
use env::probes::Plan;
use fleet::Link;
use patch::Tokens;
use store::{Campaign, EnvRun, Finding, Mode, Reader, Status};

use crate::recorder::{Progress, Recorder};
use crate::replayer::Replayer;
use crate::search::{Rules, Search, Shared, Worker};
use crate::stage::Stage;
use crate::target::End;
use crate::{Choice, Conditions, Error, RecordingHalf, Result, resume};

const SAVE_INTERVAL: Duration = Duration::from_millis(500);
const CHECK_INTERVAL: Duration = Duration::from_millis(25);

pub struct FuzzOptions {
    pub campaign: PathBuf,
    pub conditions: Conditions,
    pub choice: Choice,
    /// From the user's dictionaries.
    pub tokens: Tokens,
    pub blackbox: bool,
    pub snapshot: Snapshot,
    pub jobs: u32,
    pub seed: u64,
    /// Counted from the first mutant.
    pub time: Option<Duration>,
    pub max_executions: Option<u64>,
    /// The run is a check, whose [`Verdict`] is worth waiting for.
    pub needs_verdict: bool,
    pub sync: Option<fleet::Options>,
    /// When the user gave the command.
    pub launched: Instant,
}

pub enum Update<'a> {
    /// The campaign is open.
    Started {
        command: &'a str,
        messages: usize,
        sources: &'a [String],
        /// What code gives coverage.
        covered: &'a str,
    },
    Saved(&'a Status),
    /// For the first time in this run.
    Finding(&'a Finding),
    Sync(fleet::News),
    Warning(String),
}

pub enum Verdict {
    /// Mutants ran, and no finding is open.
    Clean,
    /// It met a finding, or a stored one recurred.
    Findings,
    /// It met none, but that shows nothing. The text says why.
    Unproven(&'static str),
}

fn verdict(search: &Search, progress: &Progress) -> Verdict {
    let endings = &search.counters.endings;
    let lost = End::RuntimeFault(String::new()).name();
    let why = if !progress.findings.is_empty() {
        return Verdict::Findings;
    } else if search.counters.executions == 0 {
        "no mutant ran"
    } else if endings.keys().eq([&lost]) {
        "every mutant was lost or wrecked trapline's runtime"
    } else if progress.unchecked > 0 {
        "a stored finding could not be checked"
    } else if search.suspects.unsettled().next().is_some() {
        "it ended before its crashes and timeouts could be confirmed"
    } else {
        return Verdict::Clean;
    };
    Verdict::Unproven(why)
}

/// Runs until a limit is reached or `stop` is set.
pub fn fuzz(
    options: &FuzzOptions,
    stop: &Arc<AtomicBool>,
    tell: &mut dyn FnMut(Update<'_>),
) -> Result<Verdict> {
    let dir = &options.campaign;
    let mut stage = Stage::open(dir, &options.conditions, Plan::new, stop)?;
    stage.settings.snapshot = options.snapshot;
    let mut warnings = stage.settings.plan.warnings().to_vec();
    let material = stage.choose(&options.choice, &options.tokens, &mut warnings)?;
    (warnings.into_iter()).for_each(|text| tell(Update::Warning(text)));

    let (loading, command) = (Instant::now(), stage.command());
    let mut campaign = Campaign::create_beside_or_open(dir, Mode::Env)?;
    let build = options.conditions.build(&command);
    let search = resume::resume(&mut campaign, &build, options, &material)?;
    let plan = &stage.settings.plan;
    plan.retire(&Vec::from_iter(search.engine.firm()));
    tell(Update::Started {
        command: &command,
        messages: search.sites.len(),
        sources: &search.sources,
        covered: &plan.summary(),
    });

    let feedback = match (options.blackbox, plan.has_edges()) {
        (true, _) => "blackbox",
        (false, true) => "edges",
        (false, false) => "blocks",
    };
    let snapshot = match options.snapshot {
        Snapshot::Restore => "restore",
        Snapshot::Fork => "fork",
    };
    let link = options.sync.as_ref().map(|sync| {
        let half = Arc::new(RecordingHalf::new(&stage.recording));
        let chosen = Vec::from_iter(search.sources.iter().map(String::as_str));
        let usable = (!options.blackbox).then_some(&chosen[..]);
        Link::start(sync, half, &mut campaign, dir, usable)
    });
    let mut recorder = Recorder {
        link: link.transpose()?,
        campaign,
        reader: Reader::open(dir)?,
        options,
        fixed: EnvRun {
            command,
            snapshot: snapshot.into(),
            feedback: feedback.into(),
            ..EnvRun::default()
        },
        load_time: loading.elapsed(),
        tell,
        progress: Progress::default(),
    };
    let shared = Shared {
        material: &material,
        rules: Rules {
            seed: options.seed,
            depth: options.conditions.depth,
            timeout: options.conditions.timeout(),
            blackbox: options.blackbox,
            max_executions: options.max_executions,
            needs_verdict: options.needs_verdict,
        },
        search: Mutex::new(search),
        halt: AtomicBool::new(false),
    };
    let searched = search_and_save(&stage, &shared, &mut recorder);
    let saved = match &searched {
        // The changes in the batch that failed are gone, and later ones may build on them.
        Err(error) if error.is::<store::Failure>() => Ok(()),
        _ => (recorder.save(&shared, true)).and_then(|()| recorder.leave_fleet()),
    };
    match searched {
        Err(error) if !error.is_interrupted() => Err(error),
        _ => saved.map(|()| verdict(&shared.search(), &recorder.progress)),
    }
}

fn search_and_save(stage: &Stage, shared: &Shared<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
    let worker = |number| Worker::new(shared, Replayer::new(stage), number);
    recorder.recheck(stage, shared)?;
    worker(0).replay_whole()?;
    recorder.save(shared, false)?;
    thread::scope(|scope| {
        let start = |number| {
            scope.spawn(move || {
                let _halt = Halt(&shared.halt);
                worker(number).work()
            })
        };
        let halt = Halt(&shared.halt);
        let workers = Vec::from_iter((0..recorder.options.jobs).map(start));
        let watched = watch(shared, &workers, recorder, &stage.settings.stop);
        drop(halt);
        let join = |worker: ScopedJoinHandle<'_, _>| {
            let failed = |_| Err(Error::failed("a worker stopped on a bug in trapline"));
            worker.join().unwrap_or_else(failed)
        };
        let worked = Vec::from_iter(workers.into_iter().map(join));
        watched.and(worked.into_iter().collect())
    })
}

/// Ends all workers when one ends, or when the watching does, a panic included.
struct Halt<'a>(&'a AtomicBool);

impl Drop for Halt<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn watch(
    shared: &Shared<'_>,
    workers: &[ScopedJoinHandle<'_, Result<()>>],
    recorder: &mut Recorder<'_>,
    stop: &AtomicBool,
) -> Result<()> {
    let mut saved = Instant::now();
    while !workers.iter().all(ScopedJoinHandle::is_finished) {
        thread::sleep(CHECK_INTERVAL);
        let limit = shared.search().counters.began.zip(recorder.options.time);
        if stop.load(Ordering::Relaxed)
            || limit.is_some_and(|(began, time)| began.elapsed() >= time)
        {
            shared.halt.store(true, Ordering::Relaxed);
        }
        if saved.elapsed() >= SAVE_INTERVAL {
            recorder.save(shared, false)?;
            saved = Instant::now();
        }
    }
    Ok(())
}
