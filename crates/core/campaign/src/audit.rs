//! Measures how much of the claimed coverage really comes back.

use base::Result;
use serde::Serialize;

use crate::executor::{coverage, round};
use crate::{Executor, Progress, Stored};

const ROUNDS: usize = 3;

/// In locations, but for `executions`.
#[derive(Debug, Serialize)]
pub struct Audit {
    pub claimed: usize,
    /// Claimed, and reached by any entry.
    pub regained: usize,
    /// Claimed, and reached by an entry that claims it.
    pub regained_by_claimant: usize,
    pub executions: usize,
    /// The claimed locations that no entry reached, ascending.
    pub missing: Vec<String>,
}

/// Every entry runs once. Those that missed a claim of their own get two more tries.
pub fn audit(executor: &dyn Executor, progress: Progress<'_>) -> Result<Audit> {
    let entries = executor.entries();
    let elements_of = |index: usize| Vec::from_iter(entries[index].elements());
    let claims_of = |index: usize| coverage(executor, entries[index].elements());
    let mut missing = coverage(executor, entries.iter().flat_map(Stored::elements));
    let mut unproven = missing.clone();
    let (claimed, mut executions) = (missing.len(), 0);
    let mut pending = Vec::from_iter(0..entries.len());
    for _ in 0..ROUNDS {
        round(
            executor,
            &pending,
            &elements_of,
            progress,
            |index, signal| {
                let own = claims_of(index);
                for location in coverage(executor, signal) {
                    missing.remove(&location);
                    if own.contains(&location) {
                        unproven.remove(&location);
                    }
                }
            },
        )?;
        executions += pending.len();
        pending.retain(|&index| !claims_of(index).is_disjoint(&unproven));
    }
    let mut missing = Vec::from_iter(missing);
    missing.sort_unstable();
    Ok(Audit {
        claimed,
        regained: claimed - missing.len(),
        regained_by_claimant: claimed - unproven.len(),
        executions,
        missing: missing.iter().map(|&it| executor.describe(it)).collect(),
    })
}
