//! Goes on from a guessed call that has succeeded, with more calls of its interface. Nothing says
//! in which order those belong, so the ones that succeed are kept, and the next walk starts there.
//! That reaches states which show no new code on the way.

use crate::fuzz::search::mechanism::*;

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Walks::default()),
    share: Some(0.03),
    share_in_focus: Some(0.15),
    ..Definition::named("walks")
};

/// From one seed. In a focus there is no limit.
const MOST_TURNS: u32 = 4;
const STEPS: usize = 16;
/// The chance that a walk's end is the start of another.
const GOING_ON: f64 = 0.5;

#[derive(Default)]
struct Walks {
    seeds: Seeds,
    /// The walk that goes on next.
    going_on: Option<Seed>,
    figures: Tries,
}

struct WalkFrom(CallId);

fn is_guessed(call: CallId, state: &State<'_>) -> bool {
    state.target[call].attributes.derived || state.good_arguments.lessons.has_any(call)
}

impl Walks {
    fn next_seed(&mut self, state: &State<'_>) -> Option<Seed> {
        let seed = self.seeds.pop(state)?;
        let is_in_focus = state.weights.focus.is_some() && state.weights.is_in_focus(seed.id);
        if is_in_focus || seed.turns + 1 < MOST_TURNS {
            let turns = seed.turns.saturating_add(1);
            self.seeds.push_last(Seed {
                turns,
                ..seed.clone()
            });
        }
        Some(seed)
    }
}

impl Mechanism for Walks {
    fn propose(&mut self, state: &mut State<'_>) -> Vec<Proposal> {
        let Some(seed) = self.going_on.take().or_else(|| self.next_seed(state)) else {
            return Vec::new();
        };
        let (prefix, steps) = (seed.prefix(state), STEPS.min(state.costs.repeats(seed.id)));
        let (walk, _) = state.make(|maker| maker.walk(&prefix, steps));
        vec![Proposal::new(DEFINITION.name, walk, WalkFrom(seed.id))]
    }

    fn observe(&mut self, run: &Run<'_>, state: &mut State<'_>) {
        let successes = || run.traced().filter(|(_, it)| it.result.succeeded());
        for (index, it) in successes().filter(|(_, it)| !it.new_code.is_empty()) {
            if is_guessed(it.id, state) {
                self.seeds.push(Seed::of(run, index));
            }
        }
        if let Some(&WalkFrom(id)) = run.proposal.note() {
            self.seeds.charge(id, run.time, run.has_new_code());
            let group = |call: CallId| &state.target[call].group;
            let end = successes()
                .filter(|(_, it)| group(it.id) == group(id))
                .last();
            self.figures.count(end.is_some(), run.has_new_edges());
            if state.rng.random_bool(GOING_ON) {
                self.going_on = end.map(|(index, _)| Seed::of(run, index));
            }
        }
    }

    fn report(&self, _: &State<'_>, out: &mut SearchFigures) {
        out.set(DEFINITION.name, &self.figures);
    }
}
