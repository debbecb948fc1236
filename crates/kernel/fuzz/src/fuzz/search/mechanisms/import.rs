//! Runs each program from elsewhere once. It is then judged as any exploring program is.

use crate::fuzz::search::mechanism::*;

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Importer),
    has_switch: false,
    share: Some(0.25),
    ..Definition::named("import")
};

struct Importer;

impl Mechanism for Importer {
    fn propose(&mut self, state: &mut State<'_>) -> Vec<Proposal> {
        Vec::from_iter(state.imports.waiting.pop_front().map(|import| Proposal {
            // It has one chance to show its signal, which what another program left could hide.
            mode: Mode::CleanEdges,
            delivery: import.delivery,
            is_repeat: true,
            must_run: true,
            ..Proposal::new(DEFINITION.name, import.program, ())
        }))
    }

    fn observe(&mut self, run: &Run<'_>, state: &mut State<'_>) {
        state.imports.end(run.proposal.delivery);
    }

    fn abandon(&mut self, proposal: &Proposal, _: usize, state: &mut State<'_>) {
        state.imports.end(proposal.delivery);
    }
}
