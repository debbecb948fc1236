//! Builds the search from whatever a campaign holds.

use std::sync::Arc;

use campaign::{EngineMemory, Update};
use engine::{Engine, Interest};
use program::CallTable;
use store::{Batch, Build, Campaign, Generation, Reader, Record};

use super::FuzzOptions;
use super::costs::Costs;
use super::entries::Restorer;
use super::memory::{OnAnyBuild, OnBuild};
use super::nearby;
use super::search::{KernelContext, Lessons, Search};
use super::subject::TreeCache;
use crate::stored::{Conditions, DerivedTexts};
use crate::{Calls, Result, Selection};

/// Takes up the claims that hold for `build` under these conditions, or starts with none. Returns
/// whether there were any.
pub fn use_build(
    campaign: &mut Campaign,
    build: &Build,
    conditions: &Conditions,
    options: &FuzzOptions,
    tell: &mut dyn FnMut(Update<'_>),
) -> Result<bool> {
    let generation = if options.cold {
        Generation::Fresh
    } else {
        Generation::Latest
    };
    let mut has_claims = campaign.use_build(build, generation)?;
    if has_claims && !options.setting.guest.blind {
        let earlier = Conditions::of_claims(&Reader::open(&options.run.dir)?)?;
        let changed = earlier.map_or(Vec::new(), |it| it.differences(conditions));
        if !changed.is_empty() {
            tell(Update::Warning(&format!(
                "the corpus is checked again, since its coverage was measured with another {}",
                changed.join(", ")
            )));
            has_claims = campaign.use_build(build, Generation::Fresh)?;
        }
    }
    let mut batch = Batch::default();
    conditions.save(&mut batch);
    campaign.save(&batch)?;
    Ok(has_claims)
}

/// Finding code costs far less than claiming it, once known sites are silent. So claiming code gets
/// more time, and new paths through old code less.
pub fn engine_config() -> engine::Config {
    engine::Config {
        new_code_share: 0.3,
        old_code_share: 0.04,
        ..engine::Config::default()
    }
}

pub fn resume<'t>(
    campaign: &mut Campaign,
    has_claims: bool,
    calls: &'t Calls,
    selection: &Selection<'_>,
    options: &'t FuzzOptions,
    kernel: KernelContext,
) -> Result<Search<'t>> {
    let target = &calls.target;
    let table = CallTable::new(target, &selection.enabled()?)?;
    let OnBuild(EngineMemory { learned, confirmed }) = OnBuild::load(campaign)?;
    let portable = if options.cold {
        OnAnyBuild::default()
    } else {
        OnAnyBuild::load(campaign)?
    };

    let interest = (kernel.focus.clone())
        .map(|focus| Arc::new(move |location| focus.closeness(location)) as Interest);
    let mut config = engine_config();
    if options.focus.resolved.is_some() {
        // A check is too short to gain from claiming other code, and its own is triaged first.
        config.new_code_share = 0.0;
    }
    let mut engine = Engine::new(engine::Config {
        interest,
        rule: options.rule,
        first_id: campaign.next_id(),
        ..config
    });
    let learned = if has_claims {
        learned
    } else {
        portable.learned
    };
    engine.import(learned, |name| target.call_named(name).map(|id| id.0));

    let mut batch = Batch::default();
    let reasons = selection.reasons();
    let trees = TreeCache::new(target);
    let nearby = match &kernel.focus {
        Some(focus) => nearby::closeness(campaign, focus)?,
        None => Default::default(),
    };
    let mut restorer = Restorer {
        target,
        trees: &trees,
        reasons: &reasons,
        confirmed: &confirmed,
        nearby: &nearby,
        engine: &mut engine,
        batch: &mut batch,
        remnants: Vec::new(),
    };
    campaign.load(|entry| restorer.restore(entry))?;
    let remnants = restorer.remnants;
    if options.setting.guest.blind {
        // A saved repair drops the program's claims, which a blind run cannot earn back.
        batch.repairs.clear();
    }
    options.setting.clone().absolute().save(&mut batch);
    options.choice.save(&mut batch);
    super::entry_points::list(calls, &reasons).save(&mut batch);
    DerivedTexts::update(campaign, &calls.derived.texts, &mut batch)?;
    campaign.save(&batch)?;
    let costs = Costs::new(target, &portable.costs);
    let mut search = Search::new(calls, table, engine, trees, costs, options, kernel);
    search.state.imports.add(remnants);
    if !options.cold {
        search.take_lessons(&Lessons::load(campaign)?);
    }
    Ok(search)
}
