//! What counts as new in a guest whose known sites are silent.
//!
//! Its runs show locations, but no true edges. So they put locations up for triage, whose runs
//! report every edge. No site of the focus is silent, so edges count there as they do elsewhere.

use engine::{location, open_edge};
use rustc_hash::FxHashSet;
use vm::Execution;

use super::state::State;

/// A location that has failed triage this often, over some 170 sightings, is noise. The runs that
/// report every edge go on seeing it.
const NOISE_STRIKES: u8 = 4;

/// Leaves in each call's signal what the engine is to judge. Returns how many sites reported that
/// could be silent.
pub fn sift(execution: &mut Execution, state: &State<'_>) -> u64 {
    let (engine, mut waste) = (&state.engine, 0);
    for call in &mut execution.calls {
        call.signal.retain_mut(|edge| {
            let (from, to) = ((*edge >> 32) as u32, location(*edge));
            let is_in_focus = state.weights.has_in_focus(to);
            if is_in_focus && state.weights.has_in_focus(from) {
                return true;
            }
            *edge = open_edge(to);
            let is_covered = engine.covers(to);
            waste += u64::from(is_covered && !is_in_focus);
            is_in_focus || !is_covered
        });
    }
    waste
}

/// The locations whose sites have nothing more to tell.
pub fn known(state: &State<'_>) -> FxHashSet<u32> {
    let engine = &state.engine;
    let is_known = |&it: &u32| engine.covers(it) || engine.strikes(open_edge(it)) >= NOISE_STRIKES;
    let known = engine.seen().filter(is_known);
    known
        .filter(|&it| !state.weights.has_in_focus(it))
        .collect()
}
