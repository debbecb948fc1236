//! Builds the search from whatever a campaign holds.

use std::sync::Arc;

use engine::{Engine, Interest};
use program::CallTable;
use store::{Batch, Build, Campaign, Generation, Record};

use super::FuzzOptions;
use super::costs::Costs;
use super::entries::Restorer;
use super::memory::{OnAnyBuild, OnBuild};
use super::search::{Ground, Lessons, Search};
use crate::{Calls, Error, Result, Selection};

pub fn resume<'t>(
    campaign: &mut Campaign,
    build: &Build,
    calls: &'t Calls,
    selection: &Selection<'_>,
    options: &'t FuzzOptions,
    ground: Ground,
) -> Result<Search<'t>> {
    let target = &calls.target;
    let table = CallTable::new(target, &selection.enabled()?)
        .map_err(|error| Error::BadInput(error.to_string()))?;
    let generation = if options.cold {
        Generation::Fresh
    } else {
        Generation::Latest
    };
    let same_build = campaign.use_build(build, generation)?;
    let OnBuild { learned, confirmed } = OnBuild::load(campaign)?;
    let portable = if options.cold {
        OnAnyBuild::default()
    } else {
        OnAnyBuild::load(campaign)?
    };

    let interest = (ground.focus.clone())
        .map(|focus| Arc::new(move |location| focus.closeness(location)) as Interest);
    let mut engine = Engine::new(engine::Config {
        interest,
        rule: options.rule,
        first_id: campaign.next_id(),
        ..engine::Config::default()
    });
    let learned = if same_build {
        learned
    } else {
        portable.learned
    };
    engine.import(learned, |name| target.call_named(name).map(|id| id.0));

    let mut batch = Batch::default();
    let reasons = selection.reasons();
    let mut restorer = Restorer {
        target,
        reasons: &reasons,
        confirmed: &confirmed,
        engine: &mut engine,
        batch: &mut batch,
    };
    campaign.load(|entry| restorer.restore(entry))?;
    if options.setting.guest.blind {
        // A saved repair drops the program's claims, which a blind run cannot earn back.
        batch.repairs.clear();
    }
    options.setting.clone().absolute().save(&mut batch);
    options.choice.save(&mut batch);
    campaign.save(&batch)?;
    let costs = Costs::new(target, &portable.costs);
    let mut search = Search::new(calls, table, engine, costs, options, ground);
    if !options.cold {
        search.take_lessons(&Lessons::load(campaign)?);
    }
    Ok(search)
}
