//! What the engine has learned beside its entries, as plain data.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::backoff::{FRESH_CHANCES, Record};
use crate::ledger::Ledger;

/// How triage has gone for one kind of part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KindCounters {
    /// Inputs triaged for signal that such a part showed.
    pub triaged: u64,
    /// Those of them in which such a part earned a claim.
    pub admitted: u64,
    /// Elements that it showed and that failed triage.
    pub flaky: u64,
}

pub(crate) type Counters = BTreeMap<u32, KindCounters>;

/// Learned state, with kinds of part by name. Whoever stores it versions it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    pub kinds: Vec<(String, KindCounters)>,
    /// Every location observed, ascending.
    pub seen: Vec<u32>,
    /// (Element, strikes, sightings to skip, indexes into `kinds`).
    backed_off: Vec<(u64, u8, u32, Vec<usize>)>,
}

impl Learned {
    /// The part that still holds on another build.
    #[must_use]
    pub fn without_addresses(self) -> Self {
        Self {
            kinds: self.kinds,
            ..Self::default()
        }
    }

    pub(crate) fn export(
        ledger: &Ledger,
        counters: &Counters,
        mut name: impl FnMut(u32) -> String,
    ) -> Self {
        let records = &ledger.backoff.records;
        let failed = records.values().flat_map(|record| &record.kinds);
        let kinds: BTreeSet<u32> = counters.keys().chain(failed).copied().collect();
        let kinds = Vec::from_iter(kinds);
        let row = |(&element, record): (&u64, &Record)| {
            let indexes = record
                .kinds
                .iter()
                .filter_map(|kind| kinds.binary_search(kind).ok());
            (element, record.strikes, record.skip, indexes.collect())
        };
        let mut backed_off: Vec<_> = records.iter().map(row).collect();
        backed_off.sort_unstable();
        let mut seen: Vec<_> = ledger.seen.iter().copied().collect();
        seen.sort_unstable();
        let named = |&kind: &u32| (name(kind), counters.get(&kind).copied().unwrap_or_default());
        Self {
            kinds: kinds.iter().map(named).collect(),
            seen,
            backed_off,
        }
    }

    /// Returns the counters of the kinds that have no number in this run.
    pub(crate) fn import(
        self,
        ledger: &mut Ledger,
        counters: &mut Counters,
        mut number: impl FnMut(&str) -> Option<u32>,
    ) -> Vec<(String, KindCounters)> {
        let mut numbers = Vec::new();
        let mut absent = Vec::new();
        for (name, stored) in self.kinds {
            let kind = number(&name);
            numbers.push(kind);
            match kind {
                Some(kind) => _ = counters.insert(kind, stored),
                None => absent.push((name, stored)),
            }
        }
        ledger.seen.extend(self.seen);
        for (element, strikes, skip, indexes) in self.backed_off {
            let kinds = indexes.iter().filter_map(|&i| *numbers.get(i)?);
            let kinds = kinds.take(FRESH_CHANCES).collect();
            ledger.backoff.records.insert(
                element,
                Record {
                    strikes,
                    skip,
                    kinds,
                },
            );
        }
        absent
    }
}
