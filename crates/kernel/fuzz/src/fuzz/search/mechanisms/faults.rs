//! Fails each allocation of a call in turn.

use crate::fuzz::search::mechanism::*;

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Faults::default()),
    share: Some(0.06),
    lack: |guest| (!guest.faults).then_some("CONFIG_FAULT_INJECTION_DEBUG_FS"),
    ..Definition::named("faults")
};

/// Calls that allocate more than this do so in a loop, where each failure is like the last.
const DEEPEST: u32 = 48;
/// A call that failed has seldom done anything, so the next failures can follow in one program.
const FAILURES_PER_TURN: u32 = 4;

const STEPS_AFTER: usize = 4;

#[derive(Default)]
struct Faults {
    seeds: Seeds,
    figures: Tries,
}

struct FailuresOf(Seed);

impl Mechanism for Faults {
    /// After the failures come the plain call and other operations on its object, to meet whatever
    /// was left half done.
    fn propose(&mut self, state: &mut State<'_>) -> Vec<Proposal> {
        let Some(mut seed) = self.seeds.pop(state) else {
            return Vec::new();
        };
        let prefix = seed.prefix(state);
        let last = prefix.calls.len() - 1;
        let nths = (1..=FAILURES_PER_TURN).map(|nth| seed.turns * FAILURES_PER_TURN + nth);
        let copies = nths.chain([0]).map(|nth| {
            let mut copy = prefix.calls[last].clone();
            copy.properties.fail_nth = nth;
            copy
        });
        let mut program = prefix.followed_by(state.target, last, copies);
        if let Some(kind) = state.kind_of_last_call(&prefix) {
            program = state.episode(&program, kind, STEPS_AFTER);
        }
        seed.turns += 1;
        vec![Proposal {
            is_repeat: true,
            must_run: true,
            ..Proposal::new(DEFINITION.name, program, FailuresOf(seed))
        }]
    }

    fn observe(&mut self, run: &Run<'_>, state: &mut State<'_>) {
        self.seeds.offer(run, &mut state.rng);
        let Some(FailuresOf(seed)) = run.proposal.note() else {
            return;
        };
        self.seeds.charge(seed.id, run.time, run.has_new_code());
        let mut has_more = false;
        for it in run
            .calls
            .iter()
            .filter(|it| it.call.properties.fail_nth > 0)
        {
            has_more = it.result.fault_injected;
            self.figures.count(has_more, it.new_edges > 0);
        }
        if has_more && seed.turns * FAILURES_PER_TURN < DEEPEST {
            self.seeds.push(seed.clone());
        }
    }

    fn report(&self, _: &State<'_>, out: &mut SearchFigures) {
        out.set(DEFINITION.name, &self.figures);
    }
}
