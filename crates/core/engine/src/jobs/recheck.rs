//! Adding to an entry's evidence, and releasing the claims that do not hold.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Context, JobState};
use crate::{Claim, Evidence, Input, Observation, Reason};

/// A claim is released when misses exceed hits by this much within one recheck.
/// That befalls a 90%-reliable claim about once in 800 rechecks.
const RELEASE_MARGIN: u32 = 3;

/// A claim with no more hits than misses after this many runs is released.
const MAX_RUNS: u32 = 8;

pub(crate) struct Recheck {
    pub index: usize,
    /// Whether it began in a boot that is younger than the claims.
    confirms: bool,
    runs: u32,
    misses: FxHashMap<u64, u32>,
}

impl Recheck {
    pub fn new(index: usize, confirms: bool) -> Self {
        Self {
            index,
            confirms,
            runs: 0,
            misses: FxHashMap::default(),
        }
    }

    pub fn feed<I: Input>(
        &mut self,
        run: &Observation,
        cost: Duration,
        cx: &mut Context<I>,
    ) -> JobState {
        self.runs += 1;
        let entry = &mut cx.corpus.slots[self.index].entry;
        let shown: FxHashSet<_> = run.elements(entry.input.parts()).map(|(_, e)| e).collect();
        entry.cost = if entry.cost.is_zero() {
            cost
        } else {
            entry.cost / 4 * 3 + cost / 4
        };
        let mut claims = entry.claims.clone();
        let had_claims = !claims.is_empty();
        let mut in_doubt = false;
        claims.retain_mut(|Claim { element, evidence }| {
            let hit = shown.contains(element);
            evidence.record(hit);
            if !hit {
                *self.misses.entry(*element).or_default() += 1;
            }
            let misses = self.misses.get(element).copied().unwrap_or(0);
            let recent = Evidence {
                hits: self.runs - misses,
                runs: self.runs,
            };
            if !hit && is_unreliable(recent, *evidence) {
                cx.corpus.ledger.backoff.strike(*element, None);
                return false;
            }
            in_doubt |= recent.hits <= misses;
            true
        });

        let all_released = had_claims && claims.is_empty();
        cx.corpus.set_claims(self.index, claims);
        cx.corpus.touch(self.index);
        if in_doubt {
            return JobState::RunAgain;
        }
        if all_released {
            cx.corpus.make_dormant(self.index, Reason::SignalLost);
        }
        let slot = &mut cx.corpus.slots[self.index];
        slot.rechecked = true;
        slot.entry.confirmed |= self.confirms;
        JobState::Done
    }
}

/// Judges a claim that has just missed, by this recheck and by its whole life.
/// The first part matters because old hits say little once a path has gone.
fn is_unreliable(recent: Evidence, total: Evidence) -> bool {
    let gone = recent.misses() >= recent.hits + RELEASE_MARGIN;
    let no_better_than_even = recent.runs >= MAX_RUNS && recent.misses() >= recent.hits;
    let under_two_thirds = total.misses() >= 3 && total.misses().saturating_mul(2) > total.hits;
    gone || no_better_than_even || (recent.misses() >= 2 && under_two_thirds)
}
