//! Corpus entries on their way out of the store and back into it.

use std::collections::BTreeSet;
use std::time::Duration;

use engine::{Claim, Entry, EntryId, Input, Reason, State};
use store::{Batch, Standing, Usage};

/// What saving needs to know of a program or a patch.
pub trait Storable: Input {
    /// The text to store.
    fn text(&self) -> String;

    /// The fleet's delivery that it came in, or that the input which it was shrunk from came in.
    fn delivery(&self) -> Option<u64>;
}

/// A stored entry for the engine, once its half has read its text as `input` and found it usable.
/// One that an earlier run could not use is woken, which is noted in `batch`.
pub fn restored<I: Storable>(
    stored: store::Entry,
    input: I,
    confirmed: &BTreeSet<EntryId>,
    batch: &mut Batch,
) -> Entry<I> {
    let record = stored.program;
    let value = stored.earlier_claims.len().try_into().unwrap_or(u32::MAX);
    // The engine takes only the evidence from these claims.
    let retriage = (State::Retriage { value }, stored.earlier_claims);
    let (state, claims) = match stored.standing {
        None => retriage,
        Some(Standing {
            dormant: Some(reason),
            claims,
        }) if claims.is_empty() => match Reason::from(reason.as_str()) {
            Reason::Other(_) => retriage,
            reason => (State::Dormant(reason), claims),
        },
        Some(mut standing) => {
            if standing.dormant.take().is_some() {
                batch.standings.push((record.id, standing.clone()));
            }
            (State::Active, standing.claims)
        }
    };
    let claim = |it: &store::Claim| Claim::new(it.element, it.hits.into(), it.runs.into());
    let flags = |mask: u64| Vec::from_iter((0..input.parts()).map(|part| mask >> part & 1 != 0));
    Entry {
        claims: claims.iter().map(claim).collect(),
        succeeded: flags(record.succeeded_calls),
        earned: flags(record.claiming_calls),
        minimised: record.minimised,
        confirmed: confirmed.contains(&record.id),
        cost: Duration::from_micros(record.usage.cost_micros),
        picks: record.usage.picks,
        children: record.usage.wins.try_into().unwrap_or(u32::MAX),
        ..Entry::new(record.id, input, state)
    }
}

pub(crate) fn save(entry: &Entry<impl Storable>, batch: &mut Batch) {
    let usage = Usage {
        picks: entry.picks,
        wins: entry.children.into(),
        cost_micros: entry.cost.as_micros() as u64,
    };
    let dormant = match &entry.state {
        State::Retriage { .. } => return batch.usage.push((entry.id, usage)),
        State::Dormant(reason) => Some(reason.to_string()),
        State::Active => None,
    };
    let mask = |flags: &[bool]| (flags.iter()).rfold(0, |mask, &flag| mask << 1 | u64::from(flag));
    batch.programs.push(store::Program {
        id: entry.id,
        text: entry.input.text(),
        minimised: entry.minimised,
        succeeded_calls: mask(&entry.succeeded),
        claiming_calls: mask(&entry.earned),
        usage,
    });
    let stored = |it: &Claim| store::Claim::new(it.element, it.evidence.hits, it.evidence.runs);
    let claims = entry.claims.iter().map(stored).collect();
    (batch.standings).push((entry.id, Standing { claims, dormant }));
}
