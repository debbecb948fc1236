//! Corpus entries on their way out of the store and back into it.

use std::time::Duration;

use engine::{Claim, Entry, Reason, State};
use patch::Patch;
use store::{Batch, Standing, Usage};

use crate::search::Search;
use crate::search::subject::Subject;
use crate::stored::Memory;
use crate::target::WHOLE;

/// Gives a stored patch to the engine. One that cannot be read stays in the store as it is.
pub fn restore(search: &mut Search, stored: store::Entry, memory: &Memory) -> patch::Result<()> {
    let record = stored.program;
    let patch: Patch = record.text.parse()?;
    let (state, claims) = match stored.standing {
        Some(Standing { dormant, claims }) => {
            let dormant = dormant.map(|reason| State::Dormant(Reason::from(&*reason)));
            (dormant.unwrap_or(State::Active), claims)
        }
        // Every run replays the recording, which gives it its claims.
        None if patch.branch == WHOLE => (State::Active, Vec::new()),
        None => {
            let value = stored.earlier_claims.len().try_into().unwrap_or(u32::MAX);
            (State::Retriage { value }, stored.earlier_claims)
        }
    };
    let claim = |it: &store::Claim| Claim::new(it.element, it.hits.into(), it.runs.into());
    let entry = Entry {
        claims: claims.iter().map(claim).collect(),
        succeeded: vec![record.succeeded_calls != 0],
        earned: vec![true],
        minimised: record.minimised,
        confirmed: memory.confirmed.contains(&record.id),
        cost: Duration::from_micros(record.usage.cost_micros),
        picks: record.usage.picks,
        children: record.usage.wins.try_into().unwrap_or(u32::MAX),
        ..Entry::new(record.id, search.subject(patch), state)
    };
    search.engine.restore(entry);
    Ok(())
}

pub fn save(entry: &Entry<Subject>, batch: &mut Batch) {
    let usage = Usage {
        cost_micros: entry.cost.as_micros() as u64,
        wins: entry.children.into(),
        picks: entry.picks,
    };
    let mut standing = Standing::default();
    match &entry.state {
        State::Retriage { .. } => return batch.usage.push((entry.id, usage)),
        State::Dormant(reason) => standing.dormant = Some(reason.to_string()),
        State::Active => {}
    }
    for Claim { element, evidence } in &entry.claims {
        let claim = store::Claim::new(*element, evidence.hits, evidence.runs);
        standing.claims.push(claim);
    }
    batch.standings.push((entry.id, standing));
    batch.programs.push(store::Program {
        id: entry.id,
        text: entry.program.patch.to_string(),
        minimised: entry.minimised,
        succeeded_calls: entry.succeeded.contains(&true).into(),
        claiming_calls: 1,
        usage,
    });
}
