//! What it takes to make a program.

use syzlang::Target;

use super::{CallTable, GoodArguments, Picker, Rng};

pub struct Maker<'a> {
    pub target: &'a Target,
    pub table: &'a CallTable,
    pub rng: &'a mut Rng,
    pub picker: &'a mut dyn Picker,
    pub good: &'a GoodArguments,
}
