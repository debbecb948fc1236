//! Sets up one run of a campaign.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use base::Result;
use base::text::count;
use campaign::{Job, Supervisor, Update, Verdict};
use env::execute::Snapshot;
use env::probes::Plan;
use patch::Tokens;
use store::{Campaign, Mode};

use crate::corpus::{Corpus, Which};
use crate::fuzzer::{self, EnvFuzzer};
use crate::recheck::Rechecker;
use crate::replayer::Replayer;
use crate::search::{Rules, Shared, Worker};
use crate::stage::Stage;
use crate::{Choice, Conditions, EnvFigures, RecordingHalf, resume};

/// The line at the start names this many sources.
const SOURCES_NAMED: usize = 6;

pub struct FuzzOptions {
    pub run: campaign::Options,
    pub conditions: Conditions,
    pub choice: Choice,
    /// From the user's dictionaries.
    pub tokens: Tokens,
    pub blackbox: bool,
    pub snapshot: Snapshot,
}

/// Runs until a limit is reached or `stop` is set.
pub fn fuzz(
    options: &FuzzOptions,
    stop: &Arc<AtomicBool>,
    tell: &mut dyn FnMut(Update<'_>),
) -> Result<Verdict> {
    let (run, dir) = (&options.run, &options.run.dir);
    let mut stage = Stage::open(dir, &options.conditions, Plan::new, stop)?;
    stage.settings.snapshot = options.snapshot;
    stage.announce(tell);
    let mut warnings = stage.settings.plan.warnings().to_vec();
    let mut notes = Vec::new();
    let material = stage.choose(&options.choice, &options.tokens, &mut warnings, &mut notes)?;
    warnings.iter().for_each(|text| tell(Update::Warning(text)));

    let (loading, command, plan) = (Instant::now(), stage.command(), &stage.settings.plan);
    let mut campaign = Campaign::create_beside_or_open(dir, Mode::Env)?;
    let (mut corpus, is_rebuilt) = Corpus::load(&mut campaign, &stage, &options.conditions)?;
    // Seeds are too many for the engine's retriage, which would hold the first mutant up.
    if is_rebuilt || corpus.lacks_claims() {
        let ran = corpus.run(&mut campaign, &stage, &options.conditions, Which::New)?;
        let (patches, blocks) = (count(ran.patches, "patch", "patches"), corpus.blocks());
        notes.insert(
            0,
            format!("carried {patches} over to this build, covering {blocks} blocks"),
        );
    }
    let stored_as = fuzzer::stored_forms(&corpus, &stage);
    let search = resume::resume(
        &mut campaign,
        corpus,
        stage.code.as_deref(),
        options,
        &material,
    )?;
    plan.retire(&Vec::from_iter(search.engine.firm()));
    let mut supervisor = Supervisor::new(campaign, run, loading.elapsed(), tell)?;

    let sources = Vec::from_iter(search.sources.iter().map(String::as_str));
    let messages = count(search.sites.len() as u64, "message", "messages");
    supervisor.note(&format!("fuzzing {command:.200}, seed {}", run.seed));
    supervisor.note(&format!("changing {messages} of {}", name_some(&sources)));
    notes.iter().for_each(|text| supervisor.note(text));
    supervisor.note(&format!("covering {}", plan.summary()));
    let usable = (!options.blackbox).then_some(&sources[..]);
    supervisor.join_fleet(
        || RecordingHalf::new(&stage.numbering.stored().recording),
        usable,
    )?;

    let shared = &Shared {
        material: &material,
        rules: Rules {
            seed: run.seed,
            depth: options.conditions.depth,
            timeout: options.conditions.timeout(),
            blackbox: options.blackbox,
            max_executions: run.max_executions,
            needs_verdict: run.is_check,
        },
        search: Mutex::new(search),
        halt: AtomicBool::new(false),
    };
    let stage = &stage;
    let mut fuzzer = EnvFuzzer {
        options,
        stage,
        shared,
        rechecker: Rechecker::new(stage, options.choice.changing_files),
        figures: fixed_figures(options, command, plan),
        finding_ids: Default::default(),
        aliases: Default::default(),
        stored_as,
    };
    let job = |number| -> Job<'_> {
        Box::new(move || Worker::new(shared, Replayer::new(stage), number).work())
    };
    let jobs = (0..run.jobs).map(job).collect();
    supervisor.run(&mut fuzzer, jobs, stop, &shared.halt)
}

fn name_some(sources: &[&str]) -> String {
    match sources.split_at_checked(SOURCES_NAMED) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => sources.join(", "),
    }
}

/// Those that stay the same throughout the run.
fn fixed_figures(options: &FuzzOptions, command: String, plan: &Plan) -> EnvFigures {
    let feedback = match (options.blackbox, plan.has_edges()) {
        (true, _) => "blackbox",
        (false, true) => "edges",
        (false, false) => "blocks",
    };
    let snapshot = match options.snapshot {
        Snapshot::Restore => "restore",
        Snapshot::Fork => "fork",
    };
    EnvFigures {
        command,
        snapshot: snapshot.into(),
        feedback: feedback.into(),
        ..EnvFigures::default()
    }
}
