//! Which marks show that a statement ran, or that it did not.

use std::collections::BTreeSet;

use super::{Blocks, MAX_SEARCHED};
use crate::Statement;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Evidence {
    /// It ran if any of these was reached.
    pub sure: BTreeSet<u64>,
    /// It did not if none of these was, nor any sure one. If there are none, nothing shows that.
    pub needed: BTreeSet<u64>,
}

impl Evidence {
    /// `None` if the marks cannot tell.
    pub fn has_run(&self, is_reached: impl Fn(u64) -> bool) -> Option<bool> {
        let any = |marks: &BTreeSet<u64>| marks.iter().any(|&mark| is_reached(mark));
        if any(&self.sure) {
            return Some(true);
        }
        (!self.needed.is_empty() && !any(&self.needed)).then_some(false)
    }
}

impl Blocks {
    pub fn evidence(&self, statement: &Statement) -> Evidence {
        let index = self.run_at(statement.address);
        let (run, mut evidence) = (&self.runs[index], self.evidence_at(statement.address));
        let before = index.checked_sub(1);
        let is_fallen_into =
            before.is_some_and(|it| run.entered_from.contains(&it) && !self.runs[it].forks);
        if statement.is_empty && run.start == statement.address && is_fallen_into {
            evidence.needed.append(&mut evidence.sure);
            evidence.sure = self.evidence_at(statement.address - 1).sure;
        }
        evidence
    }

    fn evidence_at(&self, address: u64) -> Evidence {
        let index = self.run_at(address);
        let run = &self.runs[index];
        let mut sure = self.marks_only_after(index);
        if run.marks.is_empty() {
            let (before, are_sure) = self.marks_before(index);
            sure.extend(before.iter().filter(|_| are_sure));
            return Evidence {
                sure,
                needed: before,
            };
        }
        let own = self.owner(run, address);
        // A jump from outside the function may land between two marks, and a call may not return.
        if own + 1 < run.marks.len() {
            sure.clear();
        }
        sure.insert(run.marks[own]);
        let needed = run.marks[own..]
            .iter()
            .take(if self.mark_bytes == 0 { 1 } else { 2 });
        Evidence {
            sure,
            needed: needed.copied().collect(),
        }
    }

    /// The nearest marks that no other way leads to.
    fn marks_only_after(&self, index: usize) -> BTreeSet<u64> {
        let (mut found, mut seen) = (BTreeSet::new(), vec![index]);
        for next in 0..MAX_SEARCHED {
            let Some(&index) = seen.get(next).filter(|_| self.table_jumps.is_empty()) else {
                break;
            };
            for &after in &self.runs[index].leads_to {
                match self.runs[after].marks.first() {
                    _ if after == 0 || self.runs[after].entered_from != [index] => {}
                    Some(&mark) => drop(found.insert(mark)),
                    None => seen.push(after),
                }
            }
        }
        found
    }
}
