//! Making a program's calls overlap.

use super::Maker;
use super::builder::Builder;
use super::dice::Dice;
use crate::tree::Program;

const MAX_RACING_CALLS: usize = 32;
/// Repeats give a narrow window many chances.
const RERUNS: [u32; 4] = [0, 0, 4, 16];

impl Maker<'_> {
    /// The program with one call made concurrent: beside the calls after it, or beside a copy of
    /// itself. `None` if no call works on an object of another's.
    pub fn race(&mut self, program: &Program) -> Option<Program> {
        let mut builder = Builder::over(self, program);
        let sharing = builder.calls.iter().map(|call| {
            let mut uses = 0.0;
            call.each_use(|_| uses = 1.0);
            uses
        });
        let index = builder.rng.weighted(sharing.enumerate())?;
        let mut is_needed = false;
        builder.calls[index].each_definition(|_| is_needed = true);
        // Later calls would go without the result of one that has not returned.
        let alone = is_needed || index + 1 == builder.calls.len();
        let mut racer = index;
        if alone || builder.rng.percent(30) {
            if builder.calls.len() >= MAX_RACING_CALLS {
                return None;
            }
            let mut copy = builder.calls[index].clone();
            copy.rename_definitions(|_| None);
            racer = builder.rng.pick(&[index, builder.calls.len() - 1]);
            builder.calls.insert(racer, copy);
        }
        let rerun = builder.rng.pick(&RERUNS);
        let properties = &mut builder.calls[racer].properties;
        (properties.concurrent, properties.rerun) = (true, rerun);
        let next = &mut builder.calls[racer + 1];
        if next.result.is_none() {
            next.properties.rerun = rerun;
        }
        Some(builder.into_program())
    }
}
