//! Making a program's calls overlap.

use super::Maker;
use super::builder::Builder;
use super::dice::Dice;
use crate::tree::Program;

/// The weight of a call whose object the next call takes too, against any other that takes one.
const SHARED_OBJECT: f64 = 6.0;
const MAX_RACING_CALLS: usize = 32;
/// Repeats give a narrow window many chances.
const RERUNS: [u32; 4] = [0, 0, 4, 16];

impl Maker<'_> {
    /// The program with one call made concurrent: beside the calls after it, or beside a copy of
    /// itself. `None` if no call works on an object of another's.
    pub fn race(&mut self, program: &Program) -> Option<Program> {
        let mut builder = Builder::over(self, program);
        let taken = program.objects_taken(builder.target);
        let sharing = taken.iter().enumerate().map(|(index, own)| {
            let mut next = taken.get(index + 1).into_iter().flatten();
            match next.any(|it| own.contains(it)) {
                true => SHARED_OBJECT,
                false => f64::from(!own.is_empty()),
            }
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
