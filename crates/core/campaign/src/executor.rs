//! All that auditing and distilling know about a half.

use std::path::Path;

use base::Result;
use rustc_hash::FxHashSet;
use store::{Batch, Campaign, Claim, Reader};

/// The elements that one run reached.
pub type Signal = FxHashSet<u64>;

/// Gets how many entries of a round have run, and how many it has.
pub type Progress<'a> = &'a dyn Fn(usize, usize);

/// An entry that is not dormant, and what it claims.
pub struct Stored {
    pub record: store::Program,
    pub claims: Vec<Claim>,
}

impl Stored {
    pub fn read_all(reader: &Reader) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        reader.programs(|entry| -> Result<()> {
            let (record, standing) = (entry.program, entry.standing.unwrap_or_default());
            let claims = standing.claims;
            all.extend(
                standing
                    .dormant
                    .is_none()
                    .then_some(Self { record, claims }),
            );
            Ok(())
        })?;
        Ok(all)
    }

    pub fn elements(&self) -> impl Iterator<Item = u64> {
        self.claims.iter().map(|claim| claim.element)
    }
}

/// Runs a stored corpus again, and changes nothing in its campaign.
pub trait Executor {
    /// In the order in which they are best run.
    fn entries(&self) -> &[Stored];

    /// Runs each of these entries once, from a clean state, starting in a fresh guest or replay.
    /// `seen` gets each one's index and signal, which need have only its `watched` elements.
    fn run(
        &self,
        indexes: &[usize],
        watched: &dyn Fn(usize) -> Vec<u64>,
        seen: &mut dyn FnMut(usize, Signal),
    ) -> Result<()>;

    /// The location that an element counts for in figures of coverage, if any.
    fn covers(&self, element: u64) -> Option<u32>;

    /// A location, as the user is shown it.
    fn describe(&self, location: u32) -> String;

    /// Distilling keeps one element of each class.
    fn class(&self, element: u64) -> u64;

    /// Whether distilling keeps this entry and its claims as they are.
    fn is_always_kept(&self, _index: usize) -> bool {
        false
    }

    /// Starts a campaign for the same target, with its build chosen and its settings in `batch`.
    fn create_campaign(&self, dir: &Path, batch: &mut Batch) -> Result<Campaign>;
}

/// As [`Executor::run`].
pub(crate) fn round(
    executor: &dyn Executor,
    indexes: &[usize],
    watched: &dyn Fn(usize) -> Vec<u64>,
    progress: Progress<'_>,
    mut seen: impl FnMut(usize, Signal),
) -> Result<()> {
    let mut done = 0;
    executor.run(indexes, watched, &mut |index, signal| {
        done += 1;
        progress(done, indexes.len());
        seen(index, signal);
    })
}

pub(crate) fn coverage(
    executor: &dyn Executor,
    elements: impl IntoIterator<Item = u64>,
) -> FxHashSet<u32> {
    let elements = elements.into_iter();
    elements.filter_map(|it| executor.covers(it)).collect()
}
