//! New programs. It always has one, so it is asked last.

use crate::fuzz::search::mechanism::*;

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Generate),
    has_switch: false,
    ..Definition::named("generate")
};

struct Generate;

impl Mechanism for Generate {
    fn propose(&mut self, state: &mut State<'_>) -> Vec<Proposal> {
        let (program, picked) = state.make(|maker| maker.generate());
        vec![Proposal {
            picked: Some(picked),
            ..Proposal::new(DEFINITION.name, program, ())
        }]
    }
}
