//! When new code dries up, takes every other window from the pickers.

use std::collections::BTreeMap;

use engine::Plateau;

use super::{chains, faults, hints};
use crate::fuzz::search::mechanism::*;
use crate::fuzz::search::windows::{Chooser, Force};

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Plateaus::default()),
    ..Definition::named("plateau")
};

/// The mechanisms that get more runs after they have found code on a plateau.
const AMPLIFIED: [&str; 3] = [
    hints::DEFINITION.name,
    faults::DEFINITION.name,
    chains::REUSE.name,
];
/// Each forced window leaves earlier rescues this much of their weight.
const RESCUE_FADE: f64 = 0.9;

/// Calls that found new code on a plateau.
#[derive(Default)]
struct Rescues {
    all: u64,
    recent: f64,
}

#[derive(Default)]
struct Plateaus {
    detector: Plateau,
    /// In this window.
    new_code: u64,
    forced_windows: usize,
    /// By the kind of window that would give more like them.
    rescues: BTreeMap<Force, Rescues>,
}

impl Plateaus {
    fn next_force(&mut self) -> Force {
        self.forced_windows += 1;
        (self.rescues.values_mut()).for_each(|it| it.recent *= RESCUE_FADE);
        let commonest = (self.rescues.iter()).max_by(|a, b| a.1.recent.total_cmp(&b.1.recent));
        match (self.forced_windows % 3, commonest) {
            (1, _) => Force::Uniform,
            (0, Some((&force, _))) => force,
            _ => Force::AntiPrior,
        }
    }
}

impl Mechanism for Plateaus {
    fn observe(&mut self, run: &Run<'_>, state: &mut State<'_>) {
        for (_, call) in run.traced().filter(|(_, it)| !it.new_code.is_empty()) {
            self.new_code += call.new_code.len() as u64;
            let cause = if AMPLIFIED.contains(&run.proposal.purpose) {
                Some(Force::Amplify(run.proposal.purpose))
            } else {
                (state.history.is_stale(call.id)).then_some(Force::ColdSkipped)
            };
            if let Some(cause) = cause.filter(|_| self.detector.is_active()) {
                let rescues = self.rescues.entry(cause).or_default();
                rescues.all += 1;
                rescues.recent += 1.0;
            }
        }
    }

    fn end_window(&mut self, state: &mut State<'_>) {
        // A blind run never finds code, so it would be on one long plateau.
        if !state.options.setting.guest.blind {
            self.detector.end_window(std::mem::take(&mut self.new_code));
        }
        // The pickers keep the windows between, so that the bandit goes on learning.
        if self.detector.is_active() && matches!(state.windows.current, Chooser::Picker(_)) {
            state.windows.next_force = Some(self.next_force());
        }
    }

    fn report(&self, _: &State<'_>, out: &mut SearchFigures) {
        let rescues = self
            .rescues
            .iter()
            .map(|(cause, it)| (cause.name(), it.all));
        out.set("rescues", BTreeMap::from_iter(rescues));
        out.set("plateaus", self.detector.entered());
        out.set("on_plateau", self.detector.is_active());
    }
}
