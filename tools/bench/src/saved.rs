//! Holds a campaign to what it has reported as saved.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use crate::bench::Bench;
use crate::trapline::Counts;

/// What the campaign has been seen to hold.
#[derive(Default)]
pub struct Saved {
    pub ids: BTreeSet<String>,
    pub counts: Counts,
}

impl Saved {
    /// Reads the campaign again, and says what has gone from it or why it cannot be read.
    pub fn catch_up(&mut self, bench: &Bench, campaign: &Path) -> Vec<String> {
        match Self::read(bench, campaign) {
            Ok(now) => self.advance(now),
            Err(error) => vec![format!("{error:#}")],
        }
    }

    fn read(bench: &Bench, campaign: &Path) -> Result<Self> {
        Ok(Self {
            counts: bench.trapline.counts(campaign)?,
            ids: bench.trapline.program_ids(campaign)?,
        })
    }

    /// Moves on to a later view of the campaign, and says what that lacks.
    fn advance(&mut self, later: Self) -> Vec<String> {
        let losses = [
            (
                self.ids.difference(&later.ids).count() as u64,
                "listed programs",
            ),
            (
                self.counts.corpus.saturating_sub(later.counts.corpus),
                "counted programs",
            ),
            (
                self.counts.findings.saturating_sub(later.counts.findings),
                "findings",
            ),
        ];
        *self = later;
        let real = losses.into_iter().filter(|&(lost, _)| lost > 0);
        real.map(|(lost, what)| format!("{what} lost: {lost}"))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(ids: &[&str], corpus: u64, findings: u64) -> Saved {
        let ids = ids.iter().map(|&id| id.to_owned()).collect();
        Saved {
            ids,
            counts: Counts { corpus, findings },
        }
    }

    #[test]
    fn growing_is_no_loss() {
        assert!(
            saved(&["a", "b"], 2, 1)
                .advance(saved(&["a", "b", "c"], 3, 1))
                .is_empty()
        );
    }

    #[test]
    fn a_new_program_does_not_make_up_for_a_lost_one() {
        let losses = saved(&["a", "b"], 2, 0).advance(saved(&["a", "c"], 2, 0));
        assert_eq!(losses, ["listed programs lost: 1"]);
    }

    #[test]
    fn counts_that_fall_are_losses() {
        let losses = saved(&["a"], 3, 1).advance(saved(&["a"], 1, 0));
        assert_eq!(losses, ["counted programs lost: 2", "findings lost: 1"]);
    }
}
