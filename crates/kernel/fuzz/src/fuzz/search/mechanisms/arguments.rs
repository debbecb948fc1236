//! Keeps the arguments with which a call succeeded and found an edge, for use in new calls.

use crate::fuzz::search::mechanism::*;

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Arguments),
    ..Definition::named("arguments")
};

struct Arguments;

impl Mechanism for Arguments {
    fn observe(&mut self, run: &Run<'_>, state: &mut State<'_>) {
        for (_, it) in run.traced() {
            if it.new_edges > 0 && it.result.succeeded() && !run.proposal.is_repeat {
                state.good_arguments.keep(it.call);
            }
        }
    }

    fn report(&self, state: &State<'_>, out: &mut SearchFigures) {
        out.set("calls_with_good_arguments", state.good_arguments.calls());
    }
}
