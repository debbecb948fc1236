//! The four pickers, as far as they are more than weights.

use program::{CallTable, Picker, Rng};
use rand::RngExt;
use syzlang::CallId;

use super::history::History;
use super::relations::Relations;
use crate::fuzz::search_options::PickerKind;

const STAY_IN_GROUP: f64 = 0.7;
const SKIP_COLD_PAIR: f64 = 0.5;

/// One picker at work on one program.
pub struct Picking<'a> {
    pub kind: PickerKind,
    pub history: &'a History,
    pub relations: &'a Relations,
    pub chosen: Vec<CallId>,
}

impl Picker for Picking<'_> {
    fn propose(&mut self, earlier: &[CallId], table: &CallTable, rng: &mut Rng) -> Option<CallId> {
        match self.kind {
            PickerKind::Uniform | PickerKind::Frontier => None,
            PickerKind::Heuristic => {
                let last = earlier.last().filter(|_| rng.random_bool(STAY_IN_GROUP))?;
                table.draw_from_group_of(*last, rng)
            }
            // A slow call is no cheaper for being related.
            PickerKind::Relations => {
                let call = self.relations.follow(earlier, rng)?;
                table.allows_copy(call, rng).then(|| table.primary(call))
            }
        }
    }

    fn skips(&mut self, earlier: &[CallId], call: CallId, rng: &mut Rng) -> bool {
        let is_cold = |&last: &CallId| self.history.is_cold_pair(last, call);
        self.kind == PickerKind::Heuristic
            && (rng.random_bool(self.history.skip_chance(call))
                || earlier.last().is_some_and(is_cold) && rng.random_bool(SKIP_COLD_PAIR))
    }

    fn chose(&mut self, call: CallId) {
        self.chosen.push(call);
    }
}
