//! Makes one call concurrent with the next on the same object, or with a copy of itself.

use super::states;
use crate::fuzz::search::mechanism::*;

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Races(Tries::default())),
    share: Some(0.02),
    share_with_kcsan: Some(0.3),
    ..Definition::named("races")
};

/// The chance that the calls are operations on one object, and not an entry's.
const ON_ONE_OBJECT: f64 = 0.7;
const STEPS: usize = 3;

struct Races(Tries);

struct Race;

impl Mechanism for Races {
    fn propose(&mut self, state: &mut State<'_>) -> Vec<Proposal> {
        let episode = state.rng.random_bool(ON_ONE_OBJECT);
        let episode = episode.then(|| states::any_episode(STEPS, state)).flatten();
        let entry = || state.pick_entry().map(|(id, it)| (Some(id), it));
        let Some((parent, program)) = episode.map(|it| (None, it.into())).or_else(entry) else {
            return Vec::new();
        };
        let race = state.make_unpicked(|maker, _| maker.race(&program));
        Vec::from_iter(race.map(|program| Proposal {
            parent,
            is_repeat: true,
            ..Proposal::new(DEFINITION.name, program, Race)
        }))
    }

    fn observe(&mut self, run: &Run<'_>, _: &mut State<'_>) {
        if let Some(Race) = run.proposal.note() {
            let raced = run.traced().any(|(_, it)| it.call.properties.concurrent);
            self.0.count(raced, run.has_new_edges());
        }
    }

    fn report(&self, _: &State<'_>, out: &mut SearchFigures) {
        out.set(DEFINITION.name, &self.0);
    }
}
