//! Tries many variations of one call, or other calls on its object, in one program. Mutants go
//! where the corpus is large; bursts go to every call.

use crate::fuzz::search::mechanism::*;

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Bursts::default()),
    share: Some(0.08),
    ..Definition::named("bursts")
};

const FEWEST_TURNS: u32 = 2;
const MOST_TURNS: u32 = 12;
/// A seed gets one more turn for this much freedom in its arguments.
const FREEDOM_PER_TURN: f64 = 3.0;

#[derive(Default)]
struct Bursts {
    seeds: Seeds,
    figures: Tries,
}

struct BurstOf(CallId);

impl Mechanism for Bursts {
    fn propose(&mut self, state: &mut State<'_>) -> Vec<Proposal> {
        while let Some(seed) = self.seeds.pop(state) {
            let (id, prefix, turns) = (seed.id, seed.prefix(state), seed.turns + 1);
            let freedom = seed.program.calls[seed.index].freedom(state.target);
            if turns < MOST_TURNS.min(FEWEST_TURNS + (freedom / FREEDOM_PER_TURN) as u32) {
                self.seeds.push(Seed { turns, ..seed });
            }
            // Slow calls save little by sharing a program.
            let last = prefix.calls[prefix.calls.len() - 1].id;
            if state.weights.uniform.allows_copy(last, &mut state.rng)
                && let Some(burst) = state.make_unpicked(|maker, costs| {
                    maker.burst(&prefix, costs.repeats(id), |call| !costs.has_crashed(call))
                })
            {
                return vec![Proposal::new(DEFINITION.name, burst, BurstOf(id))];
            }
        }
        Vec::new()
    }

    fn observe(&mut self, run: &Run<'_>, state: &mut State<'_>) {
        self.seeds.offer(run, &mut state.rng);
        if let Some(&BurstOf(id)) = run.proposal.note() {
            self.seeds.charge(id, run.time, run.has_new_code());
            let ran_to_its_end = run.calls.last().is_some_and(|it| it.result.entered);
            self.figures.count(ran_to_its_end, run.has_new_edges());
        }
    }

    fn report(&self, _: &State<'_>, out: &mut SearchFigures) {
        out.set(DEFINITION.name, &self.figures);
    }
}
