//! When a target that reports each element only once should report one again.

use rustc_hash::FxHashMap;

use crate::executors::Epoch;

/// An element is asked for at once this many times, and after that once in each boot. One that
/// only a crash reaches is never claimed, and would otherwise slow every run that gets there.
const PROMPT_REPEATS: u8 = 4;

#[derive(Default)]
struct Record {
    is_muted: bool,
    repeats: u8,
}

/// The elements that were reported or released, until they are firmly claimed.
#[derive(Default)]
pub(crate) struct Muted {
    records: FxHashMap<u64, Record>,
    /// The latest boot that has asked.
    epoch: Epoch,
}

impl Muted {
    pub fn add(&mut self, element: u64) {
        self.records.entry(element).or_default().is_muted = true;
    }

    pub fn remove(&mut self, element: u64) {
        self.records.remove(&element);
    }

    /// Those that are due in a boot of this epoch. One that is in triage waits for the verdict.
    pub fn take_due(&mut self, epoch: Epoch, is_in_triage: impl Fn(u64) -> bool) -> Vec<u64> {
        let is_new_boot = epoch > self.epoch;
        self.epoch = self.epoch.max(epoch);
        let mut due = Vec::new();
        for (&element, record) in &mut self.records {
            let has_turn = is_new_boot || record.repeats < PROMPT_REPEATS;
            if record.is_muted && has_turn && !is_in_triage(element) {
                record.is_muted = false;
                record.repeats = record.repeats.saturating_add(1);
                due.push(element);
            }
        }
        due
    }
}
