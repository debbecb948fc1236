//! Measures how much of the claimed coverage really comes back.

use engine::location;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::Replay;
use crate::Result;

const ROUNDS: usize = 3;

/// In program counters, but for `executions`.
#[derive(Debug, Serialize)]
pub struct Audit {
    pub claimed: usize,
    /// Claimed, and reached by any program.
    pub regained: usize,
    /// Claimed, and reached by a program that claims it.
    pub regained_by_claimant: usize,
    pub executions: usize,
    /// The claimed addresses that no program reached, ascending.
    pub missing: Vec<String>,
}

impl Replay<'_> {
    /// Every program runs once. Those that missed a claim of their own get two more tries.
    pub fn audit(&self) -> Result<Audit> {
        let claims_of = |index: usize| {
            self.programs[index]
                .claims
                .iter()
                .map(store::Claim::location)
        };
        let mut pending: Vec<_> = (0..self.programs.len()).collect();
        let mut missing: FxHashSet<_> =
            pending.iter().flat_map(|&index| claims_of(index)).collect();
        let mut unproven = missing.clone();
        let (claimed, mut executions) = (missing.len(), 0);
        for _ in 0..ROUNDS {
            self.round(&pending, |index, run| {
                let signal = run.calls.iter().flat_map(|call| &call.signal);
                let reached: FxHashSet<_> = signal.map(|&element| location(element)).collect();
                reached
                    .iter()
                    .for_each(|location| _ = missing.remove(location));
                claims_of(index)
                    .filter(|it| reached.contains(it))
                    .for_each(|it| _ = unproven.remove(&it));
            })?;
            executions += pending.len();
            pending.retain(|&index| claims_of(index).any(|location| unproven.contains(&location)));
        }
        let mut missing = Vec::from_iter(missing);
        missing.sort_unstable();
        let address =
            |&location: &u32| format!("{:#x}", self.build.location_base | u64::from(location));
        Ok(Audit {
            claimed,
            regained: claimed - missing.len(),
            regained_by_claimant: claimed - unproven.len(),
            executions,
            missing: missing.iter().map(address).collect(),
        })
    }
}
