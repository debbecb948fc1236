//! Runs a stored corpus of patches again, to audit or distill it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use base::{Error, Result};
use campaign::{Executor, Signal, Stored};
use engine::location;
use env::probes::{Plan, Watch, is_block};
use patch::Patch;
use store::{Batch, Build, Campaign, Generation, Mode, Reader, Record};

use crate::renewal::Origins;
use crate::replayer::Replayer;
use crate::search::suspects::confirmation_timeout;
use crate::stage::Stage;
use crate::target::{END, Target, WHOLE};
use crate::{Choice, Conditions, corpus};

pub struct EnvExecutor {
    stage: Stage,
    build: Build,
    conditions: Conditions,
    choice: Choice,
    /// In the order in which the base replay gets to them.
    entries: Vec<Stored>,
    /// That of each entry.
    patches: Vec<Patch>,
}

impl EnvExecutor {
    pub fn new(dir: &Path, reader: &Reader, stop: &Arc<AtomicBool>) -> Result<Self> {
        corpus::catch_up(dir, stop)?;
        let Some(build) = reader.build()? else {
            let dir = dir.display();
            return Err(Error::bad_input(format!("{dir} has no corpus yet"))
                .help(format!("run `trapline env fuzz {dir}` first")));
        };
        let conditions = Conditions::read(reader)?;
        let stage = Stage::open(dir, &conditions, Plan::new, stop)?;
        let (mut all, origins) = (Vec::new(), Origins::read(reader)?);
        for entry in Stored::read_all(reader)? {
            let patch: Patch = entry.record.text.parse().map_err(|error| {
                Error::bad_input(format!("patch {} cannot be read: {error}", entry.record.id))
            })?;
            let is_ours = !origins.entries.contains_key(&entry.record.id);
            let carried = stage.numbering.to_present(&patch)?.filter(|_| is_ours);
            let Some(patch) = carried.filter(|it| stage.recording.process(it.process).is_ok())
            else {
                continue;
            };
            // A run then stops only at the blocks that it is asked about.
            (stage.settings.plan).retire(&Vec::from_iter(entry.elements()));
            all.push((patch, entry));
        }
        all.sort_by_key(|(patch, _)| (patch.process, patch.branch));
        let (patches, entries) = all.into_iter().unzip();
        Ok(Self {
            stage,
            build,
            conditions,
            choice: Choice::read(reader)?,
            entries,
            patches,
        })
    }

    /// A patch that the base replay no longer gets to has no signal.
    fn signal(&self, target: &mut Replayer, patch: &Patch, watch: Watch) -> Result<Signal> {
        let signal = if patch.branch == WHOLE {
            target.restart();
            target.advance(patch.process, END, watch)
        } else {
            // Each block that is watched costs a trap, and the message may have had a longer timeout.
            let timeout = confirmation_timeout(self.conditions.timeout()) * 10;
            let depth = self.conditions.depth;
            let runs = target.run(std::slice::from_ref(patch), watch, depth, timeout);
            runs.map(|runs| runs.into_iter().flat_map(|run| run.signal).collect())
        };
        match signal {
            Err(error) if error.is::<env::Unfaithful>() => Ok(Signal::default()),
            signal => Ok(signal?.into_iter().collect()),
        }
    }
}

impl Executor for EnvExecutor {
    fn entries(&self) -> &[Stored] {
        &self.entries
    }

    fn run(
        &self,
        indexes: &[usize],
        watched: &dyn Fn(usize) -> Vec<u64>,
        seen: &mut dyn FnMut(usize, Signal),
    ) -> Result<()> {
        let mut target = Replayer::new(&self.stage);
        target.set_probing(&env::probes::Probing::Counts);
        for &index in indexes {
            let (patch, watch) = (&self.patches[index], Watch::These(watched(index)));
            seen(index, self.signal(&mut target, patch, watch)?);
        }
        Ok(())
    }

    /// Edges guide the search, but coverage is told in blocks.
    fn covers(&self, element: u64) -> Option<u32> {
        is_block(element).then(|| location(element))
    }

    fn describe(&self, location: u32) -> String {
        match self.stage.settings.plan.locations().place(location) {
            Some((path, address)) => format!("{} {address:#x}", path.display()),
            None => format!("{location:#x}"),
        }
    }

    /// How often an edge was taken is worth keeping too.
    fn class(&self, element: u64) -> u64 {
        element
    }

    fn is_always_kept(&self, index: usize) -> bool {
        self.patches[index].branch == WHOLE
    }

    fn create_campaign(&self, dir: &Path, batch: &mut Batch) -> Result<Campaign> {
        self.conditions.save(batch);
        self.choice.save(batch);
        let mut campaign = Campaign::create_new(dir, Mode::Env)?;
        self.stage.numbering.stored().recording.copy_to(dir)?;
        campaign.use_build(&self.build, Generation::Latest)?;
        Ok(campaign)
    }
}
