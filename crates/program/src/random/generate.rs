//! Making a program from nothing.

use syzlang::Target;

use super::builder::Builder;
use super::dice::Dice;
use super::{CallTable, Rng};
use crate::tree::Program;

const MAX_GENERATED_CALLS: usize = 10;

/// A new program of about six calls that work on the same few objects.
pub fn generate(target: &Target, table: &CallTable, rng: &mut Rng) -> Program {
    // The last call's producers come on top of this.
    let wanted = rng.pick(&[4, 4, 5, 5, 6, 6, 7, 8]);
    let mut builder = Builder::new(target, table, rng, MAX_GENERATED_CALLS);
    while builder.calls.len() < wanted {
        builder.add_related_call();
    }
    let mut program = Program {
        calls: builder.calls,
    };
    program.finish(target);
    program
}
