//! From a guest's whole life to few enough programs for a case.

use std::ops::Range;

use super::reduce::reduce;
use super::{CaseSearch, Rig};
use crate::Result;
use crate::repro::boots::Start;
use crate::repro::case::{Case, Needs, key_of};
use crate::repro::header::MAX_PROGRAMS;
use crate::repro::life::Life;

/// Each pass cuts what is left into about this many pieces, and keeps those that are needed.
const PIECES: usize = 16;
/// Programs that are read and run at a time.
const BATCH: usize = 256;

impl<R: Rig> CaseSearch<'_, R> {
    /// `None` if the life does not give the bug, or too much of it is needed.
    pub(super) fn narrow(&mut self, life: &Life, needs: &Needs) -> Result<Option<Case>> {
        // A later occurrence may have brought a shorter life.
        let id = key_of(&life.0);
        if self.progress.life != Some(id) {
            (self.progress.life, self.progress.life_needed) = (Some(id), Vec::new());
        }
        if self.progress.life_needed.is_empty() {
            let all = 0..life.count();
            if all.is_empty() || !self.try_ranges(life, needs, vec![all])? {
                return Ok(None);
            }
        }
        while let before = size(&self.progress.life_needed)
            && before > MAX_PROGRAMS
        {
            let pieces = cut(&self.progress.life_needed, before.div_ceil(PIECES));
            // The last piece stays, since the report came in it.
            reduce(pieces.len() - 1, 2, |kept| {
                let wanted = pieces.iter().zip(kept.iter().chain([&true]));
                let ranges = wanted.filter(|it| *it.1).map(|it| it.0.clone());
                self.try_ranges(life, needs, ranges.collect())
            })?;
            if size(&self.progress.life_needed) == before {
                return Ok(None);
            }
        }
        let programs = life.programs(self.target, &self.progress.life_needed);
        let case = Case {
            programs: programs.collect(),
            needs: needs.clone(),
        };
        Ok(Some(case).filter(|it| !it.programs.is_empty()))
    }

    /// Makes them the programs that are needed, if they fire.
    fn try_ranges(
        &mut self,
        life: &Life,
        needs: &Needs,
        ranges: Vec<Range<usize>>,
    ) -> Result<bool> {
        let key = key_of(format!("{:?}{ranges:?}", self.progress.life).as_bytes());
        if self.progress.misses.contains_key(&key) {
            return Ok(false);
        }
        self.step()?;
        let fires = self.fires_in_batches(life, needs, &ranges)?;
        if fires {
            self.progress.life_needed = ranges;
        } else {
            self.progress.misses.insert(key, 1);
        }
        self.keep().map(|()| fires)
    }

    fn fires_in_batches(
        &mut self,
        life: &Life,
        needs: &Needs,
        ranges: &[Range<usize>],
    ) -> Result<bool> {
        let mut programs = life.programs(self.target, ranges).peekable();
        let mut start = Start::Restored(0);
        while programs.peek().is_some() {
            let mut batch = Case {
                programs: programs.by_ref().take(BATCH).collect(),
                needs: needs.clone(),
            };
            if programs.peek().is_some() {
                batch.needs.wait = Default::default();
            }
            if self.rig.run(&batch, start, false)?.hit.is_some() {
                return Ok(true);
            }
            if !self.rig.has_used_guest(&batch) {
                break;
            }
            start = Start::Used;
        }
        Ok(false)
    }
}

fn size(ranges: &[Range<usize>]) -> usize {
    ranges.iter().map(Range::len).sum()
}

fn cut(ranges: &[Range<usize>], most: usize) -> Vec<Range<usize>> {
    let pieces = ranges.iter().flat_map(|range| {
        let starts = range.clone().step_by(most);
        starts.map(|start| start..range.end.min(start + most))
    });
    pieces.collect()
}
