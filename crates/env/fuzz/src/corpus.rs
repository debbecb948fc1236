//! A campaign's stored patches on the present build: reading them, and running each once to learn
//! what it covers there.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use env::probes::{Plan, Probing, Watch, is_block};
use env::recording::Recording;
use patch::Patch;
use rustc_hash::FxHashSet;
use store::{Batch, Campaign, Claim, Generation, Mode, Reader, Record, Standing};

use crate::renewal::Origins;
use crate::replayer::Replayer;
use crate::search::suspects::confirmation_timeout;
use crate::stage::Stage;
use crate::stored::{code_of, is_for_code};
use crate::target::{END, End, Fault, Target, WHOLE};
use crate::{Conditions, Error, Result};

/// The engine retriages so many entries in no time.
const FEW: usize = 100;

pub struct Entry {
    pub stored: store::Entry,
    /// With the present build's numbers.
    pub patch: Patch,
}

#[derive(Default)]
pub struct Corpus {
    pub entries: Vec<Entry>,
    /// Those that are kept but not used.
    pub unreadable: Vec<(u64, patch::Error)>,
    pub unfitting: u64,
}

/// Which entries to run.
#[derive(Clone, Copy, PartialEq)]
pub enum Which {
    All,
    /// Those that have never run on this build.
    New,
}

#[derive(Default)]
pub struct Ran {
    pub patches: u64,
    /// Each with a fault that it had. They claim nothing, so the search tries them again.
    pub faulty: Vec<(Patch, Fault)>,
}

impl Corpus {
    /// It also chooses the campaign's build, and says whether the last one had other code.
    pub fn load(
        campaign: &mut Campaign,
        stage: &Stage,
        conditions: &Conditions,
    ) -> Result<(Self, bool)> {
        let last = Reader::open(&stage.dir)?.build()?;
        let is_rebuilt = last.is_some_and(|it| !is_for_code(&it, stage.code.as_deref()));
        campaign.use_build(&stage.build(conditions), Generation::Latest)?;
        let (origins, _) = Origins::settle(&stage.dir, campaign, stage.numbering.stored())?;
        let (mut corpus, mut all) = (Self::default(), Vec::new());
        campaign.load(|stored| match stored.program.text.parse::<Patch>() {
            Ok(_) if origins.entries.contains_key(&stored.program.id) => {}
            Ok(patch) => all.push((stored, patch)),
            Err(error) => corpus.unreadable.push((stored.program.id, error)),
        })?;
        all.sort_by_key(|(_, patch)| patch.process);
        for (stored, own) in all {
            match stage.numbering.to_present(&own)? {
                Some(patch) => corpus.entries.push(Entry { stored, patch }),
                None => corpus.unfitting += u64::from(!own.is_empty()),
            }
        }
        corpus.entries.sort_by_key(|entry| entry.stored.program.id);
        Ok((corpus, is_rebuilt))
    }

    /// Runs entries, and saves the claims of those that had none.
    pub fn run(
        &mut self,
        campaign: &mut Campaign,
        stage: &Stage,
        conditions: &Conditions,
        which: Which,
    ) -> Result<Ran> {
        let mut processes = BTreeMap::<_, Vec<_>>::new();
        for entry in &mut self.entries {
            let claims = entry.stored.standing.iter().flat_map(|it| &it.claims);
            (stage.settings.plan).retire(&Vec::from_iter(claims.map(|claim| claim.element)));
            if which == Which::All || entry.stored.standing.is_none() {
                processes
                    .entry(entry.patch.process)
                    .or_default()
                    .push(entry);
            }
        }
        let (mut target, mut ran, mut batch) =
            (Replayer::new(stage), Ran::default(), Batch::default());
        let mut run_all = || {
            for (process, mut entries) in std::mem::take(&mut processes) {
                if stage.obstacle(process).is_some() {
                    continue;
                }
                // The base replay only goes forward, and what was worth most gets the first claim.
                let script = stage.load(process)?;
                entries.sort_by_key(|entry| {
                    let start = script.message(entry.patch.branch).map(|it| it.start());
                    (start, std::cmp::Reverse(entry.stored.earlier_claims.len()))
                });
                let status = stage.recording.process(process)?.ending.status();
                for entry in entries {
                    match entry.run(&mut target, conditions, status, &mut ran, &mut batch) {
                        Err(error) if error.is::<env::Unfaithful>() || error.is_bad_input() => {}
                        done => done?,
                    }
                }
            }
            Ok(())
        };
        let done = run_all();
        let mut status = Reader::open(&stage.dir)?.status()?;
        if !batch.standings.is_empty() && status.run.executions > 0 {
            (status.coverage_corpus, status.coverage_seen) = (self.blocks(), self.blocks());
            batch.status = Some(status);
        }
        campaign.save(&batch)?;
        done.map(|()| ran)
    }

    /// Whether many of its entries have yet to run under the conditions of this run.
    pub fn lacks_claims(&self) -> bool {
        let new = |it: &&Entry| it.stored.standing.is_none() && !it.patch.is_empty();
        self.entries.iter().filter(new).count() > FEW
    }

    /// How many its entries claim.
    pub fn blocks(&self) -> u64 {
        let standings = self.entries.iter().flat_map(|it| &it.stored.standing);
        let claims = standings
            .filter(|it| it.dormant.is_none())
            .flat_map(|it| &it.claims);
        let blocks = claims.map(|claim| claim.element).filter(|it| is_block(*it));
        FxHashSet::from_iter(blocks).len() as u64
    }
}

impl Entry {
    /// `status` is that with which the recorded process ended.
    fn run(
        &mut self,
        target: &mut Replayer,
        conditions: &Conditions,
        status: u8,
        ran: &mut Ran,
        batch: &mut Batch,
    ) -> Result<()> {
        let (patch, timeout) = (&self.patch, confirmation_timeout(conditions.timeout()));
        let mut signal = Vec::new();
        if patch.branch == WHOLE {
            signal = target.advance(patch.process, END, Watch::New)?;
        }
        if !patch.is_empty() || target.may_fail(patch.process) {
            let mut run_with = |probing: &Probing| {
                target.set_probing(probing);
                let patches = std::slice::from_ref(patch);
                let mut runs = target.run(patches, Watch::New, conditions.depth, timeout)?;
                let run = (runs.pop()).ok_or_else(|| Error::failed("a mutant gave no result"))?;
                if !run.is_sound() || !run.reported.is_empty() {
                    target.revive(&run.signal);
                }
                Ok::<_, Error>(run)
            };
            let mut run = run_with(&Probing::Counts)?;
            // A program that reads its own code may fail on what counts its branches.
            if !run.is_sound() && !run.hangs() {
                run = run_with(&Probing::Blocks)?;
            }
            ran.patches += u64::from(!patch.is_empty());
            ran.faulty
                .extend(run.faults().map(|fault| (patch.clone(), fault)));
            if !run.is_sound() || !run.reported.is_empty() {
                if !patch.is_empty() {
                    return Ok(());
                }
            } else {
                signal.extend(run.signal);
                let program = &mut self.stored.program;
                if self.stored.standing.is_none() {
                    let is_accepted = !matches!(run.end, End::Exit(own) if own != status);
                    program.succeeded_calls = is_accepted.into();
                    batch.programs.push(program.clone());
                }
            }
        }
        if self.stored.standing.is_none() {
            let standing = Standing {
                claims: signal.into_iter().map(|it| Claim::new(it, 1, 1)).collect(),
                dormant: None,
            };
            batch
                .standings
                .push((self.stored.program.id, standing.clone()));
            self.stored.standing = Some(standing);
        }
        Ok(())
    }
}

/// The recording that the present build runs, and whether the campaign's claims are for that.
fn present(dir: &Path, stop: &AtomicBool) -> Result<(Recording, bool)> {
    let own = Recording::open(dir)?;
    let recording = env::adapt::adapted(dir, &own, stop)?.unwrap_or(own);
    let (last, code) = (Reader::open(dir)?.build()?, code_of(dir, &recording));
    Ok((
        recording,
        last.is_none_or(|it| is_for_code(&it, code.as_deref())),
    ))
}

/// The recording whose code the campaign's claims are about.
pub fn covered_recording(dir: &Path) -> Result<Recording> {
    match present(dir, &AtomicBool::new(false))? {
        (recording, true) => Ok(recording),
        _ => Err(
            Error::bad_input("the corpus has not run on the present build of the program")
                .help(format!("run `trapline env check {}`", dir.display())),
        ),
    }
}

/// Makes the campaign's claims those of the present build, if the program has changed.
pub fn catch_up(dir: &Path, stop: &Arc<AtomicBool>) -> Result<()> {
    if present(dir, stop)?.1 {
        return Ok(());
    }
    let mut campaign = Campaign::open_existing(dir, Mode::Env)?;
    let conditions = Conditions::load(&mut campaign)?;
    let stage = Stage::open(dir, &conditions, Plan::new, stop)?;
    stage.require_no_obstacle()?;
    let (mut corpus, _) = Corpus::load(&mut campaign, &stage, &conditions)?;
    corpus
        .run(&mut campaign, &stage, &conditions, Which::New)
        .map(drop)
}
