//! Writes few entries that reliably reach a corpus's coverage to a new campaign.

use std::path::Path;

use base::Result;
use engine::covering_set;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use store::{Batch, Campaign, Claim, Standing, Status};

use crate::executor::{coverage, round};
use crate::{Executor, Progress, Stored};

/// Each entry runs once in each of this many guests or replays, and must hit in most.
const RUNS: u32 = 3;
const ENOUGH: u32 = 2;
/// Entries tallied at a time, which bounds the memory that tallies take.
const BATCH: usize = 4000;

#[derive(Debug, Serialize)]
pub struct Distilled {
    pub programs_before: usize,
    pub programs: usize,
    pub coverage_before: usize,
    pub coverage: usize,
}

/// The claimed elements that one entry reached: in every run, and in just enough of them.
struct Reach {
    index: usize,
    always: Vec<u64>,
    mostly: Vec<u64>,
}

pub fn distill(
    executor: &dyn Executor,
    destination: &Path,
    progress: Progress<'_>,
) -> Result<Distilled> {
    Campaign::check_new(destination)?;
    let entries = executor.entries();
    let (fixed, candidates): (Vec<_>, Vec<_>) =
        (0..entries.len()).partition(|&index| executor.is_always_kept(index));
    let elements = candidates.iter().flat_map(|&it| entries[it].elements());
    let mut unclaimed = FxHashSet::from_iter(elements);
    let mut reaches = Vec::new();
    for indexes in candidates.chunks(BATCH) {
        reaches.extend(measure(executor, indexes, &unclaimed, progress)?);
    }
    // Ties go to the earlier entry, so the shorter ones come first.
    reaches.sort_by_key(|reach| entries[reach.index].record.text.len());
    let chosen = choose(executor, &reaches);

    let mut claim = |elements: &[u64], hits| {
        let own = elements.iter().filter(|it| unclaimed.remove(it));
        Vec::from_iter(own.map(|&it| Claim::new(it, hits, RUNS)))
    };
    let mut kept = Vec::from_iter(chosen.iter().map(|it| (it.index, claim(&it.always, RUNS))));
    for ((_, claims), reach) in kept.iter_mut().zip(&chosen) {
        claims.extend(claim(&reach.mostly, ENOUGH));
    }
    kept.extend(fixed.iter().map(|&it| (it, entries[it].claims.clone())));

    let claims = kept.iter().flat_map(|(_, claims)| claims);
    let distilled = Distilled {
        programs_before: entries.len(),
        programs: kept.len(),
        coverage_before: coverage(executor, entries.iter().flat_map(Stored::elements)).len(),
        coverage: coverage(executor, claims.map(|claim| claim.element)).len(),
    };
    write(executor, destination, kept, distilled.coverage as u64)?;
    Ok(distilled)
}

fn measure(
    executor: &dyn Executor,
    indexes: &[usize],
    claimed: &FxHashSet<u64>,
    progress: Progress<'_>,
) -> Result<Vec<Reach>> {
    let watched = |_| Vec::from_iter(claimed.iter().copied());
    let mut hits = FxHashMap::<usize, FxHashMap<u64, u32>>::default();
    for _ in 0..RUNS {
        round(executor, indexes, &watched, progress, |index, signal| {
            let hits = hits.entry(index).or_default();
            (signal.intersection(claimed)).for_each(|&it| *hits.entry(it).or_default() += 1);
        })?;
    }
    let reach = |&index: &usize| {
        let hits = &hits[&index];
        let mut enough = Vec::from_iter(hits.keys().copied().filter(|it| hits[it] >= ENOUGH));
        enough.sort_unstable();
        let (always, mostly) = enough.iter().partition(|it| hits[it] == RUNS);
        Reach {
            index,
            always,
            mostly,
        }
    };
    Ok(indexes.iter().map(reach).collect())
}

/// An entry that sometimes misses a class counts for it only where none always reaches it.
fn choose<'r>(executor: &dyn Executor, reaches: &'r [Reach]) -> Vec<&'r Reach> {
    let classes = |elements: &'r [u64]| elements.iter().map(|&it| executor.class(it));
    let certain = FxHashSet::from_iter(reaches.iter().flat_map(|it| classes(&it.always)));
    let sets = Vec::from_iter(reaches.iter().map(|reach| {
        let mostly = classes(&reach.mostly).filter(|it| !certain.contains(it));
        Vec::from_iter(FxHashSet::from_iter(classes(&reach.always).chain(mostly)))
    }));
    (covering_set(&sets).iter().map(|&at| &reaches[at])).collect()
}

fn write(
    executor: &dyn Executor,
    dir: &Path,
    kept: Vec<(usize, Vec<Claim>)>,
    coverage: u64,
) -> Result<()> {
    let mut batch = Batch {
        status: Some(Status {
            coverage_seen: coverage,
            coverage_corpus: coverage,
            ..Status::default()
        }),
        ..Batch::default()
    };
    for (index, claims) in kept {
        let mut record = executor.entries()[index].record.clone();
        // It now answers for more than it was minimised for, so it must not shrink any further.
        record.minimised = true;
        let dormant = None;
        (batch.standings).push((record.id, Standing { claims, dormant }));
        batch.programs.push(record);
    }
    executor.create_campaign(dir, &mut batch)?.save(&batch)
}
