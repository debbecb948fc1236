//! How often each call is drawn: by its cost, by the window's chooser and by the focus.

use std::sync::Arc;

use engine::location;
use program::{COMPAT_SHARE, CallTable};
use syzlang::CallId;

use super::history::History;
use super::run::Run;
use super::steering::{Steering, Visit};
use super::windows::{Chooser, Force};
use crate::focus::Focus;
use crate::fuzz::search_options::PickerKind;

pub struct CallWeights {
    /// Weighed by cost alone.
    pub uniform: CallTable,
    /// Weighed for whoever has the window, and for the focus.
    pub steered: CallTable,
    pub focus: Option<(Arc<Focus>, Steering)>,
    compat_bias: f64,
    /// In this window: all calls, and those through the 32-bit entry.
    calls: u64,
    calls_32_bit: u64,
}

impl CallWeights {
    pub fn new(table: CallTable, calls: usize, focus: Option<Arc<Focus>>) -> Self {
        let steering = focus
            .as_ref()
            .map(|it| Steering::new(calls, it.functions()).favouring(it.likely_calls()));
        Self {
            uniform: table.clone(),
            steered: table,
            focus: focus.zip(steering),
            compat_bias: COMPAT_SHARE,
            calls: 0,
            calls_32_bit: 0,
        }
    }

    /// True of every call if there is no focus.
    pub fn is_in_focus(&self, call: CallId) -> bool {
        (self.focus.as_ref()).is_none_or(|(_, steering)| steering.is_in_focus(call))
    }

    /// False of every location if there is no focus.
    pub fn has_in_focus(&self, location: u32) -> bool {
        (self.focus.as_ref()).is_some_and(|(focus, _)| focus.function_of(location).is_some())
    }

    /// `weights` has one for each call, by its cost.
    pub fn update(&mut self, mut weights: Vec<f32>, window: Chooser, history: &History) {
        self.uniform.set_weights(&weights);
        let by_window = match window {
            Chooser::Picker(PickerKind::Frontier) => Some(history.frontier_weights()),
            Chooser::Forced(Force::AntiPrior) => Some(history.anti_prior_weights()),
            Chooser::Forced(Force::ColdSkipped) => Some(history.stale_weights()),
            _ => None,
        };
        let by_focus = self.focus.as_mut().map(|(_, it)| it.weights(history));
        for factors in [by_window, by_focus].into_iter().flatten() {
            weights.iter_mut().zip(factors).for_each(|(w, by)| *w *= by);
        }
        self.steered.set_weights(&weights);
    }

    /// Learns which calls reach the focus.
    pub fn observe(&mut self, run: &Run<'_>) {
        let Some((focus, steering)) = self.focus.as_mut().filter(|_| !run.compares()) else {
            return;
        };
        let focus = &**focus;
        let visits = run.calls.iter().flat_map(|call| {
            call.result.signal.iter().filter_map(move |&edge| {
                Some(Visit {
                    call: call.id,
                    function: focus.function_of(location(edge))?,
                    closeness: focus.closeness(location(edge)),
                })
            })
        });
        // Neither the focus nor the corpus had a say in such a program.
        let is_unsteered = run.proposal.parent.is_none()
            && (run.proposal.picked.as_ref()).is_some_and(|it| it.chooser == Chooser::Exploration);
        steering.record(visits, is_unsteered);
    }

    pub fn count_call(&mut self, is_32_bit: bool) {
        self.calls += 1;
        self.calls_32_bit += u64::from(is_32_bit);
    }

    /// Corrects the chance of the 32-bit entry by as much as its share was off. Mutants inherit
    /// their calls, so no fixed chance would give that share.
    pub fn end_window(&mut self) {
        let share = self.calls_32_bit as f64 / self.calls.max(1) as f64;
        (self.calls, self.calls_32_bit) = (0, 0);
        self.compat_bias = (self.compat_bias + COMPAT_SHARE - share).clamp(-0.75, 0.5);
        self.uniform.set_compat_bias(self.compat_bias);
        self.steered.set_compat_bias(self.compat_bias);
    }
}
