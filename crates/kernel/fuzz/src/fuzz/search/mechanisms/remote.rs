//! Samples the coverage of deferred work. Waiting for it costs time, and most calls defer nothing.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::fuzz::search::mechanism::*;

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Remote::default()),
    lack: |guest| (!guest.remote).then_some("KCOV's remote coverage"),
    ..Definition::named("remote")
};

/// For a call that always defers work.
const HIGHEST_CHANCE: f32 = 0.5;
/// For a call that has never been tried.
const FIRST_CHANCE: f32 = 0.1;
const LOWEST_CHANCE: f32 = 0.001;
/// The part of the later tries that report every edge.
const WHOLE: f64 = 1.0 / 32.0;

#[derive(Clone, Copy, Default)]
struct Record {
    tries: u32,
    deferred: u32,
}

impl Record {
    fn chance(self) -> f32 {
        match self.deferred {
            0 => (FIRST_CHANCE / (1.0 + self.tries as f32).powi(6)).max(LOWEST_CHANCE),
            deferred => (HIGHEST_CHANCE * deferred as f32 / self.tries as f32).max(FIRST_CHANCE),
        }
    }
}

#[derive(Default)]
struct Remote {
    records: FxHashMap<CallId, Record>,
    figures: Tries,
}

impl Mechanism for Remote {
    fn amend(&mut self, proposal: &mut Proposal, state: &mut State<'_>) {
        if proposal.mode != Mode::Comparisons {
            for call in &mut Arc::make_mut(&mut proposal.program).calls {
                let record = self.records.entry(state.weights.uniform.primary(call.id));
                let record = *record.or_default();
                call.properties.remote = state.rng.random::<f32>() < record.chance();
                // Only a whole trace shows whether any work was deferred.
                if call.properties.remote && (record.tries == 0 || state.rng.random_bool(WHOLE)) {
                    proposal.mode = Mode::Edges;
                }
            }
        }
    }

    fn observe(&mut self, run: &Run<'_>, _: &mut State<'_>) {
        for (_, it) in run.traced().filter(|(_, it)| it.call.properties.remote) {
            let deferred = it.result.deferred_work;
            self.figures.count(deferred, deferred && it.new_edges > 0);
            // A call that failed says little about what it defers when it works.
            let counts = it.result.succeeded() || deferred || self.figures.tried.is_multiple_of(4);
            if run.proposal.mode == Mode::NewCode {
                continue;
            }
            let record = self.records.entry(it.id).or_default();
            record.tries = record.tries.saturating_add(counts.into());
            record.deferred = record.deferred.saturating_add(deferred.into());
        }
    }

    fn report(&self, _: &State<'_>, out: &mut SearchFigures) {
        out.set(DEFINITION.name, &self.figures);
    }
}
