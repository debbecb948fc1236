//! New programs. It always has one, so it is asked last.

use crate::fuzz::search::mechanism::*;

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Generate),
    has_switch: false,
    ..Definition::named("generate")
};

struct Generate;

impl Mechanism for Generate {
    fn order<'t>(&mut self, _: &mut State<'t>) -> Option<(usize, Order<'t>)> {
        let order: Order<'t> = Box::new(|workshop, rng| {
            let (program, picked) = workshop.make(rng, |maker| maker.generate());
            vec![Proposal {
                picked: Some(picked),
                ..Proposal::new(DEFINITION.name, program, ())
            }]
        });
        Some((1, order))
    }
}
