//! Runs a stored corpus again, to audit or distill it. It changes nothing in its campaign.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use engine::{covering_set, location};
use env::probes::{Plan, Watch, is_block};
use patch::Patch;
use rustc_hash::FxHashSet;
use serde::Serialize;
use store::{Batch, Build, Campaign, Claim, Generation, Mode, Reader, Record, Standing, Status};

use crate::replayer::Replayer;
use crate::search::suspects::patience;
use crate::stage::Stage;
use crate::target::{END, Target, WHOLE};
use crate::{Choice, Conditions, Error, Result};

/// An audit runs a patch this often at most, until all its claims have come back.
const AUDIT_RUNS: usize = 3;
/// To count in distilling, an element must come in each of this many runs.
const DISTILL_RUNS: u32 = 2;

/// In blocks, but for `executions`.
#[derive(Debug, Serialize)]
pub struct Audit {
    pub claimed: usize,
    pub regained: usize,
    pub executions: usize,
    /// The claimed blocks that did not come back, each as its file and its address there.
    pub missing: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Distilled {
    pub programs_before: usize,
    pub programs: usize,
    pub coverage_before: usize,
    pub coverage: usize,
}

/// An entry that is not dormant.
struct Stored {
    patch: Patch,
    record: store::Program,
    claims: Vec<Claim>,
}

impl Stored {
    fn elements(&self) -> impl Iterator<Item = u64> {
        self.claims.iter().map(|claim| claim.element)
    }
}

pub struct Rerun<'a> {
    stage: Stage,
    build: Build,
    conditions: Conditions,
    choice: Choice,
    /// In the order of the base replay.
    entries: Vec<Stored>,
    /// Gets how many entries have run, and how many there are.
    progress: &'a dyn Fn(usize, usize),
}

impl<'a> Rerun<'a> {
    pub fn new(
        dir: &Path,
        reader: &Reader,
        stop: &Arc<AtomicBool>,
        progress: &'a dyn Fn(usize, usize),
    ) -> Result<Self> {
        let Some(build) = reader.build()? else {
            return Err(
                Error::bad_input(format!("{} has no corpus yet", dir.display()))
                    .help(format!("run `trapline env fuzz {}` first", dir.display())),
            );
        };
        let conditions = Conditions::read(reader)?;
        let mut entries = Vec::new();
        reader.programs(|entry| {
            let (record, standing) = (entry.program, entry.standing.unwrap_or_default());
            let patch = record.text.parse().map_err(|error| {
                Error::bad_input(format!("patch {} cannot be read: {error}", record.id))
            })?;
            entries.extend(standing.dormant.is_none().then_some(Stored {
                patch,
                record,
                claims: standing.claims,
            }));
            Ok::<_, Error>(())
        })?;
        entries.sort_by_key(|it| (it.patch.process, it.patch.branch));
        let stage = Stage::open(dir, &conditions, Plan::new, stop)?;
        for entry in &entries {
            stage.load(entry.patch.process)?;
            // A run then stops only at the blocks that it is asked about.
            (stage.settings.plan).retire(&Vec::from_iter(entry.elements()));
        }
        Ok(Self {
            stage,
            build,
            conditions,
            choice: Choice::read(reader)?,
            entries,
            progress,
        })
    }

    /// The signal of one run. A patch that the base replay no longer gets to has none.
    fn signal(&self, target: &mut Replayer, index: usize, watch: Watch) -> Result<FxHashSet<u64>> {
        (self.progress)(index, self.entries.len());
        let patch = &self.entries[index].patch;
        let signal = if patch.branch == WHOLE {
            target.restart();
            target.advance(patch.process, END, watch)
        } else {
            // Each block that is watched costs a trap, and the message may have had a longer timeout.
            let timeout = patience(self.conditions.timeout()) * 10;
            let depth = self.conditions.depth;
            let runs = target.run(std::slice::from_ref(patch), watch, depth, timeout);
            runs.map(|runs| runs.into_iter().flat_map(|run| run.signal).collect())
        };
        match signal {
            Err(error) if error.is::<env::Unfaithful>() => Ok(FxHashSet::default()),
            signal => Ok(signal?.into_iter().collect()),
        }
    }

    fn claimed(&self) -> BTreeSet<u32> {
        blocks(self.entries.iter().flat_map(|entry| &entry.claims))
    }

    pub fn audit(&self) -> Result<Audit> {
        let mut target = Replayer::new(&self.stage);
        let (mut missing, mut executions) = (self.claimed(), 0);
        let claimed = missing.len();
        for (index, entry) in self.entries.iter().enumerate() {
            for _ in 0..AUDIT_RUNS {
                if !entry.elements().any(|it| missing.contains(&location(it))) {
                    break;
                }
                let watch = Watch::These(entry.elements().collect());
                for element in self.signal(&mut target, index, watch)? {
                    missing.remove(&location(element));
                }
                executions += 1;
            }
        }
        let locations = self.stage.settings.plan.locations();
        let name = |&location: &u32| match locations.place(location) {
            Some((path, address)) => format!("{} {address:#x}", path.display()),
            None => format!("{location:#x}"),
        };
        Ok(Audit {
            claimed,
            regained: claimed - missing.len(),
            executions,
            missing: missing.iter().map(name).collect(),
        })
    }

    /// Writes a new campaign with the recording, and few patches that reach the same signal.
    pub fn distill(&self, destination: &Path) -> Result<Distilled> {
        Campaign::check_new(destination)?;
        let (wholes, mut mutants): (Vec<_>, Vec<_>) =
            (0..self.entries.len()).partition(|&index| self.entries[index].patch.branch == WHOLE);
        let elements = mutants.iter().flat_map(|&it| self.entries[it].elements());
        let mut unclaimed: FxHashSet<_> = elements.collect();
        let mut target = Replayer::new(&self.stage);
        let mut reaches = vec![Vec::new(); self.entries.len()];
        for &index in &mutants {
            let mut reach = Vec::from_iter(unclaimed.iter().copied());
            for _ in 0..DISTILL_RUNS {
                let signal = self.signal(&mut target, index, Watch::These(reach.clone()))?;
                reach.retain(|element| signal.contains(element));
            }
            reach.sort_unstable();
            reaches[index] = reach;
        }
        // Ties go to the earlier set, so the smaller patches come first.
        mutants.sort_by_key(|&index| self.entries[index].patch.size());
        let sets = Vec::from_iter(mutants.iter().map(|&index| &reaches[index]));

        let mut kept = Vec::from_iter(
            wholes
                .iter()
                .map(|&it| (it, self.entries[it].claims.clone())),
        );
        for index in covering_set(&sets).into_iter().map(|at| mutants[at]) {
            let own = reaches[index].iter().filter(|it| unclaimed.remove(it));
            let claims = own.map(|&it| Claim::new(it, DISTILL_RUNS, DISTILL_RUNS));
            kept.push((index, claims.collect()));
        }
        let claims = kept.iter().flat_map(|(_, claims)| claims);
        let distilled = Distilled {
            programs_before: self.entries.len(),
            programs: kept.len(),
            coverage_before: self.claimed().len(),
            coverage: blocks(claims).len(),
        };
        self.write(destination, kept, distilled.coverage as u64)?;
        Ok(distilled)
    }

    fn write(&self, dir: &Path, kept: Vec<(usize, Vec<Claim>)>, coverage: u64) -> Result<()> {
        let mut batch = Batch {
            status: Some(Status {
                coverage_seen: coverage,
                coverage_corpus: coverage,
                ..Status::default()
            }),
            ..Batch::default()
        };
        self.conditions.save(&mut batch);
        self.choice.save(&mut batch);
        for (index, claims) in kept {
            let mut record = self.entries[index].record.clone();
            // It now answers for more than it was minimised for.
            record.minimised = true;
            let dormant = None;
            (batch.standings).push((record.id, Standing { claims, dormant }));
            batch.programs.push(record);
        }
        let mut campaign = Campaign::create_new(dir, Mode::Env)?;
        self.stage.recording.copy_to(dir)?;
        campaign.use_build(&self.build, Generation::Latest)?;
        campaign.save(&batch)
    }
}

fn blocks<'a>(claims: impl Iterator<Item = &'a Claim>) -> BTreeSet<u32> {
    let blocks = claims.filter(|claim| is_block(claim.element));
    blocks.map(Claim::location).collect()
}
