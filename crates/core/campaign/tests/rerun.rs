//! Audit and distill, on a target whose runs are written down beforehand.

use std::cell::RefCell;
use std::path::Path;

use base::Result;
use store::{Batch, Build, Campaign, Claim, Generation, Mode, Program, Reader};
use trapline_campaign::{Executor, Signal, Stored, audit, distill};

/// An entry's claims, and the signal of its first three runs.
type Script = (&'static [u64], [&'static [u64]; 3]);

struct Scripted {
    scripts: Vec<Script>,
    entries: Vec<Stored>,
    runs: RefCell<Vec<usize>>,
    always_kept: Option<usize>,
}

impl Scripted {
    /// An entry's id is its index, and its text is longer than that of the one before.
    fn new(scripts: &[Script]) -> Self {
        let entry = |(id, (claims, _)): (usize, &Script)| Stored {
            record: Program {
                id: id as u64,
                text: "x".repeat(id + 1),
                ..Program::default()
            },
            claims: claims.iter().map(|&it| Claim::new(it, 9, 9)).collect(),
        };
        Self {
            scripts: scripts.to_vec(),
            entries: scripts.iter().enumerate().map(entry).collect(),
            runs: vec![0; scripts.len()].into(),
            always_kept: None,
        }
    }

    /// Each kept entry's id, with the element and the hits of each claim.
    fn distilled(&self) -> Vec<(u64, Vec<(u64, u16)>)> {
        let dir = tempfile::tempdir().unwrap();
        distill(self, dir.path(), &|_, _| {}).unwrap();
        let kept = Stored::read_all(&Reader::open(dir.path()).unwrap()).unwrap();
        let brief = |entry: &Stored| {
            let claims = entry.claims.iter().map(|it| (it.element, it.hits));
            (entry.record.id, claims.collect())
        };
        kept.iter().map(brief).collect()
    }
}

impl Executor for Scripted {
    fn entries(&self) -> &[Stored] {
        &self.entries
    }

    fn run(
        &self,
        indexes: &[usize],
        _: &dyn Fn(usize) -> Vec<u64>,
        seen: &mut dyn FnMut(usize, Signal),
    ) -> Result<()> {
        for &index in indexes {
            let runs = &mut self.runs.borrow_mut()[index];
            seen(
                index,
                self.scripts[index].1[*runs].iter().copied().collect(),
            );
            *runs += 1;
        }
        Ok(())
    }

    fn covers(&self, element: u64) -> Option<u32> {
        Some(element as u32)
    }

    fn describe(&self, location: u32) -> String {
        location.to_string()
    }

    fn class(&self, element: u64) -> u64 {
        element
    }

    fn is_always_kept(&self, index: usize) -> bool {
        self.always_kept == Some(index)
    }

    fn create_campaign(&self, dir: &Path, _: &mut Batch) -> Result<Campaign> {
        let mut campaign = Campaign::create_new(dir, Mode::Kernel)?;
        campaign.use_build(&Build::default(), Generation::Latest)?;
        Ok(campaign)
    }
}

#[test]
fn an_audit_tries_again_only_where_a_claim_did_not_come_back() {
    let target = Scripted::new(&[
        (&[1], [&[1, 3], &[], &[]]),
        (&[2], [&[], &[2], &[]]),
        (&[3, 4], [&[], &[], &[]]),
    ]);
    let found = audit(&target, &|_, _| {}).unwrap();
    assert_eq!(*target.runs.borrow(), [1, 2, 3]);
    assert_eq!((found.claimed, found.executions), (4, 6));
    assert_eq!((found.regained, found.regained_by_claimant), (3, 2));
    assert_eq!(found.missing, ["4"]);
}

#[test]
fn two_hits_of_three_count_only_where_no_entry_does_better() {
    let target = Scripted::new(&[
        (&[1], [&[1], &[1], &[]]),
        (&[2, 3], [&[1, 2, 3], &[1, 2], &[1]]),
    ]);
    assert_eq!(target.distilled(), [(1, vec![(1, 3), (2, 2)])]);
}

#[test]
fn distilling_keeps_the_shorter_of_equals_and_what_it_must() {
    let both: [&[u64]; 3] = [&[1, 2, 7]; 3];
    let mut target = Scripted::new(&[(&[1], both), (&[2], both), (&[7], both)]);
    target.always_kept = Some(2);
    let expected = [(0, vec![(1, 3), (2, 3)]), (2, vec![(7, 9)])];
    assert_eq!(target.distilled(), expected);
}
