//! Builds the search from whatever a campaign holds.

use engine::Engine;
use rustc_hash::FxHashMap;
use store::{Batch, Build, Campaign, Generation, Record};

use crate::FuzzOptions;
use crate::search::outputs::Outputs;
use crate::search::{Material, Search};
use crate::stored::{Memory, Unsettled, outputs_name};
use crate::{Result, entries};

/// A replay is nearly always steady, so rechecks and minimising get less than a kernel's do.
const RERUN_SHARE: f64 = 0.1;

pub fn resume(
    campaign: &mut Campaign,
    build: &Build,
    options: &FuzzOptions,
    material: &Material,
) -> Result<Search> {
    campaign.use_build(build, Generation::Latest)?;
    let mut memory = Memory::load(campaign)?;
    let engine = Engine::new(engine::Config {
        first_id: campaign.next_id(),
        share: RERUN_SHARE,
        ..engine::Config::default()
    });
    let mut search = Search::new(material, engine);
    search.passes = memory.passes;
    let names = search.sources.iter().map(String::as_str);
    let numbers: FxHashMap<_, u32> = names.zip(0..).collect();
    let learned = std::mem::take(&mut memory.learned);
    (search.engine).import(learned, |name| numbers.get(name).copied());

    let mut unreadable = Vec::new();
    campaign.load(|entry| {
        let id = entry.program.id;
        let restored = entries::restore(&mut search, entry, &memory);
        unreadable.extend(restored.err().map(|error| (id, error)));
    })?;
    if let Some((id, error)) = unreadable.first() {
        search.warnings.push(format!(
            "{} of the stored patches cannot be read, and are kept but not used; patch {id}: {error}",
            unreadable.len()
        ));
    }
    search.file_entries(material);
    Unsettled::load(campaign)?.restore(&mut search.suspects, material);

    for site in &mut search.sites {
        site.outputs = Outputs::decode(campaign.state(Outputs::SCOPE, &outputs_name(site))?);
        site.outputs.retain(|patch| material.allows(patch));
    }
    let mut batch = Batch::default();
    options.conditions.save(&mut batch);
    options.choice.save(&mut batch);
    campaign.save(&batch)?;
    Ok(search)
}
