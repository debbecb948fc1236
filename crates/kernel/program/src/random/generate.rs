//! Making a program from nothing.

use syzlang::Target;

use super::builder::Builder;
use super::dice::Dice;
use super::{CallTable, GoodArguments, Maker, Mutators, Rng};
use crate::tree::Program;

const MAX_GENERATED_CALLS: usize = 13;

impl Maker<'_> {
    /// A new program of about six calls that work on the same few objects.
    pub fn generate(&mut self) -> Program {
        // The last call's producers come on top of this.
        let wanted = self.rng.pick(&[4, 4, 5, 5, 6, 6, 7, 8]);
        let mut builder = Builder::new(self, MAX_GENERATED_CALLS);
        while builder.calls.len() < wanted {
            builder.add_related_call();
        }
        builder.into_program()
    }

    /// The same program, with a new call wherever one is not enabled.
    pub fn renew(&mut self, program: &Program) -> Program {
        let mut builder = Builder::over(self, program);
        for call in builder.rewind(0) {
            if builder.table.is_enabled(call.id) {
                builder.push(call);
            } else {
                builder.room = 1;
                builder.add_step();
            }
        }
        builder.into_program()
    }
}

/// [`Maker::generate`], with nothing learned.
pub fn generate(target: &Target, table: &CallTable, rng: &mut Rng) -> Program {
    unlearned(target, table, rng, |maker| maker.generate())
}

/// [`Maker::mutate`], with nothing learned. Says whether the program is now different.
pub fn mutate(
    target: &Target,
    table: &CallTable,
    rng: &mut Rng,
    program: &mut Program,
    donor: Option<&Program>,
) -> bool {
    unlearned(target, table, rng, |maker| {
        !maker.mutate(program, donor, &Mutators::PRIOR).is_empty()
    })
}

fn unlearned<T>(
    target: &Target,
    table: &CallTable,
    rng: &mut Rng,
    make: impl FnOnce(&mut Maker<'_>) -> T,
) -> T {
    make(&mut Maker {
        target,
        table,
        rng,
        picker: &mut (),
        good: &GoodArguments::default(),
    })
}
