//! Makes one call of a corpus entry concurrent with the later calls, or with a copy of itself.

use crate::fuzz::search::mechanism::*;

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Races(Tries::default())),
    share: Some(0.02),
    ..Definition::named("races")
};

struct Races(Tries);

struct Race;

impl Mechanism for Races {
    fn propose(&mut self, state: &mut State<'_>) -> Vec<Proposal> {
        let Some((parent, program)) = state.pick_entry() else {
            return Vec::new();
        };
        let race = state.make_unpicked(|maker, _| maker.race(&program));
        Vec::from_iter(race.map(|program| Proposal {
            parent: Some(parent),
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
