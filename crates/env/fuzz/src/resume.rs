//! Builds the search from whatever a campaign holds.

use campaign::EngineMemory;
use engine::Engine;
use rustc_hash::FxHashMap;
use store::{Batch, Campaign, Record};

use crate::corpus::{Corpus, Entry};
use crate::search::outputs::Outputs;
use crate::search::{Material, PatchSearch};
use crate::stored::{Memory, Unsettled, outputs_name};
use crate::target::WHOLE;
use crate::{FuzzOptions, Result};

/// A replay is nearly always steady, so rechecks and minimising get less than a kernel's do.
const RERUN_SHARE: f64 = 0.1;

pub fn resume(
    campaign: &mut Campaign,
    corpus: Corpus,
    code: Option<&str>,
    options: &FuzzOptions,
    material: &Material,
) -> Result<PatchSearch> {
    let memory = Memory::load(campaign)?;
    let EngineMemory { learned, confirmed } = memory.engine;
    let engine = Engine::new(engine::Config {
        first_id: campaign.next_id(),
        share: RERUN_SHARE,
        ..engine::Config::default()
    });
    let mut search = PatchSearch::new(material, engine);
    search.passes = memory.passes;
    let names = search.sources.iter().map(String::as_str);
    let numbers: FxHashMap<_, u32> = names.zip(0..).collect();
    (search.engine).import(learned, |name| numbers.get(name).copied());

    let (mut batch, unreadable) = (Batch::default(), corpus.unreadable);
    for Entry { mut stored, patch } in corpus.entries {
        // Every run replays the recording, which gives it its claims with no retriage.
        if patch.branch == WHOLE {
            stored.standing.get_or_insert_default();
        }
        stored.program.claiming_calls = 1;
        let entry = campaign::restored(stored, search.subject(patch), &confirmed, &mut batch);
        search.engine.restore(entry);
    }
    if corpus.unfitting > 0 {
        search.warnings.push(format!(
            "{} of the stored patches change only what the present build does not read, and are \
             kept but not used",
            corpus.unfitting
        ));
    }
    if let Some((id, error)) = unreadable.first() {
        search.warnings.push(format!(
            "{} of the stored patches cannot be read, and are kept but not used; patch {id}: {error}",
            unreadable.len()
        ));
    }
    search.file_entries(material);
    Unsettled::load(campaign)?.restore(&mut search.suspects, material);

    for site in &mut search.sites {
        site.outputs = Outputs::decode(campaign.state(Outputs::SCOPE, &outputs_name(site, code))?);
        site.outputs.retain(|patch| material.allows(patch));
    }
    options.conditions.save(&mut batch);
    options.choice.save(&mut batch);
    campaign.save(&batch)?;
    Ok(search)
}
