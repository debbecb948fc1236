//! Writes the fewest programs that reliably reach a corpus's coverage to a new campaign.

use std::path::Path;

use engine::{Tally, covering_set, location};
use rustc_hash::FxHashSet;
use serde::Serialize;
use store::{Batch, Campaign, Claim, Generation, Mode, Record, Standing, Status};

use super::Replay;
use crate::Result;
use crate::stored::Conditions;

/// Each program runs once in each of this many guests, and must hit in most.
const RUNS: u32 = 3;
const ENOUGH: u32 = 2;
/// Programs tallied at a time, which bounds the memory that tallies take.
const BATCH: usize = 4000;

#[derive(Debug, Serialize)]
pub struct Distilled {
    pub programs_before: usize,
    pub programs: usize,
    pub coverage_before: usize,
    pub coverage: usize,
}

/// The claimed elements that one program reached: in every run, and in just enough of them.
struct Reach {
    always: Vec<u64>,
    mostly: Vec<u64>,
}

impl Replay<'_> {
    pub fn distill(&self, destination: &Path) -> Result<Distilled> {
        Campaign::check_new(destination)?;
        let all_claims = self.programs.iter().flat_map(|program| &program.claims);
        let mut unclaimed: FxHashSet<_> = all_claims.map(|claim| claim.element).collect();
        let coverage_before = locations(unclaimed.iter()).len();
        // Ties go to the earlier program, so the shorter ones come first.
        let mut order: Vec<_> = (0..self.programs.len()).collect();
        order.sort_by_key(|&index| self.programs[index].record.text.len());
        let mut reaches = Vec::new();
        for indexes in order.chunks(BATCH) {
            reaches.extend(self.measure(indexes, &unclaimed)?);
        }

        // A program that sometimes misses a location counts only where none always reaches it.
        let certain = locations(reaches.iter().flat_map(|reach| &reach.always));
        let sets = reaches.iter().map(|reach| {
            let mostly = reach
                .mostly
                .iter()
                .filter(|&&it| !certain.contains(&location(it).into()));
            Vec::from_iter(locations(reach.always.iter().chain(mostly)))
        });
        let chosen = covering_set(&sets.collect::<Vec<_>>());

        let mut standings = vec![Standing::default(); chosen.len()];
        for hits in [RUNS, ENOUGH] {
            for (standing, &at) in standings.iter_mut().zip(&chosen) {
                let elements = if hits == RUNS {
                    &reaches[at].always
                } else {
                    &reaches[at].mostly
                };
                let claim = |&element: &u64| Claim {
                    element,
                    hits: hits as u16,
                    runs: RUNS as u16,
                };
                standing
                    .claims
                    .extend(elements.iter().filter(|it| unclaimed.remove(it)).map(claim));
            }
        }
        let claims = standings.iter().flat_map(|standing| &standing.claims);
        let coverage = locations(claims.map(|claim| &claim.element)).len();

        let mut batch = Batch::default();
        for (standing, &at) in standings.into_iter().zip(&chosen) {
            // It now answers for more than it was minimised for.
            let record = store::Program {
                minimised: true,
                ..self.programs[order[at]].record.clone()
            };
            batch.standings.push((record.id, standing));
            batch.programs.push(record);
        }
        let (coverage_seen, coverage_corpus) = (coverage as u64, coverage as u64);
        batch.status = Some(Status {
            coverage_seen,
            coverage_corpus,
            ..Status::default()
        });
        self.setting.clone().absolute().save(&mut batch);
        self.choice.save(&mut batch);
        Conditions::new(&self.setting.guest, self.machine.accelerator()).save(&mut batch);
        let mut campaign = Campaign::create_new(destination, Mode::Kernel)?;
        campaign.use_build(&self.build, Generation::Latest)?;
        campaign.save(&batch)?;
        Ok(Distilled {
            programs_before: order.len(),
            programs: chosen.len(),
            coverage_before,
            coverage,
        })
    }

    fn measure(&self, indexes: &[usize], claimed: &FxHashSet<u64>) -> Result<Vec<Reach>> {
        let mut tallies = vec![Tally::default(); indexes.len()];
        for _ in 0..RUNS {
            let mut next = tallies.iter_mut();
            self.round(indexes, |_, run| {
                next.next().into_iter().for_each(|tally| tally.add(&run))
            })?;
        }
        let reach = |tally: Tally| {
            let elements = tally
                .seen_in(ENOUGH)
                .into_iter()
                .filter(|it| claimed.contains(it));
            let (always, mostly) = elements.partition(|&element| tally.hits(element) == RUNS);
            Reach { always, mostly }
        };
        Ok(tallies.into_iter().map(reach).collect())
    }
}

fn locations<'a>(elements: impl Iterator<Item = &'a u64>) -> FxHashSet<u64> {
    elements.map(|&element| location(element).into()).collect()
}
