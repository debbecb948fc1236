//! How much new code each kind of work has lately found for its time.
//!
//! On a kernel that is still largely unknown, new programs find far more than following up on old
//! ones does. They then get most of the time, and give it back as they dry up.

use std::collections::BTreeMap;
use std::time::Duration;

/// What is left of a window's figures after the next. It gives a memory of about 20 seconds.
const FADE: f64 = 0.9;
/// Locations a second. Rates well below this are alike, since they are mostly chance.
const LOW_RATE: f64 = 50.0;
/// Work that has hardly been tried is taken to have spent this many seconds.
const PRIOR_SECONDS: f64 = 0.1;
/// No work falls below this part of its usual time.
const LEAST: f64 = 0.15;
const NEW_PROGRAMS: &str = "generate";

/// By purpose: locations and seconds.
#[derive(Default)]
pub struct Yields(BTreeMap<&'static str, (f64, f64)>);

impl Yields {
    pub fn record(&mut self, purpose: &'static str, locations: usize, time: Duration) {
        let own = self.0.entry(purpose).or_default();
        *own = (own.0 + locations as f64, own.1 + time.as_secs_f64());
    }

    pub fn end_window(&mut self) {
        (self.0.values_mut()).for_each(|it| *it = (it.0 * FADE, it.1 * FADE));
    }

    fn rate(&self, purpose: &str) -> f64 {
        let (locations, seconds) = self.0.get(purpose).copied().unwrap_or_default();
        LOW_RATE + locations / (seconds + PRIOR_SECONDS)
    }

    /// The part of its usual time that this work deserves beside new programs, up to 1.
    pub fn part_for(&self, purpose: &str) -> f64 {
        (self.rate(purpose) / self.rate(NEW_PROGRAMS)).clamp(LEAST, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_work_gives_way_only_while_new_programs_find_more() {
        let mut yields = Yields::default();
        let mut window = |found: [usize; 2]| {
            yields.record(NEW_PROGRAMS, found[0], Duration::from_secs(1));
            yields.record("hints", found[1], Duration::from_secs(1));
            yields.end_window();
            yields.part_for("hints")
        };
        assert_eq!(window([5000, 10]), LEAST);
        assert!((0..100).map(|_| window([2, 0])).last() > Some(0.95));
        assert_eq!(window([0, 500]), 1.0);
    }
}
