//! Backing off from elements that failed to come back.

use rustc_hash::FxHashMap;

/// This many kinds of part may fail for an element before a new kind stops
/// being a reason to try at once.
pub(crate) const FRESH_CHANCES: usize = 6;

/// Past this many records, those with the fewest strikes are forgotten.
const MAX_RECORDS: usize = 1 << 19;

#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub strikes: u8,
    /// Sightings still to be ignored.
    pub skip: u32,
    /// The kinds of part that it failed for.
    pub kinds: Vec<u32>,
}

#[derive(Default)]
pub(crate) struct Backoff {
    pub records: FxHashMap<u64, Record>,
}

impl Backoff {
    /// Counts a sighting, and says whether it is worth chasing.
    pub fn sight(&mut self, element: u64, kind: u32) -> bool {
        let Some(record) = self.records.get_mut(&element) else {
            return true;
        };
        let fresh = record.kinds.len() < FRESH_CHANCES && !record.kinds.contains(&kind);
        let due = record.skip == 0;
        record.skip = record.skip.saturating_sub(1);
        fresh || due
    }

    pub fn strikes(&self, element: u64) -> u8 {
        self.records.get(&element).map_or(0, |r| r.strikes)
    }

    /// Ignores the next 2, 8, 32... sightings, so a million of them cost ten
    /// tries.
    pub fn strike(&mut self, element: u64, kind: Option<u32>) {
        if self.records.len() >= MAX_RECORDS {
            self.forget_half();
        }
        let record = self.records.entry(element).or_default();
        record.skip = 2 << (2 * record.strikes.min(14));
        record.strikes = record.strikes.saturating_add(1);
        if let Some(kind) = kind
            && record.kinds.len() < FRESH_CHANCES
            && !record.kinds.contains(&kind)
        {
            record.kinds.push(kind);
        }
    }

    fn forget_half(&mut self) {
        let mut order: Vec<_> = self.records.iter().map(|(&e, r)| (r.strikes, e)).collect();
        let half = order.len() / 2;
        for (_, element) in order.select_nth_unstable(half).0 {
            self.records.remove(element);
        }
    }
}
